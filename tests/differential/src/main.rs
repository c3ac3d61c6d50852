//! Holds the front end to rustc: builds function bodies as pipelines and as plain Rust, and
//! compares their values.

mod arguments;
mod campaign;
mod case;
mod compare;
mod generate;
mod oracle;
mod pipeline;
mod real_crate;
mod shrink;
mod tally;
mod verdict;
mod watchdog;
mod worker;

use campaign::{Campaign, Jobs, Judge};
use case::{Case, Mark};
use clap::Parser;
use compare::Method;
use generate::{GRAMMAR, Selection, generate};
use std::ops::Range;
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
        judge: Judge,
        /// Shrinks each case that does not meet its mark.
        #[arg(long)]
        shrink: bool,
    },
    /// Generates a body from each seed, compares them, shrinks failures and prints the counts.
    Run {
        #[command(flatten)]
        seeds: Seeds,
        #[command(flatten)]
        campaign: Campaign,
    },
    /// Prints the bodies of some seeds, as a file of cases.
    Show {
        #[command(flatten)]
        seeds: Seeds,
    },
    /// The first half of `run`: prints the bodies with rustc's answers.
    Answer {
        #[command(flatten)]
        seeds: Seeds,
        #[command(flatten)]
        jobs: Jobs,
    },
    /// The second half of `run`, for a file from `answer`. With `--shrinks 0` it needs no rustc.
    Compare {
        file: PathBuf,
        #[command(flatten)]
        campaign: Campaign,
    },
    /// Lists the families of features, each with the kind of misreading that it aims at.
    Families,
    #[command(hide = true)]
    Serve(Method),
}

#[derive(clap::Args)]
#[group(skip)]
struct Seeds {
    /// As in 0..20000, or one seed.
    #[arg(value_parser = parse_seeds)]
    seeds: Range<u64>,
    #[command(flatten)]
    selection: Selection,
}

fn parse_seeds(text: &str) -> Result<Range<u64>> {
    let seeds = match text.split_once("..") {
        Some((start, end)) => start.parse()?..end.parse()?,
        None => text.parse().map(|seed: u64| seed..seed.saturating_add(1))?,
    };
    if seeds.is_empty() {
        Err("the range is empty".into())
    } else {
        Ok(seeds)
    }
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
            judge,
            shrink,
        } => check(read_cases(&file, &names)?, &judge, shrink),
        Command::Run {
            seeds: Seeds { seeds, selection },
            campaign,
        } => campaign.run(&mut Vec::from_iter(seeds), |&seed| {
            generate(seed, &selection)
        }),
        Command::Show {
            seeds: Seeds { seeds, selection },
        } => {
            seeds.for_each(|seed| print!("{}", generate(seed, &selection)));
            Ok(true)
        }
        Command::Answer {
            seeds: Seeds { seeds, selection },
            jobs,
        } => {
            let answered = jobs.map(&mut Vec::from_iter(seeds), |seeds| {
                let mut cases: Vec<_> = seeds
                    .iter()
                    .map(|&seed| generate(seed, &selection))
                    .collect();
                campaign::answer(&mut cases).map(|()| cases)
            })?;
            answered.iter().for_each(|case| print!("{case}"));
            Ok(true)
        }
        Command::Compare { file, campaign } => {
            campaign.run(&mut read_cases(&file, &[])?, Case::clone)
        }
        Command::Families => {
            for family in &GRAMMAR.families {
                println!("{:18}{}", family.name, family.kind.unwrap_or_default());
            }
            Ok(true)
        }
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

fn check(mut cases: Vec<Case>, judge: &Judge, shrinks: bool) -> Result<bool> {
    cases.retain(|case| judge.cargo || case.mark != Mark::RefusedByCargo);
    let verdicts = judge.verdicts(&mut cases)?;
    let mut failures = 0;
    for (case, verdict) in cases.iter().zip(verdicts) {
        let passes = verdict.outcome.meets(case.mark);
        failures += usize::from(!passes);
        println!(
            "{} {}: {verdict}",
            if passes { "ok  " } else { "FAIL" },
            case.name
        );
        if shrinks && !passes {
            judge.print_shrunk(case, &verdict)?;
        }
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
