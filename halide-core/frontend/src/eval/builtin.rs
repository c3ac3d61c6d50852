//! The methods of the traits that the language or a `derive` implements.

use super::compare::{COMPARISONS, Orders};
use super::places::referent;
use super::value::Value;
use super::{Evaluator, Flow, scalar};
use crate::infer::{Shape, Ty};
use crate::library::operator_trait;
use halide_ir::numerics::{self, Operator};
use halide_ir::{Expr, Scalar};
use halide_manifest::diagnostic::Span;
use halide_manifest::refuse;
use std::rc::Rc;

impl Evaluator<'_> {
    /// `types` begin with `Self`. `None` leaves the method to its default body.
    pub(super) fn builtin(
        &mut self,
        span: Span,
        name: &str,
        types: &[Ty],
        arguments: &[Value],
    ) -> Flow<Option<Value>> {
        let (this, other) = (&types[0], &types[types.len() - 1]);
        let comparison = COMPARISONS.iter().find(|(_, own)| *own == name);
        let is_operator = |&operator: &Operator| {
            operator_trait(operator)
                .is_some_and(|(_, own)| own == name.strip_suffix("_assign").unwrap_or(name))
        };
        let operator = Operator::ALL.into_iter().find(is_operator);
        Ok(Some(match (name, arguments, comparison, operator) {
            ("clone", [value], ..) => self.clone_parts(span, value.clone(), this)?,
            ("default", [], ..) => self.default(span, this)?,
            (_, [a, b], Some((operator, _)), _) => self
                .compare_builtin(span, *operator, (a.clone(), this), (b.clone(), other))?
                .into(),
            ("cmp" | "partial_cmp", [a, b], ..) => {
                let orders = if name == "cmp" {
                    Orders::Totally
                } else {
                    Orders::Partly
                };
                let order =
                    self.order_builtin(span, (a.clone(), this), (b.clone(), other), orders)?;
                let is_integer = this.scalar().is_some_and(Scalar::is_integer);
                let present = Expr::bool(is_integer)
                    .or(order.less)
                    .or(order.equal)
                    .or(order.greater);
                let ordering = self.ordering(order);
                if name == "cmp" {
                    ordering
                } else {
                    Value::maybe(present, ordering)
                }
            }
            ("min" | "max" | "clamp", ..) if this.scalar().is_some_and(Scalar::is_integer) => {
                self.numeric_method(span, name, arguments)?
            }
            ("from" | "try_from", [value], ..) => {
                self.convert(span, scalar(span, value)?, this, name == "try_from")?
            }
            ("neg" | "not", [value], ..) => self.unary(span, name == "not", value.clone())?,
            (_, [a, b], _, Some(operator)) => {
                let result = self.binary(span, operator, a, b)?.into();
                if !name.ends_with("_assign") {
                    return Ok(Some(result));
                }
                self.store(span, &referent(span, a)?, result)
                    .map(|()| Value::unit())?
            }
            _ => return Ok(None),
        }))
    }

    pub(super) fn cloned(&mut self, span: Span, value: Value, ty: &Ty) -> Flow<Value> {
        match self.has_own_code(ty) {
            true => self.call_trait(
                span,
                ("Clone", "clone"),
                std::slice::from_ref(ty),
                vec![value],
            ),
            false => Ok(value),
        }
    }

    fn clone_parts(&mut self, span: Span, value: Value, ty: &Ty) -> Flow<Value> {
        // With both derived and no generic parameters, `clone` is a copy.
        let copies = ty
            .record()
            .is_some_and(|item| ty.parts().is_empty() && self.index.derives(item, "Copy"));
        if copies || !self.has_own_code(ty) || ty.as_reference().is_some() {
            return Ok(value);
        }
        let fields = |this: &mut Self, variant, whole: &Value| -> Flow<Value> {
            let parts = whole
                .parts()
                .into_iter()
                .flat_map(|parts| parts.iter())
                .enumerate()
                .map(|(place, part)| {
                    let own = this.part_type(span, ty, variant, place)?;
                    this.cloned(span, part.clone(), &own)
                });
            Ok(whole.with_parts(parts.collect::<Flow<_>>()?))
        };
        match &value {
            Value::Tuple(_) | Value::Array(_) => fields(self, 0, &value),
            Value::Enum(tag, payloads) => {
                let payloads = payloads
                    .iter()
                    .enumerate()
                    .map(|(variant, payload)| fields(self, variant, payload));
                Ok(Value::Enum(*tag, Rc::new(payloads.collect::<Flow<_>>()?)))
            }
            _ => Ok(value),
        }
    }

    fn default(&mut self, span: Span, ty: &Ty) -> Flow<Value> {
        let default = |this: &mut Self, ty: &Ty| {
            this.call_trait(
                span,
                ("Default", "default"),
                std::slice::from_ref(ty),
                Vec::new(),
            )
        };
        let record = ty.record().and_then(|item| self.index.record(item));
        let variant = record.and_then(|record| {
            record
                .variants
                .iter()
                .position(|variant| variant.is_default)
        });
        match (ty.scalar(), ty.shape(), ty.parts()) {
            (Some(scalar), ..) => Ok(Expr::zero(scalar).into()),
            (_, Some(Shape::Array), [element, Ty::Count(length)]) => {
                let item = default(self, element)?;
                self.repeat(span, item, &Expr::int(Scalar::U64, *length).into())
            }
            (_, Some(Shape::Tuple | Shape::Record(_)), _) => {
                let (variant, fields) = (
                    variant.unwrap_or(0),
                    self.fields(span, ty, variant.unwrap_or(0))?,
                );
                let fields = fields
                    .iter()
                    .map(|field| default(self, field))
                    .collect::<Flow<_>>()?;
                self.bounded(span, self.record(ty, variant, fields))
            }
            _ => refuse!(
                span,
                "in a pipeline, `{}` has no default value: write one",
                self.index.describe(ty)
            ),
        }
    }

    /// `From` between scalars, or `TryFrom` between integers.
    fn convert(&mut self, span: Span, value: Expr, to: &Ty, may_fail: bool) -> Flow<Value> {
        let Some(to) = to.scalar() else {
            refuse!(
                span,
                "the type that this converts to is not known: convert it with `as`"
            );
        };
        let converted = self.numeric(span, numerics::cast(value, to))?.into();
        if !may_fail {
            return Ok(converted);
        }
        let ((low, high), (least, greatest)) = (value.scalar().limits(), to.limits());
        let limit = |limit| Expr::int(value.ty(), limit);
        let below = Expr::bool(low < least).and(value.lt(limit(least)));
        let above = Expr::bool(high > greatest).and(value.gt(limit(greatest)));
        let payloads = [converted, Value::unit()].map(|field| Value::tuple(vec![field]));
        Ok(Value::Enum(
            self.algebra.tidy(below.or(above)),
            Rc::new(payloads.into()),
        ))
    }
}
