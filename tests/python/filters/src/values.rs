//! Pipelines whose arguments and results have each of the other forms.

use halide_rt::prelude::*;

#[derive(Clone, Copy)]
pub enum Rounding {
    Down,
    Up = 7,
    None,
}

#[derive(Clone, Copy)]
pub enum Curve {
    Linear,
    Power(f32),
    Clip { low: f32, high: f32 },
}

#[derive(Clone, Copy)]
pub struct Look {
    pub curve: Curve,
    pub offset: Option<f32>,
}

#[derive(Clone, Copy)]
pub struct Spot {
    pub at: (i32, i32),
    pub value: u8,
}

#[pipeline]
pub fn develop(
    input: In<f32, 1>,
    look: &Look,
    #[default(Rounding::None)] rounding: Rounding,
) -> Out<f32, 1> {
    |x| {
        let curved = match look.curve {
            Curve::Linear => input(x),
            Curve::Power(exponent) => input(x).powf(exponent),
            Curve::Clip { low, high } => input(x).max(low).min(high),
        };
        let value = curved + look.offset.unwrap_or(0.0);
        match rounding {
            Rounding::Down => value.floor(),
            Rounding::Up => value.ceil(),
            Rounding::None => value,
        }
    }
}

#[pipeline]
pub fn echo(
    look: Look,
    letter: char,
    sizes: [usize; 2],
    colour: [u8; 3],
    pair: (bool, f16),
) -> (Look, char, [usize; 2], [u8; 3], (bool, f16)) {
    (look, letter, sizes, colour, pair)
}

#[pipeline]
pub fn spots(input: In<u8, 2>, least: u8) -> (Vec<Spot>, Vec<[i32; 2]>, u64) {
    let points = || {
        input
            .range(1)
            .flat_map(|y| input.range(0).map(move |x| (x, y)))
    };
    let bright = || points().filter(|&(x, y)| input(x, y) >= least);
    let spot = |(x, y): (i32, i32)| Spot {
        at: (x, y),
        value: input(x, y),
    };
    let total = points().map(|(x, y)| input(x, y) as u64).sum();
    let spots = bright().map(spot).collect();
    let places = bright().map(|(x, y)| [x, y]).collect();
    #[schedule(gpu)]
    {
        auto_gpu();
    }
    (spots, places, total)
}

#[pipeline(instances(STEP = [1, 2]))]
pub fn difference<const STEP: i32>(input: In<i32, 1>) -> Out<i32, 1> {
    let source = input.repeat_edge();
    |x| source(x + STEP) - source(x)
}

#[pipeline]
pub fn divide(numerator: In<i32, 1>, denominator: In<i32, 1>) -> Out<i32, 1> {
    |x| numerator(x) / denominator(x)
}

#[pipeline]
pub fn count_up(mask: In<bool, 1>) -> Out<u8, 1> {
    |x| mask(x) as u8 + 1
}

/// Its names mean something else in Python.
/// So does this: """; raise SystemExit(3) # \N \" é
#[pipeline]
pub fn pass(r#in: In<u8, 1>, #[default(1)] lambda: u8, shape: u8) -> Out<u8, 1> {
    |x| r#in(x) * lambda + shape
}

#[derive(Clone, Copy, Debug, PartialEq, Element)]
#[repr(C)]
pub struct Rgb {
    pub r: f32,
    pub g: f32,
    pub b: f32,
}

#[derive(Clone, Copy)]
pub struct Pair<T>(pub T, pub T);

#[pipeline]
pub fn tint(
    input: In<Rgb, 1>,
    #[default(Rgb { r: 1.0, g: 2.0, b: 3.0 })] by: Rgb,
    #[default(Pair::<f32>(0.5, -0.5))] ends: Pair<f32>,
    #[default(Some(-2))] offset: Option<i8>,
) -> (Out<Rgb, 1>, Pair<i32>) {
    let tinted = |x| {
        let Rgb { r, g, b } = input(x);
        let offset = offset.unwrap_or(0) as f32;
        Rgb {
            r: r * by.r + ends.0,
            g: g * by.g + offset,
            b: b * by.b + ends.1,
        }
    };
    (tinted, Pair(-1, input.width()))
}

#[pipeline]
pub fn widen(input: In<bf16, 0>) -> (Out<f32, 0>, Out<bf16, 0>) {
    let wide = || input().to_f32();
    let same = || input();
    (wide, same)
}
