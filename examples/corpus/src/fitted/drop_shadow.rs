//! Lays a premultiplied RGBA layer over a background, with a blurred and shifted shadow between.

use halide_rt::prelude::*;

#[helper]
fn over(top: [f32; 4], bottom: [f32; 4]) -> [f32; 4] {
    std::array::from_fn(|c| top[c] + (1.0 - top[3]) * bottom[c])
}

#[pipeline(fast_math)]
pub fn drop_shadow(
    layer: In<[f32; 4], 2>,
    background: In<[f32; 4], 2>,
    #[range(0.5..=20.0)]
    #[default(3.0)]
    sigma: f32,
    #[default(12)] shift: i32,
    #[default(0.5)] opacity: f32,
) -> Out<[f32; 4], 2> {
    let radius = (3.0 * sigma).ceil() as i32;
    let bell = |i| (-(i * i) as f32 / (2.0 * sigma * sigma)).exp();
    let area = || (-radius..=radius).map(|i| bell(i)).sum::<f32>();
    let weight = |i| bell(i) / area();
    let clear = layer.constant_exterior([0.0; 4]);
    let alpha = |x, y| clear(x, y)[3];
    let down = |x, y| {
        (-radius..=radius)
            .map(|i| weight(i) * alpha(x, y + i))
            .sum::<f32>()
    };
    let shadow = |x, y| {
        (-radius..=radius)
            .map(|i| weight(i) * down(x + i, y))
            .sum::<f32>()
    };
    let output = |x, y| {
        let shade = [0.0, 0.0, 0.0, opacity * shadow(x - shift, y - shift)];
        over(layer(x, y), over(shade, background(x, y)))
    };

    #[schedule(estimated)]
    {
        layer.estimate([1920, 1080]);
        background.estimate([1920, 1080]);
        output.estimate([1920, 1080]);
        auto();
    }
    #[schedule(hand)]
    {
        let lanes = target.lanes::<f32>();
        area.compute_root();
        weight.compute_root();
        // The windows are folded for the largest radius, so only narrow ones stay in the cache.
        output.split(x, band, x, 960).split(y, strip, row, 135);
        output.reorder([x, row, band, strip]);
        output.fuse(band, strip, task).parallel(task);
        output.vectorize(x, lanes);
        for (stage, vectors) in [(alpha, 1), (down, 4), (shadow, 4)] {
            stage.store_at(output, task).compute_at(output, row);
            stage.vectorize(x, vectors * lanes);
        }
    }
    output
}
