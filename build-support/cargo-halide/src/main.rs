//! `cargo halide`: looks inside a package's pipelines, and compiles them outside a build.

mod debug;
mod emit;
mod libraries;
mod list;
mod measure;
mod package;
mod picture;
mod prebuild;
mod sample_options;
mod schedule;
mod select;
mod show;
mod source;
mod tune;

use cargo_halide::{native, sample};
use clap::Command;
use halide_build_support::cargo::Result;
use std::io::{self, Write};
use std::process::ExitCode;

fn main() -> ExitCode {
    // Cargo passes its subcommand's name first.
    let arguments = std::env::args_os().enumerate();
    let arguments = arguments.filter(|(place, argument)| *place != 1 || argument != "halide");
    let matches = Command::new("cargo-halide")
        .bin_name("cargo halide")
        .version(env!("CARGO_PKG_VERSION"))
        .about("Looks inside a package's pipelines, and compiles them outside a build")
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommands(
            [
                list::command(),
                show::command(),
                schedule::command(),
                tune::command(),
                picture::command(),
                emit::command(),
                prebuild::command(),
            ]
            .map(package::with_options),
        )
        .subcommand(debug::command())
        .get_matches_from(arguments.map(|(_, argument)| argument));
    let outcome = halide_core::with_large_stack(|| match matches.subcommand() {
        Some(("list", options)) => list::run(options),
        Some(("show", options)) => show::run(options),
        Some(("schedule", options)) => schedule::run(options),
        Some(("tune", options)) => tune::run(options),
        Some(("picture", options)) => picture::run(options),
        Some(("debug", options)) => debug::run(options),
        Some(("emit", options)) => emit::run(options),
        Some(("prebuild", options)) => prebuild::run(options),
        _ => unreachable!("clap requires one of the subcommands"),
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            eprintln!("error: {message}");
            ExitCode::FAILURE
        }
    }
}

/// Writes to standard output. A reader that has seen enough, such as `head`, is no error.
fn print(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(format!("cannot write the output: {error}"))
        }
        _ => Ok(()),
    }
}
