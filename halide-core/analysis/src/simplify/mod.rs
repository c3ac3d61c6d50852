//! Rewrites expressions and statements into simpler ones with the same meaning.
//!
//! The walk in `expr.rs` simplifies a node's operands, tries to improve the node, and simplifies
//! again whatever that gives. Each result is memoised, so a shared subexpression is visited once.
//! Inside `for i in 0..8`:
//!
//! ```text
//! min(8 * x + i, 8 * x + 7).div_euclid(8)
//! (8 * x + min(i, 7)).div_euclid(8)           extremum.rs takes out the common term
//! (8 * x + i).div_euclid(8)                   the facts show that i <= 7
//! x + i.div_euclid(8)                         division.rs takes out multiples of the divisor
//! x                                           the quotient's range is the one value 0
//! ```
//!
//! Identities of a fixed shape are data, in [`rules`]. Canonical forms, which sort and gather any
//! number of operands, are code. They matter because equal expressions are one node: once two
//! values have the same form, every later pass sees that they are the same.
//!
//! The type decides what is allowed. `Index` is exact, and is rearranged as in algebra. Other
//! integers wrap, so most rewrites of them need a range that shows that they do not. A float's
//! rewrites must keep its value.

mod block;
mod cast;
mod compare;
mod dead;
mod division;
mod expr;
mod extremum;
pub mod rules;
mod sum;
mod vector;
mod width;

pub use block::simplify_block;
pub(crate) use expr::simplify_with;

use crate::Facts;
use halide_ir::Expr;

/// Simplifies with no knowledge of the variables.
pub fn simplify(expr: Expr) -> Expr {
    Facts::default().simplify(expr)
}
