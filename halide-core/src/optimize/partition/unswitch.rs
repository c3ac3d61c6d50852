//! Moves guards, and choices between a fast body and an edge body, out of the loops that do not change it.

use super::has_edge_arm;
use crate::ir::{Block, Loop, LoopKind, Stmt};

pub(super) fn unswitch(block: &mut Block) {
    for stmt in block {
        stmt.blocks_mut().into_iter().for_each(unswitch);
        if let Stmt::For(outer) = stmt
            && outer.kind != LoopKind::Parallel
            && let Some(turned) = inside_out(outer)
        {
            *stmt = turned;
        }
    }
}

/// Only a body of `Let`s and one `If` qualifies, so nothing else is copied.
fn inside_out(outer: &mut Loop) -> Option<Stmt> {
    let (last, lets) = outer.body.split_last()?;
    let Stmt::If {
        condition,
        ref otherwise,
        ..
    } = *last
    else {
        return None;
    };
    let unrelated = |stmt: &Stmt| matches!(stmt, Stmt::Let(var, _) if !condition.uses(*var));
    let invariant = !condition.touches_memory() && !condition.uses(outer.var);
    let chooses_body = has_edge_arm(last) || otherwise.is_empty();
    if !(invariant && chooses_body && lets.iter().all(unrelated)) {
        return None;
    }
    let mut choice = outer.body.pop()?;
    for arm in choice.blocks_mut() {
        if !arm.is_empty() {
            let body = outer.body.iter().cloned().chain(arm.drain(..)).collect();
            arm.push(Stmt::For(Loop { body, ..*outer }));
        }
    }
    Some(choice)
}
