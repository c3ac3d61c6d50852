//! Gray and Scott's two reacting chemicals on a torus, for a number of steps given at run time.

use halide_rt::prelude::*;

#[pipeline]
pub fn reaction_diffusion(
    start: In<[f32; 2], 2>,
    #[default(16)] steps: i32,
    #[default(0.037)] feed: f32,
    #[default(0.06)] kill: f32,
) -> Out<[f32; 2], 2> {
    let mut state = start.repeat_image();
    for _ in 0..steps {
        let next = |x, y| {
            let [u, v] = state(x, y);
            let [du, dv] = [0, 1].map(|i| {
                let sides = state(x - 1, y)[i] + state(x + 1, y)[i];
                sides + state(x, y - 1)[i] + state(x, y + 1)[i] - 4.0 * state(x, y)[i]
            });
            let reacted = u * v * v;
            [
                u + 0.5 * (0.2 * du - reacted + feed * (1.0 - u)),
                v + 0.5 * (0.1 * dv + reacted - (feed + kill) * v),
            ]
        };
        state = next.repeat_image_in((start.range(0), start.range(1)));
    }
    let output = |x, y| state(x, y);

    #[schedule(estimated)]
    {
        start.estimate([512, 512]);
        output.estimate([512, 512]);
        auto();
    }
    #[schedule(hand)]
    {
        let lanes = target.lanes::<f32>();
        for stage in [stage_named("state_state", 0), state.inner(next), output] {
            stage.split(y, strip, row, 32).parallel(strip);
            stage.vectorize(x, lanes);
        }
    }
    output
}
