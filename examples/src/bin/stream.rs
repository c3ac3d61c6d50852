//! Halves an image that does not fit in memory, strip by strip.
//!
//! For each strip of the output, `required` names the rows to read. Both buffers are `within` their
//! whole images, so the strips have the bits of a single call, and nothing here knows the filter's size.

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use halide_rt::prelude::*;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

/// The buffers take one in so many bytes of the cap. The rest is for the program and its threads.
const CAP_PER_BUFFER_BYTE: usize = 2;

/// Smooths a file of grey bytes, and writes it at half the width and height.
#[derive(Parser)]
struct Arguments {
    /// One byte for each pixel, row by row, with no header.
    input: PathBuf,
    output: PathBuf,
    /// The pixels in a row of the input.
    #[arg(long)]
    width: NonZeroUsize,
    /// The most memory to use, in MiB.
    #[arg(long, default_value_t = 16)]
    memory: usize,
}

#[pipeline]
fn halve_grey(input: In<u8, 2>) -> Out<u8, 2> {
    const WEIGHTS: [u16; 5] = [1, 4, 6, 4, 1];
    let src = input.mirror_interior();
    let down = |x, y| {
        let tap = |k: i32| WEIGHTS[k as usize] * src(x, 2 * y + k - 2) as u16;
        (0..5).map(tap).sum::<u16>()
    };
    let output = |x, y| {
        let tap = |k: i32| WEIGHTS[k as usize] * down(2 * x + k - 2, y);
        (((0..5).map(tap).sum::<u16>() + 128) >> 8) as u8
    };

    #[schedule]
    {
        let lanes = target.lanes::<u16>();
        output.split(y, yo, yi, 8).parallel(yo).vectorize(x, lanes);
        down.compute_at(output, yi).vectorize(x, lanes);
    }
    output
}

fn main() -> ExitCode {
    match stream(&Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn stream(arguments: &Arguments) -> Result<()> {
    let (from, to) = (&arguments.input, &arguments.output);
    let mut input = File::open(from).with_context(|| format!("cannot open {}", from.display()))?;
    let (bytes, width) = (
        usize::try_from(input.metadata()?.len())?,
        arguments.width.get(),
    );
    ensure!(
        bytes.is_multiple_of(width),
        "{bytes} bytes are not whole rows of {width}"
    );
    let source = Region::try_new([0, 0], [width, bytes / width])?;
    let target = Region::new(source.extents().map(|extent| extent.div_ceil(2)));

    let is_the_input = to.exists() && same_file::is_same_file(from, to)?;
    ensure!(!is_the_input, "the output would overwrite the input");
    let mut output = File::create(to).with_context(|| format!("cannot create {}", to.display()))?;
    let budget = arguments.memory.saturating_mul(1 << 20) / CAP_PER_BUFFER_BYTE;
    let (mut top, mut strips) = (0, 0);
    while top < target.range(1).end {
        let (strip, rows) = next_strip(source, target, top, budget)?;
        let mut part = Buffer::try_new(rows.extents())?.with_min(rows.mins());
        input.seek(SeekFrom::Start(rows.mins()[1] as u64 * width as u64))?;
        input.read_exact(part.as_mut_slice())?;

        let mut result = Buffer::try_new(strip.extents())?.with_min(strip.mins());
        halve_grey(
            &part.view().within(source),
            &mut result.view_mut().within(target),
        )?;
        output.write_all(result.as_slice())?;
        (top, strips) = (strip.range(1).end, strips + 1);
    }
    let [width, height] = target.extents();
    println!("wrote {width} × {height} pixels; strips: {strips}");
    Ok(())
}

/// A strip of the target that starts at the row `top`, and the rows of the source that it needs. It is
/// halved until the two fit in `budget` bytes.
fn next_strip(
    source: Region<2>,
    target: Region<2>,
    top: i32,
    budget: usize,
) -> Result<(Region<2>, Region<2>)> {
    let bytes = |region: Region<2>| region.extents().iter().product::<usize>();
    let mut height = target.range(1).end - top;
    while height > 0 {
        let strip = Region::from([target.range(0), top..top + height]);
        let needed = halve_grey::required(source, strip.within(target))?;
        let rows = Region::from([source.range(0), needed.range(1)]);
        if bytes(strip) + bytes(rows) <= budget {
            return Ok((strip, rows));
        }
        height /= 2;
    }
    bail!("one row of the output needs more memory than that: raise --memory")
}
