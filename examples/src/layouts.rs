//! Two pipelines with no schedule and so little arithmetic that any copy shows, for `bench --layouts`.

use halide_rt::prelude::*;

#[pipeline]
pub fn brighten(source: In<u8, 3>) -> Out<u8, 3> {
    |x, y, c| source(x, y, c).saturating_add(40)
}

#[pipeline]
pub fn sharpen(source: In<u8, 3>) -> Out<u8, 3> {
    let edged = source.repeat_edge();
    let at = |x, y, c| edged(x, y, c) as i16;
    let around = |x, y, c| at(x - 1, y, c) + at(x + 1, y, c) + at(x, y - 1, c) + at(x, y + 1, c);
    |x, y, c| (5 * at(x, y, c) - around(x, y, c)).clamp(0, 255) as u8
}
