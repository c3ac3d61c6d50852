//! Where LLVM's shared library is, on Linux, macOS and Windows.

use super::OLDEST_VERSION;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, iter};

/// Names the library to use.
const LIBRARY_VARIABLE: &str = "HALIDE_LLVM";
/// Names the `llvm-config` of the library to use.
const CONFIG_VARIABLE: &str = "HALIDE_LLVM_CONFIG";

/// The environment variables by which a user chooses an LLVM.
pub const VARIABLES: [&str; 2] = [LIBRARY_VARIABLE, CONFIG_VARIABLE];

/// How far the search for `llvm-config-N` goes. Newer versions are found under the plain name.
const NEWEST_NAMED_VERSION: u32 = 40;

/// Homebrew's folder on Apple's processors, and on Intel's.
const HOMEBREW_FOLDERS: [&str; 2] = ["/opt/homebrew", "/usr/local"];

/// What gets this build host an LLVM that the search finds.
const INSTALL_COMMAND: &str = if cfg!(windows) {
    "winget install LLVM.LLVM"
} else if cfg!(target_os = "macos") {
    "brew install llvm"
} else {
    "rustup default stable"
};

/// The library that the user chose, or else the first that `open` accepts.
pub fn find<T>(open: impl Fn(&Path) -> Result<T, String>) -> Result<T, String> {
    let need = format!("pipelines are compiled with LLVM {OLDEST_VERSION} or later");
    if let Some((variable, path)) = chosen().map_err(|problem| format!("{need}, but {problem}"))? {
        return open(&path).map_err(|problem| {
            let path = path.display();
            format!("{need}, but {variable} leads to {path}, which {problem}")
        });
    }
    let mut passed_over = String::new();
    for path in folders().filter_map(|folder| library_in(&folder)) {
        match open(&path) {
            Ok(library) => return Ok(library),
            Err(problem) => passed_over += &format!("\n{} {problem}", path.display()),
        }
    }
    Err(format!(
        "{need}, and none was found. Run `{INSTALL_COMMAND}`, or set {LIBRARY_VARIABLE} to the \
         path of LLVM's shared library.{passed_over}"
    ))
}

/// The variable that is set, if one is, and the file that it leads to.
fn chosen() -> Result<Option<(&'static str, PathBuf)>, String> {
    let value = |name| env::var_os(name).filter(|value| !value.is_empty());
    if let Some(path) = value(LIBRARY_VARIABLE) {
        return Ok(Some((LIBRARY_VARIABLE, path.into())));
    }
    let Some(config) = value(CONFIG_VARIABLE) else {
        return Ok(None);
    };
    match folder_of_config(&config).and_then(|folder| library_in(&folder)) {
        Some(path) => Ok(Some((CONFIG_VARIABLE, path))),
        None => Err(format!(
            "{CONFIG_VARIABLE} is {}, which is not the llvm-config of such a shared library",
            config.display()
        )),
    }
}

/// The folders that may hold the library, best first. Each is worked out only if it is reached.
fn folders() -> impl Iterator<Item = PathBuf> {
    let toolchain = iter::once_with(|| {
        let rustc = env::var_os("RUSTC").unwrap_or_else(|| "rustc".into());
        Some(printed_path(&rustc, "--print=sysroot")?.join("lib"))
    });
    let versioned = (OLDEST_VERSION..=NEWEST_NAMED_VERSION).rev();
    let configs = iter::once("llvm-config".to_owned())
        .chain(versioned.map(|major| format!("llvm-config-{major}")))
        .filter_map(|config| folder_of_config(config.as_ref()));
    toolchain.flatten().chain(installed()).chain(configs)
}

/// Where Homebrew and LLVM's installer for Windows put it. Neither puts `llvm-config` on the `PATH`.
fn installed() -> Vec<PathBuf> {
    let mut folders = Vec::new();
    if cfg!(target_os = "macos") {
        let chosen = env::var_os("HOMEBREW_PREFIX").map(PathBuf::from);
        let prefixes = chosen
            .into_iter()
            .chain(HOMEBREW_FOLDERS.map(PathBuf::from));
        folders.extend(prefixes.map(|prefix| prefix.join("opt/llvm/lib")));
    }
    if cfg!(windows) {
        let programs = env::var_os("ProgramFiles").map(PathBuf::from);
        folders.extend(programs.map(|programs| programs.join(r"LLVM\bin")));
        folders.extend(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
    }
    folders
}

fn folder_of_config(config: &OsStr) -> Option<PathBuf> {
    printed_path(
        config,
        if cfg!(windows) {
            "--bindir"
        } else {
            "--libdir"
        },
    )
}

fn printed_path(program: &OsStr, argument: &str) -> Option<PathBuf> {
    let output = Command::new(program).arg(argument).output().ok()?;
    let text = String::from_utf8(output.stdout).ok()?;
    output.status.success().then(|| text.trim().into())
}

fn library_in(folder: &Path) -> Option<PathBuf> {
    let entries = fs::read_dir(folder).ok()?;
    let names = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    Some(folder.join(names.filter(|name| is_library(name)).max()?))
}

/// An old library is passed over by its name on Linux, where two LLVMs in one process can clash.
fn is_library(name: &str) -> bool {
    match name.strip_prefix("libLLVM.so.") {
        Some(version) => {
            let major = version
                .split('.')
                .next()
                .and_then(|major| major.parse().ok());
            major.is_some_and(|major: u32| major >= OLDEST_VERSION)
        }
        None => ["libLLVM.dylib", "LLVM-C.dll"].contains(&name),
    }
}

#[test]
fn the_library_is_told_from_its_neighbours() {
    for name in [
        "libLLVM.so.22.1-rust-1.95.0-stable",
        "libLLVM.so.23.1",
        "libLLVM.dylib",
        "LLVM-C.dll",
    ] {
        assert!(is_library(name), "{name}");
    }
    for name in [
        // This one is a script for the linker.
        "libLLVM-22-rust-1.95.0-stable.so",
        "libLLVM.so.20.1",
        "libLLVMSPIRVLib.so.22.1",
        "libLLVMCore.a",
        "LLVM-C.lib",
    ] {
        assert!(!is_library(name), "{name}");
    }
}
