//! Defining stages, and reading them.

use super::boundary::Boundary;
use super::failures::StageFailures;
use super::functions::Call;
use super::scope::Variables;
use super::updates::stretch_of;
use super::value::{Range, Value};
use super::{Context, Evaluator, Flow, unexpected};
use crate::infer::Ty;
use halide_ir::{Callee, Dimension, Expr, Kind, Map, Read, Scalar, Source, Stage, StageId, Var};
use halide_manifest::diagnostic::Span;
use halide_manifest::limits;
use halide_manifest::refuse;
use std::mem::take;

/// What evaluation knows of stages and inputs, beyond what the pipeline holds.
#[derive(Default)]
pub struct Sources {
    pub stages: Vec<StageFacts>,
    /// For each input, a value of its element's type.
    pub elements: Vec<Value>,
    /// Of the inputs, and of the stages that are buffers.
    pub regions: Map<Source, Vec<Dimension>>,
    /// Variables that stand for values which an update has not kept, and that update.
    pub lost: Vec<(Var, Span)>,
    /// The states of iterations, including those that are still being evaluated.
    pub states: Vec<StageId>,
    known: Map<Expr, Option<Expr>>,
}

impl Sources {
    /// Keeps only the first `count` stages.
    pub fn forget_from(&mut self, count: usize) {
        self.stages.truncate(count);
        self.states.retain(|state| state.0 < count);
        self.known.clear();
    }
}

pub struct StageFacts {
    /// The pure definition.
    pub value: Value,
    /// Where another stage first read it, after which it takes no updates.
    pub first_use: Option<Span>,
    is_named: bool,
    /// It reads no input, even through other stages, and has no updates.
    pub is_formula: bool,
    pub is_boundary: bool,
    pub failures: StageFailures,
    /// The variables where it was defined, and then those at the end of that block.
    pub scopes: Vec<Variables>,
    /// If it was defined as a boundary condition.
    pub boundary: Option<Boundary>,
}

/// The names of the dimensions of a stage that has no closure.
const DIMENSION_NAMES: [&str; limits::DIMENSIONS] = ["x", "y", "z", "w", "d4", "d5", "d6", "d7"];

impl Evaluator<'_> {
    /// A new stage with the values of a closure, a stage or an input.
    pub(super) fn stage_of(
        &mut self,
        span: Span,
        function: &Value,
        dimensions: usize,
        element: Option<&Ty>,
    ) -> Flow<Value> {
        let (name, vars) = (
            self.helper.clone().unwrap_or("stage".into()),
            self.vars_of(span, function, dimensions)?,
        );
        self.define(span, &name, vars, &mut |this, vars| {
            let point = vars.iter().map(|var| var.expr().cast(Scalar::I32).into());
            let value = this.call(span, function, point.collect())?;
            match element.filter(|_| value.contains(&|part| matches!(part, Value::Unset))) {
                Some(element) => Ok(completed(&value, &this.zero(span, element)?)),
                None => Ok(value),
            }
        })
    }

    /// Coordinates, named after a closure's parameters if there is one.
    pub(super) fn vars_of(
        &self,
        span: Span,
        function: &Value,
        dimensions: usize,
    ) -> Flow<Vec<Var>> {
        if dimensions > limits::DIMENSIONS {
            refuse!(
                span,
                "a stage has at most {} dimensions",
                limits::DIMENSIONS
            );
        }
        let mut names = DIMENSION_NAMES[..dimensions]
            .iter()
            .map(|name| (*name).to_owned())
            .collect::<Vec<_>>();
        if let Value::Closure(captured, _) = function {
            for (place, (name, parameter)) in names
                .iter_mut()
                .zip(&captured.closure.parameters)
                .enumerate()
            {
                *name = parameter
                    .word()
                    .map_or_else(|| format!("_{place}"), |word| word.to_string());
            }
        }
        Ok(names.iter().map(|name| Var::index(name)).collect())
    }

    pub(super) fn plain_vars(dimensions: usize) -> Vec<Var> {
        DIMENSION_NAMES[..dimensions]
            .iter()
            .map(|name| Var::index(name))
            .collect()
    }

    pub(super) fn define(
        &mut self,
        span: Span,
        name: &str,
        vars: Vec<Var>,
        body: &mut dyn FnMut(&mut Self, &[Var]) -> Flow<Value>,
    ) -> Flow<Value> {
        let outer = (self.nest.take(), std::mem::replace(&mut self.copies, 1));
        let (prints, point) = (
            self.prints.len(),
            Vec::from_iter(vars.iter().map(|var| var.expr())),
        );
        let outer_point = std::mem::replace(&mut self.point, point);
        let outer_reads = (
            take(&mut self.checks.certain),
            take(&mut self.checks.unowned),
            take(&mut self.state.searches),
        );
        let value = self.in_context(Context::Values, |this| {
            this.with_own_failures(|this| this.detached(span, |this| body(this, &vars)))
        });
        self.checks.own_reads(StageId(self.pipeline.stages.len()));
        (
            self.checks.certain,
            self.checks.unowned,
            self.state.searches,
        ) = outer_reads;
        (self.nest, self.copies) = outer;
        let point = std::mem::replace(&mut self.point, outer_point);
        let (value, mut failures) = value?;
        if value.weight(limits::COMPONENTS) > limits::COMPONENTS {
            refuse!(
                span,
                "a stage's value has at most {} scalars: give the stage another dimension",
                limits::COMPONENTS
            );
        }
        if self.pipeline.stages.len() >= limits::STAGES {
            refuse!(
                span,
                "a pipeline has at most {} stages: split it in two",
                limits::STAGES
            );
        }
        let mut values = value.leaves();
        if values.is_empty() {
            return unexpected(span, "a value for the stage");
        }
        self.print_with(prints, &point, &mut values);
        if matches!(values[0].kind(), Kind::Call(Callee::Stage { .. }, _)) {
            failures.leave_to_producers();
        }
        values.extend(failures.component());
        for &value in &values {
            self.built(span, value)?;
        }
        let is_formula = values.iter().all(|&value| self.is_formula(value));
        let scopes = vec![self.scope.variables.clone()];
        self.sources.stages.push(StageFacts {
            value,
            first_use: None,
            is_named: false,
            is_formula,
            is_boundary: self.is_boundary,
            failures,
            scopes,
            boundary: None,
        });
        self.pipeline.stages.push(Stage {
            name: name.to_owned(),
            span,
            vars,
            values,
            updates: Vec::new(),
        });
        Ok(Value::Stage(
            Source::Stage(StageId(self.pipeline.stages.len() - 1)),
            None,
        ))
    }

    fn is_formula(&self, value: Expr) -> bool {
        let mut is_formula = true;
        value.walk(&mut |node| {
            if let Kind::Read(read) = node.kind() {
                is_formula &= match read.source {
                    Source::Stage(id) => self.sources.stages[id.0].is_formula,
                    source => matches!(source, Source::Table(_)),
                };
            }
            is_formula && node.has_reads()
        });
        is_formula
    }

    /// A stage takes the first name that it is given.
    pub(super) fn name_stage(&mut self, value: &Value, name: &str) {
        if let Value::Stage(Source::Stage(id), _) = value
            && let Some(facts) = self.sources.stages.get_mut(id.0)
            && !std::mem::replace(&mut facts.is_named, true)
        {
            self.pipeline.stages[id.0].name = name.to_owned();
        }
    }

    /// Lets `inner` see the rest of the block that defined the stages from `first` on.
    pub(super) fn close_scope(&mut self, first: usize) {
        if self.context == Context::Stages {
            self.schedules.last_scope = self.scope.variables.clone();
        }
        for facts in self.sources.stages[first..]
            .iter_mut()
            .filter(|facts| facts.scopes.len() == 1)
        {
            facts.scopes.push(self.scope.variables.clone());
        }
    }

    pub(super) fn dimensions(&self, source: Source) -> usize {
        match source {
            Source::Stage(id) => self
                .pipeline
                .stages
                .get(id.0)
                .map_or(0, |stage| stage.vars.len()),
            _ => self.sources.regions.get(&source).map_or(0, Vec::len),
        }
    }

    pub(super) fn read(&mut self, span: Span, source: Source, coords: Vec<Expr>) -> Flow<Value> {
        let element = match source {
            _ if coords.len() != self.dimensions(source) => None,
            Source::Stage(id) => self.sources.stages.get(id.0).map(|facts| &facts.value),
            Source::Input(id) => self.sources.elements.get(id.0),
            Source::Table(_) | Source::Local(_) => None,
        };
        let Some(element) = element.cloned() else {
            refuse!(span, "a schedule cannot read this stage");
        };
        let span = self.located(span);
        let (place, guard) = self.checked_read(span, source, coords.clone())?;
        let read = Read {
            source,
            component: 0,
            coords: place,
            guard,
        };
        if let Source::Stage(id) = source {
            self.raise_read(id, &read);
            if self.sources.stages[id.0].first_use.is_none() {
                if self.nest.is_some() {
                    return self.read_in_update(span, id, &coords, read);
                }
                self.sources.stages[id.0].first_use = Some(span);
            }
        }
        let mut components = 0..;
        Ok(element.map(&mut |like| {
            let component = components.next().unwrap_or_default();
            let read = Expr::new(
                Kind::Read(Read {
                    component,
                    ..read.clone()
                }),
                like.ty(),
            );
            self.pipeline.spans.entry(read).or_insert(span);
            read
        }))
    }

    /// The value, if it is a constant once the formulas that it reads are worked out.
    pub(super) fn known(&mut self, expr: Expr) -> Option<Expr> {
        if expr.is_constant() || !expr.has_reads() || expr.has_folds() || self.steps > limits::STEPS
        {
            return expr.is_constant().then_some(expr);
        }
        if let Some(&known) = self.sources.known.get(&expr) {
            return known;
        }
        self.steps += 1;
        let rebuilt = expr.map_children(&mut |child| self.known(child).unwrap_or(child));
        let known = match rebuilt.kind() {
            Kind::Read(read)
                if stretch_of(read).is_none()
                    && read.coords.iter().all(|coord| coord.is_constant()) =>
            {
                match read.source {
                    Source::Stage(id) if self.sources.stages[id.0].is_formula => {
                        let stage = self.pipeline.stage(id);
                        let point = Vec::from_iter(
                            stage.vars.iter().copied().zip(read.coords.iter().copied()),
                        );
                        let value = self
                            .algebra
                            .tidy(stage.values[read.component].substitute_all(&point));
                        self.known(value)
                    }
                    Source::Table(id) => self.table_value(id, &read.coords),
                    _ => None,
                }
            }
            Kind::Call(Callee::Touch, operands) => operands[0].is_constant().then_some(operands[0]),
            _ => Some(self.algebra.tidy(rebuilt)).filter(|value| value.is_constant()),
        };
        self.sources.known.insert(expr, known);
        known
    }

    fn table_value(&self, table: halide_ir::TableId, coords: &[Expr]) -> Option<Expr> {
        let table = &self.pipeline.tables[table.0];
        let mut offset = 0;
        for (coord, &extent) in coords.iter().zip(&table.extents).rev() {
            offset = offset * extent
                + usize::try_from(coord.as_int()?)
                    .ok()
                    .filter(|&at| at < extent)?;
        }
        Some(table.values[offset])
    }

    /// Inside a stage, a formula stays a read, which a schedule can store.
    pub(super) fn known_condition(&mut self, condition: Expr) -> Option<bool> {
        let known = match self.context {
            Context::Stages | Context::BuildTime => self.known(condition)?,
            Context::Values | Context::Update => condition,
        };
        known.as_int().map(|truth| truth == 1)
    }

    pub(super) fn stage_method(&mut self, call: &Call, receiver: &Value) -> Flow<Value> {
        if let Value::Either(condition, arms) = receiver
            && self.context != Context::BuildTime
        {
            return self.branch(call.span, *condition, &mut |this, holds| {
                this.stage_method(call, &arms[usize::from(!holds)])
            });
        }
        let dimension = match (call.name, call.arguments, receiver) {
            ("over", ..) => return self.window(call, receiver),
            ("width", ..) => 0,
            ("height", ..) => 1,
            ("channels", ..) => 2,
            ("min" | "extent" | "range", [dimension], _) => {
                self.count(call.syntax.arguments[0].span, dimension)?
            }
            ("domain", _, &Value::Stage(Source::Stage(id), _)) => return Ok(Value::Domain(id)),
            ("domain", ..) => refuse!(
                call.span,
                "only a stage that takes updates has a `domain()`: for an input, use `range(dimension)`"
            ),
            (name, ..) if super::boundary::Edge::named(name).is_some() => {
                return self.boundary(call, receiver);
            }
            _ => return self.directive(call, receiver),
        };
        let region = self.region(call, receiver)?;
        let Some(&Dimension { min, extent }) = region.get(dimension) else {
            refuse!(
                call.span,
                "`{}` asks for dimension {dimension}, counted from 0, but this has {}",
                call.name,
                region.len()
            );
        };
        let value = |index: Expr| index.cast(Scalar::I32);
        Ok(match call.name {
            "min" => value(min.expr()).into(),
            "range" => Value::Range(Range::new(
                Some(value(min.expr())),
                Some(value(min.expr() + extent)),
                false,
            )),
            _ => value(extent.expr()).into(),
        })
    }

    pub(super) fn region(&self, call: &Call, receiver: &Value) -> Flow<Vec<Dimension>> {
        if let Value::Stage(source, _) = receiver
            && let Some(region) = self.sources.regions.get(source)
        {
            return Ok(region.clone());
        }
        match super::boundary::Edge::named(call.name) {
            Some(_) => refuse!(
                call.span,
                "a stage has no edges of its own: give them, as in `{}_in((0..w, 0..h))`",
                call.name
            ),
            None => refuse!(
                call.span,
                "a stage has no `{}`: ask an input, or use `#[extent_of(…)]` for an output",
                call.name
            ),
        }
    }
}

/// A value with zeros for the variants that it cannot be, so that it has all the scalars of `element`.
pub fn completed(value: &Value, element: &Value) -> Value {
    match (value, value.parts(), element.parts()) {
        (Value::Unset, ..) => element.map(&mut |leaf| Expr::zero(leaf.ty())),
        (_, Some(parts), Some(like)) if parts.len() == like.len() => value.with_parts(
            parts
                .iter()
                .zip(like.iter())
                .map(|(part, like)| completed(part, like))
                .collect(),
        ),
        _ => value.clone(),
    }
}
