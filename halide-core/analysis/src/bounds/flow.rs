//! Ranges of values that flow through reads and folds.
//!
//! A read of a stage has the range of that stage's definition over the ranges of the read's
//! coordinates. So `lut(index(x))`, with `index(x) = x / 4`, is bounded as `lut(x / 4)` is.
//!
//! Updates and folds feed on their own results. Instead of iterating to a fixed point, we ask what
//! a step can leave behind. In an arg-max,
//!
//! ```text
//! best = select(f(r) > f(best), r, best)      from best = 0, for r in 0..n
//! ```
//!
//! a step leaves either `best` unchanged, which adds no new value, or `r`. So the result is the
//! initial value or one of `r`. A new value that is computed from a carried one takes that as any
//! value of its type. The exception is a fold `sum + term` of integers, which is bounded by the
//! number of steps times the range of the term.

use super::range::{LOWER, Range, SMALL_TYPE_BITS, UPPER};
use super::{Bounds, Frame, StageQuery};
use halide_ir::Scalar::{I32, I64};
use halide_ir::{
    BinOp, Callee, Expr, Fold, Kind, LoopRange, Read, Set, Source, StageId, Table, Update, Var,
};
use std::mem::replace;

/// A stage's value is followed point by point if it reaches coordinates along at most this many
/// paths of reads. Past that, as in a long chain of stencils, its range is that of the whole grid.
const MAX_PATHS: u32 = 64;

/// A carried value is looked for under this many nested selects, minima and maxima.
const PICK_DEPTH: u32 = 6;

pub(super) fn table_range(table: &Table) -> Range {
    let scalar = table.scalar;
    let values = || table.values.iter();
    if scalar.is_float() {
        let floats = || values().filter_map(|value| value.as_float());
        let (min, max) = (floats().reduce(f64::min), floats().reduce(f64::max));
        if let Some((min, max)) = min.zip(max).filter(|(min, _)| !min.is_nan()) {
            let range = Range::new(Expr::float(scalar, min), Expr::float(scalar, max));
            return range.or_nan(Expr::bool(floats().any(f64::is_nan)));
        }
    } else {
        let integers = || values().filter_map(|value| Some(value.as_int()? as i64));
        if let Some((min, max)) = integers().min().zip(integers().max()) {
            return Range::constant(min, max);
        }
    }
    Range::whole(scalar)
}

/// What a step of a loop can leave in one of the values that the loop carries.
#[derive(Default)]
struct Outcomes {
    /// Carried values, unchanged.
    copies: Vec<usize>,
    /// Values that the step computes.
    others: Vec<Expr>,
}

impl Outcomes {
    /// Looks through the operations that only pick one of their operands.
    fn of(next: Expr, carried: &dyn Fn(Expr) -> Option<usize>) -> Outcomes {
        let mut outcomes = Outcomes::default();
        let (mut pending, mut seen) = (vec![next], Set::default());
        while let Some(expr) = pending.pop() {
            if !seen.insert(expr) {
                continue;
            }
            match (carried(expr), alternatives(expr)) {
                (Some(component), _) => outcomes.copies.push(component),
                (_, Some(both)) if picks_carried(expr, carried, PICK_DEPTH) => pending.extend(both),
                _ => outcomes.others.push(expr),
            }
        }
        outcomes
    }
}

/// The operands of an operation whose value is always one of two.
fn alternatives(expr: Expr) -> Option<[Expr; 2]> {
    match *expr.kind() {
        Kind::Select(_, a, b) | Kind::Binary(BinOp::Min | BinOp::Max, a, b) => Some([a, b]),
        Kind::Call(Callee::Print { .. } | Callee::Touch, ref operands) => Some([operands[0]; 2]),
        Kind::Intrinsic(intrinsic, ref operands) if intrinsic.extremum().is_some() => {
            Some([operands[0], operands[1]])
        }
        _ => None,
    }
}

/// Whether `expr` can be a carried value, unchanged.
fn picks_carried(expr: Expr, carried: &dyn Fn(Expr) -> Option<usize>, depth: u32) -> bool {
    match alternatives(expr) {
        Some([a, b]) if depth > 0 => {
            picks_carried(a, carried, depth - 1) || picks_carried(b, carried, depth - 1)
        }
        _ => carried(expr).is_some(),
    }
}

/// The components whose values can reach `component`, itself first.
fn origins(component: usize, copies: impl Fn(usize) -> Vec<usize>) -> Vec<usize> {
    let mut found = vec![component];
    let mut at = 0;
    while let Some(&next) = found.get(at) {
        for copied in copies(next) {
            if !found.contains(&copied) {
                found.push(copied);
            }
        }
        at += 1;
    }
    found
}

impl Bounds {
    pub(super) fn read(&mut self, expr: Expr, read: &Read) -> Range {
        let range = match read.source {
            Source::Table(id) => self.tables[id.0],
            Source::Stage(id) if self.within != Some(id) && !self.states.contains(&id) => {
                let paths = self.paths(id, read.component);
                let at = |&coord| match paths {
                    1..=MAX_PATHS => self.range(coord),
                    _ => Range::whole(I32),
                };
                let coords = read.coords.iter().map(at).collect();
                self.stage_value(id, read.component, coords)
            }
            _ => Range::whole(expr.scalar()),
        };
        self.blame(range, expr)
    }

    /// Counts the paths of reads along which a stage's range depends on its coordinates. A narrow
    /// value has none: its type bounds it, and constant ends give tables a constant size.
    fn paths(&mut self, id: StageId, component: usize) -> u32 {
        if let Some(&known) = self.coordinate_paths.get(&(id, component)) {
            return known;
        }
        self.coordinate_paths.insert((id, component), 0);
        let stage = &self.stages[id.0];
        let value = stage.values[component];
        let (mut paths, mut reads, mut seen) = (0u32, Vec::new(), Set::default());
        let roots = if stage.updates.is_empty() {
            vec![value]
        } else {
            stage.exprs()
        };
        for root in roots {
            root.walk_unseen(&mut seen, &mut |node| match node.kind() {
                Kind::Read(read) => {
                    reads.push(read);
                    false
                }
                Kind::Var(var) => {
                    paths |= u32::from(stage.vars.contains(var) || !stage.updates.is_empty());
                    false
                }
                _ => true,
            });
        }
        if value.scalar().bits() <= SMALL_TYPE_BITS {
            return 0;
        }
        for read in reads {
            if let Source::Stage(producer) = read.source {
                let below = self.paths(producer, read.component);
                paths += if below <= MAX_PATHS { below } else { 0 };
            }
        }
        self.coordinate_paths.insert((id, component), paths);
        paths
    }

    /// The range of one component of a stage, after all its updates, over a box of coordinates.
    fn stage_value(&mut self, id: StageId, component: usize, coords: Vec<Range>) -> Range {
        let mut key = StageQuery {
            stage: id,
            component,
            coords,
        };
        let stage = &self.stages[id.0];
        // An update that does not loop over a dimension can carry a value from anywhere along it.
        for (dim, coord) in key.coords.iter_mut().enumerate() {
            let is_domain = |range| matches!(range, LoopRange::Domain(d) if d == dim);
            let keeps = |update: &Update| update.loops.iter().any(|l| is_domain(l.range));
            if !stage.updates.iter().all(keeps) {
                *coord = Range::whole(I32);
            }
        }
        if let Some(&known) = self.stage_values.get(&key) {
            return known;
        }
        let stage = stage.clone();
        let frame = Frame::new(stage.vars.iter().copied().zip(key.coords.iter().copied()));
        let frames = replace(&mut self.frames, vec![frame]);
        let within = self.within.replace(id);

        let carried = |expr: Expr| match expr.kind() {
            Kind::Read(read) if read.source == Source::Stage(id) => Some(read.component),
            _ => None,
        };
        let outcomes = |update: &Update, component: usize| -> Vec<Outcomes> {
            let values = update.assignments.iter().map(|a| a.values[component]);
            values.map(|value| Outcomes::of(value, &carried)).collect()
        };
        let origins = origins(component, |component| {
            let all = stage.updates.iter().flat_map(|u| outcomes(u, component));
            all.flat_map(|outcomes| outcomes.copies).collect()
        });
        let initial: Vec<_> = origins.iter().map(|&c| stage.values[c]).collect();
        let mut range = self.range(initial[0]);
        range = self.including(range, &initial[1..]);
        for update in &stage.updates {
            let runs = self.enter_update(update, &key.coords);
            let all = origins.iter().flat_map(|&c| outcomes(update, c));
            let written: Vec<_> = all.flat_map(|outcomes| outcomes.others).collect();
            let grown = self.including(range, &written);
            range = self.choose(runs, grown, range);
            self.frames.truncate(1);
        }
        let range = self.settle(range);

        (self.frames, self.within) = (frames, within);
        self.stage_values.insert(key, range);
        range
    }

    /// The range of all the items of a local array.
    pub(super) fn items(&mut self, mut array: Expr) -> Range {
        let mut values = Vec::new();
        while let Kind::Call(Callee::WithItem, operands) = array.kind() {
            values.push(operands[2]);
            array = operands[0];
        }
        match array.kind() {
            Kind::Broadcast(value) => values.push(*value),
            Kind::Concat(items) => values.extend(items),
            _ => return Range::whole(array.scalar()),
        }
        let first = self.range(values[0]);
        self.including(first, &values[1..])
    }

    /// `range`, grown to hold each of `values`.
    fn including(&mut self, range: Range, values: &[Expr]) -> Range {
        values.iter().fold(range, |range, &value| {
            let other = self.range(value);
            self.settle(range.union(other))
        })
    }

    /// Binds an update's variables, and returns a condition without which it does nothing.
    fn enter_update(&mut self, update: &Update, coords: &[Range]) -> Expr {
        let mut runs = Expr::bool(true);
        for update_loop in &update.loops {
            let range = match update_loop.range {
                LoopRange::Domain(dim) => coords[dim],
                LoopRange::Range { start, end, .. } => {
                    let (range, is_occupied) = self.loop_range(start, end);
                    runs = runs.and(is_occupied);
                    range
                }
            };
            self.frames.push(Frame::new([(update_loop.var, range)]));
        }
        runs
    }

    /// The range of a variable in `start..end`, and a condition without which that is empty.
    fn loop_range(&mut self, start: Expr, end: Expr) -> (Range, Expr) {
        let (first, last) = (self.range(start), self.range(end - 1));
        let range = first.union(last).with_ends(first.min, last.max);
        let range = self.settle(range.opened([first.open[LOWER], last.open[UPPER]]));
        (
            range,
            Expr::bool(range.is_open()).or(first.min.le(last.max)),
        )
    }

    pub(super) fn fold(&mut self, fold: &Fold, component: usize) -> Range {
        let carried = |expr: Expr| {
            let var = expr.as_var()?;
            fold.accumulators.iter().position(|&other| other == var)
        };
        let outcomes = |component: usize| Outcomes::of(fold.next[component], &carried);
        let origins = origins(component, |component| outcomes(component).copies);
        let initial: Vec<_> = origins.iter().map(|&c| fold.initial[c]).collect();
        let first = self.range(initial[0]);
        let first = self.including(first, &initial[1..]);
        let all = origins.iter().flat_map(|&c| outcomes(c).others);
        let written: Vec<_> = all.collect();

        let (steps, runs) = match fold.is_endless() {
            true => (Range::whole(I64), Expr::bool(true)),
            false => self.loop_range(fold.start, fold.end),
        };
        let trips = self.range(fold.end - fold.start);
        let anything = |&var: &Var| (var, Range::whole(var.ty().scalar));
        let bindings = fold.accumulators.iter().map(anything);
        self.frames
            .push(Frame::new(bindings.chain([(fold.var, steps)])));
        let sum = fold.accumulators[component].expr();
        let term = match written[..] {
            _ if fold.is_endless() => None,
            [only] if origins.len() == 1 && sum.scalar().is_integer() => match *only.kind() {
                Kind::Binary(BinOp::Add, a, term) | Kind::Binary(BinOp::Add, term, a)
                    if a == sum =>
                {
                    Some(term)
                }
                _ => None,
            },
            _ => None,
        };
        let grown = match term {
            Some(term) => {
                let always_adds = fold.next[component] == written[0] && !fold.may_stop_early();
                let fewest = if always_adds {
                    trips.min
                } else {
                    Expr::index(0)
                };
                let trips = trips.with_ends(fewest, trips.max).map(|end| end.max(0));
                let (trips, term) = (self.settle(trips), self.range(term));
                let added = self.arithmetic(BinOp::Mul, term, trips, I64);
                let added = self.settle(added);
                self.arithmetic(BinOp::Add, first, added, sum.scalar())
            }
            None => self.including(first, &written),
        };
        self.frames.pop();
        self.choose(runs, grown, first)
    }
}
