//! The Harris corner response of a planar RGB image.
//!
//! Harris and Stephens, "A combined corner and edge detector", Alvey 1988.

use super::colour::luma_of;
use super::gpu::{deal, in_registers, kernel};
use halide_rt::prelude::*;

/// Positive at corners and negative along edges. The source needs a margin of two pixels.
#[pipeline(fast_math)]
pub fn harris(source: In<f32, 3>) -> Out<f32, 2> {
    let luma = luma_of(source);
    let dx = |x, y| sobel([-1, 0, 1].map(|i| luma(x + 1, y + i) - luma(x - 1, y + i)));
    let dy = |x, y| sobel([-1, 0, 1].map(|i| luma(x + i, y + 1) - luma(x + i, y - 1)));
    let (xx, xy, yy) = (window_sum(dx, dx), window_sum(dx, dy), window_sum(dy, dy));
    let output = |x, y| {
        let trace = xx(x, y) + yy(x, y);
        xx(x, y) * yy(x, y) - xy(x, y) * xy(x, y) - 0.04 * trace * trace
    };

    #[schedule]
    {
        let lanes = target.lanes::<f32>();
        output.split_per_thread(y, strip, row, 2).parallel(strip);
        output.tile([x, row], [xo, yo], [xi, yi], [lanes, 2]);
        output.vectorize_all(xi).unroll_all(yi);
        // The next rows arrive from memory while the sums of these are made.
        output.prefetch(source, yo, 1);
        for stage in [luma, dx, dy] {
            stage.store_at(output, strip).compute_at(output, yo);
            stage.align_storage(x, 16);
        }
        luma.vectorize(x, 16);
        for gradient in [dx, dy] {
            gradient.tile([x, y], [xo, yo], [xi, yi], [lanes, 2]);
            gradient.vectorize_all(xi).unroll_all(yi);
        }
        dy.compute_with(dx, xo);
    }
    #[schedule(gpu)]
    {
        kernel(output, [32, 4], [4, 8]);
        deal(luma.compute_at(output, xo), 128, 4);
        for stage in [dx, dy, xx.inner(column), xy.inner(column), yy.inner(column)] {
            in_registers(stage, output, xt, 1);
        }
    }
    #[schedule(unaided)]
    {
        auto();
    }
    #[schedule(estimated)]
    {
        source.estimate([1540, 2564, 3]);
        output.estimate([1536, 2560]);
        auto();
    }
    #[schedule(estimated_gpu)]
    {
        source.estimate([1540, 2564, 3]);
        output.estimate([1536, 2560]);
        auto_gpu();
    }
    output
}

#[helper]
fn sobel(differences: [f32; 3]) -> f32 {
    differences[0] * 0.125 + differences[1] * 0.25 + differences[2] * 0.125
}

/// The sum of `a * b` over each 3×3 window.
#[helper]
fn window_sum(a: Stage<f32, 2>, b: Stage<f32, 2>) -> Stage<f32, 2> {
    let product = |x, y| a(x, y) * b(x, y);
    let column = |x, y| product(x, y - 1) + product(x, y) + product(x, y + 1);
    |x, y| column(x - 1, y) + column(x, y) + column(x + 1, y)
}
