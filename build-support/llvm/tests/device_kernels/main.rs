//! Runs kernels that are written by hand on a real device, and holds them to the interpreter.
//!
//! It needs a driver, and so is run by name, with `--features halide-rt/opencl` or `halide-rt/cuda`.
//! The matrices of operators and of accesses are those of the CPU's code generator.

#[path = "../codegen/accesses.rs"]
mod accesses;
#[path = "../codegen/harness.rs"]
#[allow(dead_code)]
mod cases;
mod harness;
mod host;
#[path = "../codegen/launches.rs"]
mod launches;
#[path = "../codegen/operators.rs"]
mod operators;
mod threads;
