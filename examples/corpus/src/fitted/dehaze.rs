//! Removes haze from a planar RGB image, by He, Sun and Tang's dark channel prior.

use halide_rt::prelude::*;

const PATCH: i32 = 7;
const SOFTEN: [f32; 5] = [0.0625, 0.25, 0.375, 0.25, 0.0625];

#[pipeline]
pub fn dehaze(
    hazy: In<f32, 3>,
    #[default([0.9, 0.92, 0.95])] sky: [f32; 3],
    #[default(0.95)] amount: f32,
) -> Out<f32, 3> {
    let edged = hazy.repeat_edge_in((hazy.range(0), hazy.range(1), ..));
    let scale = sky.map(|v| 1.0 / v);
    let darkest = |x, y| {
        let [r, g, b] = [0, 1, 2].map(|c| edged(x, y, c) * scale[c as usize]);
        r.min(g).min(b)
    };
    let down = |x, y| {
        (-PATCH..=PATCH)
            .map(|i| darkest(x, y + i))
            .fold(1.0, f32::min)
    };
    let patch = |x, y| (-PATCH..=PATCH).map(|i| down(x + i, y)).fold(1.0, f32::min);
    let soft = |x, y| {
        (0..5)
            .map(|i| SOFTEN[i] * patch(x, y + i as i32 - 2))
            .sum::<f32>()
    };
    let gain = |x, y| {
        let haze: f32 = (0..5).map(|i| SOFTEN[i] * soft(x + i as i32 - 2, y)).sum();
        1.0 / (1.0 - amount * haze).max(0.1)
    };
    let output = |x, y, c| {
        let light = sky[c.clamp(0, 2) as usize];
        ((hazy(x, y, c) - light) * gain(x, y) + light).clamp(0.0, 1.0)
    };

    #[schedule(estimated)]
    {
        hazy.estimate([1920, 1080, 3]);
        output.estimate([1920, 1080, 3]);
        auto();
    }
    #[schedule(hand)]
    {
        let lanes = target.lanes::<f32>();
        output.bound(c, 0..3).split_per_thread(y, strip, row, 2);
        output.reorder([x, c, row, strip]).parallel(strip);
        output.vectorize(x, lanes).unroll_all(c);
        for stage in [darkest, down, patch, soft, gain] {
            stage.store_at(output, strip).compute_at(output, row);
            stage.vectorize(x, 2 * lanes);
        }
    }
    output
}
