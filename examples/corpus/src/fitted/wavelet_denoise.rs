//! Shrinks the small coefficients of an undecimated wavelet transform of a planar image.

use halide_rt::prelude::*;

/// How much of white noise each scale holds.
const NOISE: [f32; 4] = [0.8, 0.27, 0.12, 0.06];

#[helper]
fn smooth(f: Stage<f32, 3>, gap: i32) -> Stage<f32, 3> {
    let down = |x, y, c| f(x, y - gap, c) + 2.0 * f(x, y, c) + f(x, y + gap, c);
    |x, y, c| (down(x - gap, y, c) + 2.0 * down(x, y, c) + down(x + gap, y, c)) / 16.0
}

#[pipeline]
pub fn wavelet_denoise(noisy: In<f32, 3>, #[default(0.05)] threshold: f32) -> Out<f32, 3> {
    let edged = noisy.mirror_interior_in((noisy.range(0), noisy.range(1), ..));
    // A square root makes the noise of photons the same at every brightness.
    let mut scales = vec![|x, y, c| edged(x, y, c).max(0.0).sqrt()];
    for level in 0..NOISE.len() {
        scales.push(smooth(scales[level], 1 << level));
    }
    let output = |x, y, c| {
        let mut sum = scales[NOISE.len()](x, y, c);
        for level in 0..NOISE.len() {
            let detail = scales[level](x, y, c) - scales[level + 1](x, y, c);
            sum += (detail.abs() - threshold * NOISE[level])
                .max(0.0)
                .copysign(detail);
        }
        sum * sum
    };

    #[schedule(estimated)]
    {
        noisy.estimate([1920, 1080, 3]);
        output.estimate([1920, 1080, 3]);
        auto();
    }
    #[schedule(hand)]
    {
        let lanes = target.lanes::<f32>();
        output.split(x, half, x, 960).split(y, strip, row, 135);
        output
            .reorder([x, row, half, strip, c])
            .fuse(half, strip, tile);
        output
            .fuse(tile, c, task)
            .parallel(task)
            .vectorize(x, lanes);
        for stage in &scales {
            stage.store_at(output, task).compute_at(output, row);
            stage.vectorize(x, lanes);
        }
        for stage in &scales[1..] {
            let rows = stage.inner(down).store_at(output, task);
            rows.compute_at(output, row).vectorize(x, lanes);
        }
    }
    output
}
