//! Regions: what a call needs of its inputs, and views of memory that you already have.

use halide_examples::lessons::{grey_photograph, show_grey};
use halide_rt::ErrorKind;
use halide_rt::prelude::*;

// With no boundary condition, the input must hold every point that is read.
#[pipeline]
fn emboss(input: In<u8, 2>) -> Out<u8, 2> {
    |x, y| (128 + input(x + 1, y + 1) as i16 - input(x - 1, y - 1) as i16).clamp(0, 255) as u8
}

fn main() -> anyhow::Result<()> {
    let input = grey_photograph()?;
    let mut output = input.clone();

    // A call that would read outside is refused before it writes anything.
    let error = emboss(&input, &mut output).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutOfBounds);
    println!("{error}");

    // A view is a part of a buffer, with no copy. It can be flipped and transposed too.
    let mut middle = output.view_mut().crop(0, 150..450).crop(1, 50..350);
    let needed = emboss::required(input.region(), middle.region())?;
    assert_eq!((needed.range(0), needed.range(1)), (149..451, 49..351));
    emboss(&input, &mut middle)?;
    assert_eq!(output[[149, 50]], input[[149, 50]]);
    show_grey("emboss", &output)
}
