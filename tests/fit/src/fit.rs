//! Fits prices to timings, by damped least squares on logarithms.
//!
//! The search only compares states of one program, so a *race*, which is one program on one machine with
//! one count of threads, has an offset of its own that costs little. A machine has one that is free. Each
//! price is also drawn towards its old value, which keeps those that the timings say little about.

use crate::programs::Program;
use crate::sample::Timing;
use anyhow::{Context, Result};
use halide_core::ir::Prices;
use halide_core::schedule::auto::{Scheduler, State, text};
use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Mutex;

/// The weight of a race's own offset, and of a price's distance from its old value.
const OFFSET_WEIGHT: f64 = 0.35;
const PRIOR_WEIGHT: f64 = 0.25;
/// An error counts less and less past this.
const OUTLIER: f64 = 0.15;
/// The step by which a price's effect is measured.
const PROBE: f64 = 0.02;
const ROUNDS: usize = 12;
/// Two states are only asked to be ranked if their times differ by this factor.
const DISTINCT: f64 = 1.1;

#[derive(clap::Args)]
pub struct Options {
    /// What `sample` printed
    #[arg(required = true)]
    timings: Vec<PathBuf>,
    #[arg(long, default_value = "v4")]
    level: String,
    /// The prices to start from
    #[arg(long)]
    prices: Option<PathBuf>,
    /// Where to write the prices, for `--prices`. They are also printed as Rust
    #[arg(long)]
    json: Option<PathBuf>,
    /// Reports on each race, and fits nothing
    #[arg(long)]
    report: bool,
    /// Prints, for each race of this program, the schedules that are predicted and measured fastest
    #[arg(long)]
    show: Vec<String>,
}

struct Race {
    machine: String,
    threads: usize,
    /// Each with the logarithm of its nanoseconds.
    states: Vec<(State, f64)>,
}

/// One program.
struct Subject {
    program: Program,
    scheduler: Mutex<Scheduler>,
    races: Vec<Race>,
}

impl Subject {
    /// For each race, each state's predicted time over the measured one, as a logarithm.
    fn errors(&self, prices: Prices) -> Vec<Vec<f64>> {
        let mut scheduler = self.scheduler.lock().expect("no thread panics");
        let errors = |race: &Race| {
            scheduler.set_machine(&|it| (it.prices, it.threads) = (prices, race.threads as f64));
            let error = |(state, time): &(State, f64)| {
                scheduler.time(state).map_or(0.0, |it| it.ln() - time)
            };
            race.states.iter().map(error).collect()
        };
        self.races.iter().map(errors).collect()
    }
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len().max(1) as f64
}

fn read(options: &Options, prices: Prices) -> Result<Vec<Subject>> {
    let mut all = BTreeMap::<String, BTreeMap<(usize, String, usize), Vec<Timing>>>::new();
    for (file, path) in options.timings.iter().enumerate() {
        let text = std::fs::read_to_string(path)
            .with_context(|| format!("cannot read {}", path.display()))?;
        for timing in serde_json::Deserializer::from_str(&text).into_iter::<Timing>() {
            let timing = timing.with_context(|| format!("in {}", path.display()))?;
            if timing.level == options.level {
                let races = all.entry(timing.program.clone()).or_default();
                races
                    .entry((file, timing.machine.clone(), timing.threads))
                    .or_default()
                    .push(timing);
            }
        }
    }
    let subject = |(name, timings): (String, BTreeMap<_, Vec<Timing>>)| {
        let program = Program::read(&name, &options.level)?;
        let (mut scheduler, mut races) =
            (program.scheduler(&program.estimated, prices)?, Vec::new());
        for ((_, machine, threads), timings) in timings {
            // The space may have changed since a state was timed.
            let known = timings
                .into_iter()
                .filter(|it| scheduler.time(&it.state).is_some());
            let states = Vec::from_iter(known.map(|it| (it.state, (it.seconds * 1e9).ln())));
            races.extend((states.len() > 1).then_some(Race {
                machine,
                threads,
                states,
            }));
        }
        Ok(Subject {
            program,
            scheduler: Mutex::new(scheduler),
            races,
        })
    };
    all.into_par_iter().map(subject).collect()
}

/// The errors that the fit makes least, before their weights.
fn residuals(subjects: &[Subject], prices: Prices) -> DVector<f64> {
    let errors: Vec<_> = subjects
        .par_iter()
        .with_max_len(1)
        .flat_map_iter(|it| it.errors(prices))
        .collect();
    let races = Vec::from_iter(subjects.iter().flat_map(|it| &it.races));
    let mut offsets = BTreeMap::<&str, Vec<f64>>::new();
    for (race, errors) in races.iter().zip(&errors) {
        offsets.entry(&race.machine).or_default().push(mean(errors));
    }
    // The machines' offsets add up to nothing, so that the prices are those of their mean.
    let common = mean(&Vec::from_iter(offsets.values().map(|it| mean(it))));
    let mut residuals = Vec::new();
    for (race, errors) in races.iter().zip(&errors) {
        let (own, machine) = (mean(errors), mean(&offsets[&*race.machine]) - common);
        residuals.extend(errors.iter().map(|it| it - own));
        residuals.push(OFFSET_WEIGHT * (errors.len() as f64).sqrt() * (own - machine));
    }
    DVector::from_vec(residuals)
}

fn scaled(mut prices: Prices, logs: &DVector<f64>) -> Prices {
    prices
        .each()
        .into_iter()
        .zip(logs)
        .for_each(|((_, price), log)| *price *= log.exp());
    prices
}

fn fit(subjects: &[Subject], mut old: Prices) -> Prices {
    let count = old.each().len();
    let loss = |errors: &DVector<f64>, logs: &DVector<f64>| {
        let robust = errors
            .iter()
            .map(|it| 2.0 * OUTLIER * (it.hypot(OUTLIER) - OUTLIER));
        robust.sum::<f64>() + (PRIOR_WEIGHT * logs).norm_squared()
    };
    let (mut logs, mut damping) = (DVector::zeros(count), 0.1);
    let mut errors = residuals(subjects, old);
    for _ in 0..ROUNDS {
        let weights = errors.map(|it| (OUTLIER / it.hypot(OUTLIER)).sqrt());
        let column = |at: usize| {
            let mut probed = logs.clone();
            probed[at] += PROBE;
            ((residuals(subjects, scaled(old, &probed)) - &errors) / PROBE).component_mul(&weights)
        };
        let slopes = DMatrix::from_columns(&Vec::from_iter((0..count).map(column)));
        let gradient =
            slopes.tr_mul(&errors.component_mul(&weights)) + PRIOR_WEIGHT.powi(2) * &logs;
        while damping < 1e3 {
            let curvature = slopes.tr_mul(&slopes)
                + DMatrix::identity(count, count) * (PRIOR_WEIGHT.powi(2) + damping);
            let next = &logs
                - curvature
                    .cholesky()
                    .expect("damping makes it positive")
                    .solve(&gradient);
            let found = residuals(subjects, scaled(old, &next));
            if loss(&found, &next) < loss(&errors, &logs) {
                (logs, errors, damping) = (next, found, damping / 3.0);
                break;
            }
            damping *= 5.0;
        }
    }
    scaled(old, &logs)
}

/// How well prices rank the states of some programs.
fn report(title: &str, subjects: &[Subject], prices: Prices, each: bool) {
    let (mut wrong, mut pairs, mut losses, mut spreads) = (0, 0, Vec::new(), Vec::new());
    for subject in subjects {
        for (race, errors) in subject.races.iter().zip(subject.errors(prices)) {
            let times = Vec::from_iter(
                race.states
                    .iter()
                    .zip(&errors)
                    .map(|(it, error)| (it.1, it.1 + error)),
            );
            for (a, b) in times.iter().flat_map(|a| times.iter().map(move |b| (a, b))) {
                let is_distinct = a.0 + DISTINCT.ln() < b.0;
                (pairs, wrong) = (
                    pairs + usize::from(is_distinct),
                    wrong + usize::from(is_distinct && a.1 >= b.1),
                );
            }
            let chosen = times
                .iter()
                .min_by(|a, b| a.1.total_cmp(&b.1))
                .map_or(0.0, |it| it.0);
            let loss = chosen - times.iter().map(|it| it.0).fold(f64::MAX, f64::min);
            let own = mean(&errors);
            let spread = Vec::from_iter(errors.iter().map(|it| (it - own).abs()));
            if each {
                let Race {
                    machine, threads, ..
                } = race;
                let (own, spread, loss) = (own.exp(), mean(&spread).exp(), loss.exp());
                println!(
                    "{:28} {machine} {threads:2}: predicted / measured {own:.2}, spread {spread:.2}, choice / fastest {loss:.2}",
                    subject.program.name
                );
            }
            losses.push(loss);
            spreads.extend(spread);
        }
    }
    println!(
        "// {title}: {} timings, {:.1}% of pairs misranked, {:.1}% mean error, the choice {:.1}% behind the fastest",
        spreads.len(),
        100.0 * wrong as f64 / pairs.max(1) as f64,
        100.0 * mean(&spreads).exp_m1(),
        100.0 * mean(&losses).exp_m1(),
    );
}

fn show(subject: &Subject, prices: Prices) {
    for (race, errors) in subject.races.iter().zip(subject.errors(prices)) {
        let states = race.states.iter().zip(errors);
        let mut states = Vec::from_iter(
            states.map(|((state, time), error)| (state, time.exp(), (time + error).exp())),
        );
        states.sort_by(|a, b| a.2.total_cmp(&b.2));
        let times = Vec::from_iter(
            states
                .iter()
                .map(|it| format!("{:.2}/{:.2}", it.2 / 1e6, it.1 / 1e6)),
        );
        println!(
            "{}, predicted/measured ms: {}",
            subject.program.name,
            times.join(" ")
        );
        for (state, time, _) in [&states[0]]
            .into_iter()
            .chain(states.iter().min_by(|a, b| a.1.total_cmp(&b.1)))
        {
            let schedule = subject
                .scheduler
                .lock()
                .expect("no thread panics")
                .schedule(state)
                .ok();
            let lines = schedule
                .and_then(|it| text(&subject.program.pipeline, &it))
                .unwrap_or_default();
            println!("// {:.2} ms\n{}", time / 1e6, lines.join("\n"));
        }
    }
}

pub fn run(options: &Options) -> Result<()> {
    let mut prices = crate::prices(&options.level, options.prices.as_ref())?;
    let (held_out, fitted): (Vec<_>, Vec<_>) = read(options, prices)?
        .into_iter()
        .partition(|it| it.program.name.starts_with("held_out/"));
    if !options.show.is_empty() {
        let is_shown = |it: &&Subject| {
            it.program
                .name
                .split('/')
                .any(|part| options.show.iter().any(|it| it == part))
        };
        fitted
            .iter()
            .filter(is_shown)
            .for_each(|it| show(it, prices));
        return Ok(());
    }
    report("before", &fitted, prices, options.report);
    if !options.report {
        prices = fit(&fitted, prices);
        report("fitted", &fitted, prices, false);
    }
    if !held_out.is_empty() {
        report("held out", &held_out, prices, false);
    }
    let rounded = prices
        .each()
        .into_iter()
        .map(|(name, price)| Ok((name, format!("{price:.2e}").parse()?)));
    let rounded = rounded.collect::<Result<Vec<(&str, f64)>>>()?;
    if let Some(path) = &options.json {
        std::fs::write(
            path,
            serde_json::to_string(&BTreeMap::from_iter(rounded.clone()))?,
        )?;
    }
    if !options.report {
        println!(
            "Prices {{\n{}}}",
            String::from_iter(
                rounded
                    .iter()
                    .map(|(name, price)| format!("    {name}: {price:?},\n"))
            )
        );
    }
    Ok(())
}
