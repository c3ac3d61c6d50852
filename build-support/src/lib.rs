//! Compiles the pipelines of a crate from its build script.

mod cargo;
#[doc(hidden)]
pub mod llvm;
