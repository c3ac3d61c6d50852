//! Develops a camera's RGGB Bayer mosaic into planar RGB.
//!
//! Gunturk et al., "Demosaicking: color filter array interpolation", IEEE Signal Processing
//! Magazine 2005.

use super::gpu::in_registers;
use halide_rt::prelude::*;

/// The greatest raw sample.
pub const WHITE: i32 = 1023;
/// From the sensor's colours to the output's, in 256ths.
const MATRIX: [[i32; 3]; 3] = [[410, -115, -39], [-64, 384, -64], [-13, -141, 410]];

/// Removes hot pixels, fills in the missing colours along edges, and corrects colour and tone.
///
/// `raw` is red where both coordinates are even, and needs a margin of eight samples.
/// `tone_curve` has an entry for each value from 0 to [`WHITE`].
#[pipeline]
pub fn demosaic(
    raw: In<u16, 2>,
    tone_curve: In<u8, 1>,
    #[extent_of(output, 0)] width: i32,
    #[extent_of(output, 1)] height: i32,
) -> Out<u8, 3> {
    // Until `linear`, (x, y) counts the 2×2 quads of the mosaic.
    let (r, gr) = (site(raw, 0, 0), site(raw, 1, 0));
    let (gb, b) = (site(raw, 0, 1), site(raw, 1, 1));

    // Red less green at the red sites, and blue less green at the blue ones.
    let dr = |x, y| r(x, y) - smoother([gr(x - 1, y), gr(x, y)], [gb(x, y - 1), gb(x, y)]);
    let db = |x, y| b(x, y) - smoother([gb(x, y), gb(x + 1, y)], [gr(x, y), gr(x, y + 1)]);

    let at_r = |x, y, c| {
        let to_blue = smoother([db(x - 1, y - 1), db(x, y)], [db(x, y - 1), db(x - 1, y)]);
        develop(r(x, y) - dr(x, y), dr(x, y), to_blue, c)
    };
    let at_gr = |x, y, c| {
        let (to_red, to_blue) = (
            mean([dr(x, y), dr(x + 1, y)]),
            mean([db(x, y - 1), db(x, y)]),
        );
        develop(gr(x, y), to_red, to_blue, c)
    };
    let at_gb = |x, y, c| {
        let (to_red, to_blue) = (
            mean([dr(x, y), dr(x, y + 1)]),
            mean([db(x - 1, y), db(x, y)]),
        );
        develop(gb(x, y), to_red, to_blue, c)
    };
    let at_b = |x, y, c| {
        let to_red = smoother([dr(x, y), dr(x + 1, y + 1)], [dr(x + 1, y), dr(x, y + 1)]);
        develop(b(x, y) - db(x, y), to_red, db(x, y), c)
    };

    let linear = |x, y, c| match (x & 1 == 0, y & 1 == 0) {
        (true, true) => at_r(x >> 1, y >> 1, c),
        (false, true) => at_gr(x >> 1, y >> 1, c),
        (true, false) => at_gb(x >> 1, y >> 1, c),
        (false, false) => at_b(x >> 1, y >> 1, c),
    };
    let output = |x, y, c| tone_curve(linear(x, y, c) as i32);

    #[schedule]
    {
        let lanes = target.lanes::<i16>();
        output.bound(x, 0..width).bound(y, 0..height).bound(c, 0..3);
        output.split(y, strip, row, 64).parallel(strip);
        output.split(row, yo, yi, 2).tail(Tail::Guard);
        output.split(x, xo, xi, 2 * lanes).tail(Tail::Guard);
        output.reorder([xi, yi, c, xo, yo, strip]);
        output.vectorize_all(xi).unroll_all(yi).unroll_all(c);
        // A copy has a known size, so AVX-512 can hold it in registers and look it up there.
        if target.has("avx512bw") {
            tone_curve.staged().compute_root().vectorize(x, 2 * lanes);
        }
        for stage in [at_r, at_gr, at_gb, at_b] {
            stage.compute_at(output, xo).vectorize_all(x).unroll_all(c);
        }
        for stage in [r, gr, gb, b, dr, db] {
            stage.store_at(output, strip).compute_at(output, yo);
            stage.vectorize(x, lanes);
        }
    }
    #[schedule(gpu)]
    {
        output.bound(x, 0..width).bound(y, 0..height).bound(c, 0..3);
        // A tile that shifted inwards would no longer know which colour each sample has.
        output.split(x, xo, x, 128).tail(Tail::Guard);
        output.split(y, yo, y, 12).tail(Tail::Guard);
        output.split(x, xt, xi, 4).tail(Tail::Guard);
        output.split(y, yt, yi, 6).tail(Tail::Guard);
        output.reorder([c, xi, yi, xt, yt, xo, yo]);
        output.gpu_blocks([xo, yo]).gpu_threads([xt, yt]);
        output.vectorize_all(xi).unroll_all(yi).unroll_all(c);
        in_registers(raw.staged(), output, xt, 2);
        for stage in [r, gr, gb, b, dr, db] {
            in_registers(stage, output, xt, 1);
        }
        for stage in [at_r, at_gr, at_gb, at_b] {
            in_registers(stage.unroll_all(c), output, xt, 1);
        }
    }
    #[schedule(unaided)]
    {
        auto();
    }
    #[schedule(estimated)]
    {
        raw.estimate([2592, 1968]);
        tone_curve.estimate([1024]);
        output.estimate([2560, 1920, 3]);
        auto();
    }
    #[schedule(estimated_gpu)]
    {
        raw.estimate([2592, 1968]);
        tone_curve.estimate([1024]);
        output.estimate([2560, 1920, 3]);
        auto_gpu();
    }
    output
}

/// One sample of each quad, no brighter than its four nearest neighbours of the same colour.
#[helper]
fn site(raw: In<u16, 2>, column: i32, row: i32) -> Stage<i16, 2> {
    let sample = |x, y| raw(2 * x + column, 2 * y + row);
    |x, y| {
        let across = sample(x - 1, y).max(sample(x + 1, y));
        let down = sample(x, y - 1).max(sample(x, y + 1));
        sample(x, y).min(across.max(down)) as i16
    }
}

#[helper]
fn mean(pair: [i16; 2]) -> i16 {
    (pair[0] + pair[1] + 1) >> 1
}

/// The mean of the pair that differs less, or of the first in a tie.
#[helper]
fn smoother(first: [i16; 2], second: [i16; 2]) -> i16 {
    if first[0].abs_diff(first[1]) <= second[0].abs_diff(second[1]) {
        mean(first)
    } else {
        mean(second)
    }
}

/// Channel `c` of a pixel that is given as green and two differences, after the colour matrix.
#[helper]
fn develop(green: i16, to_red: i16, to_blue: i16, c: i32) -> u16 {
    let rgb = [green + to_red, green, green + to_blue].map(|value| value as i32);
    let mixed = MATRIX.map(|row| rgb[0] * row[0] + rgb[1] * row[1] + rgb[2] * row[2]);
    let channel = match c {
        0 => mixed[0],
        1 => mixed[1],
        _ => mixed[2],
    };
    ((channel + 128) >> 8).clamp(0, WHITE) as u16
}
