//! Random numbers that are a hash of a seed and some coordinates.

use crate::{Expr, Scalar};

/// 2³² divided by the golden ratio. Its multiples spread neighbouring integers far apart.
const GOLDEN_STEP: i64 = 0x9e37_79b9;

/// The hash of a `u32` seed, followed by `i32` coordinates.
pub(super) fn bits(arguments: &[Expr]) -> Expr {
    // The last coordinate goes in first, so that an inner loop over the first does one round.
    let seed = mix(arguments[0] + GOLDEN_STEP);
    let coordinates = arguments[1..].iter().rev();
    coordinates.fold(seed, |state, at| {
        mix(state + at.cast(Scalar::U32) * GOLDEN_STEP)
    })
}

/// A multiple of 2⁻²⁴ in `0.0..1.0`.
pub(super) fn fraction(arguments: &[Expr]) -> Expr {
    let top = (bits(arguments) >> 8).cast(Scalar::I32);
    top.cast(Scalar::F32) * (1.0 / f64::from(1 << 24))
}

/// A bijection in which each bit of the input affects every bit of the result.
fn mix(x: Expr) -> Expr {
    let x = (x ^ (x >> 16)) * 0x7feb_352d;
    let x = (x ^ (x >> 15)) * 0x846c_a68b;
    x ^ (x >> 16)
}
