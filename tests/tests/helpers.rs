//! A helper of values is one function, in a pipeline and in ordinary Rust.

use halide_rt::prelude::*;
use std::ops::{Add, Mul};

#[helper]
fn half(value: f32) -> f32 {
    value * 0.5
}

#[helper]
fn total<T: Add<Output = T> + Copy, const N: usize>(items: [T; N]) -> T {
    items[1..]
        .iter()
        .fold(items[0], |total, &item| total + item)
}

/// rustc could not find `sqrt` without being told what `root` takes.
#[helper]
fn twice(change: impl Fn(f32) -> f32, value: f32) -> f32 {
    let root = |v| v.sqrt();
    change(change(root(value)))
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Colour(f32, f32);

#[helper]
impl Colour {
    const GREY: Colour = Colour(0.5, 0.5);

    fn brighten(&mut self, by: f32) {
        self.0 += by;
    }

    /// This one is for pipelines alone.
    fn read(input: In<f32, 1>, x: i32) -> Colour {
        Colour(input(x), 1.0)
    }
}

#[helper]
impl Add for Colour {
    type Output = Colour;

    fn add(self, other: Colour) -> Colour {
        Colour(self.0 + other.0, self.1 + other.1)
    }
}

#[helper]
impl Mul<Colour> for f32 {
    type Output = Colour;

    fn mul(self, colour: Colour) -> Colour {
        Colour(self * colour.0, self * colour.1)
    }
}

#[helper]
trait Weigh {
    fn parts(&self) -> [f32; 2];

    fn weight(&self) -> f32 {
        total(self.parts())
    }
}

impl Weigh for Colour {
    #[helper]
    fn parts(&self) -> [f32; 2] {
        [self.0, self.1]
    }
}

#[helper]
fn shade(mut colour: Colour) -> f32 {
    colour.brighten(twice(half, colour.0));
    total([2.0 * colour, Colour::GREY]).weight()
}

#[pipeline]
fn shaded(input: In<f32, 1>) -> (Out<f32, 1>, Out<f32, 1>) {
    let direct = |x| shade(Colour::read(input, x));
    // A stage can be given where a function is wanted.
    let summed = |x| (x..=x).map(direct).sum::<f32>();
    (direct, summed)
}

#[test]
fn a_helper_runs_outside_a_pipeline() {
    assert_eq!(half(3.0), 1.5);
    assert_eq!(total([1u8, 2, 3]), 6);
    assert_eq!(shade(Colour(16.0, 1.0)), 37.0);
}

#[test]
fn a_pipeline_gives_the_same_values() {
    let input = Buffer::from_fn([50], |[x]| x as f32 * 1.7);
    let (mut direct, mut summed) = (Buffer::new([50]), Buffer::new([50]));
    shaded(&input, &mut direct, &mut summed).unwrap();
    let expected = Vec::from_iter(input.to_vec().into_iter().map(|v| shade(Colour(v, 1.0))));
    assert_eq!(
        (direct.to_vec(), summed.to_vec()),
        (expected.clone(), expected)
    );
}

#[helper]
fn check(value: u8) -> u8 {
    value / 2
}

#[pipeline]
fn checked(input: In<u8, 2>) -> Out<u8, 2> {
    |x, y| check(input(x, y))
}

#[test]
fn the_expansion_hides_no_name_of_a_helper() {
    let (input, mut output) = (Buffer::from_fn([9, 4], |_| 14), Buffer::new([9, 4]));
    checked(&input, &mut output).unwrap();
    assert_eq!(output[[8, 3]], 7);
}
