//! The product of two matrices, which are indexed `(column, row)`.
//!
//! Goto and van de Geijn, "Anatomy of high-performance matrix multiplication", ACM TOMS 2008.

use super::gpu::{deal, in_registers, kernel, share_out};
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
        let (vectors, rows) = if wide { (4, 6) } else { (3, 4) };
        output.tile([x, y], [xo, yo], [xi, yi], [vectors * lanes, rows]);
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
    #[schedule(gpu)]
    {
        kernel(output, [16, 8], [4, 8]);
        share_out(total.compute_at(output, xo), [4, 8]);
        let update = total.update(0).split(k, ko, ki, 64).split(ki, ki, kv, 4);
        share_out(update, [4, 8]);
        update
            .reorder([xi, yi, kv, ki, xt, yt, ko])
            .unroll_all(kv)
            .unroll_all(ki);
        for panel in [a.staged(), b.staged()] {
            deal(panel.compute_at(total, ko), 128, 4);
            in_registers(panel.staged(), total, ki, 4);
        }
    }
    #[schedule(unaided)]
    {
        auto();
    }
    #[schedule(estimated)]
    {
        a.estimate([1024, 1024]);
        b.estimate([1024, 1024]);
        output.estimate([1024, 1024]);
        auto();
    }
    #[schedule(estimated_gpu)]
    {
        a.estimate([1024, 1024]);
        b.estimate([1024, 1024]);
        output.estimate([1024, 1024]);
        auto_gpu();
    }
    output
}
