//! One step of a long short-term memory, for a batch. Weights are indexed `(unit of a gate, input)`.

use halide_rt::prelude::*;

#[helper]
fn sigmoid(v: f32) -> f32 {
    1.0 / (1.0 + (-v).exp())
}

#[pipeline(fast_math)]
pub fn gated_cell(
    input: In<f32, 2>,
    hidden: In<f32, 2>,
    memory: In<f32, 2>,
    from_input: In<f32, 2>,
    from_hidden: In<f32, 2>,
    #[default(0.005)] scale: f32,
) -> Out<[f32; 2], 2> {
    let units = memory.width();
    let gates = |g, item| {
        let fresh: f32 = input
            .range(0)
            .map(|k| from_input(g, k) * input(k, item))
            .sum();
        let kept: f32 = hidden
            .range(0)
            .map(|k| from_hidden(g, k) * hidden(k, item))
            .sum();
        scale * (fresh + kept)
    };
    let output = |unit, item| {
        let [admit, keep, offer, show] = [0, 1, 2, 3].map(|n| gates(n * units + unit, item));
        let cell = sigmoid(keep) * memory(unit, item) + sigmoid(admit) * offer.tanh();
        [cell, sigmoid(show) * cell.tanh()]
    };

    #[schedule(estimated)]
    {
        input.estimate([256, 96]);
        hidden.estimate([384, 96]);
        memory.estimate([384, 96]);
        from_input.estimate([1536, 256]);
        from_hidden.estimate([1536, 384]);
        output.estimate([384, 96]);
        auto();
    }
    #[schedule(hand)]
    {
        let lanes = target.lanes::<f32>();
        let vectors = if target.has("avx512f") { 4 } else { 2 };
        gates
            .compute_root()
            .tile([g, item], [panel, rows], [g, item], [vectors * lanes, 6]);
        gates.reorder([g, item, rows, panel]).parallel(panel);
        gates.vectorize(g, lanes).unroll_all(g).unroll_all(item);
        for sums in [gates.as_update(1, k), gates.as_update(0, k)] {
            sums.compute_at(gates, rows).update(0).reorder([g, item, k]);
            for stage in [sums, sums.update(0)] {
                stage.vectorize(g, lanes).unroll_all(g).unroll_all(item);
            }
        }
        for weights in [from_input.staged(), from_hidden.staged()] {
            weights
                .compute_at(gates, panel)
                .vectorize(x, lanes)
                .unroll_all(x);
        }
        output.split(item, block, item, 8).parallel(block);
        output.vectorize(unit, lanes);
    }
    output
}
