//! The object that stands for a pipeline in Python.

use super::array::Home;
use super::call::{Call, returned};
use super::description::Description;
use super::instance::{Instance, Parameter, Returned, Slot};
use super::parts::dtype_name;
use super::scripts::Scripts;
use super::signature::{KEYWORDS, Keyword, Signature};
use super::tiles::{self, Window};
use super::value::Value;
use crate::runtime::{pool, scratch};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use std::sync::Arc;

// Its `__name__`, `__doc__`, `__signature__` and so on are in its `__dict__`.
#[pyclass(name = "Pipeline", module = "halide_rt", frozen, dict, weakref)]
pub struct Function {
    pub signature: Signature,
    /// There is at least one. All have the same kinds of parameters and results.
    pub instances: Vec<Instance>,
    /// What messages call each `Out`.
    pub output_names: Vec<String>,
    pub returns_tuple: bool,
    pub scripts: Arc<Scripts>,
}

impl Function {
    /// Makes the function, and adds it to the module that `interface` fills.
    pub fn add(
        name: &str,
        description: &'static Description,
        interface: &Bound<PyAny>,
        scripts: &Arc<Scripts>,
    ) -> PyResult<()> {
        let py = interface.py();
        let instances = description.instances.iter();
        let instances = instances.map(|compiled| Instance::new(compiled, interface));
        let instances = instances.collect::<PyResult<Vec<_>>>()?;
        let first = &instances[0];

        let name: String = interface
            .call_method1("function_name", (name,))?
            .extract()?;
        let names = [description.parameters, description.generics].concat();
        let names = interface
            .call_method1("names", (names, KEYWORDS))?
            .extract()?;
        let has_default = |it: &Parameter| {
            matches!(
                it,
                Parameter::Value {
                    has_default: true,
                    ..
                }
            )
        };
        let defaults = first.parameters.iter().map(has_default).collect();
        let signature = Signature::new(py, name.clone(), names, defaults);
        let output_names = match first.slots.iter().filter(|it| it.is_output()).count() {
            1 => vec!["out".to_owned()],
            count => (0..count).map(|place| format!("out[{place}]")).collect(),
        };

        let facts = PyDict::new(py);
        facts.set_item("name", name)?;
        facts.set_item("doc", description.doc)?;
        facts.set_item("names", &signature.names)?;
        facts.set_item("positional", signature.positional)?;
        facts.set_item("defaults", defaults_of(py, first)?)?;
        facts.set_item("schedules", first.compiled.metadata.schedules)?;
        facts.set_item("returns_tuple", description.returns_tuple)?;
        facts.set_item("instances", Vec::from_iter(instances.iter().map(types_of)))?;
        let function = Function {
            signature,
            instances,
            output_names,
            returns_tuple: description.returns_tuple,
            scripts: scripts.clone(),
        };
        interface.call_method("add_function", (function,), Some(&facts))?;
        Ok(())
    }
}

#[pymethods]
impl Function {
    #[pyo3(signature = (*positional, **keywords))]
    fn __call__<'py>(
        this: &Bound<'py, Self>,
        positional: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, function) = (this.py(), this.get());
        let arguments = function.signature.bind(positional, keywords)?;
        let call = Call::new(py, function, &arguments)?;
        let results = if call.find(Home::Dask).is_some() {
            tiles::build_graph(this, call, &arguments)?
        } else {
            for keyword in [Keyword::Chunks, Keyword::MemoryLimit] {
                if arguments.keyword(keyword).is_some() {
                    let name = KEYWORDS[keyword as usize];
                    let text = format!("`{name}` must be None, as no input is a Dask array");
                    return Err(PyTypeError::new_err(text));
                }
            }
            call.run(None)?
        };
        returned(py, results, function.returns_tuple)
    }

    /// One task of a Dask graph. It gives a list of all the results.
    fn _tile<'py>(
        &self,
        keywords: &Bound<'py, PyDict>,
        windows: Vec<Window>,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let py = keywords.py();
        let arguments = self.signature.bind(&PyTuple::empty(py), Some(keywords))?;
        let call = Call::new(py, self, &arguments)?;
        // Dask runs a task on each of its threads, and counts a worker's memory between tasks.
        let results = pool::alone(|| call.run(Some(&windows)));
        py.detach(scratch::clear);
        results
    }

    /// Pickles it by name, as a function is.
    fn __reduce__(&self) -> &str {
        &self.signature.function
    }

    /// `help` and `inspect` take an object with this method for a function. It binds no `self`.
    fn __get__(this: Py<Self>, _object: &Bound<PyAny>, _class: Option<&Bound<PyAny>>) -> Py<Self> {
        this
    }

    fn __repr__(&self) -> String {
        format!("<pipeline {}>", self.signature.function)
    }
}

/// The default of each parameter that has one, by its place.
fn defaults_of<'py>(py: Python<'py>, instance: &Instance) -> PyResult<Bound<'py, PyDict>> {
    let defaults = PyDict::new(py);
    for (place, parameter) in instance.parameters.iter().enumerate() {
        if let Parameter::Value {
            value,
            has_default: true,
        } = parameter
        {
            let default = value.put_together(py, &|part| instance.defaults.get(part))?;
            defaults.set_item(place, default)?;
        }
    }
    Ok(defaults)
}

/// The fields of `Type` in `scripts/_interface.py`: a kind, a dtype or an annotation, and a shape.
type Type = (&'static str, String, String);

/// The generic arguments, and the types of the parameters and of the results.
fn types_of(instance: &Instance) -> (&[&str], Vec<Type>, Vec<Type>) {
    let array = |kind, slot: &Slot| {
        let dtype = dtype_name(slot.part.metadata.scalar);
        (kind, dtype.to_owned(), slot.shape_pattern())
    };
    let other = |annotation| ("value", annotation, String::new());
    let parameters = instance.parameters.iter().map(|parameter| match parameter {
        Parameter::Buffer(slot) if slot.is_written() => array("written", slot),
        Parameter::Buffer(slot) => array("read", slot),
        Parameter::Value { value, .. } => other(value.parameter_annotation()),
    });
    let results = instance.results.iter().map(|result| match result {
        Returned::Grid(slot) => array("written", slot),
        Returned::List(Value::Element(part)) => {
            let shape = match part.metadata.components {
                1 => "(*,)".to_owned(),
                components => format!("(*, {components})"),
            };
            ("list", dtype_name(part.metadata.scalar).to_owned(), shape)
        }
        Returned::List(item) => other(format!("list[{}]", item.annotation())),
        Returned::Value(value) => other(value.annotation()),
    });
    let generics = instance.compiled.generics;
    (generics, parameters.collect(), results.collect())
}
