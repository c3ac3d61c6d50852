//! Holds the front end to rustc: builds function bodies as pipelines and as plain Rust, and
//! compares their values.

mod arguments;
mod case;
mod compare;
mod oracle;
mod pipeline;
mod verdict;
mod watchdog;
mod worker;

use case::{Case, Mark};
use clap::Parser;
use compare::Method;
use oracle::Oracle;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Builds function bodies as pipelines and as plain Rust, and compares their values.
#[derive(Parser)]
enum Command {
    /// Prints what becomes of each case in a file, and fails unless each meets its mark.
    Check {
        file: PathBuf,
        /// Checks only these.
        names: Vec<String>,
        #[command(flatten)]
        method: Method,
    },
    #[command(hide = true)]
    Serve(Method),
}

fn main() -> ExitCode {
    match run(Command::parse()) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

/// Says whether all went well.
fn run(command: Command) -> Result<bool> {
    match command {
        Command::Check {
            file,
            names,
            method,
        } => check(read_cases(&file, &names)?, &method),
        Command::Serve(method) => worker::serve(&method).map(|()| true),
    }
}

fn read_cases(file: &Path, names: &[String]) -> Result<Vec<Case>> {
    let text = fs::read_to_string(file).map_err(|error| format!("{}: {error}", file.display()))?;
    let mut cases = case::parse(&text)?;
    if let Some(name) = names
        .iter()
        .find(|name| cases.iter().all(|case| case.name != **name))
    {
        return Err(format!("{} has no case `{name}`", file.display()).into());
    }
    cases.retain(|case| names.is_empty() || names.contains(&case.name));
    if cases.is_empty() {
        return Err(format!("{} has no cases", file.display()).into());
    }
    Ok(cases)
}

fn check(mut cases: Vec<Case>, method: &Method) -> Result<bool> {
    cases.retain(|case| case.mark != Mark::RefusedByCargo);
    Oracle::new()?.answer(&mut cases)?;
    let mut failures = 0;
    for (case, verdict) in cases.iter().zip(worker::verdicts(&cases, method)?) {
        let passes = verdict.outcome.meets(case.mark);
        failures += usize::from(!passes);
        println!(
            "{} {}: {verdict}",
            if passes { "ok  " } else { "FAIL" },
            case.name
        );
    }
    println!("{failures} of {} cases failed", cases.len());
    Ok(failures == 0)
}

/// Where built crates and rustc's answers are kept: beside the program, in cargo's `target`.
fn work_folder() -> Result<PathBuf> {
    let folder = env::current_exe()?.with_file_name("differential-cache");
    fs::create_dir_all(&folder)?;
    Ok(folder)
}
