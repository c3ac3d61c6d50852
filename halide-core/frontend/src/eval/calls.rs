//! Calls of functions and methods.

use super::state::FrameKind;
use super::value::{Builtin, Scope, Value};
use super::{Evaluator, Flow, scalar, unexpected};
use crate::ast::{Function, MethodCall, Node, Pattern};
use crate::index::{Item, ItemId};
use crate::infer::{Inference, Ty, Types};
use crate::{HelperUse, limits};
use halide_ir::numerics::{self, Form, Method, Operator, Slot};
use halide_ir::{Expr, Scalar};
use halide_manifest::diagnostic::{Diagnostic, Span};
use halide_manifest::refuse;
use std::rc::Rc;

/// A method's call, with everything evaluated.
pub struct Call<'a> {
    /// Of the method's name.
    pub span: Span,
    pub name: &'a str,
    pub arguments: &'a [Value],
    pub result: Ty,
    pub syntax: &'a MethodCall,
}

impl Call<'_> {
    pub fn unknown<T>(&self) -> Flow<T> {
        refuse!(
            self.span,
            "in a pipeline, this has no method `{}`",
            self.name
        )
    }
}

impl Evaluator<'_> {
    pub(super) fn call(
        &mut self,
        span: Span,
        callee: &Value,
        arguments: Vec<Value>,
    ) -> Flow<Value> {
        match callee {
            Value::Stage(source, _) => {
                let mut coords = Vec::new();
                for argument in arguments {
                    let value = scalar(span, &self.dereference(span, argument)?)?;
                    coords.push(self.algebra.index(value));
                }
                self.read(span, *source, coords)
            }
            Value::Closure(captured) => {
                let closure = &captured.closure;
                self.in_scope(captured.scope.clone(), |this| {
                    this.run_body(
                        span,
                        closure.parameters.iter().collect(),
                        arguments,
                        &closure.body,
                    )
                })
            }
            Value::Helper(item, generics) => self.call_helper(span, *item, generics, arguments),
            Value::Builtin(builtin, result) => self.call_builtin(span, *builtin, arguments, result),
            _ => unexpected(span, "a stage or a function"),
        }
    }

    pub(super) fn test(&mut self, span: Span, predicate: &Value, item: &Value) -> Flow<Expr> {
        scalar(span, &self.call(span, predicate, vec![item.clone()])?)
    }

    pub(super) fn run_body(
        &mut self,
        span: Span,
        parameters: Vec<&Pattern>,
        arguments: Vec<Value>,
        body: &Node,
    ) -> Flow<Value> {
        self.check_calls(span, self.calls)?;
        parameters
            .into_iter()
            .zip(arguments)
            .try_for_each(|(pattern, argument)| self.bind_always(pattern, argument))?;
        self.calls += 1;
        let result = self.in_frame(span, FrameKind::Function, &mut |this| this.eval(body));
        self.calls -= 1;
        result
    }

    fn call_helper(
        &mut self,
        span: Span,
        item: ItemId,
        generics: &Rc<[Ty]>,
        arguments: Vec<Value>,
    ) -> Flow<Value> {
        let Item::Helper(Ok(function)) = self.index.item(item) else {
            return unexpected(span, "a helper");
        };
        self.enter(item, &function.name, span)?;
        let outer = self.helper.replace(function.name.clone());
        let result = self.types_of(item, function, generics).and_then(|types| {
            let scope = Scope {
                types,
                items: self.scope.items.clone(),
                ..Scope::default()
            };
            let parameters = function
                .parameters
                .iter()
                .map(|parameter| &parameter.pattern)
                .collect();
            self.in_scope(scope, |this| {
                this.run_body(span, parameters, arguments, &function.body)
            })
        });
        self.helper = outer;
        self.leave();
        result
    }

    fn types_of(
        &mut self,
        item: ItemId,
        function: &Function,
        generics: &Rc<[Ty]>,
    ) -> Flow<Rc<Types>> {
        if let Some(types) = self.bodies.get(&(item, generics.clone())) {
            return Ok(types.clone());
        }
        if self.noted.insert(function.span) {
            self.notes.helpers.push(HelperUse {
                span: function.span,
                generics: generics.iter().map(Ty::rust_text).collect(),
            });
        }
        let bindings = Inference::new(self, Vec::new()).bindings(&function.generics, generics)?;
        let types = Rc::new(Inference::new(self, bindings).function(function)?);
        self.spend(function.span, types.of.len())?;
        self.bodies.insert((item, generics.clone()), types.clone());
        Ok(types)
    }

    fn call_builtin(
        &mut self,
        span: Span,
        builtin: Builtin,
        arguments: Vec<Value>,
        result: &Ty,
    ) -> Flow<Value> {
        if let (Builtin::Swap, [Value::Reference(a), Value::Reference(b)]) =
            (builtin, &arguments[..])
        {
            let (first, second) = (self.load(span, a)?, self.load(span, b)?);
            self.store(span, a, second)?;
            return self.store(span, b, first).map(|()| Value::unit());
        }
        let arguments = arguments
            .into_iter()
            .map(|argument| self.dereference(span, argument))
            .collect::<Flow<Vec<_>>>()?;
        Ok(match (builtin, &arguments[..]) {
            (Builtin::Numeric(method), _) => self.numeric_call(span, method, &arguments, result)?,
            (Builtin::Foreign(item), _) => self.call_out(span, item, &arguments, result)?,
            (Builtin::ExternStage, _) => self.extern_stage(span, &arguments, result)?,
            (Builtin::From, [value]) => self.convert(span, value, result)?,
            (Builtin::Default, _) => zero(span, result)?,
            (Builtin::Some, [value]) => Value::some(value.clone()),
            (Builtin::NewVec, _) => Value::array(Vec::new()),
            (Builtin::FromFn, [function]) => {
                let [_, Ty::Count(length)] = *result.parts() else {
                    refuse!(
                        span,
                        "the length of this array is not known: write its type, as in `let a: [f32; 3]`"
                    );
                };
                let mut items = Vec::new();
                for place in 0..self.iterations(span, length)? {
                    items.push(self.call(span, function, vec![Value::size(place)])?);
                }
                self.bounded(span, Value::array(items))?
            }
            (Builtin::Zip, [a, b]) => self.zip(span, a, b)?,
            (Builtin::AssumeInRange, _) if !self.is_unsafe => {
                refuse!(span, "`assume_in_range` needs an `unsafe` block")
            }
            (Builtin::AssumeInRange, [Value::Scalar(value), Value::Range(range)])
                if value.scalar().is_integer() =>
            {
                let (least, greatest) = value.scalar().limits();
                let min = range.start.unwrap_or(Expr::int(value.ty(), least));
                let max = range.end.map_or(Expr::int(value.ty(), greatest), |end| {
                    end - i64::from(!range.inclusive)
                });
                self.built(span, value.assume_within(min, max))?.into()
            }
            (Builtin::AssumeInRange, _) => return unexpected(span, "an integer and a range"),
            (Builtin::StageNamed, [Value::Text(name), place]) => {
                self.stage_named(span, name, place)?
            }
            (Builtin::Auto(automatic), _) => self
                .schedule_automatically(span, automatic)
                .map(|()| Value::unit())?,
            _ => return unexpected(span, "two `&mut` references"),
        })
    }

    fn numeric_call(
        &mut self,
        span: Span,
        method: &Method,
        arguments: &[Value],
        result: &Ty,
    ) -> Flow<Value> {
        let mut components = Vec::new();
        for (argument, slot) in arguments.iter().zip(method.parameters) {
            match slot {
                Slot::Bytes | Slot::Coordinates => components.extend(argument.leaves()),
                _ => components.push(scalar(span, argument)?),
            }
        }
        let this = if method.form == Form::Associated {
            result.scalar()
        } else {
            components.first().map(|first| first.scalar())
        };
        let target = result.scalar().filter(|_| method.result == Slot::Target);
        let built = method.build(
            this.unwrap_or(Scalar::Bool),
            &components,
            target,
            self.pipeline.fast_math,
        );
        let mut values = Vec::new();
        for expr in built.map_err(|message| Diagnostic::new(span, message))? {
            self.spend(
                span,
                expr.depth().saturating_sub(
                    components
                        .iter()
                        .map(|part| part.depth())
                        .max()
                        .unwrap_or(0),
                ) as usize,
            )?;
            let value = self.built(span, expr)?;
            if method.name == "wrapping_mul" {
                self.algebra.keep_wrapping(value);
            }
            values.push(Value::from(value));
        }
        Ok(match method.result {
            Slot::Pair(..) => Value::tuple(values),
            Slot::Bytes => Value::array(values),
            _ => values.swap_remove(0),
        })
    }

    pub(super) fn numeric_method(
        &mut self,
        span: Span,
        name: &str,
        arguments: &[Value],
    ) -> Flow<Value> {
        match numerics::method(name) {
            Some(method) => self.numeric_call(span, method, arguments, &Ty::unit()),
            None => refuse!(span, "in a pipeline, this has no method `{name}`"),
        }
    }

    /// `From::from` and `Into::into`.
    fn convert(&mut self, span: Span, value: &Value, to: &Ty) -> Flow<Value> {
        let (Some(value), to) = (value.as_scalar(), to.scalar()) else {
            return Ok(value.clone());
        };
        match to {
            Some(to) if numerics::converts_losslessly(value.scalar(), to) => {
                Ok(self.numeric(span, numerics::cast(value, to))?.into())
            }
            Some(to) => refuse!(
                span,
                "not every `{}` is a `{to}`: convert it with `as`",
                value.scalar()
            ),
            None => refuse!(
                span,
                "the type that this converts to is not known: convert it with `as`"
            ),
        }
    }

    pub(super) fn method(&mut self, node: &Node, syntax: &MethodCall) -> Flow<Value> {
        let (span, name) = (syntax.name_span, &*syntax.name);
        let place = if super::arrays::CHANGING.contains(&name) {
            Some(self.place(&syntax.receiver)?)
        } else {
            None
        };
        let receiver = if place.is_none() {
            self.eval(&syntax.receiver)?
        } else {
            Value::Unset
        };
        let nodes = if name == "inner" {
            &[][..]
        } else {
            &syntax.arguments
        };
        let arguments = nodes
            .iter()
            .map(|node| self.eval(node))
            .collect::<Flow<Vec<_>>>()?;
        let call = Call {
            span,
            name,
            arguments: &arguments,
            result: self.type_of(node),
            syntax,
        };
        if let Some(place) = place {
            return self.change_array(&call, place);
        }
        match (&receiver, name) {
            (_, "clone" | "to_owned") => Ok(receiver),
            (_, "into") => self.convert(span, &receiver, &call.result),
            (&Value::Scalar(this), _) => self.scalar_method(&call, this),
            (Value::Array(items), _) => self.array_method(&call, items),
            (Value::Maybe(present, content), _) => self.option_method(&call, *present, content),
            (Value::Range(_) | Value::Iter(_) | Value::Domain(_), _) => {
                self.iterator_method(&call, &receiver)
            }
            (Value::Stage(..) | Value::Closure(_), _) => self.stage_method(&call, &receiver),
            (Value::Target, _) => self.target_method(&call),
            // Of all structs and tuples, only a `KernelContext` has methods.
            (Value::Tuple(_), "width") => Ok(receiver.leaves()[3].into()),
            (Value::Tuple(_), "height") => Ok(receiver.leaves()[4].into()),
            (Value::Tuple(_), "depth") => Ok(receiver.leaves()[5].into()),

            (Value::Unset, _) => scalar(syntax.receiver.span, &receiver).map(Value::from),
            _ => call.unknown(),
        }
    }

    fn scalar_method(&mut self, call: &Call, this: Expr) -> Flow<Value> {
        let (span, arguments) = (call.span, [&[this.into()], call.arguments].concat());
        if let Some(method) = numerics::method(call.name) {
            return self.numeric_call(span, method, &arguments, &call.result);
        }
        let maybe = |present, content: &Value| Ok(Value::Maybe(present, Rc::new(content.clone())));
        match (call.name, call.arguments) {
            ("then" | "then_some", _) if this.scalar() != Scalar::Bool => call.unknown(),
            ("then_some", [content]) => maybe(this, content),
            ("then", [function]) => self.branch(span, this, &mut |this, holds| {
                if holds {
                    this.call(span, function, Vec::new()).map(Value::some)
                } else {
                    Ok(Value::none())
                }
            }),
            ("checked_div" | "checked_rem", &[Value::Scalar(divisor)])
                if this.scalar().is_integer() =>
            {
                let operator = if call.name == "checked_div" {
                    Operator::Div
                } else {
                    Operator::Rem
                };
                let least = Expr::int(this.ty(), this.scalar().limits().0);
                let overflows =
                    Expr::bool(this.scalar().is_signed()) & this.equals(least) & divisor.equals(-1);
                let present = self.algebra.tidy(divisor.differs(0) & !overflows);
                maybe(
                    present,
                    &self
                        .binary(span, operator, &arguments[0], &arguments[1])?
                        .into(),
                )
            }
            ("checked_add" | "checked_sub" | "checked_mul", _) => {
                let pair = self
                    .numeric_method(
                        span,
                        &call.name.replace("checked", "overflowing"),
                        &arguments,
                    )?
                    .leaves();
                maybe(self.algebra.tidy(!pair[1]), &pair[0].into())
            }
            _ => call.unknown(),
        }
    }

    fn option_method(&mut self, call: &Call, present: Expr, content: &Value) -> Flow<Value> {
        let span = call.span;
        let mut mapped = |function: &Value, wrap: fn(Value) -> Value, otherwise: &Value| {
            self.branch(span, present, &mut |this, holds| {
                if holds {
                    this.call(span, function, vec![content.clone()]).map(wrap)
                } else {
                    Ok(otherwise.clone())
                }
            })
        };
        match (call.name, call.arguments) {
            ("map", [function]) => mapped(function, Value::some, &Value::none()),
            ("map_or", [otherwise, function]) => mapped(function, |value| value, otherwise),
            ("unwrap" | "expect", _) if present.is_false() && self.state.tests().is_empty() => {
                refuse!(span, "this is always `None`: use `unwrap_or`")
            }
            ("unwrap" | "expect", _) if present.is_false() => zero(span, &call.result),
            ("unwrap" | "expect", _) => Ok(content.clone()),
            ("unwrap_or", [otherwise]) => self.choose(span, present, content, otherwise),
            ("unwrap_or_default", _) => {
                self.choose(span, present, content, &zero(span, &call.result)?)
            }
            ("is_some", _) => Ok(present.into()),
            ("is_none", _) => Ok(self.algebra.tidy(!present).into()),
            ("copied" | "cloned", _) => Ok(Value::Maybe(present, Rc::new(content.clone()))),
            _ => call.unknown(),
        }
    }
}

fn zero(span: Span, ty: &Ty) -> Flow<Value> {
    match Value::zero(ty, limits::ELEMENTS) {
        Some(zero) => Ok(zero),
        None => refuse!(
            span,
            "in a pipeline, `{ty}` has no default value: write one"
        ),
    }
}
