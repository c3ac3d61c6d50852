//! The `overflowing_*` methods. Each gives the wrapped result, and whether the exact one differs.

use super::integer::{self, product_overflows, saturating_mixed};
use crate::{BinOp, Expr, UnOp};

pub(super) fn add(a: Expr, b: Expr) -> (Expr, Expr) {
    beside_saturated(a + b, a.binary(BinOp::SaturatingAdd, b))
}

pub(super) fn sub(a: Expr, b: Expr) -> (Expr, Expr) {
    beside_saturated(a - b, a.binary(BinOp::SaturatingSub, b))
}

/// For operands that differ in signedness.
pub(super) fn add_mixed(a: Expr, b: Expr) -> (Expr, Expr) {
    let saturated = saturating_mixed(BinOp::SaturatingAdd, a, b);
    beside_saturated(a + b.cast(a.scalar()), saturated)
}

/// For operands that differ in signedness.
pub(super) fn sub_mixed(a: Expr, b: Expr) -> (Expr, Expr) {
    let saturated = saturating_mixed(BinOp::SaturatingSub, a, b);
    beside_saturated(a - b.cast(a.scalar()), saturated)
}

/// A sum passes a limit by less than the type's whole span, so it never wraps round to that limit.
fn beside_saturated(wrapped: Expr, saturated: Expr) -> (Expr, Expr) {
    (wrapped, wrapped.differs(saturated))
}

pub(super) fn mul(a: Expr, b: Expr) -> (Expr, Expr) {
    (a * b, product_overflows(a, b))
}

/// Only `MIN / -1` overflows. A divisor of 0 gives 0, and does not count.
pub(super) fn divide(op: BinOp, a: Expr, b: Expr) -> (Expr, Expr) {
    let overflows = match a.scalar().is_signed() {
        true => is_least(a) & b.equals(-1),
        false => Expr::bool(false),
    };
    (a.binary(op, b), overflows)
}

pub(super) fn neg(x: Expr) -> (Expr, Expr) {
    match x.scalar().is_signed() {
        true => (-x, is_least(x)),
        false => (-x, x.differs(0)),
    }
}

pub(super) fn abs(x: Expr) -> (Expr, Expr) {
    (x.unary(UnOp::Abs), is_least(x))
}

/// For a shift, it is the count that overflows.
pub(super) fn shift(op: BinOp, x: Expr, by: Expr) -> (Expr, Expr) {
    let width = i64::from(x.scalar().bits());
    (x.binary(op, integer::count(by, x)), by.ge(width))
}

pub(super) fn pow(x: Expr, exponent: Expr) -> (Expr, Expr) {
    // If an earlier product overflows, then `x` is not 0, 1 or -1, so the limit that the power
    // saturates at overflows in the last product too.
    let before = integer::power(x, exponent.max(1) - 1, integer::saturating_mul);
    let overflows = exponent.gt(0) & product_overflows(before, x);
    (integer::pow(x, exponent), overflows)
}

fn is_least(x: Expr) -> Expr {
    x.equals(Expr::int(x.ty(), x.scalar().limits().0))
}
