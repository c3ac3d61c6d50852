//! A layer of a convolutional network: a 3×3 convolution, a bias and a ReLU.
//!
//! Krizhevsky, Sutskever and Hinton, "ImageNet classification with deep convolutional neural
//! networks", NIPS 2012.

use super::gpu::{deal, in_registers};
use halide_rt::prelude::*;

/// Images are indexed `(channel, x, y, image)`, and the source needs two more columns and rows
/// than the output. The weights are indexed `(output channel, source channel, x, y)`.
#[pipeline(fast_math)]
pub fn conv_layer(source: In<f32, 4>, weights: In<f32, 4>, bias: In<f32, 1>) -> Out<f32, 4> {
    let mut total = |c, x, y, n| bias(c);
    for (c, x, y, n) in total.domain() {
        for ry in 0..3 {
            for rx in 0..3 {
                for k in source.range(0) {
                    total[(c, x, y, n)] += weights(c, k, rx, ry) * source(k, x + rx, y + ry, n);
                }
            }
        }
    }
    let output = |c, x, y, n| total(c, x, y, n).max(0.0);

    #[schedule]
    {
        let lanes = target.lanes::<f32>();
        let wide = target.has("avx512f");
        let vectors = if wide { 4 } else { 2 };
        output.tile([c, x], [co, xo], [ci, xi], [vectors * lanes, 5]);
        output.reorder([ci, xi, xo, y, n, co]);
        output.fuse(y, n, row).parallel(row);
        output.vectorize(ci, lanes).unroll_all(ci).unroll_all(xi);
        total.compute_at(output, xo);
        total.update(0).reorder([c, x, k, rx, ry]);
        if !wide {
            total.update(0).unroll(k, 4);
        }
        for stage in [total, total.update(0)] {
            stage.vectorize(c, lanes).unroll_all(c).unroll_all(x);
        }
        weights.staged().compute_at(output, co).vectorize(x, lanes);
    }
    #[schedule(gpu)]
    {
        // A thread sums 8 channels of 10 pixels, and a block shares its part of the source.
        output.tile([c, x, y], [co, xo, yo], [c, x, y], [128, 10, 2]);
        output
            .fuse(co, n, plane)
            .reorder([c, x, y, xo, yo, plane])
            .gpu_blocks([xo, yo, plane]);
        total.compute_at(output, xo);
        for stage in [output, total, total.update(0)] {
            stage
                .split(c, ct, c, 8)
                .reorder([c, x, ct, y])
                .gpu_threads([ct, y]);
            stage.vectorize_all(c).unroll_all(x);
        }
        let update = total.update(0).split(k, ko, ki, 64).split(ki, ki, kv, 4);
        update
            .reorder([c, x, kv, rx, ki, ry, ct, y, ko])
            .unroll_all(kv)
            .unroll_all(rx);
        let patch = source.staged().compute_at(total, ko).fuse(y, z, y);
        deal(patch, 32, 4);
        in_registers(patch.staged(), total, ki, 4);
    }
    #[schedule(unaided)]
    {
        auto();
    }
    #[schedule(estimated)]
    {
        source.estimate([128, 102, 82, 5]);
        weights.estimate([128, 128, 3, 3]);
        bias.estimate([128]);
        output.estimate([128, 100, 80, 5]);
        auto();
    }
    #[schedule(estimated_gpu)]
    {
        source.estimate([128, 102, 82, 5]);
        weights.estimate([128, 128, 3, 3]);
        bias.estimate([128]);
        output.estimate([128, 100, 80, 5]);
        auto_gpu();
    }
    output
}
