//! Calls out of a pipeline: functions of scalars, and functions that fill a whole stage.

use super::functions::Call;
use super::value::Value;
use super::{Context, Evaluator, Flow, scalar, unexpected};
use crate::ast::Foreign;
use crate::index::{Item, ItemId};
use crate::infer::{Meaning, Ty};
use halide_ir::{Callee, Expr, Kind, Scalar, Source};
use halide_manifest::diagnostic::Span;
use halide_manifest::refuse;

impl<'i> Evaluator<'i> {
    fn foreign(&self, span: Span, item: ItemId) -> Flow<&'i Foreign> {
        match self.index.item(item) {
            Item::Foreign(foreign) => Ok(foreign),
            _ => unexpected(span, "an `extern \"C\"` function"),
        }
    }

    pub(super) fn call_out(
        &mut self,
        span: Span,
        item: ItemId,
        arguments: &[Value],
        result: &Ty,
    ) -> Flow<Value> {
        let foreign = self.foreign(span, item)?;
        let (Some(result), false) = (result.scalar(), self.context == Context::BuildTime) else {
            refuse!(
                span,
                "an `extern` function runs when the pipeline does, so a constant or a schedule cannot call it"
            );
        };
        if !foreign.is_safe && !self.is_unsafe {
            refuse!(span, "this call needs an `unsafe` block, or a `safe fn`");
        }
        let operands = arguments
            .iter()
            .map(|argument| scalar(span, argument))
            .collect::<Flow<_>>()?;
        let callee = Callee::scalar(&foreign.symbol);
        Ok(self
            .built(span, Expr::new(Kind::Call(callee, operands), result.into()))?
            .into())
    }

    /// `extern_stage(function, |x, y| arguments)`.
    pub(super) fn extern_stage(
        &mut self,
        span: Span,
        arguments: &[Value],
        element: &Ty,
    ) -> Flow<Value> {
        let function = match arguments {
            [
                Value::Function(function),
                needs @ Value::Closure(captured, _),
            ] => Some((&function.meaning, needs, captured)),
            _ => None,
        };
        let Some((Meaning::Foreign(item), needs, captured)) = function else {
            return unexpected(
                span,
                "an `#[extern_stage]` or `extern \"C\"` function, and a closure that gives its arguments for a point",
            );
        };
        let foreign = self.foreign(span, *item)?;
        if !foreign.is_checked_stage && !self.is_unsafe {
            refuse!(
                span,
                "a stage from C needs an `unsafe` block, since nothing checks what it does with its buffers"
            );
        }
        let (Some(element), Context::Stages) = (element.scalar(), self.context) else {
            refuse!(
                span,
                "an extern stage holds scalars, and stands outside other stages: write `let f: Stage<f32, 2> = extern_stage(…)`"
            );
        };
        let vars = self.vars_of(span, needs, captured.closure.parameters.len())?;
        let stage = self.define(span, "extern", vars, &mut |this, vars| {
            let given = this.call(span, needs, vars.iter().map(|var| var.expr().cast(Scalar::I32).into()).collect())?;
            let (mut operands, mut last_corners) = (Vec::new(), Vec::new());
            for argument in if let Value::Tuple(parts) = &given { &parts[..] } else { std::slice::from_ref(&given) } {
                match *argument {
                    Value::Window(first, last) => {
                        operands.push(first);
                        last_corners.push(last);
                    }
                    Value::Scalar(value) if this.algebra.is_of_arguments(value) => operands.push(value),
                    _ => refuse!(span, "an extern stage takes boxes such as `input.over((0..w, y..y + 1))`, and scalars that depend only on arguments"),
                }
            }
            let callee = Callee::Stage { symbol: foreign.symbol.clone(), parameters: operands.len() };
            Ok(Expr::new(Kind::Call(callee, [operands, last_corners].concat()), element.into()).into())
        })?;
        if let Value::Stage(Source::Stage(id), _) = stage {
            self.sources.stages[id.0].is_formula = false;
        }
        Ok(stage)
    }

    /// `f.over(ranges)`.
    pub(super) fn window(&mut self, call: &Call, receiver: &Value) -> Flow<Value> {
        let (span, &Value::Stage(source, _), [region]) = (call.span, receiver, call.arguments)
        else {
            return call.unknown();
        };
        let Some(sides) = self
            .sides(span, region, self.dimensions(source))?
            .into_iter()
            .collect::<Option<Vec<_>>>()
        else {
            return unexpected(span, "ranges with both ends");
        };
        let (first, last) = sides.into_iter().unzip();
        self.is_boundary = true;
        let corners = (
            self.read(span, source, first),
            self.read(span, source, last),
        );
        self.is_boundary = false;
        match (corners.0?, corners.1?) {
            (Value::Scalar(first), Value::Scalar(last)) => Ok(Value::Window(first, last)),
            _ => refuse!(
                span,
                "an extern stage reads buffers of scalars: pass a stage for each component"
            ),
        }
    }
}
