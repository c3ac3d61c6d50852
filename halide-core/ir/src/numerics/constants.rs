//! The named constants of the numeric types.

use super::{float, literal};
use crate::{Expr, Scalar};
use std::f64::consts;

/// `u8::MAX`, `f32::EPSILON`, `f16::ONE` and their kin. Counts such as `BITS` and exponents such as
/// `MAX_EXP` have types of their own.
pub fn associated_constant(scalar: Scalar, name: &str) -> Option<Expr> {
    if scalar.is_integer() {
        return match name {
            "MIN" => Some(Expr::int(scalar, scalar.limits().0)),
            "MAX" => Some(Expr::int(scalar, scalar.limits().1)),
            "BITS" => Some(Expr::int(Scalar::U32, scalar.bits().into())),
            _ => None,
        };
    }
    let (digits, top_exponent) = match scalar {
        Scalar::F16 => (11, 15),
        Scalar::BF16 => (8, 127),
        Scalar::F32 => (24, 127),
        Scalar::F64 => (53, 1023),
        _ => return None,
    };
    let epsilon = 2f64.powi(1 - digits);
    let greatest = (2.0 - epsilon) * 2f64.powi(top_exponent);
    let least = float::least_normal(scalar);
    let count = |count: i32| Some(Expr::int(Scalar::U32, count.into()));
    let exponent = |exponent: i32| Some(Expr::int(Scalar::I32, exponent.into()));
    let value = match name {
        "RADIX" => return count(2),
        "MANTISSA_DIGITS" => return count(digits),
        "DIGITS" => return count(epsilon.recip().log10().floor() as i32),
        // As in C, these two are for a mantissa from ½ to 1.
        "MAX_EXP" => return exponent(top_exponent + 1),
        "MIN_EXP" => return exponent(2 - top_exponent),
        "MAX_10_EXP" => return exponent(greatest.log10().floor() as i32),
        "MIN_10_EXP" => return exponent(least.log10().ceil() as i32),
        "MAX" => greatest,
        "MIN" => -greatest,
        "EPSILON" => epsilon,
        "MIN_POSITIVE" => least,
        "INFINITY" => f64::INFINITY,
        "NEG_INFINITY" => f64::NEG_INFINITY,
        "NAN" => f64::NAN,
        _ if !scalar.is_half() => return None,
        "ZERO" => 0.0,
        "NEG_ZERO" => -0.0,
        "ONE" => 1.0,
        "NEG_ONE" => -1.0,
        _ => return mathematical_constant(scalar, name),
    };
    Some(literal(scalar, value))
}

/// A constant of `std::f32::consts` or `std::f64::consts`.
pub fn mathematical_constant(scalar: Scalar, name: &str) -> Option<Expr> {
    macro_rules! named {
        ($($name:ident)*) => {
            match name {
                $(stringify!($name) => consts::$name,)*
                _ => return None,
            }
        };
    }
    let value = named! {
        E PI TAU SQRT_2 LN_2 LN_10 LOG2_E LOG2_10 LOG10_E LOG10_2 EULER_GAMMA GOLDEN_RATIO
        FRAC_1_PI FRAC_2_PI FRAC_2_SQRT_PI FRAC_1_SQRT_2
        FRAC_PI_2 FRAC_PI_3 FRAC_PI_4 FRAC_PI_6 FRAC_PI_8
    };
    (scalar.is_float() || scalar.is_half()).then(|| literal(scalar, value))
}
