//! Smooths an image while keeping the edges of a guide, by a linear fit in each window.
//! He, Sun and Tang's guided filter.

use halide_rt::prelude::*;

#[helper]
fn mean(image: Stage<f32, 2>, radius: i32) -> Stage<f32, 2> {
    let side = (2 * radius + 1) as f32;
    let column = |x, y| (-radius..=radius).map(|i| image(x, y + i)).sum::<f32>();
    |x, y| (-radius..=radius).map(|i| column(x + i, y)).sum::<f32>() / (side * side)
}

#[pipeline(fast_math)]
pub fn guided_filter(
    source: In<f32, 2>,
    guide: In<f32, 2>,
    #[range(1..=32)]
    #[default(4)]
    radius: i32,
    #[default(0.01)] smoothing: f32,
) -> Out<f32, 2> {
    let (p, g) = (source.repeat_edge(), guide.repeat_edge());
    let square = |x, y| g(x, y) * g(x, y);
    let product = |x, y| g(x, y) * p(x, y);
    let (mean_g, mean_p) = (mean(g, radius), mean(p, radius));
    let (mean_square, mean_product) = (mean(square, radius), mean(product, radius));
    let slope = |x, y| {
        let variance = mean_square(x, y) - mean_g(x, y) * mean_g(x, y);
        (mean_product(x, y) - mean_g(x, y) * mean_p(x, y)) / (variance + smoothing)
    };
    let offset = |x, y| mean_p(x, y) - slope(x, y) * mean_g(x, y);
    let (mean_slope, mean_offset) = (mean(slope, radius), mean(offset, radius));
    let output = |x, y| mean_slope(x, y) * guide(x, y) + mean_offset(x, y);

    #[schedule(estimated)]
    {
        source.estimate([1920, 1080]);
        guide.estimate([1920, 1080]);
        output.estimate([1920, 1080]);
        auto();
    }
    #[schedule(hand)]
    {
        // Several vectors at once hide the latency of each running sum.
        let width = 4 * target.lanes::<f32>();
        // Only narrow windows stay in the cache.
        output.split(x, band, x, 480).split(y, strip, row, 68);
        output.reorder([x, row, band, strip]);
        output.fuse(band, strip, task).parallel(task);
        output.vectorize(x, width);
        for stage in [p, g, mean_g, mean_p, slope, offset] {
            stage.store_at(output, task).compute_at(output, row);
            stage.vectorize(x, width);
        }
        let means = [
            mean_g,
            mean_p,
            mean_square,
            mean_product,
            mean_slope,
            mean_offset,
        ];
        for stage in means {
            let sums = stage.inner(column).store_at(output, task);
            sums.compute_at(output, row).vectorize(x, width);
        }
    }
    output
}
