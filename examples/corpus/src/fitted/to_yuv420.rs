//! Converts channel-first RGB to a video encoder's planes: full luma, and filtered half-size chroma.

use halide_rt::prelude::*;

#[pipeline]
pub fn to_yuv420(rgb: In<u8, 3>) -> (Out<u8, 2>, Out<u8, 2>, Out<u8, 2>) {
    let edged = rgb.repeat_edge_in((.., rgb.range(1), rgb.range(2)));
    let luma = |x, y| {
        let [r, g, b] = [0, 1, 2].map(|c| rgb(c, x, y) as u16);
        (((66 * r + 129 * g + 25 * b + 128) >> 8) + 16) as u8
    };
    let pair = |c, x, y| edged(c, x, 2 * y) as i16 + edged(c, x, 2 * y + 1) as i16;
    // Chroma is sited on the even columns.
    let small =
        |c, x, y| (pair(c, 2 * x - 1, y) + 2 * pair(c, 2 * x, y) + pair(c, 2 * x + 1, y) + 4) >> 3;
    let blue = |x, y| {
        let sum = 112 * small(2, x, y) - 38 * small(0, x, y) - 74 * small(1, x, y);
        (((sum + 128) >> 8) + 128) as u8
    };
    let red = |x, y| {
        let sum = 112 * small(0, x, y) - 94 * small(1, x, y) - 18 * small(2, x, y);
        (((sum + 128) >> 8) + 128) as u8
    };

    #[schedule(estimated)]
    {
        rgb.estimate([3, 1920, 1080]);
        luma.estimate([1920, 1080]);
        blue.estimate([960, 540]);
        red.estimate([960, 540]);
        auto();
    }
    #[schedule(hand)]
    {
        let lanes = target.lanes::<u8>();
        rgb.interleaved(0, 3);
        for plane in [luma, blue, red] {
            plane.split(y, strip, row, 32).parallel(strip);
            plane.vectorize(x, lanes);
        }
        red.compute_with(blue, row);
        for stage in [pair, small] {
            stage.compute_at(blue, row).reorder_storage([x, c, y]);
            stage.reorder([c, x, y]).unroll_all(c).vectorize(x, lanes);
        }
    }
    (luma, blue, red)
}
