//! Moves out of a loop the mirrored and tiled coordinates that it does not change.
//!
//! Left inside, each would be a condition of the steady state, and whole rows near the top and
//! bottom of an image would run as edges.

use crate::optimize::bind;
use halide_ir::{
    Block, Expr, Kind, Loop, Map, Rewriter, Scalar, Set, Stmt, UnOp, for_each_stmt, map_exprs,
};

/// Appends their `Let`s to `before`.
pub(super) fn hoist_boundaries(the_loop: &mut Loop, before: &mut Block) {
    let mut inside = Set::from_iter([the_loop.var]);
    for_each_stmt(&the_loop.body, &mut |stmt: &Stmt| {
        inside.extend(stmt.bound_var())
    });
    let changes = &mut |node: Expr| node.as_var().is_some_and(|var| inside.contains(&var));
    let mut hoisted = Map::default();
    let mut rewriter = Rewriter::new(
        |_| true,
        |node| match *node.kind() {
            Kind::Select(condition, ..)
                if node.scalar() == Scalar::Index
                    && matches!(condition.kind(), Kind::Unary(UnOp::Likely, _))
                    && !node.touches_memory()
                    && !node.contains(changes) =>
            {
                *hoisted
                    .entry(node)
                    .or_insert_with(|| bind("folded", node, before))
            }
            _ => node,
        },
    );
    map_exprs(&mut the_loop.body, &mut |expr| rewriter.apply(expr));
}
