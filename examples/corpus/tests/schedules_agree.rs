//! Every schedule of a program gives the same output for the call that its estimates describe.
//!
//! The programs are compiled from their source, so the build script need not compile them:
//!
//! ```sh
//! HALIDE_PIPELINES=none cargo test -p halide-corpus --features programs
//! ```
//!
//! It runs at this machine's best level. `HALIDE_LONG=1` runs all that the machine has.

use halide_core::ir::{Action, Argument, BufferArgument, ScalarArgument, Source, Target};
use halide_core::with_large_stack;
use halide_harness::{GuardedMemory, Program, Scalar, Value, host_targets, is_long};
use halide_llvm::call::{self, Callable};
use halide_llvm::device::Devices;
use halide_rt::runtime::Dimension;
use std::path::Path;
use std::{error, fs};

type Result<T> = std::result::Result<T, Box<dyn error::Error>>;

/// Noise repeats after this many scalars, which is quicker to make. It is prime, so rows differ.
const NOISE_PERIOD: usize = 65_521;

#[test]
fn fitted() {
    check_folder("fitted", 40);
}

#[test]
fn held_out() {
    check_folder("held_out", 10);
}

fn check_folder(folder: &str, count: usize) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("src")
        .join(folder);
    let paths = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path());
    let mut paths = Vec::from_iter(paths.filter(|path| !path.ends_with("mod.rs")));
    paths.sort();
    assert_eq!(paths.len(), count);

    let mut targets = host_targets();
    if !is_long() {
        targets = targets.split_off(targets.len() - 1);
    }
    let mut failures = Vec::new();
    for path in &paths {
        for target in &targets {
            if let Err(error) = check(path, target) {
                failures.push(format!("{} at {:?}: {error}", path.display(), target.cpu));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

fn check(path: &Path, target: &Target) -> Result<()> {
    let program = Program::parse(&fs::read_to_string(path)?, target)?;
    if path.file_stem() != Some(program.pipeline.name.as_ref()) {
        return Err("the pipeline is not named as its file".into());
    }
    let names = Vec::from_iter(program.schedules.iter().map(|it| it.name.as_deref()));
    if names != [None, Some("estimated"), Some("hand")] {
        return Err(format!("the schedules are {names:?}").into());
    }
    if !program.schedules[0].directives.is_empty() {
        return Err("the default schedule has directives".into());
    }

    let run = |schedule, name| outputs(&program, schedule).map_err(|it| format!("{name}: {it}"));
    let by_hand = run(2, "hand")?;
    for (scalar, bytes) in &by_hand {
        // A blank output would agree with any other.
        let mut numbers = numbers(*scalar, bytes);
        let first = numbers.next();
        if !numbers.any(|number| number.is_finite() && Some(number) != first) {
            return Err("an output is blank".into());
        }
    }
    for (schedule, name) in [(0, "default"), (1, "estimated")] {
        for ((scalar, expected), (_, found)) in by_hand.iter().zip(run(schedule, name)?) {
            compare(*scalar, expected, &found, program.tolerance)
                .map_err(|difference| format!("{name}: {difference}"))?;
        }
    }
    Ok(())
}

/// With a tolerance, an integer that was rounded from a float may also be off by one.
fn compare(scalar: Scalar, expected: &[u8], found: &[u8], tolerance: f64) -> Result<()> {
    if expected == found {
        return Ok(());
    }
    let is_close = |a: f64, b: f64| match scalar.is_float() {
        true => (a - b).abs() <= tolerance * a.abs().max(1.0),
        false => (a - b).abs() <= tolerance.ceil(),
    };
    let mut pairs = numbers(scalar, expected)
        .zip(numbers(scalar, found))
        .enumerate();
    match pairs.find(|&(_, (a, b))| !is_close(a, b)) {
        Some((place, (a, b))) => Err(format!("scalar {place} is {b}, and {a} by hand").into()),
        None if tolerance == 0.0 => Err("the bits differ from those by hand".into()),
        None => Ok(()),
    }
}

fn numbers(scalar: Scalar, bytes: &[u8]) -> impl Iterator<Item = f64> {
    let size = scalar.bytes() as usize;
    let values = bytes
        .chunks(size)
        .map(move |it| Value::from_bytes(scalar, it));
    values.map(move |value| match scalar.is_float() {
        true => value.as_float(scalar),
        false => value.as_int(scalar) as f64,
    })
}

/// Compiles one schedule and calls it.
fn outputs(program: &Program, schedule: usize) -> Result<Vec<(Scalar, Vec<u8>)>> {
    let pipeline = &program.pipeline;
    let lowered = program.lower(schedule)?;
    let (function, devices) = (lowered.function(), Devices::default());
    let code = with_large_stack(|| Callable::load(function, &program.target, &devices))?;

    let estimate = |source, buffer: &BufferArgument| {
        let mut directives = program.schedules[1].directives.iter();
        let extents = directives.find_map(|directive| match &directive.action {
            Action::Estimate(extents) if directive.subject.source == source => Some(extents),
            _ => None,
        });
        extents.ok_or_else(|| format!("`{}` has no estimate", buffer.name))
    };
    let mut memory = Vec::new();
    for argument in &pipeline.arguments {
        memory.push(match *argument {
            Argument::Scalar(place) => Memory::default_of(&pipeline.scalars[place])?,
            Argument::Input(id) => {
                let buffer = &pipeline.inputs[id.0];
                Memory::noise(buffer, estimate(Source::Input(id), buffer)?, id.0)
            }
            Argument::Output(place) => {
                let output = &pipeline.outputs[place];
                let extents = estimate(Source::Stage(output.stage), &output.buffer)?;
                // Other noise for each schedule, so that a point that is never written differs.
                Memory::noise(&output.buffer, extents, usize::MAX - schedule)
            }
        });
    }
    let arguments = Vec::from_iter(memory.iter_mut().map(Memory::argument));
    // SAFETY: Each argument has its own memory, of its parameter's type and as large as its dimensions.
    unsafe { code.call(&pipeline.name, &arguments) }?;

    let all = pipeline.arguments.iter().zip(memory);
    let written = all.filter(|(argument, _)| matches!(argument, Argument::Output(_)));
    Ok(written
        .map(|(_, mut it)| (it.scalar, it.bytes().to_vec()))
        .collect())
}

/// An argument, which ends where a page that cannot be touched begins.
struct Memory {
    pages: GuardedMemory,
    length: usize,
    scalar: Scalar,
    /// A buffer's dimensions, and the scalars in one of its elements.
    layout: Option<(Vec<Dimension>, usize)>,
}

impl Memory {
    /// Repeats the values until there are `count`.
    fn new(scalar: Scalar, values: &[Value], count: usize) -> Memory {
        let size = scalar.bytes() as usize;
        let mut period = vec![0; values.len() * size];
        for (value, place) in values.iter().zip(period.chunks_mut(size)) {
            value.to_bytes(place);
        }
        let length = count * size;
        let mut memory = Memory {
            pages: GuardedMemory::new(length),
            length,
            scalar,
            layout: None,
        };
        for part in memory.bytes().chunks_mut(period.len()) {
            part.copy_from_slice(&period[..part.len()]);
        }
        memory
    }

    fn default_of(argument: &ScalarArgument) -> Result<Memory> {
        let constants = argument.default.as_ref();
        let values: Vec<_> = constants
            .and_then(|constants| constants.iter().map(|&it| Value::of(it)).collect())
            .ok_or_else(|| format!("`{}` has no default", argument.name))?;
        Ok(Memory::new(
            argument.vars[0].ty().scalar,
            &values,
            values.len(),
        ))
    }

    /// A dense buffer of floats from 0 to 1, or of any integers.
    fn noise(buffer: &BufferArgument, extents: &[i64], seed: usize) -> Memory {
        let (scalar, mut rng) = (buffer.scalar, fastrand::Rng::with_seed(seed as u64));
        let values = Vec::from_iter((0..NOISE_PERIOD).map(|_| match scalar.is_float() {
            true => Value::float(scalar, rng.f64()),
            false => Value::from_bits(scalar, rng.u64(..)),
        }));
        let (mut dims, mut stride) = (Vec::new(), buffer.components as i64);
        for &extent in extents {
            dims.push(Dimension {
                min: 0,
                extent,
                stride,
            });
            stride *= extent;
        }
        Memory {
            layout: Some((dims, buffer.components)),
            ..Memory::new(scalar, &values, stride as usize)
        }
    }

    fn bytes(&mut self) -> &mut [u8] {
        let all = self.pages.bytes();
        let start = all.len() - self.length;
        &mut all[start..]
    }

    fn argument(&mut self) -> call::Argument<'_> {
        let host = self.bytes().as_mut_ptr();
        match &self.layout {
            None => call::Argument::Scalars(host),
            Some((dims, components)) => call::Argument::Buffer {
                host,
                dims,
                components: *components,
                component_stride: 1,
                is_initialized: true,
            },
        }
    }
}
