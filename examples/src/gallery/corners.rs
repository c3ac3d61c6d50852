//! A list of an image's corners: the peaks of its Harris response.

use halide_rt::prelude::*;

/// The points whose response is above `threshold` and above that of their eight neighbours, in
/// reading order. Of two equal neighbours, the first is listed.
#[pipeline]
pub fn corners(source: In<u8, 2>, #[default(1e8)] threshold: f32) -> Vec<[i32; 2]> {
    let src = source.repeat_edge();
    let dx = |x, y| src(x + 1, y) as f32 - src(x - 1, y) as f32;
    let dy = |x, y| src(x, y + 1) as f32 - src(x, y - 1) as f32;
    let (xx, xy, yy) = (moment(dx, dx), moment(dx, dy), moment(dy, dy));
    let response = |x, y| {
        let trace = xx(x, y) + yy(x, y);
        xx(x, y) * yy(x, y) - xy(x, y) * xy(x, y) - 0.04 * trace * trace
    };
    let row = |x, y| {
        response(x - 1, y)
            .max(response(x, y))
            .max(response(x + 1, y))
    };
    let is_corner = |x, y| {
        let earlier = row(x, y - 1).max(response(x - 1, y)).max(threshold);
        let later = row(x, y + 1).max(response(x + 1, y));
        (response(x, y) > earlier) & (response(x, y) >= later)
    };
    source
        .range(1)
        .flat_map(|y| source.range(0).map(move |x| [x, y]))
        .filter(|&[x, y]| is_corner(x, y))
        .collect()
}

/// The sum of `a * b` over each 3×3 window.
#[helper]
fn moment(a: Stage<f32, 2>, b: Stage<f32, 2>) -> Stage<f32, 2> {
    let column = |x, y| (-1..=1).map(|j| a(x, y + j) * b(x, y + j)).sum::<f32>();
    |x, y| (-1..=1).map(|i| column(x + i, y)).sum()
}
