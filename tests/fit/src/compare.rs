//! The automatic schedules of programs beside those by hand.

use crate::programs::{self, Program};
use crate::sample;
use crate::timing::{Call, compile};
use anyhow::{Context, Result, anyhow};
use halide_core::schedule::auto;
use std::time::Instant;

/// The time that each schedule is run for.
const SECONDS: f64 = 0.25;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    subject: crate::Subject,
    /// Prints the automatic schedules, and times nothing
    #[arg(long)]
    show: bool,
    /// Also times so many other states of the search, and takes the fastest if it beats the schedules by hand
    #[arg(long, default_value_t = 0)]
    tuned: usize,
}

pub fn run(options: &Options) -> Result<()> {
    let subject = &options.subject;
    let prices = crate::prices(&subject.level, subject.prices.as_ref())?;
    let mut shares = Vec::new();
    println!("The time by hand, and that over the time with no schedule and with estimates.");
    println!("Then the MiB of scratch memory with no schedule, with estimates and by hand.");
    println!(
        "{:28} threads       ms  unaided estimate  unaided estimate     hand",
        "program"
    );
    for name in programs::names(&subject.programs)? {
        let program = Program::read(&name, &subject.level)?;
        let bare = program.unaided();
        let mut schedules = Vec::new();
        for given in [&bare, &program.estimated] {
            let start = Instant::now();
            let mut scheduler = program.scheduler(given, prices)?;
            let (written, mut notes) = scheduler
                .explained()
                .map_err(|it| anyhow!("{name}: {}", it.message))?;
            if options.show {
                let (lines, time) = (
                    auto::text(&program.pipeline, &written).unwrap_or_default(),
                    start.elapsed(),
                );
                let versions = auto::labels(&program.pipeline, given, &program.target);
                let versions = versions.map_err(|it| anyhow!("{name}: {}", it.message))?;
                notes.extend(versions.iter().map(|it| format!("a version where {it}")));
                println!(
                    "{name}, in {time:.0?}, and {:.0?} with its versions\n// {}\n{}\n",
                    start.elapsed() - time,
                    notes.join("\n// "),
                    lines.join("\n")
                );
            }
            // A build would add versions for other shapes, which only the compiler's own prices can.
            schedules.push(if subject.prices.is_none() {
                given.clone()
            } else {
                written
            });
        }
        if options.show {
            continue;
        }
        let mut scheduler = program.scheduler(&program.estimated, prices)?;
        let mut call = Call::typical(&program, &scheduler)?;
        let automatic = schedules.len();
        schedules.extend(program.by_hand.iter().cloned());
        if options.tuned > 0 {
            let dice = &mut fastrand::Rng::with_seed(0);
            for state in sample::states(&mut scheduler, prices, options.tuned, dice) {
                schedules.push(
                    scheduler
                        .schedule(&state)
                        .map_err(|it| anyhow!(it.message))?,
                );
            }
        }
        let codes = compile(&program, &schedules)
            .into_iter()
            .collect::<Result<Vec<_>>>()
            .context(name.clone())?;
        codes
            .iter()
            .rev()
            .try_for_each(|code| call.check(code))
            .context(name.clone())?;
        let mut scratch = String::new();
        for code in codes.iter().take(automatic + 1) {
            scratch += &format!(
                "{:9.1}",
                call.scratch_bytes(code)? as f64 / f64::from(1 << 20)
            );
        }
        for &threads in &subject.threads {
            let times = call.race(&Vec::from_iter(&codes), threads, SECONDS)?;
            let hand = times[automatic..]
                .iter()
                .copied()
                .reduce(f64::min)
                .unwrap_or(times[automatic - 1]);
            let own = Vec::from_iter(times[..automatic].iter().map(|it| hand / it));
            println!(
                "{name:28} {threads:7} {:8.3} {}{scratch}",
                hand * 1e3,
                row(&own)
            );
            shares.push((threads, own));
        }
    }
    for &threads in subject.threads.iter().filter(|_| !shares.is_empty()) {
        let rows = Vec::from_iter(shares.iter().filter(|it| it.0 == threads).map(|it| &it.1));
        let mean = |column: usize| {
            (rows.iter().map(|it| it[column].ln()).sum::<f64>() / rows.len() as f64).exp()
        };
        println!(
            "{:28} {threads:7} {:8} {}",
            "geometric mean",
            "",
            row(&Vec::from_iter((0..rows[0].len()).map(mean)))
        );
    }
    Ok(())
}

fn row(shares: &[f64]) -> String {
    shares.iter().map(|share| format!("{share:9.2}")).collect()
}
