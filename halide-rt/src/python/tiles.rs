//! Calls on Dask arrays: what `scripts/_graph.py` needs to build a graph, and its tasks to run.
//!
//! Everything that crosses to Python has its axes in NumPy's order, and none for channels.

use super::array::Home;
use super::call::Call;
use super::exception;
use super::function::Function;
use super::instance::{Instance, Parameter, Returned};
use super::native::{self, Memory};
use super::parts::{Parts, dtype_name};
use super::signature::{Arguments, Keyword};
use crate::Region;
use crate::runtime::Dimension;
use pyo3::exceptions::{PyRuntimeError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use std::ptr;

/// Where a tile lies in its image: for each axis, its start and stop, and the image's length.
#[derive(FromPyObject)]
pub struct Window(Vec<(i32, i32)>, Vec<i32>);

impl Window {
    /// Puts each memory where its window says. It must have that window's lengths.
    pub fn place_all(
        windows: &[Window],
        memories: &mut [Memory],
        instance: &Instance,
    ) -> PyResult<()> {
        if !instance.compiled.takes_parts {
            return Err(PyRuntimeError::new_err(format!(
                "{}: its prebuilt code is too old for tiles: run `cargo halide prebuild` again",
                instance.compiled.metadata.name
            )));
        }
        let places = |(window, memory): (&Window, &mut Memory)| window.place(memory).is_some();
        match windows.len() == memories.len() && windows.iter().zip(memories).all(places) {
            true => Ok(()),
            false => Err(PyValueError::new_err(
                "a chunk does not have the shape that its Dask array says",
            )),
        }
    }

    fn place(&self, memory: &mut Memory) -> Option<()> {
        let Window(ranges, lengths) = self;
        let rank = memory.dims.len();
        (ranges.len() == rank && lengths.len() == rank).then_some(())?;
        let axes = ranges.iter().zip(lengths).rev();
        let mut whole = Vec::with_capacity(rank);
        for (dim, (&(start, stop), &length)) in memory.dims.iter_mut().zip(axes) {
            let is_inside = 0 <= start && start <= stop && stop <= length;
            (is_inside && dim.extent == i64::from(stop - start)).then_some(())?;
            dim.min = start.into();
            whole.extend(Region::new([length as usize]).dimensions());
        }
        memory.whole = Some(whole);
        Some(())
    }

    /// Memory of this size, for a call that reads none.
    fn dimensions(&self) -> Vec<Dimension> {
        let dims = self.0.iter().rev().map(|&(start, stop)| Dimension {
            min: 0,
            extent: i64::from(stop) - i64::from(start),
            stride: 0,
        });
        dims.collect()
    }
}

/// A pipeline's `required`, with its values filled in.
#[pyclass(module = "halide_rt", frozen)]
struct Required {
    function: Py<Function>,
    instance: usize,
    values: Parts,
}

#[pymethods]
impl Required {
    /// From a window for each buffer, gives the start and the stop that are needed of each axis of each input.
    fn __call__(&self, windows: Vec<Window>) -> PyResult<Vec<Vec<(i64, i64)>>> {
        let instance = &self.function.get().instances[self.instance];
        let memories = instance.slots.iter().zip(&windows);
        let mut memories = Vec::from_iter(memories.map(|(&slot, window)| Memory {
            slot,
            address: 0,
            dims: window.dimensions(),
            whole: None,
            component_stride: 1,
            on_device: None,
            is_dense: true,
        }));
        Window::place_all(&windows, &mut memories, instance)?;
        let needed = native::required(instance, &memories, &mut self.values.clone());
        let range = |dim: &Dimension| (dim.min, dim.min + dim.extent);
        let ranges = |dims: Vec<Dimension>| dims.iter().rev().map(range).collect();
        Ok(needed.map_err(exception)?.into_iter().map(ranges).collect())
    }
}

/// Gives each result as a lazy one.
pub fn build_graph<'py>(
    function: &Bound<'py, Function>,
    call: Call<'_, 'py>,
    arguments: &Arguments<'py>,
) -> PyResult<Vec<Bound<'py, PyAny>>> {
    let (py, instance) = (function.py(), call.instance);
    let given = || instance.slots.iter().zip(&call.arrays);
    let given = || given().filter_map(|(slot, array)| Some((slot, array.as_ref()?)));
    if let Some((_, array)) = given().find(|(slot, _)| slot.is_written()) {
        return Err(PyTypeError::new_err(format!(
            "`{}` cannot be written in a call on Dask arrays, which only builds a graph",
            array.name
        )));
    }
    if let Some(array) = call.find(Home::Cuda) {
        let text = format!(
            "`{}` must be on the host, in a call on Dask arrays",
            array.name
        );
        return Err(PyTypeError::new_err(text));
    }

    let inputs = given().map(|(slot, array)| (array.name, &array.object, slot.rank()));
    let mut outputs = Vec::new();
    for (place, result) in instance.results.iter().enumerate() {
        if let Returned::Grid(slot) = result {
            let dtype = dtype_name(slot.part.metadata.scalar);
            outputs.push((place, call.output_shape(outputs.len())?, slot.rank(), dtype));
        }
    }
    let is_it = |other: &Instance| ptr::eq(other, instance);
    let required = Required {
        function: function.clone().unbind(),
        instance: call.function.instances.iter().position(is_it).unwrap_or(0),
        values: call.values.clone(),
    };
    let facts = PyDict::new(py);
    facts.set_item("keywords", fixed_keywords(py, &call, arguments)?)?;
    facts.set_item("inputs", Vec::from_iter(inputs))?;
    facts.set_item("outputs", outputs)?;
    facts.set_item("result_count", instance.results.len())?;
    facts.set_item("required", required)?;
    facts.set_item("chunks", arguments.keyword(Keyword::Chunks))?;
    facts.set_item("memory_limit", arguments.keyword(Keyword::MemoryLimit))?;
    let graph = call.function.scripts.graph.bind(py);
    graph
        .call_method("build", (function,), Some(&facts))?
        .extract()
}

/// What every task passes. The values are made anew, so the caller cannot change them afterwards.
fn fixed_keywords<'py>(
    py: Python<'py>,
    call: &Call,
    arguments: &Arguments<'py>,
) -> PyResult<Bound<'py, PyDict>> {
    let keywords = PyDict::new(py);
    let mut names = call.function.signature.names.iter();
    for (parameter, name) in call.instance.parameters.iter().zip(&mut names) {
        if let Parameter::Value { value, .. } = parameter {
            keywords.set_item(name, value.put_together(py, &|part| call.values.get(part))?)?;
        }
    }
    for (text, name) in call.instance.compiled.generics.iter().zip(names) {
        keywords.set_item(name, text)?;
    }
    keywords.set_item("schedule", arguments.keyword(Keyword::Schedule))?;
    Ok(keywords)
}
