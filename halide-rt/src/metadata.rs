//! What a pipeline says about itself.

use crate::ScalarType;

/// The description of a pipeline: `blur::METADATA`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Metadata {
    /// The name of the function.
    pub name: &'static str,
    /// The arguments of the generated function, in order.
    pub arguments: &'static [ArgumentMetadata],
    /// The names of the named schedules.
    pub schedules: &'static [&'static str],
}

/// One argument of a pipeline.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ArgumentMetadata {
    /// The parameter's name, or for a returned output its stage's.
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
}

/// How an argument is passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ArgumentKind {
    /// A scalar or a small array, by value.
    Scalar,
    /// `In<T, N>`
    Input,
    /// `Out<T, N>`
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
