//! How each architecture's instructions are written for LLVM. The defaults are right on any of them.
//!
//! Which instructions a target has is not decided here, but in [`halide_ir::Description`].
//!
//! Most expressions become plain LLVM instructions, and LLVM picks good machine code for them.
//! Where it does not, [`Architecture::select`] recognises the expression and calls the
//! instruction's intrinsic. The patterns share three tools:
//!
//! - `g.peek(e)` looks through a variable to its definition, so that a `let` hides no pattern.
//! - `g.fits(e, ty)` asks whether every value of `e` lies within `ty`. A pattern goes by proven
//!   ranges and not by casts, so `x as u32` and `y & 255` both count as bytes.
//! - `g.low_bits(e, bits)` then gives that operand in the narrow type.
//!
//! Throughout, `g` is the [`Generator`] and `b` is its [`Builder`].

mod arm;
mod nvptx;
mod permute;
mod platform;
mod portable;
mod x86;

pub use nvptx::Nvptx;
pub use permute::Permuter;
pub use platform::Platform;

use super::generate::Generator;
use super::text::{Builder, Ty, Value};
use halide_ir::{BinOp, Expr, Scalar, Target};

pub fn for_target(target: &Target, platform: &Platform) -> Box<dyn Architecture> {
    match target.arch() {
        "x86_64" if target.has("sse2") => Box::new(x86::X86::new(target, platform)),
        _ if target.has("neon") => Box::new(arm::Neon::new(target, platform.clone())),
        _ => Box::new(portable::Portable::new(target, platform.clone())),
    }
}

/// What the code generator asks of an architecture. A method that gives `None` leaves the operation
/// to the portable code.
pub trait Architecture {
    /// LLVM's name for the processor.
    fn cpu(&self) -> &'static str;

    /// Features beyond the processor's own, as LLVM spells them.
    fn features(&self) -> &'static str;

    /// Attributes for every function.
    fn attributes(&self) -> String {
        String::new()
    }

    /// A way to pick `lanes` entries of `table` in registers, for a table that the target's
    /// description says fits there.
    fn permuter(&self, _table: Ty, _lanes: u32) -> Option<Permuter> {
        None
    }

    /// The value of a vector expression, if there are better instructions for it than LLVM finds.
    fn select(&self, _generator: &mut Generator<'_>, _expr: Expr) -> Option<Value> {
        None
    }

    /// A quicker form of an operation on floats, for `fast_math`.
    fn relaxed_binary(&self, _b: &Builder<'_>, _op: BinOp, _x: Value, _y: Value) -> Option<Value> {
        None
    }

    /// A quicker square root, for `fast_math`.
    fn relaxed_root(&self, _b: &Builder<'_>, _x: Value) -> Option<Value> {
        None
    }

    /// Rust's cast from a float to an integer, if an instruction does most of it.
    fn saturating_cast(&self, _b: &Builder<'_>, _x: Value, _to: Scalar) -> Option<Value> {
        None
    }

    /// Orders the streaming stores so far before any later store, so that other threads see them.
    fn stream_fence(&self, b: &Builder<'_>) {
        b.line(format_args!("fence seq_cst"));
    }
}
