//! The methods of integers that the IR has no operation for.

use super::fold_constants;
use crate::Scalar::{self, Bool, F32, F64, I32, U8, U32, U64};
use crate::{BinOp, Expr, UnOp};

fn integer_type(signed: bool, bits: u32) -> Scalar {
    Scalar::integer(signed, bits).expect("the table admits only types that have this relative")
}

fn reinterpret(x: Expr, to: Scalar) -> Expr {
    if x.scalar().is_integer() && to.is_integer() {
        x.cast(to)
    } else {
        x.bitcast(to)
    }
}

/// The same bits as an unsigned integer.
pub(super) fn unsigned(x: Expr) -> Expr {
    reinterpret(x, integer_type(false, x.scalar().bits()))
}

/// The same bits as a signed integer.
pub(super) fn signed(x: Expr) -> Expr {
    reinterpret(x, integer_type(true, x.scalar().bits()))
}

/// The same value in twice the bits.
pub(super) fn widen(x: Expr) -> Expr {
    x.cast(integer_type(x.scalar().is_signed(), 2 * x.scalar().bits()))
}

/// `x as to`, or the nearest limit of `to` where that would wrap.
pub(super) fn saturate(mut x: Expr, to: Scalar) -> Expr {
    let ((least, greatest), (low, high)) = (x.scalar().limits(), to.limits());
    if high < greatest {
        x = x.min(Expr::int(x.ty(), high));
    }
    if low > least {
        x = x.max(Expr::int(x.ty(), low));
    }
    x.cast(to)
}

/// A shift count, in the type of the value that it shifts.
pub(super) fn count(count: Expr, shifted: Expr) -> Expr {
    let count = count.cast(shifted.scalar());
    Some(fold_constants(count))
        .filter(|folded| folded.is_constant())
        .unwrap_or(count)
}

fn width(x: Expr) -> i64 {
    x.scalar().bits().into()
}

pub(super) fn extremum(op: BinOp, a: Expr, b: Expr) -> Expr {
    match (a.scalar(), op) {
        (Bool, BinOp::Min) => a & b,
        (Bool, _) => a | b,
        _ => a.binary(op, b),
    }
}

pub(super) fn clamp(x: Expr, low: Expr, high: Expr) -> Expr {
    extremum(BinOp::Max, extremum(BinOp::Min, x, high), low)
}

pub(super) fn signum(x: Expr) -> Expr {
    x.clamp(-1, 1)
}

pub(super) fn div_euclid(a: Expr, b: Expr) -> Expr {
    a.div_euclid(b)
}

pub(super) fn rem_euclid(a: Expr, b: Expr) -> Expr {
    a.rem_euclid(b)
}

/// Rounds towards zero.
pub(super) fn midpoint(a: Expr, b: Expr) -> Expr {
    let floor = super::fixed_point::halving_add(a, b);
    if a.scalar().is_unsigned() {
        return floor;
    }
    floor + ((a ^ b) & 1 & floor.lt(0).cast(a.scalar()))
}

pub(super) fn abs_diff(a: Expr, b: Expr) -> Expr {
    unsigned(a.max(b) - a.min(b))
}

pub(super) fn div_ceil(a: Expr, b: Expr) -> Expr {
    a / b + (a % b).min(1)
}

pub(super) fn saturating_neg(x: Expr) -> Expr {
    Expr::zero(x.ty()).binary(BinOp::SaturatingSub, x)
}

pub(super) fn saturating_div(a: Expr, b: Expr) -> Expr {
    if a.scalar().is_unsigned() {
        return a / b;
    }
    b.equals(-1).select(saturating_neg(a), a / b)
}

pub(super) fn saturating_mul(a: Expr, b: Expr) -> Expr {
    if width(a) < 64 {
        return saturate(widen(a) * widen(b), a.scalar());
    }
    let greatest = Expr::int(a.ty(), a.scalar().limits().1);
    let limit = if a.scalar().is_signed() {
        greatest ^ ((a ^ b) >> 63)
    } else {
        greatest
    };
    product_overflows(a, b).select(limit, a * b)
}

/// Saturates `a op b`, where the two differ in signedness.
pub(super) fn saturating_mixed(op: BinOp, a: Expr, b: Expr) -> Expr {
    // Flipping the top bit moves `a` to the range of `b`'s type, keeping its distance to the limits.
    let top_bit = Expr::int(b.ty(), 1 << (width(a) - 1));
    ((a.cast(b.scalar()) ^ top_bit).binary(op, b) ^ top_bit).cast(a.scalar())
}

pub(super) fn product_overflows(a: Expr, b: Expr) -> Expr {
    if width(a) < 64 {
        return (widen(a) * widen(b)).differs(widen(a * b));
    }
    let high = product_high(unsigned(a), unsigned(b));
    if a.scalar().is_unsigned() {
        return high.differs(0);
    }
    (signed(high) - ((a >> 63) & b) - ((b >> 63) & a)).differs((a * b) >> 63)
}

/// The upper half of the full product of two unsigned integers.
pub(super) fn product_high(a: Expr, b: Expr) -> Expr {
    if width(a) < 64 {
        return ((widen(a) * widen(b)) >> width(a)).cast(a.scalar());
    }
    let halves = |x: Expr| (x & 0xffff_ffff, x >> 32);
    let ((a0, a1), (b0, b1)) = (halves(a), halves(b));
    let (first_low, first_high) = halves(a1 * b0 + ((a0 * b0) >> 32));
    a1 * b1 + first_high + ((a0 * b1 + first_low) >> 32)
}

pub(super) fn pow(x: Expr, exponent: Expr) -> Expr {
    power(x, exponent, |a, b| a * b)
}

/// `x` to a `u32` power, by squaring.
pub(super) fn power(x: Expr, exponent: Expr, times: fn(Expr, Expr) -> Expr) -> Expr {
    let known = fold_constants(exponent).as_int();
    let one = Expr::int(x.ty(), 1);
    let (mut square, mut result) = (x, one);
    for bit in 0..32 {
        let product = if result == one {
            square
        } else {
            times(result, square)
        };
        result = match known {
            Some(exponent) if exponent >> bit == 0 => break,
            Some(exponent) if exponent >> bit & 1 == 0 => result,
            Some(_) => product,
            None => (exponent & (1i64 << bit))
                .differs(0)
                .select(product, result),
        };
        square = times(square, square);
    }
    result
}

/// 0 for a negative number.
pub(super) fn isqrt(x: Expr) -> Expr {
    let scalar = x.scalar();
    let x = if scalar.is_signed() { x.max(0) } else { x };
    let float = if width(x) <= 16 { F32 } else { F64 };
    let root = x.cast(float).unary(UnOp::Sqrt);
    if width(x) < 64 {
        return root.cast_in_range(I32).cast(scalar);
    }
    // Rounding `x` and its root can carry the estimate up to the next integer, but never down.
    let estimate = root.cast_in_range(Scalar::I64).min(0xffff_ffff).cast(U64);
    let too_large = (estimate * estimate).gt(x.cast(U64));
    (estimate - too_large.cast(U64)).cast(scalar)
}

/// 0 for a number that is not positive.
pub(super) fn ilog2(x: Expr) -> Expr {
    let zeros = x.max(1).unary(UnOp::LeadingZeros).cast(U32);
    zeros ^ (width(x) - 1)
}

/// 0 for a number that is not positive.
pub(super) fn ilog10(x: Expr) -> Expr {
    let digits = 1..=x.scalar().limits().1.ilog10();
    let reached = digits.map(|digit| x.ge(Expr::int(x.ty(), 10i128.pow(digit))).cast(U32));
    reached.fold(Expr::zero(U32), |sum, one| sum + one)
}

/// 0 for a number that is not positive, or a base below 2.
pub(super) fn ilog(x: Expr, base: Expr) -> Expr {
    // The logarithm is below the width, so it is found a bit at a time from the top, by dividing
    // by `base` to the 32nd, 16th and so on. A power that overflows is greater than any `x`.
    let base = fold_constants(base);
    let mut powers = vec![(base, base.gt(1))];
    for _ in 1..width(x).ilog2() {
        let (power, is_exact) = powers[powers.len() - 1];
        powers.push((power * power, is_exact & !product_overflows(power, power)));
    }
    let (mut rest, mut logarithm) = (x, Expr::zero(U32));
    for (bit, &(power, is_exact)) in powers.iter().enumerate().rev() {
        let divides = is_exact & power.le(rest);
        rest = divides.select(rest / power, rest);
        logarithm = logarithm | (divides.cast(U32) << bit as i64);
    }
    logarithm
}

/// 0 where the power does not fit.
pub(super) fn next_power_of_two(x: Expr) -> Expr {
    let below = Expr::int(x.ty(), -1) >> (x - 1).unary(UnOp::LeadingZeros);
    x.gt(1).select(below + 1, 1)
}

/// A shift whose count is not masked.
pub(super) fn unbounded(op: BinOp, x: Expr, by: Expr) -> Expr {
    if op == BinOp::Shr && x.scalar().is_signed() {
        return x >> count(by.min(width(x) - 1), x);
    }
    by.lt(width(x)).select(x.binary(op, count(by, x)), 0)
}

pub(super) fn rotate_left(x: Expr, by: Expr) -> Expr {
    let bits = unsigned(x);
    let masked = |by: Expr| count(by & (width(x) - 1), bits);
    ((bits << masked(by)) | (bits >> masked(-by))).cast(x.scalar())
}

/// Reverses the order of the groups of `group` bits.
pub(super) fn reverse_groups(x: Expr, group: i64) -> Expr {
    let mut bits = unsigned(x);
    let mut step = width(x) / 2;
    while step >= group {
        let every_other = bits.scalar().limits().1 / ((1 << step) + 1);
        let mask = Expr::int(bits.ty(), every_other);
        bits = ((bits >> step) & mask) | ((bits & mask) << step);
        step /= 2;
    }
    bits.cast(x.scalar())
}

/// The shift that brings each byte to the bottom, in the order of the array.
fn byte_shifts(scalar: Scalar, big_endian: bool) -> impl Iterator<Item = i64> {
    let last = i64::from(scalar.bytes()) - 1;
    (0..=last).map(move |byte| 8 * if big_endian { last - byte } else { byte })
}

pub(super) fn to_bytes(x: Expr, big_endian: bool) -> Vec<Expr> {
    byte_shifts(x.scalar(), big_endian)
        .map(|shift| (unsigned(x) >> shift).cast(U8))
        .collect()
}

pub(super) fn from_bytes(bytes: &[Expr], to: Scalar, big_endian: bool) -> Expr {
    let word = integer_type(false, to.bits());
    let placed = bytes.iter().zip(byte_shifts(to, big_endian));
    let bits = placed.fold(Expr::zero(word), |bits, (byte, shift)| {
        bits | (byte.cast(word) << shift)
    });
    reinterpret(bits, to)
}
