//! Two ways to run a program without compiling it.
//!
//! [`evaluate`] gives the meaning of an unscheduled algorithm, and is the oracle of every test.
//! [`Interpreter`] runs a lowered function after any pass, and checks each step that it takes.
//! They share the arithmetic of [`Value`], and nothing with the rest of the compiler but the IR.
//!
//! The interpreter's parts, from the bottom up:
//!
//! | Modules | Job |
//! |---|---|
//! | `code` | decodes a body into a list of instructions over registers |
//! | `lanes`, `memory` | values and cells that know whether they are defined |
//! | `item` | one thread, which takes one step at a time |
//! | `host`, `mirror` | the statements that only the host runs |
//! | `grid`, `group`, `launch` | a kernel's launch, one block of it, and the run of all the blocks |
//! | `races`, `report`, `observe`, `profile` | what watches a run |
//! | `peek`, `frames`, `debug` | a stopped thread in terms of the user's source, and the debugger |

mod array;
mod code;
mod debug;
mod device;
mod evaluate;
mod formula;
mod frames;
mod grid;
mod group;
mod host;
mod item;
mod lanes;
mod launch;
mod machine;
mod memory;
mod mirror;
mod observe;
mod peek;
mod profile;
mod races;
mod report;
mod value;
mod versions;

pub use array::{Arg, Array, Axis};
pub use debug::{Console, Debugger};
pub use device::{DeviceLaunch, DeviceMemory, Program};
pub use evaluate::{Evaluation, Region, evaluate, evaluate_within};
pub use grid::Shape;
pub use halide_manifest::with_large_stack;
pub use machine::Interpreter;
pub use observe::{Access, AccessKind, Counters, Launched, Observer, Space, WorkItem};
pub use profile::{Profile, StageCounters};
pub use report::{Frame, Place, Report, Watchers};
pub use value::Value;

use halide_ir::{ErrorCode, MessagePart};
use std::fmt;

/// Why a run ended early.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The call returns an error, as it may.
    Refused { code: ErrorCode, message: String },
    /// The program broke a rule of the IR.
    Fault { kind: FaultKind, message: String },
    /// The run needs more steps or memory than it is allowed.
    OverBudget,
}

/// A rule that a program can break.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FaultKind {
    /// An access is outside its memory.
    OutOfBounds,
    /// A device's code would take an address to be better aligned than it is.
    Misaligned,
    /// A buffer that may only be read is written.
    ReadOnly,
    /// Two threads touch one element with nothing to order them, and one of them writes it.
    Race,
    /// A value that nothing defines is used, or an output is left unwritten.
    Unwritten,
    /// The threads of a block do not all reach a barrier or a shuffle together.
    Divergence,
    /// A value outside the range of its `assume_in_range` is used.
    BrokenAssumption,
    /// A check of the user's own objects.
    Objection,
    /// A block has too many threads or too much memory.
    OverLimit,
    /// A buffer is used after it is freed, or while another name stands for it.
    Dangling,
    /// The host uses a buffer whose latest contents it does not have.
    Misplaced,
    /// An index that does not fit in 64 bits is used.
    Overflow,
    /// The lowered code is not well formed, or the arguments do not match it.
    Malformed,
}

impl Stop {
    fn fault(kind: FaultKind, message: impl Into<String>) -> Stop {
        let message = message.into();
        Stop::Fault { kind, message }
    }

    fn kind(&self) -> FaultKind {
        match self {
            Stop::Fault { kind, .. } => *kind,
            _ => FaultKind::OverLimit,
        }
    }

    fn outside(symbol: &str) -> Stop {
        Stop::fault(
            FaultKind::Malformed,
            format!("`{symbol}` is native code, which cannot be interpreted"),
        )
    }

    /// A refusal whose message takes one of `values` for each [`MessagePart::Value`].
    fn refused(code: ErrorCode, parts: &[MessagePart], values: Vec<Value>) -> Stop {
        let mut values = values.into_iter();
        let text = |part: &MessagePart| match part {
            MessagePart::Text(text) => text.clone(),
            MessagePart::Value(expr) => values.next().unwrap_or_default().show(expr.scalar()),
        };
        let message = parts.iter().map(text).collect();
        Stop::Refused { code, message }
    }
}

fn malformed(message: impl Into<String>) -> Stop {
    Stop::fault(FaultKind::Malformed, message)
}

fn spend(budget: &mut u64, lanes: usize) -> Result<(), Stop> {
    if *budget < lanes as u64 {
        return Err(Stop::OverBudget);
    }
    *budget -= lanes as u64;
    Ok(())
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Stop::Refused { code, message } => write!(f, "refused ({code:?}): {message}"),
            Stop::Fault { kind, message } => write!(f, "fault ({kind:?}): {message}"),
            Stop::OverBudget => f.write_str("the run is over its budget"),
        }
    }
}

impl std::error::Error for Stop {}
