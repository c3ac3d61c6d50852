//! Our automatic schedules beside the best of Halide's autoschedulers.

use crate::sections::{Bench, Row, check};
use crate::timing::race;
use crate::workloads::{Schedule, Workload};
use anyhow::{Context, Result, ensure};
use std::env;
use std::path::Path;
use std::process::{Command, Stdio};

/// A workload that none of Halide's autoschedulers can do has no row.
pub fn compare(bench: &Bench, peer: &Path) -> Result<Vec<Row>> {
    let rows = bench.each("timing", |by_hand| {
        let (workload, mut arguments) =
            (by_hand.with(Schedule::Estimated), bench.arguments(by_hand)?);
        let (reference, tolerance) = (
            bench.peer.bind(workload.name, &mut arguments)?,
            bench.peer.description(workload.name)?.tolerance,
        );
        check(
            &mut arguments,
            |arguments| workload.run(arguments),
            &reference,
            tolerance,
        )?;
        let mut best: Option<[f64; 2]> = None;
        for (name, _) in bench.peer.bind_automatic(workload.name, &mut arguments)? {
            let Some(seconds) = time_apart(&workload, name, peer)? else {
                // If the fault were ours, this would end the run.
                race([&mut || workload.run(&mut arguments)])?;
                eprintln!("  {name}: its code crashed, so it is left out");
                continue;
            };
            eprintln!("  {name}: {:.3} ms", seconds[1] * 1e3);
            best = Some(best.filter(|best| best[1] < seconds[1]).unwrap_or(seconds));
        }
        Ok(best.map(|seconds| Row::new(&workload, seconds)))
    })?;
    Ok(rows.into_iter().flatten().collect())
}

/// Runs [`time`] in a process of its own, since some of Halide's automatic schedules write out of
/// bounds. `None` if a signal ends that.
fn time_apart(workload: &Workload, rival: &str, peer: &Path) -> Result<Option<[f64; 2]>> {
    let mut child = Command::new(env::current_exe()?);
    child.args(["--auto", workload.name, "--rival", rival, "--peer"]);
    let output = child.arg(peer).stderr(Stdio::inherit()).output()?;
    let Some(code) = output.status.code() else {
        return Ok(None);
    };
    ensure!(code == 0, "cannot time {rival}");
    Ok(Some(serde_json::from_slice(&output.stdout)?))
}

/// Our seconds on the first workload, and those of one autoscheduler's code.
pub fn time(bench: &Bench, rival: &str) -> Result<[f64; 2]> {
    let by_hand = bench.workloads[0];
    let (workload, mut arguments) = (by_hand.with(Schedule::Estimated), bench.arguments(by_hand)?);
    let mut rivals = bench.peer.bind_automatic(workload.name, &mut arguments)?;
    rivals.retain(|(name, _)| *name == rival);
    let (_, peer) = rivals
        .pop()
        .with_context(|| format!("the peer has no {rival}"))?;
    // SAFETY: The arguments are alive, and the sides take turns.
    let mut theirs = || unsafe { peer.run() };
    race([&mut || workload.run(&mut arguments), &mut theirs])
}
