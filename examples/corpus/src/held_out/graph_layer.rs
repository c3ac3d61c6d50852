//! Mixes each node's features with the mean of its neighbours', and scales the result to unit length.

use halide_rt::prelude::*;

/// Features are indexed `(feature, node)`, links `(slot, node)`, and weights `(output, input)`.
#[pipeline(fast_math)]
pub fn graph_layer(
    features: In<f32, 2>,
    links: In<u16, 2>,
    own_weights: In<f32, 2>,
    link_weights: In<f32, 2>,
    bias: In<f32, 1>,
) -> Out<f32, 2> {
    let nodes = features.height();
    let neighbour = |slot, node| links(slot, node) as i32 % nodes;
    let mean = |f, node| {
        let terms = links
            .range(0)
            .map(|slot| features(f, neighbour(slot, node)));
        terms.sum::<f32>() / links.width() as f32
    };
    let mut mixed = |f, node| bias(f);
    for (f, node) in mixed.domain() {
        for k in features.range(0) {
            mixed[(f, node)] +=
                own_weights(f, k) * features(k, node) + link_weights(f, k) * mean(k, node);
        }
    }
    let active = |f, node| mixed(f, node).max(0.0);
    let scale = |node| {
        let squares: f32 = bias.range(0).map(|f| active(f, node).powi(2)).sum();
        1.0 / (squares + 1e-12).sqrt()
    };
    let output = |f, node| active(f, node) * scale(node);

    #[schedule(estimated)]
    {
        features.estimate([64, 20_000]);
        links.estimate([12, 20_000]);
        own_weights.estimate([64, 64]);
        link_weights.estimate([64, 64]);
        bias.estimate([64]);
        output.estimate([64, 20_000]);
        auto();
    }
    #[schedule(hand)]
    {
        let lanes = target.lanes::<f32>();
        let vectors = if target.has("avx512f") { 4 } else { 2 };
        output.split(node, block, node, 48).parallel(block);
        output.vectorize(f, lanes);
        neighbour.compute_at(output, block).vectorize(slot, 4);
        mean.compute_at(output, block).split(f, part, f, 64);
        let sums = mean.as_update(0, r).compute_at(mean, part);
        sums.update(0).reorder([f, r]);
        for stage in [mean, sums, sums.update(0)] {
            stage.vectorize(f, lanes).unroll_all(f);
        }
        active.compute_at(output, block);
        active.tile([f, node], [panel, rows], [f, node], [vectors * lanes, 4]);
        mixed
            .compute_at(active, panel)
            .update(0)
            .reorder([f, node, k]);
        for stage in [active, mixed, mixed.update(0)] {
            stage.vectorize(f, lanes).unroll_all(f).unroll_all(node);
        }
        let squares = scale.compute_at(output, block).as_update(0, r);
        squares
            .compute_at(output, block)
            .update(0)
            .vectorize(r, lanes);
        scale.vectorize(node, lanes);
    }
    output
}
