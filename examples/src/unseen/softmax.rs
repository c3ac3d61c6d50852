//! The softmax of each row.

use halide_rt::prelude::*;

#[pipeline(fast_math)]
pub fn softmax(source: In<f32, 2>) -> Out<f32, 2> {
    let mut greatest = |y| f32::MIN;
    for y in greatest.domain() {
        for r in source.range(0) {
            greatest[y] = greatest(y).max(source(r, y));
        }
    }
    let raised = |x, y| (source(x, y) - greatest(y)).exp();
    let mut total = |y| 0.0f32;
    for y in total.domain() {
        for r in source.range(0) {
            total[y] += raised(r, y);
        }
    }
    let output = |x, y| raised(x, y) / total(y);

    #[schedule]
    {
        source.estimate([2048, 2048]);
        output.estimate([2048, 2048]);
        auto();
    }
    #[schedule(hand)]
    {
        let lanes = target.lanes::<f32>();
        output.split(y, strip, row, 16).parallel(strip);
        output.vectorize(x, lanes);
        raised.compute_at(output, row).vectorize(x, 2 * lanes);
        for stage in [greatest, total] {
            let update = stage.compute_at(output, row).update(0);
            let partial = update.split(r, ro, ri, 4 * lanes).rfactor(ri, lane);
            partial.compute_at(output, row).vectorize(lane, lanes);
            let sweep = partial.update(0).reorder([lane, ro]);
            sweep.vectorize(lane, lanes).unroll_all(lane);
        }
    }
    #[schedule(tuned)]
    {
        source.estimate([2048, 2048]);
        output
            .estimate([2048, 2048])
            .split(y, y_strip, y, 8)
            .split(x, xo, xi, 16);
        output
            .split(y, yo, yi, 4)
            .reorder([xi, yi, xo, yo, y_strip])
            .vectorize_all(xi);
        output.unroll_all(yi).parallel(y_strip);
        total.compute_at(output, y_strip).vectorize(y, 8);
        total.update(0).vectorize(r, 32);
        raised
            .compute_at(output, y_strip)
            .split(x, xo, xi, 8)
            .split(y, yo, yi, 4);
        raised
            .reorder([xi, yi, xo, yo])
            .vectorize_all(xi)
            .unroll_all(yi);
        greatest.compute_at(output, y_strip).vectorize(y, 8);
        greatest.update(0).vectorize(r, 32);
    }
    output
}
