//! The Rust side of `benchmark.py`, which reaches it through `ctypes`.

use crate::images::blur;
use halide_rt::prelude::*;
use std::hint::black_box;
use std::slice;

/// Blurs a square image so many times. If `output` is null, each call has a new `Buffer`.
///
/// # Safety
/// The pointers are to `side * side` pixels each, and those do not overlap.
#[unsafe(no_mangle)]
unsafe extern "C" fn blur_from_rust(
    input: *const u16,
    output: *mut u16,
    side: usize,
    calls: usize,
) {
    // SAFETY: The caller's promise.
    let input = unsafe { slice::from_raw_parts(input, side * side) };
    let input = View::from_slice(input, [side; 2]).unwrap();
    if output.is_null() {
        for _ in 0..calls {
            blur(black_box(&input), black_box(&mut Buffer::new([side; 2]))).unwrap();
        }
        return;
    }
    // SAFETY: The caller's promise.
    let output = unsafe { slice::from_raw_parts_mut(output, side * side) };
    let mut output = ViewMut::from_slice(output, [side; 2]).unwrap();
    for _ in 0..calls {
        blur(black_box(&input), black_box(&mut output)).unwrap();
    }
}
