//! One instance of a pipeline, and the choice of the one that suits a call.

use super::alternatives;
use super::array::{Array, scalar_of_numpy};
use super::description::{Compiled, Form};
use super::parts::{Part, Parts, dtype_name};
use super::shapes::shape_text;
use super::signature::Arguments;
use super::value::Value;
use crate::ArgumentKind;
use numpy::PyArrayDescr;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyInt, PyString};

pub struct Instance {
    pub compiled: &'static Compiled,
    /// Every argument of the compiled function.
    pub parts: Vec<Part>,
    pub defaults: Parts,
    pub parameters: Vec<Parameter>,
    pub results: Vec<Returned>,
    /// Each `In` and `InOut`, and then each `Out`.
    pub slots: Vec<Slot>,
}

pub enum Parameter {
    Buffer(Slot),
    Value { value: Value, has_default: bool },
}

pub enum Returned {
    Grid(Slot),
    List(Value),
    Value(Value),
}

/// A buffer argument. As an array, its dimensions are in reverse, and its components come last.
#[derive(Clone, Copy)]
pub struct Slot {
    pub part: Part,
    holds_arrays: bool,
}

impl Slot {
    pub fn rank(self) -> usize {
        self.part.metadata.dimensions
    }

    pub fn is_written(self) -> bool {
        self.part.metadata.kind != ArgumentKind::Input
    }

    pub fn is_output(self) -> bool {
        self.part.metadata.kind == ArgumentKind::Output
    }

    /// The length of the axis after its dimensions. An array of `[T; 1]` may have it or not.
    pub fn channels(self) -> Option<usize> {
        let components = self.part.metadata.components;
        (components > 1 || self.holds_arrays).then_some(components)
    }

    fn has_dtype_of(self, array: &Array) -> bool {
        array.scalar == Some(self.part.metadata.scalar)
    }

    fn has_axes_of(self, array: &Array) -> bool {
        match array.axes.get(self.rank()..) {
            Some([]) => self.part.metadata.components == 1,
            Some([last]) => self.channels() == Some(last.length),
            _ => false,
        }
    }

    /// Such as `(*, *, 3)`.
    pub fn shape_pattern(self) -> String {
        let any = (0..self.rank()).map(|_| "*".to_owned());
        shape_text(any.chain(self.channels().map(|length| length.to_string())))
    }
}

impl Instance {
    pub fn new(compiled: &'static Compiled, interface: &Bound<PyAny>) -> PyResult<Instance> {
        let parts = Part::all(compiled.metadata.arguments);
        let mut left = parts.iter().copied();
        let mut slots = Vec::new();
        let mut add_slot = |part: Option<Part>, holds_arrays: bool| {
            let part = part.expect("the metadata has each buffer");
            slots.push(Slot { part, holds_arrays });
            Slot { part, holds_arrays }
        };
        let mut parameters = Vec::new();
        for form in compiled.parameters {
            parameters.push(match form {
                Form::Buffer { holds_arrays } => {
                    Parameter::Buffer(add_slot(left.next(), *holds_arrays))
                }
                _ => {
                    let value = Value::new(form, &mut left, interface)?;
                    let default = value.first_part().and_then(|part| part.metadata.default);
                    let has_default = default.is_some();
                    Parameter::Value { value, has_default }
                }
            });
        }
        let mut results = Vec::new();
        for form in compiled.results {
            results.push(match form {
                Form::Buffer { holds_arrays } => {
                    Returned::Grid(add_slot(left.next(), *holds_arrays))
                }
                Form::List(item) => Returned::List(Value::new(item, &mut left, interface)?),
                _ => Returned::Value(Value::new(form, &mut left, interface)?),
            });
        }
        assert_eq!(left.len(), 0, "the forms take up every argument");
        Ok(Instance {
            compiled,
            defaults: Parts::defaults(&parts),
            parts,
            parameters,
            results,
            slots,
        })
    }

    /// The one instance that suits a call. `arrays` has a place for each slot.
    pub fn choose<'a>(
        all: &'a [Instance],
        generics: &[String],
        arguments: &Arguments,
        arrays: &[Option<Array>],
    ) -> PyResult<&'a Instance> {
        let mut left = Vec::from_iter(all);
        for (place, given) in arguments.generics() {
            let text = generic_text(given)?;
            let own = |instance: &Instance| instance.compiled.generics[place];
            narrow(&mut left, |it| own(it) == text).map_err(|left| {
                let expected = alternatives(left.iter().map(|it| own(it).to_owned()));
                let name = &generics[place];
                PyValueError::new_err(format!("`{name}` must be {expected}, but is {given:?}"))
            })?;
        }
        for (place, array) in arrays.iter().enumerate() {
            let Some(array) = array else { continue };
            narrow(&mut left, |it| it.slots[place].has_dtype_of(array)).map_err(|left| {
                let scalars = left.iter().map(|it| it.slots[place].part.metadata.scalar);
                PyTypeError::new_err(format!(
                    "`{}` must have the dtype {}, but has {}",
                    array.name,
                    alternatives(scalars.map(|scalar| dtype_name(scalar).to_owned())),
                    array.dtype_text()
                ))
            })?;
            narrow(&mut left, |it| it.slots[place].has_axes_of(array)).map_err(|left| {
                PyValueError::new_err(format!(
                    "`{}` must have the shape {}, but has {}",
                    array.name,
                    alternatives(left.iter().map(|it| it.slots[place].shape_pattern())),
                    shape_text(array.shape())
                ))
            })?;
        }
        let first = left[0].compiled.generics;
        let differs = |&place: &usize| {
            left.iter()
                .any(|it| it.compiled.generics[place] != first[place])
        };
        match (0..first.len()).find(differs) {
            None => Ok(left[0]),
            Some(place) => Err(PyTypeError::new_err(format!(
                "the arrays do not decide `{0}`: pass `{0}=`, with {1}",
                generics[place],
                alternatives(left.iter().map(|it| it.compiled.generics[place].to_owned()))
            ))),
        }
    }

    /// The defaults, with the values that a call passed in their place.
    pub fn take_values(&self, names: &[String], arguments: &Arguments) -> PyResult<Parts> {
        let mut parts = self.defaults.clone();
        let given = self.parameters.iter().zip(arguments.parameters());
        for ((parameter, given), name) in given.zip(names) {
            if let (Parameter::Value { value, .. }, Some(given)) = (parameter, given) {
                value.take_apart(given, name, &mut parts)?;
            }
        }
        Ok(parts)
    }

    /// The place of the schedule with this name. With no name it is the unnamed one, or for CUDA
    /// arrays the first that runs on a GPU.
    pub fn schedule(&self, name: Option<&Bound<PyAny>>, cuda: Option<&Array>) -> PyResult<usize> {
        let Compiled {
            metadata,
            schedules,
            ..
        } = self.compiled;
        let named = name.map(|name| {
            let is_it = |known: &&str| name.cast::<PyString>().is_ok_and(|name| name == *known);
            let place = metadata.schedules.iter().position(is_it).ok_or_else(|| {
                let known = metadata.schedules.iter().map(|name| format!("'{name}'"));
                let known = alternatives(known.chain(["None".to_owned()]));
                PyValueError::new_err(format!("`schedule` must be {known}, but is {name:?}"))
            });
            place.map(|place| place + 1)
        });
        let named = named.transpose()?;
        let Some(array) = cuda else {
            return Ok(named.unwrap_or(0));
        };
        let suits =
            |&place: &usize| schedules[place].has_kernels && named.is_none_or(|it| it == place);
        (0..schedules.len()).find(suits).ok_or_else(|| {
            let reason = match name {
                Some(name) => format!("the schedule {name:?} is not for a GPU"),
                None => format!("{} has no schedule for a GPU", metadata.name),
            };
            PyTypeError::new_err(format!(
                "`{}` must be on the host, as {reason}, but is on a CUDA device",
                array.name
            ))
        })
    }
}

/// Keeps the instances that pass a test. If none does they all stay, and are the error.
fn narrow<'a, 'b>(
    left: &'b mut Vec<&'a Instance>,
    test: impl Fn(&Instance) -> bool,
) -> Result<(), &'b [&'a Instance]> {
    if !left.iter().any(|instance| test(instance)) {
        return Err(left);
    }
    left.retain(|instance| test(instance));
    Ok(())
}

/// A generic argument as Rust writes it. A scalar type may also be given as a dtype.
fn generic_text(given: &Bound<PyAny>) -> PyResult<String> {
    if given.is_instance_of::<PyBool>() {
        return Ok(given.is_truthy()?.to_string());
    }
    if let Ok(text) = given.cast::<PyString>() {
        // To NumPy, "u8" and "i8" have 8 bytes. So only a dtype's full name is taken for one.
        let scalar = super::parts::SCALARS
            .into_iter()
            .find(|&it| text == dtype_name(it));
        return Ok(scalar.map_or_else(|| text.to_string().replace(' ', ""), |it| it.to_string()));
    }
    let is_number = given.is_instance_of::<PyInt>() || given.extract::<i64>().is_ok();
    let dtype = (!is_number).then(|| PyArrayDescr::new(given.py(), given).ok());
    let scalar = dtype.flatten().and_then(|dtype| scalar_of_numpy(&dtype));
    Ok(scalar.map_or_else(|| given.to_string(), |scalar| scalar.to_string()))
}
