//! Fixed-point operations, in the widened forms that LLVM turns into single instructions.

use super::integer::{count, saturate, signed, widen};
use super::signature::Call;
use super::{cast, fold_constants};
use crate::{Expr, Scalar};

pub(super) fn widening_sub(a: Expr, b: Expr) -> Expr {
    let wide = signed(widen(a)).scalar();
    a.cast(wide) - b.cast(wide)
}

pub(super) fn halving_add(a: Expr, b: Expr) -> Expr {
    match a.scalar().bits() {
        64 => (a & b) + ((a ^ b) >> 1),
        _ => ((widen(a) + widen(b)) >> 1).cast(a.scalar()),
    }
}

pub(super) fn rounding_halving_add(a: Expr, b: Expr) -> Expr {
    match a.scalar().bits() {
        64 => (a | b) - ((a ^ b) >> 1),
        _ => ((widen(a) + widen(b) + 1) >> 1).cast(a.scalar()),
    }
}

pub(super) fn halving_sub(a: Expr, b: Expr) -> Expr {
    (a >> 1) - (b >> 1) - (!a & b & 1)
}

/// Adds the last bit that the shift drops, so nothing overflows.
pub(super) fn rounding_shift_right(x: Expr, by: Expr) -> Expr {
    let by = count(by & i64::from(x.scalar().bits() - 1), x);
    match by.as_int() {
        Some(0) => x,
        Some(_) => (x >> by) + ((x >> fold_constants(by - 1)) & 1),
        None => (x >> by) + ((x >> (by - 1)) & by.min(1)),
    }
}

pub(super) fn mul_shift_right(a: Expr, b: Expr, by: Expr) -> Expr {
    let product = widen(a) * widen(b);
    narrow_product(product >> count(by, product), a.scalar(), by)
}

pub(super) fn rounding_mul_shift_right(a: Expr, b: Expr, by: Expr) -> Expr {
    let product = widen(a) * widen(b);
    let shifted = match fold_constants(by).as_i64() {
        // The product leaves room for this much.
        Some(by) if (1..=a.scalar().bits().into()).contains(&by) => {
            (product + (1i64 << (by - 1))) >> by
        }
        _ => rounding_shift_right(product, by),
    };
    narrow_product(shifted, a.scalar(), by)
}

fn narrow_product(shifted: Expr, to: Scalar, by: Expr) -> Expr {
    let bits = i128::from(to.bits());
    match fold_constants(by).as_int() {
        Some(by) if by % (2 * bits) >= bits => shifted.cast(to),
        _ => saturate(shifted, to),
    }
}

pub(super) fn saturating_cast(call: &Call) -> Result<Vec<Expr>, String> {
    let x = call.arguments[0];
    match call.target {
        Some(to) if to.is_integer() && call.this.is_integer() => Ok(vec![saturate(x, to)]),
        Some(to) if to.is_integer() || to.is_float() => Ok(vec![cast(x, to)?]),
        _ => Err("`saturating_cast` gives an integer, `f32` or `f64`: \
                  name it, as in `saturating_cast::<u8>(x)`"
            .into()),
    }
}

pub(super) fn lerp(call: &Call) -> Result<Vec<Expr>, String> {
    let &[a, b, weight] = call.arguments else {
        return Err("`lerp` takes two values and a weight".into());
    };
    let this = call.this;
    let fraction = Scalar::integer(false, this.bits()).unwrap_or(this);
    // A literal that nothing else constrains arrives as an `i32` or an `f64`.
    let weight = match (weight.scalar(), fold_constants(weight).is_constant()) {
        (Scalar::I32, true) if this.is_integer() => weight.cast(fraction),
        (Scalar::F64, true) if this.is_integer() => weight.cast(Scalar::F32),
        _ => weight,
    };
    Ok(vec![match weight.scalar() {
        scalar if scalar == this && this.is_float() => blend(a, b, weight),
        scalar if scalar == fraction && this.is_integer() => lerp_fixed(a, b, weight),
        Scalar::F32 if this.is_integer() => {
            let float = if this.bits() < 32 {
                Scalar::F32
            } else {
                Scalar::F64
            };
            let blended = blend(a.cast(float), b.cast(float), weight.cast(float));
            super::float::round(blended).cast(this)
        }
        other if this.is_float() => {
            return Err(format!("this weight is `{other}`, but must be `{this}`"));
        }
        other => {
            return Err(format!(
                "this weight is `{other}`, but must be `{fraction}` or `f32`"
            ));
        }
    }])
}

/// Exact at both ends.
fn blend(a: Expr, b: Expr, weight: Expr) -> Expr {
    a * (Expr::float(a.ty(), 1.0) - weight) + b * weight
}

/// The weight's greatest value stands for 1, and the result is rounded to the nearest.
fn lerp_fixed(a: Expr, b: Expr, weight: Expr) -> Expr {
    let bits = i64::from(a.scalar().bits());
    let offset = Expr::int(weight.ty(), a.scalar().limits().0);
    let lift = |x: Expr| widen(x.cast(weight.scalar()) ^ offset);
    let sum = lift(a) * widen(!weight) + lift(b) * widen(weight) + (1i64 << (bits - 1));
    // Divides by 2ⁿ - 1.
    let quotient = (sum + (sum >> bits)) >> bits;
    (quotient.cast(weight.scalar()) ^ offset).cast(a.scalar())
}
