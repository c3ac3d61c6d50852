//! Makes a field of velocities free of divergence, with Jacobi steps for its pressure.
//! The projection of Stam's stable fluids.

use halide_rt::prelude::*;

#[pipeline]
pub fn project_smoke(
    east: In<f32, 2>,
    north: In<f32, 2>,
    #[default(20)] steps: i32,
) -> (Out<f32, 2>, Out<f32, 2>) {
    let (u, v) = (east.constant_exterior(0.0), north.constant_exterior(0.0));
    let divergence = |x, y| 0.5 * (u(x + 1, y) - u(x - 1, y) + v(x, y + 1) - v(x, y - 1));
    let guess = |x, y| -0.25 * divergence(x, y);
    let mut pressure = guess.repeat_edge_in((east.range(0), east.range(1)));
    for _ in 0..steps {
        let next = |x, y| {
            let sides = pressure(x - 1, y) + pressure(x + 1, y);
            0.25 * (sides + pressure(x, y - 1) + pressure(x, y + 1) - divergence(x, y))
        };
        pressure = next.repeat_edge_in((east.range(0), east.range(1)));
    }
    let new_east = |x, y| east(x, y) - 0.5 * (pressure(x + 1, y) - pressure(x - 1, y));
    let new_north = |x, y| north(x, y) - 0.5 * (pressure(x, y + 1) - pressure(x, y - 1));

    #[schedule(estimated)]
    {
        east.estimate([768, 512]);
        north.estimate([768, 512]);
        new_east.estimate([768, 512]);
        new_north.estimate([768, 512]);
        auto();
    }
    #[schedule(hand)]
    {
        let lanes = target.lanes::<f32>();
        divergence.compute_root();
        let first = stage_named("pressure_state", 0);
        for stage in [divergence, first, pressure.inner(next), new_east, new_north] {
            stage.split(y, strip, row, 32).parallel(strip);
            stage.vectorize(x, lanes);
        }
    }
    (new_east, new_north)
}
