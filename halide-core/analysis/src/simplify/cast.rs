//! Casts, and moving scalar arithmetic on coordinates out of wrapping types.

use super::expr::Simplifier;
use halide_ir::{BinOp, Expr, Kind, Scalar, UnOp};

/// Lifted arithmetic stays below this size, far from where an `Index` would overflow.
const LARGEST_LIFTED: i128 = 1 << 40;

/// An `f32` holds every integer up to this size exactly.
pub(super) const EXACT_IN_F32: i32 = 1 << 24;

impl Simplifier<'_> {
    pub fn cast(&mut self, value: Expr, to: Scalar) -> Option<Expr> {
        if let Kind::Select(condition, a, b) = *value.kind()
            && a.is_constant()
            && b.is_constant()
        {
            return Some(condition.select(a.cast(to), b.cast(to)));
        }
        match (value.scalar().is_float(), to.is_float()) {
            (false, false) => self.integer_cast(value, to),
            (false, true) => self.integer_to_float(value, to),
            (true, false) => self.float_to_integer(value, to),
            (true, true) => match *value.kind() {
                Kind::Cast(inner) if inner.scalar() == Scalar::F32 => Some(inner.cast(to)),
                _ => None,
            },
        }
    }

    fn integer_cast(&mut self, value: Expr, to: Scalar) -> Option<Expr> {
        let from = value.scalar();
        match *value.kind() {
            Kind::Cast(inner) if !inner.scalar().is_float() => {
                (to.bits() <= from.bits() || self.facts.fits(inner, from)).then(|| inner.cast(to))
            }
            Kind::Ramp { base, stride } if to.bits() <= from.bits() && to != Scalar::Index => {
                Some(Expr::ramp(base.cast(to), stride.cast(to), value.lanes()))
            }
            Kind::Ramp { base, stride } if to == Scalar::Index && from.bits() <= 32 => {
                let is_exact = self.facts.exact_ramp_range(value).fits(from);
                is_exact.then(|| Expr::ramp(base.cast(to), stride.cast(to), value.lanes()))
            }
            Kind::Binary(op @ (BinOp::Add | BinOp::Sub | BinOp::Mul), a, b)
                if to == Scalar::Index && from.bits() <= 32 && value.lanes() == 1 =>
            {
                let is_offset = b.is_constant() || !self.facts.is_loaded(value);
                (is_offset && self.facts.exact_range(op, a, b).fits(from))
                    .then(|| a.cast(to).binary(op, b.cast(to)))
            }
            _ if to.bits() < from.bits() => self.truncate(value, to),
            _ => None,
        }
    }

    /// Processors convert best from `I32`.
    fn integer_to_float(&mut self, value: Expr, to: Scalar) -> Option<Expr> {
        let from = value.scalar();
        if let Kind::Cast(inner) = *value.kind()
            && inner.scalar().is_integer()
            && inner.scalar().bits() < 32
            && self.facts.fits(inner, from)
        {
            return Some(inner.cast(to));
        }
        let is_awkward = from.bits() == 64 || from == Scalar::U32;
        (is_awkward && self.facts.fits(value, Scalar::I32))
            .then(|| value.cast(Scalar::I32).cast(to))
    }

    /// Rust's `as` saturates and turns NaN to 0, which takes several instructions. Where the float's
    /// range shows that it fits, a plain conversion does.
    fn float_to_integer(&mut self, value: Expr, to: Scalar) -> Option<Expr> {
        if let Some(unrounded) = self.unround(value) {
            return Some(unrounded.cast(to));
        }
        let range = self.facts.float_range(value);
        if !range.fits(to) {
            return None;
        }
        if let Kind::Cast(whole) = *value.kind()
            && whole.scalar().is_integer()
            && range.min.abs().max(range.max.abs()) < f64::from(EXACT_IN_F32)
        {
            return Some(whole.cast(to));
        }
        let number = match () {
            () if !range.nan => value,
            () if range.min > -1.0 => nan_to_zero(value).unwrap_or_else(|| value.max(0.0)),
            () => value.equals(value).select(value, 0.0),
        };
        Some(number.cast_in_range(to))
    }

    /// A float without the rounding that a cast to an integer would do anyway.
    pub fn unround(&mut self, value: Expr) -> Option<Expr> {
        without_rounding(value, self.facts.float_range(value).min >= 0.0)
    }

    /// Scalar arithmetic on casts of coordinates as a cast of `Index` arithmetic, which the prover
    /// and the vectoriser see through: `x as i32 + 1` becomes `(x + 1) as i32`.
    pub fn lift(&mut self, op: BinOp, a: Expr, b: Expr) -> Option<Expr> {
        let scalar = a.scalar();
        let (x, y) = self.lift_low_bits(a, b)?;
        let is_modest = |this: &mut Self, op: BinOp| {
            let range = this.facts.exact_range(op, x, y);
            range.min.abs().max(range.max.abs()) < LARGEST_LIFTED
        };
        let exact = match (op, b.as_i64()) {
            (BinOp::Add | BinOp::Sub, _) => x.binary(op, y),
            (BinOp::Mul, Some(_)) if is_modest(self, op) => x * y,
            (BinOp::Shl, Some(by @ 0..8))
                if by < scalar.bits().into() && is_modest(self, BinOp::Add) =>
            {
                x * (1i64 << by)
            }
            (BinOp::And, Some(mask @ 1..)) if mask & (mask + 1) == 0 => x.rem_euclid(mask + 1),
            (BinOp::Shr, Some(by @ 0..)) if by < scalar.bits().into() => {
                self.lift_exactly(a, b)?.0.div_euclid(1i64 << by)
            }
            (BinOp::Min | BinOp::Max, _)
            | (BinOp::Div | BinOp::Rem | BinOp::DivEuclid | BinOp::RemEuclid, Some(1..)) => {
                let (x, y) = self.lift_exactly(a, b)?;
                x.binary(op, y)
            }
            _ => return None,
        };
        Some(exact.cast(scalar))
    }

    /// `Index` values equal to two scalars, of which one is a cast coordinate and neither is loaded.
    pub fn lift_exactly(&mut self, a: Expr, b: Expr) -> Option<(Expr, Expr)> {
        let (x, y) = self.lift_low_bits(a, b)?;
        let scalar = a.scalar();
        let fits = self.facts.fits(x, scalar) && self.facts.fits(y, scalar);
        fits.then_some((x, y))
    }

    /// As [`Self::lift_exactly`], but equal only once they wrap.
    fn lift_low_bits(&mut self, a: Expr, b: Expr) -> Option<(Expr, Expr)> {
        let coordinate = |expr: Expr| match *expr.kind() {
            Kind::Cast(index) if index.scalar() == Scalar::Index => Some(index),
            _ => None,
        };
        let (x, y) = (coordinate(a), coordinate(b));
        // Rearranging a sum with a 64-bit value in it could overflow.
        x.or(y).filter(|_| a.scalar().bits() <= 32)?;
        let mut other = |expr: Expr| {
            let is_fixed = expr.is_constant() || self.facts.is_fixed(expr);
            is_fixed.then(|| self.simplify(expr.cast(Scalar::Index)))
        };
        Some((x.or_else(|| other(a))?, y.or_else(|| other(b))?))
    }
}

/// Drops a `trunc`, or a `floor` if it `acts_as_trunc`, from under clamps to whole numbers.
fn without_rounding(value: Expr, acts_as_trunc: bool) -> Option<Expr> {
    let is_whole = |limit: Expr| limit.as_float().is_some_and(|limit| limit.fract() == 0.0);
    match *value.kind() {
        Kind::Unary(UnOp::Trunc, inner) => Some(inner),
        Kind::Unary(UnOp::Floor, inner) if acts_as_trunc => Some(inner),
        Kind::Binary(op @ (BinOp::Min | BinOp::Max), a, b) if is_whole(b) => {
            Some(without_rounding(a, acts_as_trunc)?.binary(op, b))
        }
        Kind::Binary(op @ (BinOp::Min | BinOp::Max), a, b) if is_whole(a) => {
            Some(a.binary(op, without_rounding(b, acts_as_trunc)?))
        }
        _ => None,
    }
}

/// Turns round the `max` of a clamp from 0, so that it gives its limit for NaN.
fn nan_to_zero(value: Expr) -> Option<Expr> {
    let Kind::Binary(op, limit, inner) = *value.kind() else {
        return None;
    };
    match (op, limit.as_float()?) {
        (BinOp::Max, low) if low.abs() < 1.0 => Some(inner.max(limit)),
        (BinOp::Min, 0.0..) => Some(limit.min(nan_to_zero(inner)?)),
        _ => None,
    }
}

pub(super) fn bitcast(value: Expr, to: Scalar) -> Option<Expr> {
    match *value.kind() {
        Kind::Bitcast(inner) => Some(inner.bitcast(to)),
        _ => (value.scalar().is_integer() && to.is_integer()).then(|| value.cast(to)),
    }
}
