//! Timings to fit on. The states are those that the search likes, under its own prices and under shaken
//! ones, and random walks from those. A fit to them corrects the model where the search relies on it.

use crate::programs::{self, Program};
use crate::timing::{Call, compile};
use anyhow::{Result, anyhow};
use fastrand::Rng;
use halide_core::ir::Prices;
use halide_core::schedule::auto::{Scheduler, State};
use serde::{Deserialize, Serialize};

/// A walk ends before a state that is predicted to take this many times the best one's time.
const SLOWEST: f64 = 3.0;
const LONGEST_WALK: usize = 4;
/// Every so many states, a walk starts from the best under prices that are shaken by up to this factor.
const WALKS_PER_SEARCH: usize = 3;
const SHAKE: f64 = 3.0;
/// The time that each state is run for.
const SECONDS: f64 = 0.02;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    subject: crate::Subject,
    /// The states of each program
    #[arg(long, default_value_t = 12)]
    count: usize,
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Names the processor. Each name gets a scale of its own in the fit
    #[arg(long)]
    machine: String,
}

#[derive(Serialize, Deserialize)]
pub struct Timing {
    pub program: String,
    pub level: String,
    pub machine: String,
    pub threads: usize,
    pub seconds: f64,
    pub state: State,
}

pub fn run(options: &Options) -> Result<()> {
    let subject = &options.subject;
    let prices = crate::prices(&subject.level, subject.prices.as_ref())?;
    for (place, name) in programs::names(&subject.programs)?.iter().enumerate() {
        let dice = Rng::with_seed(options.seed << 20 | place as u64);
        if let Err(error) = sample(options, &Program::read(name, &subject.level)?, prices, dice) {
            eprintln!("{name}: {error}");
        }
    }
    Ok(())
}

fn sample(options: &Options, program: &Program, prices: Prices, mut dice: Rng) -> Result<()> {
    let mut scheduler = program.scheduler(&program.estimated, prices)?;
    let states = states(&mut scheduler, prices, options.count, &mut dice);
    let schedules = states
        .iter()
        .map(|it| scheduler.schedule(it).map_err(|it| anyhow!(it.message)));
    let schedules = schedules.collect::<Result<Vec<_>>>()?;
    let mut call = Call::typical(program, &scheduler)?;
    let mut sound = Vec::new();
    for (state, code) in states.into_iter().zip(compile(program, &schedules)) {
        match code.and_then(|code| call.check(&code).map(|()| code)) {
            Ok(code) => sound.push((state, code)),
            Err(error) => eprintln!(
                "{}: {error}: {}",
                program.name,
                serde_json::to_string(&state)?
            ),
        }
    }
    for &threads in &options.subject.threads {
        let times = call.race(
            &Vec::from_iter(sound.iter().map(|it| &it.1)),
            threads,
            SECONDS,
        )?;
        for ((state, _), seconds) in sound.iter().zip(times) {
            let timing = Timing {
                program: program.name.clone(),
                level: options.subject.level.clone(),
                machine: options.machine.clone(),
                threads,
                seconds,
                state: state.clone(),
            };
            println!("{}", serde_json::to_string(&timing)?);
        }
    }
    Ok(())
}

/// The search's best state, and then others near it or near the best under shaken prices.
pub fn states(
    scheduler: &mut Scheduler,
    prices: Prices,
    count: usize,
    dice: &mut Rng,
) -> Vec<State> {
    let mut start = scheduler.search().swap_remove(0);
    let limit = scheduler.time(&start).map(|it| SLOWEST * it);
    let mut states = vec![start.clone()];
    for turn in 1..4 * count {
        let mut state = start.clone();
        if turn % WALKS_PER_SEARCH == 0 {
            let mut shaken = prices;
            shaken
                .each()
                .into_iter()
                .for_each(|it| *it.1 *= SHAKE.powf(2.0 * dice.f64() - 1.0));
            scheduler.set_machine(&|machine| machine.prices = shaken);
            start = dice
                .choice(scheduler.search())
                .expect("the search finds a state");
            scheduler.set_machine(&|machine| machine.prices = prices);
            state = start.clone();
        } else {
            for _ in 0..dice.usize(1..=LONGEST_WALK) {
                let mut near = scheduler.neighbours(&state);
                near.retain(|it| scheduler.time(it) < limit);
                state = dice.choice(near).unwrap_or(state);
            }
        }
        if !states.contains(&state) {
            states.push(state);
        }
        if states.len() == count {
            break;
        }
    }
    states
}
