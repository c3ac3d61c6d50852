//! The driver: runs the passes that take a scheduled pipeline to a function.

pub use halide_lower::STACK_LIMIT;

use crate::{passes, schedule};
use halide_ir::{BlockText, Function, Pipeline, Schedule, Target};
use halide_lower::Lowering;
use halide_manifest::diagnostic::Result;
use std::time::Duration;

/// The state of a function after a pass.
pub struct Step<'a> {
    pub pass: &'static str,
    pub time: Duration,
    pub function: &'a Function,
    /// The pipeline, with the stages that the schedule added.
    pub pipeline: &'a Pipeline,
}

impl Step<'_> {
    /// The body, with the stages' names; or the whole function, once it has kernels.
    pub fn text(&self) -> String {
        match self.function.kernels.is_empty() {
            true => BlockText(&self.function.body, Some(self.pipeline)).to_string(),
            false => self.function.to_string(),
        }
    }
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
    let mut numbering = pipeline.numbering;
    numbering.run(|| {
        let plans = schedule::plans(pipeline, schedule, target)?;
        let (lowering, mut function) = Lowering::start(pipeline, &plans, target, symbol);
        let pipeline = &plans.otherwise.pipeline;
        let mut observe = |pass, time, function: &Function| {
            observe(&Step {
                pass,
                time,
                function,
                pipeline,
            })
        };
        passes::run(&mut function, Some(&lowering), Some(target), &mut observe)?;
        Ok(function)
    })
}

/// A function that says what a call would need of each input.
///
/// It takes the pipeline's arguments, whose hosts may be null, and then a dense buffer of `I64`.
/// That receives a min and an extent for each dimension of each of [`Pipeline::inputs`].
pub fn lower_required(pipeline: &Pipeline, target: &Target, symbol: &str) -> Result<Function> {
    let mut numbering = pipeline.numbering;
    numbering.run(|| {
        let mut function = halide_lower::required(pipeline, symbol)?;
        passes::run(&mut function, None, Some(target), &mut |_, _, _| {})?;
        Ok(function)
    })
}
