//! The strength of the edges of a grey image, by Sobel's operator.

use halide_rt::prelude::*;

#[pipeline]
pub fn sobel(grey: In<u8, 2>) -> Out<u8, 2> {
    let edged = grey.mirror_interior();
    let wide = |x, y| edged(x, y) as i16;
    let smooth = |x, y| wide(x, y - 1) + 2 * wide(x, y) + wide(x, y + 1);
    let change = |x, y| wide(x, y + 1) - wide(x, y - 1);
    let gx = |x, y| smooth(x + 1, y) - smooth(x - 1, y);
    let gy = |x, y| change(x - 1, y) + 2 * change(x, y) + change(x + 1, y);
    let output = |x, y| (gx(x, y).abs() + gy(x, y).abs()).min(255) as u8;

    #[schedule(estimated)]
    {
        grey.estimate([1920, 1080]);
        output.estimate([1920, 1080]);
        auto();
    }
    #[schedule(hand)]
    {
        let lanes = target.lanes::<i16>();
        output.split(y, strip, row, 32).parallel(strip);
        output.tile([x, row], [xo, yo], [xi, yi], [lanes, 2]);
        output.vectorize_all(xi).unroll_all(yi);
        edged.store_at(output, strip).compute_at(output, yo);
        edged.vectorize(x, 2 * lanes);
    }
    output
}
