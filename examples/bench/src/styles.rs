//! A program with operators and an enum, beside the same one in free functions.

use crate::table::{Table, figure, ratio};
use crate::timing::race;
use anyhow::{Result, ensure};
use halide_examples::styles::{Blend, with_functions, with_types};
use halide_rt::{View, ViewMut};
use std::cell::RefCell;

const WEIGHT: f32 = 0.3;

pub fn measure(title: &str) -> Result<Table> {
    let mut table = Table::new(
        title,
        &["size", "types ms", "functions ms", "functions / types"],
    );
    let mut random = fastrand::Rng::with_seed(0);
    // The first fits in a core's cache, so that memory hides no difference.
    for [width, height] in [[256, 64], [1920, 1080]] {
        // Where a buffer lies in memory changes a time by more than a style could, so both use the same.
        let (size, tall, pitch) = ([width, height], [width, height + 1], 3 * width);
        let layer = |_| Vec::from_iter((0..pitch * (height + 1)).map(|_| random.f32()));
        let [below, above] = [(); 2].map(layer);
        let output = RefCell::new(vec![0.0; pitch * height]);
        let mut typed = || {
            Ok(with_types(
                &View::from_scalars(&below, tall, pitch)?,
                &View::from_scalars(&above, tall, pitch)?,
                Blend::Mix(WEIGHT),
                &mut ViewMut::from_scalars(&mut output.borrow_mut(), size, pitch)?,
            )?)
        };
        let mut plain = || {
            Ok(with_functions(
                &View::from_scalars(&below, tall, pitch)?,
                &View::from_scalars(&above, tall, pitch)?,
                WEIGHT,
                &mut ViewMut::from_scalars(&mut output.borrow_mut(), size, pitch)?,
            )?)
        };
        let [types, functions] = race([&mut typed, &mut plain])?;
        let result = |side: &dyn Fn() -> Result<()>| {
            output.borrow_mut().fill(0.0);
            side().map(|()| output.borrow().clone())
        };
        ensure!(result(&typed)? == result(&plain)?, "the two styles differ");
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
