//! The passes after storage flattening, which turn scalar loops into vector code and tasks.

mod closure;
mod verify;

pub use closure::closure_of;
pub use verify::verify;

use crate::diagnostic::Result;
use crate::ir::{Function, Target};

/// One step of the optimiser. It keeps the function's meaning and the verifier's invariants.
#[derive(Clone, Copy, Debug)]
pub struct Pass {
    pub name: &'static str,
    pub run: fn(&mut Function, &Target) -> Result<()>,
}

/// The passes, in the order in which they run.
pub const PASSES: &[Pass] = &[pass("make tasks", closure::make_tasks)];

const fn pass(name: &'static str, run: fn(&mut Function, &Target) -> Result<()>) -> Pass {
    Pass { name, run }
}
