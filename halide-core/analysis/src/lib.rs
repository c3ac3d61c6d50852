//! What can be known about expressions without running them.
//!
//! | Question | Ask | Example |
//! |---|---|---|
//! | Between which constants is it? | [`Facts::constant_range`], [`Facts::float_range`] | `x.rem_euclid(8)` is in `0..=7` |
//! | What is its remainder? | [`Facts::congruence`] | `8 * x + 3` is 3 modulo 8 |
//! | Does this condition hold? | [`Facts::proves`] | `min(x, n - 1) < n` |
//! | Which way does it move? | [`monotonic()`] | `n - x` falls as `x` rises |
//! | Is there a simpler form? | [`simplify`] | `(x + 3) - x` is `3` |
//! | Between which expressions is it? | [`bounds`] | `x + 1`, for `x` in `a..=b`, is in `a + 1..=b + 1` |
//! | What does a stage read? | [`regions`] | a box of each of its sources |
//! | Are all points treated alike? | [`alike`] | a colour matrix cannot tell `x` from `y` |
//!
//! [`Facts`] holds what is known at one place in a program. Constant ranges and congruences are
//! cheap, memoised walks over it. The prover is a search, and so has a budget.

pub mod alike;
pub mod bounds;
mod congruence;
mod depths;
mod facts;
mod float_range;
pub mod guards;
mod int_range;
mod learn;
mod linear;
mod memo;
mod monotonic;
mod prover;
pub mod regions;
pub mod simplify;
mod terms;

pub use congruence::Congruence;
pub use depths::Depths;
pub use facts::{Facts, Mark};
pub use float_range::FloatRange;
pub use linear::{Linear, gcd};
pub use monotonic::{Monotonic, monotonic};

pub(crate) use int_range::IntRange;
pub(crate) use linear::term_order;
pub(crate) use memo::Table;
pub(crate) use prover::Effort;
