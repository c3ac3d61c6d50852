//! Doubles the size of a grey image with three convolutions and a shuffle of channels into pixels.
//! After Shi et al.'s sub-pixel network.

use halide_rt::prelude::*;

const FEATURES: i32 = 16;

/// Weights are indexed `(output channel, input channel, x, y)`.
#[helper]
fn convolve(input: Stage<f32, 3>, weights: In<f32, 4>, channels: i32, side: i32) -> Stage<f32, 3> {
    let mut total = |c, x, y| 0.0f32;
    for (c, x, y) in total.domain() {
        for j in 0..side {
            for i in 0..side {
                for k in 0..channels {
                    let value = input(k, x + i - side / 2, y + j - side / 2);
                    total[(c, x, y)] += weights(c, k, i, j) * value;
                }
            }
        }
    }
    total
}

#[pipeline(fast_math)]
pub fn upscale(
    grey: In<u8, 2>,
    extract: In<f32, 4>,
    map: In<f32, 4>,
    rebuild: In<f32, 4>,
) -> Out<f32, 2> {
    let edged = grey.repeat_edge();
    let scaled = |c, x, y| edged(x, y) as f32 / 255.0;
    let first = convolve(scaled, extract, 1, 5);
    let features = |c, x, y| first(c, x, y).max(0.0);
    let second = convolve(features, map, FEATURES, 3);
    let mapped = |c, x, y| second(c, x, y).max(0.0);
    let third = convolve(mapped, rebuild, FEATURES, 3);
    let quarters = |c, x, y| third(c, x, y) + scaled(0, x, y);
    let output = |x, y| quarters((x & 1) + 2 * (y & 1), x >> 1, y >> 1);

    #[schedule(estimated)]
    {
        grey.estimate([480, 270]);
        extract.estimate([16, 1, 5, 5]);
        map.estimate([16, 16, 3, 3]);
        rebuild.estimate([4, 16, 3, 3]);
        output.estimate([960, 540]);
        auto();
    }
    #[schedule(hand)]
    {
        let lanes = target.lanes::<f32>();
        let vectors = if target.has("avx512f") { 4 } else { 2 };
        output.split(y, strip, row, 36).parallel(strip);
        output.vectorize(x, 2 * lanes);
        // The last layer has too few channels for a vector, so the layers are kept as planes.
        for stage in [scaled, features, mapped, quarters] {
            stage.compute_at(output, strip).reorder_storage([x, c, y]);
        }
        scaled.vectorize(x, lanes);
        quarters.bound(c, 0..4);
        for (sums, layer) in [(first, features), (second, mapped), (third, quarters)] {
            layer.tile([x, c], [xo, co], [x, c], [vectors * lanes, 4]);
            layer.reorder([x, c, co, xo, y]);
            sums.compute_at(layer, co)
                .reorder_storage([x, c, y])
                .reorder([x, c]);
            sums.update(0).reorder([x, c, k, i, j]);
            for stage in [layer, sums, sums.update(0)] {
                stage.vectorize(x, lanes).unroll_all(x).unroll_all(c);
            }
        }
    }
    output
}
