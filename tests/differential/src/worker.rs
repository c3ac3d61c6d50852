//! Compares cases in a child process, so that a crash or a hang is a verdict like any other.
//!
//! The child reads a file of answered cases, and prints a line for each.

use crate::case::{self, Case};
use crate::compare::{Method, compare};
use crate::verdict::{Outcome, Verdict};
use crate::{Result, watchdog};
use std::io::{self, Seek, Write};
use std::process::Command;

/// The processor time after which a case counts as hung.
const SECONDS_PER_CASE: i64 = 30;

/// The parent's side.
pub fn verdicts(cases: &[Case], method: &Method) -> Result<Vec<Verdict>> {
    let mut verdicts = Vec::new();
    while verdicts.len() < cases.len() {
        let mut input = tempfile::tempfile()?;
        let text: String = cases[verdicts.len()..]
            .iter()
            .map(Case::to_string)
            .collect();
        input.write_all(text.as_bytes())?;
        input.rewind()?;
        let passing: Vec<_> = method.passing.iter().map(ToString::to_string).collect();
        let output = Command::new(std::env::current_exe()?)
            .args([
                "serve",
                "--passing",
                &passing.join(","),
                "--sets",
                &method.sets.to_string(),
            ])
            .args(method.jit.then_some("--jit"))
            .env("RUST_BACKTRACE", "0")
            .stdin(input)
            .output()?;
        verdicts.extend(
            String::from_utf8(output.stdout)?
                .lines()
                .flat_map(str::parse),
        );
        if verdicts.len() < cases.len() {
            let errors = String::from_utf8_lossy(&output.stderr);
            verdicts.push(Outcome::Crashed.because(output.status, errors.trim()));
        }
    }
    Ok(verdicts)
}

/// The child's side.
pub fn serve(method: &Method) -> Result<()> {
    std::panic::set_hook(Box::new(|panic| {
        let place = panic
            .location()
            .map(ToString::to_string)
            .unwrap_or_default();
        eprintln!(
            "panic at {place}: {}",
            panic.payload_as_str().unwrap_or_default()
        );
    }));
    let cases = case::parse(&io::read_to_string(io::stdin())?)?;
    halide_core::with_large_stack(|| {
        for case in &cases {
            watchdog::allow(SECONDS_PER_CASE);
            println!("{}", compare(case, method).to_line());
        }
    });
    Ok(())
}
