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

const CONTROL_MODULES: [&str; 6] = [
    "biquad",
    "canny",
    "control",
    "corners",
    "lucas_kanade",
    "mandelbrot",
];
const HELPERS: usize = 300;
const REBUILDS: usize = 9;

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
    row(
        "compiling the twelve for one CPU level, on one thread",
        compile_times(&root)?.iter().sum(),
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

    let control = "examples/src/control.rs";
    fs::copy(checkout().join(control), root.join("src/control.rs"))?;
    declare(&CONTROL_MODULES)?;
    row(
        "the slowest program of `--control`, for one CPU level",
        compile_times(&root)?.into_iter().fold(0.0, f64::max),
    );

    let alone = rebuild_of(&root, "|x, y| input(x, y) * 2.0")?;
    add_library(&root)?;
    let with_library = rebuild_of(&root, "many::blur_7(input.repeat_edge(), 2.0)")?;
    row(
        &format!("what a library of {HELPERS} helpers adds to a rebuild"),
        with_library - alone,
    );
    Ok(table)
}

/// The seconds that each function takes to compile for this processor's level, on one thread.
fn compile_times(root: &Path) -> Result<Vec<f64>> {
    let level = ("HALIDE_CPUS", runtime::cpu_level().name());
    let timings = root.join("timings.tsv");
    let record = (
        "HALIDE_TIMINGS",
        timings.to_str().context("a path is not UTF-8")?,
    );
    build(root, &[level, record, ("CARGO_BUILD_JOBS", "1")])?;
    let lines = fs::read_to_string(&timings)?;
    fs::remove_file(&timings)?;
    let seconds = lines.lines().filter_map(|line| line.rsplit('\t').next());
    Ok(seconds.map(str::parse).collect::<Result<_, _>>()?)
}

/// The median time of a rebuild of one pipeline's crate, after an edit that leaves the pipeline as it is.
fn rebuild_of(root: &Path, body: &str) -> Result<f64> {
    let mut times = Vec::new();
    for edit in 0..REBUILDS {
        let text = format!(
            "use halide_rt::prelude::*;
            #[pipeline] pub fn filter(input: In<f32, 2>) -> Out<f32, 2> {{ {body} }}
            pub const EDIT: usize = {edit};"
        );
        fs::write(root.join("src/lib.rs"), text)?;
        times.push(build(root, &[])?);
    }
    times.sort_by(f64::total_cmp);
    Ok(times[REBUILDS / 2])
}

/// Gives the crate a library, `many`. Half of its helpers take stages, and each of those calls one of the others.
fn add_library(root: &Path) -> Result<()> {
    let pair = |n| {
        format!(
            "/// A tone curve.
            #[helper]
            pub fn curve_{n}(level: f32, gain: f32) -> f32 {{
                let lifted = (level * gain + {n}.0).clamp(0.0, 255.0);
                if lifted < 128.0 {{ lifted * lifted / 128.0 }} else {{ 255.0 - (255.0 - lifted).sqrt() }}
            }}
            /// A blur of the curve.
            #[helper]
            pub fn blur_{n}(image: Stage<f32, 2>, gain: f32) -> Stage<f32, 2> {{
                let toned = |x, y| curve_{n}(image(x, y), gain);
                let rows = |x, y| (-2..=2).map(|i| toned(x + i, y)).sum::<f32>() / 5.0;
                |x, y| (-2..=2).map(|i| rows(x, y + i)).sum::<f32>() / 5.0
            }}\n"
        )
    };
    let (library, helpers) = (
        root.join("many"),
        String::from_iter((0..HELPERS / 2).map(pair)),
    );
    fs::create_dir_all(library.join("src"))?;
    fs::write(
        library.join("src/lib.rs"),
        format!("use halide_rt::prelude::*;\n{helpers}"),
    )?;
    fs::write(library.join("build.rs"), script(&[]))?;
    fs::write(
        library.join("Cargo.toml"),
        manifest("name = \"many\"\nlinks = \"many\"", "")?,
    )?;
    let user = manifest("name = \"user\"", "many.path = \"many\"")?;
    Ok(fs::write(
        root.join("Cargo.toml"),
        format!("[workspace]\n{user}"),
    )?)
}

/// The two arguments are lines for those tables.
fn manifest(package: &str, dependencies: &str) -> Result<String> {
    let quoted = |folder: &str| serde_json::to_string(&checkout().join(folder));
    Ok(format!(
        "[package]\n{package}\nedition = \"2024\"\n\
         [dependencies]\n{dependencies}\nhalide-rt.path = {}\n\
         [build-dependencies]\nhalide-build-support.path = {}\n",
        quoted("halide-rt")?,
        quoted("build-support")?,
    ))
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
    let user = manifest("name = \"user\"", "")?;
    fs::write(root.join("Cargo.toml"), format!("[workspace]\n{user}"))?;
    fs::copy(checkout().join("Cargo.lock"), root.join("Cargo.lock"))?;
    fs::write(
        root.join("build.rs"),
        script(&["unaided", "estimated", "estimated_gpu"]),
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
