//! Non-local means denoising of a planar RGB image.
//!
//! Buades, Coll and Morel, "A non-local algorithm for image denoising", CVPR 2005.

use super::colour::extend;
use halide_rt::prelude::*;

/// How far a patch reaches from its centre.
const PATCH: i32 = 3;
/// How far away similar patches are looked for.
const SEARCH: i32 = 3;
const SAMPLES_PER_PATCH: i32 = 3 * (2 * PATCH + 1) * (2 * PATCH + 1);

/// Averages each pixel with the neighbours whose surroundings differ by about `sigma` or less.
#[pipeline(fast_math)]
pub fn nl_means(source: In<f32, 3>, sigma: f32) -> Out<f32, 3> {
    let extended = extend(source);
    let rgb = |x, y, c| extended(x, y, c);
    let squared = |x, y, dx, dy| {
        let [r, g, b] = [0, 1, 2].map(|c| rgb(x, y, c) - rgb(x + dx, y + dy, c));
        r * r + g * g + b * b
    };
    let column = |x, y, dx, dy| {
        (-PATCH..=PATCH)
            .map(|i| squared(x, y + i, dx, dy))
            .sum::<f32>()
    };
    let falloff = -1.0 / (SAMPLES_PER_PATCH as f32 * sigma * sigma);
    let weight = |x, y, dx, dy| {
        let distance: f32 = (-PATCH..=PATCH).map(|i| column(x + i, y, dx, dy)).sum();
        fast_exp(distance * falloff)
    };

    // Channel 3 is the sum of the weights.
    let mut total = |x, y, c| 0.0f32;
    for (x, y, c) in total.domain() {
        for ry in -SEARCH..=SEARCH {
            for rx in -SEARCH..=SEARCH {
                let neighbour = match c {
                    0 => rgb(x + rx, y + ry, 0),
                    1 => rgb(x + rx, y + ry, 1),
                    2 => rgb(x + rx, y + ry, 2),
                    _ => 1.0,
                };
                total[(x, y, c)] += weight(x, y, rx, ry) * neighbour;
            }
        }
    }
    let output = |x, y, c| total(x, y, c) / total(x, y, 3);

    #[schedule]
    {
        let lanes = target.lanes::<f32>();
        output.bound(c, 0..3);
        output.tile([x, y], [xo, yo], [xi, yi], [256, 16]);
        output.reorder([xi, c, yi, xo, yo]).parallel(yo);
        output.vectorize(xi, lanes);
        rgb.compute_at(output, xo).align_storage(x, lanes);
        rgb.vectorize(x, lanes);
        total.compute_at(output, xo).reorder_storage([x, c, y]);
        total.vectorize(x, lanes);
        let sweep = total.update(0).split(x, xo, xi, lanes);
        sweep.reorder([xi, c, rx, xo, y, ry]);
        sweep.vectorize_all(xi).unroll_all(c).unroll_all(rx);
        weight.compute_at(total, xo).vectorize_all(x).unroll_all(dx);
        column.compute_at(total, ry).align_storage(x, lanes);
        column.tile([x, y], [xo, yo], [xi, yi], [lanes, 16]);
        column.tail(Tail::RoundUp).reorder([xi, yi, dx, xo, yo]);
        column.vectorize_all(xi).unroll_all(yi);
        squared
            .compute_at(column, dx)
            .vectorize_all(x)
            .unroll_all(y);
    }
    output
}
