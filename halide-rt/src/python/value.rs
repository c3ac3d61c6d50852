//! Values between Python's objects and the parts that compiled code takes and gives.
//!
//! With `struct Look { curve: Curve, offset: Option<f32> }`, the object
//! `Look(Curve.Power(2.2), None)` sets `look.curve` to `Power`'s discriminant, `look.curve.Power.0`
//! to 2.2 and `look.offset.is_some` to `false`. The other parts are not read.

use super::description::{Constructor, Form};
use super::parts::{self, Part, Parts};
use super::{alternatives, class_name};
use crate::ScalarValue;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyRuntimeError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};
use std::fmt::Display;

/// No element is arrays within arrays deeper than this. It ends the walk of a list that holds itself.
const MOST_NESTING: usize = 16;

/// A [`Form`] that is no buffer, with its parts and its classes.
pub enum Value {
    Element(Part),
    Char(Part),
    Tuple(Vec<Value>),
    Option(Part, Box<Value>),
    Struct(Record),
    Enum {
        discriminant: Part,
        class_name: String,
        variants: Vec<(Record, i64)>,
    },
}

/// A struct, or a variant of an enum.
pub struct Record {
    /// A struct's is its class's, and a variant's is as in Rust.
    name: String,
    /// A dataclass, or for an enum with no data a member of an `Enum`.
    object: Py<PyAny>,
    is_member: bool,
    fields: Vec<Field>,
}

struct Field {
    name: Py<PyString>,
    value: Value,
}

impl Value {
    /// Takes its parts from `parts`, and its classes from the module's `Interface`.
    pub fn new(
        form: &Form,
        parts: &mut dyn Iterator<Item = Part>,
        interface: &Bound<PyAny>,
    ) -> PyResult<Value> {
        let mut own_part = || parts.next().expect("the metadata has each part");
        Ok(match form {
            Form::Buffer { .. } | Form::List(_) => unreachable!("no value holds one"),
            Form::Element => Value::Element(own_part()),
            Form::Char => Value::Char(own_part()),
            Form::Tuple(members) => {
                let members = members.iter().map(|it| Value::new(it, parts, interface));
                Value::Tuple(members.collect::<PyResult<_>>()?)
            }
            Form::Option(content) => {
                Value::Option(own_part(), Box::new(Value::new(content, parts, interface)?))
            }
            Form::Struct(own) => {
                let fields = Field::all(own, parts, interface)?;
                let class = interface.call_method1("struct", (own.name, annotated(&fields)))?;
                Value::Struct(Record {
                    name: class.getattr("__name__")?.extract()?,
                    object: class.unbind(),
                    is_member: false,
                    fields,
                })
            }
            Form::Enum(name, variants) => {
                Value::enumeration(own_part(), name, variants, parts, interface)?
            }
        })
    }

    fn enumeration(
        discriminant: Part,
        name: &str,
        variants: &[(Constructor, i64)],
        parts: &mut dyn Iterator<Item = Part>,
        interface: &Bound<PyAny>,
    ) -> PyResult<Value> {
        let fields = variants.iter();
        let fields = fields.map(|(variant, _)| Field::all(variant, parts, interface));
        let fields = fields.collect::<PyResult<Vec<_>>>()?;
        let is_member = fields.iter().all(Vec::is_empty);
        let declared = variants.iter().zip(&fields);
        let declared = declared.map(|((it, number), fields)| (it.name, number, annotated(fields)));
        let made = interface.call_method1("enumeration", (name, Vec::from_iter(declared)))?;
        let (class_name, objects): (String, Vec<Py<PyAny>>) = made.extract()?;
        let variants = variants.iter().zip(objects).zip(fields);
        let variants = variants.map(|(((variant, number), object), fields)| {
            let record = Record {
                name: variant.name.to_owned(),
                object,
                is_member,
                fields,
            };
            (record, *number)
        });
        Ok(Value::Enum {
            discriminant,
            class_name,
            variants: variants.collect(),
        })
    }

    /// `None` for a value such as `()`.
    pub fn first_part(&self) -> Option<Part> {
        match self {
            Value::Element(part) | Value::Char(part) | Value::Option(part, _) => Some(*part),
            Value::Enum { discriminant, .. } => Some(*discriminant),
            Value::Tuple(members) => members.iter().find_map(Value::first_part),
            Value::Struct(record) => record.fields.iter().find_map(|it| it.value.first_part()),
        }
    }

    /// The type of what [`Self::put_together`] gives, as a stub writes it.
    pub fn annotation(&self) -> String {
        match self {
            Value::Element(part) => match parts::python_class(part.metadata.scalar) {
                class if part.metadata.components == 1 => class.to_owned(),
                class => format!("tuple[{class}, ...]"),
            },
            Value::Char(_) => "str".to_owned(),
            Value::Tuple(members) => tuple_annotation(members.iter().map(Value::annotation)),
            Value::Option(_, content) => format!("{} | None", content.annotation()),
            Value::Struct(record) => record.name.clone(),
            Value::Enum { class_name, .. } => class_name.clone(),
        }
    }

    /// The type of what [`Self::take_apart`] accepts.
    pub fn parameter_annotation(&self) -> String {
        let own = self.annotation();
        match self {
            Value::Element(part) if part.metadata.components > 1 => {
                format!("_Numbers[{}]", parts::python_class(part.metadata.scalar))
            }
            Value::Element(_) | Value::Char(_) => own,
            Value::Tuple(members) => {
                tuple_annotation(members.iter().map(Value::parameter_annotation))
            }
            Value::Option(_, content) => format!("{} | None", content.parameter_annotation()),
            Value::Struct(_) => format!("{own} | _Fields"),
            Value::Enum { variants, .. } => {
                let plain = variants.iter().filter(|(it, _)| it.fields.is_empty());
                let names = Vec::from_iter(plain.map(|(it, _)| format!("\"{}\"", it.name)));
                match names.is_empty() {
                    true => own,
                    false => format!("{own} | _typing.Literal[{}]", names.join(", ")),
                }
            }
        }
    }

    /// `name` is the way to the object, for messages.
    pub fn take_apart(
        &self,
        object: &Bound<PyAny>,
        name: &dyn Display,
        parts: &mut Parts,
    ) -> PyResult<()> {
        match self {
            Value::Element(part) => take_element(object, *part, name, parts),
            Value::Char(part) => {
                let wrong = |_| wrong_type(name, "a str of one character", object);
                let code = u32::from(object.extract::<char>().map_err(wrong)?);
                parts.set(*part, 0, ScalarValue::Int(code.into()));
                Ok(())
            }
            Value::Tuple(members) => {
                let items = items(object, members.len(), name)?;
                for (place, (member, item)) in members.iter().zip(items).enumerate() {
                    member.take_apart(&item, &format_args!("{name}[{place}]"), parts)?;
                }
                Ok(())
            }
            Value::Option(is_some, content) => {
                parts.set(*is_some, 0, ScalarValue::Bool(!object.is_none()));
                match object.is_none() {
                    true => Ok(()),
                    false => content.take_apart(object, name, parts),
                }
            }
            Value::Struct(record) => record.take_apart(object, name, parts),
            Value::Enum {
                discriminant,
                class_name,
                variants,
            } => {
                let Some((variant, number)) = variants.iter().find(|(it, _)| it.is(object)) else {
                    return Err(no_such_variant(object, name, class_name, variants));
                };
                parts.set(*discriminant, 0, ScalarValue::Int((*number).into()));
                variant.take_fields(|field| object.getattr(field), name, parts)
            }
        }
    }

    /// `bytes` gives those of one element of a part.
    pub fn put_together<'py, 'a>(
        &self,
        py: Python<'py>,
        bytes: &dyn Fn(Part) -> &'a [u8],
    ) -> PyResult<Bound<'py, PyAny>> {
        let scalar = |part: &Part| parts::read_scalar(bytes(*part), part.metadata.scalar);
        let impossible = || PyRuntimeError::new_err("a result is no value of its type");
        match self {
            Value::Element(part) if part.metadata.components == 1 => {
                parts::scalar_to_python(py, scalar(part))
            }
            Value::Element(part) => {
                let ty = part.metadata.scalar;
                let scalars = bytes(*part).chunks(ty.bytes());
                let scalars = scalars.map(|bytes| parts::read_scalar(bytes, ty));
                tuple(py, scalars.map(|it| parts::scalar_to_python(py, it))).map(Bound::into_any)
            }
            Value::Char(part) => match scalar(part) {
                ScalarValue::Int(code) => char::from_u32(code as u32).into_bound_py_any(py),
                _ => Err(impossible()),
            },
            Value::Tuple(members) => {
                tuple(py, members.iter().map(|it| it.put_together(py, bytes))).map(Bound::into_any)
            }
            Value::Option(is_some, content) => match scalar(is_some) {
                ScalarValue::Bool(true) => content.put_together(py, bytes),
                _ => Ok(py.None().into_bound(py)),
            },
            Value::Struct(record) => record.put_together(py, bytes),
            Value::Enum {
                discriminant,
                variants,
                ..
            } => {
                let is_it = |number: i64| ScalarValue::Int(number.into()) == scalar(discriminant);
                let found = variants.iter().find(|(_, number)| is_it(*number));
                found.ok_or_else(impossible)?.0.put_together(py, bytes)
            }
        }
    }
}

impl Record {
    /// Whether an object is this variant. One with no fields may be given by its name.
    fn is(&self, object: &Bound<PyAny>) -> bool {
        match object.cast::<PyString>() {
            Ok(text) => self.fields.is_empty() && text == self.name.as_str(),
            Err(_) => object.is(&self.object) && self.fields.is_empty() || self.is_class_of(object),
        }
    }

    fn is_class_of(&self, object: &Bound<PyAny>) -> bool {
        let class = self.object.bind(object.py());
        !self.is_member && matches!(object.is_instance(class), Ok(true))
    }

    /// A struct is an instance of its class, or a `dict` of its fields.
    fn take_apart(
        &self,
        object: &Bound<PyAny>,
        name: &dyn Display,
        parts: &mut Parts,
    ) -> PyResult<()> {
        if self.is_class_of(object) {
            return self.take_fields(|field| object.getattr(field), name, parts);
        }
        let Ok(dict) = object.cast::<PyDict>() else {
            let expected = format!("a {} or a dict of its fields", self.name);
            return Err(wrong_type(name, &expected, object));
        };
        let has = |field: &Field| matches!(dict.contains(&field.name), Ok(true));
        if dict.len() != self.fields.len() || !self.fields.iter().all(has) {
            let names = Vec::from_iter(self.fields.iter().map(|field| format!("'{}'", field.name)));
            return Err(PyTypeError::new_err(format!(
                "`{name}` must have the keys [{}], but has {}",
                names.join(", "),
                dict.keys()
            )));
        }
        self.take_fields(|field| object.get_item(field), name, parts)
    }

    fn take_fields<'py>(
        &self,
        get: impl Fn(&Py<PyString>) -> PyResult<Bound<'py, PyAny>>,
        name: &dyn Display,
        parts: &mut Parts,
    ) -> PyResult<()> {
        self.fields.iter().try_for_each(|field| {
            let name = format_args!("{name}.{}", field.name);
            field.value.take_apart(&get(&field.name)?, &name, parts)
        })
    }

    fn put_together<'py, 'a>(
        &self,
        py: Python<'py>,
        bytes: &dyn Fn(Part) -> &'a [u8],
    ) -> PyResult<Bound<'py, PyAny>> {
        let object = self.object.bind(py);
        if self.is_member {
            return Ok(object.clone());
        }
        let fields = self.fields.iter();
        object.call1(tuple(
            py,
            fields.map(|it| it.value.put_together(py, bytes)),
        )?)
    }
}

impl Field {
    fn all(
        constructor: &Constructor,
        parts: &mut dyn Iterator<Item = Part>,
        interface: &Bound<PyAny>,
    ) -> PyResult<Vec<Field>> {
        let names = Vec::from_iter(constructor.fields.iter().map(|(name, _)| *name));
        let names: Vec<Py<PyString>> = interface.call_method1("names", (names,))?.extract()?;
        let fields = constructor.fields.iter().zip(names);
        let field = |((_, form), name): (&(&str, Form), _)| {
            let value = Value::new(form, parts, interface)?;
            Ok(Field { name, value })
        };
        fields.map(field).collect()
    }
}

fn annotated(fields: &[Field]) -> Vec<(&Py<PyString>, String)> {
    let fields = fields.iter();
    fields.map(|it| (&it.name, it.value.annotation())).collect()
}

fn tuple_annotation(members: impl Iterator<Item = String>) -> String {
    match Vec::from_iter(members).join(", ").as_str() {
        "" => "tuple[()]".to_owned(),
        members => format!("tuple[{members}]"),
    }
}

pub fn tuple<'py>(
    py: Python<'py>,
    items: impl Iterator<Item = PyResult<Bound<'py, PyAny>>>,
) -> PyResult<Bound<'py, PyTuple>> {
    PyTuple::new(py, items.collect::<PyResult<Vec<_>>>()?)
}

/// The length of a tuple, a list, an array or the like.
fn sequence_length(object: &Bound<PyAny>) -> Option<usize> {
    // SAFETY: The object is live, and this thread is attached.
    let is_sequence = unsafe { pyo3::ffi::PySequence_Check(object.as_ptr()) } != 0;
    (is_sequence && !object.is_instance_of::<PyString>()).then(|| object.len().ok())?
}

fn items<'py>(
    object: &Bound<'py, PyAny>,
    count: usize,
    name: &dyn Display,
) -> PyResult<Vec<Bound<'py, PyAny>>> {
    match sequence_length(object) {
        None => Err(wrong_type(name, &format!("a sequence of {count}"), object)),
        Some(length) if length != count => Err(PyValueError::new_err(format!(
            "`{name}` must have {count} items, but has {length}"
        ))),
        Some(_) => (0..count).map(|place| object.get_item(place)).collect(),
    }
}

/// An element of several scalars is a sequence, which may be nested: `[[f32; 3]; 2]` takes two
/// rows of three, or six numbers.
fn take_element(
    object: &Bound<PyAny>,
    part: Part,
    name: &dyn Display,
    parts: &mut Parts,
) -> PyResult<()> {
    let (scalar, count) = (part.metadata.scalar, part.metadata.components);
    if count == 1 && sequence_length(object) != Some(1) {
        parts.set(part, 0, parts::scalar_from_python(object, scalar, name)?);
        return Ok(());
    }
    let mut level = vec![object.clone()];
    for _ in 0..MOST_NESTING {
        let Some(length) = level.first().and_then(sequence_length) else {
            break;
        };
        if level.len().saturating_mul(length) > count {
            let text = format!("`{name}` must have {count} numbers, but has more");
            return Err(PyValueError::new_err(text));
        }
        let rows = level.iter().map(|row| items(row, length, name));
        level = rows.collect::<PyResult<Vec<_>>>()?.concat();
    }
    if level.len() != count {
        let text = format!(
            "`{name}` must have {count} numbers, but has {}",
            level.len()
        );
        return Err(PyValueError::new_err(text));
    }
    for (component, item) in level.iter().enumerate() {
        let name = format_args!("{name}[{component}]");
        let value = parts::scalar_from_python(item, scalar, &name)?;
        parts.set(part, component, value);
    }
    Ok(())
}

fn wrong_type(name: &dyn Display, expected: &str, object: &Bound<PyAny>) -> PyErr {
    let class = class_name(object);
    PyTypeError::new_err(format!(
        "`{name}` must be {expected}, but is of type {class}"
    ))
}

fn no_such_variant(
    object: &Bound<PyAny>,
    name: &dyn Display,
    class: &str,
    variants: &[(Record, i64)],
) -> PyErr {
    let expected = variants.iter().map(|(it, _)| match it.fields.is_empty() {
        true => format!("'{}'", it.name),
        false => format!("{class}.{}(...)", it.name),
    });
    let expected = format!("a {class}: {}", alternatives(expected));
    match object.is_instance_of::<PyString>() {
        true => PyValueError::new_err(format!("`{name}` must be {expected}, but is {object:?}")),
        false => wrong_type(name, &expected, object),
    }
}
