//! What an expression is at build time.
//!
//! Nothing can change what a `&` refers to, so a shared reference is just the value. A `&mut` is the
//! [`Place`] that it leads to.

use super::adapters::Adapter;
use super::functions::{Callable, Captured};
use super::places::Place;
use super::stored::stored;
use crate::ast::Word;
use halide_ir::{Expr, Name, Scalar, Source, StageId};
use std::rc::Rc;

pub type Parts = Rc<Vec<Value>>;

#[derive(Clone)]
pub enum Value {
    Scalar(Expr),
    /// Tuples and structs.
    Tuple(Parts),
    /// Arrays, slices and `Vec`s.
    Array(Parts),
    /// A long array that lives in memory, as one part that is like an innermost item, and its lengths from the
    /// outermost. Only a variable holds one.
    Stored(Parts, Rc<[usize]>),
    /// The number of its variant, and for each variant a tuple of fields, or `Unset` if it cannot be
    /// that one. With two variants the number is a `bool`, which for an `Option` says `Some`.
    Enum(Expr, Parts),
    /// A stage or an input, and in a schedule one of its updates.
    Stage(Source, Option<usize>),
    /// With what it captures.
    Closure(Rc<Captured>, Parts),
    Function(Rc<Callable>),
    Range(Range),
    /// With the iterators and functions inside it, and its position.
    Iter(Adapter, Parts),
    /// A `Vec` that the pipeline is to return, whose length is known only at run time.
    List(Rc<super::results::List>),
    Domain(StageId),
    /// The reads of the first and last corners of a box.
    Window(Expr, Expr),
    Reference(Rc<Place>),
    /// One of two references, functions or iterators: the first where the condition holds.
    Either(Expr, Parts),
    Loop(Rc<Name>),
    Text(Word),
    Target,
    /// A variable that has no value yet.
    Unset,
}

#[derive(Clone, Copy)]
pub struct Range {
    pub start: Option<Expr>,
    pub end: Option<Expr>,
    pub inclusive: bool,
    /// An inclusive range has given its end, which it cannot step past.
    pub is_spent: Expr,
}

/// How [`Value::zip`] combines two values.
pub trait Zipper {
    fn scalars(&mut self, a: Expr, b: Expr) -> Expr;

    /// For two values that differ in more than their scalars.
    fn unlike(&mut self, _: &Value, _: &Value) -> Option<Value> {
        None
    }
}

impl<F: FnMut(Expr, Expr) -> Expr> Zipper for F {
    fn scalars(&mut self, a: Expr, b: Expr) -> Expr {
        self(a, b)
    }
}

impl Range {
    pub fn new(start: Option<Expr>, end: Option<Expr>, inclusive: bool) -> Range {
        Range {
            start,
            end,
            inclusive,
            is_spent: Expr::bool(false),
        }
    }

    fn zip(self, other: Range, f: &mut dyn FnMut(Expr, Expr) -> Expr) -> Range {
        Range {
            start: self.start.zip(other.start).map(|(a, b)| f(a, b)),
            end: self.end.zip(other.end).map(|(a, b)| f(a, b)),
            is_spent: if self.inclusive {
                f(self.is_spent, other.is_spent)
            } else {
                self.is_spent
            },
            ..self
        }
    }
}

impl From<Expr> for Value {
    fn from(expr: Expr) -> Value {
        Value::Scalar(expr)
    }
}

/// A `usize`.
pub fn size(count: usize) -> Expr {
    Expr::int(Scalar::U64, count as i128)
}

/// The number of one of `count` variants.
pub fn tag(variant: usize, count: usize) -> Expr {
    let scalar = match count {
        ..=2 => Scalar::Bool,
        3..=256 => Scalar::U8,
        _ => Scalar::U32,
    };
    Expr::int(scalar, variant as i128)
}

impl Value {
    pub fn unit() -> Value {
        Value::tuple(Vec::new())
    }

    pub fn tuple(parts: Vec<Value>) -> Value {
        Value::Tuple(Rc::new(parts))
    }

    pub fn array(items: Vec<Value>) -> Value {
        Value::Array(Rc::new(items))
    }

    pub fn size(count: usize) -> Value {
        size(count).into()
    }

    pub fn variant(variant: usize, count: usize, fields: Vec<Value>) -> Value {
        let mut payloads = vec![Value::Unset; count];
        payloads[variant] = Value::tuple(fields);
        Value::Enum(tag(variant, count), Rc::new(payloads))
    }

    /// An `Option` that is `Some(content)` where `present` holds.
    pub fn maybe(present: Expr, content: Value) -> Value {
        Value::Enum(
            present,
            Rc::new(vec![Value::unit(), Value::tuple(vec![content])]),
        )
    }

    pub fn none() -> Value {
        Value::variant(0, 2, Vec::new())
    }

    pub fn some(content: Value) -> Value {
        Value::maybe(Expr::bool(true), content)
    }

    /// Of an `Option` that may be `Some`: where it is, and what it then holds.
    pub fn content(&self) -> Option<(Expr, &Value)> {
        match self {
            Value::Enum(present, payloads) if !present.is_false() => {
                Some((*present, payloads.get(1)?.parts()?.first()?))
            }
            _ => None,
        }
    }

    pub fn as_scalar(&self) -> Option<Expr> {
        match *self {
            Value::Scalar(expr) => Some(expr),
            _ => None,
        }
    }

    /// The values directly inside it.
    pub fn parts(&self) -> Option<&Parts> {
        use Value::*;
        match self {
            Tuple(parts)
            | Array(parts)
            | Stored(parts, _)
            | Enum(_, parts)
            | Closure(_, parts)
            | Iter(_, parts)
            | Either(_, parts) => Some(parts),
            _ => None,
        }
    }

    pub fn parts_mut(&mut self) -> Option<&mut Parts> {
        use Value::*;
        match self {
            Tuple(parts)
            | Array(parts)
            | Stored(parts, _)
            | Enum(_, parts)
            | Closure(_, parts)
            | Iter(_, parts)
            | Either(_, parts) => Some(parts),
            _ => None,
        }
    }

    /// A value like this one, with other parts.
    pub fn with_parts(&self, parts: Vec<Value>) -> Value {
        let mut value = self.clone();
        value
            .parts_mut()
            .into_iter()
            .zip([parts])
            .for_each(|(own, new)| *own = Rc::new(new));
        value
    }

    /// Whether `test` holds for it, or for anything inside that is not a scalar.
    pub fn contains(&self, test: &dyn Fn(&Value) -> bool) -> bool {
        match self {
            Value::Array(items) if matches!(items.first(), Some(Value::Scalar(_))) => false,
            _ => {
                test(self)
                    || self
                        .parts()
                        .is_some_and(|parts| parts.iter().any(|it| it.contains(test)))
            }
        }
    }

    pub fn holds_stored(&self) -> bool {
        self.contains(&|part| matches!(part, Value::Stored(..)))
    }

    /// How many scalars and handles it holds, counted until that passes `most`.
    pub fn weight(&self, most: usize) -> usize {
        let mut total = 0;
        if let Value::Tuple(parts) | Value::Array(parts) | Value::Enum(_, parts) = self {
            for part in parts.iter() {
                total += part.weight(most - total);
                if total > most {
                    break;
                }
            }
        }
        total.max(1)
    }

    /// The scalars, depth first.
    pub fn leaves(&self) -> Vec<Expr> {
        let mut leaves = Vec::new();
        self.map(&mut |leaf| {
            leaves.push(leaf);
            leaf
        });
        leaves
    }

    pub fn map(&self, f: &mut dyn FnMut(Expr) -> Expr) -> Value {
        let mut mapped = match self {
            Value::Scalar(expr) => f(*expr).into(),
            Value::Enum(tag, parts) => Value::Enum(f(*tag), parts.clone()),
            Value::Either(condition, parts) => Value::Either(f(*condition), parts.clone()),
            Value::Range(range) => Value::Range(range.zip(*range, &mut |end, _| f(end))),
            Value::Reference(place) => Value::Reference(Rc::new(place.map(f))),
            _ => self.clone(),
        };
        if let Some(parts) = mapped.parts_mut() {
            *parts = Rc::new(parts.iter().map(|part| part.map(f)).collect());
        }
        mapped
    }

    /// Combines the scalars of two values, unless they differ in a way that `zipper` cannot mend.
    pub fn zip(&self, other: &Value, zipper: &mut dyn Zipper) -> Option<Value> {
        self.zip_alike(other, zipper)
            .or_else(|| zipper.unlike(self, other))
    }

    fn zip_alike(&self, other: &Value, zipper: &mut dyn Zipper) -> Option<Value> {
        use Value::*;
        let zeroed = |value: &Value| value.map(&mut |leaf| Expr::zero(leaf.ty()));
        let mut zipped = match (self, other) {
            (&Scalar(a), &Scalar(b)) if a.ty() == b.ty() => zipper.scalars(a, b).into(),
            (Tuple(_), Tuple(_)) | (Array(_), Array(_)) | (Unset, Unset) | (Target, Target) => {
                self.clone()
            }
            (Stored(_, these), Stored(_, those)) if these == those => self.clone(),
            (Array(items), Stored(..)) => return stored(items)?.zip(other, zipper),
            (Stored(..), Array(items)) => return self.zip(&stored(items)?, zipper),
            (Unset, _) => return zeroed(other).zip(other, zipper),
            (_, Unset) => return self.zip(&zeroed(self), zipper),
            (Enum(a, parts), Enum(b, _)) => Enum(zipper.scalars(*a, *b), parts.clone()),
            (Either(a, parts), Either(b, _)) => Either(zipper.scalars(*a, *b), parts.clone()),
            (Range(a), Range(b)) if a.inclusive == b.inclusive => {
                Range(a.zip(*b, &mut |a, b| zipper.scalars(a, b)))
            }
            (Reference(a), Reference(b)) => Reference(Rc::new(a.zip(b, zipper)?)),
            (Stage(a, first), Stage(b, second)) if (a, first) == (b, second) => self.clone(),
            (Closure(a, _), Closure(b, _)) if a.is_same(b) => self.clone(),
            (Function(a), Function(b)) if a.is_same(b) => self.clone(),
            (Iter(a, _), Iter(b, _)) if a == b => self.clone(),
            (List(a), List(b)) if Rc::ptr_eq(a, b) => self.clone(),
            (Text(a), Text(b)) if a == b => self.clone(),
            _ => return None,
        };
        if let (Some(own), Some(others)) = (zipped.parts_mut(), other.parts())
            && !Rc::ptr_eq(own, others)
        {
            let pairs = (own.len() == others.len()).then(|| own.iter().zip(others.iter()))?;
            *own = Rc::new(
                pairs
                    .map(|(a, b)| a.zip(b, zipper))
                    .collect::<Option<_>>()?,
            );
        }
        Some(zipped)
    }
}
