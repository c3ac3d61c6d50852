//! The tool that fits the automatic scheduler's prices. `docs/autoscheduling.md` has the method.
//!
//! It reads the programs from the checkout in the current folder, and needs no cargo.

mod compare;
mod fit;
mod generated;
mod programs;
mod sample;
mod shapes;
mod timing;

use anyhow::{Context, Result};
use clap::{Args, Parser, Subcommand};
use halide_core::ir::{Cpu, Prices, Target};
use halide_core::schedule::auto::Machine;
use std::collections::BTreeMap;
use std::path::PathBuf;

#[derive(Parser)]
#[command(about)]
struct Options {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Times the search's best states and random walks from them, and prints a line of JSON for each
    Sample(sample::Options),
    /// Fits prices to such lines, and reports how well they rank the programs that were left out
    Fit(fit::Options),
    /// Times each program with no schedule, with estimates and by hand
    Compare(compare::Options),
    /// Times each program with no schedule at three sizes, and in other layouts
    Shapes(shapes::Options),
}

/// What to compile, and for which machine.
#[derive(Args)]
struct Subject {
    /// Programs, or sets of them: gallery, unseen, fitted, held_out, generated:FIRST..END
    #[arg(required = true)]
    programs: Vec<String>,
    /// v3 for AVX2, v4 for AVX-512, or gpu
    #[arg(long, default_value = "v4")]
    level: String,
    /// The counts of threads to time with
    #[arg(long, default_value = "2", value_delimiter = ',')]
    threads: Vec<usize>,
    /// Prices that `fit --json` wrote, in the place of the compiler's own
    #[arg(long)]
    prices: Option<PathBuf>,
}

fn target(level: &str) -> Target {
    Target::x86(if level == "v4" {
        Cpu::X86V4
    } else {
        Cpu::X86V3
    })
}

fn prices(level: &str, file: Option<&PathBuf>) -> Result<Prices> {
    let mut prices = Machine::new(&target(level), level == "gpu").prices;
    if let Some(file) = file {
        let text =
            std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
        let values: BTreeMap<String, f64> = serde_json::from_slice(&text)?;
        for (name, price) in prices.each() {
            *price = values.get(name).copied().unwrap_or(*price);
        }
    }
    Ok(prices)
}

fn main() -> Result<()> {
    // Lowering recurses as deeply as a program's expressions nest.
    rayon::ThreadPoolBuilder::new()
        .stack_size(256 << 20)
        .build_global()?;
    halide_core::with_large_stack(|| match Options::parse().command {
        Command::Sample(options) => sample::run(&options),
        Command::Fit(options) => fit::run(&options),
        Command::Compare(options) => compare::run(&options),
        Command::Shapes(options) => shapes::run(&options),
    })
}
