//! Crates outside the checkout, built by the real cargo.
//!
//! `cargo test -p halide-tests --test system` runs these. `HALIDE_OLDEST_RUST` names the folder of
//! a Rust 1.94 toolchain, with rust-analyzer. Some tests need gdb, sccache or an OpenCL driver.

mod archives;
mod cache;
mod command;
mod confirmation;
mod crashes;
mod editor;
mod hosts;
mod inside;
mod layouts;
mod libraries;
mod llvm;
mod options;
mod origin;
mod packages;
mod project;
mod readme;
mod rebuilds;
mod refusals;
mod staleness;
mod toolchains;
mod tuning;
