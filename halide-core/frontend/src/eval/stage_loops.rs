//! Decides whether a loop among the stages is an iteration.
//!
//! That is found by trying. A loop is first evaluated as any other is, and if that fails, what it did is
//! undone and it is tried as an iteration. A long loop over a constant range is tried the other way round,
//! so that the time to compile it does not grow with its count. So is a `while`, which would otherwise be
//! unrolled hundreds of times before that failed.

use super::adapters::Drive;
use super::iteration::{Attempt, StepBody};
use super::loops::Sink;
use super::noted::Noted;
use super::runs::{Ends, Reach, Run};
use super::state::{FrameKind, Jump, LoopExits};
use super::value::Value;
use super::whiles::{Obstacle, While};
use super::{Context, Evaluator, Flow, Stop, scalar};
use halide_analysis::regions::sources_read;
use halide_ir::{Action, Expr, Kind, Pipeline, Scalar, Schedule, Source, StageId};
use halide_manifest::diagnostic::Span;
use halide_manifest::refuse;
use std::rc::Rc;

/// A constant number of steps up to this is unrolled, which lets a schedule fuse the steps.
const MOST_UNROLLED: i128 = 16;

#[derive(Default)]
pub struct StageLoops {
    /// One for each iteration that is being evaluated, outermost first.
    attempts: Vec<Attempt>,
    /// Whether every loop that can be unrolled is to be.
    pub unrolls: bool,
    /// The stages of each loop that could have been unrolled, and was not.
    pub kept: Vec<std::ops::Range<usize>>,
}

/// What had been defined at some moment.
pub struct Mark {
    /// For each stage: its number of updates, its first use, and whether it is a formula.
    stages: Vec<(usize, Option<Span>, bool)>,
    iterations: usize,
    kept: usize,
    preconditions: usize,
    schedules: usize,
    steps: usize,
    tests: usize,
    pub noted: Noted,
}

impl Mark {
    pub fn stages(&self) -> usize {
        self.stages.len()
    }
}

/// How many steps a loop makes.
#[derive(Clone, Copy)]
enum Count {
    Constant(i128),
    OfArguments(Expr),
    /// It is a range, whose ends come from data.
    OfData,
    /// It is a `while` or a `loop`.
    Open,
}

/// How to evaluate a loop.
enum Way {
    /// One step of an iteration, after so many others.
    Step(Expr),
    /// All of it, as any other loop is.
    Whole(Option<Obstacle>),
}

impl Evaluator<'_> {
    pub(super) fn mark(&self) -> Mark {
        let stages = self.pipeline.stages.iter().zip(&self.sources.stages);
        let stages = stages.map(|(stage, it)| (stage.updates.len(), it.first_use, it.is_formula));
        Mark {
            stages: stages.collect(),
            iterations: self.pipeline.iterations.len(),
            kept: self.stage_loops.kept.len(),
            preconditions: self.pipeline.preconditions.len(),
            schedules: self.count_schedules(),
            steps: self.steps,
            tests: self.state.tests().len(),
            noted: self.noted(),
        }
    }

    /// Forgets the stages and updates since a mark. Their numbers will be given to others.
    pub(super) fn undo(&mut self, mark: &Mark) {
        let (pipeline, count) = (&mut self.pipeline, mark.stages());
        pipeline.stages.truncate(count);
        pipeline.duties.retain(|(stage, _)| stage.0 < count);
        pipeline.iterations.truncate(mark.iterations);
        pipeline.preconditions.truncate(mark.preconditions);
        pipeline.spans.retain(|expr, _| {
            !matches!(expr.kind(), Kind::Read(read) if matches!(read.source, Source::Stage(id) if id.0 >= count))
        });
        self.sources.forget_from(count);
        let stages = pipeline.stages.iter_mut().zip(&mut self.sources.stages);
        for ((stage, facts), &(updates, first_use, is_formula)) in stages.zip(&mark.stages) {
            stage.updates.truncate(updates);
            (facts.first_use, facts.is_formula) = (first_use, is_formula);
        }
        self.stage_loops.kept.truncate(mark.kept);
        self.schedules.forget_from(mark.schedules);
        self.steps = mark.steps;
        self.checks.forget_from(count);
        self.restore(&mark.noted);
    }

    /// The innermost iteration that is being evaluated.
    pub(super) fn attempt(&mut self) -> &mut Attempt {
        let attempts = &mut self.stage_loops.attempts;
        attempts.last_mut().expect("an iteration is open")
    }

    pub(super) fn is_in_step(&self) -> bool {
        !self.stage_loops.attempts.is_empty()
    }

    /// Refuses an update, in a step, of a stage that all the steps share.
    pub(super) fn check_updated(&mut self, span: Span, stage: StageId) -> Flow<()> {
        if self.is_in_step() && stage.0 < self.attempt().first {
            self.attempt().is_update = true;
            refuse!(
                span,
                "a loop that reassigns stages cannot also update `{}`, which is defined outside it: define a stage in the loop, and update that",
                self.pipeline.stage(stage).name
            );
        }
        Ok(())
    }

    /// Passes the items of an iterator to `sink` if they make a run, and says whether they do.
    pub(super) fn run_or_iterate(
        &mut self,
        items: &Value,
        drive: &Drive,
        sink: Sink,
    ) -> Flow<bool> {
        let span = drive.purpose.span;
        let may_iterate =
            self.context == Context::Stages && !drive.purpose.unrolls && !drive.wants_one;
        let run = match may_iterate {
            true => self.as_run(span, items, drive.backward, Ends::Wrapping)?,
            false => None,
        };
        let Some(run) = run.filter(|run| !run.listed) else {
            return self.run_through(items, drive, sink);
        };
        let length = self.algebra.tidy(run.end - run.start);
        let count = match length.as_int() {
            _ if run.reach == Reach::Endless => Count::Open,
            Some(steps) => Count::Constant(steps),
            None if self.algebra.is_of_arguments(length) => Count::OfArguments(length),
            None => Count::OfData,
        };
        let mut is_run = true;
        self.either_way(span, count, &mut |this, way| match way {
            Way::Step(steps) => this.step_of_run(&run, count, steps, drive, sink),
            Way::Whole(_) => {
                is_run = this.run_through(items, drive, sink)?;
                Ok(Expr::bool(true))
            }
        })?;
        Ok(is_run)
    }

    /// One pass of a `for` loop, after `steps` others.
    fn step_of_run(
        &mut self,
        run: &Run,
        count: Count,
        steps: Expr,
        drive: &Drive,
        sink: Sink,
    ) -> Flow<Expr> {
        let mut test = self.goes_on(drive.purpose.span, &drive.stops)?;
        let (steps, last) = (steps.cast(Scalar::Index), run.end - 1);
        if let Count::OfData = count {
            test = test.and((run.start + steps).lt(run.end));
        }
        let at = if run.reversed {
            last - steps
        } else {
            run.start + steps
        };
        // The clamp changes nothing, but it bounds what is read at the loop's variable.
        let at = self.algebra.tidy(at.clamp(run.start, last));
        (run.item)(self, at).and_then(|item| sink(self, item))?;
        Ok(test)
    }

    /// A `while` or a `loop`.
    pub(super) fn while_or_iterate(&mut self, the_loop: While) -> Flow<Value> {
        if self.context != Context::Stages {
            return self.while_loop(the_loop, None);
        }
        let (span, exits) = (the_loop.span, self.loop_exits(None));
        let mut value = Value::unit();
        let is_iteration = self.either_way(span, Count::Open, &mut |this, way| match way {
            Way::Step(_) => this.step_of_while(the_loop, &exits),
            Way::Whole(obstacle) => {
                value = this.while_loop(the_loop, obstacle)?;
                Ok(Expr::bool(true))
            }
        })?;
        if !is_iteration {
            return Ok(value);
        }
        // Each `break` has waited for the loop to end, and this frame gives it its value.
        self.in_frame(
            span,
            FrameKind::Target(Jump::Break(the_loop.id)),
            &mut |this| {
                this.take_exits(span, &exits, the_loop.condition.is_none())?;
                Ok(Value::unit())
            },
        )
    }

    fn step_of_while(&mut self, the_loop: While, exits: &Rc<LoopExits>) -> Flow<Expr> {
        let While {
            span,
            id,
            condition,
            body,
        } = the_loop;
        let mut test = self.algebra.tidy(!scalar(span, &exits.done.get())?);
        let mut pass = |this: &mut Self| {
            let failures = this.failures.pending.len();
            this.state.record();
            let holds = condition.map_or(Ok(Expr::bool(true)), |it| this.eval_scalar(it));
            let effects = this.state.rewind();
            let mut holds = holds?;
            // A condition that does nothing else is tested before the step, which saves the last one.
            if effects.is_empty() && this.failures.pending.len() == failures {
                test = this.algebra.select(test, holds, Expr::bool(false));
                holds = Expr::bool(true);
            }
            this.state.commit(effects);
            this.branch(span, holds, &mut |this, holds| match holds {
                true => this.eval(&body.block).map(|_| Value::unit()),
                false => this.jump(span, Jump::Break(id), Value::unit()),
            })
        };
        self.scoped(|this| {
            this.in_frame(span, FrameKind::Iteration(exits.clone()), &mut |this| {
                this.in_frame(span, FrameKind::Target(Jump::Continue(id)), &mut pass)
            })
        })?;
        Ok(test)
    }

    /// Evaluates a loop as an iteration or as any other, and says whether it is the first.
    fn either_way(
        &mut self,
        span: Span,
        count: Count,
        work: &mut dyn FnMut(&mut Evaluator, Way) -> Flow<Expr>,
    ) -> Flow<bool> {
        let mark = self.mark();
        let is_long = matches!(count, Count::Constant(steps) if steps > MOST_UNROLLED);
        let is_open = matches!(count, Count::Open);
        let mut obstacle = None;
        if (is_long && !self.stage_loops.unrolls || is_open) && self.holds_a_stage() {
            let (result, _) = self.try_iteration(span, count, &mark, &mut |this, steps| {
                work(this, Way::Step(steps))
            });
            let is_better_unrolled = |this: &Self| match is_open {
                true => this.is_ended_by_constants(),
                false => this.has_moving_indices(mark.stages()),
            };
            if matches!(result, Ok(true)) && !is_better_unrolled(self) {
                self.state.commit_recording();
                let stages = mark.stages()..self.pipeline.stages.len();
                self.stage_loops.kept.extend(is_long.then_some(stages));
                return Ok(true);
            }
            if let Err(error @ Stop::Error(_)) = result
                && self.defines_stages(&mark)
            {
                obstacle = Some(Obstacle::ToIteration(error));
            }
            self.state.rewind();
            self.undo(&mark);
        }
        self.state.record();
        let error = match work(self, Way::Whole(obstacle)) {
            // A jump out of the loop that has been noted cannot be undone.
            Err(Stop::Error(error)) if self.state.tests().len() == mark.tests => error,
            result => {
                self.state.commit_recording();
                return result.map(|_| false);
            }
        };
        self.state.rewind();
        self.undo(&mark);
        let (result, is_meant) = self.try_iteration(span, count, &mark, &mut |this, steps| {
            work(this, Way::Step(steps))
        });
        if matches!(result, Ok(true)) {
            self.state.commit_recording();
            return Ok(true);
        }
        self.state.rewind();
        self.undo(&mark);
        Err(result.err().filter(|_| is_meant).unwrap_or(error.into()))
    }

    /// Also says whether the loop seems meant to be an iteration. It leaves a recording open.
    fn try_iteration(
        &mut self,
        span: Span,
        count: Count,
        mark: &Mark,
        body: StepBody,
    ) -> (Flow<bool>, bool) {
        self.state.record();
        self.stage_loops.attempts.push(Attempt {
            first: mark.stages(),
            ..Attempt::default()
        });
        let most = match count {
            Count::Constant(steps) => Some(Expr::index(steps as i64)),
            Count::OfArguments(steps) => Some(steps),
            Count::OfData | Count::Open => None,
        };
        let result = self.iterate(span, most, body);
        let attempt = self.stage_loops.attempts.pop().unwrap_or_default();
        let cannot_unroll = matches!(count, Count::OfArguments(_) | Count::OfData);
        (
            result,
            attempt.reassigns || cannot_unroll && self.defines_stages(mark) && !attempt.is_update,
        )
    }

    /// Whether an iteration that began at a mark has defined a stage. Its first only counts the steps.
    fn defines_stages(&self, mark: &Mark) -> bool {
        self.pipeline.stages.len() > mark.stages() + 1
    }

    /// Whether a variable that can change holds a stage.
    fn holds_a_stage(&self) -> bool {
        let is_stage = |part: &Value| matches!(part, Value::Stage(..) | Value::Reference(_));
        let mut variables = self.scope.variables.iter();
        variables.any(|it| it.is_mutable() && it.value().contains(&is_stage))
    }

    /// Whether the last iteration's test depends on nothing but the constants that its numbers start as.
    fn is_ended_by_constants(&self) -> bool {
        let Some(iteration) = self.pipeline.iterations.last() else {
            return false;
        };
        let (mut deciding, mut done) = (Vec::from_iter(iteration.test), 0);
        while let Some(&stage) = deciding.get(done) {
            let value = self.pipeline.stage(stage).values[0];
            if !value.vars().is_empty() {
                return false;
            }
            for source in sources_read(&[value]) {
                let mut numbers = iteration.carried.iter().filter(|it| it.first.is_empty());
                let Some(number) = numbers.find(|it| Source::Stage(it.state) == source) else {
                    return false;
                };
                if !deciding.contains(&number.state) {
                    deciding.extend([number.state, number.next]);
                }
            }
            done += 1;
        }
        true
    }

    /// Whether the last iteration has an index that changes from step to step. Unrolled, it would be exact.
    fn has_moving_indices(&self, first: usize) -> bool {
        let carried = self
            .pipeline
            .iterations
            .last()
            .into_iter()
            .flat_map(|it| &it.carried);
        let numbers = carried.filter(|it| it.first.is_empty());
        let numbers = Vec::from_iter(numbers.map(|it| Source::Stage(it.state)));
        let mut moves = |node: Expr| {
            matches!(node.kind(), Kind::Read(read)
                if sources_read(&read.coords).iter().any(|it| numbers.contains(it)))
        };
        let mut exprs = self.pipeline.stages[first..]
            .iter()
            .flat_map(|it| it.exprs());
        exprs.any(|expr| expr.contains(&mut moves))
    }

    /// Whether a schedule places a stage in a way that needs the steps of a loop to be unrolled.
    pub fn needs_unrolling(&self, pipeline: &Pipeline, schedule: &Schedule) -> bool {
        schedule.directives.iter().any(|directive| {
            let Source::Stage(subject) = directive.subject.source else {
                return false;
            };
            let mut loops = self.stage_loops.kept.iter().filter(|it| subject.0 < it.end);
            let is_carried = pipeline.carrying(subject).is_some();
            loops.any(|stages| match &directive.action {
                Action::ComputeAt(host, _) => {
                    let is_after = matches!(host.source, Source::Stage(id)
                        if (stages.end..pipeline.stages.len()).contains(&id.0));
                    is_after || is_carried
                }
                Action::ComputeInline
                | Action::Memoize
                | Action::Concurrent
                | Action::StoreIn(_) => is_carried,
                _ => false,
            })
        })
    }
}
