//! The fuzzer's command line.

use clap::{Parser, Subcommand};
use halide_core::ir::Target;
use halide_harness::fuzz::{Campaign, Case, Style, Worker, serve, shrink};
use std::error::Error;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::path::PathBuf;
use std::process::ExitCode;
use std::{env, fs, thread};

/// Checks random pipelines under random schedules against the evaluator.
///
/// Where a command takes a CASE, it is a seed, or a file that holds a pipeline.
#[derive(Parser)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Runs a range of seeds, shrinks the failures and prints the counts.
    Run {
        /// As in 0..20000.
        #[arg(value_parser = parse_range)]
        seeds: Range<u64>,
        #[command(flatten)]
        style: Style,
        /// The number of processes. The default is one for each core.
        #[arg(long, short)]
        jobs: Option<NonZeroUsize>,
        /// A file that records the seeds that passed, so that runs resume and add up.
        #[arg(long)]
        ledger: Option<PathBuf>,
        /// Stops at the interpreter, and makes no machine code.
        #[arg(long, conflicts_with = "ledger")]
        interpreted: bool,
        /// How many failures of each kind to shrink.
        #[arg(long, default_value_t = 1)]
        shrinks: usize,
        /// Stops after this many failures.
        #[arg(long, default_value_t = 100)]
        most_failures: u64,
    },
    /// Runs one case, and prints it as it was accepted, with its refusals and its fault.
    Try {
        case: String,
        #[command(flatten)]
        style: Style,
        /// Shrinks it, if it fails.
        #[arg(long)]
        shrink: bool,
    },
    /// Prints a case, or its code after a pass.
    Show {
        case: String,
        #[command(flatten)]
        style: Style,
        /// The pass's name, or `all`.
        #[arg(long)]
        after: Option<String>,
    },
    #[command(hide = true)]
    Serve,
}

fn main() -> ExitCode {
    match run(Arguments::parse().command) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

/// Says whether all went well.
fn run(command: Command) -> Result<bool, Box<dyn Error>> {
    match command {
        Command::Run {
            seeds,
            style,
            jobs,
            ledger,
            interpreted,
            shrinks,
            most_failures,
        } => {
            let workers = jobs.map_or_else(thread::available_parallelism, Ok)?.get();
            let (program, natively) = (env::current_exe()?, !interpreted);
            let tally = Campaign {
                program,
                seeds,
                style,
                workers,
                natively,
                shrinks,
                most_failures,
                ledger,
            }
            .run()?;
            println!("{tally}");
            Ok(tally.failures() == 0)
        }
        Command::Try {
            case,
            style,
            shrink: shrinks,
        } => {
            let mut worker = Worker::new(env::current_exe()?);
            let mut report = worker.run(&load(&case, style)?, true)?;
            if let (Some(fault), true) = (&mut report.fault, shrinks) {
                (report.case, *fault) = shrink(&mut worker, &report.case, fault)?;
            }
            print!("{}", report.case);
            report
                .refusals
                .iter()
                .for_each(|message| println!("// refused: {message}"));
            match &report.fault {
                Some(fault) => println!("/* [{}] {} */", fault.culprit, fault.message),
                None => println!("// calls: {}", report.outcomes.join(", ")),
            }
            Ok(report.is_accepted)
        }
        Command::Show {
            case,
            style,
            after: None,
        } => {
            print!("{}", load(&case, style)?);
            Ok(true)
        }
        Command::Show {
            case,
            style,
            after: Some(wanted),
        } => {
            let case = load(&case, style)?;
            let program = case.program(&Target::x86(case.level))?;
            let lowered = program.lower(0)?;
            let mut is_known = false;
            for (pass, function) in &lowered.passes {
                if [pass, &"all"].contains(&&&*wanted) {
                    println!("// after {pass}\n{}", lowered.text(function));
                    is_known = true;
                }
            }
            let names: Vec<_> = lowered.passes.iter().map(|(pass, _)| *pass).collect();
            is_known
                .then_some(true)
                .ok_or_else(|| format!("the passes are: {}", names.join(", ")).into())
        }
        Command::Serve => Ok(serve().map(|()| true)?),
    }
}

fn load(case: &str, style: Style) -> Result<Case, Box<dyn Error>> {
    if let Ok(seed) = case.parse() {
        return Ok(Case::generate(seed, style));
    }
    let text = fs::read_to_string(case).map_err(|error| format!("{case}: {error}"))?;
    Ok(text.trim_start_matches('\u{feff}').parse()?)
}

fn parse_range(text: &str) -> Result<Range<u64>, String> {
    let ends = text
        .split_once("..")
        .and_then(|(start, end)| start.parse().ok().zip(end.parse().ok()));
    ends.map(|(start, end)| start..end)
        .ok_or_else(|| "write it as 0..20000".to_owned())
}
