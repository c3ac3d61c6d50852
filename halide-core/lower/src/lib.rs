//! From a scheduled pipeline to a function.
//!
//! This crate has the passes, and `halide-core` the table that orders them. Building the loops is the
//! large step: it walks the schedule from the outputs inwards, and infers regions as it goes.
//!
//! | Module | What it does to the function |
//! |---|---|
//! | `entry`, `arguments` | checks a call, and gives each buffer the layout that the body expects |
//! | `build` | writes the scalar loops, which read and write stages by their coordinates |
//! | `flatten`, `release` | turns coordinates into addresses, and frees memory after its last use |
//! | [`optimize`] | partitions, unrolls and vectorises the loops, and makes tasks |
//! | [`device`] | cuts GPU loops out as kernels |
//! | `stack` | moves to the heap what the stack cannot hold |

mod arguments;
mod build;
pub mod device;
mod entry;
mod flatten;
mod hoist;
pub mod optimize;
mod origins;
mod release;
mod stack;

pub use build::build_loops;
pub use flatten::{STACK_LIMIT, flatten_storage};
pub use release::release_early;
pub use stack::fit_stack;

use arguments::Arguments;
use halide_ir::{Expr, Function, Pipeline, Target};
use halide_manifest::diagnostic::Result;
use halide_schedule::{Plan, Plans};

/// What the passes share.
pub struct Lowering<'a> {
    /// The algorithm before the schedule added stages. It alone decides which calls are accepted.
    algorithm: &'a Pipeline,
    /// The plan that has all the stages, and those that some calls take instead.
    plan: &'a Plan,
    versions: &'a [(Expr, Plan)],
    target: &'a Target,
    arguments: Arguments,
}

impl<'a> Lowering<'a> {
    /// What the passes share, and the function named `symbol` that they start from, which has no body.
    pub fn start(
        algorithm: &'a Pipeline,
        plans: &'a Plans,
        target: &'a Target,
        symbol: &str,
    ) -> (Self, Function) {
        let arguments = Arguments::of(
            algorithm,
            algorithm.kernels_take_any_layout && plans.otherwise.uses_gpu(),
        );
        let function = arguments.function(algorithm, symbol);
        let lowering = Lowering {
            algorithm,
            plan: &plans.otherwise,
            versions: &plans.versions,
            target,
            arguments,
        };
        (lowering, function)
    }

    pub fn uses_gpu(&self) -> bool {
        self.plan.uses_gpu()
    }
}

/// A function that says what a call would need of each input, before it is optimised.
pub fn required(algorithm: &Pipeline, symbol: &str) -> Result<Function> {
    let mut function = Arguments::of(algorithm, false).function(algorithm, symbol);
    entry::report_required(algorithm, &mut function)?;
    Ok(function)
}
