//! One step of a lattice Boltzmann fluid with nine directions, which bounces back from walls.

use halide_rt::prelude::*;

const EAST: [i32; 9] = [0, 1, 0, -1, 0, 1, -1, -1, 1];
const NORTH: [i32; 9] = [0, 0, 1, 0, -1, 1, 1, -1, -1];
const OPPOSITE: [i32; 9] = [0, 3, 4, 1, 2, 7, 8, 5, 6];
const SHARES: [f32; 9] = [16.0, 4.0, 4.0, 4.0, 4.0, 1.0, 1.0, 1.0, 1.0];

/// The fluid is indexed `(x, y, direction)`.
#[pipeline(fast_math)]
pub fn lattice_fluid(
    fluid: In<f32, 3>,
    walls: In<u8, 2>,
    #[default(1.7)] relaxation: f32,
) -> Out<f32, 3> {
    let wrapped = fluid.repeat_image_in((fluid.range(0), fluid.range(1), ..));
    let arrived = |x, y, q| {
        let way = q.clamp(0, 8) as usize;
        wrapped(x - EAST[way], y - NORTH[way], q)
    };
    let density = |x, y| (0..9).map(|q| arrived(x, y, q)).sum::<f32>();
    let velocity = |x, y| {
        [EAST, NORTH].map(|axis| {
            let momentum: f32 = (0..9)
                .map(|q| axis[q] as f32 * arrived(x, y, q as i32))
                .sum();
            momentum / density(x, y)
        })
    };
    let output = |x, y, q| {
        let way = q.clamp(0, 8) as usize;
        let [u, v] = velocity(x, y);
        let along = EAST[way] as f32 * u + NORTH[way] as f32 * v;
        let shape = 1.0 + 3.0 * along + 4.5 * along * along - 1.5 * (u * u + v * v);
        let settled = SHARES[way] / 36.0 * density(x, y) * shape;
        let (own, bounced) = (arrived(x, y, q), arrived(x, y, OPPOSITE[way]));
        if walls(x, y) > 240 {
            bounced
        } else {
            own + relaxation * (settled - own)
        }
    };

    #[schedule(estimated)]
    {
        fluid.estimate([1000, 400, 9]);
        walls.estimate([1000, 400]);
        output.estimate([1000, 400, 9]);
        auto();
    }
    #[schedule(hand)]
    {
        // With the directions unrolled, the tables fold away and the moments are shared.
        output
            .bound(q, 0..9)
            .split(y, strip, row, 8)
            .parallel(strip);
        output.reorder([q, x, row, strip]).unroll_all(q);
        output.vectorize(x, target.lanes::<f32>());
    }
    output
}
