//! A lowered module as text: for people, for a browser, and for compilers of C and OpenCL C. The
//! simulator takes it as bytes.

mod c;
mod device;
mod html;
pub mod payload;

pub use c::{c_source, c_source_with, opencl_source};
pub use device::{DeviceCode, DeviceProgram, FunctionCode};
pub use html::html;

use crate::ir::Module;

/// The module's functions, one after another.
pub fn text(module: &Module) -> String {
    let functions: Vec<_> = module.functions.iter().map(ToString::to_string).collect();
    functions.join("\n")
}
