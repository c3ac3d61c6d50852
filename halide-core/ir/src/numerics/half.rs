//! Conversions between `f32` and the two storage formats, in operations that every CPU has.

use super::float::is_nan;
use crate::Scalar::{self, BF16, F16, F32, I32, U16, U32};
use crate::{Expr, UnOp};

/// The difference between the exponent biases of `f32` and `f16`, in place in an `f32`.
const REBIAS: i64 = (127 - 15) << 23;
/// The bits of the `f32` that equals the least normal `f16`.
const LEAST_NORMAL: i64 = REBIAS + (1 << 23);

/// The `f32` that equals a half float. Any other value is unchanged.
pub(super) fn widen(x: Expr) -> Expr {
    if !x.scalar().is_half() {
        return x;
    }
    let bits = x.bitcast(U16).cast(I32);
    if x.scalar() == BF16 {
        return (bits << 16).bitcast(F32);
    }
    let fields = (bits & 0x7fff) << 13;
    let subnormal = (fields + LEAST_NORMAL).bitcast(F32) - 2f64.powi(-14);
    let normal = fields + REBIAS;
    let large = fields.lt(31 << 23).select(normal, normal + REBIAS);
    let magnitude = fields.lt(1 << 23).select(subnormal.bitcast(I32), large);
    (magnitude | ((bits & 0x8000) << 16)).bitcast(F32)
}

/// Rounds an `f32` to the nearest half float, ties to even.
pub(super) fn narrow(x: Expr, to: Scalar) -> Expr {
    let bits = x.bitcast(U32);
    let top = bits >> 16;
    if to != F16 {
        let rounded = (bits + (top & 1) + 0x7fff) >> 16;
        return is_nan(x).select(top | 0x40, rounded).cast(U16).bitcast(to);
    }
    let size = x.unary(UnOp::Abs);
    let fields = size.bitcast(I32);
    // Floats from 0.5 up are 2⁻²⁴ apart, as subnormal halves are, so this sum does the rounding.
    let subnormal = (size + 0.5).bitcast(I32) - i64::from(0.5f32.to_bits());
    let normal = (fields + ((fields >> 13) & 1) + (0xfff - REBIAS)) >> 13;
    let number = fields
        .lt(LEAST_NORMAL)
        .select(subnormal, normal.min(0x7c00));
    let magnitude = (!is_nan(x)).select(number, 0x7e00).cast(U32);
    (magnitude | (top & 0x8000)).cast(U16).bitcast(to)
}
