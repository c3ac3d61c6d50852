//! Saturating arithmetic that was written as a wide sum and a clamp.
//!
//! For bytes `x` and `y`, `(x as u16 + y as u16).min(255) as u8` is `x.saturating_add(y)`, which is
//! one instruction in SSE2 and in NEON.

use super::Generator;
use crate::text::Value;
use halide_ir::{BinOp, Expr, Kind, Scalar};

impl Generator<'_> {
    /// `from as to`, if `from` is a sum or difference of two values of `to`, clamped to its limits.
    pub(super) fn saturating_operation(&mut self, from: Expr, to: Scalar) -> Option<Value> {
        let wide = from.scalar();
        if !wide.is_integer() || !to.is_integer() || to.bits() > 16 || wide.bits() <= to.bits() {
            return None;
        }
        let unclamped = self.unclamped(from, to);
        let (op, x, y) = match *self.peek(unclamped).kind() {
            _ if unclamped == from => return None,
            Kind::Binary(BinOp::Add, x, y) => (BinOp::SaturatingAdd, x, y),
            Kind::Binary(BinOp::Sub, x, y) if wide.is_signed() => (BinOp::SaturatingSub, x, y),
            _ => return None,
        };
        [from, x, y]
            .into_iter()
            .all(|part| self.fits(part, to))
            .then(|| {
                let (x, y) = (self.low_bits(x, to.bits()), self.low_bits(y, to.bits()));
                self.operate(op, to, x, y)
            })
    }

    /// `expr` without the outer steps that clamp it to the limits of `to`.
    pub fn unclamped(&self, expr: Expr, to: Scalar) -> Expr {
        let (min, max) = to.limits();
        match *self.peek(expr).kind() {
            Kind::Binary(BinOp::Min, inner, limit) if limit.as_int() == Some(max) => {
                self.unclamped(inner, to)
            }
            Kind::Binary(BinOp::Max, inner, limit) if limit.as_int() == Some(min) => {
                self.unclamped(inner, to)
            }
            _ => expr,
        }
    }
}
