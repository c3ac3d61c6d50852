//! Moves guards, and choices between a fast body and an edge body, out of their loops.
//!
//! Only a body of `Let`s, prefetches and one `If` qualifies, so no other code is copied.
//!
//! `for y { if c { a } else { b } }` becomes `if c { for y { a } } else { for y { b } }` when `c` does not
//! use `y`. When `c` holds for just the first iterations, as "this tile is full" does, the loop is cut
//! in two at the first that fails.

use super::has_edge_arm;
use super::solve::Solution;
use crate::optimize::bind;
use halide_ir::{Block, Expr, Kind, Loop, LoopKind, Set, Stmt, UnOp, Var, for_each_stmt};

pub(super) fn unswitch(block: &mut Block) {
    for mut stmt in join_choices(std::mem::take(block)) {
        stmt.blocks_mut().into_iter().for_each(unswitch);
        match stmt {
            Stmt::For(outer) => unswitch_loop(outer, block),
            other => block.push(other),
        }
    }
}

/// Makes one `If` of neighbours that choose alike, as those of stages that share a loop do.
fn join_choices(block: Block) -> Block {
    let mut joined = Block::new();
    for mut stmt in block {
        match joined.last_mut() {
            Some(last) if may_join(last, &stmt) => {
                let arms = last.blocks_mut().into_iter().zip(stmt.blocks_mut());
                arms.for_each(|(first, second)| first.append(second));
            }
            _ => joined.push(stmt),
        }
    }
    joined
}

fn may_join(first: &Stmt, second: &Stmt) -> bool {
    let (
        Stmt::If { condition, .. },
        Stmt::If {
            condition: next, ..
        },
    ) = (first, second)
    else {
        return false;
    };
    if condition != next || condition.touches_memory() || !has_edge_arm(first) {
        return false;
    }
    // What the first binds stays in scope, where the second must not bind it again.
    let bound: Set<Var> = first
        .blocks()
        .into_iter()
        .flatten()
        .filter_map(Stmt::bound_var)
        .collect();
    let mut is_apart = true;
    for_each_stmt(std::slice::from_ref(second), &mut |stmt| {
        is_apart &= stmt.bound_var().is_none_or(|var| !bound.contains(&var))
    });
    is_apart
}

fn unswitch_loop(outer: Loop, code: &mut Block) {
    match choice(&outer) {
        Some(condition) if !condition.uses(outer.var) => {
            let [then, otherwise] = arms(&outer, [[outer.min, outer.extent]; 2]);
            code.extend(Stmt::either(condition, then, otherwise));
        }
        Some(condition) => peel(outer, condition, code),
        None => code.push(Stmt::For(outer)),
    }
}

/// The condition that picks the loop's body, if it depends on nothing inside but the variable.
fn choice(outer: &Loop) -> Option<Expr> {
    let (last, lets) = outer.body.split_last()?;
    let Stmt::If {
        condition,
        otherwise,
        ..
    } = last
    else {
        return None;
    };
    let unrelated = |stmt: &Stmt| match stmt {
        Stmt::Let(var, _) => !condition.uses(*var),
        other => matches!(other, Stmt::Prefetch { .. }),
    };
    let is_movable = outer.kind != LoopKind::Parallel
        && (has_edge_arm(last) || otherwise.is_empty())
        && !condition.touches_memory()
        && lets.iter().all(unrelated);
    is_movable.then_some(*condition)
}

/// A loop for each arm of the choice, with its min and extent.
fn arms(outer: &Loop, ranges: [[Expr; 2]; 2]) -> [Block; 2] {
    let (choice, lets) = outer.body.split_last().expect("a choice");
    [0, 1].map(|arm| {
        let ([min, extent], arm) = (ranges[arm], choice.blocks()[arm]);
        let mut code = Block::new();
        if !arm.is_empty() {
            let body = [lets, arm].concat();
            unswitch_loop(
                Loop {
                    min,
                    extent,
                    body,
                    ..*outer
                },
                &mut code,
            );
        }
        code
    })
}

/// Runs the full tiles in one loop and the partial ones in another, if the full ones come first.
fn peel(outer: Loop, condition: Expr, code: &mut Block) {
    let unmarked = |part: Expr| match *part.kind() {
        Kind::Unary(UnOp::Likely, marked) => marked.conjuncts(),
        _ => vec![part],
    };
    let parts: Vec<Expr> = condition
        .conjuncts()
        .into_iter()
        .flat_map(unmarked)
        .collect();
    let may_split = outer.kind == LoopKind::Serial && outer.partition;
    let range = Solution::of(outer.var, &parts).filter(|it| it.starts.is_empty() && !it.has_others);
    let Some(range) = range.filter(|_| may_split && outer.body.iter().any(has_edge_arm)) else {
        return code.push(Stmt::For(outer));
    };
    let first = bind("first", outer.min, code);
    let end = bind("end", first + outer.extent, code);
    let full = bind("full", range.end(first, end).max(first), code);
    let [fast, edge] = arms(&outer, [[first, full - first], [full, end - full]]);
    code.extend(fast);
    if !edge.is_empty() {
        code.extend(Stmt::either(end.le(full).likely(), Block::new(), edge));
    }
}
