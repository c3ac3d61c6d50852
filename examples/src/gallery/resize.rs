//! Resizes interleaved 8-bit RGB with a three-lobed Lanczos filter, in fixed point.
//!
//! Turkowski, "Filters for common resampling tasks", Graphics Gems, 1990.

use halide_rt::prelude::*;
use std::f32::consts::PI;

const LOBES: f32 = 3.0;

/// Stretches the whole source over the whole output. Both start at the origin, and their rows
/// are plain bytes: channel `c` of pixel `x` is at `3 * x + c`.
#[pipeline]
pub fn resize(
    source: In<u8, 2>,
    #[extent_of(output, 0)] bytes: i32,
    #[extent_of(output, 1)] height: i32,
) -> Out<u8, 2> {
    assert!(
        source.width() % 3 == 0 && bytes % 3 == 0,
        "a row must hold whole pixels"
    );
    let (rows, first_row, row_weight) = filter(source.height(), height);
    let (columns, first_column, column_weight) = filter(source.width() / 3, bytes / 3);

    // Samples have 7 bits after the point.
    let down = |x, y| {
        let tap = |k| weigh((source(x, first_row(y) + k) as i16) << 7, row_weight(k, y));
        (0..rows).map(tap).sum::<i16>().clamp(0, 255 << 6) << 1
    };
    let across = |x, y| {
        let (pixel, c) = (x.div_euclid(3), x.rem_euclid(3));
        let tap = |k| {
            weigh(
                down(3 * (first_column(pixel) + k) + c, y),
                column_weight(k, pixel),
            )
        };
        (((0..columns).map(tap).sum::<i16>() + 32) >> 6).clamp(0, 255) as u8
    };
    let output = |x, y| across(x, y);

    #[schedule]
    {
        // The second pass runs on turned tiles, so that its lanes share their weights too.
        let lanes = target.lanes::<i16>();
        for table in [first_row, row_weight, first_column, column_weight] {
            table.compute_root();
        }
        output.split(y, strip, row, lanes).parallel(strip);
        output.vectorize(x, 16);
        across
            .compute_at(output, strip)
            .reorder([y, x])
            .vectorize(y, lanes);
        down.compute_at(output, strip).vectorize(x, 2 * lanes);
        let turned = down
            .staged()
            .compute_at(output, strip)
            .reorder_storage([y, x]);
        turned.tile([x, y], [xo, yo], [xi, yi], [8, 8]);
        turned.vectorize_all(xi).unroll_all(yi);
    }
    output
}

/// For each of `to` new samples along an axis of `from` old ones: how many it mixes, the first of
/// them, and their weights, which have 14 bits after the point.
#[helper]
fn filter(from: i32, to: i32) -> (i32, Stage<i32, 1>, Stage<i16, 2>) {
    let scale = from as f64 / to as f64;
    let stretch = scale.max(1.0) as f32;
    let taps = ((2.0 * LOBES * stretch).ceil() as i32).clamp(1, from.max(1));
    let centre = |x| (x as f64 + 0.5) * scale - 0.5;
    let first = |x| ((centre(x) - (LOBES * stretch) as f64).ceil() as i32).clamp(0, from - taps);
    let height = |k, x| lanczos(((first(x) + k) as f64 - centre(x)) as f32 / stretch);
    let area = |x| (0..taps).map(|k| height(k, x)).sum::<f32>();
    let weight = |k, x| (height(k, x) / area(x) * 16384.0).round() as i16;
    (taps, first, weight)
}

#[helper]
fn lanczos(distance: f32) -> f32 {
    let angle = (PI * distance).abs().max(1e-6);
    if angle < PI * LOBES {
        LOBES * angle.sin() * (angle / LOBES).sin() / (angle * angle)
    } else {
        0.0
    }
}

/// The rounded product, which has 6 bits after the point.
#[helper]
fn weigh(sample: i16, weight: i16) -> i16 {
    ((sample as i32 * weight as i32 + (1 << 14)) >> 15) as i16
}
