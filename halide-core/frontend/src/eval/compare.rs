//! Equality and order, of every type that has them.

use super::value::{Value, tag};
use super::{Evaluator, Flow, scalar, unexpected};
use crate::infer::{Shape, Ty};
use halide_ir::Expr;
use halide_ir::numerics::Operator;
use halide_manifest::diagnostic::Span;
use std::rc::Rc;

pub type Typed<'t> = (Value, &'t Ty);

/// Where one value is less than another, equal to it, or greater. With a NaN, none of them holds.
#[derive(Clone, Copy)]
pub struct Order {
    pub less: Expr,
    pub equal: Expr,
    pub greater: Expr,
}

/// Which trait orders the parts that have an `impl` of their own.
#[derive(Clone, Copy, PartialEq)]
pub enum Orders {
    Partly,
    Totally,
}

/// The methods that stand for the operators.
pub const COMPARISONS: [(Operator, &str); 6] = [
    (Operator::Eq, "eq"),
    (Operator::Ne, "ne"),
    (Operator::Lt, "lt"),
    (Operator::Le, "le"),
    (Operator::Gt, "gt"),
    (Operator::Ge, "ge"),
];

impl Order {
    fn of(order: std::cmp::Ordering) -> Order {
        Order {
            less: Expr::bool(order.is_lt()),
            equal: Expr::bool(order.is_eq()),
            greater: Expr::bool(order.is_gt()),
        }
    }

    /// With `next` to break a tie.
    pub fn then(self, next: Order) -> Order {
        Order {
            less: self.less.or(self.equal.and(next.less)),
            equal: self.equal.and(next.equal),
            greater: self.greater.or(self.equal.and(next.greater)),
        }
    }
}

impl Evaluator<'_> {
    /// Whether the crate's own `impl`s may serve a type or its parts.
    pub(super) fn has_own_code(&self, ty: &Ty) -> bool {
        ty.contains(&|part| {
            part.record()
                .is_some_and(|item| !self.index.is_library(item))
        })
    }

    /// One of the six operators.
    pub(super) fn compare(
        &mut self,
        span: Span,
        operator: Operator,
        (a, left): Typed,
        (b, right): Typed,
    ) -> Flow<Expr> {
        if left.pointee().scalar().is_some() && right.pointee().scalar().is_some() {
            return self.binary(span, operator, &a, &b);
        }
        let owner = if matches!(operator, Operator::Eq | Operator::Ne) {
            "PartialEq"
        } else {
            "PartialOrd"
        };
        let name = COMPARISONS
            .iter()
            .find(|(own, _)| *own == operator)
            .map_or("eq", |(_, name)| name);
        scalar(
            span,
            &self.call_trait(
                span,
                (owner, name),
                &[left.clone(), right.clone()],
                vec![a, b],
            )?,
        )
    }

    /// The same, where no `impl` serves the two types themselves.
    pub(super) fn compare_builtin(
        &mut self,
        span: Span,
        operator: Operator,
        a: Typed,
        b: Typed,
    ) -> Flow<Expr> {
        if a.1.as_reference().is_some() || b.1.as_reference().is_some() || a.1.scalar().is_some() {
            let (a, b) = (self.referred(span, a)?, self.referred(span, b)?);
            return self.compare(span, operator, a, b);
        }
        if let Operator::Eq | Operator::Ne = operator {
            let equal = match self.has_own_code(a.1) || self.has_own_code(b.1) {
                true => self.equal_parts(span, operator, a, b)?,
                false => self.equal(span, &a.0, &b.0)?,
            };
            return Ok(if operator == Operator::Eq {
                equal
            } else {
                self.algebra.tidy(!equal)
            });
        }
        let Order {
            less,
            equal,
            greater,
        } = self.order_builtin(span, a, b, Orders::Partly)?;
        Ok(match operator {
            Operator::Lt => less,
            Operator::Le => less.or(equal),
            Operator::Gt => greater,
            _ => greater.or(equal),
        })
    }

    fn referred<'t>(&mut self, span: Span, (value, ty): Typed<'t>) -> Flow<Typed<'t>> {
        Ok(match ty.as_reference() {
            Some((mutability, pointee)) => {
                let place = self.deref(span, &value.into(), mutability)?;
                (self.load(span, &place)?, pointee)
            }
            None => (value, ty),
        })
    }

    /// Whether two values are the same, part for part.
    pub(super) fn equal(&mut self, span: Span, a: &Value, b: &Value) -> Flow<Expr> {
        let (a, b) = (self.behind(span, a.clone())?, self.behind(span, b.clone())?);
        match (&a, &b) {
            (Value::Text(a), Value::Text(b)) => Ok(Expr::bool(a == b)),
            (Value::Range(_), Value::Range(_)) => {
                let ends = |range: &Value| {
                    Value::tuple(range.leaves().into_iter().map(Value::from).collect())
                };
                self.equal(span, &ends(&a), &ends(&b))
            }
            (Value::Tuple(_) | Value::Array(_) | Value::Enum(..), _) => {
                self.all_equal(span, &a, &b, &mut |this, _, _, a, b| this.equal(span, a, b))
            }
            _ => self.binary(span, Operator::Eq, &a, &b),
        }
    }

    fn equal_parts(
        &mut self,
        span: Span,
        operator: Operator,
        (a, left): Typed,
        (b, right): Typed,
    ) -> Flow<Expr> {
        // A tuple passes `!=` on to its fields, and an array always asks that of its items.
        let asks_unequal = left.element().is_some()
            || operator == Operator::Ne && left.shape() == Some(Shape::Tuple);
        let operator = if asks_unequal {
            Operator::Ne
        } else {
            Operator::Eq
        };
        self.all_equal(span, &a, &b, &mut |this, variant, place, a, b| {
            let (left, right) = (
                this.part_type(span, left, variant, place)?,
                this.part_type(span, right, variant, place)?,
            );
            let answer = this.compare(span, operator, (a.clone(), &left), (b.clone(), &right))?;
            Ok(if asks_unequal {
                this.algebra.tidy(!answer)
            } else {
                answer
            })
        })
    }

    /// `same` compares two parts, and is told their variant and their place in it.
    fn all_equal(
        &mut self,
        span: Span,
        a: &Value,
        b: &Value,
        same: &mut SameParts<'_, Self>,
    ) -> Flow<Expr> {
        let mut equal = Expr::bool(!matches!(a, Value::Enum(..)));
        for Pairs {
            variant,
            both,
            left,
            right,
        } in self.pairs(span, a, b)?
        {
            let mut all = Expr::bool(left.len() == right.len());
            for (place, (a, b)) in left.iter().zip(right.iter()).enumerate() {
                all = all.and(same(self, variant, place, a, b)?);
            }
            equal = if matches!(a, Value::Enum(..)) {
                equal.or(both.and(all))
            } else {
                all
            };
        }
        Ok(equal)
    }

    /// The parts of two values, for each variant that both may be.
    fn pairs(&mut self, span: Span, a: &Value, b: &Value) -> Flow<Vec<Pairs>> {
        let pairs = |variant, both: Expr, a: &Value, b: &Value| {
            let (left, right) = (a.parts()?.clone(), b.parts()?.clone());
            (!both.is_false()).then_some(Pairs {
                variant,
                both,
                left,
                right,
            })
        };
        let (Value::Enum(first, these), Value::Enum(second, those)) = (a, b) else {
            return match pairs(0, Expr::bool(true), a, b) {
                Some(found) => Ok(vec![found]),
                None => scalar(span, a)
                    .and(scalar(span, b))
                    .and_then(|_| unexpected(span, "values that can be compared")),
            };
        };
        let variants =
            these
                .iter()
                .zip(those.iter())
                .enumerate()
                .filter_map(|(variant, (a, b))| {
                    let both = self
                        .algebra
                        .is_variant(*first, variant)
                        .and(self.algebra.is_variant(*second, variant));
                    pairs(variant, both, a, b)
                });
        Ok(variants.collect())
    }

    pub(super) fn part_type(
        &mut self,
        span: Span,
        ty: &Ty,
        variant: usize,
        place: usize,
    ) -> Flow<Ty> {
        match ty.element() {
            Some(element) => Ok(element.clone()),
            None => Ok(self.fields(span, ty, variant)?[place].clone()),
        }
    }

    pub(super) fn order(&mut self, span: Span, a: Typed, b: Typed, orders: Orders) -> Flow<Order> {
        if a.1.record().is_none() && b.1.record().is_none() {
            return self.order_builtin(span, a, b, orders);
        }
        let (types, arguments) = ([a.1.clone(), b.1.clone()], vec![a.0, b.0]);
        let ordering = match orders {
            Orders::Partly => {
                self.call_trait(span, ("PartialOrd", "partial_cmp"), &types, arguments)?
            }
            Orders::Totally => {
                Value::some(self.call_trait(span, ("Ord", "cmp"), &types[..1], arguments)?)
            }
        };
        Ok(match ordering.content() {
            Some((present, ordering)) => self.order_of(span, present, ordering)?,
            None => Order {
                equal: Expr::bool(false),
                ..Order::of(std::cmp::Ordering::Equal)
            },
        })
    }

    /// What an `Ordering` says, where `present` holds.
    pub(super) fn order_of(&mut self, span: Span, present: Expr, ordering: &Value) -> Flow<Order> {
        let &Value::Enum(tag, _) = ordering else {
            return unexpected(span, "an `Ordering`");
        };
        let [less, equal, greater] =
            [0, 1, 2].map(|variant| present.and(self.algebra.is_variant(tag, variant)));
        Ok(Order {
            less,
            equal,
            greater,
        })
    }

    pub(super) fn ordering(&mut self, order: Order) -> Value {
        let rest = self.algebra.select(order.equal, tag(1, 3), tag(2, 3));
        Value::Enum(
            self.algebra.select(order.less, tag(0, 3), rest),
            Rc::new(vec![Value::unit(); 3]),
        )
    }

    pub(super) fn order_of_scalars(&mut self, span: Span, a: &Value, b: &Value) -> Flow<Order> {
        Ok(Order {
            less: self.binary(span, Operator::Lt, a, b)?,
            equal: self.binary(span, Operator::Eq, a, b)?,
            greater: self.binary(span, Operator::Gt, a, b)?,
        })
    }

    /// By the variants' discriminants, then by the parts in turn, then by length.
    pub(super) fn order_builtin(
        &mut self,
        span: Span,
        a: Typed,
        b: Typed,
        orders: Orders,
    ) -> Flow<Order> {
        let tied = Order::of(std::cmp::Ordering::Equal);
        let mut order = match (&a, &b) {
            ((_, ty), _) if matches!(ty.shape(), Some(Shape::Reference(_))) => {
                let (a, b) = (self.referred(span, a)?, self.referred(span, b)?);
                return self.order(span, a, b, orders);
            }
            ((a @ Value::Scalar(_), _), (b, _)) => return self.order_of_scalars(span, a, b),
            ((Value::Text(a), _), (Value::Text(b), _)) => return Ok(Order::of(a.cmp(b))),
            ((Value::Enum(first, _), ty), (Value::Enum(second, _), _)) => {
                let (first, second) = (
                    self.discriminant(span, ty, *first)?,
                    self.discriminant(span, ty, *second)?,
                );
                Order {
                    equal: Expr::bool(false),
                    ..self.order_of_scalars(span, &first.into(), &second.into())?
                }
            }
            _ => Order {
                equal: Expr::bool(false),
                ..tied
            },
        };
        for Pairs {
            variant,
            both,
            left,
            right,
        } in self.pairs(span, &a.0, &b.0)?
        {
            let mut own = Order {
                equal: both,
                ..tied
            };
            for (place, (first, second)) in left.iter().zip(right.iter()).enumerate() {
                let types = (
                    self.part_type(span, a.1, variant, place)?,
                    self.part_type(span, b.1, variant, place)?,
                );
                own = own.then(self.order(
                    span,
                    (first.clone(), &types.0),
                    (second.clone(), &types.1),
                    orders,
                )?);
            }
            own = own.then(Order::of(left.len().cmp(&right.len())));
            order = Order {
                less: order.less.or(own.less),
                equal: order.equal.or(own.equal),
                greater: order.greater.or(own.greater),
            };
        }
        Ok(order)
    }
}

struct Pairs {
    variant: usize,
    /// Where both values are of this variant.
    both: Expr,
    left: super::value::Parts,
    right: super::value::Parts,
}

type SameParts<'a, E> = dyn FnMut(&mut E, usize, usize, &Value, &Value) -> Flow<Expr> + 'a;
