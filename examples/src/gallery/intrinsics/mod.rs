//! RenderScript's ten intrinsics, on interleaved RGBA. Those that are pipelines have no schedule.

pub mod blend;
pub mod blur;
pub mod colour_matrix;
pub mod convolve;
pub mod histogram;
pub mod lookup;
pub mod resize;
pub mod yuv;

use halide_rt::prelude::*;

/// Red, green, blue and alpha.
pub type Pixel = [u8; 4];

/// The nearest pixel.
#[helper]
fn rounded(colour: [f32; 4]) -> Pixel {
    colour.map(|level| (level + 0.5) as u8)
}

/// `sum + weight * colour`.
#[helper]
fn add_weighted(sum: [f32; 4], weight: f32, colour: [f32; 4]) -> [f32; 4] {
    std::array::from_fn(|c| sum[c] + weight * colour[c])
}

/// The image as floats, with its edges repeated.
#[helper]
fn extended(image: In<Pixel, 2>) -> Stage<[f32; 4], 2> {
    let edged = image.repeat_edge();
    |x, y| edged(x, y).map(|level| level as f32)
}
