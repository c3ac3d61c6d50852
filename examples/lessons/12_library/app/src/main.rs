//! Libraries: another crate's helpers, fused into this crate's pipeline. Read `../tones` first.

use halide_rt::prelude::*;
use tones::{PUNCHY, in_strips, soften};

#[pipeline]
fn poster(input: In<f32, 2>) -> Out<f32, 2> {
    let soft = soften(input.repeat_edge());
    let out = |x, y| PUNCHY.apply(soft(x, y));
    // The library's stages are this pipeline's, so no image is stored between the two crates.
    #[schedule]
    {
        in_strips(out, x, y, strip);
        soft.inner(rows).compute_at(out, strip).vectorize(x, 8);
    }
    out
}

fn main() -> Result<(), halide_rt::Error> {
    let step = Buffer::from_fn([64, 48], |[x, _]| if x < 32 { 0.25 } else { 0.75 });
    let mut output = Buffer::new([64, 48]);
    poster(&step, &mut output)?;

    let edge = [30, 31, 32, 33].map(|x| output[[x, 20]]);
    println!("across the edge: {edge:?}");
    assert_eq!(edge, [0.0, 0.25, 0.75, 1.0]);
    assert_eq!(edge[1], PUNCHY.apply(0.375));
    Ok(())
}
