//! Convolution with a small square of weights.

use super::{Pixel, add_weighted, extended, rounded};
use halide_rt::prelude::*;

/// `weights` is row by row, and the edges are repeated.
#[pipeline(instances(SIDE = [3, 5]))]
pub fn convolve<const SIDE: usize>(
    source: In<Pixel, 2>,
    weights: [[f32; SIDE]; SIDE],
) -> Out<Pixel, 2> {
    let (image, reach) = (extended(source), SIDE as i32 / 2);
    |x, y| {
        let mut sum = [0.0; 4];
        for (dy, row) in weights.iter().enumerate() {
            for (dx, &weight) in row.iter().enumerate() {
                sum = add_weighted(
                    sum,
                    weight,
                    image(x + dx as i32 - reach, y + dy as i32 - reach),
                );
            }
        }
        rounded(sum)
    }
}
