//! Constants, and the values that follow from a type alone.

use super::scope::Scope;
use super::value::{Value, tag};
use super::{Context, Evaluator};
use crate::ast::{Node, NodeId};
use crate::index::{Item, ItemId, readable};
use crate::infer::{Inference, Instance, Shape, Ty};
use halide_ir::{Expr, Map, Scalar};
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::{limits, refuse};
use std::rc::Rc;

/// What has been worked out already.
#[derive(Default)]
pub struct Constants {
    items: Map<(ItemId, Vec<Ty>), (Value, Ty)>,
    expressions: Map<(NodeId, Instance), Value>,
    fields: Map<(Ty, usize), Rc<[Ty]>>,
}

impl<'i> Evaluator<'i> {
    /// The value and the type of a `const` item. `generics` are those of its `trait` or `impl`.
    pub fn constant_item(
        &mut self,
        item: ItemId,
        generics: &[Ty],
        name: &str,
        span: Span,
    ) -> Result<(Value, Ty)> {
        let key = (item, generics.to_vec());
        if let Some(known) = self.constants.items.get(&key) {
            return Ok(known.clone());
        }
        let Item::Constant(constant) = self.index.item(item) else {
            refuse!(span, "`{name}` is not a constant");
        };
        let (ty, Some(node)) = readable(constant)? else {
            refuse!(
                span,
                "the build script finds no value for `{name}`, and it expands no macro"
            );
        };
        let instance = self.index.instance(item, generics)?;
        self.enter(item, generics, name, span)?;
        let ty = Inference::new(self, instance.clone()).solved(|inference| inference.written(ty));
        let result = ty.and_then(|ty| Ok((self.constant(node, Some(&ty), instance)?, ty)));
        self.leave();
        let (value, ty) = result?;
        self.tables.name(&value, name, span);
        self.constants
            .items
            .insert(key, (value.clone(), ty.clone()));
        Ok((value, ty))
    }

    /// The value of an expression that sees no variables.
    pub fn constant(
        &mut self,
        node: &'i Node,
        ty: Option<&Ty>,
        instance: Instance,
    ) -> Result<Value> {
        let key = (node.id, instance.clone());
        if let Some(known) = self.constants.expressions.get(&key) {
            return Ok(known.clone());
        }
        let scope = Scope {
            types: Rc::new(Inference::new(self, instance).constant(node, ty)?),
            variables: Default::default(),
            ..self.scope.clone()
        };
        let value = self.in_scope(scope, |this| {
            this.in_context(Context::BuildTime, |this| {
                this.detached(node.span, |this| this.eval(node))
            })
        });
        let value = value.map_err(|stop| stop.at(node.span))?;
        self.constants.expressions.insert(key, value.clone());
        Ok(value)
    }

    /// The types of the fields of a tuple, of a struct, or of one variant of an enum.
    pub(super) fn fields(&mut self, span: Span, ty: &Ty, variant: usize) -> Result<Rc<[Ty]>> {
        let key = (ty.clone(), variant);
        if let Some(known) = self.constants.fields.get(&key) {
            return Ok(known.clone());
        }
        let inference = Inference::new(self, Instance::default());
        let fields =
            inference.solved(|inference| inference.fields_of(span, ty, variant).map(Ty::tuple))?;
        Ok(self
            .constants
            .fields
            .entry(key)
            .or_insert(fields.parts().into())
            .clone())
    }

    /// How many variants a type has, if it is an enum.
    pub(super) fn variants(&self, ty: &Ty) -> Option<usize> {
        let record = self.index.record(ty.record()?)?;
        record.is_enum.then_some(record.variants.len())
    }

    /// A struct, or one variant of an enum.
    pub(super) fn record(&self, ty: &Ty, variant: usize, fields: Vec<Value>) -> Value {
        match self.variants(ty) {
            Some(count) => Value::variant(variant, count, fields),
            None => Value::tuple(fields),
        }
    }

    /// The value of a type of data whose every scalar is zero. An enum has the fields of all its variants.
    pub(super) fn zero(&mut self, span: Span, ty: &Ty) -> Result<Value> {
        let fields = |this: &mut Self, variant| -> Result<Value> {
            let fields = this.fields(span, ty, variant)?;
            Ok(Value::tuple(
                fields
                    .iter()
                    .map(|field| this.zero(span, field))
                    .collect::<Result<_>>()?,
            ))
        };
        let zero = match (ty.shape(), ty.parts(), self.variants(ty), ty.scalar()) {
            (.., Some(scalar)) => Expr::zero(scalar).into(),
            (.., Some(count), _) => {
                let payloads = (0..count).map(|variant| fields(self, variant));
                Value::Enum(tag(0, count), Rc::new(payloads.collect::<Result<_>>()?))
            }
            (Some(Shape::Tuple | Shape::Record(_)), ..) => fields(self, 0)?,
            (Some(Shape::Array), &[ref element, Ty::Count(length)], ..) => Value::array(vec![
                    self.zero(span, element)?;
                    length.min(limits::COMPONENTS as i128 + 1) as usize
                ]),
            _ => refuse!(span, "a stage cannot hold a `{}`", self.index.describe(ty)),
        };
        self.spend(span, zero.weight(limits::STEPS))?;
        Ok(zero)
    }

    /// What `as` makes of an enum's variant, as an `i64` or as the type of its `#[repr]`.
    pub(super) fn discriminant(&mut self, span: Span, ty: &Ty, variant: Expr) -> Result<Expr> {
        let values = self.discriminants(span, ty)?;
        Ok(self.discriminant_among(&values, variant))
    }

    /// The same for each variant, in order.
    pub(super) fn discriminants(&mut self, span: Span, ty: &Ty) -> Result<Vec<Expr>> {
        let Some(record) = ty.record().and_then(|item| self.index.record(item)) else {
            refuse!(span, "`as` converts between scalar types only");
        };
        let repr = record
            .repr
            .as_deref()
            .and_then(Ty::primitive)
            .unwrap_or(Ty::Size(Scalar::I64));
        let (scalar, mut values, mut next) = (repr.scalar().unwrap_or(Scalar::I64), Vec::new(), 0);
        for declared in &record.variants {
            if let Some(node) = &declared.discriminant {
                let value = self.constant(node, Some(&repr), Instance::default())?;
                next = value.as_scalar().and_then(Expr::as_int).unwrap_or_default();
            }
            values.push(Expr::int(scalar, next));
            next += 1;
        }
        self.spend(span, values.len())?;
        Ok(values)
    }

    /// Picks one of the discriminants by the number of a variant.
    pub(super) fn discriminant_among(&mut self, values: &[Expr], variant: Expr) -> Expr {
        let first = values.first().copied().unwrap_or(Expr::zero(Scalar::I64));
        if count_up(values) {
            return self.algebra.tidy(variant.cast(first.scalar()) + first);
        }
        let last = values[values.len() - 1];
        values
            .iter()
            .enumerate()
            .rfold(last, |rest, (place, &value)| {
                let here = self.algebra.is_variant(variant, place);
                self.algebra.select(here, value, rest)
            })
    }
}

/// Whether each constant is one more than the last.
pub fn count_up(values: &[Expr]) -> bool {
    let mut pairs = values.windows(2);
    pairs.all(|pair| pair[0].as_int().map(|it| it + 1) == pair[1].as_int())
}
