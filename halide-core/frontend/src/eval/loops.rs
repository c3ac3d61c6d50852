//! Loops: unrolled at build time, or left to run as a fold or as part of an update.

use super::iterators::Run;
use super::state::{Cell, Changes, FrameKind, LoopExits};
use super::value::{Value, Variable};
use super::{Context, Evaluator, Flow, Stop, scalar};
use crate::ast::{Form, LoopBody, Node, Pattern, Syntax};
use halide_ir::{BinOp, Expr, Fold, Kind, Map, Set, Var};
use halide_manifest::diagnostic::Span;
use halide_manifest::limits;
use halide_manifest::refuse;
use std::rc::Rc;

/// A constant range of up to this many steps is unrolled, and so is one that carries more values.
const SHORT: usize = 64;
/// Inside a stage, loops are unrolled until there are this many copies of a body.
const COPIES: usize = 512;
/// A loop over constants alone is worked out at build time, up to this many steps.
const WORKED_OUT: i128 = 4096;

pub type Sink<'a> = &'a mut dyn FnMut(&mut Evaluator, Value) -> Flow<()>;

#[derive(Clone, Copy)]
pub struct Purpose<'a> {
    pub span: Span,
    /// For the loop's variable.
    pub name: &'a str,
    /// The body assigns to a stage.
    pub updates: bool,
    pub reassociate: bool,
    /// The loop cannot be left to run time.
    pub unrolls: bool,
    /// The flag that `break` sets.
    pub done: Option<&'a Rc<Cell>>,
}

impl Purpose<'_> {
    pub fn values(span: Span) -> Self {
        Purpose {
            span,
            name: "r",
            updates: false,
            reassociate: false,
            unrolls: false,
            done: None,
        }
    }
}

impl Evaluator<'_> {
    pub(super) fn for_loop(
        &mut self,
        node: &Node,
        pattern: &Pattern,
        items: &Node,
        body: &LoopBody,
    ) -> Flow<()> {
        let (span, exits) = (node.span, self.loop_exits(body));
        let updates = self.scope.types.updates.contains(&node.id);
        if body.reassociate && !updates {
            refuse!(
                span,
                "`#[reassociate]` goes on an update, and this assigns to no stage"
            );
        }
        let purpose = Purpose {
            name: loop_name(pattern),
            updates,
            reassociate: body.reassociate,
            done: Some(&exits.done),
            ..Purpose::values(span)
        };
        let sink: Sink = &mut |this, item| {
            this.scoped(|this| {
                this.bind_always(pattern, item)?;
                this.iteration(span, body, &exits)
            })
        };
        let all = match &items.syntax {
            Syntax::BorrowMut(place) => Value::Reference(Rc::new(self.place(place)?)),
            _ => self.eval(items)?,
        };
        if let Value::Domain(stage) = all {
            return self.domain_loops(stage, pattern, purpose, sink);
        }
        let iter = self.iterator(items.span, &all)?;
        self.drive(&iter, purpose, sink)?;
        self.finish_returning(span, &exits)
    }

    pub(super) fn while_loop(
        &mut self,
        span: Span,
        condition: Option<&Node>,
        body: &LoopBody,
    ) -> Flow<()> {
        let exits = self.loop_exits(body);
        self.repeat_while(span, condition, body, &exits, 0)?;
        self.finish_returning(span, &exits)
    }

    /// Under a condition that is not constant, the rest of the loop is one arm of a branch. A
    /// counter stays constant there, and so can end the loop.
    fn repeat_while(
        &mut self,
        span: Span,
        condition: Option<&Node>,
        body: &LoopBody,
        exits: &LoopExits,
        undecided: usize,
    ) -> Flow<()> {
        for count in 1.. {
            let running = self.algebra.tidy(!scalar(span, &exits.done.get())?);
            let holds = match condition {
                Some(condition) if running.is_true() => self.eval_scalar(condition)?,
                _ => running,
            };
            let goes_on = self.known(holds).unwrap_or(holds);
            if goes_on.is_false() {
                break;
            }
            if !goes_on.is_true() && undecided >= limits::UNDECIDED {
                refuse!(
                    span,
                    "a `while` loop is unrolled, and this one makes more than {} tests at run time: write `for` with a range, and `break`",
                    limits::UNDECIDED
                );
            }
            if !goes_on.is_true() {
                return self.when(span, goes_on, &mut |this| {
                    if running.is_true() {
                        this.iteration(span, body, exits)?;
                    } else {
                        this.assume_running(span, exits)?;
                    }
                    this.repeat_while(span, condition, body, exits, undecided + 1)
                });
            }
            self.iterations(span, count)?;
            self.iteration(span, body, exits)?;
        }
        Ok(())
    }

    /// Takes back the choices that `break` left in variables, where the loop is known to go on.
    fn assume_running(&mut self, span: Span, exits: &LoopExits) -> Flow<()> {
        let mut untaken = Set::default();
        scalar(
            span,
            &self.state.replace(&exits.done, Expr::bool(false).into()),
        )?
        .walk(&mut |condition| {
            untaken.insert(condition);
            matches!(condition.kind(), Kind::Binary(BinOp::Or, ..))
        });
        for (_, variable) in self.scope.variables.iter() {
            let Variable::Mutable(cell) = variable else {
                continue;
            };
            let mut changed = false;
            let value = cell.get().map(&mut |mut leaf| {
                while let Kind::Select(condition, _, otherwise) = *leaf.kind()
                    && untaken.contains(&condition)
                {
                    (leaf, changed) = (otherwise, true);
                }
                leaf
            });
            if changed {
                self.state.replace(cell, value);
            }
        }
        Ok(())
    }

    fn loop_exits(&mut self, body: &LoopBody) -> LoopExits {
        LoopExits {
            label: body.label.clone(),
            done: self.state.cell(Expr::bool(false).into()),
            returned: self.state.cell(Value::none()),
        }
    }

    fn finish_returning(&mut self, span: Span, exits: &LoopExits) -> Flow<()> {
        match exits.returned.get() {
            Value::Maybe(returned, value) => self.when(span, returned, &mut |this| {
                this.jump(span, &Syntax::Return(None), (*value).clone())
                    .map(drop)
            }),
            _ => Ok(()),
        }
    }

    fn iteration(&mut self, span: Span, body: &LoopBody, exits: &LoopExits) -> Flow<()> {
        if !body.jumps {
            return self.eval(&body.block).map(drop);
        }
        let goes_on = self.algebra.tidy(!scalar(span, &exits.done.get())?);
        self.when(span, goes_on, &mut |this| {
            this.in_frame(span, FrameKind::Iteration(exits.clone()), &mut |this| {
                this.eval(&body.block).map(|_| Value::unit())
            })
            .map(drop)
        })
    }

    pub(super) fn iterations(&self, span: Span, count: i128) -> Flow<usize> {
        if count > limits::ITERATIONS as i128 {
            refuse!(
                span,
                "this loop runs at build time, and has more than {} iterations: shorten it, or compute it in a stage",
                limits::ITERATIONS
            );
        }
        Ok(count.max(0) as usize)
    }

    pub(super) fn run(&mut self, run: &Run, purpose: Purpose, sink: Sink) -> Flow<()> {
        let must_unroll = purpose.unrolls || self.context == Context::BuildTime;
        let as_update = purpose.updates && self.context != Context::Values;
        let Some(steps) = run
            .start
            .as_int()
            .zip(run.end.as_int())
            .map(|(start, end)| (end - start).max(0))
        else {
            if must_unroll {
                refuse!(
                    purpose.span,
                    "this loop runs at build time, so its range can depend only on constants"
                );
            }
            return if as_update {
                self.update_loop(run, purpose, sink)
            } else {
                self.fold(run, None, purpose, sink).map(drop)
            };
        };
        let is_short = steps <= SHORT as i128
            && (self.context == Context::Stages || self.copies * steps as usize <= COPIES);
        if !must_unroll && !run.listed && (as_update || !is_short) {
            // What cannot be left to run time, such as defining a stage, fails here and is unrolled.
            let left = if as_update {
                self.update_loop(run, purpose, sink).map(|()| true)
            } else {
                self.fold(run, Some(steps), purpose, sink)
            };
            match left {
                Ok(true) => return Ok(()),
                Err(Stop::Left) => return Err(Stop::Left),
                Err(error) if as_update && steps > limits::UPDATES as i128 => return Err(error),
                _ => {}
            }
        }
        self.unroll(run, steps, purpose, sink)
    }

    fn unroll(&mut self, run: &Run, steps: i128, purpose: Purpose, sink: Sink) -> Flow<()> {
        let (span, start, outer) = (
            purpose.span,
            run.start.as_int().unwrap_or_default(),
            self.copies,
        );
        if self.context != Context::Stages {
            self.copies = (outer * steps.min(COPIES as i128) as usize).min(COPIES);
        }
        let is_done = || {
            purpose
                .done
                .is_some_and(|done| done.get().as_scalar().is_some_and(Expr::is_true))
        };
        let result = (0..steps).take_while(|_| !is_done()).try_for_each(|step| {
            self.iterations(span, step + 1)?;
            self.spend(span, 1)?;
            let at = start + if run.reversed { steps - 1 - step } else { step };
            let item = (run.item)(self, Expr::index(at as i64))?;
            sink(self, item)
        });
        self.copies = outer;
        result
    }

    /// Leaves a loop to run time, unless it has a constant number of steps and is better unrolled.
    ///
    /// The accumulators are the scalars that the body changes. Making one unknown can make the
    /// body change another, so it is evaluated until no more turn up.
    fn fold(&mut self, run: &Run, steps: Option<i128>, purpose: Purpose, sink: Sink) -> Flow<bool> {
        let (span, var) = (
            purpose.span,
            self.algebra
                .loop_var(purpose.name, run.start, run.end, run.scalar),
        );
        let Run {
            start,
            end,
            reversed,
            ..
        } = *run;
        let mut fold = Fold {
            var,
            start,
            end,
            reversed,
            accumulators: Vec::new(),
            initial: Vec::new(),
            next: Vec::new(),
        };
        let (mut unknown, mut places) = (Changes::new(), Map::<Expr, usize>::default());
        let prints = self.prints.len();
        loop {
            self.prints.truncate(prints);
            let before = fold.accumulators.len();
            self.state.record();
            self.state.commit(unknown.clone());
            let changes = self.sealed(span, Context::Values, &mut |this| {
                (run.item)(this, var.expr()).and_then(|item| sink(this, item))
            });
            let olds: Vec<Value> = changes
                .iter()
                .flatten()
                .map(|(cell, _)| cell.get())
                .collect();
            self.state.rewind();
            for ((cell, new), old) in changes?.into_iter().zip(olds) {
                let carried = old.zip(&new, &mut |old, new| match places.get(&old) {
                    Some(&place) => {
                        fold.next[place] = new;
                        old
                    }
                    None if old == new => old,
                    None => {
                        let accumulator = Var::fresh("total", old.ty());
                        places.insert(accumulator.expr(), fold.accumulators.len());
                        fold.accumulators.push(accumulator);
                        fold.initial.push(old);
                        fold.next.push(accumulator.expr());
                        accumulator.expr()
                    }
                });
                let Some(carried) = carried else {
                    refuse!(
                        span,
                        "this loop changes stages or the length of a `Vec`, so its range can depend only on constants"
                    );
                };
                unknown.retain(|(other, _)| !Rc::ptr_eq(other, &cell));
                unknown.push((cell, carried));
            }
            match fold.accumulators.len() {
                count if count > SHORT && steps.is_some() => {
                    self.prints.truncate(prints);
                    return Ok(false);
                }
                count if count > limits::COMPONENTS => {
                    refuse!(
                        span,
                        "this loop carries more than {} values: make them a stage, and update it",
                        limits::COMPONENTS
                    )
                }
                count if count == before => break,
                _ => {}
            }
        }
        let is_constant = |expr: &Expr| {
            !expr.has_reads()
                && !expr.has_folds()
                && expr.vars().iter().all(|used| used.id() >= var.id())
        };
        if steps.is_some_and(|steps| steps <= WORKED_OUT)
            && fold.initial.iter().chain(&fold.next).all(is_constant)
        {
            self.prints.truncate(prints);
            return Ok(false);
        }
        match fold.next.first_mut() {
            Some(next) => *next = self.printing(prints, &self.point.clone(), *next),
            None => self.prints.truncate(prints),
        }
        for (cell, value) in unknown {
            let result = value.map(&mut |leaf| {
                places.get(&leaf).map_or(leaf, |&place| {
                    Expr::new(Kind::Fold(fold.clone(), place), leaf.ty())
                })
            });
            for leaf in result.leaves() {
                self.pipeline.spans.entry(leaf).or_insert(span);
            }
            self.state.replace(&cell, result);
        }
        Ok(true)
    }

    /// Evaluates the body of a loop that runs at run time. Its assignments are returned, not made.
    pub(super) fn sealed(
        &mut self,
        span: Span,
        context: Context,
        body: &mut dyn FnMut(&mut Self) -> Flow<()>,
    ) -> Flow<Changes> {
        self.state.record();
        let result = self.in_context(context, |this| {
            this.in_frame(span, FrameKind::Sealed, &mut |this| {
                body(this).map(|()| Value::Unset)
            })
        });
        let changes = self.state.rewind();
        result.map(|_| changes)
    }
}

/// The first name in a pattern.
fn loop_name(pattern: &Pattern) -> &str {
    match (&pattern.form, pattern.word()) {
        (_, Some(name)) => name,
        (Form::Parts { parts, .. }, _) => parts
            .iter()
            .find_map(Pattern::word)
            .map_or("r", |name| name),
        _ => "r",
    }
}
