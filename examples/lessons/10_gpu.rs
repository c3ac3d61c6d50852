//! A GPU is one more schedule. Run this with `--features cuda`, `--features opencl`, or with no card
//! `--features sim` and `HALIDE_DEVICE=sim`, which also checks each access.

use halide_examples::lessons::{grey_photograph, show_grey};
use halide_rt::prelude::*;
use halide_rt::{Device, ErrorKind};

#[pipeline]
fn soften(input: In<u8, 2>) -> Out<u8, 2> {
    let source = input.repeat_edge();
    let across = |x, y| (-2..=2).map(|i| source(x + i, y) as u16).sum::<u16>();
    let output = |x, y| ((-2..=2).map(|i| across(x, y + i)).sum::<u16>() / 25) as u8;

    #[schedule(gpu)]
    {
        // Each tile is a block of threads.
        output.gpu_tile([x, y], [xo, yo], [xi, yi], [32, 8]);
        // A stage computed in a block is in shared memory. The compiler adds the barrier.
        across.compute_at(output, xo).gpu_threads([x, y]);
    }
    output
}

fn main() -> anyhow::Result<()> {
    let input = grey_photograph()?;
    let [mut once, mut twice, mut on_cpu] = [(); 3].map(|()| Buffer::new(input.extents()));
    if Device::current().is_err() {
        // A GPU schedule never falls back to the CPU.
        let error = soften::gpu(&input, &mut once).unwrap_err();
        assert!(matches!(
            error.kind(),
            ErrorKind::Unsupported | ErrorKind::Device
        ));
        println!("{error}");
        return Ok(());
    }
    // `once` stays on the device between the calls, which do not wait.
    soften::gpu(&input, &mut once)?;
    soften::gpu(&once, &mut twice)?;

    // Reading a buffer waits and copies. The bits are those that the CPU gives.
    soften(&once, &mut on_cpu)?;
    assert_eq!(twice.as_slice(), on_cpu.as_slice());
    show_grey("gpu", &twice)
}
