//! A walk over straight-line vector code, with the facts that hold there.

use halide_analysis::Facts;
use halide_ir::{Block, Expr, Function, Kind, Stmt};

/// Replaces each run of statements that holds vector code with what `rewrite` makes of it.
///
/// A run is either statements that all execute if one does, or a single statement with blocks,
/// of which `rewrite` may change only the own expressions.
pub(super) fn map_vector_runs(
    function: &mut Function,
    rewrite: &mut dyn FnMut(Block, &mut Facts) -> Block,
) {
    let mut facts = Facts::on_entry(function);
    map_runs_in(&mut function.body, &mut facts, rewrite);
}

fn map_runs_in(
    block: &mut Block,
    facts: &mut Facts,
    rewrite: &mut dyn FnMut(Block, &mut Facts) -> Block,
) {
    let outer = facts.mark();
    let mut run = Block::new();
    for mut stmt in std::mem::take(block) {
        match stmt {
            Stmt::Let(var, value) => {
                facts.define(var, value);
                run.push(stmt);
            }
            Stmt::Store(_) | Stmt::Prefetch { .. } => run.push(stmt),
            _ => {
                flush(std::mem::take(&mut run), block, facts, rewrite);
                descend(&mut stmt, facts, rewrite);
                let checked = match stmt {
                    Stmt::Check { condition, .. } => Some(condition),
                    _ => None,
                };
                flush(vec![stmt], block, facts, rewrite);
                checked.into_iter().for_each(|holds| facts.assume(holds));
            }
        }
    }
    flush(run, block, facts, rewrite);
    facts.rewind(outer);
}

fn descend(
    stmt: &mut Stmt,
    facts: &mut Facts,
    rewrite: &mut dyn FnMut(Block, &mut Facts) -> Block,
) {
    let outer = facts.mark();
    match stmt {
        Stmt::If {
            condition,
            then,
            otherwise,
        } => {
            map_runs_in(otherwise, facts, rewrite);
            facts.assume(*condition);
            map_runs_in(then, facts, rewrite);
        }
        Stmt::For(inner) => {
            facts.range(inner.var, inner.min, inner.min + inner.extent - 1);
            map_runs_in(&mut inner.body, facts, rewrite);
        }
        _ => {
            for inner in stmt.blocks_mut() {
                map_runs_in(inner, facts, rewrite);
            }
        }
    }
    facts.rewind(outer);
}

fn flush(
    run: Block,
    block: &mut Block,
    facts: &mut Facts,
    rewrite: &mut dyn FnMut(Block, &mut Facts) -> Block,
) {
    let mut has_vectors = false;
    for stmt in &run {
        stmt.for_each_own_expr(&mut |expr| has_vectors |= may_hold_vectors(expr));
    }
    block.extend(if has_vectors {
        rewrite(run, facts)
    } else {
        run
    });
}

/// Whether a pass over vector code should look inside. The answer is quick, and may be no for a
/// scalar that only computes with a vector somewhere deep.
pub(super) fn may_hold_vectors(expr: Expr) -> bool {
    expr.lanes() > 1
        || expr.has_loads()
        || matches!(expr.kind(), Kind::Reduce(..) | Kind::Shuffle(..))
}
