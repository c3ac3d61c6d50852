//! Logarithms.
//!
//! A float's fields give `x = (1 + f) * 2^e`, so `ln(x)` is `e ln 2 + ln(1 + f)`. For `x = 10`, `e` is 3 and
//! `f` is 0.25. With `s = f / (2 + f)`, `ln(1 + f)` is `2 atanh(s)`, whose series in the small `s` is short.

use super::coefficients::{LN, LN_2, LN_EXTENDED, LN_FAST, LOG2_E, LOG10_2, LOG10_E, TWO_THIRDS};
use super::{Extended, Polynomial, fraction_bits, number, split, two_to};
use crate::numerics::float::least_normal;
use crate::numerics::fold_constants;
use crate::numerics::integer::signed;
use crate::{Expr, Scalar};
use std::f64::consts::FRAC_1_SQRT_2;

/// A positive number as `(1 + fraction) * 2^exponent`, with the first factor from √½ to √2.
#[derive(Clone, Copy)]
pub(super) struct Parts {
    pub fraction: Expr,
    pub exponent: Expr,
}

impl Parts {
    pub fn of(x: Expr) -> Parts {
        let is_subnormal = x.lt(least_normal(x.scalar()));
        let shift = fraction_bits(x);
        let parts = Parts::of_normal(is_subnormal.select(x * two_to(shift), x));
        let exponent = parts.exponent - is_subnormal.select(number(x, shift as f64), 0.0);
        Parts { exponent, ..parts }
    }

    fn of_normal(x: Expr) -> Parts {
        let least = fold_constants(signed(number(x, FRAC_1_SQRT_2)));
        let above = signed(x) - least;
        let mantissa = (above & ((1i64 << fraction_bits(x)) - 1)) + least;
        // Only the newest CPUs shift and convert 64-bit lanes as signed numbers.
        let spare = i64::from(x.scalar().bits()) - 32;
        let top = (above >> spare).cast(Scalar::I32);
        Parts {
            fraction: mantissa.bitcast(x.scalar()) - 1.0,
            exponent: (top >> (fraction_bits(x) - spare)).cast(x.scalar()),
        }
    }

    /// `fraction - ln(1 + fraction)`.
    pub fn shortfall(self, polynomial: &Polynomial) -> Expr {
        let s = self.fraction / (self.fraction + 2.0);
        s * (self.fraction - s * s * polynomial.at(s * s))
    }

    /// `exponent * factor`, with an exact head.
    fn exponent_times(self, factor: [f64; 2]) -> Extended {
        let (head, tail) = split(factor, fraction_bits(self.exponent) - 10);
        let (head, tail) = (self.exponent * head, self.exponent * tail);
        Extended { head, tail }
    }

    /// The logarithm, given what that of the first factor lacks of the fraction.
    fn ln(self, shortfall: Expr) -> Expr {
        let whole = self.exponent_times(LN_2);
        whole.head + (self.fraction - (shortfall - whole.tail))
    }

    /// The logarithm of an `f64`, to about 65 bits.
    pub fn extended_ln(self) -> Extended {
        let f = self.fraction;
        let divisor = Extended::sum(number(f, 2.0), f);
        let head = f / divisor.head;
        let product = Extended::exact(head).times(divisor);
        let tail = ((f - product.head) - product.tail) / divisor.head;
        let s = Extended { head, tail };
        let square = s.times(s).normalised();
        let rest = Extended::exact(square.head * LN_EXTENDED.at(square.head));
        let factor = Extended::constant(f, TWO_THIRDS).plus(rest);
        let cubic = square.times(s).normalised().times(factor).normalised();
        let (head, tail) = (head * 2.0, tail * 2.0);
        let mantissa = Extended { head, tail }.plus(cubic);
        self.exponent_times(LN_2).plus(mantissa).normalised()
    }
}

/// `logarithm` where `x` is positive and finite.
fn with_special_values(x: Expr, logarithm: Expr) -> Expr {
    let otherwise = x.equals(0.0).select(number(x, f64::NEG_INFINITY), f64::NAN);
    let positive = x.lt(f64::INFINITY).select(logarithm, x);
    x.gt(0.0).select(positive, otherwise)
}

pub fn ln(x: Expr) -> Expr {
    let parts = Parts::of(x);
    with_special_values(x, parts.ln(parts.shortfall(&LN)))
}

pub fn ln_1p(x: Expr) -> Expr {
    let sum = x + 1.0;
    let parts = Parts::of_normal(sum);
    let lost = (x - (sum - 1.0)) / sum;
    let logarithm = with_special_values(sum, parts.ln(parts.shortfall(&LN) - lost));
    sum.equals(1.0).select(x, logarithm)
}

pub fn log2(x: Expr) -> Expr {
    in_base(x, [1.0, 0.0], LOG2_E)
}

pub fn log10(x: Expr) -> Expr {
    in_base(x, LOG10_2, LOG10_E)
}

/// Carries extra precision, so that a power of the base gives a whole number.
fn in_base(x: Expr, log_of_two: [f64; 2], log_of_e: [f64; 2]) -> Expr {
    let parts = Parts::of(x);
    let natural = Extended::sum(parts.fraction, -parts.shortfall(&LN));
    let mantissa = natural.times(Extended::constant(x, log_of_e));
    let whole = parts.exponent_times(log_of_two);
    with_special_values(x, whole.plus(mantissa).rounded())
}

pub fn fast_ln(x: Expr) -> Expr {
    let Parts { fraction, exponent } = Parts::of_normal(x);
    fraction * LN_FAST.at(fraction) + exponent * LN_2[0]
}
