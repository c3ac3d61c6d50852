//! Runs a range of seeds on several workers, and keeps the counts.

use super::{Case, Fault, Report, Style, Worker, shrink};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Mutex;
use std::{fmt, thread};

/// Every CPU directive, both waivers and `fast_math`.
const DIRECTIVES: &str = "align_storage allow_races assume_in_range atomic auto bound \
    clone_for compute_at compute_inline compute_root compute_with concurrent dims estimate \
    fold_storage fuse hoist_storage hoist_storage_root interleaved memoize parallel partition \
    prefetch rename reorder reorder_storage rfactor specialize split split_per_thread staged \
    staged_for store_at store_in store_root stream_stores tail tile unroll unroll_all vectorize \
    vectorize_all fast_math align_bounds clone_for_all ring_buffer split_at_run_time staged_for_all";

/// What GPU schedules must cover: directives, and what their kernels then have in them.
const GPU_DIRECTIVES: &str = "atomic auto_gpu compute_at gpu_blocks gpu_lanes gpu_threads gpu_tile \
    parallel rfactor specialize staged store_at store_in tail unroll vectorize \
    (atomics) (barrier) (exchange) (kernel) (mirror) (shared)";

pub struct Campaign {
    /// The `fuzz` binary.
    pub program: PathBuf,
    pub seeds: Range<u64>,
    pub style: Style,
    pub workers: usize,
    /// Whether cases go on from the interpreter to machine code.
    pub natively: bool,
    /// How many failures are shrunk for each [`Fault::signature`].
    pub shrinks: usize,
    /// No case begins once so many have failed.
    pub most_failures: u64,
    /// A file with a line for each seed that has passed. Those are counted, and not run again.
    pub ledger: Option<PathBuf>,
}

/// How often each thing happened, under a heading such as `directive` or `refusal`.
#[derive(Debug)]
pub struct Tally(BTreeMap<String, BTreeMap<String, u64>>, Style);

struct Progress {
    seeds: Range<u64>,
    done: BTreeSet<u64>,
    tally: Tally,
    ledger: Option<File>,
}

impl Campaign {
    /// Prints each failure as it is found.
    pub fn run(&self) -> io::Result<Tally> {
        let (done, counts, ledger) = Default::default();
        let mut progress = Progress {
            seeds: self.seeds.clone(),
            done,
            tally: Tally(counts, self.style),
            ledger,
        };
        if let Some(path) = &self.ledger {
            progress.ledger = Some(File::options().append(true).create(true).open(path)?);
            for line in fs::read_to_string(path)?.lines() {
                let (seed, facts) = line.split_once('\t').unwrap_or((line, ""));
                let mistake = |_| io::Error::other(format!("{} is not a ledger", path.display()));
                if progress.done.insert(seed.parse().map_err(mistake)?) {
                    progress.tally.add(facts);
                }
            }
        }
        let progress = Mutex::new(progress);
        thread::scope(|scope| {
            let workers: Vec<_> = (0..self.workers)
                .map(|_| scope.spawn(|| self.work(&progress)))
                .collect();
            workers
                .into_iter()
                .try_for_each(|worker| worker.join().expect("the generator does not panic"))
        })?;
        Ok(progress.into_inner().expect("no worker panicked").tally)
    }

    fn work(&self, progress: &Mutex<Progress>) -> io::Result<()> {
        let lock = || progress.lock().expect("no worker panicked");
        let next_seed = || {
            let Progress {
                seeds, done, tally, ..
            } = &mut *lock();
            seeds
                .find(|seed| !done.contains(seed))
                .filter(|_| tally.failures() < self.most_failures)
        };
        let mut worker = Worker::new(&self.program);
        while let Some(seed) = next_seed() {
            let report = worker.run(&Case::generate(seed, self.style), self.natively)?;
            let facts = facts(&report).join("\t");
            let mut progress = lock();
            progress.tally.add(&facts);
            let Some(fault) = report.fault else {
                let line = format!("{seed}\t{facts}\n");
                progress
                    .ledger
                    .iter_mut()
                    .try_for_each(|file| file.write_all(line.as_bytes()))?;
                continue;
            };
            let alike = progress.tally.count("failure", &fault.signature());
            drop(progress);
            println!("seed {seed} fails in {}", fault.signature());
            if alike <= self.shrinks as u64 {
                let (case, Fault { culprit, message }) = shrink(&mut worker, &report.case, &fault)?;
                println!("seed {seed}, shrunk: [{culprit}] {message}\n{case}");
            }
        }
        Ok(())
    }
}

/// What is counted of a case, each as a heading and an entry.
fn facts(report: &Report) -> Vec<String> {
    let verdict = match (
        &report.fault,
        report.is_accepted,
        report.refusals.is_empty(),
    ) {
        (Some(fault), ..) => return vec![format!("failure={}", fault.signature())],
        (None, false, _) => "case=refused",
        (None, true, true) => "case=accepted as generated",
        (None, true, false) => "case=accepted without its refused directives",
    };
    let mut facts = vec![verdict.to_owned()];
    facts.extend(
        report
            .is_accepted
            .then(|| format!("level={}", report.case.level.name())),
    );
    facts.extend(
        report
            .outcomes
            .iter()
            .map(|outcome| format!("call={outcome}")),
    );
    facts.extend(
        report
            .directives
            .iter()
            .map(|method| format!("directive={method}")),
    );
    facts.extend(
        report
            .refusals
            .iter()
            .map(|message| format!("refusal={}", gist(message))),
    );
    facts
}

/// The start of a message, without its names and numbers.
fn gist(message: &str) -> String {
    let prose: Vec<_> = message.split('`').step_by(2).collect();
    let prose = prose.join("_");
    let words = prose
        .split([';', '\n', '\t'])
        .next()
        .unwrap_or_default()
        .split(' ');
    let words = words.map(|word| {
        if word.contains(|c: char| c.is_ascii_digit()) {
            "N"
        } else {
            word
        }
    });
    words.take(20).collect::<Vec<_>>().join(" ")
}

impl Tally {
    pub fn count(&self, heading: &str, entry: &str) -> u64 {
        self.0
            .get(heading)
            .and_then(|entries| entries.get(entry))
            .copied()
            .unwrap_or(0)
    }

    pub fn total(&self, heading: &str) -> u64 {
        self.0
            .get(heading)
            .map_or(0, |entries| entries.values().sum())
    }

    pub fn failures(&self) -> u64 {
        self.total("failure")
    }

    pub fn accepted(&self) -> u64 {
        self.total("level")
    }

    /// The directive that the fewest accepted schedules use, and how many do.
    pub fn rarest_directive(&self) -> (&'static str, u64) {
        let wanted = match (self.1.gpu, self.1.auto) {
            (false, false) => DIRECTIVES,
            (true, false) => GPU_DIRECTIVES,
            (false, true) => "auto estimate",
            (true, true) => "auto_gpu estimate (kernel)",
        };
        let counted = wanted
            .split_whitespace()
            .map(|name| (name, self.count("directive", name)));
        counted
            .min_by_key(|&(_, count)| count)
            .expect("there are directives")
    }

    fn add(&mut self, facts: &str) {
        for (heading, entry) in facts.split('\t').filter_map(|fact| fact.split_once('=')) {
            *self
                .0
                .entry(heading.to_owned())
                .or_default()
                .entry(entry.to_owned())
                .or_default() += 1;
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for heading in ["refusal", "directive", "level", "call", "case", "failure"] {
            let mut entries: Vec<_> = self.0.get(heading).into_iter().flatten().collect();
            entries.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
            writeln!(f, "{heading}s:")?;
            entries
                .iter()
                .try_for_each(|(entry, count)| writeln!(f, "{count:8}  {entry}"))?;
        }
        let ((rarest, uses), accepted, failures) =
            (self.rarest_directive(), self.accepted(), self.failures());
        write!(
            f,
            "{accepted} accepted, {failures} failed; the rarest directive is `{rarest}`, in {uses}"
        )
    }
}
