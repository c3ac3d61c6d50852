//! Random values for pipelines with `fast_math`, whose results can be compared within a tolerance.
//!
//! `fast_math` may change the last bits of every operation, and an ordinary random program magnifies
//! that without limit: it subtracts near equals, compares floats, or casts them to indices. So here
//! the inputs are bytes, every stage is a float that is never negative, and each operation keeps
//! small relative errors small. Indices and conditions come from coordinates and inputs alone.

use super::algorithm::Algorithm;
use super::expression::Scope;
use halide_core::ir::Scalar;

impl Algorithm<'_> {
    /// Near 1, so that a long recurrence does not overflow.
    pub fn smooth_literal(&mut self, scalar: Scalar) -> String {
        let number = self.dice.pick(&["0.1", "0.3", "0.5", "0.7", "1.0", "1.1"]);
        format!("{number}{scalar}")
    }

    pub fn smooth_value(&mut self, scalar: Scalar, depth: usize, scope: &mut Scope) -> String {
        let Some(below) = depth.checked_sub(1) else {
            let source = self.dice.pick(&self.readable);
            return match self.dice.below(6) {
                0 => self.smooth_literal(scalar),
                1 => format!("(({} & 7) as {scalar})", self.variable(scope)),
                _ => self.read(source, scalar, scope),
            };
        };
        let first = self.smooth_value(scalar, below, scope);
        self.smooth_function(first, scalar, below, scope)
    }

    /// A function of `a`, and perhaps of another value of this depth.
    pub fn smooth_function(
        &mut self,
        a: String,
        scalar: Scalar,
        depth: usize,
        scope: &mut Scope,
    ) -> String {
        let literal = self.smooth_literal(scalar);
        let of_one = match self.dice.below(16) {
            0 => Some(format!("{a}.sqrt()")),
            1 => Some(format!("({literal} / ({a} + 1.0).sqrt())")),
            2 => Some(format!("({a} / {literal})")),
            3 => Some(format!("({a} + 1.0).recip()")),
            4 => Some(format!("({a} + 2.0).ln()")),
            5 => Some(format!("({a} / ({a} + 9.0)).exp()")),
            6 => Some(format!("({a} + 1.0).powf(0.7)")),
            _ => None,
        };
        of_one.unwrap_or_else(|| {
            let b = self.smooth_value(scalar, depth, scope);
            match self.dice.below(7) {
                0 => format!("{a}.{}({b})", self.dice.pick(&["min", "max"])),
                1 => format!("({a} / ({b} + 1.0))"),
                2 => format!("({a} * {b}.min(3.0))"),
                3 => format!("{a}.mul_add({literal}, {b})"),
                4 => format!("lerp({a}, {b}, 0.3)"),
                5 => format!("(if {} {{ {a} }} else {{ {b} }})", self.condition(0, scope)),
                _ => format!("({a} * {literal} + {b})"),
            }
        })
    }
}
