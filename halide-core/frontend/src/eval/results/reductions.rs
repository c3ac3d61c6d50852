//! Cuts a fold over a whole image into rows that can be reduced in parallel and in vectors.
//!
//! ```text
//! total = (0..h).flat_map(|y| (0..w).map(move |x| f(x, y))).sum()
//! ```
//!
//! becomes:
//!
//! ```text
//! reduction.rows(y) = 0
//! for y in domain, for x in 0..w: reduction.rows(y) += f(x, y)
//! reduction() = (0..h).map(|y| reduction.rows(y)).sum()
//! ```
//!
//! A fold with one loop is cut into rows of [`ROW_LENGTH`]. Accumulators that are made of
//! [terms](super::terms) each get such a pair of stages. For those that make a
//! [selection](super::selection), the rows hold their best keys, and the fold then runs as it was
//! written over the winning row alone. Either way the result has the bits of the serial loop, which
//! stays for any other fold.

use super::super::{Evaluator, Flow};
use super::selection::Selection;
use super::tally::{range_loop, update};
use super::terms::{Finder, Header, Term};
use halide_analysis::simplify::simplify;
use halide_ir::{
    Assignment, Duty, Expr, Fold, Kind, LoopRange, Map, Scalar, Set, Source, StageId, UpdateLoop,
    Var,
};
use halide_manifest::diagnostic::Span;
use halide_manifest::limits;

/// Long enough that reducing a vector to a scalar at its end costs little, and short enough that
/// going through one row again is quick.
const ROW_LENGTH: i64 = 4096;
/// Each accumulator takes a pass over the image, so with many more one serial pass is as quick.
const MOST_ACCUMULATORS: usize = 16;

/// The result of some terms in each row.
struct Rows {
    stage: StageId,
    scalar: Scalar,
    /// The rows' coordinates.
    start: Expr,
    end: Expr,
    /// The loop that was cut, unless each of its passes is a row.
    cut: Option<Header>,
}

impl Rows {
    fn at(&self, row: Var) -> Expr {
        Expr::read(Source::Stage(self.stage), 0, vec![row.expr()], self.scalar)
    }

    /// The passes of the outermost loop that make a row.
    fn passes(cut: Option<Header>, row: Expr) -> (Expr, Expr) {
        let Some(whole) = cut else {
            return (row, row + 1);
        };
        let first = whole.start + row * ROW_LENGTH;
        (first, (first + ROW_LENGTH).min(whole.end))
    }

    /// The last accumulator of a loop over the rows. Each is given with its first and next values.
    fn fold(&self, var: Var, reversed: bool, accumulators: &[(Var, Expr, Expr)]) -> Expr {
        let fold = Fold {
            var,
            start: self.start,
            end: self.end,
            reversed,
            accumulators: accumulators.iter().map(|it| it.0).collect(),
            initial: accumulators.iter().map(|it| it.1).collect(),
            next: accumulators.iter().map(|it| it.2).collect(),
            goes_on: Expr::bool(true),
        };
        fold.result(accumulators.len() - 1)
    }
}

impl Evaluator<'_> {
    /// Gives stages of their own to the folds in these stages that depend on no coordinate.
    pub(in crate::eval) fn share_out_folds(&mut self, stages: &[StageId]) -> Flow<()> {
        let mut done = Map::default();
        for &stage in stages {
            for place in 0..self.pipeline.stage(stage).values.len() {
                let own = self.pipeline.stage(stage);
                let value = self.with_folds_staged(own.span, own.values[place], &mut done)?;
                self.pipeline.stages[stage.0].values[place] = value;
            }
        }
        // A panic in such a fold is one more of its results, which an output reports.
        if !stages.is_empty() {
            let mut pending = Vec::from_iter(self.pending_exprs().map(|expr| *expr));
            for expr in &mut pending {
                *expr = self.with_folds_staged(self.pipeline.span, *expr, &mut done)?;
            }
            self.pending_exprs()
                .zip(pending)
                .for_each(|(old, new)| *old = new);
        }
        Ok(())
    }

    fn with_folds_staged(
        &mut self,
        span: Span,
        value: Expr,
        done: &mut Map<Expr, Expr>,
    ) -> Flow<Expr> {
        if !value.has_folds() {
            return Ok(value);
        }
        if let Some(&known) = done.get(&value) {
            return Ok(known);
        }
        let mut failure = None;
        let rebuilt = value.map_children(&mut |child| {
            let staged = self.with_folds_staged(span, child, done);
            staged.map_err(|stop| failure = Some(stop)).unwrap_or(child)
        });
        failure.map_or(Ok(()), Err)?;
        self.inherit_span(value, rebuilt);
        if let (Kind::Fold(old, _), Kind::Fold(fold, _)) = (value.kind(), rebuilt.kind())
            && self.is_closed(rebuilt)
            // No stage can hold a local array.
            && fold.initial.iter().all(|initial| initial.lanes() == 1)
        {
            let span = self.pipeline.spans.get(&value).copied().unwrap_or(span);
            let results = self.reduced(span, fold)?;
            let stage = self.define_as(span, "reduction", Vec::new(), &results)?;
            self.with_duty(stage, Duty::Total);
            for (place, result) in results.iter().enumerate() {
                let read = Expr::read(Source::Stage(stage), place, Vec::new(), result.scalar());
                done.insert(old.result(place), read);
            }
        }
        Ok(*done.entry(value).or_insert(rebuilt))
    }

    /// Whether a value depends on no variable but the arguments and those of its own folds.
    fn is_closed(&self, value: Expr) -> bool {
        let mut bound = Set::from_iter(self.pipeline.clearance.map(|it| it.var));
        value.walk(&mut |node| {
            if let Kind::Fold(fold, _) = node.kind() {
                bound.extend(fold.bound_vars());
            }
            node.has_folds()
        });
        let is_known = |var: &Var| bound.contains(var) || self.algebra.arguments.contains(var);
        value.vars().iter().all(is_known)
    }

    /// The final value of each accumulator of a fold that depends on no coordinate.
    fn reduced(&mut self, span: Span, fold: &Fold) -> Flow<Vec<Expr>> {
        let count = fold.accumulators.len();
        let serial = Vec::from_iter((0..count).map(|place| fold.result(place)));
        if count > MOST_ACCUMULATORS {
            return Ok(serial);
        }
        let mut finder = Finder::new(self.pipeline.fast_math);
        let terms = Vec::from_iter((0..count).map(|place| finder.terms_of(fold, place)));
        let (mut selections, mut is_selected) = (Vec::new(), vec![false; count]);
        for place in (0..count).filter(|&place| terms[place].is_none()) {
            if is_selected[place] {
                continue;
            }
            let group = group_of(fold, place);
            // Once one accumulator needs the serial loop, the others come with it for little.
            let Some(selection) = Selection::of(fold, &group, &mut self.algebra) else {
                return Ok(serial);
            };
            group.iter().for_each(|&member| is_selected[member] = true);
            selections.push((group, selection));
        }
        let mut nests = terms
            .iter()
            .flatten()
            .flatten()
            .chain(selections.iter().map(|it| &it.1.key));
        if nests.any(|term| term.loops.len() > limits::DIMENSIONS) {
            return Ok(serial);
        }

        let mut results = serial;
        for (group, selection) in selections {
            let winning = self.winning_row(span, fold, selection)?;
            for member in group {
                results[member] = winning.result(member);
            }
        }
        for (place, terms) in terms.into_iter().enumerate() {
            if let Some(terms) = terms.filter(|_| !is_selected[place]) {
                results[place] = self.combined(span, fold.initial[place], terms)?;
            }
        }
        Ok(results)
    }

    fn combined(&mut self, span: Span, initial: Expr, terms: Vec<Term>) -> Flow<Expr> {
        let terms = terms.into_iter().map(Term::without_repeats);
        let (once, mut looped): (Vec<_>, Vec<_>) = terms.partition(|term| term.loops.is_empty());
        let initial = (once.iter()).fold(initial, |all, term| all.binary(term.op, term.value));
        if looped.is_empty() {
            return Ok(initial);
        }
        // Vectors of bytes reduce well on every target.
        let is_flag = initial.scalar() == Scalar::Bool;
        let stored = |value: Expr| {
            if is_flag {
                value.cast(Scalar::U8)
            } else {
                value
            }
        };
        for term in &mut looped {
            term.value = stored(term.value);
        }
        let rows = self.rows(span, &looped)?;
        let (row, total) = (Var::index("row"), Var::fresh("total", rows.scalar));
        let next = total.expr().binary(looped[0].op, rows.at(row));
        let result = rows.fold(row, false, &[(total, stored(initial), next)]);
        Ok(if is_flag { result.differs(0) } else { result })
    }

    /// The fold, cut down to the row that has the item which it would keep.
    fn winning_row(&mut self, span: Span, fold: &Fold, selection: Selection) -> Flow<Fold> {
        let rows = self.rows(span, std::slice::from_ref(&selection.key))?;
        let (row, op) = (Var::index("row"), selection.key.op);
        let (best, winner) = (
            Var::fresh("best", rows.scalar),
            Var::fresh("winner", Scalar::I32),
        );
        // Going through the rows from the side that loses ties, each one as good as the best wins.
        let is_reversed = fold.reversed == selection.keeps_last;
        let better = best.expr().binary(op, rows.at(row));
        let wins = better.equals(rows.at(row));
        let next = wins.select(row.expr().cast(Scalar::I32), winner);
        let accumulators = [
            (best, op.identity(rows.scalar), better),
            (winner, Expr::zero(Scalar::I32), next),
        ];
        let winner = rows
            .fold(row, is_reversed, &accumulators)
            .cast(Scalar::Index);
        // The clamps show bounds inference that the range is within the old one, even an empty one.
        let (start, end) = Rows::passes(rows.cut, winner.min(rows.end - 1).max(rows.start));
        Ok(Fold {
            start,
            end: end.min(fold.end),
            ..fold.clone()
        })
    }

    /// A stage with the result of each row. The terms have one operator and one outermost loop.
    fn rows(&mut self, span: Span, terms: &[Term]) -> Flow<Rows> {
        let (outermost, identity) = (terms[0].loops[0], terms[0].identity());
        let is_flat = terms.iter().all(|term| term.loops.len() == 1);
        let cut = is_flat.then_some(outermost);
        let (start, end) = match cut {
            Some(whole) => {
                let count = (whole.end - whole.start + (ROW_LENGTH - 1)).div_euclid(ROW_LENGTH);
                (Expr::index(0), simplify(count))
            }
            None => (outermost.start, outermost.end),
        };
        let stage = self.define_as(span, "reduction.rows", vec![Var::index("y")], &[identity])?;
        let rows = Rows {
            stage: self.with_duty(stage, Duty::Rows),
            scalar: identity.scalar(),
            start,
            end,
            cut,
        };
        let mut nests: Vec<Term> = Vec::new();
        for term in terms {
            match nests.iter_mut().find(|nest| nest.loops == term.loops) {
                Some(nest) => nest.value = nest.value.binary(term.op, term.value),
                None => nests.push(term.clone()),
            }
        }
        nests
            .iter()
            .for_each(|nest| self.add_to_rows(span, &rows, nest));
        Ok(rows)
    }

    fn add_to_rows(&mut self, span: Span, rows: &Rows, term: &Term) {
        let row = Var::index("y");
        let mut loops = vec![UpdateLoop {
            var: row,
            range: LoopRange::Domain(0),
        }];
        let (mut headers, mut renamed) = (term.loops.clone(), Map::default());
        match rows.cut {
            Some(_) => (headers[0].start, headers[0].end) = Rows::passes(rows.cut, row.expr()),
            None => _ = renamed.insert(headers.remove(0).var.expr(), row.expr()),
        }
        for (depth, header) in headers.iter().enumerate() {
            let var = match headers.len() - 1 - depth {
                0 => Var::index("x"),
                level => Var::index(&format!("x_{level}")),
            };
            let [start, end] =
                [header.start, header.end].map(|end| self.replace(end, &mut renamed));
            loops.push(range_loop(var, start, end));
            renamed.insert(header.var.expr(), var.expr());
        }
        let value = self.replace(term.value, &mut renamed);
        let assignment = Assignment {
            span,
            condition: Expr::bool(true),
            site: vec![row.expr()],
            values: vec![rows.at(row).binary(term.op, value)],
        };
        let updates = &mut self.pipeline.stages[rows.stage.0].updates;
        updates.push(update(loops, assignment));
    }
}

/// The places of the accumulators that one depends on or that depend on it, at any remove.
fn group_of(fold: &Fold, place: usize) -> Vec<usize> {
    let needs = needs_of(fold);
    let mut group = vec![place];
    let is_linked = |group: &[usize], other: usize| {
        let mut members = group.iter();
        members.any(|&member| needs[member].contains(&other) || needs[other].contains(&member))
    };
    while let Some(other) =
        (0..needs.len()).find(|&other| !group.contains(&other) && is_linked(&group, other))
    {
        group.push(other);
    }
    group
}

/// For each accumulator, the places of those that its next value is made from. An inner fold is
/// handed all of them, so there only those count that its own accumulator comes to need.
fn needs_of(fold: &Fold) -> Vec<Vec<usize>> {
    let needs = |&next: &Expr| {
        let parts = match *next.kind() {
            Kind::Fold(ref inner, place) => {
                let group = group_of(inner, place).into_iter();
                group
                    .flat_map(|member| [inner.initial[member], inner.next[member]])
                    .collect()
            }
            _ => vec![next],
        };
        let is_used = |place: &usize| {
            parts
                .iter()
                .any(|part| part.uses(fold.accumulators[*place]))
        };
        (0..fold.next.len()).filter(is_used).collect()
    };
    fold.next.iter().map(needs).collect()
}
