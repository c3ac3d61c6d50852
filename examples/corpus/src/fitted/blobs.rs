//! Marks the maxima of a difference of Gaussians over space and scale, as Lowe's detector does.

use halide_rt::prelude::*;

const SCALES: usize = 5;
const TAPS: [f32; 7] = [0.03, 0.105, 0.222, 0.286, 0.222, 0.105, 0.03];

#[helper]
fn blur(f: Stage<f32, 2>) -> Stage<f32, 2> {
    let down = |x, y| {
        TAPS.iter()
            .zip(-3..=3)
            .map(|(w, i)| w * f(x, y + i))
            .sum::<f32>()
    };
    |x, y| {
        TAPS.iter()
            .zip(-3..=3)
            .map(|(w, i)| w * down(x + i, y))
            .sum::<f32>()
    }
}

#[helper]
fn greatest_near(f: Stage<f32, 2>) -> Stage<f32, 2> {
    let upright = |x, y| f(x, y - 1).max(f(x, y)).max(f(x, y + 1));
    |x, y| upright(x - 1, y).max(upright(x, y)).max(upright(x + 1, y))
}

/// Each pixel of the result has a bit for each scale at which it is a maximum.
#[pipeline]
pub fn blobs(grey: In<u8, 2>, #[default(2.0)] contrast: f32) -> Out<u8, 2> {
    let edged = grey.repeat_edge();
    let mut blurred = vec![|x, y| edged(x, y) as f32];
    let (mut bands, mut peaks) = (Vec::new(), Vec::new());
    for scale in 0..SCALES - 1 {
        let (fine, coarse) = (blurred[scale], blur(blurred[scale]));
        let band = |x, y| (fine(x, y) - coarse(x, y)) * (scale * scale + 1) as f32;
        blurred.push(coarse);
        bands.push(band);
        peaks.push(greatest_near(band));
    }
    let output = |x, y| {
        let mut marks = 0;
        for scale in 1..SCALES - 2 {
            let rival = peaks[scale - 1](x, y)
                .max(peaks[scale](x, y))
                .max(peaks[scale + 1](x, y));
            marks |= u8::from(bands[scale](x, y) >= rival.max(contrast)) << scale;
        }
        marks
    };

    #[schedule(estimated)]
    {
        grey.estimate([1920, 1080]);
        output.estimate([1920, 1080]);
        auto();
    }
    #[schedule(hand)]
    {
        let lanes = target.lanes::<f32>();
        output.split(x, half, x, 960).split(y, strip, row, 135);
        output
            .reorder([x, row, half, strip])
            .fuse(half, strip, task);
        output.parallel(task).vectorize(x, 2 * lanes);
        let mut stored = vec![blurred[0]];
        for scale in 0..SCALES - 1 {
            let coarse = blurred[scale + 1];
            stored.extend([
                coarse,
                coarse.inner(down),
                bands[scale],
                peaks[scale].inner(upright),
            ]);
        }
        for stage in stored {
            stage.store_at(output, task).compute_at(output, row);
            stage.vectorize(x, 2 * lanes);
        }
    }
    output
}
