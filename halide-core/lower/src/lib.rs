//! From a scheduled pipeline to a function.
//!
//! The passes listed here and then [`optimize::PASSES`] run in order. Building the loops is the
//! large step: it walks the schedule from the outputs inwards, and infers regions as it goes.

mod arguments;
mod build;
mod device;
mod entry;
mod flatten;
mod hoist;
pub mod optimize;
mod origins;
mod release;

pub use flatten::STACK_LIMIT;

use arguments::Arguments;
use halide_ir::{Function, Pipeline, Target};
use halide_manifest::diagnostic::Result;
use halide_schedule::Plan;

/// What the passes share.
pub struct Lowering<'a> {
    /// The algorithm before the schedule added stages. It alone decides which calls are accepted.
    algorithm: &'a Pipeline,
    plan: &'a Plan,
    target: &'a Target,
    arguments: Arguments,
}

impl<'a> Lowering<'a> {
    /// What the passes share, and the function named `symbol` that they start from, which has no body.
    pub fn start(
        algorithm: &'a Pipeline,
        plan: &'a Plan,
        target: &'a Target,
        symbol: &str,
    ) -> (Self, Function) {
        let arguments = Arguments::of(algorithm);
        let function = arguments.function(algorithm, symbol);
        let lowering = Lowering {
            algorithm,
            plan,
            target,
            arguments,
        };
        (lowering, function)
    }
}

/// A function that says what a call would need of each input, before it is optimised.
pub fn required(algorithm: &Pipeline, symbol: &str) -> Result<Function> {
    let mut function = Arguments::of(algorithm).function(algorithm, symbol);
    entry::report_required(algorithm, &mut function)?;
    Ok(function)
}

pub type Pass = fn(&mut Function, &Lowering) -> Result<()>;

pub const PASSES: &[(&str, Pass)] = &[
    ("build loops", build::build_loops),
    ("flatten storage", flatten::flatten_storage),
    ("release early", release::release_early),
];

/// What a GPU schedule adds, once the optimiser has partitioned and unrolled its loops.
pub const DEVICE_PASSES: &[(&str, Pass)] = &[
    ("cut kernels", device::cut_kernels),
    ("mirror buffers", device::mirror_buffers),
];
