//! A chain of 32 stencils, which pits locality against recomputation.
//!
//! Ragan-Kelley et al., "Halide", PLDI 2013.

use super::gpu::{in_registers, kernel};
use halide_rt::prelude::*;

const STAGES: usize = 32;
/// How many stages slide down a strip together.
const STAGES_PER_PASS: usize = 16;

/// Applies a 5×5 stencil 32 times in wrapping arithmetic. Only the source's edges repeat.
#[pipeline]
pub fn stencil_chain(source: In<u16, 2>) -> Out<u16, 2> {
    let mut stages = vec![source.repeat_edge()];
    for index in 0..STAGES {
        stages.push(stencil(stages[index]));
    }
    let output = stages[STAGES];

    #[schedule]
    {
        let rows = if target.has("avx512f") { 4 } else { 1 };
        stages[STAGES_PER_PASS].compute_root();
        for pass in 1..=STAGES / STAGES_PER_PASS {
            let last = stages[pass * STAGES_PER_PASS];
            last.split_per_thread(y, strip, row, 1).parallel(strip);
            last.tile([x, row], [xo, yo], [xi, yi], [32, rows]);
            last.vectorize_all(xi).unroll_all(yi);
            let first = if pass == 1 { 0 } else { STAGES_PER_PASS + 1 };
            for index in first..pass * STAGES_PER_PASS {
                let stage = stages[index];
                stage.store_at(last, strip).compute_at(last, yo);
                stage.align_storage(x, 32);
                stage.tile([x, y], [xo, yo], [xi, yi], [32, rows]);
                stage.vectorize_all(xi).unroll_all(yi);
            }
        }
    }
    #[schedule(gpu)]
    {
        kernel(stages[0], [32, 8], [4, 2]);
        for index in 0..STAGES {
            let (before, after) = (stages[index].compute_root(), stages[index + 1]);
            kernel(after, [16, 8], [4, 4]);
            in_registers(before.staged(), after, xt, 4);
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

/// The weights are 1 to 25, in reading order.
#[helper]
fn stencil(before: Stage<u16, 2>) -> Stage<u16, 2> {
    |x, y| {
        let mut total = 0;
        for dy in -2..=2 {
            for dx in -2..=2 {
                total += before(x + dx, y + dy) * (13 + 5 * dy + dx) as u16;
            }
        }
        total
    }
}
