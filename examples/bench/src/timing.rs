//! Timing rivals in turns, so that a noisy machine treats them alike.

use anyhow::Result;
use std::time::{Duration, Instant};

const BATCH_SECONDS: f64 = 0.01;
const TIME_PER_SIDE: Duration = Duration::from_millis(700);
const LEAST_ROUNDS: usize = 7;

/// The seconds that one call of each side takes, in its fastest batch of calls.
pub fn race<const N: usize>(sides: [&mut dyn FnMut() -> Result<()>; N]) -> Result<[f64; N]> {
    let mut sides = sides.map(|side| move |calls| repeat(calls, &mut *side));
    race_batches(sides.each_mut().map(|side| side as Side))
}

/// Makes a number of calls, and returns once they are done.
type Side<'a> = &'a mut dyn FnMut(u32) -> Result<()>;

/// As [`race`], for sides that have more to do at the end of a batch.
pub fn race_batches<const N: usize>(mut sides: [Side; N]) -> Result<[f64; N]> {
    let mut calls = [1; N];
    for (side, calls) in sides.iter_mut().zip(&mut calls) {
        side(1)?;
        while seconds_per_call(side, *calls)? * (*calls as f64) < BATCH_SECONDS {
            *calls *= 2;
        }
    }
    let deadline = Instant::now() + TIME_PER_SIDE * N as u32;
    let mut fastest = [f64::INFINITY; N];
    let mut rounds = 0;
    while rounds < LEAST_ROUNDS || Instant::now() < deadline {
        for ((side, calls), fastest) in sides.iter_mut().zip(calls).zip(&mut fastest) {
            *fastest = fastest.min(seconds_per_call(side, calls)?);
        }
        rounds += 1;
    }
    Ok(fastest)
}

pub fn repeat(calls: u32, mut call: impl FnMut() -> Result<()>) -> Result<()> {
    (0..calls).try_for_each(|_| call())
}

fn seconds_per_call(side: Side, calls: u32) -> Result<f64> {
    let started = Instant::now();
    side(calls)?;
    Ok(started.elapsed().as_secs_f64() / f64::from(calls))
}
