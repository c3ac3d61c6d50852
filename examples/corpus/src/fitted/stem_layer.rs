//! The first layers of a classifier, on planes: a convolution of any size, a ReLU and a 2×2 max-pool.

use halide_rt::prelude::*;

/// The weights are indexed `(x, y, image channel, output channel)`.
#[pipeline(fast_math)]
pub fn stem_layer(image: In<f32, 3>, weights: In<f32, 4>, bias: In<f32, 1>) -> Out<f32, 3> {
    let padded = image.constant_exterior_in(0.0, (image.range(0), image.range(1), ..));
    let (left, top) = (weights.width() / 2, weights.height() / 2);
    let mut total = |x, y, o| bias(o);
    for (x, y, o) in total.domain() {
        for c in weights.range(2) {
            for j in weights.range(1) {
                for i in weights.range(0) {
                    total[(x, y, o)] += weights(i, j, c, o) * padded(x + i - left, y + j - top, c);
                }
            }
        }
    }
    let active = |x, y, o| total(x, y, o).max(0.0);
    let taller = |x, y, o| active(x, 2 * y, o).max(active(x, 2 * y + 1, o));
    let output = |x, y, o| taller(2 * x, y, o).max(taller(2 * x + 1, y, o));

    #[schedule(estimated)]
    {
        image.estimate([256, 256, 3]);
        weights.estimate([3, 3, 3, 32]);
        bias.estimate([32]);
        output.estimate([128, 128, 32]);
        auto();
    }
    #[schedule(hand)]
    {
        let lanes = target.lanes::<f32>();
        let filters = if target.has("avx512f") { 4 } else { 2 };
        output.tile([x, o], [xo, oo], [xi, oi], [lanes, filters]);
        output
            .split(y, strip, row, 4)
            .reorder([xi, oi, xo, row, oo, strip]);
        output.vectorize_all(xi).unroll_all(oi).parallel(strip);
        total
            .compute_at(output, xo)
            .update(0)
            .reorder([x, y, o, i, j, c]);
        for stage in [total, total.update(0)] {
            stage
                .vectorize(x, lanes)
                .unroll_all(x)
                .unroll_all(y)
                .unroll_all(o);
        }
        total.update(0).specialize(weights.width() == 3, |s| {
            s.unroll_all(i);
        });
        padded.compute_at(output, strip).vectorize(x, lanes);
    }
    output
}
