//! Non-local means denoising of a planar RGB image.
//!
//! Buades, Coll and Morel, "A non-local algorithm for image denoising", CVPR 2005.

use super::colour::extend;
use super::gpu::{in_registers, kernel};
use halide_rt::prelude::*;

/// How far a patch reaches from its centre.
const PATCH: i32 = 3;
/// How far away similar patches are looked for.
const SEARCH: i32 = 3;
const SAMPLES_PER_PATCH: i32 = 3 * (2 * PATCH + 1) * (2 * PATCH + 1);

/// Averages each pixel with the neighbours whose surroundings differ by about `sigma` or less.
#[pipeline(fast_math)]
pub fn nl_means(source: In<f32, 3>, sigma: f32) -> Out<f32, 3> {
    let extended = extend(source);
    let rgb = |x, y, c| extended(x, y, c);
    let squared = |x, y, dx, dy| {
        let [r, g, b] = [0, 1, 2].map(|c| rgb(x, y, c) - rgb(x + dx, y + dy, c));
        r * r + g * g + b * b
    };
    let column = |x, y, dx, dy| {
        (-PATCH..=PATCH)
            .map(|i| squared(x, y + i, dx, dy))
            .sum::<f32>()
    };
    let falloff = -1.0 / (SAMPLES_PER_PATCH as f32 * sigma * sigma);
    let weight = |x, y, dx, dy| {
        let distance: f32 = (-PATCH..=PATCH).map(|i| column(x + i, y, dx, dy)).sum();
        fast_exp(distance * falloff)
    };

    // Channel 3 is the sum of the weights.
    let mut total = |x, y, c| 0.0f32;
    for (x, y, c) in total.domain() {
        for ry in -SEARCH..=SEARCH {
            for rx in -SEARCH..=SEARCH {
                let neighbour = match c {
                    0 => rgb(x + rx, y + ry, 0),
                    1 => rgb(x + rx, y + ry, 1),
                    2 => rgb(x + rx, y + ry, 2),
                    _ => 1.0,
                };
                total[(x, y, c)] += weight(x, y, rx, ry) * neighbour;
            }
        }
    }
    let output = |x, y, c| total(x, y, c) / total(x, y, 3);

    #[schedule]
    {
        let lanes = target.lanes::<f32>();
        output.bound(c, 0..3);
        output.tile([x, y], [xo, yo], [xi, yi], [256, 16]);
        output.reorder([xi, c, yi, xo, yo]).parallel(yo);
        output.vectorize(xi, lanes);
        rgb.compute_at(output, xo).align_storage(x, lanes);
        rgb.vectorize(x, lanes);
        total.compute_at(output, xo).reorder_storage([x, c, y]);
        total.vectorize(x, lanes);
        let sweep = total.update(0).split(x, xo, xi, lanes);
        sweep.reorder([xi, c, rx, xo, y, ry]);
        sweep.vectorize_all(xi).unroll_all(c).unroll_all(rx);
        weight.compute_at(total, xo).vectorize_all(x).unroll_all(dx);
        column.compute_at(total, ry).align_storage(x, lanes);
        column.tile([x, y], [xo, yo], [xi, yi], [lanes, 16]);
        column.tail(Tail::RoundUp).reorder([xi, yi, dx, xo, yo]);
        column.vectorize_all(xi).unroll_all(yi);
        squared
            .compute_at(column, dx)
            .vectorize_all(x)
            .unroll_all(y);
    }
    #[schedule(gpu)]
    {
        // A block is 120 pixels wide, so that its 126 columns fill four warps.
        output.bound(c, 0..3).reorder([c, x, y]).unroll_all(c);
        kernel(output, [30, 4], [4, 2]);
        output.partition(xo, false);
        rgb.compute_at(output, xo).align_storage(x, 4);
        rgb.reorder([c, x, y]).unroll_all(c).fuse(x, y, point);
        rgb.split(point, step, thread, 128).tail(Tail::Guard);
        rgb.reorder([step, thread])
            .gpu_threads([thread])
            .unroll(step, 4);

        total.compute_at(output, xo).reorder([c, x, y]);
        for stage in [total, total.update(0)] {
            stage
                .tile([x, y], [xt, yt], [xi, yi], [4, 2])
                .gpu_threads([xt, yt]);
            stage.unroll_all(xi).unroll_all(yi).unroll_all(c);
        }
        total
            .update(0)
            .reorder([c, xi, yi, rx, xt, yt, ry])
            .unroll_all(rx);
        in_registers(weight, total, rx, 1);
        in_registers(column.staged(), total, rx, 4);
        column
            .compute_at(total, ry)
            .align_storage(x, 4)
            .reorder([y, dx, x]);
        column.gpu_threads([x]).unroll_all(y).unroll_all(dx);
        in_registers(squared, column, dx, 1);
    }
    #[schedule(unaided)]
    {
        auto();
    }
    #[schedule(estimated)]
    {
        source.estimate([1536, 2560, 3]);
        output.estimate([1536, 2560, 3]);
        auto();
    }
    #[schedule(estimated_gpu)]
    {
        source.estimate([1536, 2560, 3]);
        output.estimate([1536, 2560, 3]);
        auto_gpu();
    }
    output
}
