//! What an expression is at build time.

use super::iterators::Iter;
use super::state::{Cell, Place};
use crate::ast::{Closure, Word};
use crate::index::ItemId;
use crate::infer::{Shape, Ty, Types};
use halide_ir::numerics::Method;
use halide_ir::{Automatic, Expr, Memory, Name, Scalar, Source, StageId, Tail};
use std::rc::Rc;
use std::sync::Arc;

#[derive(Clone)]
pub enum Value {
    Scalar(Expr),
    Tuple(Rc<Vec<Value>>),
    /// Arrays, slices and `Vec`s.
    Array(Rc<Vec<Value>>),
    /// An `Option`: whether it is `Some`, and what it then holds.
    Maybe(Expr, Rc<Value>),
    /// A stage or an input, and in a schedule one of its updates.
    Stage(Source, Option<usize>),
    Closure(Rc<Captured>),
    Helper(ItemId, Rc<[Ty]>),
    /// With the type of its result.
    Builtin(Builtin, Ty),
    Range(Range),
    Iter(Rc<Iter>),
    Domain(StageId),
    /// The reads of the first and last corners of a box.
    Window(Expr, Expr),
    Reference(Rc<Place>),
    Loop(Rc<Name>),
    Text(Word),
    Target,
    Tail(Tail),
    Memory(Memory),
    /// A variable that has no value yet, or the content of `None`.
    Unset,
}

#[derive(Clone, Copy)]
pub struct Range {
    pub start: Option<Expr>,
    pub end: Option<Expr>,
    pub inclusive: bool,
}

#[derive(Clone, Copy)]
pub enum Builtin {
    Numeric(&'static Method),
    From,
    Default,
    Some,
    NewVec,
    FromFn,
    Swap,
    Zip,
    AssumeInRange,
    Auto(Automatic),
    StageNamed,
    Foreign(ItemId),
    ExternStage,
}

pub struct Captured {
    pub closure: Arc<Closure>,
    pub scope: Scope,
}

/// What names mean at one place in the program.
#[derive(Clone, Default)]
pub struct Scope {
    pub variables: Variables,
    pub types: Rc<Types>,
    /// The helpers, constants and aliases whose definitions lead here.
    pub items: Rc<Vec<ItemId>>,
}

/// The newest variable first.
#[derive(Clone, Default)]
pub struct Variables(Option<Rc<(Word, Variable, Variables)>>);

#[derive(Clone)]
pub enum Variable {
    Fixed(Value),
    Mutable(Rc<Cell>),
}

impl Variables {
    pub fn push(&mut self, name: Word, variable: Variable) {
        *self = Variables(Some(Rc::new((name, variable, std::mem::take(self)))));
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Word, &Variable)> {
        std::iter::successors(self.0.as_deref(), |(_, _, older)| older.0.as_deref())
            .map(|(name, variable, _)| (name, variable))
    }

    pub fn get(&self, name: &str) -> Option<&Variable> {
        let mut variables = self;
        while let Some(newest) = &variables.0 {
            if &*newest.0 == name {
                return Some(&newest.1);
            }
            variables = &newest.2;
        }
        None
    }
}

impl Variable {
    pub fn value(&self) -> Value {
        match self {
            Variable::Fixed(value) => value.clone(),
            Variable::Mutable(cell) => cell.get(),
        }
    }
}

impl From<Expr> for Value {
    fn from(expr: Expr) -> Value {
        Value::Scalar(expr)
    }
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
        Expr::int(Scalar::U64, count as i128).into()
    }

    pub fn none() -> Value {
        Value::Maybe(Expr::bool(false), Rc::new(Value::Unset))
    }

    pub fn some(content: Value) -> Value {
        Value::Maybe(Expr::bool(true), Rc::new(content))
    }

    /// The value whose every scalar is zero, if the type is data and has at most `most` of them.
    pub fn zero(ty: &Ty, most: usize) -> Option<Value> {
        let zero = match (ty.shape(), ty.parts()) {
            (Some(Shape::Tuple | Shape::Struct(_)), parts) => Value::tuple(
                parts
                    .iter()
                    .map(|part| Value::zero(part, most))
                    .collect::<Option<_>>()?,
            ),
            (Some(Shape::Array), [element, Ty::Count(length)]) => {
                let length = usize::try_from(*length)
                    .ok()
                    .filter(|&length| length <= most)?;
                Value::array(vec![Value::zero(element, most)?; length])
            }
            _ => Expr::zero(ty.scalar()?).into(),
        };
        (zero.weight(most) <= most).then_some(zero)
    }

    pub fn as_scalar(&self) -> Option<Expr> {
        match *self {
            Value::Scalar(expr) => Some(expr),
            _ => None,
        }
    }

    /// The fields of a tuple or the items of an array.
    pub fn parts(&self) -> Option<&Rc<Vec<Value>>> {
        match self {
            Value::Tuple(parts) | Value::Array(parts) => Some(parts),
            _ => None,
        }
    }

    /// A tuple or an array like this one.
    pub fn with_parts(&self, parts: Vec<Value>) -> Value {
        match self {
            Value::Tuple(_) => Value::tuple(parts),
            _ => Value::array(parts),
        }
    }

    /// How many scalars and handles it holds, counted until that passes `most`.
    pub fn weight(&self, most: usize) -> usize {
        let mut total = 0;
        for part in self.parts().map_or(&[][..], |parts| parts) {
            total += part.weight(most - total);
            if total > most {
                break;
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
        match self {
            Value::Scalar(expr) => f(*expr).into(),
            Value::Tuple(parts) | Value::Array(parts) => {
                self.with_parts(parts.iter().map(|part| part.map(f)).collect())
            }
            Value::Maybe(present, content) => Value::Maybe(f(*present), Rc::new(content.map(f))),
            _ => self.clone(),
        }
    }

    /// Combines the scalars of two values that are otherwise the same.
    pub fn zip(&self, other: &Value, f: &mut dyn FnMut(Expr, Expr) -> Expr) -> Option<Value> {
        let zeroed = |value: &Value| value.map(&mut |leaf| Expr::zero(leaf.ty()));
        match (self, other) {
            (&Value::Scalar(a), &Value::Scalar(b)) if a.ty() == b.ty() => Some(f(a, b).into()),
            (Value::Tuple(a), Value::Tuple(b)) | (Value::Array(a), Value::Array(b))
                if a.len() == b.len() =>
            {
                let parts = a.iter().zip(b.iter()).map(|(a, b)| a.zip(b, f));
                Some(self.with_parts(parts.collect::<Option<_>>()?))
            }
            (Value::Maybe(a, first), Value::Maybe(b, second)) => {
                Some(Value::Maybe(f(*a, *b), Rc::new(first.zip(second, f)?)))
            }
            (Value::Unset, Value::Unset) => Some(Value::Unset),
            (Value::Unset, _) => zeroed(other).zip(other, f),
            (_, Value::Unset) => self.zip(&zeroed(self), f),
            (Value::Range(a), Value::Range(b)) if a.inclusive == b.inclusive => {
                let (start, end) = (Some(f(a.start?, b.start?)), Some(f(a.end?, b.end?)));
                Some(Value::Range(Range { start, end, ..*a }))
            }
            (Value::Stage(a, first), Value::Stage(b, second)) if (a, first) == (b, second) => {
                Some(self.clone())
            }
            (Value::Closure(a), Value::Closure(b)) if Rc::ptr_eq(a, b) => Some(self.clone()),
            _ => None,
        }
    }

    /// A constant of this type, as Rust would write it.
    pub fn rust_text(&self, ty: &Ty) -> Option<String> {
        Some(match self {
            Value::Scalar(expr) => match (expr.scalar(), expr.as_int(), expr.as_float()) {
                (Scalar::Bool, Some(truth), _) => (truth == 1).to_string(),
                (half, Some(bits), _) if half.is_half() => {
                    format!("::halide_rt::prelude::{half}::from_bits({bits})")
                }
                (_, Some(value), _) => format!("{value}{ty}"),
                (Scalar::F32, _, value) => format!("f32::from_bits({})", (value? as f32).to_bits()),
                (_, _, value) => format!("f64::from_bits({})", value?.to_bits()),
            },
            Value::Array(items) => {
                let items = items.iter().map(|item| item.rust_text(ty.parts().first()?));
                format!("[{}]", items.collect::<Option<Vec<_>>>()?.join(", "))
            }
            Value::Tuple(parts) if matches!(ty.shape(), Some(Shape::Struct(_))) => {
                let record = ty.held_struct()?;
                let fields = record.fields.iter().zip(parts.iter().zip(ty.parts()));
                let fields = fields
                    .map(|(name, (part, ty))| Some(format!("r#{name}: {},", part.rust_text(ty)?)));
                format!("{ty} {{ {} }}", fields.collect::<Option<String>>()?)
            }
            Value::Tuple(parts) => {
                let parts = parts
                    .iter()
                    .zip(ty.parts())
                    .map(|(part, ty)| Some(part.rust_text(ty)? + ","));
                format!("({})", parts.collect::<Option<String>>()?)
            }
            _ => return None,
        })
    }
}
