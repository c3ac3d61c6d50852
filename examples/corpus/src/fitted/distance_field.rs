//! The distance from each pixel to the nearest bright one, up to a limit.
//! Two sweeps find it within each column, and a search along the row finishes it.

use halide_rt::prelude::*;

const REACH: i32 = 16;

#[pipeline]
pub fn distance_field(mask: In<u8, 2>, #[default(250)] threshold: u8) -> Out<f32, 2> {
    let (width, height) = (mask.width(), mask.height());
    let mut upright = |x, y| {
        if mask(x, y) > threshold {
            0
        } else {
            REACH as u8
        }
    };
    for (x, _) in upright.domain() {
        for y in 1..height {
            upright[(x, y)] = upright(x, y).min(upright(x, y - 1) + 1);
        }
    }
    for (x, _) in upright.domain() {
        for y in (0..height - 1).rev() {
            upright[(x, y)] = upright(x, y).min(upright(x, y + 1) + 1);
        }
    }
    let edged = upright.repeat_edge_in((0..width, 0..height));
    let squared = |x, y| (edged(x, y) as u16).pow(2);
    let output = |x, y| {
        let candidates = (-REACH..=REACH).map(|i| squared(x + i, y) + (i * i) as u16);
        (candidates.min().unwrap() as f32).sqrt()
    };

    #[schedule(estimated)]
    {
        mask.estimate([1920, 1080]);
        output.estimate([1920, 1080]);
        auto();
    }
    #[schedule(hand)]
    {
        let lanes = target.lanes::<u8>();
        upright
            .compute_root()
            .split(y, strip, row, 64)
            .parallel(strip);
        upright.vectorize(x, lanes);
        for sweep in 0..2 {
            let update = upright.update(sweep).split(x, band, xi, 256);
            update
                .reorder([xi, y, band])
                .vectorize(xi, lanes)
                .parallel(band);
        }
        output.split(y, strip, row, 16).parallel(strip);
        output.vectorize(x, lanes / 2);
        squared.hoist_storage(output, strip).compute_at(output, row);
        squared.vectorize(x, lanes / 2);
    }
    output
}
