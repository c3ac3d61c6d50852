//! One call, from its arguments to its results.

use super::array::{Array, Arrays, Home, numpy_empty};
use super::function::Function;
use super::instance::{Instance, Parameter, Returned, Slot};
use super::native::{self, Lists, Memory};
use super::parts::{Part, Parts};
use super::shapes::{self, shape_text};
use super::signature::{Arguments, Keyword};
use super::tiles::Window;
use super::value::{Value, tuple};
use super::{exception, layout, overlap};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyList;
use std::ptr;

/// A call whose arguments have been checked.
pub struct Call<'a, 'py> {
    pub function: &'a Function,
    pub instance: &'a Instance,
    pub schedule: usize,
    pub values: Parts,
    /// One for each slot. An output that is to be allocated has none.
    pub arrays: Vec<Option<Array<'a, 'py>>>,
    /// What `shape=` and `out=` say of each output. They are empty if they say nothing.
    shapes: Vec<Option<Vec<i64>>>,
    outs: Vec<Option<Bound<'py, PyAny>>>,
    maker: Arrays<'a, 'py>,
}

impl<'a, 'py> Call<'a, 'py> {
    pub fn new(
        py: Python<'py>,
        function: &'a Function,
        arguments: &Arguments<'py>,
    ) -> PyResult<Self> {
        let (names, any) = (&function.signature.names, &function.instances[0]);
        let mut maker = Arrays::new(py, &function.scripts);
        let mut arrays = Vec::with_capacity(any.slots.len());
        let given = any.parameters.iter().zip(arguments.parameters());
        for ((parameter, given), name) in given.zip(names) {
            if let (Parameter::Buffer(slot), Some(given)) = (parameter, given) {
                arrays.push(Some(maker.adopt(name, given, slot.is_written())?));
            }
        }
        let outputs = function.output_names.len();
        let outs = shapes::given(arguments.keyword(Keyword::Out), outputs)?;
        for (out, name) in outs.iter().zip(&function.output_names) {
            let adopt = |out| maker.adopt(name, out, true);
            arrays.push(out.as_ref().map(adopt).transpose()?);
        }
        arrays.resize_with(any.slots.len(), || None);

        let generics = &names[any.parameters.len()..];
        let instance = Instance::choose(&function.instances, generics, arguments, &arrays)?;
        arrays
            .iter()
            .flatten()
            .try_for_each(layout::check_lengths)?;
        let cuda = arrays.iter().flatten().find(|it| it.home == Home::Cuda);
        Ok(Call {
            function,
            instance,
            schedule: instance.schedule(arguments.keyword(Keyword::Schedule), cuda)?,
            values: instance.take_values(names, arguments)?,
            shapes: shapes::requested(arguments.keyword(Keyword::Shape), outputs)?,
            arrays,
            outs,
            maker,
        })
    }

    /// The first array that lives there.
    pub fn find(&self, home: Home) -> Option<&Array<'a, 'py>> {
        self.arrays.iter().flatten().find(|it| it.home == home)
    }

    pub fn input_count(&self) -> usize {
        self.arrays.len() - self.function.output_names.len()
    }

    /// The shape that the output with this number has if it is allocated.
    pub fn output_shape(&self, output: usize) -> PyResult<Vec<usize>> {
        let (slots, inputs) = (&self.instance.slots, self.input_count());
        let first = self.arrays[..inputs].first().and_then(Option::as_ref);
        let request = self.shapes.get(output).and_then(Option::as_ref);
        shapes::of_output(
            slots[inputs + output],
            request,
            first.map(|it| (slots[0], it)),
        )
    }

    /// With `windows`, each buffer is a tile of a larger image.
    pub fn run(mut self, windows: Option<&[Window]>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let (py, instance) = (self.maker.scripts.py(), self.instance);
        if let Some(array) = self.find(Home::Dask) {
            let text = format!("`{}` must be in memory, but is a Dask array", array.name);
            return Err(PyTypeError::new_err(text));
        }
        self.allocate_outputs()?;
        let copies = self.copy_unusable()?;
        let mut memories = Vec::with_capacity(instance.slots.len());
        for (place, (array, slot)) in self
            .arrays
            .iter()
            .flatten()
            .zip(&instance.slots)
            .enumerate()
        {
            let copy = copies.iter().find(|(copied, _)| *copied == place);
            memories.push(layout::memory(copy.map_or(array, |(_, it)| it), *slot));
        }
        if let Some(windows) = windows {
            Window::place_all(windows, &mut memories, instance)?;
        }

        // SAFETY: The arrays and the copies hold their memory, and `copy_unusable` has checked it.
        // `Instance::schedule` gives one with kernels if any is on the stream's device.
        let lists = unsafe { self.run_native(&memories) }?;

        for (place, copy) in &copies {
            if let (true, Some(original)) =
                (instance.slots[*place].is_written(), &self.arrays[*place])
            {
                let pair = (&original.object, &copy.object);
                self.maker.scripts.call_method1("copy", pair)?;
            }
        }
        self.results(py, &lists)
    }

    /// # Safety
    /// As for [`native::run`].
    unsafe fn run_native(&mut self, memories: &[Memory]) -> PyResult<Lists> {
        let (instance, schedule, values) = (self.instance, self.schedule, &mut self.values);
        let stream = self.maker.stream.as_ref();
        // The first call reads the settings. With the GIL held, no `fork` can find them half read.
        crate::runtime::cpu_level();
        let run = || {
            let device = stream.map(|stream| stream.device());
            // SAFETY: The contract is the same.
            let lists = unsafe { native::run(instance, schedule, memories, values, device) };
            // Kernels may be queued even after a failure.
            let waited = stream
                .filter(|it| it.must_wait)
                .map(|it| it.device().sync());
            lists.and_then(|lists| waited.transpose().map(|_| lists))
        };
        self.maker.scripts.py().detach(run).map_err(exception)
    }

    /// A new output is of the first CUDA array's library, or else of the first input's.
    fn allocate_outputs(&mut self) -> PyResult<()> {
        let inputs = self.input_count();
        for (output, name) in self.function.output_names.iter().enumerate() {
            let slot = self.instance.slots[inputs + output];
            if let Some(given) = &self.arrays[inputs + output] {
                self.check_given_shape(given, slot, output)?;
                continue;
            }
            let shape = self.output_shape(output)?;
            let mut all = self.arrays.iter().flatten();
            let like = all.clone().find(|it| it.home == Home::Cuda).or(all.next());
            let array = (self.maker).empty(name, like, slot.part.metadata.scalar, &shape)?;
            self.arrays[inputs + output] = Some(array);
        }
        Ok(())
    }

    fn check_given_shape(&self, given: &Array, slot: Slot, output: usize) -> PyResult<()> {
        if self.shapes.get(output).is_none_or(Option::is_none) {
            return Ok(());
        }
        let (wanted, shape) = (self.output_shape(output)?, given.shape());
        if wanted[..slot.rank()] == shape[..slot.rank()] {
            return Ok(());
        }
        Err(PyValueError::new_err(format!(
            "`{}` must have the shape {}, as `shape` says, but has {}",
            given.name,
            shape_text(wanted),
            shape_text(shape)
        )))
    }

    /// Checks the arrays that are written. Then it makes a dense copy of each array whose own memory
    /// compiled code cannot use, and gives those with their slots' places.
    fn copy_unusable(&mut self) -> PyResult<Vec<(usize, Array<'a, 'py>)>> {
        let mut copies = Vec::new();
        let all = self.arrays.iter().flatten().enumerate();
        for ((place, array), &slot) in all.clone().zip(&self.instance.slots) {
            let others = all.clone().filter(|(other, _)| *other != place);
            let is_entangled = slot.is_written()
                && overlap::check_written(array, others.map(|(_, it)| it), self.maker.scripts)?;
            let has_odd_bools = !slot.is_output() && layout::has_odd_bools(array);
            // On a device an array moves with its gaps, in which the other may be.
            if layout::is_usable(array, &self.instance.compiled.schedules[self.schedule])
                && !has_odd_bools
                && !(is_entangled && array.home == Home::Cuda)
            {
                continue;
            }
            let scalar = slot.part.metadata.scalar;
            let mut copy = (self.maker).empty(array.name, Some(array), scalar, &array.shape())?;
            if !slot.is_output() {
                let method = if has_odd_bools { "copy_bools" } else { "copy" };
                (self.maker.scripts).call_method1(method, (&copy.object, &array.object))?;
                // A new export orders the copying before the call's stream.
                copy = self.maker.adopt(array.name, &copy.object, true)?;
            }
            copies.push((place, copy));
        }
        Ok(copies)
    }

    fn results(&self, py: Python<'py>, lists: &Lists) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let mut outputs = self
            .arrays
            .iter()
            .flatten()
            .skip(self.input_count())
            .enumerate();
        let results = self.instance.results.iter().map(|result| match result {
            Returned::Grid(_) => {
                let (output, array) = outputs.next().expect("each output is there");
                let given = self.outs.get(output).and_then(Option::as_ref);
                Ok(given.unwrap_or(&array.object).clone())
            }
            Returned::Value(value) => value.put_together(py, &|part| self.values.get(part)),
            Returned::List(item) => list(py, item, lists),
        });
        results.collect()
    }
}

/// A list of elements is an array, and any other a `list`.
fn list<'py>(py: Python<'py>, item: &Value, lists: &Lists) -> PyResult<Bound<'py, PyAny>> {
    let bytes = |part: Part| {
        let found = lists
            .iter()
            .find(|(position, _)| *position == part.position);
        found.expect("each part of an item is a list").1.as_slice()
    };
    let length = item
        .first_part()
        .map_or(0, |part| bytes(part).len() / part.bytes());
    let Value::Element(part) = item else {
        let items = (0..length).map(|place| {
            item.put_together(py, &|part| {
                &bytes(part)[place * part.bytes()..][..part.bytes()]
            })
        });
        return Ok(PyList::new(py, items.collect::<PyResult<Vec<_>>>()?)?.into_any());
    };
    let shape = [length, part.metadata.components];
    let shape = &shape[..1 + usize::from(part.metadata.components > 1)];
    let array = Array::of_numpy("", &numpy_empty(py, part.metadata.scalar, shape)?);
    let to = ptr::with_exposed_provenance_mut(array.address);
    // SAFETY: The array is new and dense, and has room for so many items.
    unsafe { ptr::copy_nonoverlapping(bytes(*part).as_ptr(), to, length * part.bytes()) };
    Ok(array.object)
}

/// What a function gives for its results: `None`, the only one, or a tuple.
pub fn returned<'py>(
    py: Python<'py>,
    mut results: Vec<Bound<'py, PyAny>>,
    is_tuple: bool,
) -> PyResult<Bound<'py, PyAny>> {
    match results.len() {
        0 => Ok(py.None().into_bound(py)),
        1 if !is_tuple => Ok(results.remove(0)),
        _ => Ok(tuple(py, results.into_iter().map(Ok))?.into_any()),
    }
}
