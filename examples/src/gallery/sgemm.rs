//! The product of two matrices, which are indexed `(column, row)`.
//!
//! Goto and van de Geijn, "Anatomy of high-performance matrix multiplication", ACM TOMS 2008.

use halide_rt::prelude::*;

/// `a × b`, a tile of the result at a time in registers.
#[pipeline(fast_math)]
pub fn sgemm(a: In<f32, 2>, b: In<f32, 2>) -> Out<f32, 2> {
    let mut total = |x, y| 0.0f32;
    for (x, y) in total.domain() {
        for k in a.range(0) {
            total[(x, y)] += a(k, y) * b(x, k);
        }
    }
    let output = |x, y| total(x, y);

    #[schedule]
    {
        let lanes = target.lanes::<f32>();
        let wide = target.has("avx512f");
        // Three quarters of the registers hold sums.
        let columns = if wide { 4 * lanes } else { 2 * lanes };
        output.tile([x, y], [xo, yo], [xi, yi], [columns, 6]);
        output.reorder([xi, yi, yo, xo]).parallel(xo);
        output.vectorize(xi, lanes).unroll_all(xi).unroll_all(yi);
        total.compute_at(output, yo);
        total.update(0).reorder([x, y, k]);
        if !wide {
            total.update(0).unroll(k, 4);
        }
        for stage in [total, total.update(0)] {
            stage.vectorize(x, lanes).unroll_all(x).unroll_all(y);
        }
        let panel = b.staged().compute_at(output, xo);
        panel.vectorize(x, lanes).unroll_all(x);
    }
    output
}
