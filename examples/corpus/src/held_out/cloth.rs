//! A sheet of masses and springs that hangs from its top row, for a number of steps given at run time.

use halide_rt::prelude::*;

const SPRINGS: [(i32, i32); 4] = [(1, 0), (0, 1), (1, 1), (-1, 1)];
const GRAVITY: [f32; 3] = [0.0, 9.81, 0.0];

/// The pull on `from` of a spring to `to`, for a stiffness of 1.
#[helper]
fn pull(from: [f32; 3], to: [f32; 3], rest: f32) -> [f32; 3] {
    let [dx, dy, dz] = [0, 1, 2].map(|i| to[i] - from[i]);
    let strain = 1.0 - rest / (dx * dx + dy * dy + dz * dz + 1e-9).sqrt();
    [dx * strain, dy * strain, dz * strain]
}

#[pipeline]
pub fn cloth(
    positions: In<[f32; 3], 2>,
    velocities: In<[f32; 3], 2>,
    #[default(12)] steps: i32,
    #[default(0.002)] step: f32,
    #[default(900.0)] stiffness: f32,
) -> (Out<[f32; 3], 2>, Out<[f32; 3], 2>) {
    let (width, height) = (positions.width(), positions.height());
    let spacing = 1.0 / width as f32;
    let mut place = positions.repeat_edge_in((0..width, 0..height));
    let mut speed = velocities.repeat_edge_in((0..width, 0..height));
    for _ in 0..steps {
        let pushed = |x, y| {
            let mut force = GRAVITY;
            for (across, down) in SPRINGS {
                let rest = spacing * ((across * across + down * down) as f32).sqrt();
                for (u, v) in [(x + across, y + down), (x - across, y - down)] {
                    let is_there = (0..width).contains(&u) && (0..height).contains(&v);
                    let strength = if is_there { stiffness } else { 0.0 };
                    let more = pull(place(x, y), place(u, v), rest);
                    force = [0, 1, 2].map(|i| force[i] + strength * more[i]);
                }
            }
            let kept: f32 = if y == 0 { 0.0 } else { 0.995 };
            [0, 1, 2].map(|i| kept * (speed(x, y)[i] + step * force[i]))
        };
        let moved = |x, y| [0, 1, 2].map(|i| place(x, y)[i] + step * pushed(x, y)[i]);
        speed = pushed.repeat_edge_in((0..width, 0..height));
        place = moved.repeat_edge_in((0..width, 0..height));
    }
    let new_positions = |x, y| place(x, y);
    let new_velocities = |x, y| speed(x, y);

    #[schedule(estimated)]
    {
        positions.estimate([320, 256]);
        velocities.estimate([320, 256]);
        new_positions.estimate([320, 256]);
        new_velocities.estimate([320, 256]);
        auto();
    }
    #[schedule(hand)]
    {
        let lanes = target.lanes::<f32>();
        for stage in [
            stage_named("place_state", 0),
            stage_named("speed_state", 0),
            speed.inner(pushed),
            place.inner(moved),
            new_positions,
            new_velocities,
        ] {
            stage.split(y, strip, row, 32).parallel(strip);
            stage.vectorize(x, lanes);
        }
    }
    (new_positions, new_velocities)
}
