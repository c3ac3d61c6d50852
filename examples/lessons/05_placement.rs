//! Placement: trading memory for recomputation. `cargo halide show smooth` prints each loop nest.

use halide_rt::prelude::*;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

static EVALUATIONS: AtomicU32 = AtomicU32::new(0);

/// Stands for something costly, and counts how often it is done.
#[unsafe(no_mangle)]
extern "C" fn costly(x: i32, y: i32) -> i32 {
    EVALUATIONS.fetch_add(1, Relaxed);
    x * y
}

#[pipeline]
fn smooth() -> Out<i32, 2> {
    let producer = |x, y| costly(x, y);
    let consumer = |x, y| producer(x, y - 1) + producer(x, y) + producer(x, y + 1);

    // A stage that is not placed is inlined. It takes no memory, and is computed at each use.
    #[schedule]
    {}
    // At the root it is computed once, and all of it is stored.
    #[schedule(root)]
    {
        producer.compute_root();
    }
    // In between: each strip computes what it needs, which stays in the cache.
    #[schedule(strips)]
    {
        consumer.split(y, strip, row, 8);
        producer.compute_at(consumer, strip);
    }
    consumer
}

fn main() -> anyhow::Result<()> {
    let mut output = Buffer::new([10, 32]);
    // Whatever the schedule, the values are the same.
    let count = |name: &str, output: &Buffer<i32, 2>| {
        assert!(
            output
                .region()
                .coordinates()
                .all(|[x, y]| output[[x, y]] == 3 * x * y)
        );
        println!("{name}: {} evaluations", EVALUATIONS.load(Relaxed));
        EVALUATIONS.swap(0, Relaxed)
    };
    smooth(&mut output)?;
    assert_eq!(count("inlined", &output), 10 * 32 * 3);
    smooth::root(&mut output)?;
    assert_eq!(count("at the root", &output), 10 * 34);
    smooth::strips(&mut output)?;
    assert_eq!(count("in four strips", &output), 10 * 10 * 4);
    Ok(())
}
