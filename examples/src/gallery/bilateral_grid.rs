//! An edge-preserving blur of a grey image, through a grid over space and intensity.
//!
//! Chen, Paris and Durand, "Real-time edge-aware image processing with the bilateral grid",
//! SIGGRAPH 2007.

use super::gpu::{in_registers, kernel};
use halide_rt::prelude::*;

/// Pixels along the side of a cell.
const CELL: i32 = 8;
/// Cells for each unit of intensity.
const BINS: i32 = 10;

/// Smooths an image with values from 0 to 1, but not across its edges.
#[pipeline(fast_math)]
pub fn bilateral_grid(source: In<f32, 2>) -> Out<f32, 2> {
    let value = source.repeat_edge();
    let nearest = |x, y| ((value(x, y) * BINS as f32).round_ties_even() as i32).clamp(0, BINS);

    // Component 0 of a cell is the sum of its pixels' values, and component 1 their number.
    let mut grid = |c, z, x, y| 0.0f32;
    for (c, _, x, y) in grid.domain() {
        for ry in -CELL / 2..CELL / 2 {
            for rx in -CELL / 2..CELL / 2 {
                let (px, py) = (x * CELL + rx, y * CELL + ry);
                grid[(c, nearest(px, py), x, y)] += if c == 0 { value(px, py) } else { 1.0 };
            }
        }
    }
    let blur_z = |c, z, x, y| binomial([-2, -1, 0, 1, 2].map(|i| grid(c, z + i, x, y)));
    let blur_x = |c, z, x, y| binomial([-2, -1, 0, 1, 2].map(|i| blur_z(c, z, x + i, y)));
    let blur_y = |c, z, x, y| binomial([-2, -1, 0, 1, 2].map(|i| blur_x(c, z, x, y + i)));

    // Interpolates along y, then along x on each side of the pixel's intensity, and then along z.
    let rows = |c, z, x, y| {
        let [above, below] = [0, 1].map(|i| blur_y(c, z, x, y.div_euclid(CELL) + i));
        lerp(above, below, fraction(y))
    };
    let depth = |x, y| source(x, y) * BINS as f32;
    let low = |x, y| (depth(x, y) as i32).clamp(0, BINS - 1);
    let bracket = |c, side, x, y| {
        let [left, right] = [0, 1].map(|i| rows(c, low(x, y) + side, x.div_euclid(CELL) + i, y));
        lerp(left, right, fraction(x))
    };
    let output = |x, y| {
        let along = depth(x, y) - low(x, y) as f32;
        let [sum, count] = [0, 1].map(|c| lerp(bracket(c, 0, x, y), bracket(c, 1, x, y), along));
        sum / count
    };

    #[schedule]
    {
        output.bound(x, 0..source.width());
        output.bound(y, 0..source.height());
        output.split(y, band, yi, CELL).tail(Tail::Guard);
        output.split_per_thread(band, strip, yo, 1).parallel(strip);
        output.split(x, xo, xi, 128).tail(Tail::Guard);
        output.vectorize(xi, 16);
        for stage in [grid, blur_z, blur_x, blur_y, rows] {
            stage.vectorize_all(c).vectorize(z, 8).unroll_all(z);
        }
        for stage in [blur_x, blur_y] {
            stage.store_at(output, strip).compute_at(output, yo);
        }
        for stage in [grid, blur_z] {
            stage.compute_at(blur_x, y).hoist_storage(output, strip);
        }
        // Successive additions go to different cells, so that none waits for the last.
        let splat = grid.update(0).split(x, xo, xi, 16);
        splat.reorder([c, xi, rx, xo, ry, y]);
        splat.vectorize_all(c).unroll_all(xi);
        for stage in [value, nearest] {
            stage.compute_at(grid, ry).hoist_storage(output, strip);
            stage.vectorize(x, 16);
        }
        rows.compute_at(output, xo);
        low.compute_at(output, xo).vectorize(x, 16);
        bracket.compute_at(output, xo).unroll(x, CELL);
        bracket.vectorize_all(c).vectorize_all(side);
    }
    #[schedule(gpu)]
    {
        // A thread fills one cell, in shared memory because a pixel's value picks its bin.
        blur_z
            .compute_root()
            .reorder([c, z, x, y])
            .unroll_all(c)
            .unroll_all(z);
        blur_z.gpu_tile([x, y], [xo, yo], [xt, yt], [32, 2]);
        grid.compute_at(blur_z, xo).store_in(Memory::GpuShared);
        grid.reorder_storage([c, x, y, z]).unroll_all(z);
        grid.update(0)
            .reorder([c, rx, ry, x, y])
            .unroll_all(rx)
            .unroll_all(ry);
        for stage in [grid, grid.update(0)] {
            stage.gpu_threads([x, y]).vectorize_all(c);
        }

        blur_y
            .compute_root()
            .reorder([x, y, z, c])
            .fuse(z, c, plane);
        kernel(blur_y, [32, 4], [1, 4]);
        blur_y.gpu_blocks([plane]);
        in_registers(blur_x, blur_y, xt, 1);
        for stage in [blur_z, blur_x, blur_y] {
            stage.reorder_storage([x, y, z, c]);
        }

        output.bound(x, 0..source.width());
        output.bound(y, 0..source.height());
        kernel(output, [32, 4], [1, CELL]);
        let cells = blur_y.staged().compute_at(output, xo).reorder([c, y, x, z]);
        cells.fuse(x, z, column).gpu_threads([column]);
        bracket
            .compute_at(output, xt)
            .unroll_all(side)
            .unroll_all(x);
        for stage in [cells, bracket] {
            stage.vectorize_all(c).unroll_all(y);
        }
    }
    #[schedule(unaided)]
    {
        auto();
    }
    #[schedule(estimated)]
    {
        source.estimate([1536, 2560]);
        output.estimate([1536, 2560]);
        auto();
    }
    #[schedule(estimated_gpu)]
    {
        source.estimate([1536, 2560]);
        output.estimate([1536, 2560]);
        auto_gpu();
    }
    output
}

#[helper]
fn binomial(window: [f32; 5]) -> f32 {
    window[0] + window[4] + (window[1] + window[3]) * 4.0 + window[2] * 6.0
}

/// How far a coordinate is across its cell.
#[helper]
fn fraction(at: i32) -> f32 {
    at.rem_euclid(CELL) as f32 / CELL as f32
}
