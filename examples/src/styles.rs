//! One program in two styles, for `bench --control`: a layer blended over a picture, and softened.

use halide_rt::prelude::*;
use std::ops::{Add, Mul, Sub};

#[derive(Clone, Copy, Debug, PartialEq, Element)]
#[repr(C)]
pub struct Rgb {
    pub r: f32,
    pub g: f32,
    pub b: f32,
}

#[helper]
impl Rgb {
    fn zip(self, other: Rgb, combine: impl Fn(f32, f32) -> f32) -> Rgb {
        Rgb {
            r: combine(self.r, other.r),
            g: combine(self.g, other.g),
            b: combine(self.b, other.b),
        }
    }
}

#[helper]
impl Add for Rgb {
    type Output = Rgb;

    fn add(self, other: Rgb) -> Rgb {
        self.zip(other, f32::add)
    }
}

#[helper]
impl Sub for Rgb {
    type Output = Rgb;

    fn sub(self, other: Rgb) -> Rgb {
        self.zip(other, f32::sub)
    }
}

#[helper]
impl Mul<f32> for Rgb {
    type Output = Rgb;

    fn mul(self, gain: f32) -> Rgb {
        self.zip(self, |own, _| own * gain)
    }
}

#[derive(Clone, Copy)]
pub enum Blend {
    Darken,
    Screen,
    Mix(f32),
}

#[helper]
impl Blend {
    fn apply(self, under: Rgb, over: Rgb) -> Rgb {
        match self {
            Blend::Darken => under.zip(over, f32::min),
            Blend::Screen => under + over - under.zip(over, f32::mul),
            Blend::Mix(weight) => under + (over - under) * weight,
        }
    }
}

/// With operators, and a mode that is chosen at run time.
#[pipeline]
pub fn with_types(under: In<Rgb, 2>, over: In<Rgb, 2>, blend: Blend) -> Out<Rgb, 2> {
    let blended = |x, y| blend.apply(under(x, y), over(x, y));
    |x, y| (blended(x, y) + blended(x, y + 1)) * 0.5
}

#[helper]
fn mix(under: [f32; 3], over: [f32; 3], weight: f32) -> [f32; 3] {
    std::array::from_fn(|c| under[c] + (over[c] - under[c]) * weight)
}

#[helper]
fn mean(a: [f32; 3], b: [f32; 3]) -> [f32; 3] {
    std::array::from_fn(|c| (a[c] + b[c]) * 0.5)
}

/// With free functions, and only the mode `Mix`.
#[pipeline]
pub fn with_functions(
    under: In<[f32; 3], 2>,
    over: In<[f32; 3], 2>,
    weight: f32,
) -> Out<[f32; 3], 2> {
    let blended = |x, y| mix(under(x, y), over(x, y), weight);
    |x, y| mean(blended(x, y), blended(x, y + 1))
}
