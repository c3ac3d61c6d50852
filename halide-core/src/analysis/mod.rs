//! What can be known about expressions without running them.

mod congruence;
mod facts;
mod linear;
mod monotonic;

pub use congruence::Congruence;
pub use facts::{Facts, Mark};
pub use linear::Linear;
pub use monotonic::{Monotonic, monotonic};
