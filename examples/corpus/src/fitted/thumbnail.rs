//! Shrinks an RGBA image by a whole factor, and weighs each pixel's colour by its opacity.

use halide_rt::prelude::*;

#[pipeline]
pub fn thumbnail(
    image: In<[u8; 4], 2>,
    #[range(1..=64)]
    #[default(6)]
    factor: i32,
) -> Out<[u8; 4], 2> {
    let weighted = |x, y| {
        let [r, g, b, a] = image(x, y).map(|v| v as u32);
        [r * a, g * a, b * a, a]
    };
    let column = |x, y| {
        let mut sum = [0u32; 4];
        for i in 0..factor {
            let pixel = weighted(x, y * factor + i);
            for c in 0..4 {
                sum[c] += pixel[c];
            }
        }
        sum
    };
    let output = |x, y| {
        let mut sum = [0u32; 4];
        for i in 0..factor {
            let part = column(x * factor + i, y);
            for c in 0..4 {
                sum[c] += part[c];
            }
        }
        let [r, g, b, a] = sum.map(|v| v as f32);
        let scale = 1.0 / a.max(1.0);
        [
            r * scale,
            g * scale,
            b * scale,
            a / (factor * factor) as f32,
        ]
        .map(|v| (v + 0.5) as u8)
    };

    #[schedule(estimated)]
    {
        image.estimate([1920, 1080]);
        output.estimate([320, 180]);
        auto();
    }
    #[schedule(hand)]
    {
        let lanes = target.lanes::<u32>();
        output.split(y, strip, row, 4).parallel(strip);
        output.vectorize(x, lanes);
        column.hoist_storage(output, strip).compute_at(output, row);
        column.vectorize(x, lanes);
    }
    output
}
