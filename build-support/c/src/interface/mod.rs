//! Halide's C interface, as C source around compiled functions.
//!
//! A library is the lowered modules, the [`wrappers()`] and the [`runtime()`]. Only the modules
//! need the code generator, and nothing needs a Rust toolchain for the target.

mod parameters;
mod reflection;
mod structs;
mod wrappers;

pub use wrappers::{header, wrappers};

use halide_ir::{Export, ExportedArgument, ExportedName, Pipeline};

/// `halide_rt.h`, for callers that do not have Halide's own headers.
pub const RUNTIME_HEADER: &str = include_str!("runtime/halide_rt.h");

const DESCRIPTION: &str = include_str!("runtime/description.h");

/// A file of C or C++ that includes only the standard library.
#[derive(Clone, Debug)]
pub struct Source {
    pub text: String,
    pub is_cpp: bool,
}

/// The runtime that all libraries can share, as two files with their stems. The first has the
/// checks, the handlers, the thread pool, the cache and the copies between layouts. The
/// second has all that is for devices.
pub fn runtime() -> [(&'static str, Source); 2] {
    let common = [
        include_str!("runtime/platform.c"),
        RUNTIME_HEADER,
        crate::ABI_HEADER,
        DESCRIPTION,
        include_str!("runtime/calls.h"),
    ];
    let host = [
        include_str!("runtime/hooks.c"),
        include_str!("runtime/system_threads.c"),
        include_str!("runtime/threads.c"),
        include_str!("runtime/memoize.c"),
        include_str!("runtime/cpu.c"),
        include_str!("runtime/table.c"),
        include_str!("runtime/layouts/vectors.c"),
        include_str!("runtime/layouts/plane.c"),
        include_str!("runtime/layouts/copy.c"),
        include_str!("runtime/layouts/offer.c"),
        include_str!("runtime/layouts/reorient.c"),
        include_str!("runtime/layouts/divide.c"),
        include_str!("runtime/buffers.c"),
        include_str!("runtime/call.c"),
    ];
    let device = [
        include_str!("runtime/device/driver.c"),
        include_str!("runtime/device/cuda.c"),
        include_str!("runtime/device/opencl.c"),
        include_str!("runtime/device/memory.c"),
        include_str!("runtime/device/interface.c"),
        include_str!("runtime/device/kernels.c"),
    ];
    [("halide_rt", &host[..]), ("halide_rt_device", &device)].map(|(stem, files)| {
        let (text, is_cpp) = (common.concat() + &files.concat(), false);
        (stem, Source { text, is_cpp })
    })
}

/// A pipeline under a name, with no user context. A name with `::` is C++'s.
pub fn export(name: &str, pipeline: &Pipeline) -> Result<Export, String> {
    let name = ExportedName::parse(name)?;
    Ok(Export {
        pipeline: pipeline.name.clone(),
        arguments: ExportedArgument::all(pipeline),
        parameters: pipeline.parameters.clone(),
        results: pipeline.results.clone(),
        has_user_context: false,
        reflection: None,
        bounds: name.symbol("required"),
        name,
    })
}
