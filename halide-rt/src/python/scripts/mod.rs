//! The Python files beside this one, which are part of the extension.
//!
//! Each becomes a private submodule, such as `filters._lazy`, at import. So a process that unpickles
//! one of their functions finds it by importing the extension.

use pyo3::prelude::*;
use std::ffi::CString;

pub struct Scripts {
    pub arrays: Py<PyModule>,
    pub lazy: Py<PyModule>,
}

impl Scripts {
    /// Also gives the `Interface` that fills the extension.
    pub fn load<'py>(extension: &Bound<'py, PyModule>) -> PyResult<(Scripts, Bound<'py, PyAny>)> {
        let load = |name: &str, code: &str| {
            let module = CString::new(format!("{}._{name}", extension.name()?))?;
            let file = CString::new(format!("<halide-rt/src/python/scripts/{name}.py>"))?;
            PyModule::from_code(extension.py(), &CString::new(code)?, &file, &module)
        };
        let scripts = Scripts {
            arrays: load("arrays", include_str!("arrays.py"))?.unbind(),
            lazy: load("lazy", include_str!("lazy.py"))?.unbind(),
        };
        let interface = load("interface", include_str!("interface.py"))?;
        Ok((scripts, interface.call_method1("Interface", (extension,))?))
    }
}
