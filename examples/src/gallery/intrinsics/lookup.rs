//! Lookup tables.

use super::{Pixel, rounded};
use halide_rt::prelude::*;

/// Maps each channel through its own column of 256 levels.
#[kernel]
pub fn lookup(pixel: Pixel, #[uniform] table: In<Pixel, 1>) -> Pixel {
    std::array::from_fn(|c| table(pixel[c] as i32)[c])
}

/// Interpolates in a cube of colours that is indexed by red, green and blue, and keeps the alpha.
#[kernel]
pub fn lookup_3d(pixel: Pixel, #[uniform] cube: In<Pixel, 3>) -> Pixel {
    let lasts = [cube.width() - 1, cube.height() - 1, cube.channels() - 1];
    let [red, green, blue] = [0, 1, 2].map(|c| {
        let place = pixel[c] as f32 * lasts[c] as f32 / 255.0;
        let ends = [0, 1].map(|step| (place as i32 + step).clamp(0, lasts[c]));
        (ends, place.fract())
    });
    let planes = blue.0.map(|z| {
        let lines = green.0.map(|y| {
            mix(
                red.0.map(|x| cube(x, y, z).map(|level| level as f32)),
                red.1,
            )
        });
        mix(lines, green.1)
    });
    let [red, green, blue, _] = rounded(mix(planes, blue.1));
    [red, green, blue, pixel[3]]
}

#[helper]
fn mix(ends: [[f32; 4]; 2], share: f32) -> [f32; 4] {
    std::array::from_fn(|c| lerp(ends[0][c], ends[1][c], share))
}
