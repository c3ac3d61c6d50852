//! Replaces each unrolled loop with copies of its body.

use super::partition::has_edge_arm;
use halide_ir::{
    Block, Exchange, Expr, Function, Loop, LoopKind, Map, Rewriter, Stmt, Target, Var,
    for_each_stmt, map_exprs,
};
use halide_manifest::diagnostic::Result;
use halide_manifest::refuse;

/// The most statements that one loop may unroll into.
pub const MAX_UNROLLED_STATEMENTS: i64 = 20_000;

/// The most expression nodes that a short reduction unrolls into.
const SHORT_REDUCTION_NODES: i64 = 2500;

/// The most iterations of a short reduction.
pub(crate) const SHORT_REDUCTION: i64 = 9;

/// Marks as unrolled the short loops of reductions in vectors and kernels, which no
/// directive can name. Their weights become constants, and their taps share loads.
pub fn mark_short_reductions(function: &mut Function, _: &Target) -> Result<()> {
    mark_in(&mut function.body, false);
    Ok(())
}

/// Returns the size of the block once it is unrolled.
fn mark_in(block: &mut Block, in_vector: bool) -> i64 {
    let mut total = 0i64;
    for stmt in block {
        let mut size = 0i64;
        stmt.for_each_own_expr(&mut |expr| size += i64::from(expr.tree_size()));
        let is_vector =
            matches!(stmt, Stmt::For(it) if it.kind == LoopKind::Vectorized || it.kind.is_gpu());
        let versioned = has_edge_arm(stmt);
        for inner in stmt
            .blocks_mut()
            .into_iter()
            .take(if versioned { 1 } else { 2 })
        {
            size = size.saturating_add(mark_in(inner, in_vector || is_vector));
        }
        if let Stmt::For(inner) = stmt
            && let Some(extent) = inner.extent.as_i64()
        {
            let unrolled = size.saturating_mul(extent);
            let is_short = extent <= SHORT_REDUCTION && unrolled <= SHORT_REDUCTION_NODES;
            if in_vector && is_short && inner.kind == LoopKind::Serial && accumulates(inner) {
                inner.flag = None;
                inner.kind = LoopKind::Unrolled;
            }
            if inner.kind == LoopKind::Unrolled {
                size = unrolled;
            }
        }
        total = total.saturating_add(size);
    }
    total
}

/// Whether the loop stores only to the one-element buffers that hold accumulators.
fn accumulates(serial: &Loop) -> bool {
    let mut all = true;
    for_each_stmt(&serial.body, &mut |stmt| {
        all &= !matches!(stmt, Stmt::Store(store) if store.index.as_int() != Some(0));
    });
    all
}

pub fn unroll(function: &mut Function, _: &Target) -> Result<()> {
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
/// names, since some now last for the rest of that block.
pub(super) fn append_copy(mut copy: Block, mut values: Vec<(Var, Expr)>, block: &mut Block) {
    let mut names = Map::default();
    rename(&mut copy, &mut names);
    values.extend(names.into_iter().map(|(old, new)| (old, new.expr())));
    let mut rewriter = Rewriter::substituting(&values);
    map_exprs(&mut copy, &mut |expr| rewriter.apply(expr));
    block.append(&mut copy);
}

fn rename(block: &mut Block, names: &mut Map<Var, Var>) {
    for stmt in block {
        // Copies of one body may bind the same variable, one by a `Let` and another by a loop.
        if let Stmt::Let(var, _)
        | Stmt::ThreadCount(var)
        | Stmt::For(Loop { var, .. })
        | Stmt::Exchange(Exchange { result: var, .. }) = stmt
        {
            let name = names.entry(*var);
            *var = *name.or_insert_with(|| Var::fresh(var.name(), var.ty()));
        }
        for inner in stmt.blocks_mut() {
            rename(inner, names);
        }
    }
}
