//! One step of the wave equation in a volume, with an eighth-order Laplacian.

use halide_rt::prelude::*;

const WEIGHTS: [f32; 5] = [
    -205.0 / 72.0,
    8.0 / 5.0,
    -1.0 / 5.0,
    8.0 / 315.0,
    -1.0 / 560.0,
];

#[pipeline(fast_math)]
pub fn seismic_wave(
    now: In<f32, 3>,
    before: In<f32, 3>,
    speed: In<f32, 3>,
    #[default(0.4)] step: f32,
) -> Out<f32, 3> {
    let field = now.constant_exterior(0.0);
    let laplacian = |x, y, z| {
        let mut sum = 3.0 * WEIGHTS[0] * field(x, y, z);
        for r in 1..5 {
            let along = field(x - r, y, z) + field(x + r, y, z);
            let across = field(x, y - r, z) + field(x, y + r, z);
            let down = field(x, y, z - r) + field(x, y, z + r);
            sum += WEIGHTS[r as usize] * (along + across + down);
        }
        sum
    };
    let output = |x, y, z| {
        let reach = speed(x, y, z) * step;
        2.0 * now(x, y, z) - before(x, y, z) + reach * reach * laplacian(x, y, z)
    };

    #[schedule(estimated)]
    {
        now.estimate([192, 160, 128]);
        before.estimate([192, 160, 128]);
        speed.estimate([192, 160, 128]);
        output.estimate([192, 160, 128]);
        auto();
    }
    #[schedule(hand)]
    {
        let lanes = target.lanes::<f32>();
        // Each task walks down a slab whose nine live planes stay in the cache.
        output.tile([y, z], [yo, zo], [y, z], [20, 64]);
        output.fuse(yo, zo, slab).parallel(slab).vectorize(x, lanes);
        field.store_at(output, slab).compute_at(output, z);
        field.vectorize(x, lanes);
    }
    output
}
