//! Rewrites expressions and statements into simpler ones with the same meaning.

use crate::analysis::Facts;
use crate::ir::{Block, Expr, map_exprs};

/// Simplifies with no knowledge of the variables.
pub fn simplify(expr: Expr) -> Expr {
    Facts::default().simplify(expr)
}

/// Simplifies statements that run where `facts` hold. The facts are the same afterwards.
pub fn simplify_block(mut block: Block, facts: &mut Facts) -> Block {
    map_exprs(&mut block, &mut |expr| facts.simplify(expr));
    block
}
