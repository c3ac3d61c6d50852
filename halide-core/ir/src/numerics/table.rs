//! The table of methods.
//!
//! A row such as `abs_diff: INTEGER, (&[Same, Same], Unsigned), Two(integer::abs_diff);` gives the name,
//! the types that `Self` may be, the parameters and the result in terms of `Self`, and the function that
//! builds the IR.

use super::signature::Builder::{self, Flagged, One, Raw, Relaxed, Three, Two, Whole};
use super::signature::Slot::{Bytes, Coordinates, Fixed, Pair, Same, Signed, Unsigned};
use super::signature::{Form, Method, Slot, Types};
use super::{cast, fixed_point, float, integer, overflowing, random};
use crate::Scalar::{BF16, Bool, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
use crate::{BinOp, Expr, Intrinsic, UnOp};

pub(super) static TABLES: &[&[Method]] =
    &[NUMBERS, INTEGERS, OVERFLOWS, BITS, FLOATS, MATHS, EXTRAS];

const SIGNED: Types = Types::of(&[I8, I16, I32, I64]);
const UNSIGNED: Types = Types::of(&[U8, U16, U32, U64]);
const INTEGER: Types = SIGNED.or(UNSIGNED);
const WIDENS: Types = Types::of(&[I8, I16, I32, U8, U16, U32]);
const FLOAT: Types = Types::of(&[F32, F64]);
const HALF: Types = Types::of(&[F16, BF16]);
const ANY_FLOAT: Types = FLOAT.or(HALF);
const NATIVE: Types = INTEGER.or(FLOAT);
const NUMBER: Types = NATIVE.or(HALF);
const ORDERED: Types = NUMBER.or(Types::of(&[Bool]));

type Signature = (&'static [Slot], Slot);

const COUNT: Slot = Fixed(U32);
const UNARY: Signature = (&[Same], Same);
const BINARY: Signature = (&[Same, Same], Same);
const TERNARY: Signature = (&[Same, Same, Same], Same);
const TEST: Signature = (&[Same], Fixed(Bool));
const COUNTS: Signature = (&[Same], COUNT);
const COUNTED: Signature = (&[Same, COUNT], Same);
const WITH_SIGNED: Signature = (&[Same, Signed], Same);
const WITH_UNSIGNED: Signature = (&[Same, Unsigned], Same);
/// A wrapped result, and whether it overflowed.
const FLAGGED: Slot = Pair(&Same, &Fixed(Bool));
const OVERFLOWING: Signature = (&[Same, Same], FLAGGED);
const WIDENING: Signature = (&[Same, Same], Slot::Wide);
const SCALED: Signature = (&[Same, Same, COUNT], Same);
const TO_BYTES: Signature = (&[Same], Bytes);
const FROM_BYTES: Signature = (&[Bytes], Same);

/// Each row is `name: types, signature, builder;`, under the heading of its form.
macro_rules! rows {
    ($($form:ident { $($name:ident: $types:expr, $signature:expr, $builder:expr;)* })*) => {
        &[$($(row(stringify!($name), Form::$form, $types, $signature, $builder),)*)*]
    };
}

const fn row(
    name: &'static str,
    form: Form,
    types: Types,
    (parameters, result): Signature,
    builder: Builder,
) -> Method {
    Method {
        name,
        form,
        types,
        parameters,
        result,
        builder,
    }
}

/// Picks the builder for floats or the one for integers.
macro_rules! either {
    ($name:ident($first:ident $(, $rest:ident)*)) => {
        |$first $(, $rest)*| match $first.scalar().is_float() {
            true => float::$name($first $(, $rest)*),
            false => integer::$name($first $(, $rest)*),
        }
    };
}

const NUMBERS: &[Method] = rows! {
    Method {
        min: ORDERED, BINARY, Relaxed(|a, fast| extremum(BinOp::Min, a[0], a[1], fast));
        max: ORDERED, BINARY, Relaxed(|a, fast| extremum(BinOp::Max, a[0], a[1], fast));
        clamp: ORDERED, TERNARY, Three(either!(clamp(x, low, high)));
        abs: SIGNED.or(FLOAT), UNARY, One(|x| x.unary(UnOp::Abs));
        signum: SIGNED.or(ANY_FLOAT), UNARY, One(either!(signum(x)));
        midpoint: NATIVE, BINARY, Two(either!(midpoint(a, b)));
        div_euclid: NATIVE, BINARY, Two(either!(div_euclid(a, b)));
        rem_euclid: NATIVE, BINARY, Two(either!(rem_euclid(a, b)));
        to_le_bytes: NUMBER, TO_BYTES, Raw(|call| Ok(integer::to_bytes(call.arguments[0], false)));
        to_be_bytes: NUMBER, TO_BYTES, Raw(|call| Ok(integer::to_bytes(call.arguments[0], true)));
    }
    Associated {
        from_le_bytes: NUMBER, FROM_BYTES,
            Raw(|call| Ok(vec![integer::from_bytes(call.arguments, call.this, false)]));
        from_be_bytes: NUMBER, FROM_BYTES,
            Raw(|call| Ok(vec![integer::from_bytes(call.arguments, call.this, true)]));
    }
};

fn extremum(op: BinOp, a: Expr, b: Expr, fast_math: bool) -> Expr {
    match a.scalar() {
        F32 | F64 => float::extremum(op, a, b, fast_math),
        _ => integer::extremum(op, a, b),
    }
}

const INTEGERS: &[Method] = rows! {
    Method {
        wrapping_add: INTEGER, BINARY, Two(|a, b| a + b);
        wrapping_sub: INTEGER, BINARY, Two(|a, b| a - b);
        wrapping_mul: INTEGER, BINARY, Two(|a, b| a * b);
        wrapping_div: INTEGER, BINARY, Two(|a, b| a / b);
        wrapping_rem: INTEGER, BINARY, Two(|a, b| a % b);
        wrapping_div_euclid: INTEGER, BINARY, Two(integer::div_euclid);
        wrapping_rem_euclid: INTEGER, BINARY, Two(integer::rem_euclid);
        wrapping_neg: INTEGER, UNARY, One(|x| -x);
        wrapping_abs: SIGNED, UNARY, One(|x| x.unary(UnOp::Abs));
        wrapping_pow: INTEGER, COUNTED, Two(integer::pow);
        wrapping_add_signed: UNSIGNED, WITH_SIGNED, Two(|a, b| a + b.cast(a.scalar()));
        wrapping_sub_signed: UNSIGNED, WITH_SIGNED, Two(|a, b| a - b.cast(a.scalar()));
        wrapping_add_unsigned: SIGNED, WITH_UNSIGNED, Two(|a, b| a + b.cast(a.scalar()));
        wrapping_sub_unsigned: SIGNED, WITH_UNSIGNED, Two(|a, b| a - b.cast(a.scalar()));
        saturating_add: INTEGER, BINARY, Two(|a, b| a.binary(BinOp::SaturatingAdd, b));
        saturating_sub: INTEGER, BINARY, Two(|a, b| a.binary(BinOp::SaturatingSub, b));
        saturating_mul: INTEGER, BINARY, Two(integer::saturating_mul);
        saturating_div: INTEGER, BINARY, Two(integer::saturating_div);
        saturating_neg: SIGNED, UNARY, One(integer::saturating_neg);
        saturating_abs: SIGNED, UNARY, One(|x| x.max(integer::saturating_neg(x)));
        saturating_pow: INTEGER, COUNTED, Two(|x, n| integer::power(x, n, integer::saturating_mul));
        saturating_add_signed: UNSIGNED, WITH_SIGNED,
            Two(|a, b| integer::saturating_mixed(BinOp::SaturatingAdd, a, b));
        saturating_sub_signed: UNSIGNED, WITH_SIGNED,
            Two(|a, b| integer::saturating_mixed(BinOp::SaturatingSub, a, b));
        saturating_add_unsigned: SIGNED, WITH_UNSIGNED,
            Two(|a, b| integer::saturating_mixed(BinOp::SaturatingAdd, a, b));
        saturating_sub_unsigned: SIGNED, WITH_UNSIGNED,
            Two(|a, b| integer::saturating_mixed(BinOp::SaturatingSub, a, b));
        abs_diff: INTEGER, (&[Same, Same], Unsigned), Two(integer::abs_diff);
        unsigned_abs: SIGNED, (&[Same], Unsigned), One(|x| integer::unsigned(x.unary(UnOp::Abs)));
        cast_unsigned: SIGNED, (&[Same], Unsigned), One(integer::unsigned);
        cast_signed: UNSIGNED, (&[Same], Signed), One(integer::signed);
        is_positive: SIGNED, TEST, One(|x| x.gt(0));
        is_negative: SIGNED, TEST, One(|x| x.lt(0));
        pow: INTEGER, COUNTED, Two(integer::pow);
        isqrt: INTEGER, UNARY, One(integer::isqrt);
        ilog: INTEGER, (&[Same, Same], COUNT), Two(integer::ilog);
        ilog2: INTEGER, COUNTS, One(integer::ilog2);
        ilog10: INTEGER, COUNTS, One(integer::ilog10);
        div_ceil: UNSIGNED, BINARY, Two(integer::div_ceil);
        next_multiple_of: UNSIGNED, BINARY, Two(|a, b| integer::div_ceil(a, b) * b);
        is_multiple_of: UNSIGNED, (&[Same, Same], Fixed(Bool)), Two(|a, b| (a / b * b).equals(a));
        is_power_of_two: UNSIGNED, TEST, One(|x| (x - 1).lt(x ^ (x - 1)));
        next_power_of_two: UNSIGNED, UNARY, One(integer::next_power_of_two);
    }
};

const OVERFLOWS: &[Method] = rows! {
    Method {
        overflowing_add: INTEGER, OVERFLOWING, Flagged(|a| overflowing::add(a[0], a[1]));
        overflowing_sub: INTEGER, OVERFLOWING, Flagged(|a| overflowing::sub(a[0], a[1]));
        overflowing_mul: INTEGER, OVERFLOWING, Flagged(|a| overflowing::mul(a[0], a[1]));
        overflowing_div: INTEGER, OVERFLOWING,
            Flagged(|a| overflowing::divide(BinOp::Div, a[0], a[1]));
        overflowing_rem: INTEGER, OVERFLOWING,
            Flagged(|a| overflowing::divide(BinOp::Rem, a[0], a[1]));
        overflowing_div_euclid: INTEGER, OVERFLOWING,
            Flagged(|a| overflowing::divide(BinOp::DivEuclid, a[0], a[1]));
        overflowing_rem_euclid: INTEGER, OVERFLOWING,
            Flagged(|a| overflowing::divide(BinOp::RemEuclid, a[0], a[1]));
        overflowing_neg: INTEGER, (&[Same], FLAGGED), Flagged(|a| overflowing::neg(a[0]));
        overflowing_abs: SIGNED, (&[Same], FLAGGED), Flagged(|a| overflowing::abs(a[0]));
        overflowing_pow: INTEGER, (&[Same, COUNT], FLAGGED),
            Flagged(|a| overflowing::pow(a[0], a[1]));
        overflowing_shl: INTEGER, (&[Same, COUNT], FLAGGED),
            Flagged(|a| overflowing::shift(BinOp::Shl, a[0], a[1]));
        overflowing_shr: INTEGER, (&[Same, COUNT], FLAGGED),
            Flagged(|a| overflowing::shift(BinOp::Shr, a[0], a[1]));
        overflowing_add_signed: UNSIGNED, (&[Same, Signed], FLAGGED),
            Flagged(|a| overflowing::add_mixed(a[0], a[1]));
        overflowing_sub_signed: UNSIGNED, (&[Same, Signed], FLAGGED),
            Flagged(|a| overflowing::sub_mixed(a[0], a[1]));
        overflowing_add_unsigned: SIGNED, (&[Same, Unsigned], FLAGGED),
            Flagged(|a| overflowing::add_mixed(a[0], a[1]));
        overflowing_sub_unsigned: SIGNED, (&[Same, Unsigned], FLAGGED),
            Flagged(|a| overflowing::sub_mixed(a[0], a[1]));
    }
};

const BITS: &[Method] = rows! {
    Method {
        count_ones: INTEGER, COUNTS, One(|x| x.unary(UnOp::CountOnes).cast(U32));
        count_zeros: INTEGER, COUNTS, One(|x| (!x).unary(UnOp::CountOnes).cast(U32));
        leading_zeros: INTEGER, COUNTS, One(|x| x.unary(UnOp::LeadingZeros).cast(U32));
        leading_ones: INTEGER, COUNTS, One(|x| (!x).unary(UnOp::LeadingZeros).cast(U32));
        trailing_zeros: INTEGER, COUNTS, One(|x| x.unary(UnOp::TrailingZeros).cast(U32));
        trailing_ones: INTEGER, COUNTS, One(|x| (!x).unary(UnOp::TrailingZeros).cast(U32));
        wrapping_shl: INTEGER, COUNTED, Two(|x, n| x << integer::count(n, x));
        wrapping_shr: INTEGER, COUNTED, Two(|x, n| x >> integer::count(n, x));
        unbounded_shl: INTEGER, COUNTED, Two(|x, n| integer::unbounded(BinOp::Shl, x, n));
        unbounded_shr: INTEGER, COUNTED, Two(|x, n| integer::unbounded(BinOp::Shr, x, n));
        rotate_left: INTEGER, COUNTED, Two(integer::rotate_left);
        rotate_right: INTEGER, COUNTED, Two(|x, n| integer::rotate_left(x, -n));
        swap_bytes: INTEGER, UNARY, One(|x| integer::reverse_groups(x, 8));
        reverse_bits: INTEGER, UNARY, One(|x| integer::reverse_groups(x, 1));
    }
};

const FLOATS: &[Method] = rows! {
    Method {
        floor: FLOAT, UNARY, One(|x| x.unary(UnOp::Floor));
        ceil: FLOAT, UNARY, One(|x| x.unary(UnOp::Ceil));
        trunc: FLOAT, UNARY, One(|x| x.unary(UnOp::Trunc));
        round: FLOAT, UNARY, Whole(Intrinsic::Round);
        round_ties_even: FLOAT, UNARY, One(|x| x.unary(UnOp::RoundTiesEven));
        fract: FLOAT, UNARY, One(|x| x - x.unary(UnOp::Trunc));
        sqrt: FLOAT, UNARY, One(|x| x.unary(UnOp::Sqrt));
        recip: FLOAT, UNARY, One(float::recip);
        mul_add: FLOAT, TERNARY, Three(Expr::mul_add);
        powi: FLOAT, (&[Same, Fixed(I32)], Same), Two(float::powi);
        to_degrees: FLOAT, UNARY, One(|x| x * 1f64.to_degrees());
        to_radians: FLOAT, UNARY, One(|x| x * 1f64.to_radians());
        next_up: FLOAT, UNARY, One(float::next_up);
        next_down: FLOAT, UNARY, One(|x| -float::next_up(-x));
        copysign: ANY_FLOAT, BINARY, Two(float::copysign);
        is_nan: ANY_FLOAT, TEST, One(float::is_nan);
        is_finite: ANY_FLOAT, TEST, One(float::is_finite);
        is_infinite: ANY_FLOAT, TEST, One(|x| x.unary(UnOp::Abs).equals(f64::INFINITY));
        is_normal: ANY_FLOAT, TEST, Raw(|call| Ok(vec![float::is_normal(call.arguments[0])]));
        is_subnormal: FLOAT, TEST, One(float::is_subnormal);
        is_sign_negative: ANY_FLOAT, TEST, One(|x| float::signed_bits(x).lt(0));
        is_sign_positive: ANY_FLOAT, TEST, One(|x| float::signed_bits(x).ge(0));
        to_bits: ANY_FLOAT, (&[Same], Unsigned),
            Raw(|call| Ok(vec![integer::unsigned(call.arguments[0])]));
        to_f32: HALF, (&[Same], Fixed(F32)), Raw(|call| Ok(vec![cast(call.arguments[0], F32)?]));
        to_f64: HALF, (&[Same], Fixed(F64)), Raw(|call| Ok(vec![cast(call.arguments[0], F64)?]));
    }
    Associated {
        from_bits: ANY_FLOAT, (&[Unsigned], Same),
            Raw(|call| Ok(vec![call.arguments[0].bitcast(call.this)]));
        from_f32: HALF, (&[Fixed(F32)], Same),
            Raw(|call| Ok(vec![cast(call.arguments[0], call.this)?]));
        from_f64: HALF, (&[Fixed(F64)], Same),
            Raw(|call| Ok(vec![cast(call.arguments[0], call.this)?]));
    }
};

const MATHS: &[Method] = rows! {
    Method {
        exp: FLOAT, UNARY, Whole(Intrinsic::Exp);
        exp2: FLOAT, UNARY, Whole(Intrinsic::Exp2);
        exp_m1: FLOAT, UNARY, Whole(Intrinsic::ExpM1);
        ln: FLOAT, UNARY, Whole(Intrinsic::Ln);
        ln_1p: FLOAT, UNARY, Whole(Intrinsic::Ln1p);
        log2: FLOAT, UNARY, Whole(Intrinsic::Log2);
        log10: FLOAT, UNARY, Whole(Intrinsic::Log10);
        cbrt: FLOAT, UNARY, Whole(Intrinsic::Cbrt);
        sin: FLOAT, UNARY, Whole(Intrinsic::Sin);
        cos: FLOAT, UNARY, Whole(Intrinsic::Cos);
        tan: FLOAT, UNARY, Whole(Intrinsic::Tan);
        asin: FLOAT, UNARY, Whole(Intrinsic::Asin);
        acos: FLOAT, UNARY, Whole(Intrinsic::Acos);
        atan: FLOAT, UNARY, Whole(Intrinsic::Atan);
        sinh: FLOAT, UNARY, Whole(Intrinsic::Sinh);
        cosh: FLOAT, UNARY, Whole(Intrinsic::Cosh);
        tanh: FLOAT, UNARY, Whole(Intrinsic::Tanh);
        asinh: FLOAT, UNARY, Whole(Intrinsic::Asinh);
        acosh: FLOAT, UNARY, Whole(Intrinsic::Acosh);
        atanh: FLOAT, UNARY, Whole(Intrinsic::Atanh);
        log: FLOAT, BINARY, Two(|x, base| Intrinsic::Ln.of(&[x]) / Intrinsic::Ln.of(&[base]));
        powf: FLOAT, BINARY, Whole(Intrinsic::Powf);
        hypot: FLOAT, BINARY, Whole(Intrinsic::Hypot);
        atan2: FLOAT, BINARY, Whole(Intrinsic::Atan2);
        sin_cos: FLOAT, (&[Same], Pair(&Same, &Same)),
            Raw(|call| Ok([Intrinsic::Sin, Intrinsic::Cos].map(|f| f.of(call.arguments)).into()));
    }
    Extension {
        erf: FLOAT, UNARY, Whole(Intrinsic::Erf);
        fast_exp: FLOAT, UNARY, Whole(Intrinsic::FastExp);
        fast_ln: FLOAT, UNARY, Whole(Intrinsic::FastLn);
        fast_powf: FLOAT, BINARY, Whole(Intrinsic::FastPowf);
    }
};

const EXTRAS: &[Method] = rows! {
    Extension {
        lerp: WIDENS.or(FLOAT), (&[Same, Same, Slot::Weight], Same), Raw(fixed_point::lerp);
        saturating_cast: NATIVE, (&[Same], Slot::Target), Raw(fixed_point::saturating_cast);
        widening_add: WIDENS, WIDENING, Two(|a, b| integer::widen(a) + integer::widen(b));
        widening_sub: WIDENS, (&[Same, Same], Slot::WideSigned), Two(fixed_point::widening_sub);
        widening_mul: WIDENS, WIDENING, Two(|a, b| integer::widen(a) * integer::widen(b));
        halving_add: INTEGER, BINARY, Two(fixed_point::halving_add);
        halving_sub: INTEGER, BINARY, Two(fixed_point::halving_sub);
        rounding_halving_add: INTEGER, BINARY, Two(fixed_point::rounding_halving_add);
        rounding_shift_right: INTEGER, COUNTED, Two(fixed_point::rounding_shift_right);
        mul_shift_right: WIDENS, SCALED, Three(fixed_point::mul_shift_right);
        rounding_mul_shift_right: WIDENS, SCALED, Three(fixed_point::rounding_mul_shift_right);
    }
    Function {
        random_u32: Types::of(&[U32]), (&[Same, Coordinates], Same),
            Raw(|call| Ok(vec![random::bits(call.arguments)]));
        random_f32: Types::of(&[U32]), (&[Same, Coordinates], Fixed(F32)),
            Raw(|call| Ok(vec![random::fraction(call.arguments)]));
    }
};
