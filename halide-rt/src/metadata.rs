//! What a pipeline says about itself.

use crate::ScalarType;

/// The description of a pipeline: `blur::METADATA`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Metadata {
    /// The name of the function.
    pub name: &'static str,
    /// The parameters in order, and then what the pipeline returns.
    pub arguments: &'static [ArgumentMetadata],
    /// The names of the named schedules.
    pub schedules: &'static [&'static str],
}

/// One argument of a pipeline's compiled code.
///
/// A struct, a tuple, an enum or an `Option` has one for each of its *parts*: see
/// [`ArgumentMetadata::name`]. A `usize` is a `u64`, and a `char` a `u32`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ArgumentMetadata {
    /// The parameter's name, or for a returned output its stage's. A part adds the way to it, as in
    /// `settings.shift.0`, `floor.is_some`, `floor.value`, and `blend.Mix.weight` for a variant's field.
    pub name: &'static str,
    /// How it is passed.
    pub kind: ArgumentKind,
    /// The type of each component.
    pub scalar: ScalarType,
    /// The scalars in one element: 4 for `[u8; 4]`.
    pub components: usize,
    /// A buffer's dimensions, and 0 for a scalar.
    pub dimensions: usize,
    /// The least value that `#[range]` allows.
    pub min: Option<ScalarValue>,
    /// The greatest value that `#[range]` allows.
    pub max: Option<ScalarValue>,
    /// The value of `#[default]`, one for each component.
    pub default: Option<&'static [ScalarValue]>,
    /// For an output that is no `Out`: what kind of result it is a part of.
    pub result: Option<ResultKind>,
    /// For an enum, whose first part is its discriminant: each variant's name and discriminant.
    pub variants: &'static [(&'static str, i64)],
}

/// What a pipeline returns besides `Out`s.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ResultKind {
    /// A value, whose outputs have no dimensions.
    Value,
    /// A `Vec`, whose outputs have one.
    List,
}

/// How an argument is passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ArgumentKind {
    /// An element by value, which may be a part of a parameter.
    Scalar,
    /// `In<T, N>`
    Input,
    /// `Out<T, N>`, or a part of a returned value or list: see [`ArgumentMetadata::result`].
    Output,
    /// `InOut<T, N>`
    InOut,
}

/// A constant of any scalar type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ScalarValue {
    /// A `bool`.
    Bool(bool),
    /// Any integer.
    Int(i128),
    /// Any float.
    Float(f64),
}

impl Metadata {
    /// The argument with this name.
    pub fn argument(&self, name: &str) -> Option<&'static ArgumentMetadata> {
        self.arguments.iter().find(|argument| argument.name == name)
    }
}
