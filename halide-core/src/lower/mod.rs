//! From a scheduled pipeline to a function.
//!
//! The passes listed here and then [`optimize::PASSES`] run in order. Building the loops is the
//! large step: it walks the schedule from the outputs inwards, and infers regions as it goes.

mod arguments;
mod build;
mod device;
mod entry;
mod flatten;
mod guards;
mod hoist;
mod origins;
mod release;

pub use flatten::STACK_LIMIT;
pub(crate) use guards::guard_reads;

use crate::diagnostic::Result;
use crate::ir::{Function, Pipeline, Schedule, Target, Var};
use crate::optimize;
use crate::schedule::{self, Plan};
use arguments::Arguments;
use std::time::{Duration, Instant};

/// The state of a function after a pass.
pub struct Step<'a> {
    pub pass: &'static str,
    pub time: Duration,
    pub function: &'a Function,
    /// The pipeline, with the stages that the schedule added.
    pub pipeline: &'a Pipeline,
}

/// What the passes share.
struct Lowering<'a> {
    /// The algorithm before the schedule added stages. It alone decides which calls are accepted.
    algorithm: &'a Pipeline,
    plan: &'a Plan,
    target: &'a Target,
    arguments: Arguments,
}

type Pass = fn(&mut Function, &Lowering) -> Result<()>;

const PASSES: &[(&str, Pass)] = &[
    ("build loops", build::build_loops),
    ("flatten storage", flatten::flatten_storage),
    ("release early", release::release_early),
];

/// What a GPU schedule adds, once the optimiser has partitioned and unrolled its loops.
const DEVICE_PASSES: &[(&str, Pass)] = &[
    ("cut kernels", device::cut_kernels),
    ("mirror buffers", device::mirror_buffers),
];

/// Lowers one schedule of a pipeline to a function named `symbol`.
pub fn lower(
    pipeline: &Pipeline,
    schedule: &Schedule,
    target: &Target,
    symbol: &str,
) -> Result<Function> {
    lower_observed(pipeline, schedule, target, symbol, &mut |_| {})
}

/// As [`lower`], showing `observe` the result of each pass.
pub fn lower_observed(
    pipeline: &Pipeline,
    schedule: &Schedule,
    target: &Target,
    symbol: &str,
    observe: &mut dyn FnMut(&Step),
) -> Result<Function> {
    Var::numbered_from(pipeline.next_var, || {
        let algorithm = guards::guard_reads(pipeline);
        let plan = schedule::plan(algorithm.clone(), schedule, target)?;
        let arguments = Arguments::of(&algorithm);
        let mut function = arguments.function(&algorithm, symbol);
        let lowering = Lowering {
            algorithm: &algorithm,
            plan: &plan,
            target,
            arguments,
        };
        let mut run = |pass, work: &dyn Fn(&mut Function) -> Result<()>| {
            let started = Instant::now();
            work(&mut function)?;
            observe(&Step {
                pass,
                time: started.elapsed(),
                function: &function,
                pipeline: &plan.pipeline,
            });
            Result::<()>::Ok(())
        };
        for (name, pass) in PASSES {
            run(name, &|function| pass(function, &lowering))?;
        }
        for (at, pass) in optimize::PASSES.iter().enumerate() {
            if at == optimize::SCALAR_PASSES && plan.uses_gpu() {
                for (name, pass) in DEVICE_PASSES {
                    run(name, &|function| pass(function, &lowering))?;
                }
            }
            run(pass.name, &|function| (pass.run)(function, target))?;
        }
        Ok(function)
    })
}

/// A function that says what a call would need of each input.
///
/// It takes the pipeline's arguments, whose hosts may be null, and then a dense buffer of `I64`.
/// That receives a min and an extent for each dimension of each of [`Pipeline::inputs`].
pub fn lower_required(pipeline: &Pipeline, target: &Target, symbol: &str) -> Result<Function> {
    Var::numbered_from(pipeline.next_var, || {
        let algorithm = guards::guard_reads(pipeline);
        let mut function = Arguments::of(&algorithm).function(&algorithm, symbol);
        entry::report_required(&algorithm, &mut function)?;
        optimize::PASSES
            .iter()
            .try_for_each(|pass| (pass.run)(&mut function, target))?;
        Ok(function)
    })
}
