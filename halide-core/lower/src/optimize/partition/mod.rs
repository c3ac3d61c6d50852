//! Splits loops into their edges and a steady state that has no clamps or guards.
//!
//! ```text
//! for x in 0..n: out[x] = input[clamp(x - 1, 0, last)]
//! ```
//!
//! The clamp does nothing while `1 <= x` and `x <= last + 1`. Those iterations are the *steady state*,
//! and run `out[x] = input[x - 1]`. The ones before and after are the *edges*, and keep the old body.
//!
//! 1. `unswitch` moves choices between a full tile and a partial one out of their loops.
//! 2. `choose` picks the loops that gain enough to be worth a second copy of their bodies.
//! 3. `steady` rewrites a body without its clamps, and lists the conditions under which that is right.
//! 4. `solve` turns the conditions into a range of the loop's variable.
//!
//! So that the edges' code is there only once, it sits in a loop over the two sides, with the steady
//! state after the first. A loop that is short or not serial, or whose conditions cannot be solved,
//! tests them in each iteration instead.

mod choose;
mod hoist;
mod solve;
mod steady;
mod unswitch;

use super::bind;
use halide_ir::{Block, Expr, Function, Kind, Loop, LoopKind, Scalar, Stmt, Target, UnOp, Var};
use halide_manifest::diagnostic::Result;
use solve::Solution;

/// How many partitioned loops may be nested, since each doubles the code inside it.
const MAX_NESTING: u32 = 2;

/// Loops no longer than this test each iteration, which costs less than finding their edges.
const SHORT: i64 = 4;

pub fn partition(function: &mut Function, _: &Target) -> Result<()> {
    partition_block(&mut function.body);
    Ok(())
}

pub(super) fn partition_block(block: &mut Block) {
    unswitch::unswitch(block);
    choose::choose(block);
    split_chosen(block, MAX_NESTING, &[]);
}

/// `blocks` are the variables of the enclosing loops over a GPU's blocks.
fn split_chosen(block: &mut Block, nesting: u32, blocks: &[Var]) {
    for mut stmt in std::mem::take(block) {
        if let Stmt::For(chosen) = &mut stmt
            && chosen.partition
            && chosen.kind == LoopKind::Serial
            && blocks.is_empty()
        {
            hoist::hoist_boundaries(chosen, block);
        }
        if let Stmt::For(edge) = &mut stmt
            && edge.partition
            && nesting > 0
            && let Some((mut body, conditions)) = steady::steady_state(edge, blocks)
        {
            split_chosen(&mut body, nesting - 1, blocks);
            split_chosen(&mut edge.body, nesting - 1, blocks);
            edge.partition = false;
            split(edge.clone(), body, &conditions, block);
            continue;
        }
        let mut blocks = blocks.to_vec();
        if let Stmt::For(each) = &stmt {
            blocks.extend(matches!(each.kind, LoopKind::GpuBlock(_)).then_some(each.var));
        }
        for inner in stmt.blocks_mut() {
            split_chosen(inner, nesting, &blocks);
        }
        block.push(stmt);
    }
}

/// Runs `steady` for the iterations where the conditions hold, and one copy of the loop's own body
/// for those before and after them.
fn split(mut edge: Loop, steady: Block, conditions: &[Expr], code: &mut Block) {
    let short = edge.extent.as_i64().is_some_and(|extent| extent <= SHORT);
    let range = Solution::of(edge.var, conditions);
    let Some(range) = range.filter(|_| edge.kind == LoopKind::Serial && !short) else {
        let holds = Expr::all(conditions.iter().copied()).likely();
        edge.body = vec![Stmt::If {
            condition: holds,
            then: steady,
            otherwise: edge.body,
        }];
        return code.push(Stmt::For(edge));
    };
    let first = bind("first", edge.min, code);
    let end = bind("end", first + edge.extent, code);
    let low = range.starts.iter().fold(first, |all, &it| all.max(it));
    let low = bind("steady_start", low, code);
    let high = bind("steady_end", range.end(low, end), code);
    let between = |start: Expr, end: Expr, body: Block| {
        Stmt::For(Loop {
            min: start,
            extent: end - start,
            body,
            ..edge
        })
    };
    let steady = between(low, high, steady);
    let (before, after) = (low.min(end), high.max(low));
    if range.starts.is_empty() {
        return code.extend([steady, between(after, end, edge.body.clone())]);
    }
    let phase = Var::fresh("side", Scalar::Index);
    let leading = phase.expr().equals(0);
    let mut body = vec![between(
        leading.select(first, after),
        leading.select(before, end),
        edge.body.clone(),
    )];
    body.extend(Stmt::when(leading, vec![steady]));
    code.push(Stmt::For(Loop {
        partition: false,
        span: edge.span,
        ..Loop::serial(phase, Expr::index(2), body)
    }));
}

/// Whether this is an `If` whose second arm runs only at the edges of a loop.
pub(crate) fn has_edge_arm(stmt: &Stmt) -> bool {
    let likely = |part: &Expr| matches!(part.kind(), Kind::Unary(UnOp::Likely, _));
    matches!(stmt, Stmt::If { condition, .. } if condition.conjuncts().iter().any(likely))
}
