//! The numeric operations that pipelines have and `std` lacks, as ordinary Rust.
//!
//! Each is a function, such as `lerp(a, b, t)`, and a method of a trait in the prelude.

#[cfg(not(feature = "std"))]
#[allow(unused_imports, reason = "a dependency may link `std`")]
use crate::FloatMethods;

/// Integer operations that do not overflow on the way to their result.
pub trait FixedPoint: Copy {
    /// `(self + other) / 2`, rounded down.
    fn halving_add(self, other: Self) -> Self;
    /// `(self - other) / 2`, rounded down. A negative result wraps in an unsigned type.
    fn halving_sub(self, other: Self) -> Self;
    /// `(self + other) / 2`, rounded up.
    fn rounding_halving_add(self, other: Self) -> Self;
    /// `self / 2^shift`, rounded to the nearest, ties up. The count is masked, as that of `>>` is.
    fn rounding_shift_right(self, shift: u32) -> Self;
}

/// Operations on integers of at most 32 bits that compute in twice as many.
pub trait Widening: FixedPoint {
    /// The integer twice as wide.
    type Wide;
    /// The signed integer twice as wide.
    type WideSigned;
    /// The exact sum.
    fn widening_add(self, other: Self) -> Self::Wide;
    /// The exact difference.
    fn widening_sub(self, other: Self) -> Self::WideSigned;
    /// The exact product.
    fn widening_mul(self, other: Self) -> Self::Wide;
    /// `self * other / 2^shift`, rounded down and saturated.
    fn mul_shift_right(self, other: Self, shift: u32) -> Self;
    /// `self * other / 2^shift`, rounded to the nearest, ties up, and saturated.
    fn rounding_mul_shift_right(self, other: Self, shift: u32) -> Self;
}

/// Linear interpolation under a weight of type `W`.
///
/// A float takes a weight of its own type. An integer takes an `f32`, or the unsigned integer of
/// its width, whose greatest value stands for 1; the result is rounded to the nearest.
pub trait Lerp<W>: Copy {
    /// `self * (1 - weight) + other * weight`.
    fn lerp(self, other: Self, weight: W) -> Self;
}

/// Conversions that stop at the limits of the new type.
pub trait SaturatingCast: Copy {
    /// The value of type `T` that is nearest, after dropping a fraction if `T` is an integer.
    fn saturating_cast<T: SaturatingCast>(self) -> T;
    #[doc(hidden)]
    fn nearest_to_integer(value: i128) -> Self;
    #[doc(hidden)]
    fn nearest_to_float(value: f64) -> Self;
}

/// Functions of floats.
///
/// Like `exp` and its kin in `std`, these may differ from a pipeline's within the error bounds.
pub trait FloatFunctions: Copy {
    /// The error function.
    fn erf(self) -> Self;
    /// `exp`, to about five digits.
    fn fast_exp(self) -> Self;
    /// `ln` of a positive, normal number, to about five digits.
    fn fast_ln(self) -> Self;
    /// `powf` of a number that is not negative, to about four digits.
    fn fast_powf(self, exponent: Self) -> Self;
}

macro_rules! functions {
    ($($trait:ident::$name:ident($first:ident $(, $rest:ident: $type:ty)*) -> $result:ty;)*) => {$(
        #[doc = concat!("[`", stringify!($trait), "::", stringify!($name), "`] as a function.")]
        pub fn $name<T: $trait>($first: T $(, $rest: $type)*) -> $result {
            T::$name($first $(, $rest)*)
        }
    )*};
}

functions! {
    FixedPoint::halving_add(a, b: T) -> T;
    FixedPoint::halving_sub(a, b: T) -> T;
    FixedPoint::rounding_halving_add(a, b: T) -> T;
    FixedPoint::rounding_shift_right(x, shift: u32) -> T;
    Widening::widening_add(a, b: T) -> T::Wide;
    Widening::widening_sub(a, b: T) -> T::WideSigned;
    Widening::widening_mul(a, b: T) -> T::Wide;
    Widening::mul_shift_right(a, b: T, shift: u32) -> T;
    Widening::rounding_mul_shift_right(a, b: T, shift: u32) -> T;
    FloatFunctions::erf(x) -> T;
    FloatFunctions::fast_exp(x) -> T;
    FloatFunctions::fast_ln(x) -> T;
    FloatFunctions::fast_powf(x, exponent: T) -> T;
}

/// [`Lerp::lerp`] as a function.
pub fn lerp<T: Lerp<W>, W>(a: T, b: T, weight: W) -> T {
    T::lerp(a, b, weight)
}

/// [`SaturatingCast::saturating_cast`] as a function: `saturating_cast::<u8>(300)` is 255.
pub fn saturating_cast<T: SaturatingCast>(x: impl SaturatingCast) -> T {
    SaturatingCast::saturating_cast(x)
}

/// Random bits that depend only on the seed and the coordinates. Not for cryptography.
pub fn random_u32<const N: usize>(seed: u32, coordinates: [i32; N]) -> u32 {
    // 2³² divided by the golden ratio, which spreads neighbouring coordinates far apart.
    const STEP: u32 = 0x9e37_79b9;
    let absorb = |state: u32, word: u32| {
        let x = state.wrapping_add(word.wrapping_mul(STEP));
        // These shifts and products make each bit of the result depend on every bit of `x`.
        let x = (x ^ x >> 16).wrapping_mul(0x7feb_352d);
        let x = (x ^ x >> 15).wrapping_mul(0x846c_a68b);
        x ^ x >> 16
    };
    let words = coordinates.iter().rev().map(|&at| at as u32);
    words.fold(absorb(seed, 1), absorb)
}

/// [`random_u32`] as a number spread evenly over `0.0..1.0`.
pub fn random_f32<const N: usize>(seed: u32, coordinates: [i32; N]) -> f32 {
    // An `f32` holds 24 bits exactly, so the result never rounds up to 1.
    (random_u32(seed, coordinates) >> 8) as f32 / (1 << 24) as f32
}

fn rounding_shift(x: i128, shift: u32) -> i128 {
    (x + (1 << shift >> 1)) >> shift
}

macro_rules! integers {
    ($($type:ty)*) => {$(
        impl FixedPoint for $type {
            fn halving_add(self, other: Self) -> Self {
                ((self as i128 + other as i128) >> 1) as Self
            }
            fn halving_sub(self, other: Self) -> Self {
                ((self as i128 - other as i128) >> 1) as Self
            }
            fn rounding_halving_add(self, other: Self) -> Self {
                rounding_shift(self as i128 + other as i128, 1) as Self
            }
            fn rounding_shift_right(self, shift: u32) -> Self {
                rounding_shift(self as i128, shift % Self::BITS) as Self
            }
        }

        impl SaturatingCast for $type {
            fn saturating_cast<T: SaturatingCast>(self) -> T {
                T::nearest_to_integer(self as i128)
            }
            fn nearest_to_integer(value: i128) -> Self {
                value.clamp(Self::MIN as i128, Self::MAX as i128) as Self
            }
            fn nearest_to_float(value: f64) -> Self {
                value as Self
            }
        }
    )*};
}

integers!(i8 i16 i32 i64 u8 u16 u32 u64);

macro_rules! narrow_integers {
    ($($type:ty: $wide:ty, $wide_signed:ty, $weight:ty, $float:ty;)*) => {$(
        impl Widening for $type {
            type Wide = $wide;
            type WideSigned = $wide_signed;
            fn widening_add(self, other: Self) -> $wide {
                self as $wide + other as $wide
            }
            fn widening_sub(self, other: Self) -> $wide_signed {
                self as $wide_signed - other as $wide_signed
            }
            fn widening_mul(self, other: Self) -> $wide {
                self as $wide * other as $wide
            }
            fn mul_shift_right(self, other: Self, shift: u32) -> Self {
                let product = self as i128 * other as i128;
                Self::nearest_to_integer(product >> (shift % <$wide>::BITS))
            }
            fn rounding_mul_shift_right(self, other: Self, shift: u32) -> Self {
                let product = self as i128 * other as i128;
                Self::nearest_to_integer(rounding_shift(product, shift % <$wide>::BITS))
            }
        }

        impl Lerp<$weight> for $type {
            fn lerp(self, other: Self, weight: $weight) -> Self {
                let (one, weight) = (<$weight>::MAX as i128, weight as i128);
                let scaled = self as i128 * (one - weight) + other as i128 * weight;
                (scaled + one / 2).div_euclid(one) as Self
            }
        }

        impl Lerp<f32> for $type {
            fn lerp(self, other: Self, weight: f32) -> Self {
                lerp(self as $float, other as $float, weight as $float).round() as Self
            }
        }
    )*};
}

narrow_integers! {
    // The type, twice as wide, the same but signed, its weight, and the float that it interpolates
    // in.
    i8: i16, i16, u8, f32;
    i16: i32, i32, u16, f32;
    i32: i64, i64, u32, f64;
    u8: u16, i16, u8, f32;
    u16: u32, i32, u16, f32;
    u32: u64, i64, u32, f64;
}

macro_rules! floats {
    ($($type:ty)*) => {$(
        impl Lerp<$type> for $type {
            fn lerp(self, other: Self, weight: Self) -> Self {
                self * (1.0 - weight) + other * weight
            }
        }

        impl SaturatingCast for $type {
            fn saturating_cast<T: SaturatingCast>(self) -> T {
                T::nearest_to_float(self as f64)
            }
            fn nearest_to_integer(value: i128) -> Self {
                value as Self
            }
            fn nearest_to_float(value: f64) -> Self {
                value as Self
            }
        }

        impl FloatFunctions for $type {
            fn erf(self) -> Self {
                libm::erf(self as f64) as Self
            }
            fn fast_exp(self) -> Self {
                self.exp()
            }
            fn fast_ln(self) -> Self {
                self.ln()
            }
            fn fast_powf(self, exponent: Self) -> Self {
                self.powf(exponent)
            }
        }
    )*};
}

floats!(f32 f64);
