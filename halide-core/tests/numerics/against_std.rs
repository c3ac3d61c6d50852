//! Named constants, and the methods with the most edge cases, against `std` and `half`.

use crate::tape::Tape;
use halide_core::ir::{Expr, Scalar, Var};
use halide_core::numerics::{associated_constant, method};
use halide_interpret::Value;

#[test]
fn counts_and_exponents_of_floats() {
    macro_rules! check {
        ($($float:ty => $scalar:ident),*) => {$(
            check!($float, $scalar, U32: RADIX MANTISSA_DIGITS DIGITS);
            check!($float, $scalar, I32: MAX_EXP MIN_EXP MAX_10_EXP MIN_10_EXP);
        )*};
        ($float:ty, $scalar:ident, $result:ident: $($name:ident)*) => {$(
            assert_eq!(
                associated_constant(Scalar::$scalar, stringify!($name)),
                Some(Expr::int(Scalar::$result, <$float>::$name.into())),
                stringify!($float::$name),
            );
        )*};
    }
    check!(f32 => F32, f64 => F64, half::f16 => F16, half::bf16 => BF16);
}

/// One component of a method's result, as a function of its two operands.
fn function(name: &str, types: [Scalar; 2], component: usize) -> impl FnMut(i128, i128) -> i128 {
    let vars = types.map(|scalar| Var::fresh("operand", scalar));
    let built = (method(name).unwrap()).build(types[0], &vars.map(Var::expr), None, false);
    let result = built.unwrap()[component];
    let mut tape = Tape::of_vars(result, &vars);
    move |a, b| {
        let value = tape.run(&[Value::int(types[0], a), Value::int(types[1], b)]);
        value.unwrap().as_int(result.scalar())
    }
}

/// Random operands seldom make a power that only just fits, such as `(-2i8).pow(7)`.
#[test]
fn powers_and_logarithms_near_the_limits() {
    macro_rules! check {
        ($($integer:ty => $scalar:ident),*) => {$({
            let mut overflows = function("overflowing_pow", [Scalar::$scalar, Scalar::U32], 1);
            let mut logarithm = function("ilog", [Scalar::$scalar; 2], 0);
            for base in [-8, -3, -2, -1, 0, 1, 2, 3, 10].map(|base: i8| base as $integer) {
                for exponent in 0..=<$integer>::BITS + 1 {
                    let (power, expected) = base.overflowing_pow(exponent);
                    let found = overflows(base.into(), exponent.into());
                    assert_eq!(found, expected.into(), "{base} to the {exponent}");
                    for x in [power, power.wrapping_sub(1)] {
                        let expected = x.checked_ilog(base).unwrap_or(0);
                        let found = logarithm(x.into(), base.into());
                        assert_eq!(found, expected.into(), "{x}.ilog({base})");
                    }
                }
            }
        })*};
    }
    check!(i8 => I8, u8 => U8, i16 => I16, u32 => U32, i64 => I64, u64 => U64);
}
