//! Our automatic schedules beside the best of Halide's autoschedulers.

use crate::arguments::Arguments;
use crate::peer::Call;
use crate::sections::{Bench, Row, check};
use crate::timing::race;
use crate::workloads::Workload;
use anyhow::Result;

/// A workload that none of Halide's autoschedulers can do has no row.
pub fn compare(bench: &Bench) -> Result<Vec<Row>> {
    let rows = bench.each("timing", |by_hand| {
        let (workload, mut arguments) = (by_hand.automatic(), bench.arguments(by_hand)?);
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
        for (name, peer) in bench.peer.bind_automatic(workload.name, &mut arguments)? {
            let seconds = time(&workload, &mut arguments, &peer)?;
            eprintln!("  {name}: {:.3} ms", seconds[1] * 1e3);
            best = Some(best.filter(|best| best[1] < seconds[1]).unwrap_or(seconds));
        }
        Ok(best.map(|seconds| Row::new(&workload, seconds)))
    })?;
    Ok(rows.into_iter().flatten().collect())
}

fn time(workload: &Workload, arguments: &mut Arguments, peer: &Call) -> Result<[f64; 2]> {
    // SAFETY: The arguments are alive, and the sides take turns.
    let mut theirs = || unsafe { peer.run() };
    race([&mut || workload.run(arguments), &mut theirs])
}
