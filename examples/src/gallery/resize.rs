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
        for first in [first_row, first_column] {
            first.compute_root();
        }
        for weight in [row_weight, column_weight] {
            weight
                .compute_root()
                .split(x, xo, xi, 16)
                .reorder([xi, k, xo])
                .vectorize_all(xi);
            for part in [weight.inner(lobe), weight.inner(area)] {
                part.compute_at(weight, xo).vectorize_all(x);
            }
        }
        output.split(y, strip, row, lanes).parallel(strip);
        output.tile([x, row], [xo, yo], [xi, yi], [16, 16]);
        output.vectorize_all(xi).unroll_all(yi);
        across.compute_at(output, strip).reorder_storage([y, x]);
        across.reorder([y, x]).vectorize(y, lanes).unroll(x, 3);
        let turned = down.staged().compute_at(output, strip);
        turned.reorder_storage([y, x]).bound(x, 0..source.width());
        // A strip's rows mix nearly the same source rows, of which a narrow block stays in the cache.
        turned.split(x, block, x, 1024).prefetch(source, block, 1);
        turned.tile([x, y], [xo, yo], [xi, yi], [16, 16]);
        turned.reorder([xi, yi, yo, xo, block]);
        turned.vectorize_all(xi).unroll_all(yi);
        down.compute_at(turned, block).vectorize(x, 8 * lanes);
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
    let lobe = |x, k| lanczos(((first(x) + k) as f64 - centre(x)) as f32 / stretch);
    let area = |x| (0..taps).map(|k| lobe(x, k)).sum::<f32>();
    let weight = |k, x| (lobe(x, k) / area(x) * 16384.0).round() as i16;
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
