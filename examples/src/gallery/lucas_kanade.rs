//! Lucas and Kanade's tracker, which follows points from one frame to the next.

use halide_rt::prelude::*;

/// A window reaches this far from its centre.
const RADIUS: i32 = 4;
const SIDE: usize = 2 * RADIUS as usize + 1;
const MOST_STEPS: i32 = 10;
/// A step whose square is less than this is the last.
const SETTLED: f32 = 1e-4;

/// Where each of `points`, which are pixels of `before`, is in `after`. One in a flat window stays where it is.
#[pipeline]
pub fn lucas_kanade(
    before: In<f32, 2>,
    after: In<f32, 2>,
    points: In<[i32; 2], 1>,
) -> Out<[f32; 2], 1> {
    let (old, new) = (before.repeat_edge(), after.repeat_edge());
    |point| {
        let [x, y] = points(point);
        // Each point of the window, and its slopes.
        let mut window = [[(0.0, 0.0, 0.0); SIDE]; SIDE];
        let (mut xx, mut xy, mut yy) = (0.0, 0.0, 0.0);
        for j in 0..SIDE {
            for i in 0..SIDE {
                let (x, y) = (x + i as i32 - RADIUS, y + j as i32 - RADIUS);
                let dx = 0.5 * (old(x + 1, y) - old(x - 1, y));
                let dy = 0.5 * (old(x, y + 1) - old(x, y - 1));
                window[j][i] = (old(x, y), dx, dy);
                (xx, xy, yy) = (xx + dx * dx, xy + dx * dy, yy + dy * dy);
            }
        }
        let determinant: f32 = xx * yy - xy * xy;
        let (mut u, mut v) = (x as f32, y as f32);
        if determinant < 1e-6 {
            return [u, v];
        }
        for _ in 0..MOST_STEPS {
            let (left, top) = (u.floor(), v.floor());
            let (across, down) = (u - left, v - top);
            let (mut along_x, mut along_y) = (0.0, 0.0);
            for j in 0..SIDE {
                for i in 0..SIDE {
                    let column = left as i32 + i as i32 - RADIUS;
                    let row = top as i32 + j as i32 - RADIUS;
                    let in_row =
                        |row| new(column, row) + across * (new(column + 1, row) - new(column, row));
                    let moved = in_row(row) + down * (in_row(row + 1) - in_row(row));
                    let (level, dx, dy) = window[j][i];
                    let error = level - moved;
                    (along_x, along_y) = (along_x + error * dx, along_y + error * dy);
                }
            }
            let step_x = (yy * along_x - xy * along_y) / determinant;
            let step_y = (xx * along_y - xy * along_x) / determinant;
            (u, v) = (u + step_x, v + step_y);
            if step_x * step_x + step_y * step_y < SETTLED {
                break;
            }
        }
        [u, v]
    }
}
