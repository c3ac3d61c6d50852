//! Dense motion between two frames, by six unrolled steps of Horn and Schunck's method.

use halide_rt::prelude::*;

const STEPS: usize = 6;

#[helper]
fn around(f: Stage<f32, 2>, x: i32, y: i32) -> f32 {
    0.25 * (f(x - 1, y) + f(x + 1, y) + f(x, y - 1) + f(x, y + 1))
}

#[pipeline(fast_math)]
pub fn optical_flow(
    before: In<u8, 2>,
    after: In<u8, 2>,
    #[default(15.0)] stiffness: f32,
) -> Out<[f32; 2], 2> {
    let (old, new) = (before.repeat_edge(), after.repeat_edge());
    let both = |x, y| old(x, y) as f32 + new(x, y) as f32;
    let dx = |x, y| 0.25 * (both(x + 1, y) - both(x - 1, y));
    let dy = |x, y| 0.25 * (both(x, y + 1) - both(x, y - 1));
    let dt = |x, y| new(x, y) as f32 - old(x, y) as f32;
    let gain = |x, y| 1.0 / (stiffness * stiffness + dx(x, y).powi(2) + dy(x, y).powi(2));
    let mut flows = vec![|x, y| {
        let error = dt(x, y) * gain(x, y);
        (-dx(x, y) * error, -dy(x, y) * error)
    }];
    for step in 1..STEPS {
        let flow = flows[step - 1];
        let right = |x, y| flow(x, y).0;
        let down = |x, y| flow(x, y).1;
        flows.push(|x, y| {
            let (u, v) = (around(right, x, y), around(down, x, y));
            let error = (dx(x, y) * u + dy(x, y) * v + dt(x, y)) * gain(x, y);
            (u - dx(x, y) * error, v - dy(x, y) * error)
        });
    }
    let output = |x, y| {
        let (u, v) = flows[STEPS - 1](x, y);
        [u, v]
    };

    #[schedule(estimated)]
    {
        before.estimate([1920, 1080]);
        after.estimate([1920, 1080]);
        output.estimate([1920, 1080]);
        auto();
    }
    #[schedule(hand)]
    {
        let lanes = target.lanes::<f32>();
        // Half a row at a time keeps all the windows in the second cache.
        output.split(x, half, x, 960).split(y, strip, row, 68);
        output
            .reorder([x, row, half, strip])
            .fuse(half, strip, task);
        output.parallel(task).vectorize(x, lanes);
        for stage in [both, dx, dy, dt, gain] {
            stage.store_at(output, task).compute_at(output, row);
            stage.vectorize(x, lanes);
        }
        for stage in &flows[..STEPS - 1] {
            stage.store_at(output, task).compute_at(output, row);
            stage.vectorize(x, lanes);
        }
    }
    output
}
