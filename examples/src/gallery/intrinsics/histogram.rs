//! Counts of levels.

use super::Pixel;
use halide_rt::prelude::*;

/// How many pixels have each level in each channel, indexed `(level, channel)`.
#[pipeline]
pub fn histogram(source: In<Pixel, 2>) -> Out<u32, 2> {
    let mut counts = |_level, _channel| 0;
    for y in source.range(1) {
        for x in source.range(0) {
            for channel in 0..4 {
                counts[(source(x, y)[channel as usize] as i32, channel)] += 1;
            }
        }
    }
    #[schedule]
    {
        counts.estimate([256, 4]);
        auto();
    }
    counts
}

/// How many pixels have each weighted sum of their channels. The weights count 256ths.
#[pipeline]
pub fn histogram_dot(source: In<Pixel, 2>, weights: [u8; 4]) -> Out<u32, 1> {
    let level = |x, y| {
        let products = source(x, y)
            .into_iter()
            .zip(weights)
            .map(|(level, weight)| level as u32 * weight as u32);
        ((products.sum::<u32>() + 128) >> 8).min(255) as i32
    };
    let mut counts = |_level| 0;
    for y in source.range(1) {
        for x in source.range(0) {
            counts[level(x, y)] += 1;
        }
    }
    counts
}
