//! Hyperbolic functions and their inverses.

use super::coefficients::LN_2;
use super::exponential::{exp_m1, scaled_exp};
use super::logarithm::ln_1p;
use super::{abs, at_most, number, odd, sqrt, two_to};
use crate::Expr;

/// Past this, `exp(-x)` is lost beside `exp(x)`.
const ONE_SIDED: f64 = 20.0;

pub fn sinh(x: Expr) -> Expr {
    let grown = exp_m1(abs(x));
    let near = (grown + grown / (grown + 1.0)) * 0.5;
    let far = scaled_exp(abs(x), None, -1);
    odd(abs(x).lt(ONE_SIDED).select(near, far), x)
}

pub fn cosh(x: Expr) -> Expr {
    let half = scaled_exp(abs(x), None, -1);
    half + number(x, 0.25) / half
}

pub fn tanh(x: Expr) -> Expr {
    let grown = exp_m1(at_most(abs(x), ONE_SIDED) * 2.0);
    odd(grown / (grown + 2.0), x)
}

/// `ln(1 + excess)`, or `ln(2x)` where `x` is so large that they agree and `excess` may overflow.
fn ln_of_sum(x: Expr, excess: Expr) -> Expr {
    let is_large = x.gt(two_to(54));
    ln_1p(is_large.select(x, excess)) + is_large.select(number(x, LN_2[0]), 0.0)
}

pub fn asinh(x: Expr) -> Expr {
    let (size, square) = (abs(x), x * x);
    let excess = size + square / (sqrt(square + 1.0) + 1.0);
    odd(ln_of_sum(size, excess), x)
}

pub fn acosh(x: Expr) -> Expr {
    let past = x - 1.0;
    let excess = past + sqrt(past * past + past * 2.0);
    x.ge(1.0).select(ln_of_sum(x, excess), f64::NAN)
}

pub fn atanh(x: Expr) -> Expr {
    let size = abs(x);
    odd(ln_1p(size * 2.0 / (number(x, 1.0) - size)) * 0.5, x)
}
