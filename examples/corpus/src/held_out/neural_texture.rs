//! Decodes a channel-first texture from two coarse grids of codes, with a small network at each pixel.

use halide_rt::prelude::*;

const CODES: i32 = 8;
const HIDDEN: i32 = 24;

/// Blends the four codes around a pixel, in a grid with a cell for every `cell` pixels.
#[helper]
fn sample(grid: In<u8, 3>, cell: i32) -> Stage<f32, 3> {
    let edged = grid.repeat_edge_in((.., grid.range(1), grid.range(2)));
    let upright = |c, i, y| {
        let (j, down) = (y.div_euclid(cell), y.rem_euclid(cell) as f32 / cell as f32);
        lerp(edged(c, i, j) as f32, edged(c, i, j + 1) as f32, down) / 255.0
    };
    |c, x, y| {
        let (i, across) = (x.div_euclid(cell), x.rem_euclid(cell) as f32 / cell as f32);
        lerp(upright(c, i, y), upright(c, i + 1, y), across)
    }
}

/// Weights are indexed `(output, input)`, and their last row is the bias.
#[helper]
fn layer(input: Stage<f32, 3>, weights: In<f32, 2>, inputs: i32) -> Stage<f32, 3> {
    let mut total = |c, x, y| weights(c, inputs);
    for (c, x, y) in total.domain() {
        for k in 0..inputs {
            total[(c, x, y)] += weights(c, k) * input(k, x, y);
        }
    }
    total
}

#[pipeline(fast_math)]
pub fn neural_texture(
    fine: In<u8, 3>,
    coarse: In<u8, 3>,
    first_weights: In<f32, 2>,
    second_weights: In<f32, 2>,
    last_weights: In<f32, 2>,
    #[default(0.001)] exposure: f32,
) -> Out<f32, 3> {
    let (detail, broad) = (sample(fine, 4), sample(coarse, 16));
    let codes = |c, x, y| {
        if c < CODES {
            detail(c.min(CODES - 1), x, y)
        } else {
            broad((c - CODES).max(0), x, y)
        }
    };
    let first = layer(codes, first_weights, 2 * CODES);
    let early = |c, x, y| first(c, x, y).max(0.0);
    let second = layer(early, second_weights, HIDDEN);
    let late = |c, x, y| second(c, x, y).max(0.0);
    let last = layer(late, last_weights, HIDDEN);
    let output = |c, x, y| 1.0 / (1.0 + fast_exp(-exposure * last(c, x, y)));

    #[schedule(estimated)]
    {
        fine.estimate([8, 128, 128]);
        coarse.estimate([8, 32, 32]);
        first_weights.estimate([24, 17]);
        second_weights.estimate([24, 25]);
        last_weights.estimate([3, 25]);
        output.estimate([3, 512, 512]);
        auto();
    }
    #[schedule(hand)]
    {
        let lanes = target.lanes::<f32>();
        let vectors = if target.has("avx512f") { 4 } else { 2 };
        output.interleaved(0, 3).bound(c, 0..3);
        output.split(y, strip, row, 16).parallel(strip);
        output.split(x, run, x, vectors * lanes);
        output.unroll_all(c).vectorize(x, lanes);
        // Each lane is a pixel, so every stage is kept as planes.
        for grid in [detail, broad] {
            let rows = grid.inner(upright).compute_at(output, row);
            rows.reorder_storage([i, c, y]).vectorize(c, CODES);
        }
        for (grid, cell) in [(detail, 4), (broad, 16)] {
            grid.compute_at(output, row)
                .reorder_storage([x, c, y])
                .reorder([x, c]);
            grid.align_bounds(x, cell, 0).vectorize(x, 16);
        }
        codes
            .compute_at(output, run)
            .reorder_storage([x, c, y])
            .reorder([x, c]);
        codes.vectorize(x, lanes).unroll_all(c);
        for (sums, result) in [(first, early), (second, late)] {
            result.compute_at(output, run).reorder_storage([x, c, y]);
            result.split(c, group, c, 6).reorder([x, c, group]);
            result.vectorize(x, lanes).unroll_all(x).unroll_all(c);
            sums.compute_at(result, group);
        }
        last.compute_at(output, run);
        for sums in [first, second, last] {
            sums.reorder_storage([x, c, y]).reorder([x, c]);
            sums.update(0).reorder([x, c, k]);
            for stage in [sums, sums.update(0)] {
                stage.vectorize(x, lanes).unroll_all(x).unroll_all(c);
            }
        }
    }
    output
}
