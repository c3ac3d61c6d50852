//! Evaluating expressions, statements and patterns.

use super::state::Root;
use super::value::{Captured, Range, Value, Variable};
use super::{Context, Evaluator, Flow, Stop, scalar, unexpected};
use crate::ast::{Arm, Assign, Form, Node, NodeId, Pattern, Piece, Statement, Syntax};
use crate::infer::{Meaning, Ty};
use halide_ir::numerics::{self, Operator};
use halide_ir::{Expr, MessagePart, Name, Precondition, Scalar};
use halide_manifest::diagnostic::{Diagnostic, Span};
use halide_manifest::refuse;
use std::rc::Rc;

impl Evaluator<'_> {
    /// The value, or what it refers to.
    pub(super) fn eval(&mut self, node: &Node) -> Flow<Value> {
        let value = self.eval_keeping(node)?;
        self.dereference(node.span, value)
    }

    pub(super) fn dereference(&mut self, span: Span, value: Value) -> Flow<Value> {
        match value {
            Value::Reference(place) => self.load(span, &place),
            value => Ok(value),
        }
    }

    pub(super) fn eval_scalar(&mut self, node: &Node) -> Flow<Expr> {
        scalar(node.span, &self.eval(node)?)
    }

    pub(super) fn eval_each(&mut self, nodes: &[Node]) -> Flow<Vec<Value>> {
        nodes.iter().map(|node| self.eval_keeping(node)).collect()
    }

    /// The value, which may be a mutable reference.
    fn eval_keeping(&mut self, node: &Node) -> Flow<Value> {
        let span = node.span;
        self.spend(span, 1)?;
        Ok(match &node.syntax {
            Syntax::Integer(value, _) => Expr::int(self.scalar_type(node)?, *value as i128).into(),
            Syntax::Path(_) => self.path(node)?,
            Syntax::Binary(operator, a, b) => {
                let (a, b) = (self.eval(a)?, self.eval(b)?);
                self.binary(span, *operator, &a, &b)?.into()
            }
            Syntax::Call(callee, arguments) => {
                let (callee, arguments) = (self.eval(callee)?, self.eval_each(arguments)?);
                self.call(span, &callee, arguments)?
            }
            Syntax::Method(call) => self.method(node, call)?,
            Syntax::Block(statements, tail) => {
                self.scoped(|this| this.block(statements, tail.as_deref()))?
            }
            Syntax::If(condition, then, otherwise) => {
                let holds = self.eval_scalar(condition)?;
                self.branch(
                    condition.span,
                    holds,
                    &mut |this, holds| match (holds, otherwise) {
                        (true, _) => this.eval(then),
                        (false, Some(otherwise)) => this.eval(otherwise),
                        (false, None) => Ok(Value::unit()),
                    },
                )?
            }
            _ => self.other(node)?,
        })
    }

    fn other(&mut self, node: &Node) -> Flow<Value> {
        let span = node.span;
        Ok(match &node.syntax {
            Syntax::Float(digits, _) => float(self.scalar_type(node)?, digits).into(),
            Syntax::Bool(truth) => Expr::bool(*truth).into(),
            Syntax::Text(text) => Value::Text(text.clone()),
            Syntax::Negate(a) => self
                .eval_scalar(a)
                .and_then(|a| self.numeric(span, numerics::negate(a)))?
                .into(),
            Syntax::Not(a) => self
                .eval_scalar(a)
                .and_then(|a| self.numeric(span, numerics::not(a)))?
                .into(),
            Syntax::Cast(a, _) => {
                let cast = numerics::cast(self.eval_scalar(a)?, self.scalar_type(node)?);
                self.numeric(span, cast)?.into()
            }
            Syntax::Deref(a) => self.eval(a)?,
            Syntax::BorrowMut(place) => Value::Reference(Rc::new(self.place(place)?)),
            Syntax::And(a, b) | Syntax::Or(a, b) => {
                let (first, goes_on) =
                    (self.eval_scalar(a)?, matches!(node.syntax, Syntax::And(..)));
                self.branch(span, first, &mut |this, holds| {
                    if holds == goes_on {
                        this.eval(b)
                    } else {
                        Ok(Expr::bool(holds).into())
                    }
                })?
            }
            Syntax::Assign(assign) if self.scope.types.updates.contains(&node.id) => {
                self.in_update(span, assign.reassociate, &mut |this| {
                    this.assign(span, assign)
                })?;
                Value::unit()
            }
            Syntax::Assign(assign) if assign.reassociate => refuse!(
                span,
                "`#[reassociate]` goes on an update, and this assigns to no stage"
            ),
            Syntax::Assign(assign) => self.assign(span, assign).map(|()| Value::unit())?,
            Syntax::Field(base, field) => self
                .eval(base)
                .and_then(|base| self.item(span, &base, Expr::index(*field as i64)))?,
            Syntax::Member(base, name) => {
                let base = self.eval(base)?;
                self.item(span, &base, self.field(node.id, name))?
            }
            Syntax::Struct(_, fields, rest) => {
                let ty = self.type_of(node);
                let mut parts = match rest {
                    Some(rest) => self
                        .eval(rest)?
                        .parts()
                        .map_or_else(Vec::new, |parts| parts.to_vec()),
                    None => Vec::new(),
                };
                parts.resize(ty.parts().len(), Value::Unset);
                for (name, value) in fields {
                    parts[ty.field(name).unwrap_or_default()] = self.eval(value)?;
                }
                self.bounded(span, Value::tuple(parts))?
            }
            Syntax::Index(base, index) => {
                let (base, index) = (self.eval(base)?, self.eval(index)?);
                self.indexed(span, &base, &index)?
            }
            Syntax::Tuple(parts) => self
                .eval_each(parts)
                .and_then(|parts| self.bounded(span, Value::tuple(parts)))?,
            Syntax::Array(items) => self
                .eval_each(items)
                .and_then(|items| self.bounded(span, Value::array(items)))?,
            Syntax::Repeat(item, length) => {
                let (item, length) = (self.eval(item)?, self.eval(length)?);
                self.repeat(span, item, &length)?
            }
            Syntax::Vec(array) => self.eval(array)?,
            Syntax::Debug(value, text) => self.debug(span, value, text)?,
            Syntax::Range(start, end, inclusive) => {
                let mut end_of = |end: &Option<Box<Node>>| {
                    end.as_ref().map(|end| self.eval_scalar(end)).transpose()
                };
                Value::Range(Range {
                    start: end_of(start)?,
                    end: end_of(end)?,
                    inclusive: *inclusive,
                })
            }
            Syntax::Closure(closure) => {
                let function = Value::Closure(Rc::new(Captured {
                    closure: closure.clone(),
                    scope: self.scope.clone(),
                }));
                if self.context != Context::Stages || !self.scope.types.stages.contains(&node.id) {
                    return Ok(function);
                }
                self.stage_of(span, &function, closure.parameters.len())?
            }
            _ => self.control(node)?,
        })
    }

    fn control(&mut self, node: &Node) -> Flow<Value> {
        match &node.syntax {
            Syntax::Unsafe(block) => {
                let outer = std::mem::replace(&mut self.is_unsafe, true);
                let result = self.eval(block);
                self.is_unsafe = outer;
                return result;
            }
            Syntax::Match(subject, arms) => {
                return self
                    .eval(subject)
                    .and_then(|subject| self.arms(node.span, &subject, arms));
            }
            Syntax::For(pattern, items, body) => self.for_loop(node, pattern, items, body)?,
            Syntax::While(condition, body) => {
                self.while_loop(node.span, condition.as_deref(), body)?
            }
            Syntax::Return(Some(value)) => {
                return self
                    .eval(value)
                    .and_then(|value| self.jump(node.span, &node.syntax, value));
            }
            Syntax::Return(None) | Syntax::Break(_) | Syntax::Continue(_) => {
                return self.jump(node.span, &node.syntax, Value::unit());
            }
            Syntax::Assert(Some(condition), message) => {
                let condition = self.eval_scalar(condition)?;
                self.assert(node.span, condition, message)?;
            }
            Syntax::Assert(None, message) => {
                return self
                    .assert(node.span, Expr::bool(false), message)
                    .and(Err(Stop::Left));
            }
            _ if self.state.tests().is_empty() => refuse!(
                node.span,
                "building the pipeline reaches this `unreachable!`"
            ),
            _ => return Err(Stop::Left),
        }
        Ok(Value::unit())
    }

    pub(super) fn type_of(&self, node: &Node) -> Ty {
        self.scope
            .types
            .of
            .get(&node.id)
            .cloned()
            .unwrap_or_else(Ty::unit)
    }

    /// The place of a field in the struct that a node or a pattern takes apart.
    pub(super) fn field(&self, id: NodeId, name: &str) -> Expr {
        let place = self.scope.types.of.get(&id).and_then(|ty| ty.field(name));
        Expr::index(place.unwrap_or_default() as i64)
    }

    fn scalar_type(&self, node: &Node) -> Flow<Scalar> {
        match self.type_of(node).scalar() {
            Some(scalar) => Ok(scalar),
            None => refuse!(node.span, "`as` converts between scalar types only"),
        }
    }

    pub(super) fn variable(&self, node: &Node) -> Option<&Variable> {
        let name = node
            .word()
            .filter(|_| !self.scope.types.meanings.contains_key(&node.id))?;
        self.scope.variables.get(name)
    }

    fn path(&mut self, node: &Node) -> Flow<Value> {
        let name = node.word().map_or("", |name| name);
        Ok(match self.scope.types.meanings.get(&node.id) {
            Some(Meaning::Constant(value)) => value.clone(),
            Some(Meaning::Helper(item, generics)) => Value::Helper(*item, generics[..].into()),
            Some(Meaning::Builtin(builtin)) => Value::Builtin(
                *builtin,
                self.type_of(node)
                    .parts()
                    .last()
                    .cloned()
                    .unwrap_or_else(Ty::unit),
            ),
            Some(Meaning::Loop) => Value::Loop(Rc::new(Name {
                text: name.to_owned(),
                span: node.span,
            })),
            None => self
                .scope
                .variables
                .get(name)
                .map_or(Value::Unset, Variable::value),
        })
    }

    pub(super) fn numeric(&mut self, span: Span, result: Result<Expr, String>) -> Flow<Expr> {
        Ok(self.built(
            span,
            result.map_err(|message| Diagnostic::new(span, message))?,
        )?)
    }

    pub(super) fn binary(
        &mut self,
        span: Span,
        operator: Operator,
        a: &Value,
        b: &Value,
    ) -> Flow<Expr> {
        match (a, b, operator) {
            (&Value::Scalar(a), &Value::Scalar(b), _) => {
                self.numeric(span, numerics::binary(operator, a, b))
            }
            (Value::Unset, ..) | (_, Value::Unset, _) => scalar(span, &Value::Unset),
            (.., Operator::Ne) => self
                .binary(span, Operator::Eq, a, b)
                .map(|equal| self.algebra.tidy(!equal)),
            (Value::Text(a), Value::Text(b), Operator::Eq) => Ok(Expr::bool(a == b)),
            (Value::Maybe(a, first), Value::Maybe(b, second), Operator::Eq) => {
                let (neither, both) = (self.algebra.tidy(!*a & !*b), self.algebra.tidy(*a & *b));
                let same = if both.is_false() {
                    both
                } else {
                    self.binary(span, operator, first, second)?
                };
                Ok(neither.or(both.and(same)))
            }
            (Value::Tuple(a), Value::Tuple(b), Operator::Eq)
            | (Value::Array(a), Value::Array(b), Operator::Eq) => {
                let mut pairs = a.iter().zip(b.iter());
                pairs.try_fold(Expr::bool(a.len() == b.len()), |all, (a, b)| {
                    Ok(all.and(self.binary(span, operator, a, b)?))
                })
            }
            _ => refuse!(
                span,
                "`{}` applies to scalars: take the values apart, or read the stages at a point",
                operator.symbol()
            ),
        }
    }

    fn block(&mut self, statements: &[Statement], tail: Option<&Node>) -> Flow<Value> {
        let first_stage = self.pipeline.stages.len();
        for statement in statements {
            match statement {
                Statement::Run(node) => drop(self.eval(node)?),
                Statement::Schedule(block) => self.postpone(block),
                Statement::Let(pattern, None) => self.declare(pattern),
                Statement::Let(pattern, Some(node)) => {
                    let value = self.eval_keeping(node)?;
                    self.bind_always(pattern, value)?;
                    self.name_stages(pattern);
                }
            }
        }
        let value = tail.map_or_else(|| Ok(Value::unit()), |tail| self.eval(tail))?;
        self.close_scope(first_stage);
        Ok(value)
    }

    /// Variables that get their values later.
    fn declare(&mut self, pattern: &Pattern) {
        match &pattern.form {
            Form::Name { path, .. } => self.scope.variables.push(
                path.names[0].clone(),
                Variable::Mutable(self.state.cell(Value::Unset)),
            ),
            Form::Typed(inner, _) => self.declare(inner),
            Form::Struct(_, fields) => fields.iter().for_each(|(_, field)| self.declare(field)),
            Form::Parts { parts, .. } => parts.iter().for_each(|part| self.declare(part)),
            _ => {}
        }
    }

    fn name_stages(&mut self, pattern: &Pattern) {
        match (&pattern.form, pattern.word()) {
            (_, Some(name)) => self
                .scope
                .variables
                .get(name)
                .map(Variable::value)
                .iter()
                .for_each(|value| self.name_stage(value, name)),
            (Form::Parts { parts, .. }, _) => parts.iter().for_each(|part| self.name_stages(part)),
            _ => {}
        }
    }

    fn assign(&mut self, span: Span, assign: &Assign) -> Flow<()> {
        let value = self.eval(&assign.value)?;
        let Some(operator) = assign.operator else {
            return self.assign_to(span, &assign.place, value);
        };
        let place = self.place(&assign.place)?;
        let old = self.load(assign.place.span, &place)?;
        let new = self.binary(span, operator, &old, &value)?;
        self.store(span, &place, new.into())
    }

    fn assign_to(&mut self, span: Span, target: &Node, value: Value) -> Flow<()> {
        if let (Syntax::Tuple(targets) | Syntax::Array(targets), Some(parts)) =
            (&target.syntax, value.parts())
        {
            return targets
                .iter()
                .zip(parts.iter())
                .try_for_each(|(target, part)| self.assign_to(span, target, part.clone()));
        }
        let place = self.place(target)?;
        if let (Some(name), Root::Cell(_)) = (target.word(), &place.root) {
            self.name_stage(&value, name);
        }
        self.store(span, &place, value)
    }

    fn arms(&mut self, span: Span, subject: &Value, arms: &[Arm]) -> Flow<Value> {
        let [arm, rest @ ..] = arms else {
            refuse!(span, "no arm of this `match` applies: add `_ => …`");
        };
        let outer = self.scope.variables.clone();
        let mut matches = self.bind(&arm.pattern, subject.clone())?;
        if let Some(guard) = &arm.guard {
            let guarded = self.branch(span, matches, &mut |this, holds| {
                if holds {
                    this.eval(guard)
                } else {
                    Ok(Expr::bool(false).into())
                }
            })?;
            matches = scalar(guard.span, &guarded)?;
        }
        // Rust has checked that the arms cover every value.
        if rest.is_empty() && !matches.is_false() {
            matches = Expr::bool(true);
        }
        let inner = std::mem::replace(&mut self.scope.variables, outer);
        self.branch(span, matches, &mut |this, holds| {
            if !holds {
                return this.arms(span, subject, rest);
            }
            this.scoped(|this| {
                this.scope.variables = inner.clone();
                this.eval(&arm.body)
            })
        })
    }

    pub(super) fn bind_always(&mut self, pattern: &Pattern, value: Value) -> Flow<()> {
        if !self.bind(pattern, value)?.is_true() {
            refuse!(
                pattern.span,
                "this pattern does not match every value: use `match`"
            );
        }
        Ok(())
    }

    /// Declares a pattern's variables, and gives the condition under which it matches.
    fn bind(&mut self, pattern: &Pattern, value: Value) -> Flow<Expr> {
        let span = pattern.span;
        if let Some(Meaning::Constant(constant)) = self.scope.types.meanings.get(&pattern.id) {
            return self.binary(span, Operator::Eq, &value, &constant.clone());
        }
        match &pattern.form {
            Form::Any => Ok(Expr::bool(true)),
            Form::Typed(inner, _) => self.bind(inner, value),
            Form::Name {
                path,
                mutable,
                also,
            } => {
                let variable = if *mutable {
                    Variable::Mutable(self.state.cell(value.clone()))
                } else {
                    Variable::Fixed(value.clone())
                };
                self.scope.variables.push(path.names[0].clone(), variable);
                also.as_ref()
                    .map_or(Ok(Expr::bool(true)), |also| self.bind(also, value))
            }
            Form::Value(node) => match self.eval(node)? {
                Value::Range(range) => self.contains(span, range, &value),
                constant => self.binary(span, Operator::Eq, &value, &constant),
            },
            Form::Either(cases) => cases.iter().try_fold(Expr::bool(false), |any, case| {
                Ok(any.or(self.bind(case, value.clone())?))
            }),
            Form::Struct(_, fields) => {
                fields
                    .iter()
                    .try_fold(Expr::bool(true), |all, (name, field)| {
                        let item = self.item(span, &value, self.field(pattern.id, name))?;
                        Ok(all.and(self.bind(field, item)?))
                    })
            }
            Form::Some(inner) => match self.dereference(span, value)? {
                Value::Maybe(present, _) if present.is_false() => Ok(present),
                Value::Maybe(present, content) => {
                    Ok(present.and(self.bind(inner, (*content).clone())?))
                }
                _ => unexpected(span, "an `Option`"),
            },
            Form::Parts { parts, rest, .. } => {
                let whole = self.dereference(span, value.clone())?;
                let Some(count) = whole.parts().map(|items| items.len()) else {
                    return unexpected(span, "a tuple or an array");
                };
                if count < parts.len() || (rest.is_none() && count > parts.len()) {
                    return Ok(Expr::bool(false));
                }
                parts
                    .iter()
                    .enumerate()
                    .try_fold(Expr::bool(true), |all, (place, part)| {
                        let skipped = if rest.is_some_and(|rest| place >= rest) {
                            count - parts.len()
                        } else {
                            0
                        };
                        let item =
                            self.item(span, &value, Expr::index((place + skipped) as i64))?;
                        Ok(all.and(self.bind(part, item)?))
                    })
            }
        }
    }

    pub(super) fn contains(&mut self, span: Span, range: Range, value: &Value) -> Flow<Expr> {
        let below = if range.inclusive {
            Operator::Le
        } else {
            Operator::Lt
        };
        let mut inside = Expr::bool(true);
        for (operator, end) in [(Operator::Ge, range.start), (below, range.end)] {
            if let Some(end) = end {
                inside = inside.and(self.binary(span, operator, value, &end.into())?);
            }
        }
        Ok(inside)
    }

    fn assert(&mut self, span: Span, holds: Expr, pieces: &[Piece]) -> Flow<()> {
        let reached = self.all_hold(&self.state.tests());
        let condition = self.algebra.tidy(!reached | holds);
        let condition = self.known(condition).unwrap_or(condition);
        if condition.is_true() {
            return Ok(());
        }
        let (mut message, mut shown) = (Vec::new(), vec![condition]);
        for piece in pieces {
            message.push(match piece {
                Piece::Text(text) => text.clone().into(),
                Piece::Value(node) => match self.eval(node)? {
                    Value::Text(text) => (*text).into(),
                    value => {
                        shown.push(scalar(node.span, &value)?);
                        self.shown(scalar(node.span, &value)?)
                    }
                },
            });
        }
        if !shown
            .into_iter()
            .all(|expr| self.algebra.is_of_arguments(expr))
            || (self.context == Context::BuildTime && !condition.is_false())
        {
            refuse!(
                span,
                "this is checked on entry, so it can depend only on arguments, and in a schedule only on constants"
            );
        }
        let texts = message.iter().map(|part| {
            if let MessagePart::Text(text) = part {
                &text[..]
            } else {
                "…"
            }
        });
        if condition.is_false() {
            refuse!(span, "{}", texts.collect::<String>());
        }
        if !self
            .pipeline
            .preconditions
            .iter()
            .any(|earlier| earlier.condition == condition)
        {
            self.pipeline
                .preconditions
                .push(Precondition { condition, message });
        }
        Ok(())
    }

    /// A scalar in a message.
    pub(super) fn shown(&mut self, value: Expr) -> MessagePart {
        let value = match numerics::cast(value, Scalar::F32) {
            Ok(wide) if value.scalar().is_half() => self.algebra.tidy(wide),
            _ => value,
        };
        match (value.scalar(), value.as_int(), value.as_float()) {
            (Scalar::Bool, Some(truth), _) => (truth == 1).to_string().into(),
            (_, Some(integer), _) => integer.to_string().into(),
            (Scalar::F32, _, Some(float)) => (float as f32).to_string().into(),
            (_, _, Some(float)) => float.to_string().into(),
            _ => value.into(),
        }
    }
}

/// Rounds the digits once, to the type itself.
fn float(scalar: Scalar, digits: &str) -> Expr {
    let value = match scalar {
        Scalar::F32 => digits.parse::<f32>().map(f64::from),
        _ => digits.parse(),
    };
    numerics::literal(scalar, value.unwrap_or(f64::NAN))
}
