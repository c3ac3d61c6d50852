//! The shares of neutrons that pass through and come back from a slab of each material, by random walks.

use halide_rt::prelude::*;

const MOST_COLLISIONS: i32 = 100;

/// A material is how often it scatters and how often it absorbs, in a unit of length.
#[pipeline]
pub fn neutron_shield(
    materials: In<[f32; 2], 1>,
    #[range(1..=1_000_000)]
    #[default(8192)]
    neutrons: i32,
    #[default(3.0)] thickness: f32,
    #[default(7)] seed: u32,
) -> (Out<f32, 1>, Out<f32, 1>) {
    // Absorption lowers a neutron's weight, so a walk ends only outside the slab or when little is left.
    let walk = |neutron, material| {
        let [scatters, absorbs] = materials(material);
        let rate = scatters + absorbs + 1e-6;
        let (mut depth, mut heading, mut weight) = (0.0f32, 1.0f32, 1.0f32);
        let mut collisions = 0;
        while collisions < MOST_COLLISIONS && weight > 0.001 {
            let chance = random_f32(seed, [neutron, material, 2 * collisions]);
            depth -= heading * fast_ln(1.0 - chance) / rate;
            if !(0.0..thickness).contains(&depth) {
                break;
            }
            weight *= scatters / rate;
            heading = 2.0 * random_f32(seed, [neutron, material, 2 * collisions + 1]) - 1.0;
            collisions += 1;
        }
        (depth, (weight * 4096.0) as u32)
    };
    let mut beyond = |material| 0u32;
    let mut behind = |material| 0u32;
    for material in beyond.domain() {
        for neutron in 0..neutrons {
            let (depth, weight) = walk(neutron, material);
            beyond[material] += if depth >= thickness { weight } else { 0 };
        }
    }
    for material in behind.domain() {
        for neutron in 0..neutrons {
            let (depth, weight) = walk(neutron, material);
            behind[material] += if depth < 0.0 { weight } else { 0 };
        }
    }
    let passed = |material| beyond(material) as f32 / (4096.0 * neutrons as f32);
    let reflected = |material| behind(material) as f32 / (4096.0 * neutrons as f32);

    #[schedule(estimated)]
    {
        materials.estimate([48]);
        passed.estimate([48]);
        reflected.estimate([48]);
        auto();
    }
    #[schedule(hand)]
    {
        let lanes = target.lanes::<f32>();
        walk.compute_root().parallel(material);
        walk.vectorize(neutron, lanes);
        for tally in [beyond, behind] {
            tally
                .compute_root()
                .update(0)
                .vectorize(neutron, 2 * lanes)
                .parallel(material);
        }
    }
    (passed, reflected)
}
