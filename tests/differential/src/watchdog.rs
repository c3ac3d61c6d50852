//! Ends a process that spends too long on one case. The plain Rust program includes this file too.

use std::ffi::c_long;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

// SAFETY: This is the signature of C's `clock`, which has no preconditions.
unsafe extern "C" {
    safe fn clock() -> c_long;
}

/// As POSIX fixes it.
const CLOCKS_PER_SECOND: i64 = 1_000_000;

static DEADLINE: AtomicI64 = AtomicI64::new(i64::MAX);

/// Processor time is counted, so that a busy machine makes no case fail.
fn now() -> i64 {
    clock() as _
}

/// Gives the process so many more seconds of processor time.
pub fn allow(seconds: i64) {
    let previous = DEADLINE.swap(now() + seconds * CLOCKS_PER_SECOND, Ordering::Relaxed);
    if previous == i64::MAX {
        std::thread::spawn(|| {
            while now() < DEADLINE.load(Ordering::Relaxed) {
                std::thread::sleep(Duration::from_millis(100));
            }
            // The status that `timeout` gives.
            std::process::exit(124);
        });
    }
}
