//! Runs many cases, a batch at a time on each of several threads.

use crate::case::Case;
use crate::compare::Method;
use crate::oracle::Oracle;
use crate::shrink::shrink;
use crate::tally::Tally;
use crate::verdict::{Outcome, Verdict};
use crate::{Result, real_crate, worker};
use std::num::NonZeroUsize;
use std::sync::Mutex;
use std::thread;

/// Enough that starting rustc and compiling `std`'s generics are a small part of the time.
const CASES_PER_BATCH: usize = 200;

#[derive(Clone, Debug, clap::Args)]
pub struct Judge {
    #[command(flatten)]
    method: Method,
    /// Builds the pipelines as a crate, through cargo, the build script and the macros.
    #[arg(long, conflicts_with_all = ["jit", "passing", "sets"])]
    pub cargo: bool,
    /// Puts each body and its items into a library of helpers, which that crate depends on.
    #[arg(long, requires = "cargo")]
    library: bool,
}

#[derive(Clone, Debug, clap::Args)]
pub struct Jobs {
    /// The number of batches that run at once. The default is one for each core.
    #[arg(long, short)]
    jobs: Option<NonZeroUsize>,
}

#[derive(Clone, Debug, clap::Args)]
pub struct Campaign {
    #[command(flatten)]
    judge: Judge,
    #[command(flatten)]
    jobs: Jobs,
    /// How many failures to shrink, which needs rustc. The others are printed by name.
    #[arg(long, default_value_t = 3)]
    shrinks: usize,
    /// Fails if more than this percentage of the bodies are refused.
    #[arg(long, default_value_t = 100.0)]
    most_refused: f64,
    /// Fails if more than this percentage of the bodies are not valid Rust.
    #[arg(long, default_value_t = 100.0)]
    most_invalid: f64,
}

/// Asks rustc about the cases that have no answers. With none, rustc is not needed.
pub fn answer(cases: &mut [Case]) -> Result<()> {
    if cases.iter().any(|case| case.answers.is_none()) {
        Oracle::new()?.answer(cases)?;
    }
    Ok(())
}

impl Judge {
    pub fn verdicts(&self, cases: &mut [Case]) -> Result<Vec<Verdict>> {
        answer(cases)?;
        if self.cargo {
            real_crate::verdicts(cases, self.library)
        } else {
            worker::verdicts(cases, &self.method)
        }
    }

    /// Prints a smaller case with the same verdict, ready for a file of cases.
    pub fn print_shrunk(&self, case: &Case, verdict: &Verdict) -> Result<()> {
        let (case, verdict) = shrink(case, verdict, |batch| self.verdicts(batch))?;
        println!("{case}// {verdict}\n");
        Ok(())
    }
}

impl Jobs {
    /// Gives the results in the order of the batches.
    pub fn map<T: Send, R: Send>(
        &self,
        items: &mut [T],
        work: impl Fn(&mut [T]) -> Result<Vec<R>> + Sync,
    ) -> Result<Vec<R>> {
        let jobs = self
            .jobs
            .map_or_else(thread::available_parallelism, Ok)?
            .get();
        let size = items.len().div_ceil(jobs).clamp(1, CASES_PER_BATCH);
        let batches = Mutex::new(items.chunks_mut(size).enumerate());
        let next = || {
            batches
                .lock()
                .expect("taking a batch does not panic")
                .next()
        };
        let job = || {
            Vec::from_iter(std::iter::from_fn(next).map(|(number, batch)| (number, work(batch))))
        };
        let mut results: Vec<_> = thread::scope(|scope| {
            let threads: Vec<_> = (0..jobs).map(|_| scope.spawn(job)).collect();
            threads
                .into_iter()
                .flat_map(|thread| thread.join().expect("a job panicked"))
                .collect()
        });
        results.sort_by_key(|(number, _)| *number);
        let batches: Result<Vec<_>> = results.into_iter().map(|(_, results)| results).collect();
        Ok(batches?.into_iter().flatten().collect())
    }
}

impl Campaign {
    /// Prints the failures and the counts, and says whether all went well.
    pub fn run<T: Send>(
        &self,
        sources: &mut [T],
        make_case: impl Fn(&T) -> Case + Sync,
    ) -> Result<bool> {
        let judge_batch = |sources: &mut [T]| {
            let mut cases: Vec<_> = sources.iter().map(&make_case).collect();
            let verdicts = self.judge.verdicts(&mut cases)?;
            Ok(cases.into_iter().zip(verdicts).collect())
        };
        let mut tally = Tally::default();
        let mut shrinks = 0..self.shrinks;
        for (case, verdict) in self.jobs.map(sources, judge_batch)? {
            if verdict.outcome.is_failure() {
                println!("{}: {verdict}", case.name);
                if shrinks.next().is_some() {
                    self.judge.print_shrunk(&case, &verdict)?;
                }
            }
            tally.add(&case, verdict);
        }
        println!("{tally}");
        for (outcome, most) in [
            (Outcome::Refused, self.most_refused),
            (Outcome::Invalid, self.most_invalid),
        ] {
            if tally.percent(outcome) > most {
                return Err(format!("more than {most}% of the bodies are {outcome}").into());
            }
        }
        Ok(tally.failures() == 0)
    }
}
