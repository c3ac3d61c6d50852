//! Powers and roots.

use super::coefficients::{EXP2_FAST, EXP2_FOR_POWF, LN_FOR_POWF, LOG2_E};
use super::exponential::{scaled_exp, short_exp2};
use super::logarithm::{Parts, fast_ln};
use super::{Extended, abs, by_type, exponent_bias, flip_sign, fraction_bits};
use super::{number, odd, sqrt, two_to, within};
use crate::Scalar::{F32, F64, U32};
use crate::numerics::float::{is_nan, least_normal};
use crate::numerics::integer::{signed, unsigned};
use crate::{Expr, UnOp};

pub fn powf(x: Expr, y: Expr) -> Expr {
    let size = abs(x);
    let parts = Parts::of(size);
    // From here on, every base but 1 gives 0 or infinity.
    let finite_y = within(y, -two_to(64), two_to(64));
    let ordinary = if x.scalar() == F32 {
        let (fraction, exponent) = (parts.fraction.cast(F64), parts.exponent.cast(F64));
        let shortfall = Parts { fraction, exponent }.shortfall(&LN_FOR_POWF);
        let log2 = (fraction - shortfall) * LOG2_E[0] + exponent;
        short_exp2(log2 * finite_y.cast(F64), &EXP2_FOR_POWF).cast(F32)
    } else {
        let product = parts.extended_ln().times(Extended::exact(finite_y));
        let Extended { head, tail } = product.normalised();
        scaled_exp(head, Some(within(tail, -0.1, 0.1)), 0)
    };
    let is_whole = |y: Expr| y.unary(UnOp::Trunc).equals(y);
    let is_real = x.gt(0.0) | is_whole(y);
    let ordinary = is_real.select(ordinary, f64::NAN);

    let inverted = size.equals(0.0).select(number(x, f64::INFINITY), 0.0);
    let extreme = y.lt(0.0).select(inverted, size);
    let extreme = (is_nan(x) | is_nan(y)).select(number(x, f64::NAN), extreme);
    let magnitude = (size.gt(0.0) & size.lt(f64::INFINITY)).select(ordinary, extreme);

    let is_odd = is_whole(y) & !is_whole(y * 0.5);
    let result = is_odd.select(flip_sign(magnitude, signed(x)), magnitude);
    (x.equals(1.0) | y.equals(0.0)).select(number(x, 1.0), result)
}

pub fn fast_powf(x: Expr, y: Expr) -> Expr {
    let power = short_exp2(fast_ln(x) * (y * LOG2_E[0]), &EXP2_FAST);
    (x.gt(0.0) | y.equals(0.0)).select(power, 0.0)
}

pub fn cbrt(x: Expr) -> Expr {
    let size = abs(x);
    let is_subnormal = size.lt(least_normal(x.scalar()));
    let scaled = is_subnormal.select(size * two_to(54), size);
    // A float's bits are nearly its logarithm, so a third of them is within 4% of the root.
    let spare = i64::from(x.scalar().bits()) - 32;
    let unit = two_to(fraction_bits(x) - spare);
    let rebias = ((exponent_bias(x) as f64 * 2.0 / 3.0 - 0.033) * unit) as i64;
    let bits = unsigned(scaled);
    let top = (bits >> spare).cast(U32) / 3 + rebias;
    let mut root = (top.cast(bits.scalar()) << spare).bitcast(x.scalar());
    for _ in 0..by_type(x, 3, 4) {
        root = root + (scaled / (root * root) - root) * (1.0 / 3.0);
    }
    let root = is_subnormal.select(root * two_to(-18), root);
    (size.gt(0.0) & size.lt(f64::INFINITY)).select(odd(root, x), x)
}

pub fn hypot(x: Expr, y: Expr) -> Expr {
    let (x, y) = (abs(x), abs(y));
    // Brings the squares well within the normal numbers.
    let (limit, shift) = (exponent_bias(x) * 2 / 5, exponent_bias(x) * 3 / 4);
    let scale = |sign: i64| {
        let tiny = (x + y).lt(two_to(-limit));
        let up = tiny.select(number(x, two_to(sign * shift)), 1.0);
        (x + y).le(two_to(limit)).select(up, two_to(-sign * shift))
    };
    let (a, b) = (x * scale(1), y * scale(1));
    let is_infinite = x.equals(f64::INFINITY) | y.equals(f64::INFINITY);
    is_infinite.select(number(x, f64::INFINITY), sqrt(a * a + b * b) * scale(-1))
}
