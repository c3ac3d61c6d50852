//! `while` and `loop`.
//!
//! One whose passes constants decide is unrolled, as a short `for` is. Any other is a fold with no end,
//! which a `break` stops.

use super::adapters::Drive;
use super::folds::{Draft, too_many_values};
use super::loops::{Purpose, SHORT, Sink};
use super::runs::{Reach, Run};
use super::state::{FrameKind, Jump};
use super::value::Value;
use super::{Context, Evaluator, Flow, Stop, scalar};
use crate::ast::{LoopBody, Node, NodeId};
use halide_ir::{Expr, Fold, Rewriter, Scalar};
use halide_manifest::diagnostic::Span;
use halide_manifest::{limits, refuse};
use std::rc::Rc;

#[derive(Clone, Copy)]
pub struct While<'a> {
    pub span: Span,
    pub id: NodeId,
    pub condition: Option<&'a Node>,
    pub body: &'a LoopBody,
}

/// Why a loop was not left to run time, which is the error if it cannot be unrolled either.
pub enum Obstacle {
    ToFold(Stop),
    /// Its passes define stages.
    ToIteration(Stop),
}

impl Evaluator<'_> {
    pub(super) fn while_loop(
        &mut self,
        the_loop: While,
        mut obstacle: Option<Obstacle>,
    ) -> Flow<Value> {
        if self.context == Context::BuildTime || self.scope.types.updates.contains(&the_loop.id) {
            return self.unroll_while(the_loop, obstacle);
        }
        // The frame gives a `break` its value.
        let exit = FrameKind::Target(Jump::Break(the_loop.id));
        self.in_frame(
            the_loop.span,
            exit,
            &mut |this| match this.fold_while(the_loop) {
                Ok(true) | Err(Stop::Left) => Err(Stop::Left),
                Ok(false) => this.unroll_while(the_loop, obstacle.take()),
                // What cannot be left to run time, such as defining a stage, may yet be unrolled.
                Err(error) => {
                    let obstacle = obstacle.take().unwrap_or(Obstacle::ToFold(error));
                    this.unroll_while(the_loop, Some(obstacle))
                }
            },
        )
    }

    fn pass_of_while(&mut self, the_loop: While) -> Flow<Value> {
        let While {
            span,
            id,
            condition,
            body,
        } = the_loop;
        let mut pass = |this: &mut Self| {
            let holds = match condition {
                Some(condition) => scalar(span, &this.eval(condition)?)?,
                None => Expr::bool(true),
            };
            let holds = this.known(holds).unwrap_or(holds);
            this.branch(span, holds, &mut |this, holds| match holds {
                true => this.eval(&body.block).map(|_| Value::unit()),
                false => this.jump(span, Jump::Break(id), Value::unit()),
            })
        };
        self.scoped(|this| match body.jumps {
            true => this.in_frame(span, FrameKind::Target(Jump::Continue(id)), &mut pass),
            false => pass(this),
        })
    }

    /// Each way out is an exit of one frame, so what follows an exit sees only the paths that stay, and
    /// there a counter is still a constant that can end the loop.
    fn unroll_while(&mut self, the_loop: While, mut obstacle: Option<Obstacle>) -> Flow<Value> {
        let span = the_loop.span;
        let most_tests = match obstacle {
            Some(Obstacle::ToIteration(_)) => limits::UNDECIDED_STEPS,
            _ => limits::UNDECIDED,
        };
        self.in_frame(span, FrameKind::Target(Jump::Break(the_loop.id)), &mut |this| {
            let tests = this.state.tests().len();
            for count in 1.. {
                this.pass_of_while(the_loop)?;
                this.iterations(span, count)?;
                if this.state.tests().len() - tests > most_tests {
                    break;
                }
            }
            if let Some(Obstacle::ToFold(error) | Obstacle::ToIteration(error)) = obstacle.take() {
                return Err(error);
            }
            refuse!(
                span,
                "this loop is unrolled, and makes more than {} tests at run time: write `for` with a range, and `break`",
                limits::UNDECIDED
            )
        })
    }

    /// Leaves the loop to run time, and then jumps as it did. It is false if that is better unrolled.
    fn fold_while(&mut self, the_loop: While) -> Flow<bool> {
        let span = the_loop.span;
        // No jump names the loop by this, so each one out of it waits until it has run.
        let exits = self.loop_exits(None);
        let drive = Drive::new(Purpose::values(span)).until(&exits.done);
        let run = Run {
            start: Expr::index(0),
            end: Expr::index(Fold::ENDLESS),
            reversed: false,
            reach: Reach::Endless,
            scalar: Scalar::I64,
            listed: false,
            item: Rc::new(|_, _| Ok(Value::unit())),
        };
        let pass: Sink = &mut |this, _| {
            let iteration = FrameKind::Iteration(exits.clone());
            this.in_frame(span, iteration, &mut |this| this.pass_of_while(the_loop))
                .map(drop)
        };
        let mut draft = self.draft(&run, drive.purpose);
        let fits = self.find_accumulators(&mut draft, limits::COMPONENTS, &run, &drive, pass)?;
        let goes_on = self.not_stopped(&draft, &drive)?;
        if !fits || self.is_better_unrolled(&draft, goes_on) {
            self.discard(&draft);
            return if fits {
                Ok(false)
            } else {
                too_many_values(span)
            };
        }
        self.count_passes(&mut draft, &run, &drive, pass)?;
        self.commit_fold(draft, &run, &drive)?;
        self.take_exits(span, &exits, true).map(|()| true)
    }

    /// Whether constants alone end the loop, and soon or where a constant may be needed of it.
    fn is_better_unrolled(&mut self, draft: &Draft, goes_on: Expr) -> bool {
        let fold = &draft.fold;
        let place_of = |var| fold.accumulators.iter().position(|&own| own == var);
        let mut deciding: Vec<usize> = goes_on.vars().into_iter().filter_map(place_of).collect();
        let mut looked_at = 0;
        while let Some(&place) = deciding.get(looked_at) {
            if !fold.initial[place].is_constant() || !draft.is_closed(fold.next[place]) {
                return false;
            }
            for other in fold.next[place].vars().into_iter().filter_map(place_of) {
                deciding.extend((!deciding.contains(&other)).then_some(other));
            }
            looked_at += 1;
        }
        if self.context == Context::Stages || deciding.is_empty() || draft.is_constant() {
            return true;
        }
        let first = |&place: &usize| (fold.accumulators[place], fold.initial[place]);
        let mut values: Vec<_> = deciding.iter().map(first).collect();
        // The last pass only finds that the condition fails.
        (0..=SHORT).any(|_| {
            let mut present = Rewriter::substituting(&values);
            for (&place, (_, value)) in deciding.iter().zip(&mut values) {
                *value = self.algebra.tidy(present.apply(fold.next[place]));
            }
            self.algebra
                .tidy(goes_on.substitute_all(&values))
                .is_false()
        })
    }
}
