//! A histogram of the gradient's direction in each 8×8 cell, normalised over 2×2 cells.
//! After Dalal and Triggs.

use halide_rt::prelude::*;

const CELL: i32 = 8;
const BINS: i32 = 9;

#[pipeline(fast_math)]
pub fn oriented_gradients(grey: In<u8, 2>) -> Out<f32, 3> {
    let edged = grey.repeat_edge();
    let gx = |x, y| edged(x + 1, y) as f32 - edged(x - 1, y) as f32;
    let gy = |x, y| edged(x, y + 1) as f32 - edged(x, y - 1) as f32;
    let strength = |x, y| (gx(x, y) * gx(x, y) + gy(x, y) * gy(x, y)).sqrt();
    let direction = |x, y| {
        let angle = gy(x, y).atan2(gx(x, y));
        let folded = if angle < 0.0 {
            angle + std::f32::consts::PI
        } else {
            angle
        };
        (folded * (BINS as f32 / std::f32::consts::PI)) as u8
    };
    let mut votes = |bin, cx, cy| 0.0f32;
    for (_, cx, cy) in votes.domain() {
        for j in 0..CELL {
            for i in 0..CELL {
                let (x, y) = (cx * CELL + i, cy * CELL + j);
                votes[((direction(x, y) as i32).min(BINS - 1), cx, cy)] += strength(x, y);
            }
        }
    }
    let energy = |cx, cy| (0..BINS).map(|bin| votes(bin, cx, cy).powi(2)).sum::<f32>();
    let scale = |cx, cy| {
        let block =
            energy(cx, cy) + energy(cx + 1, cy) + energy(cx, cy + 1) + energy(cx + 1, cy + 1);
        1.0 / (block + 1.0).sqrt()
    };
    let output = |bin, cx, cy| (votes(bin, cx, cy) * scale(cx, cy)).min(0.4);

    #[schedule(estimated)]
    {
        grey.estimate([1920, 1080]);
        output.estimate([9, 240, 135]);
        auto();
    }
    #[schedule(hand)]
    {
        let lanes = target.lanes::<f32>();
        votes.compute_root().parallel(cy);
        // Neighbouring cells never share a bin, so their additions overlap.
        votes
            .update(0)
            .reorder([i, cx, j, cy])
            .unroll_all(i)
            .parallel(cy);
        for stage in [strength, direction] {
            stage.hoist_storage(votes, cy).compute_at(votes, j);
            stage.vectorize(x, 2 * lanes);
        }
        output
            .bound(bin, 0..BINS)
            .split(cy, strip, row, 16)
            .parallel(strip);
        output.vectorize_all(bin);
        for stage in [energy, scale] {
            stage.compute_at(output, strip).vectorize(cx, lanes);
        }
    }
    output
}
