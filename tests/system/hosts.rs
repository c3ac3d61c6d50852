//! Windows and macOS, as far as Linux can show them. `.ci/windows` gets the tools and runs these.
#![cfg(target_os = "linux")]

use crate::command::output;
use crate::llvm::EMPTY_LLVM;
use crate::project::*;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

fn from_script(variable: &str) -> PathBuf {
    let value = env::var_os(variable);
    PathBuf::from(value.unwrap_or_else(|| panic!("`.ci/windows` sets {variable}")))
}

/// A program that needs none of its system's libraries, which only that system may have. It exits
/// with 42 if the pipeline is right.
const FREESTANDING: &str = include_str!("hosts/freestanding.rs");

/// Builds it with rust-lld as the only tool beside rustc.
fn link_for(triple: &str, link_arguments: &[&str]) -> PathBuf {
    let mut project = Project::new(triple);
    let toolchain = from_script("HALIDE_HOSTS_RUST");
    (project.toolchain, project.target) = (Some(toolchain), lasting_folder("system-hosts"));
    project.replace(
        "Cargo.toml",
        "halide-rt = { ",
        "halide-rt = { default-features = false, ",
    );
    project.replace(
        "Cargo.toml",
        "debug = false",
        "debug = false\npanic = \"abort\"",
    );
    project.write("src/main.rs", FREESTANDING);
    let mut build = project.cargo(&format!("rustc --target {triple} -- -Clinker=rust-lld"));
    let arguments = link_arguments.iter();
    build.args(arguments.map(|argument| format!("-Clink-arg={argument}")));
    succeed(build.env_remove("HALIDE_CPUS"));
    project.target.join(triple).join("debug").join(triple)
}

#[test]
#[ignore = "it needs the tools of `.ci/windows`"]
fn a_program_for_apple_links() {
    let program = fs::read(link_for("aarch64-apple-darwin", &[])).unwrap();
    let mach_o_for_arm64 = [0xcf, 0xfa, 0xed, 0xfe, 12, 0, 0, 1];
    assert!(program.starts_with(&mach_o_for_arm64));
}

#[test]
#[ignore = "it needs the tools of `.ci/windows`"]
fn a_program_for_msvc_links_and_runs() {
    let arguments = ["/entry:main", "/subsystem:console", "/nodefaultlib"];
    let program = link_for("x86_64-pc-windows-msvc", &arguments).with_extension("exe");
    let status = Command::new("wine").arg(program).status().unwrap();
    assert_eq!(status.code(), Some(42));
}

const WINDOWS: &str = "x86_64-pc-windows-gnu";

/// A package as Windows saves it, with a script that answers for rustc there.
fn saved_on_windows(name: &str) -> Project {
    let project = Project::in_folder(name, "Zoë's package");
    let as_saved = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let library = "#[path = \"../shared/amount.rs\"]\nmod amount;\n#[cfg(windows)]\nmod filters;\n";
    project.write("src/lib.rs", &as_saved(library));
    project.write("shared/amount.rs", &as_saved("pub const AMOUNT: u8 = 5;\n"));
    let filters = adder("add", "crate::amount::AMOUNT");
    project.write("src/filters/mod.rs", &as_saved(&filters));
    project.write("rustc.bat", "@echo windows\r\n");
    project
}

fn under_wine(project: &Project, arguments: &str) -> Command {
    let mut wine = Command::new("wine");
    wine.arg(from_script("HALIDE_WINDOWS_COMMAND"))
        .args(arguments.split(' '))
        .args(["--target", WINDOWS])
        .current_dir(&project.root)
        .env("LC_ALL", "C.UTF-8")
        .env("RUSTC", r".\rustc.bat")
        .env_remove("HALIDE_LLVM")
        .env_remove("HALIDE_LLVM_CONFIG");
    wine
}

#[test]
#[ignore = "it needs the tools of `.ci/windows`"]
fn the_compiler_works_on_windows_up_to_llvm() {
    let project = saved_on_windows("scanned");
    let installed = from_script("WINEPREFIX").join("drive_c/Program Files/LLVM/bin");
    _ = fs::remove_dir_all(&installed);
    let listed = succeed(&mut under_wine(&project, "list")).stdout;
    assert_has(&listed, r"scanned/add at src\filters\mod.rs:4:8");
    for arguments in [
        "show add --after all",
        "show add --after all --manifest-path shared/../Cargo.toml",
    ] {
        assert_eq!(
            succeed(&mut under_wine(&project, arguments)).stdout,
            output(&project, &format!("{arguments} --target {WINDOWS}"))
        );
    }

    // An archive that was written here is fresh there.
    output(&project, &format!("prebuild --target {WINDOWS}"));
    succeed(&mut under_wine(&project, "prebuild --check"));
    project.replace("shared/amount.rs", "5", "6");
    let errors = fail(&mut under_wine(&project, "prebuild --check"));
    assert_has(&errors, "is stale");

    // It finds the installer's LLVM, or says how to get it.
    let mut show = under_wine(&project, "show add --asm");
    assert_has(&fail(&mut show), "Run `winget install LLVM.LLVM`");

    fs::create_dir_all(&installed).unwrap();
    project.write("empty.c", EMPTY_LLVM);
    let mut mingw = Command::new("x86_64-w64-mingw32-gcc");
    mingw.args(["-shared", "-DMAJOR=22", "empty.c", "-o"]);
    succeed(
        mingw
            .arg(installed.join("LLVM-C.dll"))
            .current_dir(&project.root),
    );
    assert_has(&fail(&mut show), r"LLVM\bin\LLVM-C.dll has no back end for");
}
