//! Scales each channel of a channel-first activation by a gate that two small layers make of all the
//! channels' means. Hu, Shen and Sun's squeeze-and-excitation block.

use halide_rt::prelude::*;

/// Weights are indexed `(output, input)`.
#[pipeline(fast_math)]
pub fn squeeze_excite(features: In<f32, 3>, narrow: In<f32, 2>, widen: In<f32, 2>) -> Out<f32, 3> {
    let mut total = |c| 0.0f32;
    for c in total.domain() {
        for y in features.range(2) {
            for x in features.range(1) {
                total[c] += features(c, x, y);
            }
        }
    }
    let mean = |c| total(c) / (features.extent(1) * features.extent(2)) as f32;
    let hidden = |h| {
        let sum: f32 = narrow.range(1).map(|c| narrow(h, c) * mean(c)).sum();
        sum.max(0.0)
    };
    let gate = |c| {
        let sum: f32 = widen.range(1).map(|h| widen(c, h) * hidden(h)).sum();
        (sum / 6.0 + 0.5).clamp(0.0, 1.0)
    };
    let output = |c, x, y| features(c, x, y) * gate(c);

    #[schedule(estimated)]
    {
        features.estimate([96, 160, 160]);
        narrow.estimate([24, 96]);
        widen.estimate([96, 24]);
        output.estimate([96, 160, 160]);
        auto();
    }
    #[schedule(hand)]
    {
        let lanes = target.lanes::<f32>();
        let partial = total.update(0).split(y, yo, yi, 8).rfactor(yo, strip);
        partial.compute_root().vectorize(c, lanes);
        let sweep = partial.update(0).split(x, xo, xi, 8);
        sweep.reorder([xi, c, xo, yi, strip]).parallel(strip);
        sweep.vectorize(c, lanes).unroll_all(xi);
        total.update(0).vectorize(c, lanes);
        for stage in [total, mean, gate] {
            stage.compute_root().vectorize(c, lanes);
        }
        hidden.compute_root().vectorize(h, 8);
        output.split(y, strip, row, 8).parallel(strip);
        output.vectorize(c, lanes);
    }
    output
}
