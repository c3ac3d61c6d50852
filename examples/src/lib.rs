//! The gallery of pipelines, which the demo and the benchmark share, and what the lessons need.

#[cfg(feature = "control")]
pub mod control;
pub mod gallery;
#[cfg(feature = "layouts")]
pub mod layouts;
pub mod lessons;
#[cfg(feature = "control")]
pub mod styles;
#[cfg(feature = "unseen")]
pub mod unseen;

use std::env;
use std::path::{Path, PathBuf};

/// The root of the checkout that this was built in.
pub fn checkout() -> &'static Path {
    let examples = Path::new(env!("CARGO_MANIFEST_DIR"));
    examples.parent().unwrap_or(examples)
}

/// Cargo's `target` directory, where everything that these programs make is put.
pub fn target_directory() -> PathBuf {
    let chosen = env::var_os("CARGO_TARGET_DIR").and_then(|path| std::path::absolute(path).ok());
    chosen.unwrap_or_else(|| checkout().join("target"))
}
