//! The new velocity of each body, under the pull of all the others.

use halide_rt::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Element)]
#[repr(C)]
pub struct Body {
    pub x: f64,
    pub y: f64,
    pub z: f64,
    pub mass: f64,
}

#[pipeline]
pub fn gravity(
    bodies: In<Body, 1>,
    velocities: In<[f64; 3], 1>,
    #[default(0.01)] step: f64,
    #[default(0.05)] softening: f64,
) -> Out<[f64; 3], 1> {
    let output = |i| {
        let own = bodies(i);
        let mut velocity = velocities(i);
        for j in bodies.range(0) {
            let other = bodies(j);
            let (dx, dy, dz) = (other.x - own.x, other.y - own.y, other.z - own.z);
            let squared = dx * dx + dy * dy + dz * dz + softening * softening;
            let pull = step * other.mass / (squared * squared.sqrt());
            velocity[0] += pull * dx;
            velocity[1] += pull * dy;
            velocity[2] += pull * dz;
        }
        velocity
    };

    #[schedule(estimated)]
    {
        bodies.estimate([2048]);
        velocities.estimate([2048]);
        output.estimate([2048]);
        auto();
    }
    #[schedule(hand)]
    {
        output.split(i, block, i, 64).parallel(block);
        output.vectorize(i, 2 * target.lanes::<f64>());
    }
    output
}
