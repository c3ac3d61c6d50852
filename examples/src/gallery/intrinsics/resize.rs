//! Bicubic resizing.
//!
//! Keys, "Cubic convolution interpolation for digital image processing", 1981.

use super::{Pixel, add_weighted, extended, rounded};
use halide_rt::prelude::*;

/// Stretches the whole source over the whole output. Both start at the origin.
#[pipeline]
pub fn resize_bicubic(
    source: In<Pixel, 2>,
    #[extent_of(output, 0)] width: i32,
    #[extent_of(output, 1)] height: i32,
) -> Out<Pixel, 2> {
    let image = extended(source);
    let down = |x, y| interpolate(y, source.height(), height, |row| image(x, row));
    let output = |x, y| {
        rounded(interpolate(x, source.width(), width, |column| {
            down(column, y)
        }))
    };
    output
}

/// Sample `at` of `to`, from a line of `from` samples.
#[helper]
fn interpolate(at: i32, from: i32, to: i32, sample: impl Fn(i32) -> [f32; 4]) -> [f32; 4] {
    let place = (at as f32 + 0.5) * (from as f32 / to as f32) - 0.5;
    let (before, t) = (
        (place.floor() as i32).clamp(-1, from),
        place - place.floor(),
    );
    let weights = [
        ((-0.5 * t + 1.0) * t - 0.5) * t,
        (1.5 * t - 2.5) * t * t + 1.0,
        ((-1.5 * t + 2.0) * t + 0.5) * t,
        (0.5 * t - 0.5) * t * t,
    ];
    (0..4).fold([0.0; 4], |sum, tap| {
        add_weighted(sum, weights[tap as usize], sample(before + tap - 1))
    })
}
