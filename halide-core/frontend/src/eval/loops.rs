//! Loops: unrolled at build time, or left to run as a fold or as part of an update.

use super::adapters::Drive;
use super::folds::Folded;
use super::runs::{Ends, FARTHEST, Reach, Run};
use super::state::{Cell, Changes, FrameKind, LoopExits};
use super::value::Value;
use super::{Context, Evaluator, Flow, Stop, scalar};
use crate::ast::{LoopBody, Node, NodeId, Pattern};
use halide_ir::Expr;
use halide_manifest::diagnostic::Span;
use halide_manifest::limits;
use halide_manifest::refuse;
use std::ops::Range;
use std::rc::Rc;

/// A constant range of up to this many steps is unrolled, and so is one that carries more values.
pub const SHORT: usize = 64;
/// Inside a stage, loops are unrolled until there are this many copies of a body.
const COPIES: usize = 512;
/// A short loop stays one if its copies would take more than this many steps to evaluate.
const LARGEST_UNROLLED: usize = 4000;
/// A loop over constants alone is worked out at build time, up to this many steps.
pub const WORKED_OUT: i128 = 4096;
/// A loop of more steps than this is meant to be stopped early.
const VAST: i128 = 1 << 24;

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
}

/// The flags that end a loop early.
#[derive(Clone, Default)]
pub struct Stops {
    /// Once one is set, no more items may be made.
    pub binding: Vec<Rc<Cell>>,
    /// Once one is set, more items would change nothing.
    pub hints: Vec<Rc<Cell>>,
}

impl Stops {
    pub fn is_empty(&self) -> bool {
        self.binding.is_empty() && self.hints.is_empty()
    }

    fn any(&self, test: impl Fn(Expr) -> bool) -> bool {
        let mut flags = self.binding.iter().chain(&self.hints);
        flags.any(|flag| flag.get().as_scalar().is_some_and(&test))
    }
}

impl Purpose<'_> {
    pub fn values(span: Span) -> Self {
        Purpose {
            span,
            name: "r",
            updates: false,
            reassociate: false,
            unrolls: false,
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
        let span = self.located(node.span);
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
            ..Purpose::values(span)
        };
        let exits = self.loop_exits(Some(node.id));
        let sink: Sink = &mut |this, item| {
            let mut pass = |this: &mut Evaluator| {
                this.bind_value(pattern, item.clone())?;
                this.eval(&body.block).map(|_| Value::unit())
            };
            let passed = this.scoped(|this| match body.jumps {
                true => this.in_frame(span, FrameKind::Iteration(exits.clone()), &mut pass),
                false => pass(this),
            });
            passed.map(drop)
        };
        let mut drive = Drive::new(purpose);
        if body.jumps {
            &mut drive.stops.binding
        } else {
            &mut drive.stops.hints
        }
        .push(exits.done.clone());
        match self.eval(items)? {
            Value::Domain(stage) => self.domain_loops(stage, pattern, purpose, sink)?,
            all => self
                .iterator(self.located(items.span), all)
                .and_then(|all| self.drive(all, &drive, sink))?,
        }
        self.take_exits(span, &exits, false)
    }

    pub(super) fn loop_exits(&mut self, id: Option<NodeId>) -> Rc<LoopExits> {
        Rc::new(LoopExits {
            id,
            done: self.flag(Expr::bool(false)),
            pending: Default::default(),
        })
    }

    /// Makes the jumps that had to wait until a loop had run. `is_left` says that one of them is sure.
    pub(super) fn take_exits(&mut self, span: Span, exits: &LoopExits, is_left: bool) -> Flow<()> {
        let pending = exits.pending.take();
        for (place, (jump, cell)) in pending.iter().enumerate() {
            if let Some((is_taken, value)) = cell.get().content() {
                let is_taken = is_taken.or(Expr::bool(is_left && place + 1 == pending.len()));
                self.when(span, is_taken, &mut |this| {
                    this.jump(span, *jump, value.clone()).map(drop)
                })?;
            }
        }
        Ok(())
    }

    /// Where no binding flag is set.
    pub(super) fn goes_on(&mut self, span: Span, stops: &Stops) -> Flow<Expr> {
        let mut flags = stops.binding.iter();
        flags.try_fold(Expr::bool(true), |all, flag| {
            Ok(all.and(self.algebra.tidy(!scalar(span, &flag.get())?)))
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

    /// Passes the items of an iterator to `sink` if they make a run, and says whether they do.
    pub(super) fn run_through(&mut self, items: &Value, drive: &Drive, sink: Sink) -> Flow<bool> {
        let span = drive.purpose.span;
        let Some(exact) = self.as_run(span, items, drive.backward, Ends::Exact)? else {
            return Ok(false);
        };
        let is_constant = exact.start.is_constant() && exact.end.is_constant();
        let wrapping = match drive.purpose.updates && self.context != Context::Values {
            true => Some(exact.clone()),
            false => self.as_run(span, items, drive.backward, Ends::Wrapping)?,
        };
        let is_same = wrapping
            .as_ref()
            .is_some_and(|own| (own.start, own.end) == (exact.start, exact.end));
        let may_fold = !(is_constant
            || drive.wants_one
            || drive.purpose.unrolls
            || self.context == Context::BuildTime);
        if !is_same && may_fold && self.fold(&exact, None, Ends::Exact, drive, sink)? == Folded::Yes
        {
            return Ok(true);
        }
        match if is_same || is_constant {
            Some(exact)
        } else {
            wrapping
        } {
            Some(run) => self.run(run, drive, sink).map(|()| true),
            None => Ok(false),
        }
    }

    /// One pass of a loop, unless it has been stopped.
    pub(super) fn visit(&mut self, run: &Run, at: Expr, drive: &Drive, sink: Sink) -> Flow<()> {
        let goes_on = self.goes_on(drive.purpose.span, &drive.stops)?;
        let mut is_wanted = Expr::bool(true);
        for hint in &drive.stops.hints {
            is_wanted = is_wanted.and(self.algebra.tidy(!scalar(drive.purpose.span, &hint.get())?));
        }
        let (failures, searches) = (self.failures.pending.len(), self.state.searches);
        self.state.searches += usize::from(!is_wanted.is_true());
        let result = self.when(drive.purpose.span, goes_on, &mut |this| {
            (run.item)(this, at).and_then(|item| sink(this, item))
        });
        self.state.searches = searches;
        if !is_wanted.is_true() {
            self.restrict_failures(failures, is_wanted);
        }
        result
    }

    fn run(&mut self, mut run: Run, drive: &Drive, sink: Sink) -> Flow<()> {
        let Purpose {
            span,
            updates,
            unrolls,
            ..
        } = drive.purpose;
        let must_unroll = unrolls || self.context == Context::BuildTime;
        let as_update = updates && self.context != Context::Values;
        if drive.wants_one {
            let first = self
                .algebra
                .tidy(if run.reversed { run.end - 1 } else { run.start });
            let has_items = Expr::bool(run.reach == Reach::Endless)
                .or(self.algebra.tidy(run.start.lt(run.end)));
            return self.when(span, has_items, &mut |this| {
                this.visit(&run, first, drive, sink)
            });
        }
        let ends = run.start.as_int().zip(run.end.as_int());
        let Some(mut steps) = ends.map(|(start, end)| (end - start).max(0)) else {
            if must_unroll {
                refuse!(
                    span,
                    "this loop runs at build time, so its range can depend only on constants"
                );
            }
            return match as_update {
                true => self.update_loop(&run, drive, sink),
                false => self.fold(&run, None, Ends::Wrapping, drive, sink).map(drop),
            };
        };
        if (steps > VAST || run.reach == Reach::Endless) && !must_unroll && !drive.stops.is_empty()
        {
            // While it is known that the loop goes on, it may yet be known to end.
            let done = self.unroll(&run, steps.min(WORKED_OUT), drive, sink, |flag| {
                !flag.is_false()
            })?;
            if drive.stops.any(Expr::is_true) {
                return Ok(());
            }
            run = run.skip(Expr::index(done as i64));
            (run.start, run.end, steps) = (
                self.algebra.tidy(run.start),
                self.algebra.tidy(run.end),
                steps - done,
            );
        }
        if steps > i128::from(FARTHEST) / 2 && !must_unroll && drive.stops.is_empty() {
            refuse!(
                span,
                "nothing stops this loop: give its range an end, or `break` out of it"
            );
        }
        let is_short = steps <= SHORT as i128
            && (self.context == Context::Stages || self.copies * steps as usize <= COPIES);
        let may_stay = !must_unroll && !run.listed;
        if may_stay
            && is_short
            && steps > 1
            && self.context == Context::Values
            && self.unroll_if_small(&run, steps, drive, sink)?
        {
            return Ok(());
        }
        let is_large = steps > 1 && self.context == Context::Values;
        if may_stay && (as_update || !is_short || is_large) {
            // What cannot be left to run time, such as defining a stage, fails here and is unrolled.
            let left = match as_update {
                true => self.update_loop(&run, drive, sink).map(|()| Folded::Yes),
                false => self.fold(&run, Some(steps), Ends::Wrapping, drive, sink),
            };
            match left {
                Ok(Folded::Yes) => return Ok(()),
                Err(Stop::Left) => return Err(Stop::Left),
                Err(error) if as_update && steps > limits::UPDATES as i128 => return Err(error),
                _ => {}
            }
        }
        self.unroll(&run, steps, drive, sink, Expr::is_true)
            .map(drop)
    }

    /// Unrolls a loop, unless its first pass shows that the copies would be too large.
    fn unroll_if_small(&mut self, run: &Run, steps: i128, drive: &Drive, sink: Sink) -> Flow<bool> {
        let (before, exits) = (self.progress(), self.state.try_out());
        let first = self.unroll_part(run, 0..1, steps, drive, sink, Expr::is_true);
        let size = self.progress().size - before.size;
        if first.is_ok()
            && size * steps as usize > LARGEST_UNROLLED
            && !drive.stops.any(Expr::is_true)
        {
            self.state.undo(exits);
            self.forget_since(before);
            return Ok(false);
        }
        self.state.keep();
        first?;
        self.unroll_part(run, 1..steps, steps, drive, sink, Expr::is_true)
            .map(|_| true)
    }

    /// Makes the first passes, until a flag `ends` them, and says how many it made.
    fn unroll(
        &mut self,
        run: &Run,
        steps: i128,
        drive: &Drive,
        sink: Sink,
        ends: fn(Expr) -> bool,
    ) -> Flow<i128> {
        self.unroll_part(run, 0..steps, steps, drive, sink, ends)
    }

    /// As [`Self::unroll`], for some passes of a loop that has `steps`.
    fn unroll_part(
        &mut self,
        run: &Run,
        passes: Range<i128>,
        steps: i128,
        drive: &Drive,
        sink: Sink,
        ends: fn(Expr) -> bool,
    ) -> Flow<i128> {
        let (span, outer) = (drive.purpose.span, self.copies);
        if self.context != Context::Stages {
            self.copies = (outer * steps.min(COPIES as i128) as usize).min(COPIES);
        }
        let (first, direction) = if run.reversed {
            (run.end - 1, -1)
        } else {
            (run.start, 1)
        };
        let first = self.algebra.tidy(first).as_int().unwrap_or_default();
        let result = passes
            .take_while(|_| !drive.stops.any(ends))
            .try_fold(0, |_, step| {
                self.iterations(span, step + 1)?;
                self.spend(span, 1)?;
                self.visit(
                    run,
                    Expr::index((first + direction * step) as i64),
                    drive,
                    sink,
                )
                .map(|()| step + 1)
            });
        self.copies = outer;
        result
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
        match result {
            Ok(_) => Ok(changes),
            // A pass would panic in Rust, so there is none.
            Err(Stop::Left) => Ok(Changes::new()),
            Err(error) => Err(error),
        }
    }
}

/// The first name in a pattern.
fn loop_name(pattern: &Pattern) -> &str {
    let inner = || pattern.children().into_iter().find_map(Pattern::word);
    pattern.word().or_else(inner).map_or("r", |name| name)
}
