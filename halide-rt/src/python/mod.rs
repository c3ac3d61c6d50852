//! Pipelines as functions of Python. `docs/python.md` is the manual.
//!
//! Each pipeline's macro writes a [`Description`], and `python_module!` passes some to [`fill`].
//! All that a call on NumPy arrays does is in Rust:
//!
//! | Step | Module |
//! |---|---|
//! | match the arguments to the parameters | `signature` |
//! | find each array's memory | `array`, and `stream` for CUDA |
//! | pick the instance and the outputs' shapes | `instance`, `shapes` |
//! | take values apart, and put results together | `value`, over `parts` |
//! | check what is written, and copy what compiled code cannot use | `overlap`, `layout` |
//! | run the compiled code without the GIL | `native` |
//!
//! `call` does those in order, `function` is the object that Python calls, and `tiles` serves Dask.
//! What only speaks to other Python libraries, or happens once at import, is in `scripts`.

mod array;
mod call;
mod description;
mod function;
mod instance;
mod layout;
mod native;
mod overlap;
mod parts;
mod scripts;
mod shapes;
mod signature;
mod stream;
mod tiles;
mod value;

pub use description::{Compiled, Constructor, Description, Exported, Form, Listed, Schedule};
pub use pyo3;

use crate::runtime::fork;
use crate::{Error, ErrorKind};
use function::Function;
use pyo3::exceptions::{PyMemoryError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyCFunction, PyDict};
use scripts::Scripts;
use std::sync::{Arc, Once};

/// Gives a module a function for each pipeline, and the classes of their structs and enums.
pub fn fill(module: &Bound<PyModule>, pipelines: &[(&str, Exported)]) -> PyResult<()> {
    let (scripts, interface) = Scripts::load(module)?;
    let scripts = Arc::new(scripts);
    for (name, exported) in pipelines {
        Function::add(name, exported.description(), &interface, &scripts)?;
    }
    interface.call_method0("finish")?;

    // Twice would deadlock, and a module can be imported anew.
    static FORK_HANDLERS: Once = Once::new();
    let mut registered = Ok(());
    FORK_HANDLERS.call_once(|| registered = register_fork_handlers(module.py()));
    registered
}

fn register_fork_handlers(py: Python) -> PyResult<()> {
    if cfg!(not(unix)) {
        return Ok(());
    }
    let handlers = PyDict::new(py);
    // A thread never waits for the runtime's locks while it has the GIL, which their holder may need.
    let before =
        PyCFunction::new_closure(py, None, None, |none, _| none.py().detach(fork::before))?;
    handlers.set_item("before", before)?;
    for (moment, handler) in [
        ("after_in_parent", fork::after_in_parent as fn()),
        ("after_in_child", fork::after_in_child),
    ] {
        let handler = PyCFunction::new_closure(py, None, None, move |_, _| handler())?;
        handlers.set_item(moment, handler)?;
    }
    let os = py.import("os")?;
    os.call_method("register_at_fork", (), Some(&handlers))?;
    Ok(())
}

/// The exception for a pipeline's `Err`.
fn exception(error: Error) -> PyErr {
    match error.kind() {
        ErrorKind::OutOfBounds => {
            PyValueError::new_err(format!("{error} (dimensions count from the last axis)"))
        }
        ErrorKind::Overflow | ErrorKind::Precondition | ErrorKind::Overlap => {
            PyValueError::new_err(error.to_string())
        }
        ErrorKind::OutOfMemory => PyMemoryError::new_err(error.to_string()),
        _ => PyRuntimeError::new_err(error.to_string()),
    }
}

/// The name of an object's class, for a message.
fn class_name(object: &Bound<PyAny>) -> String {
    let name = object.get_type().qualname();
    name.map_or_else(|_| "?".to_owned(), |name| name.to_string())
}

/// Each different item once, as in `a, b or c`.
fn alternatives(items: impl IntoIterator<Item = String>) -> String {
    let mut different = Vec::new();
    for item in items {
        if !different.contains(&item) {
            different.push(item);
        }
    }
    let last = different.pop().unwrap_or_default();
    match different.is_empty() {
        true => last,
        false => format!("{} or {last}", different.join(", ")),
    }
}
