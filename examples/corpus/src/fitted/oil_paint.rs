//! Kuwahara's filter: each pixel takes the mean colour of whichever of four squares varies least.

use halide_rt::prelude::*;

const SIDE: i32 = 4;

#[pipeline]
pub fn oil_paint(photo: In<[u8; 3], 2>) -> Out<[u8; 3], 2> {
    let edged = photo.repeat_edge();
    let colour = |x, y, c| edged(x, y)[c.clamp(0, 2) as usize] as u16;
    let luma = |x, y| (colour(x, y, 0) + 2 * colour(x, y, 1) + colour(x, y, 2)) / 4;
    let column = |x, y, c| (0..SIDE).map(|i| colour(x, y + i, c)).sum::<u16>();
    let mean = |x, y, c| {
        let sum: u16 = (0..SIDE).map(|i| column(x + i, y, c)).sum();
        (sum / (SIDE * SIDE) as u16) as u8
    };
    let moments = |x, y| {
        (0..SIDE).fold((0, 0), |(sum, squares): (u32, u32), i| {
            let v = luma(x, y + i) as u32;
            (sum + v, squares + v * v)
        })
    };
    let spread = |x, y| {
        let sum: u32 = (0..SIDE).map(|i| moments(x + i, y).0).sum();
        let squares: u32 = (0..SIDE).map(|i| moments(x + i, y).1).sum();
        squares * (SIDE * SIDE) as u32 - sum * sum
    };
    let output = |x, y| {
        let (mut least, mut pixel) = (u32::MAX, [0; 3]);
        for j in [y + 1 - SIDE, y] {
            for i in [x + 1 - SIDE, x] {
                let (variance, candidate) = (spread(i, j), [0, 1, 2].map(|c| mean(i, j, c)));
                if variance < least {
                    (least, pixel) = (variance, candidate);
                }
            }
        }
        pixel
    };

    #[schedule(estimated)]
    {
        photo.estimate([1920, 1080]);
        output.estimate([1920, 1080]);
        auto();
    }
    #[schedule(hand)]
    {
        let lanes = target.lanes::<u16>();
        output.split(y, strip, row, 64).parallel(strip);
        output.vectorize(x, 2 * lanes);
        for stage in [colour, luma, column, mean, moments, spread] {
            stage.store_at(output, strip).compute_at(output, row);
            stage.vectorize(x, lanes);
        }
        colour.reorder([c, x]).unroll_all(c);
    }
    output
}
