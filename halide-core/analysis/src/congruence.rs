//! Values modulo a constant.
//!
//! These show that an address is aligned, or that a division is exact. `8 * x + 4` is 4 modulo 8
//! and `4 * y + 1` is 1 modulo 4, so their sum is 5, that is 1, modulo `gcd(8, 4) = 4`. Wrapping adds
//! a multiple of a power of two, so only that part of a modulus survives it.

use super::Facts;
use crate::linear::wide_gcd as gcd;
use halide_ir::{BinOp, Expr, Kind, Scalar};

/// The value is `remainder` plus a multiple of `modulus`. A modulus of 0 means that the value is
/// `remainder` itself, and otherwise `0 <= remainder < modulus`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Congruence {
    pub modulus: i64,
    pub remainder: i64,
}

impl Facts {
    /// A congruence that every lane of an integer satisfies.
    pub fn congruence(&mut self, expr: Expr) -> Congruence {
        if !expr.scalar().is_integer() {
            return Congruence::ANY;
        }
        if let Kind::Int(value) = *expr.kind() {
            return Congruence::new(0, value);
        }
        if let Some(known) = self.congruences.get(expr, &self.clock) {
            return known;
        }
        let known = self.known(expr);
        let (assumed, point) = (known.congruence, known.range.as_point());
        let congruence = match point {
            Some(value) => Congruence::new(0, value),
            None => self.congruence_of_node(expr).meet(assumed),
        };
        self.congruences.set(expr, congruence, &self.clock);
        congruence
    }

    fn congruence_of_node(&mut self, expr: Expr) -> Congruence {
        let scalar = expr.scalar();
        let wrapped = |exact: Congruence| exact.modulo(1 << scalar.bits());
        let is_exact = scalar == Scalar::Index;
        match *expr.kind() {
            Kind::Var(_) => {
                let value = self.known(expr).value;
                let found = value
                    .and_then(|value| self.through_definition(|facts| facts.congruence(value)));
                found.unwrap_or(Congruence::ANY)
            }
            Kind::Binary(op, a, b) => {
                match self
                    .congruence(a)
                    .binary(op, self.congruence(b), scalar.bits())
                {
                    Congruence::ANY => Congruence::ANY,
                    exact if is_exact || self.exact_range(op, a, b).fits(scalar) => exact,
                    exact => wrapped(exact),
                }
            }
            Kind::Cast(a) if a.scalar().is_integer() => match self.int_range(a).fits(scalar) {
                true => self.congruence(a),
                false => wrapped(self.congruence(a)),
            },
            Kind::Ramp { base, stride } => {
                let step = self.congruence(stride).times(Congruence::ANY);
                let exact = self.congruence(base).plus(step, 1);
                if is_exact { exact } else { wrapped(exact) }
            }
            Kind::Select(_, a, b) => self.congruence(a).either(self.congruence(b)),
            Kind::Broadcast(a) | Kind::Shuffle(a, _) | Kind::Assume(a, ..) => self.congruence(a),
            _ => Congruence::ANY,
        }
    }
}

impl Congruence {
    pub const ANY: Congruence = Congruence {
        modulus: 1,
        remainder: 0,
    };

    /// Weakened to a power of two if it would not fit.
    pub(super) fn new(modulus: i128, remainder: i128) -> Congruence {
        let mut modulus = modulus.abs();
        if modulus > i64::MAX.into() || modulus == 0 && remainder.abs() > i64::MAX.into() {
            modulus = gcd(modulus, 1 << 62);
        }
        let remainder = if modulus == 0 {
            remainder
        } else {
            remainder.rem_euclid(modulus)
        };
        Congruence {
            modulus: modulus as i64,
            remainder: remainder as i64,
        }
    }

    /// The value's Euclidean remainder by a positive constant, if that is always the same.
    pub fn remainder_by(self, divisor: i64) -> Option<i64> {
        (self.modulus % divisor == 0).then(|| self.remainder.rem_euclid(divisor))
    }

    fn parts(self) -> (i128, i128) {
        (self.modulus.into(), self.remainder.into())
    }

    /// A congruence that holds where both do.
    pub(super) fn meet(self, other: Congruence) -> Congruence {
        match (self.modulus, other.modulus) {
            (0, _) | (_, 1) => self,
            (_, 0) | (1, _) => other,
            (a, b) if self.remainder == 0 && other.remainder == 0 => {
                Congruence::new(i128::from(a / super::gcd(a, b)) * i128::from(b), 0)
            }
            (a, b) if a >= b => self,
            _ => other,
        }
    }

    /// A congruence that holds where one of the two does.
    fn either(self, other: Congruence) -> Congruence {
        let ((m, r), (n, s)) = (self.parts(), other.parts());
        Congruence::new(gcd(gcd(m, n), r - s), r)
    }

    /// What is left once any multiple of `step` may have been added.
    fn modulo(self, step: i128) -> Congruence {
        Congruence::new(gcd(self.modulus.into(), step), self.remainder.into())
    }

    fn plus(self, other: Congruence, sign: i128) -> Congruence {
        let ((m, r), (n, s)) = (self.parts(), other.parts());
        Congruence::new(gcd(m, n), r + sign * s)
    }

    fn times(self, other: Congruence) -> Congruence {
        let ((m, r), (n, s)) = (self.parts(), other.parts());
        Congruence::new(gcd(m * n, gcd(m * s, n * r)), r * s)
    }

    /// The result before it wraps.
    fn binary(self, op: BinOp, other: Congruence, bits: u32) -> Congruence {
        let ((m, r), (n, s)) = (self.parts(), other.parts());
        let floor = |by: i128| match m % by {
            0 => Congruence::new(m / by, r.div_euclid(by)),
            _ => Congruence::ANY,
        };
        let power = 1 << (s as u32 & (bits - 1));
        match op {
            BinOp::Add | BinOp::Sub if m == 1 || n == 1 => Congruence::ANY,
            BinOp::Add => self.plus(other, 1),
            BinOp::Sub => self.plus(other, -1),
            BinOp::Mul => self.times(other),
            BinOp::Min | BinOp::Max => self.either(other),
            BinOp::DivEuclid if n == 0 && s > 0 => floor(s),
            BinOp::Rem | BinOp::RemEuclid if n == 0 && s != 0 => self.modulo(s),
            BinOp::Shl if n == 0 => self.times(Congruence::new(0, power)),
            BinOp::Shr if n == 0 => floor(power),
            BinOp::And if n == 0 && s != 0 => Congruence::new(1 << s.trailing_zeros(), 0),
            _ => Congruence::ANY,
        }
    }
}
