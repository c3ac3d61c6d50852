//! A first kernel: write the function for one pixel, and run it over an image.

use halide_examples::lessons::{photograph, show};
use halide_rt::prelude::*;

// `pixel` is one element of an input. `x` is its column. A uniform is the same for the whole launch.
#[kernel]
fn half_negative(pixel: [u8; 3], x: i32, #[uniform] edge: i32) -> [u8; 3] {
    if x < edge {
        pixel
    } else {
        pixel.map(|level| 255 - level)
    }
}

fn main() -> anyhow::Result<()> {
    let input = photograph()?;
    let mut output = Buffer::new(input.extents());

    // The launch uses every core, and vectors.
    half_negative::for_each(&input, 300, &mut output)?;
    assert_eq!(output[[299, 10]], input[[299, 10]]);
    assert_eq!(output[[300, 10]][0], 255 - input[[300, 10]][0]);

    // It is still a function.
    assert_eq!(half_negative([0, 55, 255], 7, 0), [255, 200, 0]);
    show("kernel", &output)
}
