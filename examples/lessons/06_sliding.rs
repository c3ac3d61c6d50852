//! Sliding windows: keep the rows that the next iteration needs, and compute each only once.

use halide_examples::lessons::show_order;
use halide_rt::prelude::*;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

static CLOCK: AtomicU32 = AtomicU32::new(0);

/// Gives each evaluation the next number, so that the output shows when its inputs were computed.
#[unsafe(no_mangle)]
extern "C" fn clock(_x: i32, _y: i32) -> u32 {
    CLOCK.fetch_add(1, Relaxed)
}

#[pipeline]
fn window() -> Out<[u32; 3], 2> {
    let producer = |x, y| clock(x, y);
    let consumer = |x, y| [producer(x, y), producer(x, y + 1), producer(x, y + 2)];

    // Each row of the consumer computes three rows, and then throws them away.
    #[schedule]
    {
        producer.compute_at(consumer, y);
    }
    // Stored further out, rows outlive their iteration. The compiler then computes only the new
    // one, and folds the storage into a ring of a few rows.
    #[schedule(sliding)]
    {
        producer.store_root().compute_at(consumer, y);
    }
    // A window slides along a serial loop, so give each thread a strip with a window of its own.
    #[schedule(parallel)]
    {
        consumer.split(y, strip, row, 8).parallel(strip);
        producer.store_at(consumer, strip).compute_at(consumer, row);
    }
    consumer
}

fn main() -> anyhow::Result<()> {
    let mut output = Buffer::new([16, 16]);
    window(&mut output)?;
    assert_eq!(CLOCK.swap(0, Relaxed), 16 * 16 * 3);

    window::sliding(&mut output)?;
    assert_eq!(CLOCK.swap(0, Relaxed), 16 * 18);
    // Three rows of the consumer saw the very same evaluation.
    assert_eq!(
        [output[[5, 3]][2], output[[5, 4]][1]],
        [output[[5, 5]][0]; 2]
    );

    window::parallel(&mut output)?;
    assert_eq!(CLOCK.swap(0, Relaxed), 16 * 10 * 2);
    show_order("sliding", &output.map(|times| times[0]))
}
