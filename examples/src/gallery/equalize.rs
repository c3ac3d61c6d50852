//! Histogram equalisation of the luma of a planar RGB image.
//!
//! Gonzalez and Woods, *Digital Image Processing*, chapter 3.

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
        counting.split(x, run, xi, 128).unroll_all(xi);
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
    }
    output
}
