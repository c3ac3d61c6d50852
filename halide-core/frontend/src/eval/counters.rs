//! A loop's *counters* are the variables that change by a constant in each pass. Each is written in terms of the
//! loop's own variable. In
//!
//! ```text
//! while i < 8 && f(x + i) > 0 { i += 1 }
//! ```
//!
//! `i` is then the same in all the lanes that go on, so `f` is read in whole vectors, and `i < 8` bounds the reads.

use super::adapters::Drive;
use super::folds::Draft;
use super::loops::Sink;
use super::runs::Run;
use super::{Evaluator, Flow};
use halide_ir::{BinOp, Expr, Fold, Kind, Map, Rewriter};
use halide_manifest::limits;

/// A counter's step is looked for under this many nested conditions.
const DEEPEST_STEP: usize = 12;

impl Evaluator<'_> {
    /// Evaluates the body again with its counters in closed form, if it has any. In a loop over a range, only
    /// those that index something are worth it, and a count that is a result stays a plain sum.
    pub(super) fn count_passes(
        &mut self,
        draft: &mut Draft,
        run: &Run,
        drive: &Drive,
        sink: Sink,
    ) -> Flow<()> {
        let goes_on = self.not_stopped(draft, drive)?;
        let mut counters = self.counters(&draft.fold, goes_on);
        if !draft.fold.is_endless() {
            let is_index =
                |this: &mut Self, var| draft.fold.next.iter().any(|&next| this.reads_at(next, var));
            counters.retain(|counter, _| counter.as_var().is_some_and(|var| is_index(self, var)));
        }
        if counters.is_empty() {
            return Ok(());
        }
        let carried = draft.carried.clone();
        let counted: Sink = &mut |this, item| {
            for (cell, _) in &carried {
                let value = cell
                    .get()
                    .map(&mut |leaf| counters.get(&leaf).copied().unwrap_or(leaf));
                this.state.replace(cell, value);
            }
            sink(this, item)
        };
        self.find_accumulators(draft, limits::COMPONENTS, run, drive, counted)
            .map(drop)
    }

    /// For each accumulator that is a counter, its value in a pass that takes place.
    fn counters(&mut self, fold: &Fold, goes_on: Expr) -> Map<Expr, Expr> {
        let following = Vec::from_iter(
            fold.accumulators
                .iter()
                .copied()
                .zip(fold.next.iter().copied()),
        );
        let goes_on_after = goes_on.substitute_all(&following);
        let mut counters = Map::default();
        for (&(var, next), &initial) in following.iter().zip(&fold.initial) {
            let scalar = var.ty().scalar;
            let mut step = None;
            if scalar.is_integer()
                && scalar.bits() >= 32
                && self.always_steps(var.expr(), next, goes_on_after, &mut step, DEEPEST_STEP)
                && let Some(step) = step
            {
                let passes = match fold.reversed {
                    true => fold.end - 1 - fold.var,
                    false => fold.var.expr() - fold.start,
                };
                let value = initial + passes.cast(scalar) * Expr::int(scalar, step);
                counters.insert(var.expr(), self.algebra.tidy(value));
            }
        }
        counters
    }

    /// Whether `next` is `counter` plus one and the same `step`, wherever the loop `goes_on`.
    fn always_steps(
        &mut self,
        counter: Expr,
        next: Expr,
        goes_on: Expr,
        step: &mut Option<i128>,
        depth: usize,
    ) -> bool {
        let own = match *next.kind() {
            _ if goes_on.is_false() => return true,
            Kind::Binary(BinOp::Add, a, b) if a == counter => b.as_int(),
            Kind::Binary(BinOp::Sub, a, b) if a == counter => b.as_int().map(|b| -b),
            Kind::Select(condition, then, otherwise) if depth > 0 => {
                return [(then, true), (otherwise, false)]
                    .into_iter()
                    .all(|(next, holds)| {
                        let negated = self.algebra.tidy(!condition);
                        let known = [
                            (condition, Expr::bool(holds)),
                            (negated, Expr::bool(!holds)),
                        ];
                        let goes_on = self
                            .algebra
                            .tidy(Rewriter::replacing(&known).apply(goes_on));
                        self.always_steps(counter, next, goes_on, step, depth - 1)
                    });
            }
            _ => None,
        };
        own.is_some_and(|own| *step.get_or_insert(own) == own)
    }
}
