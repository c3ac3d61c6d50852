//! Changes the detail and the contrast of a planar RGB image separately, without halos.
//!
//! Luma is remapped about each of a few reference intensities, and each result gets a Laplacian
//! pyramid. A coefficient of the output mixes the two whose references bracket the luma there.
//!
//! Aubry et al., "Fast local Laplacian filters", ACM Transactions on Graphics 2014.

use super::colour::extend;
use super::gpu::{in_registers, kernel};
use halide_rt::prelude::*;

/// The coarsest level of the pyramids.
const TOP: usize = 7;
/// The reference intensities are `0..=STEPS`, over `STEPS`.
const STEPS: i32 = 7;
/// The remapping table ignores this many low bits of luma.
const TABLE_SHIFT: u32 = 6;

/// A `detail` of 0 and a `contrast` of 1 change nothing.
#[pipeline(fast_math)]
pub fn local_laplacian(source: In<u16, 3>, detail: f32, contrast: f32) -> Out<u16, 3> {
    let rgb = extend(source);
    let luma = |x, y| {
        let [red, green, blue] = [0, 1, 2].map(|c| rgb(x, y, c) as u32);
        ((77 * red + 150 * green + 29 * blue + 128) >> 8) as u16
    };
    let grey = |x, y| luma(x, y) as f32 / 65535.0;
    let table = |k, x| {
        let offset = x as f32 / (65535 >> TABLE_SHIFT) as f32 - k as f32 / STEPS as f32;
        let bell = (offset * offset * (-0.5 * (STEPS * STEPS) as f32)).exp();
        offset * (contrast - 1.0 + detail * bell)
    };
    let remapped = |k, x, y| grey(x, y) + table(k, (luma(x, y) >> TABLE_SHIFT) as i32);

    // The Gaussian pyramids of luma and of its remappings, and the Laplacian one of the latter.
    let mut guides = vec![grey];
    let mut stacks = vec![remapped];
    let mut bands = Vec::new();
    for level in 0..TOP {
        guides.push(halve(guides[level]));
        stacks.push(halve_stack(stacks[level]));
        bands.push(band(stacks[level], stacks[level + 1]));
    }

    // Level `l` of the collapsed pyramid is at `TOP - l`.
    let mut collapsed = vec![blend(stacks[TOP], guides[TOP])];
    for level in (0..TOP).rev() {
        let coarse = double(collapsed[TOP - level - 1]);
        let fine = blend(bands[level], guides[level]);
        let both = |x, y| coarse(x, y) + fine(x, y);
        collapsed.push(both);
    }
    let gain = |x, y| (collapsed[TOP](x, y) + 1.0 / 128.0) / (grey(x, y) + 1.0 / 128.0);
    let output = |x, y, c| (source(x, y, c) as f32 * gain(x, y)) as u16;

    #[schedule]
    {
        table.compute_root().vectorize_all(k);
        luma.compute_root().parallel(y).vectorize(x, 32);
        for level in 1..=TOP {
            let stack = stacks[level].compute_root().vectorize_all(k);
            guides[level].compute_root();
            if level < 5 {
                stack.split(x, xo, xi, 64).parallel(y).unroll(xi, 2);
                let rows = stack.inner(short).compute_at(stack, xo);
                rows.vectorize_all(k).unroll(x, 2);
                guides[level].parallel(y).vectorize(x, 16);
            }
        }
        // The largest stack far exceeds the cache, and converts its luma a vector at a time.
        stacks[1].stream_stores();
        let own_grey = grey.clone_for(remapped.clone_for(stacks[1].inner(short)));
        own_grey.compute_at(stacks[1], xo).vectorize(x, 16);

        output.bound(x, 0..source.width()).bound(c, 0..3);
        output.split(y, strip, row, 80);
        output.split(x, xo, xi, 32).tail(Tail::Guard);
        output.reorder([xi, c, xo, row, strip]).parallel(strip);
        output.vectorize_all(xi).unroll_all(c);
        gain.compute_at(output, xo).vectorize_all(x);
        // The two finest levels collapse together, so that they read the largest stack once.
        let half = collapsed[TOP - 1].vectorize(x, 32);
        half.store_at(output, strip).compute_at(output, row);
        bands[0].compute_at(output, xo);
        for level in 0..4 {
            let plane = collapsed[TOP - level];
            let rows = bands[level].inner(wide).vectorize_all(k).unroll(x, 2);
            bands[level].vectorize_all(k).unroll(x, 4);
            if level > 0 {
                bands[level].compute_at(plane, x);
            }
            if level < 2 {
                rows.store_at(output, strip).compute_at(output, row);
            } else {
                plane.compute_root().split(y, strip, row, 16);
                plane.parallel(strip).vectorize(x, 32);
                rows.store_at(plane, strip).compute_at(plane, row);
            }
        }
        for level in 4..=TOP {
            collapsed[TOP - level].compute_root();
        }
    }
    #[schedule(gpu)]
    {
        table
            .compute_root()
            .split(x, xo, xt, 16)
            .gpu_blocks([xo])
            .gpu_threads([k, xt]);
        kernel(luma.compute_root(), [32, 8], [4, 2]);
        for level in 1..=TOP {
            // Two threads share a point, each with a vector of four intensities.
            let each = if level < 3 { 2 } else { 1 };
            let block = if level < 4 { [16, 4 * each] } else { [4, 8] };
            let stack = stacks[level].compute_root();
            stack
                .tile([x, y], [xo, yo], [xt, y], block)
                .gpu_blocks([xo, yo]);
            stack
                .split(y, yt, yi, each)
                .split(k, kt, k, 4)
                .reorder([k, yi, kt, xt, yt]);
            stack
                .gpu_threads([kt, xt, yt])
                .vectorize_all(k)
                .unroll_all(yi);
            kernel(guides[level].compute_root(), block, [1, 1]);
            guides[level].compute_with(stack, xo);

            // The coarse levels are too small to be worth a launch each.
            let plane = collapsed[TOP - level];
            if level < 4 {
                kernel(plane.compute_root(), [32, 4], [1, each]);
            } else {
                plane.compute_at(collapsed[TOP - 3], xo).fuse(x, y, point);
                plane.split(point, step, thread, 128).tail(Tail::Guard);
                plane.reorder([step, thread]).gpu_threads([thread]);
            }
        }
        output.bound(x, 0..source.width());
        output.bound(y, 0..source.height());
        output.bound(c, 0..3).reorder([c, x, y]).unroll_all(c);
        kernel(output, [32, 4], [2, 2]);
        in_registers(gain, output, xt, 1);
    }
    #[schedule(unaided)]
    {
        auto();
    }
    #[schedule(estimated)]
    {
        source.estimate([1536, 2560, 3]);
        output.estimate([1536, 2560, 3]);
        auto();
    }
    #[schedule(estimated_gpu)]
    {
        source.estimate([1536, 2560, 3]);
        output.estimate([1536, 2560, 3]);
        auto_gpu();
    }
    output
}

/// Filters by [1 3 3 1] / 8 and keeps every other sample, along y and then x.
#[helper]
fn halve(image: Stage<f32, 2>) -> Stage<f32, 2> {
    let short = |x, y| filter([-1, 0, 1, 2].map(|i| image(x, 2 * y + i)));
    |x, y| filter([-1, 0, 1, 2].map(|i| short(2 * x + i, y))) / 64.0
}

/// [`halve`] for each reference intensity.
#[helper]
fn halve_stack(stack: Stage<f32, 3>) -> Stage<f32, 3> {
    let short = |k, x, y| filter([-1, 0, 1, 2].map(|i| stack(k, x, 2 * y + i)));
    |k, x, y| filter([-1, 0, 1, 2].map(|i| short(k, 2 * x + i, y))) / 64.0
}

#[helper]
fn filter(window: [f32; 4]) -> f32 {
    window[0] + window[3] + (window[1] + window[2]) * 3.0
}

/// Interpolates linearly, along x and then y.
#[helper]
fn double(image: Stage<f32, 2>) -> Stage<f32, 2> {
    let wide = |x, y| between([-1, 1].map(|i| image((x + i) >> 1, y)), x);
    |x, y| between([-1, 1].map(|i| wide(x, (y + i) >> 1)), y)
}

/// What `fine` has that `coarse`, doubled, lacks.
#[helper]
fn band(fine: Stage<f32, 3>, coarse: Stage<f32, 3>) -> Stage<f32, 3> {
    let wide = |k, x, y| between([-1, 1].map(|i| coarse(k, (x + i) >> 1, y)), x);
    |k, x, y| fine(k, x, y) - between([-1, 1].map(|i| wide(k, x, (y + i) >> 1)), y)
}

/// The value at a fine coordinate, from the coarse samples on each side of it.
#[helper]
fn between(samples: [f32; 2], at: i32) -> f32 {
    lerp(samples[0], samples[1], 0.75 - (at & 1) as f32 * 0.5)
}

/// Interpolates `stack` between the two reference intensities that bracket `guide`.
#[helper]
fn blend(stack: Stage<f32, 3>, guide: Stage<f32, 2>) -> Stage<f32, 2> {
    |x, y| {
        let position = guide(x, y) * STEPS as f32;
        let low = (position as i32).clamp(0, STEPS - 1);
        lerp(
            stack(low, x, y),
            stack(low + 1, x, y),
            position - low as f32,
        )
    }
}
