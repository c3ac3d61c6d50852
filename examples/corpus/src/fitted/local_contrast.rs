//! Equalises the histogram of each tile, up to a limit, and interpolates between the tiles' curves.
//! Zuiderveld's contrast-limited adaptive histogram equalisation.

use halide_rt::prelude::*;

const TILE: i32 = 128;

#[pipeline]
pub fn local_contrast(grey: In<u8, 2>, #[default(192)] limit: u32) -> Out<u8, 2> {
    let edged = grey.mirror_image();
    let mut counts = |level, tx, ty| 0u32;
    for (_, tx, ty) in counts.domain() {
        for j in 0..TILE {
            for i in 0..TILE {
                counts[(edged(tx * TILE + i, ty * TILE + j) as i32, tx, ty)] += 1;
            }
        }
    }
    let mut below = |level, tx, ty| counts(level, tx, ty).min(limit);
    for (_, tx, ty) in below.domain() {
        for r in 1..256 {
            below[(r, tx, ty)] += below(r - 1, tx, ty);
        }
    }
    let curve = |level, tx, ty| {
        let pixels = (TILE * TILE) as f32;
        let share = (pixels - below(255, tx, ty) as f32) / 256.0;
        (below(level, tx, ty) as f32 + share * (level + 1) as f32) * (255.0 / pixels)
    };
    let output = |x, y| {
        let level = grey(x, y) as i32;
        let (u, v) = (x - TILE / 2, y - TILE / 2);
        let (tx, ty) = (u.div_euclid(TILE), v.div_euclid(TILE));
        let [across, down] = [u, v].map(|p| p.rem_euclid(TILE) as f32 / TILE as f32);
        let upper = lerp(curve(level, tx, ty), curve(level, tx + 1, ty), across);
        let lower = lerp(
            curve(level, tx, ty + 1),
            curve(level, tx + 1, ty + 1),
            across,
        );
        (lerp(upper, lower, down) + 0.5) as u8
    };

    #[schedule(estimated)]
    {
        grey.estimate([1920, 1080]);
        output.estimate([1920, 1080]);
        auto();
    }
    #[schedule(hand)]
    {
        let lanes = target.lanes::<f32>();
        curve.compute_root().fuse(tx, ty, tile).parallel(tile);
        curve.vectorize(level, lanes);
        for stage in [counts, below] {
            stage.compute_at(curve, tile).vectorize(level, lanes);
        }
        counts.update(0).unroll(i, 8);
        edged
            .compute_at(counts, j)
            .vectorize(x, target.lanes::<u8>());
        output.split(y, strip, row, 16).parallel(strip);
        output.vectorize(x, lanes);
    }
    output
}
