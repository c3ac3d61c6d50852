//! A Gaussian blur of interleaved 8-bit RGB, in fixed point.

use halide_rt::prelude::*;

/// Blurs out to three standard deviations, with the edges repeated.
#[pipeline]
pub fn gaussian_blur(source: In<[u8; 3], 2>, #[range(0.1..=32.0)] sigma: f32) -> Out<[u8; 3], 2> {
    let radius = (3.0 * sigma).ceil() as i32;
    let bell = |i| (-0.5 * (i as f32 / sigma).powi(2)).exp();
    let area = || (-radius..=radius).map(|i| bell(i)).sum::<f32>();
    // Weights have 16 bits after the point, and samples have 7.
    let weight = |i| (bell(i) / area() * 65536.0).round() as u16;
    let edged = source.repeat_edge();
    let samples = |x, y| edged(x, y).map(|sample| (sample as u16) << 7);

    // Each product is rounded down, which loses half a unit on average.
    let bias = [(radius + 1) as u16 / 2; 3];
    let down = |x, y| {
        let centre = weigh(bias, samples(x, y), [0; 3], weight(0));
        (1..=radius).fold(centre, |sums, i| {
            weigh(sums, samples(x, y - i), samples(x, y + i), weight(i))
        })
    };
    let output = |x, y| {
        let centre = weigh(bias, down(x, y), [0; 3], weight(0));
        let sums = (1..=radius).fold(centre, |sums, i| {
            weigh(sums, down(x - i, y), down(x + i, y), weight(i))
        });
        sums.map(|sum| ((sum + 64) >> 7).min(255) as u8)
    };

    #[schedule]
    {
        let lanes = target.lanes::<u16>();
        area.compute_root();
        weight.compute_root();
        output.tile([x, y], [xo, yo], [xi, yi], [768, 120]);
        output.split(yi, band, row, 8);
        output.parallel(yo).vectorize(xi, 2 * lanes);
        samples.compute_at(output, xo).align_storage(x, lanes);
        samples.vectorize(x, 2 * lanes).prefetch(source, y, 2);
        // The rows of a band read nearly the same samples, which stay in the nearest cache.
        down.compute_at(output, band).align_storage(x, lanes);
        down.tile([x, y], [xo, yo], [xi, yi], [2 * lanes, 8]);
        down.vectorize_all(xi).unroll_all(yi);
    }
    output
}

/// Adds in the two pixels that share a weight.
#[helper]
fn weigh(sums: [u16; 3], before: [u16; 3], after: [u16; 3], weight: u16) -> [u16; 3] {
    std::array::from_fn(|c| sums[c] + mul_shift_right(before[c] + after[c], weight, 16))
}
