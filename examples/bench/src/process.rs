//! Running other programs.

use anyhow::{Context, Result, ensure};
use halide_examples::{checkout, target_directory};
use std::env;
use std::io;
use std::process::{Command, Stdio};

/// Runs a command to its end. All that it prints goes to standard error.
pub fn run(command: &mut Command) -> Result<()> {
    finish(command.stdout(io::stderr())).map(drop)
}

/// Runs a command to its end, in this program's stead.
pub fn hand_over(command: &mut Command) -> Result<()> {
    finish(command.stdout(Stdio::inherit())).map(drop)
}

/// Runs a command to its end, and returns its standard output.
pub fn output(command: &mut Command) -> Result<Vec<u8>> {
    finish(command.stdout(Stdio::piped()))
}

fn finish(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot start {:?}", command.get_program()))?;
    ensure!(output.status.success(), "{command:?}: {}", output.status);
    Ok(output.stdout)
}

pub fn cargo() -> Command {
    Command::new(env::var_os("CARGO").unwrap_or("cargo".into()))
}

/// This program, built again with a cargo feature. It is built apart, so that this one stays.
pub fn bench_with_feature(feature: &str) -> Command {
    let mut command = cargo();
    command.args(["run", "--release", "--bin", "bench", "--features", feature]);
    command
        .arg("--target-dir")
        .arg(target_directory().join("featured"));
    command.arg("--").current_dir(checkout());
    command
}
