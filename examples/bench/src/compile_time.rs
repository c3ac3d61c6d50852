//! The time of builds, in a new crate at cargo's default profile, as a user would have it.

use crate::peer::Peer;
use crate::peer_build::{self, files_in};
use crate::process;
use crate::table::{Table, figure, ratio};
use crate::workloads;
use anyhow::{Context, Result};
use halide_examples::{checkout, target_directory};
use halide_rt::runtime;
use std::fs;
use std::path::Path;
use std::time::Instant;

pub fn measure() -> Result<Table> {
    let root = target_directory().join("compile-time");
    let declare = |modules: &[&str]| {
        let lines = modules.iter().map(|name| format!("pub mod {name};\n"));
        fs::write(root.join("src/lib.rs"), lines.collect::<String>())
    };
    create_crate(&root)?;
    declare(&["blur", "gpu"])?;
    let cold = build(&root, &[])?;
    let peer = Peer::load(&peer_build::afresh()?)?;

    let names: Vec<_> = workloads::select(&[])?.iter().map(|it| it.name).collect();
    let peer: f64 = names
        .iter()
        .map(|name| peer.compile_seconds(name))
        .sum::<Result<_>>()?;
    let title = format!(
        "Building (Halide compiles the twelve in {} s)",
        figure(peer)
    );
    let mut table = Table::new(&title, &["", "seconds", "over Halide's twelve"]);
    let mut row = |name: &str, time: f64| table.push(name, [figure(time), ratio(time / peer)]);
    row("cold build of one blur, with dependencies", cold);

    declare(&[&names[..], &["colour", "gpu"]].concat())?;
    let level = ("HALIDE_CPUS", runtime::cpu_level().name());
    let timings = root.join("timings.tsv");
    let record = (
        "HALIDE_TIMINGS",
        timings.to_str().context("a path is not UTF-8")?,
    );
    build(&root, &[level, record, ("CARGO_BUILD_JOBS", "1")])?;
    let timings = fs::read_to_string(&timings)?;
    let seconds = timings.lines().filter_map(|line| line.rsplit('\t').next());
    let total = seconds.map(str::parse::<f64>).sum::<Result<_, _>>()?;
    row(
        "compiling the twelve for one CPU level, on one thread",
        total,
    );

    build(&root, &[])?;
    let blur = root.join("src/blur.rs");
    fs::write(&blur, fs::read_to_string(&blur)?.replace("/ 3", "/ 5"))?;
    row("rebuild after editing one pipeline", build(&root, &[])?);
    fs::write(&blur, fs::read_to_string(&blur)? + "pub fn other() {}\n")?;
    row(
        "rebuild after editing other code in its file",
        build(&root, &[])?,
    );
    Ok(table)
}

fn script(skipped: &[&str]) -> String {
    format!(
        "fn main() {{ halide_build_support::Build::new().skip_schedules(&{skipped:?}).compile(); }}\n"
    )
}

fn create_crate(root: &Path) -> Result<()> {
    if root.exists() {
        fs::remove_dir_all(root)?;
    }
    fs::create_dir_all(root.join("src"))?;
    let quoted = |folder: &str| serde_json::to_string(&checkout().join(folder));
    let manifest = format!(
        "[workspace]\n[package]\nname = \"user\"\nedition = \"2024\"\n\
         [dependencies]\nhalide-rt.path = {}\n\
         [build-dependencies]\nhalide-build-support.path = {}\n",
        quoted("halide-rt")?,
        quoted("build-support")?,
    );
    fs::write(root.join("Cargo.toml"), manifest)?;
    fs::copy(checkout().join("Cargo.lock"), root.join("Cargo.lock"))?;
    fs::write(
        root.join("build.rs"),
        script(&["estimated", "estimated_gpu"]),
    )?;
    let gallery = checkout().join("examples/src/gallery");
    for file in files_in(&gallery)? {
        fs::copy(&file, root.join("src").join(file.strip_prefix(&gallery)?))?;
    }
    Ok(())
}

/// The seconds that `cargo build` takes.
fn build(root: &Path, variables: &[(&str, &str)]) -> Result<f64> {
    let mut cargo = process::cargo();
    cargo.args(["build", "--offline", "--target-dir", "target"]);
    cargo
        .env_remove("HALIDE_CPUS")
        .env_remove("HALIDE_PIPELINES");
    let started = Instant::now();
    process::run(cargo.envs(variables.iter().copied()).current_dir(root))?;
    Ok(started.elapsed().as_secs_f64())
}
