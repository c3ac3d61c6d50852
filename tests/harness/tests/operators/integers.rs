//! The cases for integers, bools and casts.
#![allow(clippy::unnecessary_cast, clippy::bool_comparison, unused_comparisons)]

use crate::case::{Case, Number};
use halide_rt::numeric::*;

macro_rules! for_each_integer {
    ($cases:ident) => {
        $cases!(i8, u8, i8);
        $cases!(i16, u16, i16);
        $cases!(i32, u32, i32);
        $cases!(i64, u64, i64);
        $cases!(u8, u8, i8);
        $cases!(u16, u16, i16);
        $cases!(u32, u32, i32);
        $cases!(u64, u64, i64);
    };
}

pub fn divisions() -> Vec<Case> {
    let mut list = Vec::new();
    macro_rules! each {
        ($t:ty, $unsigned:ty, $signed:ty) => {
            cases!(list, (a: $t, b: $t) -> $t {
                a.checked_div(b).unwrap_or(0);
                if b > 0 { a / b + a % b } else { 0 };
                a.checked_rem(b).unwrap_or(0);
                if b > 0 { a.div_euclid(b) ^ a.rem_euclid(b) } else { 0 };
                if b == 0 { 0 } else { a.wrapping_div_euclid(b) };
                a.checked_rem_euclid(b).unwrap_or(0);
            });
        };
    }
    for_each_integer!(each);
    list
}

pub fn standard() -> Vec<Case> {
    let mut list = divisions();
    cases!(list, (a: bool, b: bool) -> bool {
        a & b; a | b; a ^ b; a && b; a || !b; a == b; a != b; a < b; a <= b; a > b; a >= b;
        a.min(b); a.max(b); a.clamp(b, true);
    });
    macro_rules! each {
        ($t:ty, $unsigned:ty, $signed:ty) => {
            cases!(list, (a: $t) -> $t {
                !a; a.wrapping_neg(); a.overflowing_neg().0; a.swap_bytes(); a.reverse_bits();
                a.max(0).isqrt();
                <$t>::from_le_bytes(a.to_be_bytes());
                <$t>::from_be_bytes(a.to_be_bytes());
            });
            cases!(list, (a: $t) -> bool { a.overflowing_neg().1; });
            cases!(list, (a: $t) -> u8 { a.to_le_bytes()[0]; });
            cases!(list, (a: $t) -> u32 {
                a.count_ones(); a.count_zeros(); a.leading_zeros(); a.leading_ones();
                a.trailing_zeros(); a.trailing_ones();
                a.checked_ilog2().unwrap_or(0);
                a.checked_ilog10().unwrap_or(0);
                a.max(1).ilog2() + 256 * a.max(1).ilog10();
            });
            cases!(list, (a: $t, b: $t) -> $t {
                a + b => a.wrapping_add(b);
                a - b => a.wrapping_sub(b);
                a * b => a.wrapping_mul(b);
                a & b; a | b; a ^ b; a.min(b); a.max(b); a.midpoint(b);
                a << b => a.wrapping_shl(b as u32);
                a >> b => a.wrapping_shr(b as u32);
                a.wrapping_add(b); a.wrapping_sub(b); a.wrapping_mul(b);
                a.saturating_add(b); a.saturating_sub(b); a.saturating_mul(b);
                a.overflowing_add(b).0; a.overflowing_sub(b).0; a.overflowing_mul(b).0;
                if b == 0 { 0 } else { a.saturating_div(b) };
                a.wrapping_div(b | 1); a.wrapping_rem(b | 1);
                a.wrapping_div_euclid(b | 1); a.wrapping_rem_euclid(b | 1);
                a.overflowing_div(b | 1).0; a.overflowing_rem(b | 1).0;
                a.overflowing_div_euclid(b | 1).0; a.overflowing_rem_euclid(b | 1).0;
            });
            cases!(list, (a: $t, b: $t) -> bool {
                a == b; a != b; a < b; a <= b; a > b; a >= b;
                a.overflowing_add(b).1; a.overflowing_sub(b).1; a.overflowing_mul(b).1;
                b != 0 && a.overflowing_div(b).1;
                a.overflowing_rem(b | 1).1;
                a.overflowing_div_euclid(b | 1).1; a.overflowing_rem_euclid(b | 1).1;
            });
            cases!(list, (a: $t, b: $t) -> u32 { if a > 0 && b > 1 { a.ilog(b) } else { 0 }; });
            cases!(list, (a: $t, b: $t) -> $unsigned { a.abs_diff(b); });
            cases!(list, (a: $t, b: $t, c: $t) -> $t {
                if b <= c { a.clamp(b, c) } else { b };
                if a < b { b } else { c };
            });
            cases!(list, (a: $t, b: u32) -> $t {
                a << b => a.wrapping_shl(b);
                a >> b as i8 => a.wrapping_shr(b);
                a >> b as u64 => a.wrapping_shr(b);
                a.wrapping_shl(b); a.wrapping_shr(b); a.unbounded_shl(b); a.unbounded_shr(b);
                a.rotate_left(b); a.rotate_right(b); a.wrapping_pow(b); a.saturating_pow(b);
                a.pow(b) => a.wrapping_pow(b);
                a.overflowing_shl(b).0; a.overflowing_shr(b).0; a.overflowing_pow(b % 128).0;
            });
            cases!(list, (a: $t, b: u32) -> bool {
                a.overflowing_shl(b).1; a.overflowing_shr(b).1; a.overflowing_pow(b).1;
            });
        };
    }
    for_each_integer!(each);
    macro_rules! by_sign {
        ($($s:ty, $u:ty;)*) => {$(
            cases!(list, (a: $s) -> $s {
                -a => a.wrapping_neg();
                a.abs() => a.wrapping_abs();
                a.wrapping_abs(); a.saturating_abs(); a.saturating_neg(); a.signum();
                a.overflowing_abs().0;
            });
            cases!(list, (a: $s) -> $u { a.unsigned_abs(); a.cast_unsigned(); });
            cases!(list, (a: $s) -> bool { a.is_positive(); a.is_negative(); a.overflowing_abs().1; });
            cases!(list, (a: $s, b: $u) -> $s {
                a.wrapping_add_unsigned(b); a.wrapping_sub_unsigned(b);
                a.saturating_add_unsigned(b); a.saturating_sub_unsigned(b);
                a.overflowing_add_unsigned(b).0; a.overflowing_sub_unsigned(b).0;
            });
            cases!(list, (a: $s, b: $u) -> bool {
                a.overflowing_add_unsigned(b).1; a.overflowing_sub_unsigned(b).1;
            });
            cases!(list, (a: $u) -> $s { a.cast_signed(); });
            cases!(list, (a: $u) -> bool { a.is_power_of_two(); });
            cases!(list, (a: $u) -> $u {
                a.next_power_of_two() => a.checked_next_power_of_two().unwrap_or(0);
            });
            cases!(list, (a: $u, b: $u) -> bool { a.is_multiple_of(b); });
            cases!(list, (a: $u, b: $u) -> $u {
                if b == 0 { 0 } else { a.div_ceil(b) };
                a.next_multiple_of(b.max(1)) => a.div_ceil(b.max(1)).wrapping_mul(b.max(1));
            });
            cases!(list, (a: $u, b: $s) -> $u {
                a.wrapping_add_signed(b); a.wrapping_sub_signed(b);
                a.saturating_add_signed(b); a.saturating_sub_signed(b);
                a.overflowing_add_signed(b).0; a.overflowing_sub_signed(b).0;
            });
            cases!(list, (a: $u, b: $s) -> bool {
                a.overflowing_add_signed(b).1; a.overflowing_sub_signed(b).1;
            });
        )*};
    }
    by_sign!(i8, u8; i16, u16; i32, u32; i64, u64;);
    list
}

/// The prelude's operations, whose Rust versions compute in 128 bits.
pub fn extras() -> Vec<Case> {
    let mut list = Vec::new();
    macro_rules! each {
        ($t:ty, $unsigned:ty, $signed:ty) => {
            cases!(list, (a: $t, b: $t) -> $t {
                halving_add(a, b); a.halving_sub(b); rounding_halving_add(a, b);
            });
            cases!(list, (a: $t, b: u32) -> $t { rounding_shift_right(a, b); });
        };
    }
    for_each_integer!(each);
    macro_rules! widening {
        ($($t:ty, $wide:ty, $wide_signed:ty, $weight:ty;)*) => {$(
            cases!(list, (a: $t, b: $t) -> $wide { widening_add(a, b); widening_mul(a, b); });
            cases!(list, (a: $t, b: $t) -> $wide_signed { widening_sub(a, b); });
            cases!(list, (a: $t, b: $t) -> $t {
                mul_shift_right(a, b, <$t>::BITS);
                mul_shift_right(a, b, <$t>::BITS - 1);
                rounding_mul_shift_right(a, b, <$t>::BITS);
                rounding_mul_shift_right(a, b, <$t>::BITS - 1);
            });
            cases!(list, (a: $t, b: $t, c: u32) -> $t {
                mul_shift_right(a, b, c); rounding_mul_shift_right(a, b, c);
                lerp(a, b, c as $weight); lerp(a, b, (c % 301) as f32 / 256.0);
            });
        )*};
    }
    widening! {
        i8, i16, i16, u8; i16, i32, i32, u16; i32, i64, i64, u32;
        u8, u16, i16, u8; u16, u32, i32, u16; u32, u64, i64, u32;
    }
    cases!(list, (a: u32, b: i32, c: i32) -> u32 { random_u32(a, [b, c]); });
    cases!(list, (a: u32, b: i32, c: i32) -> f32 { random_f32(a, [b, 7, c]); });
    list
}

pub fn casts() -> Vec<Case> {
    let mut list = Vec::new();
    macro_rules! between {
        ($($t:ty)*) => { between!(@from [$($t)*] $($t)*) };
        (@from $all:tt $($from:ty)*) => { $(between!(@to $from, $all);)* };
        (@to $from:ty, [$($to:ty)*]) => {
            $(cases!(list, (a: $from) -> $to { a as $to; saturating_cast::<$to>(a); });)*
        };
    }
    between!(i8 i16 i32 i64 u8 u16 u32 u64 f32 f64);
    macro_rules! from_bool {
        ($t:ty, $unsigned:ty, $signed:ty) => {
            cases!(list, (a: bool) -> $t { a as $t; <$t>::from(a); });
        };
    }
    for_each_integer!(from_bool);
    cases!(list, (a: bool) -> f32 { f32::from(a); });
    cases!(list, (a: u16) -> f64 { f64::from(a); });
    list
}
