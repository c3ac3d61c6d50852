//! Stereo matching: the shift that gives the least sum of absolute differences over 7×7 pixels.
//!
//! Scharstein and Szeliski, "A taxonomy and evaluation of dense two-frame stereo correspondence
//! algorithms", IJCV 2002.

use halide_rt::prelude::*;

const SHIFTS: i32 = 32;

/// The images need 6 more columns and rows than the output, and `right` 31 more columns again.
#[pipeline]
pub fn stereo(left: In<u8, 2>, right: In<u8, 2>) -> Out<u8, 2> {
    let difference = |x, y, d| left(x, y).abs_diff(right(x + d, y)) as u16;
    let column = |x, y, d| (0..7).map(|i| difference(x, y + i, d)).sum::<u16>();
    let cost = |x, y, d| (0..7).map(|i| column(x + i, y, d)).sum::<u16>();
    // The shift is in the low byte, so that the least key names it.
    let mut best = |x, y| u32::MAX;
    for (x, y) in best.domain() {
        for shift in 0..SHIFTS {
            best[(x, y)] = best(x, y).min((cost(x, y, shift) as u32) << 8 | shift as u32);
        }
    }
    let output = |x, y| best(x, y) as u8;

    #[schedule]
    {
        left.estimate([1286, 726]);
        right.estimate([1317, 726]);
        output.estimate([1280, 720]);
        auto();
    }
    #[schedule(hand)]
    {
        let lanes = target.lanes::<u16>();
        output.tile([x, y], [xo, yo], [xi, yi], [256, 8]);
        output.vectorize(xi, lanes).parallel(yo);
        best.compute_at(output, xo).vectorize(x, lanes);
        best.update(0).reorder([x, y, shift]).vectorize(x, lanes);
        column.compute_at(best, shift).split(x, xo, xi, lanes);
        column.reorder([xi, y, xo]).vectorize_all(xi).unroll_all(y);
        difference
            .compute_at(column, xo)
            .vectorize_all(x)
            .unroll_all(y);
    }
    #[schedule(tuned)]
    {
        left.estimate([1286, 726]);
        right.estimate([1317, 726]);
        output
            .estimate([1280, 720])
            .split(y, y_strip, y, 32)
            .split(x, x_column, x, 1024);
        output.split(y, y_step, y, 4).split(x, x_run, x, 128);
        output
            .reorder([x, x_run, y, y_step, y_strip, x_column])
            .vectorize(x, 32);
        output.fuse(y_strip, x_column, task).parallel(task);
        best.compute_at(output, x_run).vectorize(x, 16);
        best.update(0)
            .split(x, xo, xi, 64)
            .reorder([xi, shift, xo, y])
            .vectorize(xi, 32);
        best.update(0).unroll_all(xi);
        column
            .hoist_storage(output, task)
            .compute_at(output, y_step)
            .split(x, xo, xi, 64);
        column
            .split(y, yo, yi, 4)
            .reorder([xi, yi, xo, yo, d])
            .vectorize_all(xi);
        column.unroll_all(yi);
    }
    output
}
