//! Speeds up a loop that copies points one by one through a boundary condition.

use super::{FEWEST_LANES, WIDEST_PIXEL};
use crate::optimize::partition::partition_block;
use halide_analysis::Linear;
use halide_analysis::simplify::simplify;
use halide_ir::{Block, Expr, Kind, Loop, LoopKind, Stmt, Var};

/// Most of the points are inside the image. Those need no division or branch, and move as vectors.
pub(super) fn split_off_the_inside(fill: &mut Block, lanes: i64) {
    partition_block(fill);
    copy_in_pieces(fill, piece_lanes(lanes));
}

/// How many points to copy at once, out of a row of at least this many.
pub(super) fn piece_lanes(points: i64) -> i64 {
    if points >= 32 { 16 } else { FEWEST_LANES }
}

fn copy_in_pieces(block: &mut Block, lanes: i64) {
    for mut stmt in std::mem::take(block) {
        if let Stmt::For(each) = &stmt
            && is_plain_copy(each)
        {
            let (pieces, is_long) = (in_pieces(each, lanes), each.extent.ge(lanes));
            block.extend(Stmt::either(is_long, vec![pieces], vec![stmt]));
            continue;
        }
        for inner in stmt.blocks_mut() {
            copy_in_pieces(inner, lanes);
        }
        block.push(stmt);
    }
}

fn is_plain_copy(each: &Loop) -> bool {
    let is_run = |index: Expr| {
        let step = Linear::of(index).coefficient(each.var.expr());
        let rest = simplify(index - each.var.expr() * step);
        (1..=WIDEST_PIXEL).contains(&step) && !rest.uses(each.var)
    };
    let copies = |stmt: &Stmt| {
        matches!(stmt, Stmt::Store(store) if matches!(*store.value.kind(),
            Kind::Load { index, mask, .. } if mask.is_true() && is_run(index)))
    };
    !each.extent.is_constant() && each.body.iter().all(copies)
}

/// The last piece moves back, so the loop must be at least one piece long.
fn in_pieces(each: &Loop, lanes: i64) -> Stmt {
    let piece = Var::index("piece");
    let vector = Stmt::For(Loop {
        min: each.min + (piece.expr() * lanes).min(each.extent - lanes),
        kind: LoopKind::Vectorized,
        ..Loop::serial(each.var, Expr::index(lanes), each.body.clone())
    });
    Stmt::For(Loop::serial(
        piece,
        each.extent.div_ceil(lanes),
        vec![vector],
    ))
}
