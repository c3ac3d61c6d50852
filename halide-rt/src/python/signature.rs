//! Matches a call's arguments to a function's parameters, by Python's rules.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};

/// The keywords that a function takes besides its pipeline's own parameters.
#[derive(Clone, Copy)]
pub enum Keyword {
    Out,
    Shape,
    Schedule,
    Chunks,
    MemoryLimit,
}

/// In the order of [`Keyword`].
pub const KEYWORDS: [&str; 5] = ["out", "shape", "schedule", "chunks", "memory_limit"];

pub struct Signature {
    pub function: String,
    /// The pipeline's parameters, its generic parameters, and then the [`KEYWORDS`].
    pub names: Vec<String>,
    /// The same names. Those in a call are nearly always these very objects.
    interned: Vec<Py<PyString>>,
    /// For each of the pipeline's parameters.
    has_default: Vec<bool>,
    /// How many may be passed by position. Python lets no required one follow one with a default.
    pub positional: usize,
}

/// What a call passed, in the order of [`Signature::names`].
pub struct Arguments<'py> {
    given: Vec<Option<Bound<'py, PyAny>>>,
    parameters: usize,
}

impl Signature {
    pub fn new(
        py: Python,
        function: String,
        mut names: Vec<String>,
        has_default: Vec<bool>,
    ) -> Self {
        names.extend(KEYWORDS.map(str::to_owned));
        let interned = names.iter().map(|name| PyString::intern(py, name).unbind());
        let misplaced = has_default
            .windows(2)
            .position(|pair| pair == [true, false]);
        Signature {
            function,
            interned: interned.collect(),
            names,
            positional: misplaced.map_or(has_default.len(), |place| place + 1),
            has_default,
        }
    }

    pub fn bind<'py>(
        &self,
        positional: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Arguments<'py>> {
        let refuse = |text| Err(PyTypeError::new_err(format!("{}() {text}", self.function)));
        if positional.len() > self.positional {
            let (most, given) = (self.positional, positional.len());
            return refuse(format!(
                "takes at most {most} positional arguments, but was given {given}"
            ));
        }
        let mut given = Vec::with_capacity(self.names.len());
        given.extend(positional.iter().map(Some));
        given.resize(self.names.len(), None);
        for (name, value) in keywords.into_iter().flatten() {
            let Some(place) = self.place_of(&name) else {
                return refuse(format!("got an unexpected keyword argument {name:?}"));
            };
            if given[place].replace(value).is_some() {
                return refuse(format!("got multiple values for argument {name:?}"));
            }
        }
        let parameters = self.has_default.len();
        match (0..parameters).find(|&place| given[place].is_none() && !self.has_default[place]) {
            Some(place) => refuse(format!("is missing the argument '{}'", self.names[place])),
            None => Ok(Arguments { given, parameters }),
        }
    }

    fn place_of(&self, name: &Bound<PyAny>) -> Option<usize> {
        let same = self.interned.iter().position(|known| name.is(known));
        same.or_else(|| {
            let name = name.cast::<PyString>().ok()?;
            self.names.iter().position(|known| name == known.as_str())
        })
    }
}

impl<'py> Arguments<'py> {
    /// `None` stands for a default.
    pub fn parameters(&self) -> &[Option<Bound<'py, PyAny>>] {
        &self.given[..self.parameters]
    }

    /// The generic arguments that were given, each with its place among them.
    pub fn generics(&self) -> impl Iterator<Item = (usize, &Bound<'py, PyAny>)> {
        let all = &self.given[self.parameters..self.given.len() - KEYWORDS.len()];
        let all = all.iter().enumerate();
        all.filter_map(|(place, value)| Some((place, unless_none(value)?)))
    }

    pub fn keyword(&self, keyword: Keyword) -> Option<&Bound<'py, PyAny>> {
        unless_none(&self.given[self.given.len() - KEYWORDS.len() + keyword as usize])
    }
}

fn unless_none<'a, 'py>(value: &'a Option<Bound<'py, PyAny>>) -> Option<&'a Bound<'py, PyAny>> {
    value.as_ref().filter(|value| !value.is_none())
}
