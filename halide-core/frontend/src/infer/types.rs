//! Types.

use crate::ast::{Mutability, Word};
use crate::index::ItemId;
use halide_ir::Scalar;
use std::rc::Rc;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Ty {
    Unknown(usize),
    Scalar(Scalar),
    /// `usize` or `isize`, whose values are those of `u64` and `i64`.
    Size(Scalar),
    /// Its values are those of `u32`.
    Char,
    /// An array's length, or the value of a `const` parameter.
    Count(i128),
    Made(Shape, Rc<[Ty]>),
    /// Inside a generic function: a parameter's name, and its argument in this instance.
    ///
    /// It agrees with whatever the argument agrees with. But rustc reads the function once for all
    /// arguments, and so finds the methods of such a type among its bounds, and not among the argument's own.
    /// An associated type of a parameter, and a returned `impl Trait`, have names that are made up.
    Generic(Word, Rc<Ty>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shape {
    Tuple,
    /// A struct or an enum, of its generic arguments.
    Record(ItemId),
    /// Of an element and a length.
    Array,
    Slice,
    Reference(Mutability),
    /// Of a tuple of parameters and a result. It agrees with a `Stage` of the same parts.
    Function,
    /// Stages, inputs and closures. With no parts, `AnyStage`.
    Stage,
    /// Of a count: a tuple of that many `i32`s.
    Coordinates,
    /// Of a `Stage`: a box of it, which a function outside the pipeline is given.
    View,
    /// Of the arguments that an `#[extern_stage]` takes, and the `Stage` that it fills.
    Filler,
    /// A type of the library whose values are not made of fields, of its generic arguments.
    Named(&'static str),
}

pub const BOOL: Ty = Ty::Scalar(Scalar::Bool);
pub const I32: Ty = Ty::Scalar(Scalar::I32);
pub const USIZE: Ty = Ty::Size(Scalar::U64);

pub const VEC: Shape = Shape::Named("Vec");
/// Every iterator that is not a range.
pub const ITEMS: Shape = Shape::Named("Items");

/// The library's structs that become a [`Shape::Named`].
pub const NAMED: [&str; 10] = [
    "Items",
    "Loop",
    "Range",
    "RangeFrom",
    "RangeFull",
    "RangeInclusive",
    "RangeTo",
    "RangeToInclusive",
    "Target",
    "Vec",
];

impl Ty {
    pub fn made(shape: Shape, parts: impl IntoIterator<Item = Ty>) -> Ty {
        Ty::Made(shape, parts.into_iter().collect())
    }

    pub fn named(name: &'static str) -> Ty {
        Ty::made(Shape::Named(name), [])
    }

    /// A generic argument of which nothing is known but its bounds.
    pub fn opaque() -> Ty {
        Ty::named("{generic}")
    }

    pub fn tuple(parts: impl IntoIterator<Item = Ty>) -> Ty {
        Ty::made(Shape::Tuple, parts)
    }

    pub fn unit() -> Ty {
        Ty::tuple([])
    }

    pub fn array(element: Ty, length: Ty) -> Ty {
        Ty::made(Shape::Array, [element, length])
    }

    pub fn slice(element: Ty) -> Ty {
        Ty::made(Shape::Slice, [element])
    }

    pub fn reference(mutability: Mutability, pointee: Ty) -> Ty {
        Ty::made(Shape::Reference(mutability), [pointee])
    }

    pub fn text() -> Ty {
        Ty::reference(Mutability::Shared, Ty::named("str"))
    }

    pub fn function(parameters: impl IntoIterator<Item = Ty>, result: Ty) -> Ty {
        Ty::made(Shape::Function, [Ty::tuple(parameters), result])
    }

    pub fn stage(element: Ty, dimensions: Ty) -> Ty {
        let coordinates = Ty::made(Shape::Coordinates, [dimensions]);
        Ty::made(Shape::Stage, [coordinates, element])
    }

    pub fn any_stage() -> Ty {
        Ty::made(Shape::Stage, [])
    }

    pub fn range(item: Ty) -> Ty {
        Ty::made(Shape::Named("Range"), [item])
    }

    /// The half floats are not among these: they are the library's.
    pub fn primitive(name: &str) -> Option<Ty> {
        match name {
            "usize" => Some(USIZE),
            "isize" => Some(Ty::Size(Scalar::I64)),
            "char" => Some(Ty::Char),
            _ => (Scalar::from_name(name).filter(|scalar| !scalar.is_half())).map(Ty::Scalar),
        }
    }

    pub fn scalar(&self) -> Option<Scalar> {
        match *self {
            Ty::Scalar(scalar) | Ty::Size(scalar) => Some(scalar),
            Ty::Char => Some(Scalar::U32),
            _ => None,
        }
    }

    /// The scalar, within any arrays.
    pub fn component(&self) -> Option<Scalar> {
        match (self.shape(), self.parts()) {
            (Some(Shape::Array), [element, _]) => element.component(),
            _ => self.scalar(),
        }
    }

    pub fn shape(&self) -> Option<Shape> {
        match *self {
            Ty::Made(shape, _) => Some(shape),
            _ => None,
        }
    }

    pub fn parts(&self) -> &[Ty] {
        match self {
            Ty::Made(_, parts) => parts,
            _ => &[],
        }
    }

    pub fn record(&self) -> Option<ItemId> {
        match self.shape()? {
            Shape::Record(item) => Some(item),
            _ => None,
        }
    }

    pub fn as_reference(&self) -> Option<(Mutability, &Ty)> {
        match self {
            Ty::Made(Shape::Reference(mutability), parts) => Some((*mutability, &parts[0])),
            _ => None,
        }
    }

    /// What is behind all its references. The type must be resolved.
    pub fn pointee(&self) -> &Ty {
        self.as_reference()
            .map_or(self, |(_, inner)| inner.pointee())
    }

    /// Of an array, a slice or a `Vec`.
    pub fn element(&self) -> Option<&Ty> {
        matches!(self.shape()?, Shape::Array | Shape::Slice | VEC).then(|| &self.parts()[0])
    }

    pub fn is_range(&self) -> bool {
        matches!(self.shape(), Some(Shape::Named(name)) if name.starts_with("Range"))
    }

    pub fn is_callable(&self) -> bool {
        matches!(self.shape(), Some(Shape::Function | Shape::Stage))
    }

    /// Whether `test` holds for the type or for any part of it.
    pub fn contains(&self, test: &dyn Fn(&Ty) -> bool) -> bool {
        test(self) || self.parts().iter().any(|part| part.contains(test))
    }
}
