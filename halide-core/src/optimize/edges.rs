//! Copies the points beyond an image's edge to the stack, where a target cannot load them well.
//!
//! A vector load through a boundary condition is a gather, which many targets spell out lane by
//! lane. A short copy for each row of a stencil is faster than that, and far less code.

use super::machine::has_masked_accesses;
use super::partition::partition_block;
use crate::analysis::{Linear, Monotonic, monotonic};
use crate::diagnostic::Result;
use crate::ir::{
    Allocation, BinOp, Block, Buffer, CmpOp, Expr, Function, Kind, Loop, LoopKind, Map, Memory,
    Rewriter, Scalar, Set, Stmt, Target, UnOp, Var, for_each_expr, for_each_stmt, map_exprs,
};
use crate::simplify::simplify;

/// Shorter vectors are no more code than the loop would be.
const FEWEST_LANES: i64 = 8;
/// The most scalars between neighbouring points that vectors can gather well.
const WIDEST_PIXEL: i64 = 4;

pub(super) fn copy_edges(function: &mut Function, target: &Target) -> Result<()> {
    copy_edges_in(&mut function.body, target);
    Ok(())
}

fn copy_edges_in(block: &mut Block, target: &Target) {
    for mut stmt in std::mem::take(block) {
        match &mut stmt {
            Stmt::For(vector) if vector.kind == LoopKind::Vectorized => {
                for row in rows(vector, target) {
                    let mut body = row.fill();
                    body.push(stmt);
                    stmt = Stmt::Allocate(Allocation {
                        buffer: row.copy,
                        // The second half takes what a fill writes past the row.
                        extents: vec![Expr::index(2 * (row.end - row.start) * row.width())],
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

/// The values of a load for `lane` in `start..end`, every one of which the vector loop reads.
struct Row {
    /// The load for each iteration of the vectorized loop inside this one, if it varies with that.
    loads: Vec<Expr>,
    lane: Var,
    start: i64,
    end: i64,
    copy: Buffer,
}

impl Row {
    fn width(&self) -> i64 {
        self.loads.len() as i64
    }

    fn fill(&self) -> Block {
        let (at, points) = (Var::index("point"), self.end - self.start);
        let copy = |(part, load): (i64, &Expr)| {
            let value = load.substitute(self.lane, at.expr() + self.start);
            Stmt::store(self.copy, at.expr() * self.width() + part, value)
        };
        let body = (0..).zip(&self.loads).map(copy).collect();
        let mut each = vec![Stmt::For(Loop::serial(at, Expr::index(points), body))];
        let is_monotonic = |load: &Expr| {
            matches!(*load.kind(), Kind::Load { index, mask, .. }
                if mask.is_true() && monotonic(index, self.lane) != Monotonic::Unknown)
        };
        if !self.loads.iter().all(is_monotonic) {
            // Most of the points are inside, and need no division or branch.
            partition_block(&mut each);
            return each;
        }
        // Wholly beyond an edge that repeats, the points are all one.
        let (first, last) = (self.indices(self.start), self.indices(self.end - 1));
        let is_flat = Expr::all(first.zip(last).map(|(first, last)| first.equals(last)));
        let each = match self.run() {
            Some((is_long, run)) => Stmt::either(is_long, run, each),
            None => each,
        };
        Stmt::either(is_flat, vec![self.repeat(self.start, Expr::index(0))], each)
    }

    fn point(&self, at: i64) -> impl Iterator<Item = Expr> {
        self.loads
            .iter()
            .map(move |load| load.substitute(self.lane, Expr::index(at)))
    }

    fn indices(&self, at: i64) -> impl Iterator<Item = Expr> {
        self.point(at).filter_map(|load| Some(address(load)?.1))
    }

    /// Writes a whole row's worth of one point, from the copy's point `to` onwards.
    fn repeat(&self, at: i64, to: Expr) -> Stmt {
        let width = self.width() as u32;
        let lanes = (self.end - self.start) as u32 * width;
        let point = Expr::concat(self.point(at).collect());
        let value = point.shuffle((0..lanes).map(|lane| lane % width).collect());
        Stmt::store(self.copy, Expr::ramp(to * self.width(), 1, lanes), value)
    }

    /// For a clamped row: the condition that many of its points are inside the limits, and code
    /// that copies those as vectors, between repeats of the two ends.
    fn run(&self) -> Option<(Expr, Block)> {
        let (width, points) = (self.width(), self.end - self.start);
        let (buffer, index) = address(self.loads[0])?;
        let free = without_limits(index, self.lane)?;
        let step = Linear::of(free).coefficient(self.lane.expr());
        let is_next = |(part, &load): (i64, &Expr)| {
            address(load)
                .is_some_and(|it| it.0 == buffer && simplify(it.1 - index).as_i64() == Some(part))
        };
        let is_dense = step == width && (0..).zip(&self.loads).all(is_next);
        if !(is_dense || width == 1 && (2..=WIDEST_PIXEL).contains(&step)) {
            return None;
        }
        let at = |index: Expr, at: i64| simplify(index.substitute(self.lane, Expr::index(at)));
        let (first, last) = (at(index, self.start), at(index, self.end - 1));
        let distances = [first - at(free, self.start), last - first];
        let [before, steps] = distances.map(|it| it.div_euclid(step));
        let piece = if points >= 32 { 16 } else { FEWEST_LANES };
        let is_on_points = Expr::all(distances.map(|it| it.rem_euclid(step).equals(0)));
        let (turn, lanes) = (Var::index("piece"), (piece * width) as u32);
        let offset = (turn.expr() * piece).min(steps + 1 - piece);
        let from = Expr::ramp(first + offset * step, step / width, lanes);
        let to = Expr::ramp((before + offset) * width, 1, lanes);
        let copy = Stmt::store(self.copy, to, Expr::load(buffer, from));
        let run = vec![
            self.repeat(self.start, Expr::index(0)),
            self.repeat(self.end - 1, before + steps),
            Stmt::For(Loop::serial(
                turn,
                Expr::index((points + piece - 1) / piece),
                vec![copy],
            )),
        ];
        Some((simplify(steps.ge(piece - 1) & is_on_points), run))
    }
}

fn address(load: Expr) -> Option<(Buffer, Expr)> {
    match *load.kind() {
        Kind::Load { buffer, index, .. } => Some((buffer, index)),
        _ => None,
    }
}

/// If an index is a rising linear function of `lane`, held between two limits: that function.
fn without_limits(index: Expr, lane: Var) -> Option<Expr> {
    let (op, a, b) = match *index.kind() {
        Kind::Var(var) if var == lane => return Some(index),
        Kind::Unary(UnOp::Likely, inner) => return without_limits(inner, lane),
        Kind::Binary(op, a, b) if !b.uses(lane) => (op, a, b),
        Kind::Binary(op, a, b) if !a.uses(lane) && op != BinOp::Sub => (op, b, a),
        _ => return None,
    };
    match op {
        BinOp::Min | BinOp::Max => without_limits(a, lane),
        BinOp::Add | BinOp::Sub => Some(without_limits(a, lane)?.binary(op, b)),
        BinOp::Mul if b.as_i64()? > 0 => Some(without_limits(a, lane)? * b),
        _ => None,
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
    for SureLoad { load, whole, inner } in sure_loads(&vector.body) {
        let Some(shift) = awkward_shift(whole, lane, target) else {
            continue;
        };
        let unshifted = whole.substitute(lane, lane.expr() - shift);
        let (part, loads): (Expr, Vec<Expr>) = match inner.filter(|it| whole.uses(it.0)) {
            Some((var, extent)) => {
                let each = |part| simplify(unshifted.substitute(var, Expr::index(part)));
                (var.expr(), (0..extent).map(each).collect())
            }
            None => (Expr::index(0), vec![simplify(unshifted)]),
        };
        let joins =
            |row: &Row| row.loads == loads && (row.start - lanes..=row.end).contains(&shift);
        let place = rows.iter().position(joins).unwrap_or_else(|| {
            rows.push(Row {
                loads,
                lane,
                start: shift,
                end: shift,
                copy: Buffer::fresh("edge", load.scalar()),
            });
            rows.len() - 1
        });
        let row = &mut rows[place];
        (row.start, row.end) = (row.start.min(shift), row.end.max(shift + lanes));
        places.insert(load, (place, shift, part));
    }
    let from_copy = |node: Expr| match places.get(&node) {
        Some(&(place, shift, part)) => {
            let row = &rows[place];
            Expr::load(
                row.copy,
                (lane.expr() + (shift - row.start)) * row.width() + part,
            )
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

/// A load that always happens, and could as well happen before the vector loop.
struct SureLoad {
    load: Expr,
    /// The load without the `Let`s of the loop's body.
    whole: Expr,
    /// The variable and extent of the vectorized loop inside that holds the load.
    inner: Option<(Var, i64)>,
}

fn sure_loads(body: &Block) -> Vec<SureLoad> {
    let (mut search, mut bound, mut rebinds) = (Search::default(), Set::default(), false);
    for_each_stmt(body, &mut |stmt| match stmt {
        Stmt::Let(var, _) => rebinds |= !bound.insert(*var),
        Stmt::Store(store) => _ = search.written.insert(store.buffer),
        Stmt::Allocate(allocation) => _ = search.written.insert(allocation.buffer),
        _ => {}
    });
    // Copies of a statement may give one variable several values, and so one load.
    if !rebinds {
        search.block(body, None);
    }
    search.found
}

#[derive(Default)]
struct Search {
    written: Set<Buffer>,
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
                    {
                        self.block(&vector.body, Some((vector.var, extent)));
                    }
                }
                Stmt::ThreadCount(_) => return,
                _ => {}
            }
        }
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
            let whole = self.expand(load);
            self.found.push(SureLoad { load, whole, inner });
        }
    }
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
