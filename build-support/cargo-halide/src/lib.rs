//! The parts of `cargo halide` that its tests and the project's own tools use. They may change in any
//! release.

pub mod c_tools;
pub mod exports;
pub mod native;
pub mod sample;
