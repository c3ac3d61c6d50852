//! Other machines. With the target's linker, nothing else is needed:
//!
//! ```sh
//! rustup target add aarch64-unknown-linux-gnu
//! cargo build --example 11_cross_compiling --target aarch64-unknown-linux-gnu
//! ```
//!
//! In `examples`, these need no linker. The second writes a library and a header for C.
//!
//! ```sh
//! cargo halide show average --target aarch64-unknown-linux-gnu --asm
//! cargo halide emit average --target aarch64-linux-android -o out
//! ```

use halide_rt::prelude::*;

#[pipeline]
fn average(a: In<u8, 1>, b: In<u8, 1>) -> Out<u8, 1> {
    // This is one instruction on each: `vpavgb` on x86, and `urhadd` on ARM.
    let output = |x| ((a(x) as u16 + b(x) as u16).div_ceil(2)) as u8;

    // The block runs for each CPU level of the target, and a call picks the best that it can use.
    #[schedule]
    {
        let vectors = if target.arch() == "aarch64" { 4 } else { 2 };
        output.vectorize(x, vectors * target.lanes::<u8>());
    }
    output
}

fn main() -> anyhow::Result<()> {
    let (a, b) = (
        Buffer::from_fn([200], |[x]| x as u8),
        Buffer::from_fn([200], |_| 255),
    );
    let mut output = Buffer::new([200]);
    average(&a, &b, &mut output)?;

    // Every machine gives the same bits.
    assert!((0..200).all(|x| i32::from(output[[x]]) == (x + 256) / 2));
    println!("right on {}", std::env::consts::ARCH);
    Ok(())
}
