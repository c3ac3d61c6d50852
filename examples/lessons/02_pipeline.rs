//! A first pipeline: stages that read each other's neighbours.

use halide_examples::lessons::{grey_photograph, show_grey};
use halide_rt::prelude::*;

// A closure over coordinates is a stage: it says what each point is, on a grid with no edges.
// Nothing here says in what order to compute, or what to store, so the compiler chooses.
#[pipeline]
fn edges(input: In<u8, 2>) -> Out<u8, 2> {
    let source = input.repeat_edge();
    let wide = |x, y| source(x, y) as i16;
    let across = |x, y| wide(x + 1, y) - wide(x - 1, y);
    let down = |x, y| wide(x, y + 1) - wide(x, y - 1);
    |x, y| (across(x, y).abs() + down(x, y).abs()).min(255) as u8
}

fn main() -> anyhow::Result<()> {
    let input = grey_photograph()?;
    let mut output = Buffer::new(input.extents());
    edges(&input, &mut output)?;
    let across = input[[101, 50]].abs_diff(input[[99, 50]]);
    let down = input[[100, 51]].abs_diff(input[[100, 49]]);
    assert_eq!(output[[100, 50]], across.saturating_add(down));

    // The output's region decides what is computed.
    let mut patch = Buffer::new([8, 8]).with_min([100, 50]);
    edges(&input, &mut patch)?;
    assert_eq!(patch[[103, 52]], output[[103, 52]]);
    show_grey("edges", &output)
}
