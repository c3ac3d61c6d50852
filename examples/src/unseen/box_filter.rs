//! The mean of each 31×31 neighbourhood, from a table of sums.
//!
//! Crow, "Summed-area tables for texture mapping", SIGGRAPH 1984.

use halide_rt::prelude::*;

const SIDE: i32 = 31;

/// The source starts at the origin, and needs 31 more columns and rows than the output.
#[pipeline]
pub fn box_filter(source: In<u8, 2>) -> Out<u8, 2> {
    let mut down = |x, y| source(x, y) as u32;
    for (x, _) in down.domain() {
        for r in 1..source.height() {
            down[(x, r)] += down(x, r - 1);
        }
    }
    let mut table = |x, y| down(x, y);
    for (_, y) in table.domain() {
        for r in 1..source.width() {
            table[(r, y)] += table(r - 1, y);
        }
    }
    let output = |x, y| {
        let sum = table(x + SIDE, y + SIDE) + table(x, y) - table(x + SIDE, y) - table(x, y + SIDE);
        (sum / (SIDE * SIDE) as u32) as u8
    };

    #[schedule]
    {
        source.estimate([1951, 1111]);
        output.estimate([1920, 1080]);
        auto();
    }
    #[schedule(hand)]
    {
        let lanes = target.lanes::<u32>();
        down.compute_root().vectorize(x, lanes).parallel(y);
        let columns = down
            .update(0)
            .split(x, strip, xi, 256)
            .reorder([xi, r, strip]);
        columns.vectorize(xi, lanes).parallel(strip);
        table.compute_root().vectorize(x, lanes).parallel(y);
        let rows = table
            .update(0)
            .split(y, strip, yi, 4)
            .reorder([yi, r, strip]);
        rows.unroll_all(yi).parallel(strip);
        output.split(y, strip, row, 32).parallel(strip);
        output.vectorize(x, 2 * lanes);
    }
    #[schedule(tuned)]
    {
        source.estimate([1951, 1111]);
        output
            .estimate([1920, 1080])
            .split_per_thread(y, y_strip, y, 1);
        output
            .split(y, y_step, y, 4)
            .vectorize(x, 32)
            .parallel(y_strip);
        table
            .store_at(output, y_strip)
            .compute_at(output, y_step)
            .vectorize(x, 16);
        table
            .update(0)
            .split(y, yo, yi, 4)
            .reorder([yi, r, yo])
            .unroll_all(yi);
        down.compute_root()
            .split_per_thread(y, y_strip, y, 2)
            .vectorize(x, 32);
        down.parallel(y_strip);
        down.update(0)
            .split(x, x_column, x, 256)
            .reorder([x, r, x_column]);
        down.update(0).vectorize(x, 16).parallel(x_column);
    }
    output
}
