//! Elementary functions of `f32` and `f64`, without branches, tables or fused operations, so that
//! they vectorise and give the same bits everywhere.
//!
//! Each stays accurate if a product is fused with a sum, but not if sums are regrouped.
//!
//! Each function *reduces* its argument to a short interval, evaluates a polynomial there, and undoes
//! the reduction. Special values are put right last, by selects. Where one rounding would lose too
//! much, a number is carried as an [`Extended`] pair of floats.

mod coefficients;
pub(super) mod exponential;
pub(super) mod hyperbolic;
pub(super) mod logarithm;
pub(super) mod power;
pub(super) mod trigonometric;

use super::integer::signed;
use crate::{Expr, Scalar, UnOp};

/// A polynomial with this many terms is evaluated as its odd and its even part, side by side.
const TWO_CHAIN_TERMS: usize = 8;

/// The coefficients for each type.
struct Polynomial {
    single: &'static [f64],
    double: &'static [f64],
}

impl Polynomial {
    fn at(&self, x: Expr) -> Expr {
        let terms = by_type(x, self.single, self.double);
        let horner = |terms: &mut dyn DoubleEndedIterator<Item = &f64>, x: Expr| {
            let last = number(x, *terms.next_back().expect("a polynomial has terms"));
            terms.rfold(last, |sum, &term| sum * x + term)
        };
        if terms.len() < TWO_CHAIN_TERMS {
            return horner(&mut terms.iter(), x);
        }
        // Two chains halve the latency; the first term comes last, to be rounded only once.
        let odd = horner(&mut terms[1..].iter().step_by(2), x * x);
        let even = horner(&mut terms[2..].iter().step_by(2), x * x);
        (even * x + odd) * x + terms[0]
    }
}

/// `single` if `x` is an `f32`, and otherwise `double`.
fn by_type<T>(x: Expr, single: T, double: T) -> T {
    if x.scalar() == Scalar::F32 {
        single
    } else {
        double
    }
}

fn number(like: Expr, value: f64) -> Expr {
    Expr::float(like.ty(), value)
}

fn fraction_bits(x: Expr) -> i64 {
    by_type(x, 23, 52)
}

fn exponent_bias(x: Expr) -> i64 {
    by_type(x, 127, 1023)
}

fn two_to(power: i64) -> f64 {
    2f64.powi(power as i32)
}

fn abs(x: Expr) -> Expr {
    x.unary(UnOp::Abs)
}

fn sqrt(x: Expr) -> Expr {
    x.unary(UnOp::Sqrt)
}

/// The lesser of `x` and `limit`. It keeps a NaN.
fn at_most(x: Expr, limit: f64) -> Expr {
    number(x, limit).min(x)
}

/// `x`, clamped. It keeps a NaN.
fn within(x: Expr, low: f64, high: f64) -> Expr {
    number(x, low).max(at_most(x, high))
}

/// `x`, negated where the top bit of the integer `sign` is set.
fn flip_sign(x: Expr, sign: Expr) -> Expr {
    let top_bit = Expr::int(sign.ty(), sign.scalar().limits().0);
    (signed(x) ^ (sign & top_bit)).bitcast(x.scalar())
}

/// Extends an odd function from its value at `|x|`.
fn odd(at_magnitude: Expr, x: Expr) -> Expr {
    flip_sign(at_magnitude, signed(x))
}

/// `x` cut to half its precision, so that the product of two such numbers is exact.
fn upper_half(x: Expr) -> Expr {
    (signed(x) & -by_type(x, 1i64 << 12, 1 << 27)).bitcast(x.scalar())
}

/// A constant as a head of `bits` significant bits and the rest.
fn split([high, low]: [f64; 2], bits: i64) -> (f64, f64) {
    let head = f64::from_bits(high.to_bits() & u64::MAX << (53 - bits));
    (head, high - head + low)
}

/// A number as the unevaluated sum of a float and a small correction.
#[derive(Clone, Copy)]
struct Extended {
    head: Expr,
    tail: Expr,
}

impl Extended {
    /// The exact sum, if `large` is zero or has no lower exponent than `small`.
    fn sum(large: Expr, small: Expr) -> Extended {
        let head = large + small;
        let tail = (large - head) + small;
        Extended { head, tail }
    }

    fn exact(head: Expr) -> Extended {
        let tail = number(head, 0.0);
        Extended { head, tail }
    }

    fn constant(like: Expr, value: [f64; 2]) -> Extended {
        let (head, tail) = split(value, fraction_bits(like) + 1);
        let (head, tail) = (number(like, head), number(like, tail));
        Extended { head, tail }
    }

    /// For an `other` that is the smaller, as in [`Extended::sum`].
    fn plus(self, other: Extended) -> Extended {
        let Extended { head, tail } = Extended::sum(self.head, other.head);
        let tail = tail + (self.tail + other.tail);
        Extended { head, tail }
    }

    /// The product, whose head is exact and holds only about half of its precision.
    fn times(self, other: Extended) -> Extended {
        let (a, b) = (upper_half(self.head), upper_half(other.head));
        let rest = |x: Extended, upper: Expr| match x.tail.as_float() {
            Some(0.0) => x.head - upper,
            _ => (x.head - upper) + x.tail,
        };
        let tail = a * rest(other, b) + rest(self, a) * other.rounded();
        Extended { head: a * b, tail }
    }

    fn normalised(self) -> Extended {
        Extended::sum(self.head, self.tail)
    }

    fn rounded(self) -> Expr {
        match self.tail.as_float() {
            Some(0.0) => self.head,
            _ => self.head + self.tail,
        }
    }
}
