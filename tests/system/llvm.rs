//! Finding and opening LLVM.
#![cfg(target_os = "linux")]

use crate::command::halide;
use crate::project::*;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

fn with_pipeline(name: &str) -> Project {
    let project = Project::new(name);
    project.write("src/main.rs", &(adder("add", "3") + &printer(&["add"])));
    project
}

/// `cargo halide`, asked for something that takes LLVM, with no LLVM chosen.
fn show_assembly(project: &Project) -> Command {
    let mut command = halide(project, "show add --asm");
    command
        .env_remove("HALIDE_LLVM")
        .env_remove("HALIDE_LLVM_CONFIG");
    command
}

fn toolchains_library() -> PathBuf {
    let sysroot = succeed(Command::new("rustc").arg("--print=sysroot")).stdout;
    let files = fs::read_dir(Path::new(&sysroot).join("lib")).unwrap();
    let mut paths = files.map(|file| file.unwrap().path());
    paths
        .find(|path| path.to_string_lossy().contains("/libLLVM.so."))
        .unwrap()
}

fn script(project: &Project, name: &str, text: &str) -> PathBuf {
    project.write(name, &format!("#!/bin/sh\n{text}\n"));
    let path = project.root.join(name);
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    path
}

#[test]
fn the_command_takes_the_llvm_of_the_toolchain_as_it_is_now() {
    let project = with_pipeline("updated");
    let sysroot = project.root.join("the toolchain");
    fs::create_dir_all(sysroot.join("lib")).unwrap();
    let rustc = format!(
        "[ \"$1\" = --print=sysroot ] && echo '{}' || exec rustc \"$@\"",
        sysroot.display()
    );
    let mut show = show_assembly(&project);
    show.env("RUSTC", script(&project, "rustc", &rustc));

    // An update gives the library another name.
    for name in ["libLLVM.so.22.1-rust-1.95.0", "libLLVM.so.22.1-rust-1.96.0"] {
        let library = sysroot.join("lib").join(name);
        symlink(toolchains_library(), &library).unwrap();
        let traced = succeed(show.env("LD_DEBUG", "files"));
        assert_has(&traced.stdout, "paddb");
        assert_has(&traced.stderr, &format!("file={}", library.display()));
        fs::remove_file(library).unwrap();
    }
}

#[test]
fn llvm_config_can_name_the_library() {
    let project = with_pipeline("configured");
    let folder = toolchains_library().with_file_name("");
    let config = script(&project, "config", &format!("echo '{}'", folder.display()));
    let mut show = show_assembly(&project);
    assert_has(
        &succeed(show.env("HALIDE_LLVM_CONFIG", config)).stdout,
        "paddb",
    );
    assert_has(
        &fail(show.env("HALIDE_LLVM_CONFIG", "true")),
        "HALIDE_LLVM_CONFIG is true, which is not the llvm-config",
    );
}

/// As much of LLVM as is called before a back end is looked for. It has none.
pub const EMPTY_LLVM: &str = "#include <string.h>
void LLVMGetVersion(unsigned *major, unsigned *minor, unsigned *patch) { *major = MAJOR, *minor = 1, *patch = 0; }
char *LLVMCreateMessage(char *text) { return strdup(text); }
int LLVMGetTargetFromTriple(char *triple, void *target, char **error) { *error = triple; return 1; }
char *LLVMCreateTargetMachineOptions(void) { return \"\"; }
void LLVMDisposeMessage() {}
void LLVMDisposeTargetMachineOptions() {}
void LLVMParseCommandLineOptions() {}
void LLVMTargetMachineOptionsSetABI() {}
void LLVMTargetMachineOptionsSetCPU() {}
void LLVMTargetMachineOptionsSetCodeGenOptLevel() {}
void LLVMTargetMachineOptionsSetFeatures() {}
void LLVMTargetMachineOptionsSetRelocMode() {}
";

#[test]
fn a_library_that_will_not_do_is_explained() {
    let project = with_pipeline("unfit");
    project.write("empty.c", EMPTY_LLVM);
    for major in [20, 22] {
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC", "empty.c", &format!("-DMAJOR={major}")]);
        succeed(cc.arg(format!("-o{major}.so")).current_dir(&project.root));
    }
    for (file, problem) in [
        ("absent.so", "absent.so, which cannot be opened"),
        ("empty.c", "empty.c, which cannot be opened"),
        ("20.so", "20.so, which is LLVM 20.1.0"),
        ("22.so", "22.so has no back end for "),
    ] {
        let mut build = project.cargo("build");
        let errors = fail(build.env("HALIDE_LLVM", project.root.join(file)));
        assert_has(&errors, problem);
    }
    assert_eq!(project.run("run"), "[3]");

    // With nothing to compile, LLVM is not looked for.
    let mut documented = project.cargo("build");
    succeed(documented.env("DOCS_RS", "1").env("HALIDE_LLVM", "absent"));
}
