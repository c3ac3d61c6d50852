//! Evaluating expressions, in Rust's order.

use super::places::{self, Root};
use super::value::{Range, Value};
use super::{Evaluator, Flow, scalar, unexpected};
use crate::ast::{Assign, Mutability, Node, NodeId, Syntax, Word};
use crate::infer::{Meaning, Ty};
use halide_ir::numerics::{self, Operator};
use halide_ir::{Expr, Name, Scalar};
use halide_manifest::diagnostic::Span;
use halide_manifest::refuse;
use std::rc::Rc;

impl Evaluator<'_> {
    pub(super) fn eval(&mut self, node: &Node) -> Flow<Value> {
        let value = self.adjusted(node)?;
        match self.scope.types.own_iterators.get(&node.id).cloned() {
            Some(ty) => self.iterator_of(self.located(node.span), value, &ty),
            None => Ok(value),
        }
    }

    fn adjusted(&mut self, node: &Node) -> Flow<Value> {
        if !places::is_place(node) && !self.scope.types.adjustments.contains_key(&node.id) {
            return self.value(node).inspect_err(|stop| {
                if let super::Stop::Error(error) = stop {
                    self.note_failure(error, node.span);
                }
            });
        }
        let span = self.located(node.span);
        self.spend(span, 1)?;
        let place = self.place(node, Mutability::Shared)?;
        self.load(span, &place)
    }

    pub(super) fn eval_scalar(&mut self, node: &Node) -> Flow<Expr> {
        scalar(node.span, &self.eval(node)?)
    }

    pub(super) fn eval_each(&mut self, nodes: &[Node]) -> Flow<Vec<Value>> {
        nodes.iter().map(|node| self.eval(node)).collect()
    }

    pub(super) fn meaning(&self, id: NodeId) -> Option<Meaning> {
        self.scope.types.meanings.get(&id).cloned()
    }

    pub(super) fn type_of(&self, id: NodeId) -> Ty {
        self.scope
            .types
            .of
            .get(&id)
            .cloned()
            .unwrap_or_else(Ty::unit)
    }

    /// An expression that is not a variable or a part of one, before any adjustment.
    pub(super) fn value(&mut self, node: &Node) -> Flow<Value> {
        let span = self.located(node.span);
        self.spend(span, 1)?;
        match &node.syntax {
            Syntax::Integer(value, _) => {
                Ok(Expr::int(self.scalar_type(node)?, *value as i128).into())
            }
            Syntax::Path(path) => self.named(span, node.id, &path.names[path.names.len() - 1]),
            Syntax::Binary(operator, a, b) => {
                let (a, b) = (self.eval(a)?, self.eval(b)?);
                self.operation(span, node.id, *operator, a, b)
            }
            Syntax::Call(callee, arguments) => self.call_node(span, callee, arguments),
            Syntax::Method(call) if self.scope.types.updates.contains(&node.id) => {
                let mut result = Value::unit();
                self.in_update(span, false, &mut |this| {
                    this.method_call(node, call).map(|value| result = value)
                })?;
                // What it gives would outlive the update that it was read in.
                Ok(if self.nest.is_some() {
                    result
                } else {
                    Value::Unset
                })
            }
            Syntax::Method(call) => self.method_call(node, call),
            Syntax::Block(statements, tail) => {
                self.scoped(|this| this.block(statements, tail.as_deref()))
            }
            Syntax::If(condition, then, otherwise) => {
                self.if_else(condition, then, otherwise.as_deref())
            }
            _ => self.other(span, node),
        }
    }

    fn other(&mut self, span: Span, node: &Node) -> Flow<Value> {
        Ok(match &node.syntax {
            Syntax::Float(digits, _) => float(self.scalar_type(node)?, digits).into(),
            Syntax::Bool(truth) => Expr::bool(*truth).into(),
            Syntax::Char(letter) => Expr::int(Scalar::U32, u32::from(*letter).into()).into(),
            Syntax::Text(text) => Value::Text(text.clone()),
            Syntax::Negate(operand) | Syntax::Not(operand) => {
                match (self.eval(operand)?, self.meaning(node.id)) {
                    (value, Some(Meaning::Function(item, types))) => {
                        self.call_item(span, item, &types, vec![value])?
                    }
                    (value, _) => self.unary(span, matches!(node.syntax, Syntax::Not(_)), value)?,
                }
            }
            Syntax::Cast(value, _) => self.cast(span, node, value)?,
            Syntax::Borrow(mutability, place) => {
                let place = self.place(place, *mutability)?;
                self.borrow(span, place, *mutability)?
            }
            Syntax::Assign(assign) if self.scope.types.updates.contains(&node.id) => {
                self.in_update(span, assign.reassociate, &mut |this| {
                    this.assign(span, node.id, assign)
                })?;
                Value::unit()
            }
            Syntax::Assign(assign) if assign.reassociate => refuse!(
                span,
                "`#[reassociate]` goes on an update, and this assigns to no stage"
            ),
            Syntax::Assign(assign) => self.assign(span, node.id, assign).map(|()| Value::unit())?,
            Syntax::Destructure(block) if self.scope.types.updates.contains(&node.id) => {
                self.in_update(span, false, &mut |this| this.eval(block).map(drop))?;
                Value::unit()
            }
            Syntax::Struct(_, fields, rest) => {
                self.struct_literal(span, node.id, fields, rest.as_deref())?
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
            Syntax::Vec(array) => self.vec(span, node.id, array)?,
            Syntax::Destructure(inner) | Syntax::Expanded(_, inner) => self.eval(inner)?,
            Syntax::Debug(value, text) => self.debug(span, value, text)?,
            Syntax::Range(start, end, inclusive) => {
                let mut end_of = |end: &Option<Box<Node>>| {
                    end.as_ref().map(|end| self.eval_scalar(end)).transpose()
                };
                Value::Range(Range::new(end_of(start)?, end_of(end)?, *inclusive))
            }
            Syntax::Closure(closure) => self.closure(span, closure)?,
            _ => self.control(span, node)?,
        })
    }

    fn scalar_type(&self, node: &Node) -> Flow<Scalar> {
        match self.type_of(node.id).scalar() {
            Some(scalar) => Ok(scalar),
            None => unexpected(node.span, "a number"),
        }
    }

    /// What a path stands for, unless that is a variable.
    pub(super) fn named(&mut self, span: Span, id: NodeId, name: &str) -> Flow<Value> {
        let ty = self.type_of(id);
        Ok(match self.meaning(id) {
            Some(Meaning::Constant(value)) => value,
            Some(Meaning::Associated(item, generics)) => {
                self.associated_constant(span, item, &generics)?
            }
            Some(Meaning::Variant(variant)) if !ty.is_callable() => {
                self.record(&ty, variant, Vec::new())
            }
            Some(Meaning::LoopName) => Value::Loop(Rc::new(Name {
                text: name.to_owned(),
                span,
            })),
            Some(meaning) => self.function_value(meaning, ty),
            None => Value::Unset,
        })
    }

    fn operation(
        &mut self,
        span: Span,
        id: NodeId,
        operator: Operator,
        a: Value,
        b: Value,
    ) -> Flow<Value> {
        match self.meaning(id) {
            Some(Meaning::Function(item, types)) => self.call_item(span, item, &types, vec![a, b]),
            Some(Meaning::Compare(left, right)) => self
                .compare(span, operator, (a, &left), (b, &right))
                .map(Value::from),
            _ => self.binary(span, operator, &a, &b).map(Value::from),
        }
    }

    fn cast(&mut self, span: Span, node: &Node, operand: &Node) -> Flow<Value> {
        let (value, to) = (self.eval(operand)?, self.type_of(node.id).scalar());
        let (from, to) = match (&value, self.meaning(node.id), to) {
            // It asks only for a coercion.
            (.., None) => return Ok(value),
            (Value::Enum(variant, _), Some(Meaning::Cast(ty)), Some(to)) => {
                (self.discriminant(span, &ty, *variant)?, to)
            }
            (&Value::Scalar(from), _, Some(to)) => (from, to),
            _ => return scalar(span, &value).map(Value::from),
        };
        self.numeric(span, numerics::cast(from, to))
            .map(Value::from)
    }

    /// The fields are evaluated as they are written, and then what follows `..`.
    fn struct_literal(
        &mut self,
        span: Span,
        id: NodeId,
        fields: &[(Word, Node)],
        rest: Option<&Node>,
    ) -> Flow<Value> {
        let (ty, index) = (self.type_of(id), self.index);
        let (Some(Meaning::Variant(variant)), Some(record)) = (
            self.meaning(id),
            ty.record().and_then(|it| index.record(it)),
        ) else {
            return unexpected(span, "a struct");
        };
        let declared = &record.variants[variant];
        let given = fields
            .iter()
            .map(|(name, value)| Ok((declared.field(name), self.eval(value)?)));
        let given = given.collect::<Flow<Vec<_>>>()?;
        let rest = rest.map(|rest| self.eval(rest)).transpose()?;
        let mut parts = rest
            .as_ref()
            .and_then(Value::parts)
            .map_or_else(Vec::new, |parts| parts.to_vec());
        parts.resize(declared.fields.len(), Value::Unset);
        for (place, value) in given {
            parts[place.unwrap_or_default()] = value;
        }
        self.bounded(span, self.record(&ty, variant, parts))
    }

    /// `vec![item; n]` clones its item, and ends with the item itself.
    fn vec(&mut self, span: Span, id: NodeId, array: &Node) -> Flow<Value> {
        let (mut value, element) = (self.eval(array)?, self.type_of(id).parts()[0].clone());
        if let (Syntax::Repeat(..), true, Some(items)) = (
            &array.syntax,
            self.has_own_code(&element),
            value.parts_mut(),
        ) {
            for item in Rc::make_mut(items).iter_mut().rev().skip(1) {
                *item = self.cloned(span, item.clone(), &element)?;
            }
        }
        Ok(value)
    }

    /// The right side comes first, unless the operator is a call of a method.
    fn assign(&mut self, span: Span, id: NodeId, assign: &Assign) -> Flow<()> {
        let meaning = self.meaning(id);
        let early = meaning
            .as_ref()
            .map(|_| self.place(&assign.place, Mutability::Mutable))
            .transpose()?;
        let mut value = self.eval(&assign.value)?;
        let place = early.map_or_else(|| self.place(&assign.place, Mutability::Mutable), Ok)?;
        if let Some(Meaning::Function(item, types)) = meaning {
            return self
                .call_item(span, item, &types, vec![place.into(), value])
                .map(drop);
        }
        if let Some(operator) = assign.operator {
            let old = self.load(self.located(assign.place.span), &place)?;
            value = self.binary(span, operator, &old, &value)?.into();
        } else if let (Some(name), Root::Cell(_)) = (assign.place.word(), &place.root) {
            self.name_stage(&value, name);
        }
        self.store(span, &place, value)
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
