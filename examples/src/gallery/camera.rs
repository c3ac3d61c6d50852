//! A camera's frame, made into a neural network's input in one pipeline.

use super::intrinsics::yuv::rgb_of;
use halide_rt::Error;
use halide_rt::prelude::*;

/// Converts NV12 to RGB, resizes it bilinearly, and gives planes of `(level / 255 - mean) / deviation`.
#[pipeline]
pub fn to_tensor(
    luma: In<u8, 2>,
    chroma: In<[u8; 2], 2>,
    mean: [f32; 3],
    deviation: [f32; 3],
    #[extent_of(tensor, 0)] width: i32,
    #[extent_of(tensor, 1)] height: i32,
) -> Out<f32, 3> {
    let rgb = |x, y| {
        let [u, v] = chroma(x >> 1, y >> 1);
        rgb_of(luma(x, y), u, v).map(|level| level as f32)
    };
    let resized = |x, y| {
        let (columns, rightwards) = neighbours(x, luma.width(), width);
        let (rows, downwards) = neighbours(y, luma.height(), height);
        [0, 1, 2].map(|c| {
            let [upper, lower] =
                rows.map(|row| lerp(rgb(columns[0], row)[c], rgb(columns[1], row)[c], rightwards));
            (lerp(upper, lower, downwards) / 255.0 - mean[c]) / deviation[c]
        })
    };
    let tensor = |x, y, c| resized(x, y)[c as usize];

    #[schedule]
    {
        tensor.bound(c, 0..3).reorder([c, x, y]).unroll_all(c);
        tensor
            .split(y, strip, row, 8)
            .parallel(strip)
            .vectorize(x, target.lanes::<f32>());
    }
    tensor
}

/// The two of `from` samples that sample `at` of `to` lies between, and how far along it is.
#[helper]
fn neighbours(at: i32, from: i32, to: i32) -> ([i32; 2], f32) {
    let place = (at as f32 + 0.5) * (from as f32 / to as f32) - 0.5;
    let ends = [0, 1].map(|step| (place.floor() as i32 + step).clamp(0, from - 1));
    (ends, place - place.floor())
}

/// The two planes of an NV12 frame.
pub struct Frame<'a> {
    pub luma: View<'a, u8, 2>,
    pub chroma: View<'a, [u8; 2], 2>,
}

impl<'a> Frame<'a> {
    /// Rows are `pitch` bytes apart, and the chroma starts after `padded_height` of them. Nothing is copied.
    pub fn new(
        bytes: &'a [u8],
        [width, height]: [usize; 2],
        pitch: usize,
        padded_height: usize,
    ) -> Result<Self, Error> {
        let (luma, chroma) = bytes.split_at(bytes.len().min(pitch.saturating_mul(padded_height)));
        Ok(Frame {
            luma: View::from_scalars(luma, [width, height], pitch)?,
            chroma: View::from_scalars(chroma, [width.div_ceil(2), height.div_ceil(2)], pitch)?,
        })
    }
}
