//! Runs the target's C compiler and archiver.
//!
//! `CC`, `CXX`, `CFLAGS`, `AR` and their forms for one target choose the tools, as they do in a
//! build script. `scratch` is a folder that nothing else is using.

use halide_build_support::cargo::{Result, ar, files};
use halide_c::interface::Source;
use std::env::consts::{ARCH, OS};
use std::path::Path;

/// An object file.
pub fn compile(source: &Source, triple: &str, scratch: &Path) -> Result<Vec<u8>> {
    let (language, variable, name) = match source.is_cpp {
        true => ("C++", "CXX", "interface.cpp"),
        false => ("C", "CC", "interface.c"),
    };
    let failed = |error: String| {
        format!(
            "the C interface needs a {language} compiler for {triple}, which `{variable}` can name: {error}"
        )
    };
    files::create_folder(scratch)?;
    files::write(&scratch.join(name), source.text.as_bytes())?;
    let compiler = tools(triple, scratch).cpp(source.is_cpp).try_get_compiler();
    let compiler = compiler.map_err(|error| failed(error.to_string()))?;
    let mut command = compiler.to_command();
    if compiler.is_like_msvc() {
        command.arg("/utf-8");
        if !source.is_cpp {
            command.arg("/std:c11");
        }
        if !source.is_cpp && !compiler.is_like_clang_cl() {
            command.arg("/experimental:c11atomics");
        }
    }
    command
        .current_dir(scratch)
        .args(match compiler.is_like_msvc() {
            true => &["/c", "/Fointerface.o"][..],
            false => &["-c", "-o", "interface.o"],
        });
    let output = command.arg(name).output();
    let output = output
        .map_err(|error| failed(format!("cannot run {}: {error}", compiler.path().display())))?;
    if !output.status.success() {
        return Err(failed(
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into(),
        ));
    }
    files::read(&scratch.join("interface.o"))
}

/// The file name and the bytes of a static library.
pub fn archive(
    stem: &str,
    objects: &[Vec<u8>],
    triple: &str,
    scratch: &Path,
) -> Result<(String, Vec<u8>)> {
    files::create_folder(scratch)?;
    let mut build = tools(triple, scratch);
    for (place, object) in objects.iter().enumerate() {
        let path = scratch.join(format!("{stem}.{place}.o"));
        files::write(&path, object)?;
        build.object(path);
    }
    build
        .try_compile("emitted")
        .map_err(|error| format!("cannot make a static library for {triple}: {error}"))?;
    let library = files::read(&scratch.join(ar::file_name("emitted", triple)))?;
    Ok((ar::file_name(stem, triple), library))
}

fn tools(triple: &str, scratch: &Path) -> cc::Build {
    // The build host matters only in whether it is the target.
    let is_native =
        triple.starts_with(ARCH) && triple.contains(if OS == "macos" { "darwin" } else { OS });
    let host = if is_native {
        triple.to_owned()
    } else {
        format!("{ARCH}-unknown-{OS}")
    };
    let mut build = cc::Build::new();
    build
        .cargo_metadata(false)
        .cargo_warnings(false)
        .emit_rerun_if_env_changed(false);
    build
        .target(triple)
        .host(&host)
        .opt_level(2)
        .debug(false)
        .out_dir(scratch);
    build
}
