//! Crates outside the checkout, built by the real cargo.
//!
//! `cargo test -p halide-tests --test system` runs these. `HALIDE_OLDEST_RUST` names the folder of
//! a Rust 1.94 toolchain. One test needs an OpenCL driver.

mod archives;
mod cache;
mod command;
mod layouts;
mod options;
mod origin;
mod project;
mod rebuilds;
mod refusals;
mod toolchains;
