//! Merges a dark and a bright exposure, each where it is better exposed, in a Laplacian pyramid.
//! After Mertens, Kautz and Van Reeth.

use halide_rt::prelude::*;

const LEVELS: usize = 4;

#[helper]
fn shrink(f: Stage<f32, 2>) -> Stage<f32, 2> {
    let tall = |x, y| f(x, 2 * y - 1) + 3.0 * (f(x, 2 * y) + f(x, 2 * y + 1)) + f(x, 2 * y + 2);
    |x, y| {
        let middle = tall(2 * x, y) + tall(2 * x + 1, y);
        (tall(2 * x - 1, y) + 3.0 * middle + tall(2 * x + 2, y)) / 64.0
    }
}

#[helper]
fn grow(f: Stage<f32, 2>) -> Stage<f32, 2> {
    let wide = |x, y| lerp(f((x - 1) >> 1, y), f((x + 1) >> 1, y), nearness(x));
    |x, y| lerp(wide(x, (y - 1) >> 1), wide(x, (y + 1) >> 1), nearness(y))
}

#[helper]
fn nearness(place: i32) -> f32 {
    if place & 1 == 0 { 0.75 } else { 0.25 }
}

#[pipeline(fast_math)]
pub fn exposure_fusion(
    dark: In<u16, 2>,
    bright: In<u16, 2>,
    #[default(0.2)] sigma: f32,
) -> Out<u16, 2> {
    let (low, high) = (dark.repeat_edge(), bright.repeat_edge());
    let quality = |v: u16| fast_exp(-(v as f32 / 65535.0 - 0.5).powi(2) / (2.0 * sigma * sigma));
    // Blending is linear, so one pyramid of the difference stands for one of each exposure.
    let mut gaps = vec![|x, y| high(x, y) as f32 - low(x, y) as f32];
    let mut weights = vec![|x, y| {
        let (a, b) = (quality(low(x, y)), quality(high(x, y)));
        b / (a + b + 1e-6)
    }];
    for level in 1..LEVELS {
        gaps.push(shrink(gaps[level - 1]));
        weights.push(shrink(weights[level - 1]));
    }
    let mut blends = vec![|x, y| weights[LEVELS - 1](x, y) * gaps[LEVELS - 1](x, y)];
    let mut grown = Vec::new();
    for level in (0..LEVELS - 1).rev() {
        let (coarse, base) = (grow(gaps[level + 1]), grow(blends[blends.len() - 1]));
        blends.push(|x, y| base(x, y) + weights[level](x, y) * (gaps[level](x, y) - coarse(x, y)));
        grown.push([coarse, base]);
    }
    let output = |x, y| (dark(x, y) as f32 + blends[LEVELS - 1](x, y)) as u16;

    #[schedule(estimated)]
    {
        dark.estimate([1920, 1080]);
        bright.estimate([1920, 1080]);
        output.estimate([1920, 1080]);
        auto();
    }
    #[schedule(hand)]
    {
        let lanes = target.lanes::<f32>();
        weights[0]
            .compute_root()
            .split(y, strip, row, 16)
            .parallel(strip);
        weights[0].vectorize(x, 2 * lanes);
        for level in 1..LEVELS {
            for stage in [gaps[level], weights[level]] {
                stage
                    .compute_root()
                    .split(y, strip, row, 16)
                    .parallel(strip);
                stage.vectorize(x, lanes);
                let rows = stage.inner(tall).hoist_storage(stage, strip);
                rows.compute_at(stage, row).vectorize(x, lanes);
            }
        }
        output.split(y, strip, row, 32).parallel(strip);
        output.vectorize(x, 2 * lanes);
        for level in 1..LEVELS - 1 {
            blends[level]
                .compute_at(output, strip)
                .vectorize(x, 2 * lanes);
        }
        for level in 0..LEVELS - 1 {
            for stage in grown[level] {
                let rows = stage.inner(wide).vectorize(x, 2 * lanes);
                if level == LEVELS - 2 {
                    rows.store_at(output, strip).compute_at(output, row);
                } else {
                    rows.compute_at(output, strip);
                }
            }
        }
    }
    output
}
