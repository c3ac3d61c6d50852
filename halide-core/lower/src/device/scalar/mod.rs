//! Rewrites each kernel as the [`ScalarKernels`](halide_ir::ScalarKernels) that devices' compilers take.
//!
//! The originals stay in the function, because the simulator reports in their terms.

mod coordinates;
mod lanes;
mod remainder;
mod unbranch;
mod widen;

pub use coordinates::shorten_coordinates;
pub use lanes::scalarize;
pub use unbranch::unbranch_barriers;
pub use widen::widen;
