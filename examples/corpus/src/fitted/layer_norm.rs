//! Adds a residual to each token, normalises its features, and applies a scale, a shift and a GELU.

use halide_rt::prelude::*;

#[pipeline(fast_math)]
pub fn layer_norm(
    tokens: In<f32, 2>,
    residual: In<f32, 2>,
    scale: In<f32, 1>,
    shift: In<f32, 1>,
    #[default(1e-5)] epsilon: f32,
) -> Out<f32, 2> {
    let count = tokens.width() as f32;
    let joined = |i, token| tokens(i, token) + residual(i, token);
    let mean = |token| tokens.range(0).map(|i| joined(i, token)).sum::<f32>() / count;
    let gain = |token| {
        let squares = tokens
            .range(0)
            .map(|i| (joined(i, token) - mean(token)).powi(2));
        1.0 / (squares.sum::<f32>() / count + epsilon).sqrt()
    };
    let output = |i, token| {
        let v = (joined(i, token) - mean(token)) * gain(token) * scale(i) + shift(i);
        v / (1.0 + fast_exp(-1.702 * v))
    };

    #[schedule(estimated)]
    {
        tokens.estimate([768, 2048]);
        residual.estimate([768, 2048]);
        scale.estimate([768]);
        shift.estimate([768]);
        output.estimate([768, 2048]);
        auto();
    }
    #[schedule(hand)]
    {
        let lanes = target.lanes::<f32>();
        output.split(token, block, row, 32).parallel(block);
        output.vectorize(i, 2 * lanes);
        joined.hoist_storage(output, block).compute_at(output, row);
        joined.vectorize(i, lanes);
        for stage in [mean, gain] {
            let sum = stage.compute_at(output, row).as_update(0, r);
            let update = sum.compute_at(output, row).update(0);
            let partial = update.split(r, ro, ri, 4 * lanes).rfactor(ri, lane);
            partial.compute_at(output, row).vectorize_all(lane);
            partial.update(0).reorder([lane, ro]).vectorize_all(lane);
            update.vectorize_all(ri);
        }
    }
    output
}
