//! Parts: helpers that build stages, loops at build time, and generic pipelines.

use halide_examples::lessons::{grey_photograph, show_grey};
use halide_rt::prelude::*;

// A helper is written out wherever it is used. It can take and return stages.
#[helper]
fn halve(image: Stage<f32, 2>) -> Stage<f32, 2> {
    let rows = |x, y| image(x, 2 * y) + image(x, 2 * y + 1);
    |x, y| (rows(2 * x, y) + rows(2 * x + 1, y)) / 4.0
}

// Each combination of the instances is compiled.
#[pipeline(instances(T = [u8, f32], STEPS = [1, 3]))]
fn thumbnail<T: Element, const STEPS: usize>(input: In<T, 2>) -> Out<T, 2> {
    // This loop runs during `cargo build`, and leaves a chain of stages.
    let mut levels = vec![|x, y| input(x, y) as f32];
    for step in 0..STEPS {
        levels.push(halve(levels[step]));
    }
    // A schedule is a program too.
    #[schedule]
    {
        for level in &levels[1..] {
            level.compute_root().vectorize(x, target.lanes::<f32>());
        }
    }
    |x, y| levels[STEPS](x, y) as T
}

fn main() -> anyhow::Result<()> {
    let mut mean = Buffer::new([1, 1]);
    thumbnail::<f32, 1>(
        &Buffer::from_fn([2, 2], |[x, y]| (x + 2 * y) as f32),
        &mut mean,
    )?;
    assert_eq!(mean[[0, 0]], 1.5);

    let input = grey_photograph()?;
    let mut output = Buffer::new(input.extents().map(|side| side / 8));
    thumbnail::<u8, 3>(&input, &mut output)?;
    let corner: u32 = input
        .view()
        .crop(0, 0..8)
        .crop(1, 0..8)
        .iter()
        .map(|&level| u32::from(level))
        .sum();
    assert_eq!(u32::from(output[[0, 0]]), corner / 64);
    show_grey("thumbnail", &output)
}
