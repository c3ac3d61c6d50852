//! A program with operators and an enum, beside the same one in free functions.

use crate::table::{Table, figure, ratio};
use crate::timing::race;
use anyhow::{Result, ensure};
use halide_examples::styles::{Blend, Rgb, with_functions, with_types};
use halide_rt::Buffer;

const WEIGHT: f32 = 0.3;

pub fn measure(title: &str) -> Result<Table> {
    let mut table = Table::new(
        title,
        &["size", "types ms", "functions ms", "functions / types"],
    );
    let mut random = fastrand::Rng::with_seed(0);
    // The first fits in a core's cache, so that memory hides no difference.
    for [width, height] in [[256, 64], [1920, 1080]] {
        let arrays = [(); 2]
            .map(|()| Buffer::from_fn([width, height + 1], |_| [(); 3].map(|()| random.f32())));
        let structs = arrays
            .each_ref()
            .map(|layer| layer.map(|[r, g, b]| Rgb { r, g, b }));
        let (mut typed, mut plain) = (Buffer::new([width, height]), Buffer::new([width, height]));
        let [types, functions] = race([
            &mut || {
                Ok(with_types(
                    &structs[0],
                    &structs[1],
                    Blend::Mix(WEIGHT),
                    &mut typed,
                )?)
            },
            &mut || Ok(with_functions(&arrays[0], &arrays[1], WEIGHT, &mut plain)?),
        ])?;
        ensure!(
            typed.map(|Rgb { r, g, b }| [r, g, b]) == plain,
            "the two styles differ"
        );
        table.push(
            &format!("{width}×{height}"),
            [
                figure(types * 1e3),
                figure(functions * 1e3),
                ratio(functions / types),
            ],
        );
    }
    Ok(table)
}
