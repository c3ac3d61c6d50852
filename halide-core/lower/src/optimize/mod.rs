//! The passes after storage flattening, which turn scalar loops into vector code and tasks.
//!
//! Vectorisation itself only gives values their lanes, and leaves each index as arithmetic on
//! vectors. The passes after it find the instructions:
//!
//! | Pass | Turns | Into |
//! |---|---|---|
//! | [`partition()`] | a loop with clamps and guards | its edges, and a steady state with none |
//! | [`separate_modes`] | a test of the arguments in a loop | a loop for each outcome |
//! | [`copy_edges`] | an awkward load at an edge | a load from a short copy |
//! | [`unclamp_interiors`] | clamped gathers of neighbours | plain ones, where every lane is inside |
//! | [`vectorize()`] | a vectorised loop | operations on vectors |
//! | [`accumulate()`] | a reduction across lanes in each iteration | one after the loop |
//! | [`shape_stores`], [`shape_loads`] | strided accesses | dense ones and shuffles |
//! | [`join_gathers`] | gathers of neighbours | a short load for each lane |
//! | [`narrow()`] | 64-bit lanes of `Index` | a scalar and 32-bit offsets |
//! | [`promote`] | a small allocation | cells that LLVM keeps in registers |

mod accumulate;
mod clamp;
mod edges;
mod gathers;
mod interior;
mod loads;
mod modes;
mod narrow;
mod overwritten;
mod partition;
mod piece;
mod registers;
mod remarks;
mod runs;
mod shuffles;
mod spread;
mod stores;
mod tasks;
mod unroll;
mod vectorize;

pub use accumulate::accumulate;
pub use edges::copy_edges;
pub use gathers::join_gathers;
pub use interior::unclamp_interiors;
pub use loads::shape_loads;
pub use modes::separate_modes;
pub use narrow::narrow;
pub use overwritten::overwritten;
pub(crate) use partition::has_edge_arm;
pub use partition::partition;
pub use registers::promote;
pub use stores::shape_stores;
pub use tasks::make_tasks;
pub use unroll::MAX_UNROLLED_STATEMENTS;
pub(crate) use unroll::SHORT_REDUCTION;
pub use unroll::mark_short_reductions;
pub use unroll::unroll;
pub use vectorize::vectorize;

use halide_analysis::Facts;
use halide_analysis::simplify::simplify_block;
use halide_ir::{Block, Expr, Function, Set, Stmt, Target, Var, map_exprs, numerics};
use halide_manifest::diagnostic::Result;

/// A fresh variable that holds `value` from here on.
fn bind(name: &str, value: Expr, code: &mut Block) -> Expr {
    let var = Var::fresh(name, value.ty());
    code.push(Stmt::Let(var, value));
    var.expr()
}

/// The later passes that suit the code of one GPU thread, whose back end splits every vector.
pub(crate) fn optimize_kernel(body: Block, facts: &mut Facts) -> Block {
    let target = Target::gpu();
    let mut body = simplify_block(body, facts);
    vectorize::vectorize_in(&mut body, false, &target, &Set::default(), &mut Vec::new());
    let mut body = simplify_block(body, facts);
    registers::promote_in(&mut body, &target);
    body
}

/// Simplifies the body with what is known on entry.
pub fn simplify(function: &mut Function, _: &Target) -> Result<()> {
    let body = std::mem::take(&mut function.body);
    function.body = simplify_block(body, &mut Facts::on_entry(function));
    Ok(())
}

/// Replaces `exp`, `round` and their kin with the arithmetic that computes them.
pub fn expand_intrinsics(function: &mut Function, _: &Target) -> Result<()> {
    let mut expander = numerics::expander();
    map_exprs(&mut function.body, &mut |expr| expander.apply(expr));
    Ok(())
}
