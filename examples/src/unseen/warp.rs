//! A rotation and a scaling about the origin, with bilinear sampling.

use halide_rt::prelude::*;

#[pipeline(fast_math)]
pub fn warp(source: In<f32, 3>, cos: f32, sin: f32) -> Out<f32, 3> {
    let edged = source.repeat_edge();
    let u = |x, y| cos * x as f32 + sin * y as f32;
    let v = |x, y| cos * y as f32 - sin * x as f32;
    let output = |x, y, c| {
        let (left, top) = (u(x, y).floor(), v(x, y).floor());
        let (i, j) = (left as i32, top as i32);
        let (across, down) = (u(x, y) - left, v(x, y) - top);
        let upper = edged(i, j, c) + across * (edged(i + 1, j, c) - edged(i, j, c));
        let lower = edged(i, j + 1, c) + across * (edged(i + 1, j + 1, c) - edged(i, j + 1, c));
        upper + down * (lower - upper)
    };

    #[schedule]
    {
        source.estimate([1920, 1080, 3]);
        output.estimate([1920, 1080, 3]);
        auto();
    }
    #[schedule(hand)]
    {
        output
            .bound(c, 0..3)
            .tile([x, y], [xo, yo], [xi, yi], [256, 16]);
        output.reorder([c, xi, yi, xo, yo]).parallel(yo);
        output.vectorize(xi, target.lanes::<f32>()).unroll_all(c);
    }
    #[schedule(tuned)]
    {
        source.estimate([1920, 1080, 3]);
        output.estimate([1920, 1080, 3]).split(y, y_strip, y, 96);
        output
            .split(x, x_column, x, 512)
            .split(x, xo, xi, 4)
            .split(c, co, ci, 3);
        output
            .split(y, yo, yi, 4)
            .reorder([xi, ci, yi, xo, co, yo, y_strip, x_column]);
        output.vectorize_all(xi).unroll_all(ci).unroll_all(yi);
        output.fuse(y_strip, x_column, task).parallel(task);
        v.compute_at(output, xo)
            .split(x, xo, xi, 8)
            .split(y, yo, yi, 4);
        v.reorder([xi, yi, xo, yo]).vectorize_all(xi).unroll_all(yi);
    }
    output
}
