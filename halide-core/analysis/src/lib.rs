//! What can be known about expressions without running them.
//!
//! [`Facts`] holds what is known at one place in a program. Constant ranges and congruences are
//! cheap, memoised walks over it; the prover is a bounded search for bounds of linear forms.

pub mod bounds;
mod congruence;
mod depths;
mod facts;
mod float_range;
pub mod guards;
mod learn;
mod linear;
mod memo;
mod monotonic;
mod prover;
mod range;
pub mod regions;
pub mod simplify;
mod terms;

pub use congruence::Congruence;
pub use depths::Depths;
pub use facts::{Facts, Mark};
pub use float_range::FloatRange;
pub use guards::guard_reads;
pub use linear::{Linear, gcd};
pub use monotonic::{Monotonic, monotonic};

pub(crate) use linear::term_order;
pub(crate) use memo::Table;
pub(crate) use prover::Effort;
pub(crate) use range::Range;
