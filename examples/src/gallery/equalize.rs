//! Histogram equalisation of the luma of a planar RGB image.
//!
//! Gonzalez and Woods, *Digital Image Processing*, chapter 3.

use super::gpu::{in_registers, kernel};
use halide_rt::prelude::*;

/// Moves each pixel's luma to 255 times its cumulative frequency, and keeps its chroma.
#[pipeline]
pub fn equalize(source: In<u8, 3>) -> Out<u8, 3> {
    let luma = |x, y| {
        let [red, green, blue] = [0, 1, 2].map(|c| source(x, y, c) as u16);
        ((77 * red + 150 * green + 29 * blue + 128) >> 8) as u8
    };
    let mut counts = |level| 0u32;
    for y in source.range(1) {
        for x in source.range(0) {
            counts[luma(x, y) as i32] += 1;
        }
    }
    let mut cumulative = |level| 0u32;
    for level in cumulative.domain() {
        for other in 0..256 {
            cumulative[level] += if other <= level { counts(other) } else { 0 };
        }
    }
    let pixels = source.width() as u64 * source.height() as u64;
    let table = |level| (cumulative(level) as u64 * 255 / pixels) as i16 - level as i16;
    let change = |x, y| table(luma(x, y) as i32);
    let output = |x, y, c| (source(x, y, c) as i16 + change(x, y)).clamp(0, 255) as u8;

    #[schedule]
    {
        let lanes = target.lanes::<u8>();
        let strips = counts.update(0).split(y, yo, yi, 160);
        let partial = strips.rfactor(yo, strip);
        partial.compute_root().vectorize(level, 16);
        // Short runs let the processor count one while it computes the luma of the next.
        let counting = partial.update(0).parallel(strip);
        counting.split(x, run, xi, 256).unroll_all(xi);
        let levels = luma.clone_for(partial).compute_at(partial, run);
        levels.vectorize(x, lanes);
        for stage in [counts, cumulative] {
            stage.compute_root().vectorize(level, 16);
            stage.update(0).vectorize(level, 16);
        }
        table.compute_root();

        output.bound(c, 0..3);
        output.tile([x, y], [xo, yo], [xi, yi], [lanes, 32]);
        output.reorder([xi, c, xo, yi, yo]).parallel(yo);
        output.vectorize_all(xi).unroll_all(c);
        let indices = luma.clone_for(change).compute_at(output, yi);
        indices.vectorize(x, lanes);
    }
    #[schedule(gpu)]
    {
        // Each block counts a strip in shared memory, and then adds that to the total.
        let partial = counts.update(0).split(y, yo, yi, 5).rfactor(yo, strip);
        partial.compute_at(counts, yo).gpu_threads([level]);
        let counting = partial
            .update(0)
            .atomic()
            .split(x, xo, xi, 512)
            .split(xi, xt, xi, 8);
        counting
            .reorder([xi, xo, xt, yi])
            .gpu_threads([xt, yi])
            .unroll_all(xi);
        in_registers(luma.clone_for(partial), partial, xo, 8);
        counts
            .compute_root()
            .gpu_tile([level], [block], [thread], [256]);
        let merging = counts.update(0).atomic().reorder([level, yo]);
        merging.gpu_blocks([yo]).gpu_threads([level]);

        // Large blocks make their own tables, which is quicker than another launch.
        output.bound(c, 0..3).reorder([c, x, y]).unroll_all(c);
        kernel(output, [64, 8], [8, 8]);
        for stage in [counts.staged(), table] {
            stage.compute_at(output, xo).gpu_threads([level]);
        }
        cumulative
            .compute_at(table, level)
            .update(0)
            .unroll_all(other);
        for stage in [luma, change] {
            in_registers(stage, output, xt, 8);
        }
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
