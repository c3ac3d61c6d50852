//! Shows what JPEG would do to a planar RGB image: each 8×8 block's cosines are rounded and summed again.

use halide_rt::prelude::*;

/// Blocks are indexed `(column, row, block's column, block's row, channel)`.
#[helper]
fn transform(blocks: Stage<f32, 5>, matrix: Stage<f32, 2>) -> Stage<f32, 5> {
    let across = |i, j, bx, by, c| {
        let terms = (0..8).map(|k| matrix(i, k) * blocks(k, j, bx, by, c));
        terms.sum::<f32>()
    };
    |i, j, bx, by, c| {
        let terms = (0..8).map(|k| matrix(j, k) * across(i, k, bx, by, c));
        terms.sum::<f32>()
    }
}

#[pipeline]
pub fn jpeg_preview(photo: In<u8, 3>, #[default(3.0)] coarseness: f32) -> Out<u8, 3> {
    let edged = photo.repeat_edge_in((photo.range(0), photo.range(1), ..));
    let video = |x, y, c| {
        let [r, g, b] = [0, 1, 2].map(|c| edged(x, y, c) as f32);
        let luma = 0.299 * r + 0.587 * g + 0.114 * b;
        match c {
            0 => luma - 128.0,
            1 => 0.564 * (b - luma),
            _ => 0.713 * (r - luma),
        }
    };
    let blocks = |i, j, bx, by, c| video(8 * bx + i, 8 * by + j, c);
    let forward = |i, k| {
        let angle = std::f32::consts::PI * ((2 * k + 1) * i) as f32 / 16.0;
        if i == 0 {
            0.125f32.sqrt()
        } else {
            0.5 * angle.cos()
        }
    };
    let backward = |i, k| forward(k, i);
    let step = |i, j, c| 1.0 + coarseness * ((2 + i + j) * (1 + c.min(1))) as f32;
    let spectrum = transform(blocks, forward);
    let rounded = |i, j, bx, by, c| {
        (spectrum(i, j, bx, by, c) / step(i, j, c)).round_ties_even() * step(i, j, c)
    };
    let restored = transform(rounded, backward);
    let decoded = |x, y, c| restored(x & 7, y & 7, x >> 3, y >> 3, c);
    let output = |x, y, c| {
        let [luma, blue, red] = [0, 1, 2].map(|c| decoded(x, y, c));
        let tint = match c {
            0 => 1.402 * red,
            1 => -0.344 * blue - 0.714 * red,
            _ => 1.772 * blue,
        };
        (luma + tint + 128.5) as u8
    };

    #[schedule(estimated)]
    {
        photo.estimate([1920, 1080, 3]);
        output.estimate([1920, 1080, 3]);
        auto();
    }
    #[schedule(hand)]
    {
        let lanes = target.lanes::<f32>();
        for table in [forward, backward, step] {
            table.compute_root();
        }
        output
            .bound(c, 0..3)
            .align_bounds(x, 8, 0)
            .align_bounds(y, 8, 0);
        output.tile([x, y], [xo, yo], [x, y], [128, 8]);
        output.reorder([c, x, y, xo, yo]).parallel(yo);
        output.unroll_all(c).vectorize(x, lanes);
        video.compute_at(output, xo).reorder([c, x, y]);
        video.unroll_all(c).vectorize(x, lanes);
        decoded
            .compute_at(output, xo)
            .align_bounds(x, 8, 0)
            .vectorize(x, 8);
        for stage in [
            spectrum.inner(across),
            rounded,
            restored.inner(across),
            restored,
        ] {
            stage.compute_at(output, xo);
            stage.vectorize_all(i).unroll_all(j);
        }
    }
    output
}
