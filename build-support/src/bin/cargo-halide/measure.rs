//! What each stage costs in a sample call, counted by the interpreter.

use halide_build_support::cargo::Result;
use halide_build_support::cargo::jobs::Job;
use halide_core::interpret::{
    Access, AccessKind, Arg, Array, Interpreter, Observer, Region, Stop, Value,
};
use halide_core::ir::{Argument, BufferArgument, Function, Map, Pipeline, Scalar, ScalarArgument};
use halide_core::lower::lower_required;

/// The most scalars in a sample buffer, and the most steps in the call.
const MOST_SCALARS: i128 = 1 << 23;
const MOST_STEPS: u64 = 1 << 28;

/// `loops` is the function before its storage is flattened, and `scheduled` has its stages.
pub fn table(job: &Job, loops: &Function, scheduled: &Pipeline, size: &[i64]) -> Result<String> {
    let mut arguments = sample_arguments(job, size)?;
    let (mut interpreter, mut meter) = (Interpreter::default(), Meter::default());
    (interpreter.check_races, interpreter.budget) = (false, MOST_STEPS);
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
        size.get(dim)
            .copied()
            .unwrap_or(if dim < 2 { 64 } else { 3 })
    };
    (0..buffer.dims.len()).map(|dim| (0, extent(dim))).collect()
}

/// Outputs have the sample's size. Inputs are zeros, of that size or as much more as is needed.
fn sample_arguments(job: &Job, size: &[i64]) -> Result<Vec<Arg>> {
    let pipeline = &job.algorithm.pipeline;
    let arguments = |inputs: &[Region]| -> Result<Vec<Arg>> {
        let argument = |argument: &Argument| match *argument {
            Argument::Scalar(place) => Ok(Arg::Scalars(sample_values(&pipeline.scalars[place]))),
            Argument::Input(id) => zeros(&pipeline.inputs[id.0], &inputs[id.0]),
            Argument::Output(place) => {
                let buffer = &pipeline.outputs[place].buffer;
                zeros(buffer, &sample_region(buffer, size))
            }
        };
        pipeline.arguments.iter().map(argument).collect()
    };
    let mut inputs: Vec<_> = pipeline
        .inputs
        .iter()
        .map(|input| sample_region(input, size))
        .collect();
    let required =
        lower_required(pipeline, &job.target, "required").map_err(|error| error.message)?;
    let sides = inputs.iter().map(Vec::len).sum::<usize>() as i64;
    let mut query = arguments(&inputs)?;
    query.push(Array::blank(Scalar::I64, 1, &[(0, 2 * sides)]).into());
    Interpreter::default()
        .run(&required, &mut query)
        .map_err(explain)?;
    let answer = query
        .last()
        .and_then(Arg::array)
        .into_iter()
        .flat_map(|answer| answer.values.chunks(2));
    for ((min, extent), needed) in inputs.iter_mut().flatten().zip(answer) {
        let (start, length) = (needed[0].as_index(), needed[1].as_index());
        if length > 0 {
            *min = start.min(0);
            *extent = (start + length).max(*extent) - *min;
        }
    }
    arguments(&inputs)
}

fn zeros(buffer: &BufferArgument, region: &Region) -> Result<Arg> {
    let count = region
        .iter()
        .fold(buffer.components as i128, |count, side| {
            count.saturating_mul(side.1.into())
        });
    if count > MOST_SCALARS {
        return Err(explain(Stop::OverBudget));
    }
    Ok(Array::blank(buffer.scalar, buffer.components, region)
        .filled(|_, _| Value::default())
        .into())
}

/// The default, or else the least of the range, or else one.
fn sample_values(argument: &ScalarArgument) -> Vec<Value> {
    let values = argument.vars.iter().enumerate().map(|(place, var)| {
        let stated = argument
            .default
            .as_ref()
            .map(|values| values[place])
            .or(argument.min);
        stated
            .and_then(Value::of)
            .unwrap_or_else(|| match var.ty().scalar {
                scalar if scalar.is_float() => Value::float(scalar, 1.0),
                scalar => Value::from_bits(scalar, 1),
            })
    });
    values.collect()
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
            let (min, max) = (
                coordinates().min().unwrap_or(0),
                coordinates().max().unwrap_or(0),
            );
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
