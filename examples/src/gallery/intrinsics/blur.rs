//! A Gaussian blur.

use super::{Pixel, add_weighted, extended, rounded};
use halide_rt::prelude::*;

/// The standard deviation is `0.4 * radius + 0.6`, and the edges are repeated.
#[pipeline]
pub fn blur_pixels(
    source: In<Pixel, 2>,
    #[range(0.1..=25.0)]
    #[default(5.0)]
    radius: f32,
) -> Out<Pixel, 2> {
    let (reach, sigma) = (radius.ceil() as i32, 0.4 * radius + 0.6);
    let bell = |i| (-0.5 * (i as f32 / sigma).powi(2)).exp();
    let area = || (-reach..=reach).map(|i| bell(i)).sum::<f32>();
    let weight = |i| bell(i) / area();
    let image = extended(source);
    let down = |x, y| {
        (-reach..=reach).fold([0.0; 4], |sum, i| {
            add_weighted(sum, weight(i), image(x, y + i))
        })
    };
    |x, y| {
        rounded((-reach..=reach).fold([0.0; 4], |sum, i| {
            add_weighted(sum, weight(i), down(x + i, y))
        }))
    }
}
