//! What each stage costs in a sample call, counted by the interpreter.

use crate::sample::{self, Given, Sample};
use halide_build_support::cargo::Result;
use halide_build_support::cargo::jobs::Job;
use halide_core::ir::{Argument, BufferArgument, Function, Map, Pipeline, Scalar};
use halide_core::schedule::auto::Guesses;
use halide_interpret::{
    Access, AccessKind, Arg, Array, Interpreter, Observer, Region, Stop, Value,
};

/// The most scalars in a sample buffer, and the most steps in the call.
const MOST_SCALARS: i128 = 1 << 23;
const MOST_STEPS: u64 = 1 << 28;
/// Unless the user gives a size, the call is on an image this many pixels square, with this extent
/// in each further dimension.
const DEFAULT_SIDE: i64 = 64;
const DEFAULT_CHANNELS: i64 = 3;

/// A row for each stage: its region, its storage, and how many times each point is computed.
///
/// `loops` is the function before its storage is flattened, and `scheduled` has its stages.
pub fn table(job: &Job, loops: &Function, scheduled: &Pipeline, size: &[i64]) -> Result<String> {
    let mut arguments = sample_arguments(job, size)?;
    let mut meter = Meter::default();
    let mut interpreter = Interpreter::default();
    interpreter.check_races = false;
    interpreter.budget = MOST_STEPS;
    interpreter
        .observe(loops, &mut arguments, &mut meter)
        .map_err(explain)?;

    let mut rows = vec![["stage", "region", "storage", "computed"].map(String::from)];
    for (place, stage) in scheduled.stages.iter().enumerate() {
        let (name, cost) = (stage.name.clone(), meter.stages.get(&stage.name));
        let output = scheduled
            .outputs
            .iter()
            .find(|output| output.stage.0 == place);
        rows.push(match (output, cost.filter(|cost| cost.bytes > 0)) {
            (Some(output), _) => [
                name,
                show(&sample_region(&output.buffer, size)),
                "output".into(),
                String::new(),
            ],
            (None, Some(cost)) => {
                let ratio = cost.computed as f64 / cost.points.len().max(1) as f64;
                [
                    name,
                    show(&cost.region()),
                    format!("{} bytes", cost.bytes),
                    format!("{ratio:.2}×"),
                ]
            }
            (None, None) => [name, String::new(), "none".into(), "at each use".into()],
        });
    }
    let widths = [0, 1, 2].map(|column| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
    });
    let line = |[a, b, c, d]: &[String; 4]| {
        let [first, second, third] = widths;
        format!("{a:first$}  {b:second$}  {c:third$}  {d}")
            .trim_end()
            .to_owned()
            + "\n"
    };
    Ok(rows.iter().map(line).collect())
}

fn show(region: &Region) -> String {
    let sides = region
        .iter()
        .map(|(min, extent)| format!("{min}..{}", min + extent));
    sides.collect::<Vec<_>>().join(" × ")
}

fn explain(stop: Stop) -> String {
    match stop {
        Stop::Refused { message, .. } => format!("the sample call is refused: {message}"),
        Stop::OverBudget => "the sample call is too large: give a smaller --size".to_owned(),
        fault => fault.to_string(),
    }
}

fn sample_region(buffer: &BufferArgument, size: &[i64]) -> Region {
    let extent = |dim: usize| {
        size.get(dim).copied().unwrap_or(if dim < 2 {
            DEFAULT_SIDE
        } else {
            DEFAULT_CHANNELS
        })
    };
    (0..buffer.dims.len()).map(|dim| (0, extent(dim))).collect()
}

/// Outputs have the sample's size. Inputs are zeros, of that size or as much more as is needed.
fn sample_arguments(job: &Job, size: &[i64]) -> Result<Vec<Arg>> {
    let pipeline = &job.algorithm.pipeline;
    let mut sample = Sample::new(pipeline, &Guesses::unaided(pipeline), |_, buffer| {
        sample_region(buffer, size)
            .iter()
            .map(|&(_, extent)| extent)
            .collect()
    });
    sample.fit(pipeline)?;
    let argument = |(argument, given): (&Argument, Given)| match (
        given,
        sample::buffer_of(pipeline, *argument),
    ) {
        (Given::Buffer(shape), Some((_, buffer))) => zeros(buffer, &shape.region),
        (Given::Scalars(_, values), _) => Ok(Arg::Scalars(values)),
        (Given::List(scalar), _) => Ok(Arg::List(scalar, Vec::new())),
        _ => unreachable!("a sample has a shape for each buffer"),
    };
    pipeline
        .arguments
        .iter()
        .zip(sample.0)
        .map(argument)
        .collect()
}

fn zeros(buffer: &BufferArgument, region: &Region) -> Result<Arg> {
    if sample::scalars_in(buffer, region) > MOST_SCALARS {
        return Err(explain(Stop::OverBudget));
    }
    Ok(Array::blank(buffer.scalar, buffer.components, region)
        .filled(|_, _| Value::default())
        .into())
}

#[derive(Default)]
struct Meter {
    stages: Map<String, Cost>,
}

#[derive(Default)]
struct Cost {
    /// How many times the code that computes the stage has begun.
    runs: u64,
    /// The last run that wrote each point.
    points: Map<Vec<i64>, u64>,
    /// A point counts once in each run, whatever its components and updates.
    computed: u64,
    live_bytes: usize,
    /// The most that was held at once.
    bytes: usize,
}

impl Cost {
    fn region(&self) -> Region {
        let dims = self.points.keys().next().map_or(0, Vec::len);
        let side = |dim: usize| {
            let coordinates = || self.points.keys().map(|point| point[dim]);
            let min = coordinates().min().unwrap_or(0);
            let max = coordinates().max().unwrap_or(0);
            (min, max - min + 1)
        };
        (0..dims).map(side).collect()
    }
}

impl Meter {
    fn of(&mut self, name: &str) -> &mut Cost {
        self.stages.entry(name.to_owned()).or_default()
    }
}

impl Observer for Meter {
    fn enter_stage(&mut self, name: &str) {
        self.of(name).runs += 1;
    }

    fn allocate(&mut self, name: &str, scalar: Scalar, elements: usize) {
        let cost = self.of(name);
        cost.live_bytes += elements * scalar.bytes() as usize;
        cost.bytes = cost.bytes.max(cost.live_bytes);
    }

    fn release(&mut self, name: &str, scalar: Scalar, elements: usize) {
        self.of(name).live_bytes -= elements * scalar.bytes() as usize;
    }

    fn access(&mut self, access: &Access) {
        if access.kind != AccessKind::Load {
            let cost = self.of(access.name);
            let earlier = cost.points.insert(access.place.to_vec(), cost.runs);
            cost.computed += u64::from(earlier != Some(cost.runs));
        }
    }
}
