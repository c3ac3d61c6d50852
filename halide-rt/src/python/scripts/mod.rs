//! The Python files beside this one, which are part of the extension.
//!
//! Each becomes a private submodule, such as `filters._tasks`, at import. So a process that unpickles
//! one of their functions finds it by importing the extension. None imports Dask until it is used.

use pyo3::prelude::*;
use std::ffi::CString;

pub struct Scripts {
    pub arrays: Py<PyModule>,
    pub graph: Py<PyModule>,
}

impl Scripts {
    /// Also gives the `Interface` that fills the extension.
    pub fn load<'py>(extension: &Bound<'py, PyModule>) -> PyResult<(Scripts, Bound<'py, PyAny>)> {
        let load = |name: &str, code: &str| {
            let module = CString::new(format!("{}.{name}", extension.name()?))?;
            let file = CString::new(format!("<halide-rt/src/python/scripts/{name}.py>"))?;
            PyModule::from_code(extension.py(), &CString::new(code)?, &file, &module)
        };
        // Each comes after those that it imports.
        load("_boxes", include_str!("_boxes.py"))?;
        load("_tasks", include_str!("_tasks.py"))?;
        load("_inputs", include_str!("_inputs.py"))?;
        let scripts = Scripts {
            graph: load("_graph", include_str!("_graph.py"))?.unbind(),
            arrays: load("_arrays", include_str!("_arrays.py"))?.unbind(),
        };
        let interface = load("_interface", include_str!("_interface.py"))?;
        Ok((scripts, interface.call_method1("Interface", (extension,))?))
    }
}
