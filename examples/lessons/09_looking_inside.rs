//! Looking inside: printing values, and finding where the time goes. Try also
//!
//! ```sh
//! HALIDE_PROFILE=1 cargo run --example 09_looking_inside
//! cargo halide picture glow bright --image images/coffee.png    # in `examples`
//! cargo halide tune glow --time 20
//! ```

use halide_examples::lessons::{grey_photograph, show_grey};
use halide_rt::Profile;
use halide_rt::prelude::*;

#[pipeline]
fn glow(input: In<u8, 2>) -> Out<u8, 2> {
    let source = input.repeat_edge();
    let bright = |x, y| source(x, y).saturating_sub(160) as u16;
    let across = |x, y| (-7..=7).map(|i| bright(x + i, y)).sum::<u16>();
    let halo = |x, y| (-7..=7).map(|i| across(x, y + i)).sum::<u16>() / 128;
    |x, y| {
        if (x, y) == (300, 200) {
            // It prints as the point is computed. While a pipeline has one, its automatic schedule
            // is a plain and slow one, in which each point is computed once.
            dbg!(source(x, y), halo(x, y));
        }
        source(x, y).saturating_add(halo(x, y) as u8)
    }
}

fn main() -> anyhow::Result<()> {
    let input = grey_photograph()?;
    let mut output = Buffer::new(input.extents());
    glow(&input, &mut output)?;
    assert!(
        output
            .iter()
            .zip(input.iter())
            .all(|(after, before)| after >= before)
    );
    assert_ne!(output.as_slice(), input.as_slice());

    // Empty, unless the profiler is built in.
    print!("{}", Profile::take());
    show_grey("glow", &output)
}
