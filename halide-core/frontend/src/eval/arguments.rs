//! A pipeline's parameters and outputs, and the elaboration of the whole.

use super::layouts::Direction;
use super::value::{Range, Value};
use super::{Evaluator, Flow, Stop, unexpected};
use crate::ast::{Function, Node, Parameter, Statement, Syntax, Type, TypeForm};
use crate::index::{ExtentOf, ItemId, KernelItem, PipelineItem};
use crate::infer::{I32, Inference, Instance, Shape, Ty};
use halide_ir::numerics::Operator;
use halide_ir::{
    Argument, BufferArgument, Dimension, Expr, InputId, MessagePart, Numbering, Output, OutputForm,
    Pipeline, Precondition, Scalar,
};
use halide_ir::{ScalarArgument, Schedule, Source, StageId, Target, Var};
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::{Layout, Passed, limits, refuse};
use std::rc::Rc;

impl<'i> Evaluator<'i> {
    /// The algorithm, and the schedules for each target.
    pub fn elaborate(
        &mut self,
        (id, item): (ItemId, &'i PipelineItem),
        instance: usize,
        targets: &[Target],
    ) -> Result<(Pipeline, Vec<Vec<Schedule>>)> {
        let span = item.function.span;
        self.algorithm(id, item, instance)
            .map_err(|stop| stop.at(span))?;
        let schedules = targets
            .iter()
            .map(|target| self.schedules_for(target))
            .collect::<Flow<Vec<_>>>()
            .map_err(|stop| stop.at(span))?;
        self.finish(&schedules)
            .map_err(|stop: Stop| stop.at(span))?;
        self.pipeline.numbering = Numbering::current();
        let doubtful = self.newly_doubtful();
        self.checks.doubtful_reads.extend(doubtful);
        Ok((std::mem::take(&mut self.pipeline), schedules))
    }

    fn algorithm(&mut self, id: ItemId, item: &'i PipelineItem, instance: usize) -> Flow<()> {
        let (function, span) = (&item.function, item.function.span);
        self.pipeline = Pipeline {
            name: function.name.to_string(),
            span,
            fast_math: item.fast_math,
            ..Pipeline::default()
        };
        let (Some(given), Some(body)) = (item.instances.get(instance), &function.body) else {
            refuse!(span, "this pipeline has no instance {instance}");
        };
        self.rely_on(&self.index.declared(id).conditions);
        let inference = Inference::new(self, Instance::default());
        let given = inference.solved(|inference| {
            inference
                .instantiate(span, id, Vec::new(), given, true)
                .map(Ty::tuple)
        })?;
        let generics = self.index.instance(id, given.parts())?;
        self.scope.types =
            Rc::new(Inference::new(self, generics.clone()).function(function, body)?);

        let mut arguments = Vec::new();
        self.reflection = item.kernel.as_ref().map(KernelItem::reflection);
        for (place, parameter) in function.parameters.iter().enumerate() {
            arguments.push(if item.extents_of[place].is_some() {
                Value::Unset
            } else if let Some(kernel) = &item.kernel {
                self.kernel_parameter(parameter, kernel.is_uniform[place])?
            } else {
                self.parameter(parameter, &generics)?
            });
        }
        // The buffer of each `Out`, and for each result in order what else it is.
        let (mut buffers, mut others) = (Vec::new(), Vec::new());
        for (ty, name) in returned(function) {
            let name = name.map_or("output", |name| name);
            others.push(if ty.name() == Some("Out") {
                buffers.push(self.buffer(name, ty.span, ty, &generics)?.0);
                None
            } else {
                Some(self.wanted(name, ty, &generics)?)
            });
        }
        for ((argument, parameter), extent_of) in arguments
            .iter_mut()
            .zip(&function.parameters)
            .zip(&item.extents_of)
        {
            if let Some(ExtentOf {
                stage,
                dimension,
                span,
            }) = extent_of
            {
                *argument = self.extent_of(*span, stage, *dimension, &buffers)?.into();
                self.constrain(parameter, argument, &I32, &generics)?;
            }
        }

        let patterns = function
            .parameters
            .iter()
            .map(|parameter| &parameter.pattern);
        let result = self.run_body(span, patterns, arguments, body)?;
        if self.count_schedules() != count_schedules(body) {
            refuse!(
                span,
                "this pipeline returns before it reaches a schedule: move the schedule above the `return`"
            );
        }
        let results = match (&function.result.form, &result) {
            (TypeForm::Tuple(_), Value::Tuple(parts)) => parts,
            (_, only) => std::slice::from_ref(only),
        };
        for (other, result) in others.into_iter().zip(results) {
            match other {
                Some(wanted) => self.return_result(wanted, result)?,
                None => self.output(buffers.remove(0), result)?,
            }
        }
        if self.pipeline.outputs.is_empty() {
            refuse!(
                span,
                "this pipeline has no output: return an `Out<T, N>`, a `Vec` or a value, or take an `InOut<T, N>`"
            );
        }
        self.reflect_outputs();
        self.refuse_lost_values()?;
        self.finish_results()
    }

    pub(super) fn written(&mut self, ty: &'i Type, generics: &Instance) -> Result<Ty> {
        Inference::new(self, generics.clone()).solved(|inference| inference.written(ty))
    }

    pub(super) fn parameter(
        &mut self,
        parameter: &'i Parameter,
        generics: &Instance,
    ) -> Flow<Value> {
        let (name, span) = (
            parameter.pattern.word().map_or("_", |name| name),
            parameter.pattern.span,
        );
        let kind = parameter.ty.name();
        if !matches!(kind, Some("In" | "InOut")) {
            let ty = self.written(&parameter.ty, generics)?;
            return self.value_parameter(name, &ty, parameter, generics);
        }
        if let Some(attribute) = [&parameter.range, &parameter.multiple_of, &parameter.default]
            .into_iter()
            .flatten()
            .next()
        {
            refuse!(
                attribute.span,
                "this attribute goes on a scalar: check a buffer's size with `assert!`"
            );
        }
        let (buffer, element) = self.buffer(name, span, &parameter.ty, generics)?;
        let id = InputId(self.pipeline.inputs.len());
        self.sources
            .regions
            .insert(Source::Input(id), buffer.dims.clone());
        self.sources.elements.push(element);
        self.pipeline.inputs.push(buffer.clone());
        let input = Value::Stage(Source::Input(id), None);
        if kind == Some("In") {
            self.pipeline.arguments.push(Argument::Input(id));
            return Ok(input);
        }
        let stage = self.stage_of(span, &input, buffer.dims.len(), None)?;
        self.add_output(buffer, Some(id), &stage, OutputForm::Grid, Vec::new());
        Ok(stage)
    }

    /// With a value of its element's type.
    fn buffer(
        &mut self,
        name: &str,
        span: Span,
        written: &'i Type,
        generics: &Instance,
    ) -> Flow<(BufferArgument, Value)> {
        let ty = self.written(written, generics)?;
        let (Some(Shape::Stage), [coordinates, element]) = (ty.shape(), ty.parts()) else {
            return unexpected(written.span, "`In<T, N>`, `InOut<T, N>` or `Out<T, N>`");
        };
        let (Some(element), Ty::Made(Shape::Tuple, dimensions)) =
            (self.element_of(span, element)?, coordinates)
        else {
            refuse!(
                written.span,
                "a buffer's elements are scalars, or arrays or `#[derive(Element)]` structs of 1 to {} scalars of one type, and its dimensions are a constant",
                limits::COMPONENTS
            );
        };
        let dims = Dimension::fresh(name, dimensions.len());
        let vars = dims.iter().flat_map(|dimension| dimension.vars());
        self.algebra.arguments.extend(vars);
        self.algebra.ranges.extend(
            dims.iter()
                .map(|dimension| (dimension.extent, (0, i32::MAX.into()))),
        );
        let leaves = element.leaves();
        Ok((
            BufferArgument {
                name: name.to_owned(),
                span,
                scalar: leaves[0].scalar(),
                components: leaves.len(),
                part: Dimension::fresh(&format!("{name}.part"), dims.len()),
                dims,
            },
            element,
        ))
    }

    /// Adds an argument for each part of a parameter that is no buffer.
    fn value_parameter(
        &mut self,
        name: &str,
        ty: &Ty,
        parameter: &'i Parameter,
        generics: &Instance,
    ) -> Flow<Value> {
        let (layout, zero) = self.layout_of(parameter.ty.span, ty, Direction::Argument)?;
        let (parts, zeros) = (layout.parts(name), self.take_apart(&layout, &zero, &zero));
        let mut vars = Vec::new();
        for (part, zeros) in parts.iter().zip(&zeros) {
            let fresh = |(at, zero): (usize, &Expr)| match zeros.len() {
                1 => Var::fresh(&part.name, zero.ty()),
                _ => Var::fresh(&format!("{}[{at}]", part.name), zero.ty()),
            };
            vars.push(Vec::from_iter(zeros.iter().enumerate().map(fresh)));
        }
        self.algebra.arguments.extend(vars.iter().flatten());
        let mut given = vars
            .iter()
            .map(|it| it.iter().map(|var| var.expr()).collect());
        let value = self.put_together(&layout, &zero, &mut given, Expr::bool(true));

        let (min, max) = match [&parameter.range, &parameter.multiple_of] {
            [Some(attribute), _] | [_, Some(attribute)] if !is_numeric(&layout) => refuse!(
                attribute.span,
                "this attribute goes on a scalar or an array: check the fields of any other value with `assert!`"
            ),
            _ => self.constrain(parameter, &value, ty.pointee(), generics)?,
        };
        let mut defaults = Vec::new().into_iter();
        if let Some(node) = &parameter.default {
            let default = self.constant(node, Some(ty), generics.clone())?;
            defaults = self.take_apart(&layout, &zero, &default).into_iter();
        }
        for (part, vars) in parts.into_iter().zip(vars) {
            let place = self.pipeline.scalars.len();
            self.pipeline.arguments.push(Argument::Scalar(place));
            self.pipeline.scalars.push(ScalarArgument {
                name: part.name,
                span: parameter.pattern.span,
                vars,
                min,
                max,
                default: defaults.next(),
                variants: part.variants,
            });
        }
        let name = name.to_owned();
        self.pipeline.parameters.push(Passed { name, layout });
        Ok(value)
    }

    /// Adds the checks of `#[range]` and `#[multiple_of]`, and returns the least and greatest value.
    fn constrain(
        &mut self,
        parameter: &'i Parameter,
        value: &Value,
        ty: &Ty,
        generics: &Instance,
    ) -> Flow<(Option<Expr>, Option<Expr>)> {
        let (leaves, mut limits) = (value.leaves(), (None, None));
        let Some(scalar) = leaves.first().map(|leaf| leaf.scalar()) else {
            return Ok(limits);
        };
        // The attributes are about each scalar, whose type may be `usize`.
        let each = ty.scalar().map_or(Ty::Scalar(scalar), |_| ty.clone());
        let named = |leaf: Expr| {
            leaf.as_var()
                .map_or(parameter.pattern.word().map_or("_", |name| name), |var| {
                    var.name()
                })
        };
        if let Some(node) = &parameter.range {
            let Value::Range(range) =
                self.constant(node, Some(&Ty::range(each.clone())), generics.clone())?
            else {
                return unexpected(node.span, "a range, as in `#[range(0..=255)]`");
            };
            limits = self.range_limits(node.span, range)?;
            let dots = if range.inclusive { "..=" } else { ".." };
            let parts = [
                range.start.map(|start| self.shown(start)),
                Some(dots.into()),
                range.end.map(|end| self.shown(end)),
            ];
            for &leaf in &leaves {
                let condition = self.contains(node.span, range, &leaf.into())?;
                self.require(
                    condition,
                    format!("`{}` must be in ", named(leaf)),
                    parts.iter().flatten().cloned().collect(),
                    leaf,
                );
            }
        }
        if let Some(node) = &parameter.multiple_of {
            let factor = scalar
                .is_integer()
                .then(|| self.constant(node, Some(&each), generics.clone()))
                .transpose()?;
            let Some(factor) = factor
                .and_then(|factor| factor.as_scalar())
                .filter(|factor| factor.as_int() > Some(0))
            else {
                refuse!(
                    node.span,
                    "`#[multiple_of]` takes a positive integer, and goes on an integer"
                );
            };
            for &leaf in &leaves {
                let (condition, wanted) = (
                    self.algebra.tidy((leaf % factor).equals(0)),
                    vec![self.shown(factor)],
                );
                self.require(
                    condition,
                    format!("`{}` must be a multiple of ", named(leaf)),
                    wanted,
                    leaf,
                );
            }
        }
        Ok(limits)
    }

    fn range_limits(&mut self, span: Span, range: Range) -> Flow<(Option<Expr>, Option<Expr>)> {
        if let (Some(start), Some(end)) = (range.start, range.end)
            && !self
                .binary(
                    span,
                    if range.inclusive {
                        Operator::Le
                    } else {
                        Operator::Lt
                    },
                    &start.into(),
                    &end.into(),
                )?
                .is_true()
        {
            refuse!(span, "this range is empty, so no call could succeed");
        }
        let max = match range.end {
            Some(end) if !range.inclusive && end.scalar().is_integer() => {
                Some(self.algebra.tidy(end - 1))
            }
            Some(end) if !range.inclusive && end.scalar().is_float() => self
                .numeric_method(span, "next_down", &[end.into()])?
                .as_scalar(),
            end => end,
        };
        Ok((range.start, max))
    }

    pub(super) fn require(
        &mut self,
        condition: Expr,
        rule: String,
        wanted: Vec<MessagePart>,
        given: Expr,
    ) {
        let message = [
            vec![rule.into()],
            wanted,
            vec![", but is ".into(), self.shown(given)],
        ]
        .concat();
        self.pipeline.preconditions.push(Precondition {
            condition,
            code: halide_ir::ErrorCode::Precondition,
            message,
        });
    }

    fn extent_of(
        &mut self,
        span: Span,
        name: &str,
        dimension: usize,
        returned: &[BufferArgument],
    ) -> Flow<Expr> {
        let mut buffers = returned
            .iter()
            .chain(self.pipeline.outputs.iter().map(|output| &output.buffer));
        let Some(buffer) = buffers.find(|buffer| buffer.name == name) else {
            refuse!(
                span,
                "`{name}` is not returned: end the pipeline with `{name}`, or with a tuple that has it"
            );
        };
        match buffer.dims.get(dimension) {
            Some(side) => Ok(side.extent.expr().cast(Scalar::I32)),
            None => refuse!(
                span,
                "`#[extent_of]` asks for dimension {dimension}, counted from 0, but `{name}` has {}",
                buffer.dims.len()
            ),
        }
    }

    fn output(&mut self, buffer: BufferArgument, result: &Value) -> Flow<()> {
        let stage = match *result {
            Value::Stage(Source::Stage(id), _) if self.pipeline.output_of(id).is_none() => {
                result.clone()
            }
            Value::Closure(ref code, _) => {
                self.stage_of(code.closure.body.span, result, buffer.dims.len(), None)?
            }
            _ => self.stage_of(buffer.span, result, buffer.dims.len(), None)?,
        };
        self.add_output(buffer, None, &stage, OutputForm::Grid, Vec::new());
        Ok(())
    }

    pub(super) fn add_output(
        &mut self,
        mut buffer: BufferArgument,
        in_place_of: Option<InputId>,
        stage: &Value,
        form: OutputForm,
        variants: Vec<(String, i64)>,
    ) {
        self.name_stage(stage, &buffer.name);
        let &Value::Stage(source @ Source::Stage(stage @ StageId(_)), _) = stage else {
            return;
        };
        if buffer.name == "output" {
            buffer.name = self.pipeline.name_of(source).to_owned();
        }
        let mut others = self
            .pipeline
            .inputs
            .iter()
            .chain(self.pipeline.outputs.iter().map(|output| &output.buffer));
        if in_place_of.is_none() && others.any(|other| other.name == buffer.name) {
            buffer.name = format!("output_{}", self.pipeline.outputs.len());
        }
        self.sources.regions.insert(source, buffer.dims.clone());
        self.pipeline
            .arguments
            .push(Argument::Output(self.pipeline.outputs.len()));
        self.pipeline.outputs.push(Output {
            buffer,
            stage,
            in_place_of,
            form,
            variants,
        });
    }
}

/// Whether it is one part, whose scalars are all alike.
fn is_numeric(layout: &Layout) -> bool {
    match layout {
        Layout::Reference(pointee) => is_numeric(pointee),
        _ => matches!(layout, Layout::Element | Layout::Size),
    }
}

fn count_schedules(body: &Node) -> usize {
    match &body.syntax {
        Syntax::Block(statements, _) => statements
            .iter()
            .filter(|statement| matches!(statement, Statement::Schedule(_)))
            .count(),
        _ => 0,
    }
}

/// The type of each output, and its name in the body's last expression.
fn returned(function: &Function) -> Vec<(&Type, Option<&crate::ast::Word>)> {
    let tail: Option<&Node> = match function.body.as_ref().map(|body| &body.syntax) {
        Some(Syntax::Block(_, tail)) => tail.as_deref(),
        _ => None,
    };
    match (&function.result.form, tail.map(|tail| &tail.syntax)) {
        (TypeForm::Tuple(types), Some(Syntax::Tuple(parts))) => {
            types.iter().zip(parts.iter().map(Node::word)).collect()
        }
        (TypeForm::Tuple(types), _) => types.iter().map(|ty| (ty, None)).collect(),
        _ => vec![(&function.result, tail.and_then(Node::word))],
    }
}
