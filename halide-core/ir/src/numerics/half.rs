//! Conversions between `f32` and the two storage formats, in operations that every CPU has.
//!
//! A `bf16` is the top 16 bits of an `f32`. An `f16` has 5 bits of exponent and 10 of fraction, where an
//! `f32` has 8 and 23. So a normal one is converted by shifting its fields 13 places and changing the
//! exponent's bias: `0x3c00`, which is 1, becomes `0x0780_0000 + REBIAS`, or `0x3f80_0000`.

use super::float::is_nan;
use crate::Scalar::{self, BF16, F16, F32, I32, U16, U32};
use crate::{Expr, UnOp};

/// The difference between the exponent biases of `f32` and `f16`, in place in an `f32`.
const REBIAS: i64 = (127 - 15) << 23;
/// The bits of the `f32` that equals the least normal `f16`.
const LEAST_NORMAL: i64 = REBIAS + (1 << 23);

/// How many more bits of fraction an `f32` has than an `f16`.
const EXTRA_BITS: i64 = 13;
/// The sign bit of either format.
const SIGN: i64 = 0x8000;
const F16_INFINITY: i64 = 0x7c00;
const F16_NAN: i64 = 0x7e00;
/// The bit that makes a `bf16` NaN quiet, and so keeps it from being cut to an infinity.
const BF16_QUIET: i64 = 0x40;

/// The `f32` that equals a half float. Any other value is unchanged.
pub(super) fn widen(x: Expr) -> Expr {
    if !x.scalar().is_half() {
        return x;
    }
    let bits = x.bitcast(U16).cast(I32);
    if x.scalar() == BF16 {
        return (bits << 16).bitcast(F32);
    }
    let fields = (bits & 0x7fff) << EXTRA_BITS;
    let subnormal = (fields + LEAST_NORMAL).bitcast(F32) - 2f64.powi(-14);
    let normal = fields + REBIAS;
    // The greatest exponent, of infinities and NaNs, must become the greatest of an `f32`.
    let large = fields.lt(31 << 23).select(normal, normal + REBIAS);
    let magnitude = fields.lt(1 << 23).select(subnormal.bitcast(I32), large);
    (magnitude | ((bits & SIGN) << 16)).bitcast(F32)
}

/// Rounds an `f32` to the nearest half float, ties to even.
pub(super) fn narrow(x: Expr, to: Scalar) -> Expr {
    let bits = x.bitcast(U32);
    let top = bits >> 16;
    if to != F16 {
        // Just under half a unit, and one more if the last kept bit is odd, rounds ties to even.
        let rounded = (bits + (top & 1) + 0x7fff) >> 16;
        return is_nan(x)
            .select(top | BF16_QUIET, rounded)
            .cast(U16)
            .bitcast(to);
    }
    let size = x.unary(UnOp::Abs);
    let fields = size.bitcast(I32);
    // Floats from 0.5 up are 2⁻²⁴ apart, as subnormal halves are, so this sum does the rounding.
    let subnormal = (size + 0.5).bitcast(I32) - i64::from(0.5f32.to_bits());
    let normal = (fields + ((fields >> EXTRA_BITS) & 1) + (0xfff - REBIAS)) >> EXTRA_BITS;
    let number = fields
        .lt(LEAST_NORMAL)
        .select(subnormal, normal.min(F16_INFINITY));
    let magnitude = (!is_nan(x)).select(number, F16_NAN).cast(U32);
    (magnitude | (top & SIGN)).cast(U16).bitcast(to)
}
