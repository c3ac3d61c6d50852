//! Schedules: the same algorithm, with its pixels visited in different orders.

use halide_examples::lessons::show_order;
use halide_rt::prelude::*;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

static VISITS: AtomicU32 = AtomicU32::new(0);

// A function that a stage calls should be pure. This one is not, which lets us watch the order.
#[unsafe(no_mangle)]
extern "C" fn next_visit(_x: i32, _y: i32) -> u32 {
    VISITS.fetch_add(1, Relaxed)
}

#[pipeline]
fn visits() -> Out<u32, 2> {
    let order = |x, y| next_visit(x, y);

    // An empty schedule is the plain loop nest: rows, with `x` innermost.
    #[schedule]
    {}
    // Each named schedule is a function of its own. `reorder` lists loops from the inside out.
    #[schedule(columns)]
    {
        order.reorder([y, x]);
    }
    #[schedule(tiles)]
    {
        order.tile([x, y], [xo, yo], [xi, yi], [4, 4]);
    }
    // Strips run on different threads, and each step of `x` does four pixels.
    #[schedule(fast)]
    {
        order
            .split(y, strip, row, 4)
            .parallel(strip)
            .vectorize(x, 4);
    }
    order
}

fn main() -> anyhow::Result<()> {
    let mut order = Buffer::new([16, 16]);
    // For each: when the pixels to the right of the first and below it are visited.
    let next = |name: &str, order: &Buffer<u32, 2>| {
        assert_eq!(VISITS.swap(0, Relaxed), 256);
        show_order(name, order).map(|()| (order[[1, 0]], order[[0, 1]]))
    };
    visits(&mut order)?;
    assert_eq!(next("rows", &order)?, (1, 16));
    visits::columns(&mut order)?;
    assert_eq!(next("columns", &order)?, (16, 1));
    visits::tiles(&mut order)?;
    assert_eq!(next("tiles", &order)?, (1, 4));
    visits::fast(&mut order)?;
    next("parallel", &order).map(drop)
}
