//! An unsharp mask on the luma of a planar RGB image.
//!
//! Gonzalez and Woods, *Digital Image Processing*, chapter 3.

use super::colour::{extend, luma_of};
use super::gpu::{deal, in_registers, kernel};
use halide_rt::prelude::*;

/// One side of a Gaussian with a standard deviation of 1.5, from its centre outwards.
pub const TAPS: [f32; 4] = [0.270_682_15, 0.216_745_32, 0.111_280_76, 0.036_632_845];

/// Scales each pixel by how far its luma stands out from its surroundings. No pixel may be black.
#[pipeline(fast_math)]
pub fn unsharp(source: In<f32, 3>) -> Out<f32, 3> {
    let luma = luma_of(extend(source));
    let down = |x, y| gaussian([-3, -2, -1, 0, 1, 2, 3].map(|i| luma(x, y + i)));
    let blurred = |x, y| gaussian([-3, -2, -1, 0, 1, 2, 3].map(|i| down(x + i, y)));
    let gain = |x, y| (2.0 * luma(x, y) - blurred(x, y)) / luma(x, y);
    let output = |x, y, c| gain(x, y) * source(x, y, c);

    #[schedule]
    {
        output.bound(c, 0..3).prefetch(source, row, 1);
        output.split_per_thread(y, strip, row, 2).parallel(strip);
        output.split(x, xo, xi, 16).reorder([xi, c, xo, row, strip]);
        output.vectorize_all(xi).unroll_all(c);
        // Streaming pays where one store fills a cache line.
        if target.has("avx512f") {
            output.stream_stores();
        }
        gain.compute_at(output, xo).vectorize_all(x);
        for stage in [luma, down] {
            stage.store_at(output, strip).compute_at(output, row);
            stage.align_storage(x, 16).vectorize(x, 16);
        }
    }
    #[schedule(gpu)]
    {
        output.bound(c, 0..3).reorder([c, x, y]).unroll_all(c);
        kernel(output, [32, 8], [4, 2]);
        output.partition(xo, false);
        deal(luma.compute_at(output, xo).align_storage(x, 4), 256, 2);
        for stage in [down, gain] {
            in_registers(stage, output, xt, 1);
        }
    }
    #[schedule(unaided)]
    {
        auto();
    }
    #[schedule(estimated)]
    {
        source.estimate([1536, 2560, 3]);
        output.estimate([1536, 2560, 3]);
        auto();
    }
    #[schedule(estimated_gpu)]
    {
        source.estimate([1536, 2560, 3]);
        output.estimate([1536, 2560, 3]);
        auto_gpu();
    }
    output
}

#[helper]
fn gaussian(window: [f32; 7]) -> f32 {
    window[3] * TAPS[0]
        + (window[2] + window[4]) * TAPS[1]
        + (window[1] + window[5]) * TAPS[2]
        + (window[0] + window[6]) * TAPS[3]
}
