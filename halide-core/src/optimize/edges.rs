//! Copies the points beyond an image's edge to the stack, where a target cannot load them well.
//!
//! A vector load through a boundary condition is a gather, which many targets spell out lane by
//! lane. One short loop for each row of a stencil is faster than that, and far less code.

use super::machine::has_masked_accesses;
use crate::analysis::Linear;
use crate::diagnostic::Result;
use crate::ir::{
    Allocation, BinOp, Block, Buffer, CmpOp, Expr, Function, Kind, Loop, LoopKind, Map, Memory,
    Rewriter, Scalar, Set, Stmt, Target, Var, for_each_expr, for_each_stmt, map_exprs,
};
use crate::simplify::simplify;

/// Shorter vectors are no more code than the loop would be.
const FEWEST_LANES: i64 = 8;

pub(super) fn copy_edges(function: &mut Function, target: &Target) -> Result<()> {
    copy_edges_in(&mut function.body, target);
    Ok(())
}

fn copy_edges_in(block: &mut Block, target: &Target) {
    for mut stmt in std::mem::take(block) {
        match &mut stmt {
            Stmt::For(vector) if vector.kind == LoopKind::Vectorized => {
                for row in rows(vector, target) {
                    let body = vec![row.fill(), stmt];
                    stmt = Stmt::Allocate(Allocation {
                        buffer: row.copy,
                        extents: vec![Expr::index(row.end - row.start)],
                        memory: Memory::Stack,
                        alias: None,
                        body,
                    });
                }
            }
            _ => {
                for inner in stmt.blocks_mut() {
                    copy_edges_in(inner, target);
                }
            }
        }
        block.push(stmt);
    }
}

/// The values of `load` for `lane` in `start..end`, every one of which the vector loop reads.
struct Row {
    load: Expr,
    lane: Var,
    start: i64,
    end: i64,
    copy: Buffer,
}

impl Row {
    fn fill(&self) -> Stmt {
        let at = Var::index("point");
        let value = self.load.substitute(self.lane, at.expr() + self.start);
        let body = vec![Stmt::store(self.copy, at.expr(), value)];
        Stmt::For(Loop::serial(at, Expr::index(self.end - self.start), body))
    }
}

/// Finds the rows that the loop is better off reading from copies, and makes it do so.
fn rows(vector: &mut Loop, target: &Target) -> Vec<Row> {
    let (lane, lanes) = (vector.var, vector.extent.as_i64().unwrap_or(0));
    if lanes < FEWEST_LANES
        || vector.min.as_int() != Some(0)
        || !may_be_awkward(&vector.body, target)
    {
        return Vec::new();
    }
    let mut rows: Vec<Row> = Vec::new();
    let mut places = Map::default();
    for (load, whole) in sure_loads(&vector.body) {
        let Some(shift) = awkward_shift(whole, lane, target) else {
            continue;
        };
        let unshifted = simplify(whole.substitute(lane, lane.expr() - shift));
        let joins =
            |row: &Row| row.load == unshifted && (row.start - lanes..=row.end).contains(&shift);
        let place = rows.iter().position(joins).unwrap_or_else(|| {
            rows.push(Row {
                load: unshifted,
                lane,
                start: shift,
                end: shift,
                copy: Buffer::fresh("edge", load.scalar()),
            });
            rows.len() - 1
        });
        let row = &mut rows[place];
        (row.start, row.end) = (row.start.min(shift), row.end.max(shift + lanes));
        places.insert(load, (place, shift));
    }
    let from_copy = |node: Expr| match places.get(&node) {
        Some(&(place, shift)) => {
            Expr::load(rows[place].copy, lane.expr() + (shift - rows[place].start))
        }
        None => node,
    };
    let mut rewriter = Rewriter::new(|node| !places.is_empty() && node.has_loads(), from_copy);
    map_exprs(&mut vector.body, &mut |expr| rewriter.apply(expr));
    drop(rewriter);
    rows
}

/// A quick test that passes over the steady states of loops.
fn may_be_awkward(body: &Block, target: &Target) -> bool {
    let lacks_masks = !has_masked_accesses(target, Scalar::U8);
    let (mut found, mut seen) = (false, Set::default());
    for_each_expr(body, &mut |expr| {
        expr.walk_unseen(&mut seen, &mut |node| {
            found |= match *node.kind() {
                Kind::Load { mask, .. } => lacks_masks && !mask.is_true(),
                _ if node.scalar() != Scalar::Index => false,
                Kind::Binary(BinOp::Min | BinOp::Max, ..) => lacks_masks,
                Kind::Binary(BinOp::Rem | BinOp::RemEuclid, _, by) => !by.is_constant(),
                _ => false,
            };
            !found
        });
    });
    found
}

/// The loads that always happen and could as well happen before the body: each as it stands, and
/// without the body's `Let`s.
fn sure_loads(body: &Block) -> Vec<(Expr, Expr)> {
    let mut written = Set::default();
    for_each_stmt(body, &mut |stmt| {
        if let Stmt::Store(store) = stmt {
            written.insert(store.buffer);
        }
    });
    let (mut loads, mut seen, mut lets) = (Vec::new(), Set::default(), Map::default());
    for stmt in body {
        match stmt {
            Stmt::Let(..) | Stmt::Store(_) => {}
            Stmt::ThreadCount(_) => break,
            _ => continue,
        }
        let resolve = |node: Expr| lets.get(&node).copied().unwrap_or(node);
        let mut expander = Rewriter::new(|_| true, resolve);
        for_each_expr(std::slice::from_ref(stmt), &mut |expr| {
            expr.walk_unseen(&mut seen, &mut |node| {
                if let Kind::Load { buffer, .. } = node.kind()
                    && !written.contains(buffer)
                {
                    loads.push((node, expander.apply(node)));
                }
                node.has_loads()
            });
        });
        if let Stmt::Let(var, value) = *stmt {
            let value = if value.has_loads() {
                value
            } else {
                expander.apply(value)
            };
            drop(expander);
            lets.insert(var.expr(), value);
        }
    }
    loads
}

/// For a load that is worth copying, how many lanes it lies along its row. Taps of one stencil
/// differ only in that.
fn awkward_shift(load: Expr, lane: Var, target: &Target) -> Option<i64> {
    let Kind::Load { index, mask, .. } = *load.kind() else {
        return None;
    };
    if index.touches_memory() || mask.touches_memory() {
        return None;
    }
    let (mut shift, mut divides, mut computes) = (None, false, false);
    load.walk(&mut |node| {
        if !node.uses(lane) {
            return false;
        }
        let margin = match *node.kind() {
            Kind::Cast(_) | Kind::CastInRange(_) => {
                computes = true;
                return false;
            }
            Kind::Compare(_, a, _) if a.scalar() != Scalar::Index => return true,
            Kind::Compare(CmpOp::Lt, a, b) => a - b + 1,
            Kind::Binary(BinOp::Min | BinOp::Max, a, b) | Kind::Compare(_, a, b) => a - b,
            Kind::Binary(BinOp::Rem | BinOp::RemEuclid, a, b) if !b.is_constant() => {
                divides = true;
                a
            }
            _ => return true,
        };
        if margin.scalar() == Scalar::Index {
            let margin = Linear::of(margin);
            let step = margin.coefficient(lane.expr());
            let along = margin.constant.saturating_mul(step.signum());
            shift = shift.max(along.checked_div_euclid(step.abs()));
        }
        true
    });
    let native = !divides && has_masked_accesses(target, load.scalar());
    shift.filter(|shift| !native && !computes && shift.unsigned_abs() < 1 << 32)
}
