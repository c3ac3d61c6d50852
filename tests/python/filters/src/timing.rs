//! The Rust side of `benchmarks/calls.py`, which reaches it through `ctypes`.

use crate::images::blur;
use halide_rt::prelude::*;
use std::hint::black_box;
use std::slice;

/// Blurs a square image so many times.
///
/// # Safety
/// Both pointers are to `side * side` pixels, and they do not overlap.
#[unsafe(no_mangle)]
unsafe extern "C" fn blur_from_rust(
    input: *const u16,
    output: *mut u16,
    side: usize,
    calls: usize,
) {
    // SAFETY: The caller's promise.
    let (input, output) = unsafe {
        let pixels = side * side;
        (
            slice::from_raw_parts(input, pixels),
            slice::from_raw_parts_mut(output, pixels),
        )
    };
    let input = View::from_slice(input, [side; 2]).unwrap();
    let mut output = ViewMut::from_slice(output, [side; 2]).unwrap();
    for _ in 0..calls {
        blur(black_box(&input), black_box(&mut output)).unwrap();
    }
}
