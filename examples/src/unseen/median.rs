//! The median of each 3×3 neighbourhood, from its sorted columns.

use halide_rt::prelude::*;

#[helper]
fn middle(a: u8, b: u8, c: u8) -> u8 {
    a.min(b).max(a.max(b).min(c))
}

#[pipeline]
pub fn median(source: In<u8, 2>) -> Out<u8, 2> {
    let edged = source.repeat_edge();
    let low = |x, y| edged(x, y - 1).min(edged(x, y)).min(edged(x, y + 1));
    let mid = |x, y| middle(edged(x, y - 1), edged(x, y), edged(x, y + 1));
    let high = |x, y| edged(x, y - 1).max(edged(x, y)).max(edged(x, y + 1));
    let output = |x, y| {
        middle(
            low(x - 1, y).max(low(x, y)).max(low(x + 1, y)),
            middle(mid(x - 1, y), mid(x, y), mid(x + 1, y)),
            high(x - 1, y).min(high(x, y)).min(high(x + 1, y)),
        )
    };

    #[schedule]
    {
        source.estimate([3840, 2160]);
        output.estimate([3840, 2160]);
        auto();
    }
    #[schedule(hand)]
    {
        let lanes = target.lanes::<u8>();
        output.split(y, strip, row, 32).parallel(strip);
        output.vectorize(x, lanes);
        edged.store_at(output, strip).compute_at(output, row);
        edged.vectorize(x, lanes);
    }
    #[schedule(tuned)]
    {
        source.estimate([3840, 2160]);
        output
            .estimate([3840, 2160])
            .split(y, y_strip, y, 96)
            .split(x, xo, xi, 32);
        output
            .split(y, yo, yi, 2)
            .reorder([xi, yi, xo, yo, y_strip])
            .vectorize_all(xi);
        output
            .unroll_all(yi)
            .parallel(y_strip)
            .prefetch(source, yo, 1);
        edged
            .store_at(output, y_strip)
            .compute_at(output, yo)
            .split(x, xo, xi, 32);
        edged
            .split(y, yo, yi, 2)
            .reorder([xi, yi, xo, yo])
            .vectorize_all(xi);
        edged.unroll_all(yi);
    }
    output
}
