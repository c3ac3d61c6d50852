//! Gathers the loops and assignments of an update, as they are written.

use super::adapters::Drive;
use super::loops::{Purpose, Sink};
use super::places::Root;
use super::runs::Run;
use super::scans::{Keep, Scanned};
use super::stages::completed;
use super::state::Test;
use super::value::Value;
use super::{Context, Evaluator, Flow, scalar};
use crate::ast::{Form, Pattern};
use halide_analysis::Linear;
use halide_ir::{Expr, Kind, LoopRange, Read, Scalar, Source, StageId, UpdateLoop, Var};
use halide_manifest::diagnostic::Span;
use halide_manifest::limits;
use halide_manifest::refuse;

pub struct Nest {
    /// What the innermost open loop holds so far.
    pub steps: Vec<Step>,
    /// Stands for the present run of assignments with no loop between them. It is the guard of
    /// the reads made there, until the update is complete.
    pub stretch: Expr,
    pub reassociate: bool,
    /// How many failures were waiting before the update.
    pub failures: usize,
    /// The variables that the loops so far have carried, and folds that give their last values.
    pub results: Vec<(Var, Expr)>,
}

impl Nest {
    pub fn new(reassociate: bool, failures: usize) -> Nest {
        Nest {
            steps: Vec::new(),
            stretch: new_stretch(),
            reassociate,
            failures,
            results: Vec::new(),
        }
    }
}

pub enum Step {
    Loop(NestedLoop),
    Assign(Assign),
    Keep(Keep),
}

pub struct NestedLoop {
    pub span: Span,
    pub header: UpdateLoop,
    /// The stage whose `domain()` it runs over.
    pub domain_of: Option<StageId>,
    pub steps: Vec<Step>,
}

#[derive(Clone)]
pub struct Assign {
    pub span: Span,
    pub stage: StageId,
    pub stretch: Expr,
    pub tests: Vec<Test>,
    pub site: Vec<Expr>,
    pub values: Vec<Expr>,
    /// The code of what has failed since the assignment before, whether or not the tests hold.
    pub failure: Option<Expr>,
}

/// No argument can have this name.
const STRETCH: &str = "a stretch";

fn new_stretch() -> Expr {
    Var::fresh(STRETCH, Scalar::Bool).expr()
}

/// The stretch in which a read was made, if its stage could still be assigned in the update around it.
pub fn stretch_of(read: &Read) -> Option<Expr> {
    let is_stretch = |test: &Expr| test.as_var().is_some_and(|var| var.name() == STRETCH);
    read.guard.conjuncts().into_iter().find(is_stretch)
}

impl Evaluator<'_> {
    /// Whether the update around a read may yet change what it gives.
    pub(super) fn is_unsettled(&self, read: &Read) -> bool {
        stretch_of(read).is_some()
    }

    /// Runs `work` in the open update, or else in one of its own.
    pub(super) fn in_update(
        &mut self,
        span: Span,
        reassociate: bool,
        work: &mut dyn FnMut(&mut Self) -> Flow<()>,
    ) -> Flow<()> {
        match (self.context, &mut self.nest) {
            (Context::Update, Some(nest)) => {
                nest.reassociate |= reassociate;
                work(self)
            }
            (Context::Stages, _) => {
                let failures = self.failures.pending.len();
                // Those belong to failures outside stages, which count even if this stage is not needed.
                let outer_touches = std::mem::take(&mut self.prints);
                self.nest = Some(Nest::new(reassociate, failures));
                let outer_reads = std::mem::take(&mut self.checks.certain);
                let changes = self
                    .sealed(span, Context::Update, work)
                    .and_then(|changes| self.attach_failures(span, failures, 0).map(|()| changes));
                self.prints = outer_touches;
                self.checks.certain = outer_reads;
                let (nest, changes) = (self.nest.take(), changes?);
                nest.map_or(Ok(()), |nest| {
                    self.commit_nest(span, &nest)?;
                    self.leave_scans(span, &nest, changes);
                    Ok(())
                })
            }
            _ => refuse!(
                span,
                "a stage cannot be updated from inside a stage, an iterator or a schedule, or by a helper that a loop calls: write a `for` loop around the assignment itself"
            ),
        }
    }

    /// Has the last assignment so far report the failures from `first` on, which came after it,
    /// and carry the touches from `prints` on.
    pub(super) fn attach_failures(&mut self, span: Span, first: usize, prints: usize) -> Flow<()> {
        let Some(mut nest) = self.nest.take() else {
            return Ok(());
        };
        let is_in_loop = matches!(nest.steps.last(), Some(Step::Loop(_)));
        if let Some(last) = last_assignment(&mut nest.steps) {
            self.checks.own_reads(last.stage);
            self.touch_with(prints, &mut last.values);
            let failure = self.failure_of_step(first, last.stage);
            // Inside that loop, its variables do not have their last values yet.
            let mut carried = nest.results.iter().map(|it| it.0).filter(|_| is_in_loop);
            if let Some(var) = carried.find(|&var| failure.is_some_and(|it| it.uses(var))) {
                refuse!(
                    span,
                    "this can panic, depending on `{}`, after its last assignment to a stage: move that test above an assignment",
                    var.name()
                );
            }
            last.failure = last.failure.into_iter().chain(failure).reduce(Expr::max);
        } else {
            self.failures.pending.truncate(first);
            self.prints.truncate(prints);
        }
        self.nest = Some(nest);
        Ok(())
    }

    pub(super) fn update_loop(&mut self, run: &Run, drive: &Drive, sink: Sink) -> Flow<()> {
        let purpose = drive.purpose;
        let (span, var) = (
            purpose.span,
            self.algebra
                .loop_var(purpose.name, run.start, run.end, run.scalar),
        );
        let header = UpdateLoop {
            var,
            range: LoopRange::Range {
                start: run.start,
                end: run.end,
                reversed: run.reversed,
            },
        };
        self.in_update(span, purpose.reassociate, &mut |this| {
            let failures = this.failures.pending.len();
            let mut body = |this: &mut Self| {
                let goes_on = this.goes_on(span, &drive.stops)?;
                this.inside_loop(var, run, |this| this.visit(run, var.expr(), drive, sink))?;
                Ok(goes_on)
            };
            this.nested_loop(span, &mut body, &|this, outer, scanned| {
                this.add_scan(outer, span, header, scanned)
            })?;
            // Those that are left depend only on arguments, and stay so if the range does.
            let has_passes = this.algebra.tidy(run.start.lt(run.end));
            if this.algebra.is_of_arguments(has_passes) {
                this.restrict_failures(failures, has_passes);
            }
            Ok(())
        })
    }

    pub(super) fn domain_loops(
        &mut self,
        stage: StageId,
        pattern: &Pattern,
        purpose: Purpose,
        sink: Sink,
    ) -> Flow<()> {
        let (span, dimensions) = (purpose.span, self.dimensions(Source::Stage(stage)));
        let parts = match &pattern.form {
            Form::Tuple(parts) if parts.rest.is_none() => &parts.before[..],
            _ => std::slice::from_ref(pattern),
        };
        if parts.len() != dimensions
            || parts
                .iter()
                .any(|part| part.word().is_none() && !matches!(part.form, Form::Any))
        {
            refuse!(
                pattern.span,
                "write a name or `_` for each of the stage's {dimensions} dimensions"
            );
        }
        let vars: Vec<Option<Var>> = parts
            .iter()
            .map(|part| part.word().map(|name| Var::index(name)))
            .collect();
        let headers = vars.iter().enumerate().filter_map(|(dimension, var)| {
            Some(UpdateLoop {
                var: (*var)?,
                range: LoopRange::Domain(dimension),
            })
        });
        let mut point: Vec<Value> = vars
            .iter()
            .map(|var| var.map_or(Value::Unset, |var| var.expr().cast(Scalar::I32).into()))
            .collect();
        let (headers, point) = (
            Vec::from_iter(headers),
            if dimensions == 1 {
                point.remove(0)
            } else {
                Value::tuple(point)
            },
        );
        let add = |_: &mut Self, outer: &mut Nest, scanned: Scanned| {
            if !scanned.carried.is_empty() {
                refuse!(
                    span,
                    "the points of `domain()` have no order, so this loop cannot `break` or change a variable outside it: declare the variable inside, or loop over a range"
                );
            }
            let wrap = |steps, &header| {
                vec![Step::Loop(NestedLoop {
                    span,
                    header,
                    domain_of: Some(stage),
                    steps,
                })]
            };
            outer
                .steps
                .extend(headers.iter().fold(scanned.body.steps, wrap));
            Ok(())
        };
        self.in_update(span, purpose.reassociate, &mut |this| {
            let mut body = |this: &mut Self| sink(this, point.clone()).map(|()| Expr::bool(true));
            this.nested_loop(span, &mut body, &add)
        })
    }

    /// Evaluates the body of a loop, which `add` then puts in the open nest.
    fn nested_loop(
        &mut self,
        span: Span,
        body: &mut dyn FnMut(&mut Self) -> Flow<Expr>,
        add: &dyn Fn(&mut Self, &mut Nest, Scanned) -> Flow<()>,
    ) -> Flow<()> {
        let Some(mut outer) = self.nest.take() else {
            return Ok(());
        };
        let noted = self.noted();
        let result = self.scan(span, outer.failures, body).and_then(|scanned| {
            let reassociate = scanned.body.reassociate;
            add(self, &mut outer, scanned)?;
            outer.stretch = new_stretch();
            outer.reassociate |= reassociate;
            Ok(())
        });
        if result.is_err() {
            self.restore(&noted);
        }
        self.nest = Some(outer);
        result
    }

    /// `stage[site]`, as a place.
    pub(super) fn site(&mut self, span: Span, stage: &Value, site: &[Value]) -> Flow<Root> {
        if let Value::Either(..) = stage {
            refuse!(
                span,
                "which stage this is depends on a value at run time: define a stage that reads it, and update that"
            );
        }
        let &Value::Stage(Source::Stage(stage), _) = stage else {
            refuse!(
                span,
                "only a stage takes updates: define one with `let mut f = |x, y| …`, outside other stages and updates, or use `InOut`"
            );
        };
        self.check_updated(span, stage)?;
        let mut coords = Vec::new();
        for coord in site {
            coords.push(self.algebra.index(scalar(span, coord)?));
        }
        Ok(Root::Site(stage, coords))
    }

    /// Reads a stage that the open update may assign. It sees this iteration's earlier assignments.
    pub(super) fn read_in_update(
        &mut self,
        span: Span,
        stage: StageId,
        coords: &[Expr],
        read: Read,
    ) -> Flow<Value> {
        let Some(nest) = &self.nest else {
            return Ok(Value::Unset);
        };
        let (guard, element, tests) = (
            nest.stretch,
            self.sources.stages[stage.0].value.clone(),
            self.state.tests(),
        );
        let earlier = nest.steps.iter().filter_map(|step| match step {
            Step::Assign(assign) if assign.stage == stage && assign.stretch == guard => {
                Some(assign.clone())
            }
            _ => None,
        });
        let earlier: Vec<Assign> = earlier.collect();
        self.spend(span, earlier.len())?;
        let mut values = element.leaves();
        for (component, value) in values.iter_mut().enumerate() {
            *value = Expr::new(
                Kind::Read(Read {
                    component,
                    guard: guard.and(read.guard),
                    ..read.clone()
                }),
                value.ty(),
            );
            self.pipeline.spans.entry(*value).or_insert(span);
        }
        for mut assign in earlier {
            if assign
                .tests
                .iter()
                .any(|&(condition, holds)| tests.contains(&(condition, !holds)))
            {
                continue;
            }
            assign.tests.retain(|test| !tests.contains(test));
            let here = self.all_hold(&assign.tests).and(Expr::all(
                assign
                    .site
                    .iter()
                    .zip(coords)
                    .map(|(&a, &b)| coincide(a, b)),
            ));
            for (value, assigned) in values.iter_mut().zip(assign.values) {
                *value = self.algebra.tidy(here.select(assigned, *value));
            }
        }
        let mut values = values.into_iter();
        Ok(element.map(&mut |like| values.next().unwrap_or(like)))
    }

    pub(super) fn assign_site(
        &mut self,
        span: Span,
        stage: StageId,
        site: Vec<Expr>,
        value: &Value,
    ) -> Flow<()> {
        let mut values = completed(value, &self.sources.stages[stage.0].value).leaves();
        self.print_with(0, &site, &mut values);
        self.checks.own_reads(stage);
        let failure =
            self.failure_of_step(self.nest.as_ref().map_or(0, |nest| nest.failures), stage);
        let name = &self.pipeline.stage(stage).name;
        if let Some(used) = self.sources.stages[stage.0].first_use {
            refuse!(
                span,
                "`{name}` is updated after its use on line {}: move the update above that, or define a new stage from `{name}` and update that",
                used.start.line
            );
        }
        if self.pipeline.stage(stage).external().is_some() {
            refuse!(
                span,
                "an extern stage takes no updates: define a new stage from `{name}`, and update that"
            );
        }
        let (tests, context) = (self.state.tests(), self.context);
        self.algebra.guards.add_access(&tests, &site);
        let Some(nest) = self.nest.as_mut().filter(|_| context == Context::Update) else {
            refuse!(
                span,
                "a stage is updated by an assignment, as in `{name}[x] = …`"
            );
        };
        if nest.steps.len() >= limits::UPDATES {
            refuse!(
                span,
                "an update has at most {} assignments: write a loop over a range",
                limits::UPDATES
            );
        }
        let mut assign = Assign {
            span,
            stage,
            stretch: nest.stretch,
            tests,
            site,
            values,
            failure,
        };
        // Assignments to one site become one, where one replaces the other or they are two arms.
        while let Some(Step::Assign(last)) = nest.steps.last()
            && (last.stage, last.stretch, &last.site) == (stage, assign.stretch, &assign.site)
        {
            if let (Some((&(condition, true), before)), Some((&own, rest))) =
                (last.tests.split_last(), assign.tests.split_last())
                && (own, rest) == ((condition, false), before)
            {
                let arms = last.values.iter().zip(&assign.values);
                assign.values = arms
                    .map(|(&a, &b)| self.algebra.select(condition, a, b))
                    .collect();
                assign.tests.pop();
            } else if last.tests != assign.tests {
                break;
            } else if last.failure.is_some() {
                // A failure outlives the values that are replaced, so the boxes of their reads must too.
                for (new, &old) in assign.values.iter_mut().zip(&last.values) {
                    if old.has_reads() && !new.contains(&mut |node| node == old) {
                        *new = new.touching(old);
                    }
                }
            }
            assign.failure = last
                .failure
                .into_iter()
                .chain(assign.failure)
                .reduce(Expr::max);
            nest.steps.pop();
        }
        nest.steps.push(Step::Assign(assign));
        Ok(())
    }
}

fn coincide(a: Expr, b: Expr) -> Expr {
    match Linear::difference(a, b).and_then(|difference| difference.as_constant()) {
        Some(difference) => Expr::bool(difference == 0),
        None => a.equals(b),
    }
}

fn last_assignment(steps: &mut [Step]) -> Option<&mut Assign> {
    steps.iter_mut().rev().find_map(|step| match step {
        Step::Assign(assign) => Some(assign),
        Step::Loop(nested) => last_assignment(&mut nested.steps),
        Step::Keep(_) => None,
    })
}
