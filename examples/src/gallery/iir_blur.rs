//! A first-order recursive blur of a planar image: down, up, right, and then left.
//!
//! Smith, *The Scientist and Engineer's Guide to Digital Signal Processing*, chapter 19.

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
            pass.split(y, strip, row, 8 * lanes).parallel(strip);
            pass.tile([x, row], [xo, yo], [xi, yi], [lanes, lanes]);
            pass.vectorize_all(xi).unroll_all(yi);
            let sweeps = pass.inner(swept);
            sweeps.compute_at(pass, strip).vectorize(x, lanes);
            for sweep in 0..2 {
                let update = sweeps.update(sweep).reorder([x, y]);
                update.vectorize(x, lanes).unroll_all(x);
            }
            let tile = sweeps.staged().compute_at(pass, xo);
            tile.reorder_storage([y, x, c])
                .vectorize_all(x)
                .unroll_all(y);
        }
        turned.compute_at(output, c);
    }
    output
}

/// Sweeps down and up, and then transposes.
#[helper]
fn blur_columns(image: Stage<f32, 3>, height: i32, alpha: f32) -> Stage<f32, 3> {
    let mut swept = |x, y, c| image(x, y, c);
    for (x, _, c) in swept.domain() {
        for y in 1..height {
            swept[(x, y, c)] = (1.0 - alpha) * swept(x, y - 1, c) + alpha * swept(x, y, c);
        }
    }
    for (x, _, c) in swept.domain() {
        for y in (0..height - 1).rev() {
            swept[(x, y, c)] = (1.0 - alpha) * swept(x, y + 1, c) + alpha * swept(x, y, c);
        }
    }
    |x, y, c| swept(y, x, c)
}
