//! Rewrites expressions and statements into simpler ones with the same meaning.
//!
//! Identities of a fixed shape are data, in [`rules`]. Canonical forms, which sort and gather any
//! number of operands, are code.

mod block;
mod cast;
mod compare;
mod dead;
mod division;
mod expr;
mod extremum;
mod narrow;
pub mod rules;
mod sum;
mod vector;

pub use block::simplify_block;
pub(crate) use expr::simplify_with;

use crate::Facts;
use halide_ir::Expr;

/// Simplifies with no knowledge of the variables.
pub fn simplify(expr: Expr) -> Expr {
    Facts::default().simplify(expr)
}
