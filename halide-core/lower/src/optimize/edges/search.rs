//! Finds the loads of a vector loop that are worth copying, and that can be.

use super::FEWEST_LANES;
use halide_analysis::Linear;
use halide_ir::{
    Allocation, BinOp, Block, Buffer, CmpOp, Expr, Kind, Loop, LoopKind, Map, Scalar, Set, Stmt,
    Target, Var, for_each_expr, for_each_stmt,
};

/// A quick test that passes over the steady states of loops.
pub fn may_be_awkward(body: &Block, target: &Target) -> bool {
    let lacks_masks = !target.instructions().masks.suit(Scalar::U8.bytes());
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

/// A load that always happens, and could as well happen before the vector loop.
pub struct SureLoad {
    pub load: Expr,
    /// The load without the `Let`s of the loop's body.
    pub whole: Expr,
    /// The variable and extent of the vectorized loop inside that holds the load.
    pub inner: Option<(Var, i64)>,
    /// The serial loops inside that hold the load, outermost first.
    pub turns: Vec<Turns>,
}

/// A serial loop whose range is known before the vector loop around it.
#[derive(Clone, Copy)]
pub struct Turns {
    pub var: Var,
    pub min: Expr,
    pub extent: Expr,
}

pub fn sure_loads(vector: &Loop) -> Vec<SureLoad> {
    let (mut search, mut bound, mut rebinds) = (Search::default(), Set::default(), false);
    search.loops.insert(vector.var, 1);
    for_each_stmt(&vector.body, &mut |stmt| match stmt {
        Stmt::Let(var, _) => rebinds |= !bound.insert(*var),
        Stmt::For(inner) => *search.loops.entry(inner.var).or_default() += 1,
        Stmt::Store(store) => _ = search.written.insert(store.buffer),
        Stmt::Allocate(allocation) => _ = search.written.insert(allocation.buffer),
        _ => {}
    });
    // Copies of a statement may give one variable several values, and so one load.
    if !rebinds {
        search.block(&vector.body, None);
    }
    search.found
}

#[derive(Default)]
struct Search {
    written: Set<Buffer>,
    /// How many loops bind each variable.
    loops: Map<Var, usize>,
    turns: Vec<Turns>,
    lets: Map<Expr, Expr>,
    seen: Set<Expr>,
    found: Vec<SureLoad>,
}

impl Search {
    fn block(&mut self, block: &Block, inner: Option<(Var, i64)>) {
        for stmt in block {
            match stmt {
                Stmt::Let(var, value) => {
                    self.expr(*value, inner);
                    let value = if value.has_loads() {
                        *value
                    } else {
                        self.expand(*value)
                    };
                    self.lets.insert(var.expr(), value);
                }
                Stmt::Store(_) => stmt.for_each_own_expr(&mut |expr| self.expr(expr, inner)),
                Stmt::Allocate(Allocation { body, .. }) | Stmt::Produce { body, .. } => {
                    self.block(body, inner);
                }
                Stmt::For(vector) if vector.kind == LoopKind::Vectorized && inner.is_none() => {
                    if let (Some(0), Some(extent @ 1..FEWEST_LANES)) =
                        (vector.min.as_int(), vector.extent.as_i64())
                        && self.loops[&vector.var] == 1
                    {
                        self.block(&vector.body, Some((vector.var, extent)));
                    }
                }
                Stmt::For(serial) if serial.kind == LoopKind::Serial => self.serial(serial, inner),
                Stmt::ThreadCount(_) => return,
                _ => {}
            }
        }
    }

    fn serial(&mut self, serial: &Loop, inner: Option<(Var, i64)>) {
        let [min, extent] = [serial.min, serial.extent].map(|end| self.expand(end));
        let varies = |end: Expr| end.touches_memory() || self.loops.keys().any(|&it| end.uses(it));
        if self.loops[&serial.var] > 1 || varies(min) || varies(extent) {
            return;
        }
        // A load in a loop that may not run says nothing of the same load after it.
        let (var, seen) = (serial.var, std::mem::take(&mut self.seen));
        self.turns.push(Turns { var, min, extent });
        self.block(&serial.body, inner);
        self.turns.pop();
        self.seen = seen;
    }

    fn expand(&self, expr: Expr) -> Expr {
        expr.rewrite(
            |_| !self.lets.is_empty(),
            |node| self.lets.get(&node).copied().unwrap_or(node),
        )
    }

    fn expr(&mut self, expr: Expr, inner: Option<(Var, i64)>) {
        let mut loads = Vec::new();
        expr.walk_unseen(&mut self.seen, &mut |node| {
            if matches!(node.kind(), Kind::Load { buffer, .. } if !self.written.contains(buffer)) {
                loads.push(node);
            }
            node.has_loads()
        });
        for load in loads {
            self.found.push(SureLoad {
                load,
                whole: self.expand(load),
                inner,
                turns: self.turns.clone(),
            });
        }
    }
}

/// For a load that is worth copying, how many lanes it lies along its row. Taps of one stencil
/// differ only in that.
pub fn awkward_shift(load: Expr, lane: Var, target: &Target) -> Option<i64> {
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
    let native = !divides && target.instructions().masks.suit(load.scalar().bytes());
    shift.filter(|shift| !native && !computes && shift.unsigned_abs() < 1 << 32)
}
