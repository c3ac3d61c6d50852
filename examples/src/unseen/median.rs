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
        output.estimate([3840, 2160]);
        auto();
    }
    output
}
