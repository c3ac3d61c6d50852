//! A 3×3 box blur: the truncated mean of three columns, and then of three rows.

use super::gpu::{in_registers, kernel};
use halide_rt::prelude::*;

/// The source needs two more columns and rows than the output, and values of at most 14 bits.
#[pipeline]
pub fn blur(source: In<u16, 2>) -> Out<u16, 2> {
    let across = |x, y| (source(x, y) + source(x + 1, y) + source(x + 2, y)) / 3;
    let output = |x, y| (across(x, y) + across(x, y + 1) + across(x, y + 2)) / 3;

    #[schedule]
    {
        output.split(y, strip, row, 120).parallel(strip);
        output.tile([x, row], [xo, yo], [xi, yi], [target.lanes::<u16>(), 8]);
        output.vectorize_all(xi).unroll_all(yi);
        across.compute_at(output, xo).vectorize_all(x).unroll_all(y);
    }
    #[schedule(serial)]
    {
        output.tile([x, y], [xo, yo], [xi, yi], [16, 8]);
        output.vectorize_all(xi).unroll_all(yi);
        across.compute_at(output, xo).vectorize_all(x).unroll_all(y);
    }
    #[schedule(gpu)]
    {
        kernel(output, [32, 4], [4, 8]);
        for stage in [source.staged(), across] {
            in_registers(stage, output, xt, 4);
        }
    }
    #[schedule(unaided)]
    {
        auto();
    }
    #[schedule(estimated)]
    {
        source.estimate([2568, 1922]);
        output.estimate([2560, 1920]);
        auto();
    }
    #[schedule(estimated_gpu)]
    {
        source.estimate([2568, 1922]);
        output.estimate([2560, 1920]);
        auto_gpu();
    }
    output
}
