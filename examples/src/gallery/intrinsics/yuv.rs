//! Video's colours, by the studio-range matrix of Rec. 601.

use super::Pixel;
use halide_rt::prelude::*;

/// Converts NV21, which has a pair of V and U for each 2×2 pixels.
#[pipeline]
pub fn yuv_to_rgb(luma: In<u8, 2>, chroma: In<[u8; 2], 2>) -> Out<Pixel, 2> {
    |x, y| {
        let [v, u] = chroma(x >> 1, y >> 1);
        let [red, green, blue] = rgb_of(luma(x, y), u, v);
        [red, green, blue, 255]
    }
}

#[helper]
pub fn rgb_of(luma: u8, u: u8, v: u8) -> [u8; 3] {
    let (grey, u, v) = (
        298 * (luma as i32 - 16) + 128,
        u as i32 - 128,
        v as i32 - 128,
    );
    [grey + 409 * v, grey - 100 * u - 208 * v, grey + 516 * u]
        .map(|level| (level >> 8).clamp(0, 255) as u8)
}
