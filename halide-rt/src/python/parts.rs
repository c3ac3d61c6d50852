//! The memory of the scalars that a call passes and gets back, and their forms in Python.

use super::class_name;
use crate::{ArgumentKind, ArgumentMetadata, ResultKind, ScalarType, ScalarValue, bf16, f16};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyOverflowError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use std::fmt::Display;

/// One argument of the compiled function.
#[derive(Clone, Copy)]
pub struct Part {
    pub position: usize,
    pub metadata: &'static ArgumentMetadata,
    /// Where it starts in [`Parts`], in words, if it is kept there.
    offset: usize,
}

impl Part {
    pub fn all(arguments: &'static [ArgumentMetadata]) -> Vec<Part> {
        let mut offset = 0;
        let parts = arguments.iter().enumerate().map(|(position, metadata)| {
            let part = Part {
                position,
                metadata,
                offset,
            };
            offset += part.words();
            part
        });
        parts.collect()
    }

    /// The size of one element.
    pub fn bytes(self) -> usize {
        self.metadata.scalar.bytes() * self.metadata.components
    }

    fn words(self) -> usize {
        let ArgumentMetadata { kind, result, .. } = self.metadata;
        let is_kept = *kind == ArgumentKind::Scalar || *result == Some(ResultKind::Value);
        usize::from(is_kept) * self.bytes().div_ceil(size_of::<u64>())
    }
}

/// Every part of the parameters and results that are values. Each is aligned for any scalar.
#[derive(Clone)]
pub struct Parts(Vec<u64>);

impl Parts {
    /// Each has its `#[default]`, or else is zero.
    pub fn defaults(all: &[Part]) -> Parts {
        let mut parts = Parts(vec![0; all.iter().map(|part| part.words()).sum()]);
        for part in all {
            for (component, value) in part.metadata.default.into_iter().flatten().enumerate() {
                parts.set(*part, component, *value);
            }
        }
        parts
    }

    pub fn get(&self, part: Part) -> &[u8] {
        let words = &self.0[part.offset..][..part.words()];
        // SAFETY: Any word is valid as bytes.
        &unsafe { words.align_to::<u8>() }.1[..part.bytes()]
    }

    /// An integer must be in the range of the part's type.
    pub fn set(&mut self, part: Part, component: usize, value: ScalarValue) {
        let scalar = part.metadata.scalar;
        let bits = match (value, scalar) {
            (ScalarValue::Bool(value), _) => value.into(),
            (ScalarValue::Int(value), _) => value as u64,
            (ScalarValue::Float(value), ScalarType::F16) => f16::from_f64(value).to_bits().into(),
            (ScalarValue::Float(value), ScalarType::BF16) => bf16::from_f64(value).to_bits().into(),
            (ScalarValue::Float(value), ScalarType::F32) => (value as f32).to_bits().into(),
            (ScalarValue::Float(value), _) => value.to_bits(),
        };
        let words = &mut self.0[part.offset..][..part.words()];
        // SAFETY: Any word is valid as bytes, and any bytes as a word.
        let bytes = unsafe { words.align_to_mut::<u8>() }.1;
        let bytes = &mut bytes[component * scalar.bytes()..][..scalar.bytes()];
        bytes.copy_from_slice(&bits.to_le_bytes()[..scalar.bytes()]);
        if cfg!(target_endian = "big") {
            bytes.reverse();
        }
    }

    /// Gives each part's address. They all stay valid for as long as it is borrowed.
    pub fn addresses(&mut self) -> impl Fn(Part) -> *mut u8 + '_ {
        let start = self.0.as_mut_ptr();
        move |part| start.wrapping_add(part.offset).cast()
    }
}

/// The name of a scalar's type in NumPy, PyTorch and CuPy.
pub fn dtype_name(scalar: ScalarType) -> &'static str {
    match scalar {
        ScalarType::Bool => "bool",
        ScalarType::I8 => "int8",
        ScalarType::I16 => "int16",
        ScalarType::I32 => "int32",
        ScalarType::I64 => "int64",
        ScalarType::U8 => "uint8",
        ScalarType::U16 => "uint16",
        ScalarType::U32 => "uint32",
        ScalarType::U64 => "uint64",
        ScalarType::F16 => "float16",
        ScalarType::BF16 => "bfloat16",
        ScalarType::F32 => "float32",
        ScalarType::F64 => "float64",
    }
}

pub const SCALARS: [ScalarType; 13] = {
    use ScalarType::*;
    [
        Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64,
    ]
};

/// The class of Python's that a scalar becomes.
pub fn python_class(scalar: ScalarType) -> &'static str {
    match scalar {
        ScalarType::Bool => "bool",
        ScalarType::F16 | ScalarType::BF16 | ScalarType::F32 | ScalarType::F64 => "float",
        _ => "int",
    }
}

fn is_signed_integer(scalar: ScalarType) -> bool {
    use ScalarType::*;
    matches!(scalar, I8 | I16 | I32 | I64)
}

/// Reads a number of Python's or NumPy's. A float is never cut to an integer.
pub fn scalar_from_python(
    object: &Bound<PyAny>,
    scalar: ScalarType,
    name: &dyn Display,
) -> PyResult<ScalarValue> {
    let class = python_class(scalar);
    let bits = 8 * scalar.bytes();
    let least = match is_signed_integer(scalar) {
        true => -(1i128 << (bits - 1)),
        false => 0,
    };
    let most = least + (1 << bits) - 1;
    let out_of_range = || match class {
        "int" => PyValueError::new_err(format!(
            "`{name}` must be from {least} to {most}, but is {object}"
        )),
        _ => PyValueError::new_err(format!("`{name}` is too large for a float")),
    };
    let value = match class {
        "bool" => object.extract().map(ScalarValue::Bool),
        "float" => object.extract().map(ScalarValue::Float),
        _ if least < 0 => (object.extract::<i64>()).map(|value| ScalarValue::Int(value.into())),
        _ => (object.extract::<u64>()).map(|value| ScalarValue::Int(value.into())),
    };
    match value {
        Ok(ScalarValue::Int(value)) if !(least..=most).contains(&value) => Err(out_of_range()),
        Ok(value) => Ok(value),
        Err(error) if error.is_instance_of::<PyOverflowError>(object.py()) => Err(out_of_range()),
        Err(_) => Err(PyTypeError::new_err(format!(
            "`{name}` must be of type {class}, but is of type {}",
            class_name(object)
        ))),
    }
}

/// `bytes` are those of one scalar.
pub fn read_scalar(bytes: &[u8], scalar: ScalarType) -> ScalarValue {
    let mut little = [0; 8];
    little[..bytes.len()].copy_from_slice(bytes);
    if cfg!(target_endian = "big") {
        little[..bytes.len()].reverse();
    }
    let bits = u64::from_le_bytes(little);
    let spare_bits = 64 - 8 * bytes.len();
    match scalar {
        ScalarType::Bool => ScalarValue::Bool(bits != 0),
        ScalarType::F16 => ScalarValue::Float(f16::from_bits(bits as u16).into()),
        ScalarType::BF16 => ScalarValue::Float(bf16::from_bits(bits as u16).into()),
        ScalarType::F32 => ScalarValue::Float(f32::from_bits(bits as u32).into()),
        ScalarType::F64 => ScalarValue::Float(f64::from_bits(bits)),
        _ if is_signed_integer(scalar) => {
            ScalarValue::Int((((bits << spare_bits) as i64) >> spare_bits).into())
        }
        _ => ScalarValue::Int(bits.into()),
    }
}

pub fn scalar_to_python(py: Python<'_>, value: ScalarValue) -> PyResult<Bound<'_, PyAny>> {
    match value {
        ScalarValue::Bool(value) => value.into_bound_py_any(py),
        ScalarValue::Float(value) => value.into_bound_py_any(py),
        ScalarValue::Int(value @ ..0) => (value as i64).into_bound_py_any(py),
        ScalarValue::Int(value) => (value as u64).into_bound_py_any(py),
    }
}
