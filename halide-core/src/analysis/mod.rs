//! What can be known about expressions without running them.
//!
//! [`Facts`] holds what is known at one place in a program. Constant ranges and congruences are
//! cheap, memoised walks over it; the prover is a bounded search for bounds of linear forms.

mod congruence;
mod facts;
mod float_range;
mod learn;
mod linear;
mod memo;
mod monotonic;
mod prover;
mod range;
mod terms;

pub use congruence::Congruence;
pub use facts::{Facts, Mark};
pub use float_range::FloatRange;
pub use linear::Linear;
pub use monotonic::{Monotonic, monotonic};

pub(crate) use linear::{gcd, term_order};
pub(crate) use memo::Table;
pub(crate) use prover::Effort;
pub(crate) use range::Range;
