//! Moves guards, and choices between a fast body and an edge body, out of their loops.
//!
//! Only a body of `Let`s and one `If` qualifies, so no other code is copied.

use super::has_edge_arm;
use super::solve::Range;
use crate::ir::{Block, Expr, Kind, Loop, LoopKind, Stmt, UnOp};
use crate::optimize::vectorize::bind;

pub(super) fn unswitch(block: &mut Block) {
    for mut stmt in std::mem::take(block) {
        stmt.blocks_mut().into_iter().for_each(unswitch);
        match stmt {
            Stmt::For(outer) => unswitch_loop(outer, block),
            other => block.push(other),
        }
    }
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
    let unrelated = |stmt: &Stmt| matches!(stmt, Stmt::Let(var, _) if !condition.uses(*var));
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
    let range = Range::of(outer.var, &parts).filter(|it| it.starts.is_empty() && !it.has_others);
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
