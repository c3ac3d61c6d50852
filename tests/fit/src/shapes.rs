//! Programs with no schedule, in calls of other sizes and layouts than they were scheduled for.

use crate::programs::{self, Program};
use crate::timing::{Call, compile};
use anyhow::{Context, Error, Result};
use cargo_halide::native::Code;
use cargo_halide::sample::{Sample, Shape};
use halide_core::ir::{Action, Schedule};

/// A dimension that is longer than this is a side of an image, or the length of a signal.
const LONG: i64 = 200;
/// The most channels that may be interleaved.
const CHANNELS: i64 = 4;
/// The time that each schedule is run for.
const SECONDS: f64 = 0.05;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    subject: crate::Subject,
    /// The pixels of each call: by default 64 × 64, 1080p and 50 MP
    #[arg(long, default_value = "4096,2073600,50000000", value_delimiter = ',')]
    pixels: Vec<f64>,
    /// Leaves out a call that is predicted to take more seconds
    #[arg(long, default_value_t = 0.5)]
    longest: f64,
}

pub fn run(options: &Options) -> Result<()> {
    let subject = &options.subject;
    println!("The time with no schedule, and that over the time with estimates of this very size.");
    println!(
        "Then the times transposed, and with the channels laid the other way, over the first."
    );
    println!(
        "{:28}    pixels        ms estimated transposed channels",
        "program"
    );
    for name in programs::names(&subject.programs)? {
        let program = Program::read(&name, &subject.level)?;
        let unaided = compile(&program, &[program.unaided()]).swap_remove(0)?;
        for &pixels in &options.pixels {
            match row(options, &program, &unaided, pixels) {
                Ok(row) => println!("{name:28} {pixels:9} {row}"),
                Err(error) => eprintln!("{name:28} {pixels:9} {error:#}"),
            }
        }
    }
    Ok(())
}

fn row(options: &Options, program: &Program, unaided: &Code, pixels: f64) -> Result<String> {
    let (subject, pipeline) = (&options.subject, &program.pipeline);
    let prices = crate::prices(&subject.level, subject.prices.as_ref())?;
    let mut sample = Sample::typical(pipeline, &program.scheduler(&program.estimated, prices)?);
    resize(program, &mut sample, pixels)?;
    let estimated = with_estimates(program, &mut sample);
    let mut scheduler = program.scheduler(&estimated, prices)?;
    let best = scheduler.search().swap_remove(0);
    let is_quick = scheduler.time(&best) < Some(options.longest * 1e9);
    anyhow::ensure!(is_quick, "it would take too long");
    let estimated = compile(program, &[estimated]).swap_remove(0)?;
    let time = |sample: &Sample, codes: &[&Code]| {
        let mut call = Call::new(program, sample)?;
        codes.iter().try_for_each(|code| call.check(code))?;
        call.race(codes, subject.threads[0], SECONDS)
    };
    let dense = time(&sample, &[unaided, &estimated])?;
    let mut row = format!("{:9.4} {:9.2}", dense[0] * 1e3, dense[0] / dense[1]);
    for innermost in [transposed, with_channels_turned] {
        let (mut other, mut differs) = (sample.clone(), false);
        for (.., shape) in other.shapes(pipeline) {
            let dim = innermost(shape).unwrap_or(shape.innermost);
            differs |= std::mem::replace(&mut shape.innermost, dim) != dim;
        }
        row += &match differs {
            true => format!("{:10.2}", time(&other, &[unaided])?[0] / dense[0]),
            false => format!("{:>10}", "-"),
        };
    }
    Ok(row)
}

/// Scales every long dimension alike, so that the largest buffer has about so many pixels.
fn resize(program: &Program, sample: &mut Sample, pixels: f64) -> Result<()> {
    let long =
        |shape: &Shape| Vec::from_iter(shape.region.iter().map(|it| it.1).filter(|&it| it > LONG));
    let sides = sample.shapes(&program.pipeline).map(|it| long(it.2));
    let largest = sides.max_by_key(|it| it.iter().product::<i64>());
    let largest = largest.filter(|it| !it.is_empty());
    let largest = largest.context("it has no long dimension")?;
    let factor = (pixels / largest.iter().product::<i64>() as f64).powf(1.0 / largest.len() as f64);
    for (.., shape) in sample.shapes(&program.pipeline) {
        for (_, extent) in shape.region.iter_mut().filter(|it| it.1 > LONG) {
            *extent = (*extent as f64 * factor).round().max(1.0) as i64;
        }
    }
    sample.fit(&program.pipeline).map_err(Error::msg)
}

fn with_estimates(program: &Program, sample: &mut Sample) -> Schedule {
    let mut schedule = program.estimated.clone();
    for (source, _, shape) in sample.shapes(&program.pipeline) {
        for directive in &mut schedule.directives {
            if let (Action::Estimate(extents), true) =
                (&mut directive.action, directive.subject.source == source)
            {
                *extents = shape.region.iter().map(|it| it.1).collect();
            }
        }
    }
    schedule
}

/// The dimensions that are not channels.
fn sides(shape: &Shape) -> Vec<usize> {
    Vec::from_iter((0..shape.region.len()).filter(|&dim| shape.region[dim].1 > 2 * CHANNELS))
}

fn transposed(shape: &Shape) -> Option<usize> {
    sides(shape).get(1).copied()
}

/// Planes for interleaved channels, and the other way round.
fn with_channels_turned(shape: &Shape) -> Option<usize> {
    let channels = (shape.region.iter()).position(|it| (2..=CHANNELS).contains(&it.1))?;
    match sides(shape)[..] {
        [first, _] if shape.innermost == channels => Some(first),
        [_, _] => Some(channels),
        _ => None,
    }
}
