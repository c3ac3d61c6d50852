//! Loops that compute values at run time.
//!
//! The accumulators of a fold are the scalars that its body changes. Making one unknown can make the
//! body change another, so the body is evaluated until no more turn up. In
//!
//! ```text
//! for i in 0..n { if sum > 9 { big = true } sum += f(i) }
//! ```
//!
//! the first evaluation sees `sum` at 0 and changes only that. The second finds `big`, and the third nothing new.

use super::adapters::Drive;
use super::algebra::within;
use super::loops::{Purpose, SHORT, Sink, WORKED_OUT};
use super::runs::{Ends, Reach, Run};
use super::state::{self, Changes};
use super::value::Value;
use super::{Context, Evaluator, Flow, scalar};
use halide_ir::{Expr, Fold, Kind, Map, Rewriter, Source, Var};
use halide_manifest::diagnostic::Span;
use halide_manifest::{limits, refuse};
use std::rc::Rc;

/// Whether a loop was left to run time.
#[derive(PartialEq)]
pub enum Folded {
    Yes,
    BetterUnrolled,
    /// Its ends are exact, but its items index no stage.
    NeedsWrapping,
}

/// A fold that is being worked out.
pub struct Draft {
    pub fold: Fold,
    /// The variables that the loop changes, with accumulators for their scalars.
    pub carried: Changes,
    /// Each accumulator's place in the fold.
    places: Map<Expr, usize>,
    before: Progress,
}

/// How far evaluation had got, so that what it did afterwards can be forgotten.
#[derive(Clone, Copy)]
pub struct Progress {
    prints: usize,
    failures: usize,
    certain_reads: usize,
    /// The steps that were spent on code that is kept.
    pub size: usize,
}

impl Draft {
    /// Takes in what one pass did to a variable, and returns the variable's value in any pass.
    fn carry(&mut self, before: &Value, after: &Value) -> Option<Value> {
        let fold = &mut self.fold;
        before.zip(
            after,
            &mut |old: Expr, new: Expr| match self.places.get(&old) {
                Some(&place) => {
                    fold.next[place] = new;
                    old
                }
                None if old == new => old,
                None => {
                    let accumulator = Var::fresh("total", old.ty());
                    self.places
                        .insert(accumulator.expr(), fold.accumulators.len());
                    fold.accumulators.push(accumulator);
                    // A list that has just become a stored array may have had accumulators for some items.
                    let first = Vec::from_iter(
                        fold.accumulators
                            .iter()
                            .copied()
                            .zip(fold.initial.iter().copied()),
                    );
                    fold.initial.push(if old.ty().is_vector() {
                        old.substitute_all(&first)
                    } else {
                        old
                    });
                    fold.next.push(accumulator.expr());
                    accumulator.expr()
                }
            },
        )
    }

    /// Whether an expression depends on nothing from outside the loop.
    pub fn is_closed(&self, expr: Expr) -> bool {
        let is_inside = |used: &Var| used.id() >= self.fold.var.id();
        !expr.has_reads()
            && !expr.has_folds()
            && !expr.has_arrays()
            && expr.vars().iter().all(is_inside)
    }

    /// Whether all that the loop does could be worked out at build time.
    pub fn is_constant(&self) -> bool {
        let mut parts = self.fold.initial.iter().chain(&self.fold.next);
        parts.all(|&part| self.is_closed(part))
    }
}

impl Evaluator<'_> {
    /// Leaves a loop to run time, unless it has a constant number of steps and is better unrolled.
    pub(super) fn fold(
        &mut self,
        run: &Run,
        steps: Option<i128>,
        ends: Ends,
        drive: &Drive,
        sink: Sink,
    ) -> Flow<Folded> {
        let mut draft = self.draft(run, drive.purpose);
        let most = if steps.is_some() {
            SHORT
        } else {
            limits::COMPONENTS
        };
        let fits = self.find_accumulators(&mut draft, most, run, drive, sink)?;
        if fits {
            self.count_passes(&mut draft, run, drive, sink)?;
        }
        let var = draft.fold.var;
        let folded = match () {
            () if !fits && steps.is_none() => return too_many_values(drive.purpose.span),
            () if !fits
                || steps.is_some_and(|steps| steps <= WORKED_OUT) && draft.is_constant() =>
            {
                Folded::BetterUnrolled
            }
            () if ends == Ends::Exact
                && !draft.fold.next.iter().any(|&next| self.reads_at(next, var)) =>
            {
                Folded::NeedsWrapping
            }
            () => return self.commit_fold(draft, run, drive).map(|()| Folded::Yes),
        };
        self.discard(&draft);
        Ok(folded)
    }

    pub(super) fn draft(&mut self, run: &Run, purpose: Purpose) -> Draft {
        Draft {
            fold: Fold {
                var: self
                    .algebra
                    .loop_var(purpose.name, run.start, run.end, run.scalar),
                start: run.start,
                end: run.end,
                reversed: run.reversed,
                accumulators: Vec::new(),
                initial: Vec::new(),
                next: Vec::new(),
                goes_on: Expr::bool(true),
            },
            carried: Changes::new(),
            places: Map::default(),
            before: self.progress(),
        }
    }

    pub(super) fn progress(&self) -> Progress {
        Progress {
            prints: self.prints.len(),
            failures: self.failures.pending.len(),
            certain_reads: self.checks.certain.len(),
            size: self.kept_steps,
        }
    }

    pub(super) fn forget_since(&mut self, before: Progress) {
        self.prints.truncate(before.prints);
        self.failures.pending.truncate(before.failures);
        self.checks
            .certain
            .retain(|_, order| *order < before.certain_reads);
        self.kept_steps = before.size;
    }

    /// Forgets what evaluating the body left waiting.
    pub(super) fn discard(&mut self, draft: &Draft) {
        self.forget_since(draft.before);
    }

    /// Evaluates the body until it changes nothing new, and says whether `most` accumulators were enough.
    pub(super) fn find_accumulators(
        &mut self,
        draft: &mut Draft,
        most: usize,
        run: &Run,
        drive: &Drive,
        sink: Sink,
    ) -> Flow<bool> {
        loop {
            self.discard(draft);
            let known = draft.fold.accumulators.len();
            let found = self.evaluate_body(draft, run, drive, sink);
            found.inspect_err(|_| self.discard(draft))?;
            match draft.fold.accumulators.len() {
                count if count > most => return Ok(false),
                count if count == known => return Ok(true),
                _ => {}
            }
        }
    }

    fn evaluate_body(
        &mut self,
        draft: &mut Draft,
        run: &Run,
        drive: &Drive,
        sink: Sink,
    ) -> Flow<()> {
        let (span, var) = (drive.purpose.span, draft.fold.var);
        self.state.record();
        self.state.commit(draft.carried.clone());
        let changes = self.inside_loop(var, run, |this| {
            this.sealed(span, Context::Values, &mut |this| {
                this.visit(run, var.expr(), drive, sink)
            })
        });
        let before: Vec<Value> = changes
            .iter()
            .flatten()
            .map(|(cell, _)| cell.get())
            .collect();
        self.state.rewind();
        for ((cell, after), before) in changes?.into_iter().zip(before) {
            let Some(carried) = draft.carry(&before, &after) else {
                refuse!(
                    span,
                    "this loop changes a stage, the length of a `Vec` or what a variable refers to, so its range can depend only on constants"
                );
            };
            draft.carried.retain(|(other, _)| !Rc::ptr_eq(other, &cell));
            draft.carried.push((cell, carried));
        }
        Ok(())
    }

    /// Where none of the flags that stop the loop is set, at the start of any pass.
    pub(super) fn not_stopped(&mut self, draft: &Draft, drive: &Drive) -> Flow<Expr> {
        let mut goes_on = Expr::bool(true);
        for flag in drive.stops.binding.iter().chain(&drive.stops.hints) {
            let value = state::find(&draft.carried, flag).map_or_else(|| flag.get(), Value::clone);
            goes_on = goes_on.and(self.algebra.tidy(!scalar(drive.purpose.span, &value)?));
        }
        Ok(goes_on)
    }

    /// Gives each variable that the loop changes its final value.
    pub(super) fn commit_fold(&mut self, mut draft: Draft, run: &Run, drive: &Drive) -> Flow<()> {
        draft.fold.goes_on = self.not_stopped(&draft, drive)?;
        if self.failures.pending.len() == draft.before.failures {
            self.merge_flags(&mut draft);
        }
        let Draft {
            mut fold,
            carried,
            before: Progress {
                prints, failures, ..
            },
            ..
        } = draft;
        // Any other loop ends in a time that the arguments bound, even where Rust would not get to it.
        let is_from_data = |end: &Expr| end.has_reads() || end.has_folds();
        if run.reach != Reach::Whole || [run.start, run.end].iter().any(is_from_data) {
            let own_failures = self.failures.pending.split_off(failures);
            fold.goes_on = self.reached().and(fold.goes_on);
            self.failures.pending.extend(own_failures);
        }
        let failure = self.carry_failures(failures, &mut fold);
        self.print_with(prints, &self.point.clone(), &mut fold.next);
        let results: Vec<_> = (0..fold.next.len())
            .map(|place| fold.result(place))
            .collect();
        // The failures that are the same in every pass outlive the loop, so the boxes of its reads must too.
        if let Some(&result) = results.first()
            && self.rests_on_boxes(failures)
        {
            self.touch(result);
        }
        for &result in &results {
            self.pipeline
                .spans
                .entry(result)
                .or_insert(drive.purpose.span);
        }
        for (place, &result) in results
            .iter()
            .enumerate()
            .filter(|(_, result)| result.ty().is_vector())
        {
            let (next, versions) = (fold.next[place], &mut self.algebra.versions);
            if versions.differs_only_under(next, fold.accumulators[place].expr(), None) {
                versions.note(result, fold.initial[place], self.state.tests());
            }
        }
        let results = Vec::from_iter(fold.accumulators.iter().copied().zip(results));
        let mut finished = Rewriter::substituting(&results);
        if let Some(failure) = failure {
            self.raise_carried(failure, |code| finished.apply(code));
        }
        for (cell, value) in carried {
            let mut value = value.map(&mut |leaf| finished.apply(leaf));
            if self.context != Context::Values {
                value = self.listed(drive.purpose.span, value)?;
            }
            self.state.replace(&cell, value);
        }
        Ok(())
    }

    /// Drops each flag that only repeats another accumulator, as that of `any` does its result.
    /// The fold is then still a plain reduction.
    fn merge_flags(&mut self, draft: &mut Draft) {
        let fold = &mut draft.fold;
        for flag in fold.goes_on.vars() {
            let Some(place) = fold.accumulators.iter().position(|&own| own == flag) else {
                continue;
            };
            let history = [fold.initial[place], fold.next[place]];
            let negated = history.map(|value| self.algebra.tidy(!value));
            let twin = (0..fold.next.len())
                .filter(|&other| other != place)
                .find_map(|other| {
                    let (own, twin) = (
                        [fold.initial[other], fold.next[other]],
                        fold.accumulators[other].expr(),
                    );
                    (own == history)
                        .then_some(twin)
                        .or_else(|| (own == negated).then(|| !twin))
                });
            let Some(twin) = twin else { continue };
            fold.accumulators.remove(place);
            fold.initial.remove(place);
            fold.next.remove(place);
            let mut merged = Rewriter::substituting(&[(flag, twin)]);
            for part in fold.next.iter_mut().chain([&mut fold.goes_on]) {
                *part = self.algebra.tidy(merged.apply(*part));
            }
            for (_, value) in &mut draft.carried {
                *value = value.map(&mut |leaf| merged.apply(leaf));
            }
        }
    }

    /// Whether a loop's variable decides how much of anything is needed.
    pub(super) fn reads_at(&mut self, value: Expr, var: Var) -> bool {
        let mut is_found = false;
        value.walk(&mut |node| {
            is_found |= match node.kind() {
                Kind::Read(read) => read.coords.iter().enumerate().any(|(dimension, &coord)| {
                    let is_inside = matches!(read.source, Source::Table(table)
                        if within(self.algebra.limits(coord), (0, self.pipeline.tables[table.0].extents[dimension] as i128 - 1)));
                    !is_inside && coord.uses(var)
                }),
                Kind::Fold(inner, _) if inner.start.uses(var) || inner.end.uses(var) => inner.next.iter().any(|&next| self.reads_at(next, inner.var)),
                _ => false,
            };
            !is_found && node.has_reads()
        });
        is_found
    }
}

pub fn too_many_values<T>(span: Span) -> Flow<T> {
    refuse!(
        span,
        "this loop carries more than {} values: make them a stage, and update it",
        limits::COMPONENTS
    )
}
