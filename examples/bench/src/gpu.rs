//! The GPU schedules beside the peer's CUDA build, and beside what the card can do at all.

use crate::arguments::Arguments;
use crate::cuda::Cuda;
use crate::peer::Call;
use crate::sections::{Bench, Row};
use crate::table::{Table, figure, ratio};
use crate::timing::{race_batches, repeat};
use crate::workloads::{self, Arithmetic, Resident, Schedule, Workload};
use anyhow::Result;
use halide_rt::Device;
use std::time::Instant;

/// Far more than any cache holds.
const LARGE_COPY_BYTES: usize = 2 << 30;

/// Checks each workload against the peer's, and times the two.
pub fn compare(bench: &Bench, schedule: Schedule) -> Result<Vec<Row>> {
    bench.each("timing", |workload| {
        Ok(Row::new(
            workload,
            Rivals::checked(bench, &workload.with(schedule))?.race()?,
        ))
    })
}

/// As [`compare`], for the workloads that Halide's autoscheduler can do.
pub fn compare_automatic(bench: &Bench) -> Result<Vec<Row>> {
    let rows = bench.each("timing", |workload| {
        let mut rivals = Rivals::checked(bench, &workload.with(Schedule::Estimated))?;
        let automatic = bench
            .peer
            .bind_automatic(workload.name, &mut rivals.arguments)?
            .pop();
        // SAFETY: The rivals hold the arguments, which only the peer uses.
        match automatic.filter(|(_, peer)| unsafe { peer.run() }.and_then(|()| peer.sync()).is_ok())
        {
            Some((_, peer)) => rivals.peer = peer,
            None => return Ok(None),
        }
        Ok(Some(Row::new(workload, rivals.race()?)))
    })?;
    Ok(rows.into_iter().flatten().collect())
}

/// Halide's autoscheduler leaves equalize thousands of times too slow, which would decide the mean.
pub fn add_fair_mean(table: &mut Table, mut rows: Vec<Row>) {
    rows.retain(|row| row.workload != "equalize");
    if !rows.is_empty() {
        let mean = ratio(Row::geometric_mean(&rows));
        table.push("without equalize", [String::new(), String::new(), mean]);
    }
}

/// Both sides of a workload, each with its own copy of the arguments on the device.
struct Rivals {
    ours: Box<dyn Resident>,
    /// It is dropped before the arguments that it points at.
    peer: Call,
    arguments: Arguments,
}

impl Rivals {
    /// Runs each side once, into outputs that begin with different bytes, and compares them.
    fn checked(bench: &Bench, workload: &Workload) -> Result<Rivals> {
        let mut arguments = bench.arguments(workload)?;
        let peer = bench.peer.bind(workload.name, &mut arguments)?;
        // SAFETY: The arguments are alive and not in use.
        unsafe { peer.run().and_then(|()| peer.copy_to_host()) }?;
        let mut output = arguments.output.clone();
        output.invert();
        let mut ours = workload.on_device(&arguments.inputs, &mut output)?;
        batch(&mut *ours, 1)?;
        ours.copy_output(&mut output)?;
        let tolerance = bench.peer.description(workload.name)?.tolerance;
        output.check_against(&arguments.output, tolerance)?;
        Ok(Rivals {
            ours,
            peer,
            arguments,
        })
    }

    fn race(&mut self) -> Result<[f64; 2]> {
        race_batches([&mut |calls| batch(&mut *self.ours, calls), &mut |calls| {
            // SAFETY: The rivals hold the arguments, which only the peer uses.
            repeat(calls, || unsafe { self.peer.run() })?;
            self.peer.sync()
        }])
    }
}

fn batch(ours: &mut dyn Resident, calls: u32) -> Result<()> {
    repeat(calls, || ours.queue())?;
    sync()
}

fn sync() -> Result<()> {
    Ok(Device::current()?.sync()?)
}

/// The host's time in a call that does not wait, and the whole time of a call that does nothing much.
pub fn launches(bench: &Bench) -> Result<Table> {
    let heading = ["", "ours µs", "Halide µs"];
    let mut table = Table::new("Launch overhead: the host's time for a call", &heading);
    bench.each("timing the launches of", |workload| {
        let mut rivals = Rivals::checked(bench, workload)?;
        let ours = queueing(|| rivals.ours.queue(), sync)?;
        // SAFETY: The rivals hold the arguments, which only the peer uses.
        let theirs = queueing(|| unsafe { rivals.peer.run() }, || rivals.peer.sync())?;
        table.push(workload.name, [ours, theirs].map(microseconds));
        Ok(())
    })?;

    let blur = workloads::select(&["blur".to_owned()])?[0];
    let mut small = Arguments::new(&blur.resized(bench.declarations(blur)?, |_| [16, 16]))?;
    let mut ours = blur.on_device(&small.inputs, &mut small.output)?;
    let [round_trip] = race_batches([&mut |calls| repeat(calls, || batch(&mut *ours, 1))])?;
    let cells = [microseconds(round_trip), String::new()];
    table.push("16×16 blur and a sync", cells);
    Ok(table)
}

/// The least seconds that a call takes to return, in batches too short to fill the device's queue.
fn queueing(mut call: impl FnMut() -> Result<()>, sync: impl Fn() -> Result<()>) -> Result<f64> {
    let (batches, calls) = (50, 8);
    (0..batches).try_fold(f64::INFINITY, |least, _| {
        let started = Instant::now();
        repeat(calls, &mut call)?;
        let seconds = started.elapsed().as_secs_f64() / f64::from(calls);
        sync().map(|()| least.min(seconds))
    })
}

/// Each workload beside a copy of as many bytes, or beside cuBLAS on a product of the same shape.
pub fn limits(bench: &Bench) -> Result<Table> {
    let cuda = Cuda::load(Device::current()?.info().index)?;
    let [large] = race_batches([&mut cuda.copy(LARGE_COPY_BYTES)?])?;
    let title = format!(
        "Distance from the card's limits (a large copy moves {} GB/s)",
        figure(LARGE_COPY_BYTES as f64 / large / 1e9)
    );
    let heading = ["workload", "ours µs", "limit", "limit µs", "ours / limit"];
    let mut table = Table::new(&title, &heading);
    bench.each("finding the limit of", |workload| {
        let mut arguments = bench.arguments(workload)?;
        let mut ours = workload.on_device(&arguments.inputs, &mut arguments.output)?;
        let (name, mut rival) = match workload.arithmetic {
            Some(Arithmetic::Product(depth)) => {
                let columns = arguments.output.extents[0];
                let rows = arguments.output.len() / columns;
                ("cuBLAS", cuda.product([rows, columns, depth])?)
            }
            _ => ("copy", cuda.copy(arguments.bytes())?),
        };
        let [ours, limit] = race_batches([&mut |calls| batch(&mut *ours, calls), &mut rival])?;
        let cells = [
            microseconds(ours),
            name.to_owned(),
            microseconds(limit),
            ratio(ours / limit),
        ];
        table.push(workload.name, cells);
        Ok(())
    })?;
    Ok(table)
}

fn microseconds(seconds: f64) -> String {
    figure(seconds * 1e6)
}
