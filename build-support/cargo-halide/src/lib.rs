//! The parts of `cargo halide emit` that its tests drive directly. They may change in any release.

pub mod c_tools;
pub mod exports;
