//! The Mandelbrot set: a loop that ends at another step in each lane.

use halide_rt::prelude::*;

/// How many steps each point takes to escape, up to `limit`. The pixel `(0, 0)` is the point `corner`.
#[pipeline]
pub fn mandelbrot(
    corner: [f32; 2],
    #[default(0.002)] pitch: f32,
    #[default(256)] limit: u32,
) -> Out<u32, 2> {
    |x, y| {
        let (a, b) = (corner[0] + x as f32 * pitch, corner[1] + y as f32 * pitch);
        let (mut re, mut im, mut steps) = (0.0f32, 0.0f32, 0);
        while steps < limit && re * re + im * im <= 4.0 {
            (re, im) = (re * re - im * im + a, 2.0 * re * im + b);
            steps += 1;
        }
        steps
    }
}
