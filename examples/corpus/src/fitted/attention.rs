//! Scaled dot-product attention with several heads. Tensors are indexed `(feature, token, head)`.

use halide_rt::prelude::*;

#[pipeline(fast_math)]
pub fn attention(queries: In<f32, 3>, keys: In<f32, 3>, values: In<f32, 3>) -> Out<f32, 3> {
    let scale = 1.0 / (keys.extent(0) as f32).sqrt();
    let score = |k, q, head| {
        let terms = keys
            .range(0)
            .map(|d| queries(d, q, head) * keys(d, k, head));
        terms.sum::<f32>()
    };
    let peak = |q, head| {
        keys.range(1)
            .map(|k| score(k, q, head))
            .fold(f32::MIN, f32::max)
    };
    let weight = |k, q, head| fast_exp(scale * (score(k, q, head) - peak(q, head)));
    let total = |q, head| keys.range(1).map(|k| weight(k, q, head)).sum::<f32>();
    let mixed = |d, q, head| {
        let terms = keys
            .range(1)
            .map(|k| weight(k, q, head) * values(d, k, head));
        terms.sum::<f32>()
    };
    let output = |d, q, head| mixed(d, q, head) / total(q, head);

    #[schedule(estimated)]
    {
        queries.estimate([64, 256, 8]);
        keys.estimate([64, 256, 8]);
        values.estimate([64, 256, 8]);
        output.estimate([64, 256, 8]);
        auto();
    }
    #[schedule(hand)]
    {
        let lanes = target.lanes::<f32>();
        let width = if target.has("avx512f") {
            4 * lanes
        } else {
            2 * lanes
        };
        output
            .split(q, block, q, 128)
            .fuse(block, head, task)
            .parallel(task);
        output.tile([d, q], [part, rows], [d, q], [width, 4]);
        output.vectorize(d, lanes).unroll_all(d).unroll_all(q);
        let turned = keys.staged().dims([d, k, head]).compute_at(output, task);
        turned
            .reorder_storage([k, d])
            .tile([d, k], [d, k], [di, ki], [lanes, lanes]);
        turned.vectorize_all(ki).unroll_all(di);

        score
            .compute_at(output, rows)
            .split(k, part, k, width)
            .reorder([k, q, part]);
        score.vectorize(k, lanes).unroll_all(k).unroll_all(q);
        let dots = score.as_update(0, r).compute_at(score, part);
        dots.update(0).reorder([k, q, r]);
        for stage in [dots, dots.update(0)] {
            stage.vectorize(k, lanes).unroll_all(k).unroll_all(q);
        }
        weight.compute_at(output, rows).vectorize(k, 2 * lanes);
        for stage in [peak, total] {
            let sweep = stage.compute_at(output, rows).as_update(0, r);
            sweep
                .compute_at(output, rows)
                .update(0)
                .vectorize(r, 4 * lanes);
        }
        let sums = mixed.as_update(0, r).compute_at(output, part);
        sums.update(0).reorder([d, q, r]);
        for stage in [sums, sums.update(0)] {
            stage.vectorize(d, lanes).unroll_all(d).unroll_all(q);
        }
    }
    output
}
