//! Two ways to run a program without compiling it.
//!
//! [`evaluate`] gives the meaning of an unscheduled algorithm, and is the oracle of every test.
//! [`Interpreter`] runs a lowered function after any pass, and checks each step that it takes.
//! They share the arithmetic of [`Value`], and nothing with the rest of the compiler but the IR.

mod array;
mod evaluate;
mod formula;
mod lanes;
mod machine;
mod memory;
mod observe;
mod program;
mod value;

pub use array::{Arg, Array, Axis};
pub use evaluate::{Evaluation, Region, evaluate, evaluate_within};
pub use machine::Interpreter;
pub use observe::{Access, AccessKind, Counters, Observer};
pub use value::Value;

use crate::ir::{ErrorCode, MessagePart};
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    OutOfBounds,
    /// A buffer was used after its `Free`, or while an alias stood for it.
    Dangling,
    /// A value that nothing defines was used, or an output was left unwritten.
    Unwritten,
    Race,
    BrokenAssumption,
    Overflow,
    /// The IR is not well formed, or the arguments do not match it.
    Malformed,
}

impl Stop {
    fn fault(kind: FaultKind, message: impl Into<String>) -> Stop {
        let message = message.into();
        Stop::Fault { kind, message }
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
