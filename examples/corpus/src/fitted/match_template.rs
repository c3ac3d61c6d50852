//! The normalised cross-correlation of a small template with each place in an image.

use halide_rt::prelude::*;

/// The image must reach a template's size past the output.
#[pipeline(fast_math)]
pub fn match_template(image: In<f32, 2>, template: In<f32, 2>) -> Out<f32, 2> {
    let mut norm = || 0.0f32;
    for j in template.range(1) {
        for i in template.range(0) {
            norm[()] += template(i, j) * template(i, j);
        }
    }
    let mut product = |x, y| 0.0f32;
    for (x, y) in product.domain() {
        for j in template.range(1) {
            for i in template.range(0) {
                product[(x, y)] += template(i, j) * image(x + i, y + j);
            }
        }
    }
    let column = |x, y| {
        template
            .range(1)
            .map(|j| image(x, y + j).powi(2))
            .sum::<f32>()
    };
    let energy = |x, y| template.range(0).map(|i| column(x + i, y)).sum::<f32>();
    let output = |x, y| product(x, y) / (norm() * energy(x, y) + 1e-6).sqrt();

    #[schedule(estimated)]
    {
        image.estimate([1931, 1091]);
        template.estimate([12, 12]);
        output.estimate([1920, 1080]);
        auto();
    }
    #[schedule(hand)]
    {
        let lanes = target.lanes::<f32>();
        norm.compute_root();
        output.split(y, strip, row, 16).parallel(strip);
        output.tile([x, row], [xo, yo], [xi, yi], [4 * lanes, 2]);
        output.vectorize(xi, lanes).unroll_all(xi).unroll_all(yi);
        product
            .compute_at(output, xo)
            .update(0)
            .reorder([x, y, i, j]);
        for stage in [product, product.update(0)] {
            stage.vectorize(x, lanes).unroll_all(x).unroll_all(y);
        }
        energy.compute_at(output, xo).vectorize(x, 4 * lanes);
        column.hoist_storage(output, strip).compute_at(output, yo);
        column.vectorize(x, 4 * lanes);
    }
    output
}
