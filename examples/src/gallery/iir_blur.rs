//! A first-order recursive blur of a planar image: down, up, right, and then left.
//!
//! Smith, *The Scientist and Engineer's Guide to Digital Signal Processing*, chapter 19.

use super::gpu::deal;
use halide_rt::prelude::*;

/// Each sweep keeps its first sample, and then mixes `alpha` of each one with the last result.
/// The source starts at the origin.
#[pipeline(fast_math)]
pub fn iir_blur(source: In<f32, 3>, alpha: f32) -> Out<f32, 3> {
    let turned = blur_columns(source, source.height(), alpha);
    let output = blur_columns(turned, source.width(), alpha);

    #[schedule]
    {
        let lanes = target.lanes::<f32>();
        for pass in [turned, output] {
            pass.split(y, strip, row, 96).parallel(strip);
            pass.tile([x, row], [xo, yo], [xi, yi], [lanes, lanes]);
            pass.vectorize_all(xi).unroll_all(yi);
            let sweeps = pass.inner(swept);
            sweeps.compute_at(pass, strip).vectorize(x, lanes);
            sweeps.update(0).vectorize(x, lanes);
            for sweep in 1..=2 {
                let update = sweeps.update(sweep).reorder([x, y]);
                update.vectorize(x, lanes).unroll_all(x);
            }
        }
        turned.inner(swept).update(1).prefetch(source, y, 8);
        output.inner(swept).update(1).prefetch(turned, y, 8);
        turned.compute_at(output, c);
        // Each store fills a cache line, which nothing reads until the next pass.
        if target.has("avx512f") {
            turned.stream_stores();
        }
    }
    #[schedule(gpu)]
    {
        // One warp of a block sweeps 32 columns. All four fetch for it, and then transpose.
        for (pass, image) in [(turned, source.staged()), (output, turned.staged())] {
            pass.split(y, yo, yi, 32)
                .split(x, xo, xt, 128)
                .tail(Tail::Guard);
            pass.reorder([yi, xo, xt, yo, c]).unroll_all(yi);
            pass.gpu_blocks([yo, c]).gpu_threads([xt]);
            let sweeps = pass
                .inner(swept)
                .compute_at(pass, yo)
                .store_in(Memory::Heap);
            let row = sweeps.staged_for(pass).compute_at(pass, xo);
            row.vectorize(x, 4).unroll_all(x);

            sweeps.split(y, yo, yt, 128).tail(Tail::Guard);
            sweeps.reorder([x, yo, yt]).gpu_threads([yt]);
            sweeps.update(0).rename(c, chunk).gpu_threads([x]);
            let down = sweeps
                .update(1)
                .split(y, chunk, y, 255)
                .reorder([y, x, chunk]);
            down.gpu_threads([x]).unroll_all(y);
            deal(image.compute_at(sweeps, chunk), 128, 4);
            // So few threads must each keep many loads in flight.
            sweeps.update(2).gpu_threads([x]).unroll(y, 102);
        }
        turned.compute_root();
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

/// Sweeps down and up, and then transposes.
#[helper]
fn blur_columns(image: Stage<f32, 3>, height: i32, alpha: f32) -> Stage<f32, 3> {
    let mut swept = |x, y, c| 0.0f32;
    for (x, _, c) in swept.domain() {
        swept[(x, 0, c)] = image(x, 0, c);
    }
    for (x, _, c) in swept.domain() {
        for y in 1..height {
            swept[(x, y, c)] = (1.0 - alpha) * swept(x, y - 1, c) + alpha * image(x, y, c);
        }
    }
    for (x, _, c) in swept.domain() {
        for y in (0..height - 1).rev() {
            swept[(x, y, c)] = (1.0 - alpha) * swept(x, y + 1, c) + alpha * swept(x, y, c);
        }
    }
    |x, y, c| swept(y, x, c)
}
