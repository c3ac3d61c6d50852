//! Types, and their unification.

use crate::ast::Record;
use halide_ir::Scalar;
use std::fmt;
use std::rc::Rc;

/// A reference has the type of what it refers to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Ty {
    Unknown(usize),
    Scalar(Scalar),
    /// `usize` or `isize`, which differ from `u64` and `i64` in name alone.
    Size(Scalar),
    /// An array's length, or the value of a `const` parameter.
    Count(i128),
    Made(Shape, Rc<[Ty]>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shape {
    Tuple,
    /// Of its fields.
    Struct(&'static Record),
    /// Of an element and a length.
    Array,
    /// The length of a `Vec` or a slice, which agrees with any other.
    AnyLength,
    /// Of a tuple of parameters and a result. It agrees with a `Stage` of the same parts.
    Function,
    /// Stages and inputs.
    Stage,
    /// Of a count: a tuple of that many `i32`s.
    Coordinates,
    /// Ranges too.
    Iterator,
    Option,
    /// Of a `Stage`: a box of it, which a function outside the pipeline is given.
    View,
    /// Of the arguments that an `#[extern_stage]` takes, and the `Stage` that it fills.
    Filler,
    /// A type with no parts that schedules use.
    Named(&'static str),
}

/// What an unknown type may become.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Any,
    /// Anything, and `i32` if nothing says otherwise.
    Parameter,
    Integer,
    Float,
}

static KERNEL_CONTEXT: Record = Record {
    id: 0,
    name: "KernelContext",
    fields: &["mins", "extents"],
    is_repr_c: true,
};

pub const BOOL: Ty = Ty::Scalar(Scalar::Bool);
pub const I32: Ty = Ty::Scalar(Scalar::I32);
pub const USIZE: Ty = Ty::Size(Scalar::U64);

impl Ty {
    pub fn made(shape: Shape, parts: impl IntoIterator<Item = Ty>) -> Ty {
        Ty::Made(shape, parts.into_iter().collect())
    }

    pub fn named(name: &'static str) -> Ty {
        Ty::made(Shape::Named(name), [])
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

    pub fn list(element: Ty) -> Ty {
        Ty::array(element, Ty::made(Shape::AnyLength, []))
    }

    pub fn function(parameters: impl IntoIterator<Item = Ty>, result: Ty) -> Ty {
        Ty::made(Shape::Function, [Ty::tuple(parameters), result])
    }

    pub fn stage(element: Ty, dimensions: Ty) -> Ty {
        Ty::made(
            Shape::Stage,
            [Ty::made(Shape::Coordinates, [dimensions]), element],
        )
    }

    pub fn iterator(item: Ty) -> Ty {
        Ty::made(Shape::Iterator, [item])
    }

    pub fn option(inner: Ty) -> Ty {
        Ty::made(Shape::Option, [inner])
    }

    pub fn primitive(name: &str) -> Option<Ty> {
        match name {
            "usize" => Some(USIZE),
            "isize" => Some(Ty::Size(Scalar::I64)),
            _ => Scalar::from_name(name).map(Ty::Scalar),
        }
    }

    pub fn scalar(&self) -> Option<Scalar> {
        match *self {
            Ty::Scalar(scalar) | Ty::Size(scalar) => Some(scalar),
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

    /// `KernelContext`.
    pub fn kernel_context() -> Ty {
        let corner = Ty::array(I32, Ty::Count(3));
        Ty::made(Shape::Struct(&KERNEL_CONTEXT), [corner.clone(), corner])
    }

    /// The place of a struct's field.
    pub fn field(&self, name: &str) -> Option<usize> {
        match self.shape()? {
            Shape::Struct(record) => record.fields.iter().position(|field| *field == name),
            _ => None,
        }
    }

    /// A struct that its values hold.
    pub fn held_struct(&self) -> Option<&'static Record> {
        match self.shape()? {
            Shape::Struct(record) => Some(record),
            _ if self.is_callable() => None,
            _ => self.parts().iter().find_map(Ty::held_struct),
        }
    }

    pub fn is_callable(&self) -> bool {
        matches!(self.shape(), Some(Shape::Function | Shape::Stage))
    }

    /// As Rust writes it, with `_` for the parts that have no name there.
    pub fn rust_text(&self) -> String {
        self.nameable().to_string()
    }

    fn nameable(&self) -> Ty {
        match self {
            Ty::Made(
                Shape::Function | Shape::Iterator | Shape::View | Shape::Filler | Shape::Struct(_),
                _,
            ) => Ty::named("_"),
            Ty::Made(shape, parts) => Ty::made(*shape, parts.iter().map(Ty::nameable)),
            _ => self.clone(),
        }
    }

    /// Whether a stage can have this value.
    pub fn is_data(&self) -> bool {
        match (self.shape(), self.parts()) {
            (Some(Shape::Tuple | Shape::Struct(_)), parts) => {
                !parts.is_empty() && parts.iter().all(Ty::is_data)
            }
            (Some(Shape::Array), [element, Ty::Count(1..)]) => element.is_data(),
            _ => self.scalar().is_some(),
        }
    }
}

impl fmt::Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let listed = |parts: &[Ty]| {
            parts
                .iter()
                .map(Ty::to_string)
                .collect::<Vec<_>>()
                .join(", ")
        };
        match self {
            Ty::Unknown(_) => write!(f, "_"),
            Ty::Scalar(scalar) => write!(f, "{scalar}"),
            Ty::Size(scalar) => write!(f, "{}size", if scalar.is_signed() { 'i' } else { 'u' }),
            Ty::Count(count) => write!(f, "{count}"),
            Ty::Made(shape, parts) => match (shape, &parts[..]) {
                (Shape::Tuple, [only]) => write!(f, "({only},)"),
                (Shape::Tuple, _) => write!(f, "({})", listed(parts)),
                (Shape::Array, [element, Ty::Made(..)]) => write!(f, "Vec<{element}>"),
                (Shape::Array, [element, length]) => write!(f, "[{element}; {length}]"),
                (Shape::Function, [inputs, result]) => {
                    write!(f, "fn({}) -> {result}", listed(inputs.parts()))
                }
                (Shape::Stage, [Ty::Made(Shape::Tuple, inputs), element]) => {
                    write!(f, "Stage<{element}, {}>", inputs.len())
                }
                (Shape::Stage, [inputs, element]) => {
                    write!(f, "Stage<{element}, {}>", listed(inputs.parts()))
                }
                (Shape::Stage, _) => write!(f, "AnyStage"),
                (Shape::View, [stage]) => {
                    f.write_str(&stage.to_string().replacen("Stage", "View", 1))
                }
                (Shape::Struct(record), _) => f.write_str(record.name),
                (Shape::Filler, _) => write!(f, "#[extern_stage] fn"),
                (Shape::Iterator, [item]) => write!(f, "impl Iterator<Item = {item}>"),
                (Shape::Named("str"), _) => write!(f, "&str"),
                (Shape::Named(name), _) => write!(f, "{name}"),
                _ => write!(f, "{shape:?}<{}>", listed(parts)),
            },
        }
    }
}

/// What is known of each unknown type.
#[derive(Default)]
pub struct Unifier {
    unknowns: Vec<Result<Ty, Class>>,
    /// In a schedule, every stage agrees with every other.
    pub erases_stages: bool,
    /// The parts of types visited so far. A few `let`s can make a type of any size.
    work: usize,
}

impl Unifier {
    const MOST_WORK: usize = 4_000_000;

    pub fn fresh(&mut self, class: Class) -> Ty {
        self.unknowns.push(Err(class));
        Ty::Unknown(self.unknowns.len() - 1)
    }

    /// Whether it has given up, after which every answer is of no use.
    pub fn is_exhausted(&self) -> bool {
        self.work > Self::MOST_WORK
    }

    /// The type with its outermost level filled in, as far as that is known.
    pub fn head(&mut self, ty: &Ty) -> Ty {
        let mut found = ty;
        while let Ty::Unknown(place) = found
            && let Ok(known) = &self.unknowns[*place]
        {
            found = known;
        }
        let mut found = found.clone();
        if let Ty::Made(Shape::Coordinates, count) = &found
            && let Ty::Count(count @ 0..=64) = self.head(&count[0])
        {
            found = Ty::tuple(vec![I32; count as usize]);
        }
        if let Ty::Unknown(place) = *ty
            && self.unknowns[place].is_ok()
        {
            self.unknowns[place] = Ok(found.clone());
        }
        found
    }

    pub fn class(&mut self, ty: &Ty) -> Option<Class> {
        match self.head(ty) {
            Ty::Unknown(place) => self.unknowns[place].as_ref().err().copied(),
            _ => None,
        }
    }

    /// Gives an unknown type its class's default, if it has one.
    pub fn settle(&mut self, ty: &Ty) -> bool {
        match self.class(ty) {
            Some(Class::Integer | Class::Parameter) => self.unify(ty, &I32),
            Some(Class::Float) => self.unify(ty, &Ty::Scalar(Scalar::F64)),
            _ => false,
        }
    }

    /// The type with every level filled in, by its default if need be.
    pub fn resolve(&mut self, ty: &Ty) -> Ty {
        self.substitute(ty, &mut |unifier, unknown| match unifier.settle(unknown) {
            true => unifier.head(unknown),
            false => Ty::named("_"),
        })
    }

    pub fn describe(&mut self, ty: &Ty) -> String {
        let mut name = |unifier: &mut Unifier, unknown: &Ty| match unifier.class(unknown) {
            Some(Class::Integer) => Ty::named("{integer}"),
            Some(Class::Float) => Ty::named("{float}"),
            _ => Ty::named("_"),
        };
        self.substitute(ty, &mut name).to_string()
    }

    fn substitute(&mut self, ty: &Ty, fill: &mut dyn FnMut(&mut Unifier, &Ty) -> Ty) -> Ty {
        self.work += 1;
        match self.head(ty) {
            _ if self.is_exhausted() => Ty::named("_"),
            unknown @ Ty::Unknown(_) => fill(self, &unknown),
            Ty::Made(shape, parts) => {
                Ty::made(shape, parts.iter().map(|part| self.substitute(part, fill)))
            }
            known => known,
        }
    }

    pub fn unify(&mut self, a: &Ty, b: &Ty) -> bool {
        self.work += 1;
        let (a, b) = (self.head(a), self.head(b));
        match (&a, &b) {
            _ if self.is_exhausted() => false,
            (Ty::Unknown(first), Ty::Unknown(second)) if first == second => true,
            (&Ty::Unknown(place), other) | (other, &Ty::Unknown(place)) => self.bind(place, other),
            (Ty::Made(Shape::AnyLength, _), _) | (_, Ty::Made(Shape::AnyLength, _)) => true,
            (Ty::Made(Shape::Coordinates, count), Ty::Made(Shape::Tuple, parts))
            | (Ty::Made(Shape::Tuple, parts), Ty::Made(Shape::Coordinates, count)) => {
                self.unify(&count[0], &Ty::Count(parts.len() as i128))
                    && parts.iter().all(|part| self.unify(part, &I32))
            }
            (Ty::Made(first, left), Ty::Made(second, right)) => {
                let callable = a.is_callable() && b.is_callable();
                let erased =
                    callable && (self.erases_stages || left.is_empty() || right.is_empty());
                let alike = (first == second || callable) && left.len() == right.len();
                erased || alike && left.iter().zip(&right[..]).all(|(a, b)| self.unify(a, b))
            }
            (Ty::Count(first), Ty::Count(second)) => first == second,
            _ => a.scalar().is_some() && a.scalar() == b.scalar(),
        }
    }

    fn bind(&mut self, place: usize, ty: &Ty) -> bool {
        let own = self.class(&Ty::Unknown(place)).unwrap_or(Class::Any);
        let fits = match (own, self.class(ty), ty) {
            (Class::Integer, Some(Class::Float), _) | (Class::Float, Some(Class::Integer), _) => {
                false
            }
            (Class::Any, Some(_), _) | (_, Some(Class::Integer | Class::Float), _) => true,
            (_, _, &Ty::Unknown(other)) => {
                self.unknowns[other] = Err(own);
                true
            }
            (Class::Integer, ..) => ty.scalar().is_some_and(Scalar::is_integer),
            (Class::Float, ..) => ty
                .scalar()
                .is_some_and(|scalar| scalar.is_float() || scalar.is_half()),
            _ => !self.occurs(place, ty),
        };
        if fits {
            self.unknowns[place] = Ok(ty.clone());
        }
        fits
    }

    fn occurs(&mut self, place: usize, ty: &Ty) -> bool {
        self.work += 1;
        let ty = self.head(ty);
        self.is_exhausted()
            || ty == Ty::Unknown(place)
            || ty.parts().iter().any(|part| self.occurs(place, part))
    }
}
