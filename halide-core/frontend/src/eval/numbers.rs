//! Operators and methods of scalars.

use super::value::Value;
use super::{Evaluator, Flow, scalar};
use halide_ir::numerics::{self, Form, Method, Operator, Slot};
use halide_ir::{Expr, Scalar};
use halide_manifest::diagnostic::{Diagnostic, Span};
use halide_manifest::refuse;

impl Evaluator<'_> {
    pub(super) fn numeric(&mut self, span: Span, result: Result<Expr, String>) -> Flow<Expr> {
        Ok(self.built(
            span,
            result.map_err(|message| Diagnostic::new(span, message))?,
        )?)
    }

    pub(super) fn unary(&mut self, span: Span, is_not: bool, value: Value) -> Flow<Value> {
        let value = scalar(span, &self.behind(span, value)?)?;
        let result = if is_not {
            numerics::not(value)
        } else {
            numerics::negate(value)
        };
        self.numeric(span, result).map(Value::from)
    }

    pub(super) fn binary(
        &mut self,
        span: Span,
        operator: Operator,
        a: &Value,
        b: &Value,
    ) -> Flow<Expr> {
        match (self.behind(span, a.clone())?, self.behind(span, b.clone())?) {
            (Value::Scalar(a), Value::Scalar(b)) => {
                self.check_operator(span, operator, a, b)?;
                self.numeric(span, numerics::binary(operator, a, b))
            }
            (Value::Unset, _) | (_, Value::Unset) => scalar(span, &Value::Unset),
            _ => refuse!(
                span,
                "`{}` applies to scalars: take the values apart, or read the stages at a point",
                operator.symbol()
            ),
        }
    }

    pub(super) fn numeric_method(
        &mut self,
        span: Span,
        name: &str,
        arguments: &[Value],
    ) -> Flow<Value> {
        match numerics::method(name) {
            Some(method) => self.numeric_call(span, method, arguments, None, None),
            None => refuse!(span, "in a pipeline, this has no method `{name}`"),
        }
    }

    /// `this` is the method's `Self`, and `result` the type of what it gives.
    pub(super) fn numeric_call(
        &mut self,
        span: Span,
        method: &Method,
        arguments: &[Value],
        this: Option<Scalar>,
        result: Option<Scalar>,
    ) -> Flow<Value> {
        let mut components = Vec::new();
        for (argument, slot) in arguments.iter().zip(method.parameters) {
            match slot {
                Slot::Bytes | Slot::Coordinates => components.extend(argument.leaves()),
                _ => components.push(scalar(span, argument)?),
            }
        }
        let first = components.first().map(|first| first.scalar());
        let this = if method.form == Form::Associated {
            this
        } else {
            first
        }
        .unwrap_or(Scalar::Bool);
        let (target, fast_math) = (
            result.filter(|_| method.result == Slot::Target),
            self.pipeline.fast_math,
        );
        let build = |components: &[Expr]| {
            let built = method.build(this, components, target, fast_math);
            built.map_err(|message| Diagnostic::new(span, message))
        };
        let mut built = build(&components)?;
        self.check_method(span, method.name, &components)?;
        if (method.name.starts_with("wrapping_") || method.name.starts_with("overflowing_"))
            && self.algebra.may_have_wrapped(built[0])
        {
            components
                .iter_mut()
                .for_each(|component| *component = self.algebra.as_data(*component));
            built = build(&components)?;
        }
        let depth = components
            .iter()
            .map(|part| part.depth())
            .max()
            .unwrap_or(0);
        let mut values = Vec::new();
        for expr in built {
            self.spend(span, expr.depth().saturating_sub(depth) as usize)?;
            values.push(Value::from(self.built(span, expr)?));
        }
        Ok(match method.result {
            Slot::Pair(..) => Value::tuple(values),
            Slot::Bytes => Value::array(values),
            _ => values.swap_remove(0),
        })
    }
}
