//! One expression, as source text and as a function that rustc has compiled.

use half::{bf16, f16};
use halide_core::ir::Scalar;
use halide_harness::Value;
use std::convert::identity;

pub struct Case {
    /// An expression in `a`, `b` and `c`.
    pub text: String,
    pub parameters: Vec<Scalar>,
    pub result: Scalar,
    /// Without one, the evaluator says what is right.
    pub oracle: Option<fn(&[Value]) -> Value>,
}

/// Adds cases to a list. Each is an expression, and then after `=>` what it means, if a debug build
/// of the expression itself could panic.
macro_rules! cases {
    ($list:ident, $parameters:tt -> $result:ty { $($text:expr $(=> $meaning:expr)?;)* }) => {
        $(cases!(@one $list, $parameters, $result, $text, $($meaning,)? $text);)*
    };
    (@one $list:ident, ($($name:ident: $type:ty),*), $result:ty, $text:expr, $meaning:expr $(, $_:expr)?) => {
        $list.push(Case {
            text: $crate::case::plain_paths(stringify!($text)),
            parameters: vec![$(<$type as Number>::SCALAR),*],
            result: <$result as Number>::SCALAR,
            oracle: Some(|values| {
                let mut values = values.iter();
                $(let $name = <$type as Number>::of(*values.next().unwrap());)*
                <$result as Number>::value($meaning)
            }),
        })
    };
}

/// Turns the `<u8>::MAX` that a macro needs into `u8::MAX`.
pub fn plain_paths(text: &str) -> String {
    let spaced = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let plain =
        |text: String, scalar| text.replace(&format!("< {scalar} > ::"), &format!("{scalar}::"));
    Scalar::DATA.into_iter().fold(spaced, plain)
}

pub trait Number {
    const SCALAR: Scalar;
    fn of(value: Value) -> Self;
    fn value(self) -> Value;
}

macro_rules! numbers {
    ($($type:ty: $scalar:ident, $from_bits:expr, $to_bits:expr;)*) => {$(
        impl Number for $type {
            const SCALAR: Scalar = Scalar::$scalar;
            fn of(value: Value) -> Self {
                $from_bits(value.bits() as _)
            }
            fn value(self) -> Value {
                Value::from_bits(Self::SCALAR, $to_bits(self) as u64)
            }
        }
    )*};
}

numbers! {
    bool: Bool, |bits: u8| bits == 1, u8::from;
    i8: I8, identity::<i8>, identity;
    i16: I16, identity::<i16>, identity;
    i32: I32, identity::<i32>, identity;
    i64: I64, identity::<i64>, identity;
    u8: U8, identity::<u8>, identity;
    u16: U16, identity::<u16>, identity;
    u32: U32, identity::<u32>, identity;
    u64: U64, identity::<u64>, identity;
    f16: F16, f16::from_bits, f16::to_bits;
    bf16: BF16, bf16::from_bits, bf16::to_bits;
    f32: F32, f32::from_bits, f32::to_bits;
    f64: F64, f64::from_bits, f64::to_bits;
}
