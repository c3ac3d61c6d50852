//! Finds LLVM: the one inside rustc, or else one installed on the system.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

const OLDEST_VERSION: u32 = 21;
/// How far the search for `llvm-config-N` goes. Newer versions are found under the plain name.
const NEWEST_NAMED_VERSION: u32 = 40;
/// Names the `llvm-config` of the LLVM to use in place of rustc's.
const OVERRIDE: &str = "HALIDE_LLVM_CONFIG";

struct Llvm {
    library: PathBuf,
    major: u32,
}

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-env-changed={OVERRIDE}");
    println!("cargo::rustc-check-cfg=cfg(llvm_21)");
    if let Err(message) = find().and_then(|llvm| link(&llvm)) {
        println!("cargo::error={message}");
    }
}

fn find() -> Result<Llvm, String> {
    if let Some(config) = env::var_os(OVERRIDE) {
        return on_system(&config).ok_or_else(|| {
            format!(
                "{OVERRIDE} is {config:?}, which is not the llvm-config of a shared LLVM library of \
                 version {OLDEST_VERSION} or later"
            )
        });
    }
    let versioned = (OLDEST_VERSION..=NEWEST_NAMED_VERSION).rev();
    let mut configs = std::iter::once("llvm-config".to_owned())
        .chain(versioned.map(|major| format!("llvm-config-{major}")));
    inside_rustc()
        .or_else(|| configs.find_map(|config| on_system(config.as_ref())))
        .ok_or_else(|| {
            format!(
                "halide-build-support needs LLVM {OLDEST_VERSION} or later as a shared library, and \
                 found none in this Rust toolchain or through llvm-config. Use a toolchain from \
                 rustup, or install LLVM and set {OVERRIDE} to the path of its llvm-config."
            )
        })
}

fn inside_rustc() -> Option<Llvm> {
    let rustc = env::var_os("RUSTC").unwrap_or_else(|| OsString::from("rustc"));
    let sysroot = output_of(&rustc, &["--print", "sysroot"])?;
    let about = output_of(&rustc, &["-vV"])?;
    let (_, version) = about.split_once("LLVM version: ")?;
    in_directory(&Path::new(&sysroot).join("lib"), version)
}

fn on_system(config: &OsStr) -> Option<Llvm> {
    let version = output_of(config, &["--version"])?;
    in_directory(output_of(config, &["--libdir"])?.as_ref(), &version)
}

fn in_directory(directory: &Path, version: &str) -> Option<Llvm> {
    let major = version.split('.').next()?.parse().ok()?;
    if major < OLDEST_VERSION {
        return None;
    }
    let versioned = format!("libLLVM.so.{major}.");
    let is_library = |name: &str| {
        name.starts_with(&versioned) || ["libLLVM.dylib", "LLVM-C.lib"].contains(&name)
    };
    let library = fs::read_dir(directory)
        .ok()?
        .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
        .filter(|name| is_library(name))
        .min()?;
    let library = directory.join(library);
    Some(Llvm { library, major })
}

fn output_of(program: &OsStr, arguments: &[&str]) -> Option<String> {
    let output = Command::new(program).args(arguments).output().ok()?;
    let text = String::from_utf8(output.stdout).ok()?;
    output.status.success().then(|| text.trim().to_owned())
}

/// Links through `OUT_DIR`, because cargo puts the search paths that are inside its target
/// directory, and only those, on the loader's path for tests and for other crates' build scripts.
fn link(llvm: &Llvm) -> Result<(), String> {
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("cargo did not set OUT_DIR")?);
    let (name, linker_name) = match llvm.library.extension().and_then(OsStr::to_str) {
        Some("lib") => ("LLVM-C", "LLVM-C.lib"),
        Some("dylib") => ("LLVM", "libLLVM.dylib"),
        _ => ("LLVM", "libLLVM.so"),
    };
    let own_name = llvm.library.file_name().unwrap_or_default();
    for alias in [own_name, linker_name.as_ref()] {
        place(&llvm.library, &out.join(alias))
            .map_err(|error| format!("cannot link to {}: {error}", llvm.library.display()))?;
    }
    // `cargo check` leaves those paths out for build scripts, and gives them only this folder.
    if let Some(profile) = out.ancestors().nth(3) {
        let _ = place(&llvm.library, &profile.join("deps").join(own_name));
    }
    if let Some(folder) = llvm.library.parent() {
        println!("cargo::metadata=folder={}", folder.display());
    }
    println!("cargo::rerun-if-changed={}", llvm.library.display());
    println!("cargo::rustc-link-search=native={}", out.display());
    println!("cargo::rustc-link-lib=dylib={name}");
    if llvm.major == 21 {
        println!("cargo::rustc-cfg=llvm_21");
    }
    Ok(())
}

fn place(library: &Path, alias: &Path) -> io::Result<()> {
    if alias.symlink_metadata().is_ok() {
        fs::remove_file(alias)?;
    }
    #[cfg(unix)]
    return std::os::unix::fs::symlink(library, alias);
    #[cfg(not(unix))]
    return fs::copy(library, alias).map(drop);
}
