//! Gathers the loops and assignments of an update, as they are written.

use super::adapters::Drive;
use super::loops::{Purpose, Sink};
use super::places::Root;
use super::runs::Run;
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
    stretch: Expr,
    pub reassociate: bool,
    /// How many failures were waiting before the update.
    failures: usize,
}

pub enum Step {
    Loop(NestedLoop),
    Assign(Assign),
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
                self.nest = Some(Nest {
                    steps: Vec::new(),
                    stretch: new_stretch(),
                    reassociate,
                    failures: self.failures.pending.len(),
                });
                let outer_reads = std::mem::take(&mut self.checks.certain);
                let result = self.without_carrying(span, work);
                self.checks.certain = outer_reads;
                let nest = self.nest.take();
                result.and_then(|()| nest.map_or(Ok(()), |nest| self.commit_nest(span, nest)))
            }
            _ => refuse!(
                span,
                "a stage cannot be updated from inside a stage, an iterator or a schedule: write a `for` loop after its definition"
            ),
        }
    }

    fn without_carrying(
        &mut self,
        span: Span,
        work: &mut dyn FnMut(&mut Self) -> Flow<()>,
    ) -> Flow<()> {
        let (failures, prints) = (self.failures.pending.len(), self.prints.len());
        let changes = self.sealed(span, Context::Update, work)?;
        self.prints.truncate(prints);
        self.attach_failures(failures);
        if !changes.is_empty() {
            refuse!(
                span,
                "an update cannot `break`, or carry a variable from one iteration to the next: keep the value in the stage, as in `f[x] = f(x - 1) + …`"
            );
        }
        Ok(())
    }

    /// Has the last assignment so far report the failures from `first` on, which came after it.
    fn attach_failures(&mut self, first: usize) {
        let Some(mut nest) = self.nest.take() else {
            return;
        };
        if let Some(last) = last_assignment(&mut nest.steps) {
            self.checks.own_reads(last.stage);
            let failure = self.failure_of_step(first, last.stage);
            last.failure = last.failure.into_iter().chain(failure).reduce(Expr::max);
        } else {
            self.failures.pending.truncate(first);
        }
        self.nest = Some(nest);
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
            this.nested_loops(span, &[header], None, &mut |this| {
                this.inside_loop(var, run, |this| this.visit(run, var.expr(), drive, sink))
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
        self.in_update(span, purpose.reassociate, &mut |this| {
            this.nested_loops(span, &headers, Some(stage), &mut |this| {
                sink(this, point.clone())
            })
        })
    }

    fn nested_loops(
        &mut self,
        span: Span,
        headers: &[UpdateLoop],
        domain_of: Option<StageId>,
        body: &mut dyn FnMut(&mut Self) -> Flow<()>,
    ) -> Flow<()> {
        let failures = self.nest.as_ref().map_or(0, |nest| nest.failures);
        let Some(mut outer) = self.nest.replace(Nest {
            failures,
            steps: Vec::new(),
            stretch: new_stretch(),
            reassociate: false,
        }) else {
            return Ok(());
        };
        let result = self.without_carrying(span, body);
        if let (Ok(()), Some(inner)) = (&result, self.nest.take()) {
            let wrap = |steps, &header| {
                vec![Step::Loop(NestedLoop {
                    span,
                    header,
                    domain_of,
                    steps,
                })]
            };
            outer.steps.extend(headers.iter().fold(inner.steps, wrap));
            outer.stretch = new_stretch();
            outer.reassociate |= inner.reassociate;
        }
        self.nest = Some(outer);
        result
    }

    /// `stage[site]`, as a place.
    pub(super) fn site(&mut self, span: Span, stage: &Value, site: &[Value]) -> Flow<Root> {
        let &Value::Stage(Source::Stage(stage), _) = stage else {
            refuse!(
                span,
                "only a stage takes updates: define one with `let mut f = |x, y| …`, outside other stages and updates, or use `InOut`"
            );
        };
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
        values[0] = self.printing(0, &site, values[0]);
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
    })
}
