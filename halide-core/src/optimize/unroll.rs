//! Replaces each unrolled loop with copies of its body.

use crate::diagnostic::Result;
use crate::ir::{
    Block, Expr, Function, Loop, LoopKind, Rewriter, Stmt, Target, Var, for_each_stmt, map_exprs,
};
use crate::refuse;

/// The most statements that one loop may unroll into.
pub const MAX_UNROLLED_STATEMENTS: i64 = 20_000;

pub(super) fn unroll(function: &mut Function, _: &Target) -> Result<()> {
    unroll_in(&mut function.body)
}

fn unroll_in(block: &mut Block) -> Result<()> {
    for mut stmt in std::mem::take(block) {
        stmt.blocks_mut().into_iter().try_for_each(unroll_in)?;
        match stmt {
            Stmt::For(unrolled) if unrolled.kind == LoopKind::Unrolled => {
                append_copies(&unrolled, block)?;
            }
            other => block.push(other),
        }
    }
    Ok(())
}

fn append_copies(unrolled: &Loop, block: &mut Block) -> Result<()> {
    let extent = unrolled.extent.as_i64().expect("a constant extent");
    let mut statements = 0i64;
    for_each_stmt(&unrolled.body, &mut |_| statements += 1);
    let total = statements.max(1).saturating_mul(extent);
    if total > MAX_UNROLLED_STATEMENTS {
        refuse!(
            unrolled.span,
            "unrolling `{}` makes {total} statements, and the limit is \
             {MAX_UNROLLED_STATEMENTS}; unroll by a smaller factor",
            unrolled.var.name()
        );
    }
    for iteration in 0..extent {
        let position = match unrolled.min.as_i64() {
            Some(min) => Expr::index(min + iteration),
            None => unrolled.min + iteration,
        };
        append_copy(unrolled.body.clone(), vec![(unrolled.var, position)], block);
    }
    Ok(())
}

/// Moves statements out into the block around them, substituting `values`. Their `Let`s get new
/// names, since they now last for the rest of that block.
pub(super) fn append_copy(mut copy: Block, mut values: Vec<(Var, Expr)>, block: &mut Block) {
    for stmt in &mut copy {
        if let Stmt::Let(var, _) | Stmt::ThreadCount(var) = stmt {
            let renamed = Var::fresh(var.name(), var.ty());
            values.push((*var, renamed.expr()));
            *var = renamed;
        }
    }
    let mut rewriter = Rewriter::substituting(&values);
    map_exprs(&mut copy, &mut |expr| rewriter.apply(expr));
    block.append(&mut copy);
}
