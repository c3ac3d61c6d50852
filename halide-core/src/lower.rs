//! The driver: runs the passes that take a scheduled pipeline to a function.

pub use halide_lower::STACK_LIMIT;

use crate::schedule;
use halide_analysis::guard_reads;
use halide_ir::{Function, Pipeline, Schedule, Target, Var};
use halide_lower::{DEVICE_PASSES, Lowering, PASSES, optimize};
use halide_manifest::diagnostic::Result;
use std::time::{Duration, Instant};

/// The state of a function after a pass.
pub struct Step<'a> {
    pub pass: &'static str,
    pub time: Duration,
    pub function: &'a Function,
    /// The pipeline, with the stages that the schedule added.
    pub pipeline: &'a Pipeline,
}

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
        let algorithm = guard_reads(pipeline);
        let plan = schedule::plan(algorithm.clone(), schedule, target)?;
        let (lowering, mut function) = Lowering::start(&algorithm, &plan, target, symbol);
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
        let algorithm = guard_reads(pipeline);
        let mut function = halide_lower::required(&algorithm, symbol)?;
        optimize::PASSES
            .iter()
            .try_for_each(|pass| (pass.run)(&mut function, target))?;
        Ok(function)
    })
}
