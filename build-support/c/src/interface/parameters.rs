//! A pipeline's arguments, as C sees them.

use halide_ir::{ExportedArgument, Expr, Role, Scalar};
use std::ops::Deref;

/// One argument of the compiled function.
pub struct Parameter<'a>(pub &'a ExportedArgument);

impl Deref for Parameter<'_> {
    type Target = ExportedArgument;

    fn deref(&self) -> &ExportedArgument {
        self.0
    }
}

impl Parameter<'_> {
    /// The dimensions of a buffer, whose arrays count as one more.
    pub fn rank(&self) -> Option<usize> {
        match self.role {
            Role::Buffer { dimensions, .. } => Some(dimensions + usize::from(self.length > 0)),
            Role::Scalar { .. } | Role::List => None,
        }
    }

    pub fn is_list(&self) -> bool {
        self.role == Role::List
    }

    /// The names of its parameters in C, where each scalar of an array is passed on its own.
    pub fn names(&self) -> Vec<String> {
        match (&self.role, self.length) {
            (Role::Scalar { .. }, length @ 1..) => (0..length)
                .map(|place| format!("{}_{place}", self.name))
                .collect(),
            _ => vec![self.name.to_owned()],
        }
    }

    /// The half floats are passed as their bits.
    pub fn scalar_type(&self) -> String {
        match self.scalar {
            Scalar::Bool => "bool".to_owned(),
            Scalar::F32 => "float".to_owned(),
            Scalar::F64 => "double".to_owned(),
            scalar => format!(
                "{}int{}_t",
                if scalar.is_signed() { "" } else { "u" },
                scalar.bits()
            ),
        }
    }

    /// The initialiser of its `halide_type_t`.
    pub fn halide_type(&self) -> String {
        halide_type(self.scalar)
    }
}

pub fn halide_type(scalar: Scalar) -> String {
    let code = match scalar {
        Scalar::BF16 => "bfloat",
        Scalar::F16 | Scalar::F32 | Scalar::F64 => "float",
        scalar if scalar.is_signed() => "int",
        _ => "uint",
    };
    format!("{{halide_type_{code}, {}, 1}}", scalar.bits())
}

/// A constant as the first bytes of a little-endian `u64`.
pub fn bits(constant: Expr) -> u64 {
    match (constant.scalar(), constant.as_float()) {
        (Scalar::F32, Some(value)) => (value as f32).to_bits().into(),
        (_, Some(value)) => value.to_bits(),
        _ => constant.as_int().unwrap_or_default() as u64,
    }
}

/// A comment of C that nothing in the text can end.
pub fn comment(text: &str) -> String {
    let plain = text.replace(
        |letter: char| !letter.is_alphanumeric() && !" _,.:[];".contains(letter),
        "_",
    );
    format!("/* {plain} */")
}
