//! The exact methods of floats.

use super::{Intrinsic, fold_constants, half, integer};
use crate::{BinOp, Expr, Scalar, UnOp};

/// `min` or `max`, which ignore a NaN. Of two zeros they give `b`.
pub(super) fn extremum(op: BinOp, a: Expr, b: Expr, fast_math: bool) -> Expr {
    let is_number = |x: Expr| x.as_float().is_some_and(|value| !value.is_nan());
    if fast_math || is_number(b) {
        a.binary(op, b)
    } else if is_number(a) && a.as_float() != Some(0.0) {
        b.binary(op, a)
    } else if op == BinOp::Min {
        Intrinsic::MinNumber.of(&[a, b])
    } else {
        Intrinsic::MaxNumber.of(&[a, b])
    }
}

/// The IR's `Min` and `Max` already give `b` if `a` is NaN.
pub(super) fn ignoring_nan(op: BinOp, a: Expr, b: Expr) -> Expr {
    is_nan(b).select(a, a.binary(op, b))
}

/// Keeps a NaN.
pub(super) fn clamp(x: Expr, low: Expr, high: Expr) -> Expr {
    low.max(high.min(x))
}

pub(super) fn is_nan(x: Expr) -> Expr {
    x.differs(x)
}

pub(super) fn is_finite(x: Expr) -> Expr {
    x.unary(UnOp::Abs).lt(f64::INFINITY)
}

pub(super) fn least_normal(scalar: Scalar) -> f64 {
    match scalar {
        Scalar::F16 => 2f64.powi(-14),
        Scalar::F64 => f64::MIN_POSITIVE,
        _ => f32::MIN_POSITIVE.into(),
    }
}

pub(super) fn is_normal(x: Expr) -> Expr {
    let wide = half::widen(x);
    is_finite(wide) & wide.unary(UnOp::Abs).ge(least_normal(x.scalar()))
}

pub(super) fn is_subnormal(x: Expr) -> Expr {
    x.differs(0.0) & x.unary(UnOp::Abs).lt(least_normal(x.scalar()))
}

pub(super) fn signed_bits(x: Expr) -> Expr {
    integer::signed(x)
}

pub(super) fn copysign(magnitude: Expr, sign: Expr) -> Expr {
    magnitude.binary(BinOp::CopySign, sign)
}

pub(super) fn signum(x: Expr) -> Expr {
    is_nan(x).select(x, copysign(Expr::float(x.ty(), 1.0), x))
}

/// Ties go away from zero. Adding a whole half would round the float just below it up.
pub(super) fn round(x: Expr) -> Expr {
    let almost_half = match x.scalar() {
        Scalar::F32 => 0.5f32.next_down().into(),
        _ => 0.5f64.next_down(),
    };
    (x + copysign(Expr::float(x.ty(), almost_half), x)).unary(UnOp::Trunc)
}

pub(super) fn recip(x: Expr) -> Expr {
    Expr::float(x.ty(), 1.0) / x
}

pub(super) fn midpoint(a: Expr, b: Expr) -> Expr {
    let sum = a + b;
    is_finite(sum).select(sum * 0.5, a * 0.5 + b * 0.5)
}

pub(super) fn div_euclid(a: Expr, b: Expr) -> Expr {
    let quotient = (a / b).unary(UnOp::Trunc);
    let stepped = b.gt(0.0).select(quotient - 1.0, quotient + 1.0);
    (a % b).lt(0.0).select(stepped, quotient)
}

pub(super) fn rem_euclid(a: Expr, b: Expr) -> Expr {
    let remainder = a % b;
    remainder
        .lt(0.0)
        .select(remainder + b.unary(UnOp::Abs), remainder)
}

pub(super) fn powi(x: Expr, exponent: Expr) -> Expr {
    let exponent = fold_constants(exponent);
    let size = exponent.unary(UnOp::Abs).cast(Scalar::U32);
    let power = integer::power(x, size, |a, b| a * b);
    match exponent.as_int() {
        Some(0..) => power,
        Some(_) => recip(power),
        None => exponent.lt(0).select(recip(power), power),
    }
}

pub(super) fn next_up(x: Expr) -> Expr {
    let bits = signed_bits(x);
    let stepped = x
        .lt(0.0)
        .select(bits - 1, signed_bits(x.unary(UnOp::Abs)) + 1);
    x.lt(f64::INFINITY).select(stepped.bitcast(x.scalar()), x)
}
