//! `cargo halide debug`: runs a binary or a test on the simulator, under its debugger.

use super::package::{flag, option, repeated, values};
use clap::{Arg, ArgGroup, ArgMatches, Command};
use halide_build_support::cargo::Result;
use std::{env, fs, path, process};

/// The options that go to cargo as they are.
const FORWARDED: [&str; 6] = [
    "manifest-path",
    "package",
    "features",
    "bin",
    "example",
    "test",
];

pub fn command() -> Command {
    Command::new("debug")
        .about("Runs a binary or a test on the simulator, under its debugger")
        .args([
            option(
                "bin",
                "NAME",
                "The binary to run [default: the package's only one]",
            ),
            option("example", "NAME", "The example to run"),
            option("test", "NAME", "The test target to run"),
            flag("lib", "Run the library's unit tests"),
            flag("cpu", "Debug CPU schedules too"),
            option("command", "FILE", "Commands to obey first").short('x'),
            option(
                "manifest-path",
                "PATH",
                "The package's Cargo.toml [default: the nearest]",
            ),
            option("package", "NAME", "The package, in a workspace").short('p'),
            repeated("features", "FEATURES", "Features to turn on").short('F'),
            flag(
                "release",
                "Build with optimisation, which makes the simulator much faster",
            ),
            Arg::new("arguments")
                .value_name("ARGUMENTS")
                .help("The program's arguments, or a test's name")
                .num_args(0..)
                .last(true),
        ])
        .group(ArgGroup::new("program").args(["bin", "example", "test", "lib"]))
}

pub fn run(options: &ArgMatches) -> Result<()> {
    let is_test = options.contains_id("test") || options.get_flag("lib");
    let mut cargo = process::Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args([
        if is_test { "test" } else { "run" },
        "--features=halide-rt/sim",
    ]);
    for name in FORWARDED {
        cargo.args(
            values(options, name)
                .iter()
                .map(|value| format!("--{name}={value}")),
        );
    }
    let flags = ["lib", "release"]
        .into_iter()
        .filter(|name| options.get_flag(name));
    cargo.args(flags.map(|name| format!("--{name}"))).arg("--");
    if is_test {
        cargo.args(["--test-threads=1", "--nocapture"]);
    }
    cargo.args(values(options, "arguments"));
    let mode = if options.get_flag("cpu") {
        "debug,cpu"
    } else {
        "debug"
    };
    cargo.env("HALIDE_DEVICE", "sim").env("HALIDE_SIM", mode);
    if let Some(file) = options.get_one::<String>("command") {
        // A test runs in its package's folder, which need not be this one.
        let path = fs::read_to_string(file).and_then(|_| path::absolute(file));
        cargo.env(
            "HALIDE_SIM_COMMANDS",
            path.map_err(|error| format!("cannot read {file}: {error}"))?,
        );
    }
    let status = cargo
        .status()
        .map_err(|error| format!("cannot run cargo: {error}"))?;
    status
        .success()
        .then_some(())
        .ok_or(format!("cargo ended with {status}"))
}
