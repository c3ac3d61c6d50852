//! The cases for floats.

use crate::case::{Case, Number};
use half::{bf16, f16};
use halide_core::ir::Scalar;
use halide_rt::numeric::lerp;

/// What floats of every width have.
macro_rules! common {
    ($list:ident, $t:ty, $bits:ty) => {
        cases!($list, (a: $t) -> $t { -a; a.signum(); <$t>::from_be_bytes(a.to_be_bytes()); });
        cases!($list, (a: $t) -> $bits { a.to_bits(); <$bits>::from_le_bytes(a.to_le_bytes()); });
        cases!($list, (a: $bits) -> $t { <$t>::from_bits(a); <$t>::from_le_bytes(a.to_be_bytes()); });
        cases!($list, (a: $t) -> bool {
            a.is_nan(); a.is_finite(); a.is_infinite(); a.is_normal();
            a.is_sign_positive(); a.is_sign_negative();
        });
        cases!($list, (a: $t, b: $t) -> bool { a == b; a != b; a < b; a <= b; a > b; a >= b; });
        cases!($list, (a: $t, b: $t) -> $t {
            a + b; a - b; a * b; a / b; a % b; a.copysign(b); a * b + a;
            a.min(b) => if a == b { b } else { a.min(b) };
            a.max(b) => if a == b { b } else { a.max(b) };
        });
        cases!($list, (a: $t, b: $t, c: $t) -> $t {
            if b <= c {
                a.clamp(b, c)
            } else {
                let capped = if a > c { c } else { a };
                if capped < b { b } else { capped }
            };
        });
    };
}

pub fn exact() -> Vec<Case> {
    let mut list = Vec::new();
    macro_rules! each {
        ($t:ty, $bits:ty) => {
            common!(list, $t, $bits);
            cases!(list, (a: $t) -> bool { a.is_subnormal(); });
            cases!(list, (a: $t) -> $t {
                a.abs(); a.floor(); a.ceil(); a.trunc(); a.round(); a.round_ties_even(); a.fract();
                a.sqrt(); a.recip(); a.to_degrees(); a.to_radians(); a.next_up(); a.next_down();
                a.min(<$t>::MAX) + <$t>::EPSILON; a.max(<$t>::MIN) * <$t>::MIN_POSITIVE;
            });
            cases!(list, (a: $t, b: $t) -> $t { a.midpoint(b); a.div_euclid(b); a.rem_euclid(b); });
            cases!(list, (a: $t, b: i32) -> $t { a.powi(b); });
            cases!(list, (a: $t, b: $t, c: $t) -> $t { a.mul_add(b, c); lerp(a, b, c); });
        };
    }
    each!(f32, u32);
    each!(f64, u64);
    list
}

pub fn halves() -> Vec<Case> {
    let mut list = Vec::new();
    macro_rules! each {
        ($t:ty) => {
            common!(list, $t, u16);
            cases!(list, (a: $t) -> f32 { a.to_f32(); f32::from(a); });
            cases!(list, (a: $t) -> f64 { a.to_f64(); });
            cases!(list, (a: $t) -> $t { a * <$t>::PI - <$t>::ONE; a / <$t>::MAX + <$t>::EPSILON; });
            cases!(list, (a: f32) -> $t { <$t>::from_f32(a); });
            cases!(list, (a: f64) -> $t { <$t>::from_f64(a) => <$t>::from_f32(a as f32); });
        };
    }
    each!(f16);
    each!(bf16);
    list
}

pub fn elementary() -> Vec<Case> {
    let unary = "exp exp2 exp_m1 ln ln_1p log2 log10 cbrt sin cos tan asin acos atan \
                 sinh cosh tanh asinh acosh atanh erf fast_exp";
    let unary = unary.split(' ').map(|name| (format!("a.{name}()"), 1));
    let binary = ["log", "powf", "hypot", "atan2"].map(|name| (format!("a.{name}(b)"), 2));
    let others = [
        ("a.sin_cos().0 - a.sin_cos().1", 1),
        ("fast_ln(a.max(1e-30))", 1),
        ("fast_powf(a.max(1e-30), b)", 2),
    ];
    let texts = unary
        .chain(binary)
        .chain(others.map(|(text, count)| (text.to_owned(), count)));
    let both = |(text, count): (String, usize)| {
        [Scalar::F32, Scalar::F64].map(|result| Case {
            text: text.clone(),
            parameters: vec![result; count],
            result,
            oracle: None,
        })
    };
    texts.flat_map(both).collect()
}
