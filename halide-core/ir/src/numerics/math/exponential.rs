//! Exponentials, and the error function.
//!
//! `exp(x)` is `2^k * exp(r)`, where `k` is the integer nearest to `x / ln 2` and `r = x - k ln 2`. For
//! `x = 5`, `k` is 7 and `r` is 0.148. `r` is always within ±0.35, where a short polynomial is accurate, and
//! `2^k` is made by shifting `k` into a float's exponent field.

use super::coefficients::{ERF, ERFC, EXP, EXP_M1, EXP2, EXP2_FAST, LN_2, LOG2_E};
use super::{Polynomial, abs, at_most, by_type, exponent_bias, fraction_bits};
use super::{number, odd, split, two_to, within};
use crate::Expr;
use crate::numerics::integer::unsigned;

/// The integer nearest to a number of modest size.
#[derive(Clone, Copy)]
pub(super) struct Nearest {
    value: Expr,
    /// An integer whose low bits hold the value plus an offset.
    bits: Expr,
}

impl Nearest {
    /// Adds a number so large that the sum has no fraction.
    fn to(x: Expr, offset: i64) -> Nearest {
        let shifter = 1.5 * two_to(fraction_bits(x)) + offset as f64;
        Nearest {
            value: (x + shifter) - shifter,
            bits: unsigned(x + shifter),
        }
    }

    /// The float whose exponent field is the low bits of `field`.
    fn power(self, field: Expr) -> Expr {
        (field << fraction_bits(self.value)).bitcast(self.value.scalar())
    }

    /// `x * 2^value`, where the offset is twice the bias. Two steps let it overflow and underflow.
    fn scale(self, x: Expr) -> Expr {
        let half = self.bits >> 1;
        x * self.power(half) * self.power(self.bits - half)
    }
}

/// Writes `x` as `k ln 2 + r`, with `x` kept to where the result is not plainly 0 or infinite.
fn reduce(x: Expr, offset: i64) -> (Nearest, Expr) {
    let x = within(x, by_type(x, -105.0, -747.0), by_type(x, 90.0, 711.0));
    let k = Nearest::to(x * LOG2_E[0], offset);
    let (head, tail) = split(LN_2, fraction_bits(x) - 10);
    (k, (x - k.value * head) - k.value * tail)
}

/// `exp(x + correction) * 2^power`.
pub(super) fn scaled_exp(x: Expr, correction: Option<Expr>, power: i64) -> Expr {
    let (k, r) = reduce(x, 2 * exponent_bias(x) + power);
    let r = correction.map_or(r, |correction| r + correction);
    k.scale((r * r * EXP.at(r) + r) + 1.0)
}

pub fn exp(x: Expr) -> Expr {
    scaled_exp(x, None, 0)
}

pub fn exp2(x: Expr) -> Expr {
    let x = within(x, by_type(x, -151.0, -1076.0), by_type(x, 129.0, 1025.0));
    let k = Nearest::to(x, 2 * exponent_bias(x));
    let fraction = x - k.value;
    k.scale(fraction * EXP2.at(fraction) + 1.0)
}

pub fn exp_m1(x: Expr) -> Expr {
    let clamped = within(x, -40.0, by_type(x, 89.0, 710.0));
    let (k, r) = reduce(clamped, exponent_bias(x) - 1);
    // Half of the power, since the whole of it can overflow where the result does not.
    let half = k.power(k.bits);
    let result = ((half - 0.5) + half * r + half * (r * r * EXP_M1.at(r))) * 2.0;
    abs(x).lt(two_to(-fraction_bits(x) - 2)).select(x, result)
}

/// `2^x`, scaled in one step: 0 or infinite from half a unit past the normal exponents.
pub(super) fn short_exp2(x: Expr, polynomial: &Polynomial) -> Expr {
    let bias = exponent_bias(x);
    let x = within(x, -bias as f64, (bias + 1) as f64);
    let k = Nearest::to(x, bias);
    let fraction = x - k.value;
    (fraction * polynomial.at(fraction) + 1.0) * k.power(k.bits)
}

pub fn fast_exp(x: Expr) -> Expr {
    short_exp2(x * LOG2_E[0], &EXP2_FAST)
}

pub fn erf(x: Expr) -> Expr {
    let size = at_most(abs(x), by_type(x, 4.0, 6.0));
    let near = size * ERF.at(size * size) + size;
    let far = number(x, 1.0) - exp(ERFC.at(size - 1.0));
    odd(size.lt(1.0).select(near, far), x)
}
