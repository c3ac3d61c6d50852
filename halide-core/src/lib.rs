//! The compiler, in plain Rust: no LLVM, no cargo and no files.
//!
//! Everything here is internal to the project and may change in any release.

pub mod analysis;
pub mod bounds;
pub mod diagnostic;
pub mod emit;
#[cfg(feature = "interpret")]
pub mod interpret;
pub mod ir;
pub mod lower;
pub mod manifest;
pub mod numerics;
pub mod optimize;
mod regions;
pub mod schedule;
pub mod simplify;
pub mod syntax;

/// This crate's version, which is part of the key of every cached object.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The stack that the compiler's recursion needs for programs within the stated limits.
pub const STACK_BYTES: usize = 512 << 20;

/// Runs `work` on a thread whose stack has [`STACK_BYTES`], and passes on its panic.
pub fn with_large_stack<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| {
        std::thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, work)
            .expect("the compiler's thread starts")
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
