//! The compiler, in plain Rust: no LLVM, no cargo and no files.
//!
//! This crate is the driver. Each of the folders beside `src` is a crate with one layer of the work.
//! Everything here is internal to the project and may change in any release.

#[cfg(feature = "lower")]
pub mod lower;
#[cfg(feature = "lower")]
pub mod passes;
pub mod schedule;

pub use halide_analysis::{self as analysis, bounds, simplify};
pub use halide_frontend as syntax;
pub use halide_ir::{self as ir, numerics};
#[cfg(feature = "lower")]
pub use halide_lower::optimize;
pub use halide_manifest::{self as manifest, STACK_BYTES, diagnostic, records, with_large_stack};

/// This crate's version, which is part of the key of every cached object.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
