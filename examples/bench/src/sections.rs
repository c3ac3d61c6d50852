//! The comparison with the peer, and its variations.

use crate::arguments::{Arguments, Declaration};
use crate::peer::{Call, Peer};
use crate::process;
use crate::table::{Table, figure, ratio};
use crate::timing::race;
use crate::workloads::{self, Schedule, Workload};
use anyhow::{Context, Result};
use halide_examples::{checkout, gallery};
use halide_rt::runtime::Probe;
use serde::{Deserialize, Serialize};
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::{Cell, RefCell};
use std::process::Command;
use std::{env, fs};

pub struct Bench {
    pub peer: Peer,
    pub workloads: Vec<&'static Workload>,
}

#[derive(Serialize, Deserialize)]
pub struct Row {
    pub workload: String,
    ours_ms: f64,
    halide_ms: f64,
}

impl Bench {
    /// Checks each workload against the peer's, and times the two.
    pub fn compare(&self, schedule: Schedule) -> Result<Vec<Row>> {
        self.each("timing", |workload| {
            let workload = &workload.with(schedule);
            let description = self.peer.description(workload.name)?;
            let mut arguments = Arguments::new(&description.arguments)?;
            let peer = self.peer.bind(workload.name, &mut arguments)?;
            let ours = |arguments: &mut Arguments| workload.run(arguments);
            check(&mut arguments, ours, &peer, description.tolerance)?;
            // SAFETY: The arguments are alive, and the sides take turns.
            let mut theirs = || unsafe { peer.run() };
            let seconds = race([&mut || ours(&mut arguments), &mut theirs])?;
            Ok(Row::new(workload, seconds))
        })
    }

    /// Measures each workload, and shows the progress.
    pub fn each<T>(
        &self,
        activity: &str,
        mut measure: impl FnMut(&Workload) -> Result<T>,
    ) -> Result<Vec<T>> {
        let count = self.workloads.len();
        let results = self.workloads.iter().zip(1..).map(|(workload, place)| {
            eprintln!("[{place}/{count}] {activity} {}", workload.name);
            measure(workload).context(workload.name)
        });
        results.collect()
    }

    pub fn declarations(&self, workload: &Workload) -> Result<&[Declaration]> {
        Ok(&self.peer.description(workload.name)?.arguments)
    }

    pub fn arguments(&self, workload: &Workload) -> Result<Arguments> {
        Arguments::new(self.declarations(workload)?)
    }
}

/// Our milliseconds at a size and at a larger one, and how many times larger that is. Both use the
/// same memory, because some pages are slower than others.
fn time_resized(
    workload: &Workload,
    usual: &[Declaration],
    resize: fn([usize; 2]) -> [usize; 2],
) -> Result<[f64; 3]> {
    let resized = workload.resized(usual, resize);
    let arguments = RefCell::new(Arguments::new(&resized)?);
    let larger = arguments.borrow().output.len();
    let run = |declarations| {
        let arguments = &mut arguments.borrow_mut();
        arguments.reshape(declarations);
        workload.run(arguments).map(|()| arguments.output.len())
    };
    let growth = larger as f64 / run(usual)? as f64;
    let [usual, resized] = race([&mut || run(usual).map(drop), &mut || {
        run(&resized).map(drop)
    }])?;
    Ok([usual * 1e3, resized * 1e3, growth])
}

/// Runs both sides into an output that holds different bytes for each, and compares them.
pub fn check(
    arguments: &mut Arguments,
    ours: impl Fn(&mut Arguments) -> Result<()>,
    peer: &Call,
    tolerance: f64,
) -> Result<()> {
    // SAFETY: The arguments are alive and not in use.
    unsafe { peer.run() }?;
    let expected = arguments.output.clone();
    arguments.output.invert();
    ours(arguments)?;
    arguments.output.check_against(&expected, tolerance)
}

impl Row {
    /// From our seconds and the peer's.
    pub fn new(workload: &Workload, [ours, theirs]: [f64; 2]) -> Row {
        Row {
            workload: workload.name.to_owned(),
            ours_ms: ours * 1e3,
            halide_ms: theirs * 1e3,
        }
    }

    pub fn ratio(&self) -> f64 {
        self.halide_ms / self.ours_ms
    }

    pub fn geometric_mean(rows: &[Row]) -> f64 {
        (rows.iter().map(|row| row.ratio().ln()).sum::<f64>() / rows.len() as f64).exp()
    }

    pub fn table(title: &str, rows: &[Row]) -> Table {
        let mut table = Table::new(
            title,
            &["workload", "ours ms", "Halide ms", "Halide / ours"],
        );
        for row in rows {
            let cells = [
                figure(row.ours_ms),
                figure(row.halide_ms),
                ratio(row.ratio()),
            ];
            table.push(&row.workload, cells);
        }
        let mean = ratio(Row::geometric_mean(rows));
        table.push("geometric mean", [String::new(), String::new(), mean]);
        table
    }
}

/// The comparison in another process, which inherits this one's threads and CPU level.
fn compare_in(bench: &mut Command, names: &[&str], title: &str) -> Result<Table> {
    let json = process::output(bench.arg("--json").args(names))?;
    Ok(Row::table(title, &serde_json::from_slice::<Vec<_>>(&json)?))
}

pub fn avx2(bench: &Bench) -> Result<Table> {
    let names: Vec<_> = bench.workloads.iter().map(|it| it.name).collect();
    let mut command = Command::new(env::current_exe()?);
    let title = "Both sides limited to AVX2";
    compare_in(command.args(["--cpu", "v3"]), &names, title)
}

pub fn strict_math(bench: &Bench) -> Result<Table> {
    let mut names = Vec::new();
    for workload in &bench.workloads {
        let path = format!("examples/src/gallery/{}.rs", workload.name);
        if fs::read_to_string(checkout().join(path))?.contains("#[pipeline(fast_math)]") {
            names.push(workload.name);
        }
    }
    anyhow::ensure!(!names.is_empty(), "none of these uses fast_math");
    let mut command = process::bench_with_feature("strict-math");
    let title = "Ours without `fast_math`, which Halide keeps";
    compare_in(&mut command, &names, title)
}

pub fn odd(bench: &Bench) -> Result<Table> {
    let heading = ["workload", "even ms", "odd ms", "odd / even, per pixel"];
    let mut table = Table::new("Odd width and height", &heading);
    bench.each("timing odd", |workload| {
        let usual = bench.declarations(workload)?;
        let [even, odd, growth] = time_resized(workload, usual, |size| size.map(|n| n | 1))?;
        let cells = [figure(even), figure(odd), ratio(odd / even / growth)];
        table.push(workload.name, cells);
        Ok(())
    })?;
    Ok(table)
}

pub fn tenfold(bench: &Bench) -> Result<Table> {
    let cache = cache_bytes();
    let title = format!(
        "Ten times the pixels, from past the {} MiB cache",
        cache >> 20
    );
    let heading = ["workload", "1× MiB", "1× ms", "10× ms", "10× / 1×"];
    let mut table = Table::new(&title, &heading);
    bench.each("timing tenfold", |workload| {
        let mut start = bench.declarations(workload)?.to_vec();
        let bytes = loop {
            let mut arguments = Arguments::new(&start)?;
            let (result, scratch) = Probe::default().run(|| workload.run(&mut arguments));
            match result.map(|()| arguments.bytes() + scratch.peak_bytes)? {
                bytes if bytes >= 2 * cache => break bytes,
                _ => start = workload.resized(&start, |[w, h]| [w, 2 * h]),
            }
        };
        let [one, ten, _] = time_resized(workload, &start, |[w, h]| [w * 5 / 2, h * 4])?;
        let cells = [(bytes >> 20) as f64, one, ten, ten / one].map(figure);
        table.push(workload.name, cells);
        Ok(())
    })?;
    Ok(table)
}

/// The size of the processor's largest cache, or a usual one if the kernel does not say.
fn cache_bytes() -> usize {
    let size = |index| {
        let path = format!("/sys/devices/system/cpu/cpu0/cache/index{index}/size");
        let text = fs::read_to_string(path).ok()?;
        Some(text.trim().strip_suffix('K')?.parse::<usize>().ok()? << 10)
    };
    (0..).map_while(size).max().unwrap_or(32 << 20)
}

pub fn scratch(bench: &Bench) -> Result<Table> {
    let heading = ["workload", "ours MiB", "Halide MiB"];
    let mut table = Table::new("Peak scratch memory on the heap", &heading);
    bench.each("weighing", |workload| {
        let mut arguments = bench.arguments(workload)?;
        let peer = bench.peer.bind(workload.name, &mut arguments)?;
        // Threads may miss each other in one call, so the peak is that of several.
        let calls = 0..5;
        // SAFETY: The arguments are alive and not in use.
        let theirs = || calls.clone().try_for_each(|_| unsafe { peer.run() });
        let theirs = bench.peer.peak_scratch(theirs)?;
        let ours = || calls.clone().try_for_each(|_| workload.run(&mut arguments));
        let (result, usage) = Probe::default().run(ours);
        let mebibytes = |bytes: usize| format!("{:.2}", bytes as f64 / f64::from(1 << 20));
        table.push(workload.name, [usage.peak_bytes, theirs].map(mebibytes));
        result
    })?;
    Ok(table)
}

pub fn small(bench: &Bench) -> Result<Table> {
    eprintln!("timing a small blur");
    let blur = workloads::select(&["blur".to_owned()])?[0];
    let declarations = bench.declarations(blur)?;
    let mut arguments = Arguments::new(&blur.resized(declarations, |_| [16, 16]))?;
    let peer = bench.peer.bind_any_blur(&mut arguments)?;
    let ours = |it: &mut Arguments| {
        let (source, mut output) = (it.inputs[0].view()?, it.output.view_mut()?);
        Ok(gallery::blur::blur::serial(&source, &mut output)?)
    };
    check(&mut arguments, ours, &peer, 0.0)?;

    let source = arguments.inputs[0].view()?.to_buffer();
    let mut output = arguments.output.view_mut()?.to_buffer();
    let mut ours = || Ok(gallery::blur::blur::serial(&source, &mut output)?);
    let before = ALLOCATIONS.get();
    ours()?;
    let allocations = ALLOCATIONS.get() - before;
    // SAFETY: The arguments are alive and not in use.
    let [ours, theirs] = race([&mut ours, &mut || unsafe { peer.run() }])?;

    let heading = [
        "",
        "ours ns",
        "Halide ns",
        "Halide / ours",
        "our heap allocations",
    ];
    let mut table = Table::new("A small call, both built for any size", &heading);
    let [ours_ns, theirs_ns] = [ours, theirs].map(|seconds| figure(seconds * 1e9));
    let cells = [
        ours_ns,
        theirs_ns,
        ratio(theirs / ours),
        allocations.to_string(),
    ];
    table.push("serial 16×16 blur", cells);
    Ok(table)
}

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct CountingAllocator;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

// SAFETY: The system's allocator does all the work.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: The caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: The caller's promise.
        unsafe { System.dealloc(memory, layout) }
    }
}
