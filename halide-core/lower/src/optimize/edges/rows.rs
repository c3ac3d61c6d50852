//! One copy for each row of a stencil whose taps are written out.

use super::fill::{piece_lanes, split_off_the_inside};
use super::search::{SureLoad, awkward_shift};
use super::{Copies, WIDEST_PIXEL};
use halide_analysis::simplify::simplify;
use halide_analysis::{Linear, Monotonic, monotonic};
use halide_ir::{
    Allocation, BinOp, Block, Buffer, Expr, Kind, Loop, Memory, Stmt, Target, UnOp, Var,
};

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
            split_off_the_inside(&mut each, points);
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
        let piece = piece_lanes(points);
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

/// Gives the awkward loads rows to read from. Loads that differ only by a shift along the lanes
/// share a row, if their points overlap or touch.
pub(super) fn copy(
    loads: Vec<SureLoad>,
    lane: Var,
    lanes: i64,
    target: &Target,
    copies: &mut Copies,
) {
    let mut rows: Vec<Row> = Vec::new();
    let mut places = Vec::new();
    for SureLoad {
        load, whole, inner, ..
    } in loads
    {
        let Some(shift) = awkward_shift(whole, lane, target) else {
            continue;
        };
        let unshifted = whole.substitute(lane, lane.expr() - shift);
        let (part, loads): (Expr, Vec<Expr>) = match inner.filter(|&(var, _)| whole.uses(var)) {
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
        places.push((load, place, shift, part));
    }
    for (load, place, shift, part) in places {
        let row = &rows[place];
        let index = (lane.expr() + (shift - row.start)) * row.width() + part;
        copies.loads.insert(load, Expr::load(row.copy, index));
    }
    copies.allocations.extend(rows.iter().map(|row| Allocation {
        buffer: row.copy,
        // The second half takes what a fill writes past the row.
        extents: vec![Expr::index(2 * (row.end - row.start) * row.width())],
        memory: Memory::Stack,
        alias: None,
        body: row.fill(),
    }));
}
