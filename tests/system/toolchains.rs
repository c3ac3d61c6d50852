//! The ways to depend on the project, and the toolchains and editions that can build it.

use crate::project::*;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

/// Runs one of the `tests` package's programs in a project.
#[track_caller]
fn assert_passes(project: &Project, program: &str) {
    project.copy(&format!("tests/{program}.rs"));
    project.copy("tests/common/mod.rs");
    let output = project.run(&format!("test --test {program}"));
    assert!(
        output.contains("test result: ok") && !output.contains(" 0 passed"),
        "{output}"
    );
}

#[test]
fn by_path() {
    assert_passes(&Project::new("by-path"), "first");
}

#[test]
fn by_git_url() {
    let project = Project::new("by-git");
    let url = format!("git = \"{}\"", *crate::origin::URL);
    for folder in ["halide-rt", "build-support"] {
        project.replace(
            "Cargo.toml",
            &format!("path = {:?}", checkout().join(folder)),
            &url,
        );
    }
    assert_passes(&project, "first");
}

#[test]
fn the_oldest_supported_rust() {
    let folder = env::var_os("HALIDE_OLDEST_RUST")
        .expect("HALIDE_OLDEST_RUST names the folder of a Rust 1.94 toolchain");
    let version = succeed(Command::new(Path::new(&folder).join("bin/rustc")).arg("-vV")).stdout;
    assert_has(
        &version,
        concat!("rustc ", env!("CARGO_PKG_RUST_VERSION"), "."),
    );
    assert_has(&version, "LLVM version: 21.");
    let mut project = Project::new("oldest");
    (project.toolchain, project.target) = (Some(folder.into()), lasting_folder("system-oldest"));
    assert_passes(&project, "first");
}

/// These are the features that candle-core 0.11 gives cudarc. Its own kernels would need nvcc.
#[test]
#[ignore = "it is a cold build, for `.ci/long`"]
fn cold_with_cuda_beside_candle_s_cudarc() {
    let project = Project::new("beside-candle");
    project.replace(
        "Cargo.toml",
        "halide-rt = { ",
        "halide-rt = { features = [\"cuda\"], ",
    );
    project.write("src/main.rs", &(adder("add", "1") + &printer(&["add"])));
    assert!(!project.run("tree").contains("cudarc"));
    let features = "std,cublas,cublaslt,curand,driver,nvrtc,f16,f8,cuda-version-from-build-system,dynamic-linking";
    project.run(&format!(
        "add cudarc@0.19.10 --no-default-features --features {features}"
    ));
    // The variable stands in for candle's nvcc.
    succeed(project.cargo("check").env("CUDARC_CUDA_VERSION", "13000"));
}

const KERNELS: &str = "
/// Writes its element.
#[halide_rt::kernel]
pub fn lift(level: &mut u8, #[uniform] table: halide_rt::In<u8, 1>, x: i32) { *level += table(x); }

/// Returns it.
#[halide_rt::kernel]
#[must_use]
pub fn scale(level: f32, #[uniform] gain: f32) -> f32 { level * gain }

/// Adds up.
#[halide_rt::kernel(reduce)]
pub fn total(sum: u32, level: u8) -> u32 {
    fn initial() -> u32 { 0 }
    fn combine(a: u32, b: u32) -> u32 { a + b }
    sum + u32::from(level)
}
";

#[test]
fn edition_2021_is_free_of_warnings_under_strict_lints() {
    let project = Project::new("strict");
    project.replace("Cargo.toml", "2024", "2021");
    let lints = "\n[lints.rust]\nwarnings = { level = \"deny\", priority = -1 }\nunsafe_code = \"forbid\"\nmissing_docs = \"deny\"\n\
        unreachable_pub = \"deny\"\nunused_qualifications = \"deny\"\nrust_2018_idioms = { level = \"deny\", priority = -1 }\n\
        [lints.clippy]\npedantic = { level = \"deny\", priority = -1 }\nundocumented_unsafe_blocks = \"deny\"\n";
    project.append("Cargo.toml", lints);
    project.write("build.rs", &format!("//! Builds.\n{BUILD_SCRIPT}"));
    project.write(
        "src/lib.rs",
        &format!("//! A library.\n{}{KERNELS}", adder("add", "1")),
    );
    project.run("clippy --lib");
    succeed(
        project
            .cargo("doc --no-deps")
            .env("RUSTDOCFLAGS", "-D warnings"),
    );
    let read =
        |page: &str| fs::read_to_string(project.target.join("doc/strict").join(page)).unwrap();
    assert_has(&read("fn.add.html"), "Adds a constant.");
    assert_has(&read("add/index.html"), "METADATA");

    project.replace("Cargo.toml", lints, "");
    assert_passes(&project, "expansion");
}

#[test]
fn link_time_optimisation_and_abort_on_panic() {
    let project = Project::new("optimised");
    project.replace(
        "Cargo.toml",
        "debug = false",
        "debug = false\nlto = true\npanic = \"abort\"",
    );
    project.write("src/lib.rs", &adder("add", "1"));
    project.write("src/main.rs", &printer(&["optimised::add"]));
    assert_eq!(project.run("run"), "[1]");
}

#[test]
fn a_library_without_std() {
    let project = Project::new("bare");
    project.replace(
        "Cargo.toml",
        "halide-rt = { ",
        "halide-rt = { default-features = false, ",
    );
    let library = "#![no_std]
        use halide_rt::prelude::*;
        #[pipeline]
        pub fn root(input: In<u8, 1>) -> Out<u8, 1> {
            let out = |x| (input(x) as f32 + 49.0).sqrt() as u8;
            #[schedule]
            {
                out.vectorize(x, 4).parallel(x);
            }
            out
        }";
    project.write("src/lib.rs", library);
    project.write("src/main.rs", &printer(&["bare::root"]));
    assert_eq!(project.run("run"), "[7]");
}
