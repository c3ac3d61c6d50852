//! Plain Rust to compare with, compiled by rustc for this processor and run on rayon's threads.

use crate::process;
use anyhow::Result;
use halide_examples::target_directory;
use halide_rt::runtime::{self, CpuLevel};
use libloading::Library;
use std::env::consts::DLL_SUFFIX;
use std::fs;
use std::process::Command;

/// The library stays loaded.
pub fn compile(name: &str, text: &str) -> Result<&'static Library> {
    let folder = target_directory().join("plain");
    let (source, library) = (
        folder.join(format!("{name}.rs")),
        folder.join(format!("{name}{DLL_SUFFIX}")),
    );
    fs::create_dir_all(&folder)?;
    fs::write(&source, text)?;
    // A limit on our side's instructions is one on the rival's too.
    let processor = match runtime::cpu_level() {
        level if level == CpuLevel::detect() => "-Ctarget-cpu=native",
        CpuLevel::X86V3 => "-Ctarget-cpu=x86-64-v3",
        _ => "-Ctarget-cpu=generic",
    };
    let options = [
        "--edition=2024",
        "--crate-type=cdylib",
        "-Copt-level=3",
        processor,
        "-o",
    ];
    process::run(
        Command::new("rustc")
            .args(options)
            .args([&library, &source]),
    )?;
    // SAFETY: it is this program's own text, which does nothing as it is loaded.
    Ok(Box::leak(Box::new(unsafe { Library::new(library) }?)))
}

/// As many threads as our side has.
pub fn pool() -> Result<rayon::ThreadPool> {
    Ok(rayon::ThreadPoolBuilder::new()
        .num_threads(runtime::thread_count())
        .build()?)
}
