//! Trigonometric functions and their inverses.
//!
//! `|x|` is written as `q * π/2 + r`, with `r` within ±π/4. Polynomials give the sine and the cosine of `r`,
//! and `q` modulo 4 picks one of them and its sign. For `x = 5`, `q` is 3 and `r` is 0.288, so `sin(x)` is
//! `-cos(r)`. For a large `x`, finding `r` takes far more digits of π than a float has, so that is done
//! in integers.

use super::coefficients::{ASIN, ATAN, COS, HALF_PI, SIN, TWO_OVER_PI};
use super::{Extended, abs, by_type, exponent_bias, flip_sign, fraction_bits};
use super::{number, odd, sqrt, two_to};
use crate::Expr;
use crate::numerics::integer::{product_high, signed, unsigned};
use std::f64::consts::FRAC_PI_4;

/// The sine and cosine of what is left of `|x|` past the nearest multiple of π/2.
struct Reduced {
    /// The multiple modulo 4, in the top two bits of a signed integer.
    quadrant: Expr,
    sin: Expr,
    cos: Expr,
}

impl Reduced {
    fn of(x: Expr) -> Reduced {
        let (quadrant, remainder) = quarter_turns(abs(x));
        let is_small = abs(x).lt(FRAC_PI_4);
        let remainder = abs(x).lt(f64::INFINITY).select(remainder, f64::NAN);
        let r = is_small.select(abs(x), remainder);
        let z = r * r;
        Reduced {
            quadrant: is_small.select(Expr::zero(quadrant.ty()), quadrant),
            sin: r * z * SIN.at(z) + r,
            cos: (z * COS.at(z) - 0.5) * z + 1.0,
        }
    }

    fn is_odd(&self) -> Expr {
        (self.quadrant << 1).lt(0)
    }
}

/// Multiplies `x`, which is at least ½, by 2/π modulo 4 in fixed point, as Payne and Hanek do.
/// Gives the quadrant and the remainder in radians.
fn quarter_turns(x: Expr) -> (Expr, Expr) {
    let (bits, width) = (unsigned(x), i64::from(x.scalar().bits()));
    let implicit = 1i64 << fraction_bits(x);
    let mantissa = (bits & (implicit - 1)) | implicit;
    // Earlier bits of 2/π only add whole turns. The count includes a word of zeros before them.
    let first_bit = (bits >> fraction_bits(x)) + (width - 2 - fraction_bits(x) - exponent_bias(x));
    let [top, middle, bottom] = bits_of_two_over_pi(first_bit, by_type(x, 4, 16));
    let carried = product_high(mantissa, bottom);
    let low = mantissa * middle + carried;
    let carry = low.lt(carried).cast(bits.scalar());
    let high = mantissa * top + product_high(mantissa, middle) + carry;

    // The fraction, from -½ to ½, in three pieces that each convert exactly.
    let piece = 2 * width / 3;
    let fraction = (high << 2) | (low >> (width - 2));
    let after_first = (fraction << piece) | ((low << 2) >> (width - piece));
    let after_second = low << (2 + 2 * piece - width);
    let value =
        |integer: Expr, place: i64| signed(integer).cast(x.scalar()) * two_to(-place * piece);
    let leading = Extended::sum(
        value(signed(fraction) >> (width - piece), 1),
        value(after_first >> (width - piece), 2),
    );
    let tail = leading.tail + value(after_second >> (width - piece), 3);
    let radians = Extended { tail, ..leading }.times(Extended::constant(x, HALF_PI));
    (signed(high + (1i64 << (width - 3))), radians.rounded())
}

/// Three words from bit `first` of a word of zeros followed by 2/π, which is in word `last_start`,
/// a power of two, at the latest. Selects do the work of a table.
fn bits_of_two_over_pi(first: Expr, last_start: u32) -> [Expr; 3] {
    let width = first.scalar().bits();
    let word = |index: u32| {
        let bits = index.checked_sub(1).map_or(0, |index| {
            let at = index * width;
            TWO_OVER_PI[at as usize / 64] << (at % 64) >> (64 - width)
        });
        Expr::int(first.ty(), bits.into())
    };
    let mut words: Vec<_> = (0..last_start + 4).map(word).collect();
    for level in (0..=last_start.ilog2()).rev() {
        let step = 1usize << level;
        let skips = (first & (i64::from(width) << level)).differs(0);
        let pick = |i: usize| match words.get(i + step) {
            Some(&later) => skips.select(later, words[i]),
            None => words[i],
        };
        words = (0..step + 3).map(pick).collect();
    }
    let shift = first & i64::from(width - 1);
    let back = shift ^ i64::from(width - 1);
    [0, 1, 2].map(|i| (words[i] << shift) | (words[i + 1] >> 1 >> back))
}

pub fn sin(x: Expr) -> Expr {
    let reduced = Reduced::of(x);
    let size = reduced.is_odd().select(reduced.cos, reduced.sin);
    flip_sign(size, reduced.quadrant ^ signed(x))
}

pub fn cos(x: Expr) -> Expr {
    let reduced = Reduced::of(x);
    let size = reduced.is_odd().select(reduced.sin, reduced.cos);
    flip_sign(size, reduced.quadrant ^ (reduced.quadrant << 1))
}

pub fn tan(x: Expr) -> Expr {
    let reduced = Reduced::of(x);
    let (is_odd, Reduced { sin, cos, .. }) = (reduced.is_odd(), reduced);
    odd(is_odd.select(-cos, sin) / is_odd.select(sin, cos), x)
}

/// `quarters * π/2 - angle`.
fn short_of(quarters: f64, angle: Expr) -> Expr {
    let whole = Extended::constant(angle, HALF_PI.map(|part| part * quarters));
    whole.head - (angle - whole.tail)
}

/// Whether `|x|` is at most ½; if so its arcsine, and if not its arccosine.
fn arc(x: Expr) -> (Expr, Expr) {
    let is_small = abs(x).le(0.5);
    let z = is_small.select(x * x, (number(x, 1.0) - abs(x)) * 0.5);
    let s = is_small.select(abs(x), sqrt(z));
    let angle = s * z * ASIN.at(z) + s;
    (is_small, is_small.select(angle, angle * 2.0))
}

pub fn asin(x: Expr) -> Expr {
    let (is_small, angle) = arc(x);
    odd(is_small.select(angle, short_of(1.0, angle)), x)
}

pub fn acos(x: Expr) -> Expr {
    let (is_small, angle) = arc(x);
    let large = x.lt(0.0).select(short_of(2.0, angle), angle);
    is_small.select(short_of(1.0, odd(angle, x)), large)
}

/// The angle of a slope from 0 to 1, or of its reciprocal.
fn angle_of(slope: Expr, is_steep: Expr) -> Expr {
    let z = slope * slope;
    let angle = slope * z * ATAN.at(z) + slope;
    is_steep.select(short_of(1.0, angle), angle)
}

pub fn atan(x: Expr) -> Expr {
    let is_steep = abs(x).gt(1.0);
    let slope = is_steep.select(number(x, 1.0) / abs(x), abs(x));
    odd(angle_of(slope, is_steep), x)
}

pub fn atan2(y: Expr, x: Expr) -> Expr {
    let (rise, run) = (abs(y), abs(x));
    let is_steep = rise.gt(run);
    let slope = is_steep.select(run, rise) / is_steep.select(rise, run);
    // Two zeros lie along the axis, and two infinities along the diagonal.
    let slope = rise
        .equals(run)
        .select(rise.gt(0.0).select(number(x, 1.0), 0.0), slope);
    let angle = angle_of(slope, is_steep);
    odd(signed(x).lt(0).select(short_of(2.0, angle), angle), y)
}
