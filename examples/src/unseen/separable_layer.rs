//! A depthwise 3×3 convolution and a ReLU, and then a 1×1 convolution.
//!
//! Howard et al., "MobileNets", 2017.

use halide_rt::prelude::*;

/// Everything is indexed by channel first. The source needs two more columns and rows than the output.
#[pipeline(fast_math)]
pub fn separable_layer(source: In<f32, 3>, spatial: In<f32, 3>, mixing: In<f32, 2>) -> Out<f32, 3> {
    let row = |c, x, y, j| {
        (0..3)
            .map(|i| spatial(c, i, j) * source(c, x + i, y + j))
            .sum::<f32>()
    };
    let depthwise = |c, x, y| (0..3).map(|j| row(c, x, y, j)).sum::<f32>().max(0.0);
    let mut total = |c, x, y| 0.0f32;
    for (c, x, y) in total.domain() {
        for k in source.range(0) {
            total[(c, x, y)] += mixing(c, k) * depthwise(k, x, y);
        }
    }
    let output = |c, x, y| total(c, x, y);

    #[schedule]
    {
        source.estimate([64, 226, 226]);
        spatial.estimate([64, 3, 3]);
        mixing.estimate([128, 64]);
        output.estimate([128, 224, 224]);
        auto();
    }
    #[schedule(hand)]
    {
        let lanes = target.lanes::<f32>();
        let vectors = if target.has("avx512f") { 4 } else { 2 };
        output.tile([c, x], [co, xo], [ci, xi], [vectors * lanes, 6]);
        output.reorder([ci, xi, co, xo, y]).parallel(y);
        output.vectorize(ci, lanes).unroll_all(ci).unroll_all(xi);
        total.compute_at(output, co).update(0).reorder([c, x, k]);
        for stage in [total, total.update(0)] {
            stage.vectorize(c, lanes).unroll_all(c).unroll_all(x);
        }
        depthwise.compute_at(output, xo).split(c, co, ci, lanes);
        depthwise
            .reorder([ci, x, co])
            .vectorize_all(ci)
            .unroll_all(x);
    }
    #[schedule(tuned)]
    {
        source.estimate([64, 226, 226]);
        spatial.estimate([64, 3, 3]);
        mixing.estimate([128, 64]);
        output.estimate([128, 224, 224]);
        let mixing_copy = mixing.staged();
        output
            .split_per_thread(y, y_strip, y, 1)
            .split(x, x_column, x, 64);
        output
            .split(y, y_step, y, 2)
            .reorder([c, x, y, y_step, y_strip, x_column]);
        output
            .vectorize(c, 16)
            .fuse(y_strip, x_column, task)
            .parallel(task);
        output.stream_stores();
        total
            .hoist_storage(output, task)
            .compute_at(output, y_step)
            .split(c, co, ci, 16);
        total
            .split(y, yo, yi, 2)
            .reorder([ci, yi, co, x, yo])
            .vectorize_all(ci);
        total.unroll_all(yi);
        total.update(0).split(c, co, ci, 32).split(x, xo, xi, 2);
        total
            .update(0)
            .reorder([ci, xi, k, co, xo, y])
            .vectorize(ci, 16)
            .unroll_all(ci);
        total.update(0).unroll_all(xi);
        depthwise
            .hoist_storage(output, task)
            .compute_at(output, y_step);
        depthwise
            .split(c, co, ci, 16)
            .split(y, yo, yi, 2)
            .reorder([ci, yi, co, x, yo]);
        depthwise.vectorize_all(ci).unroll_all(yi);
        mixing_copy.compute_at(output, task).vectorize(x, 16);
    }
    output
}
