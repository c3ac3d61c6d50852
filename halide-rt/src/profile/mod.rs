//! Where the time and the memory went, in pipelines that are built for the profiler.

mod record;

pub(crate) use record::hook;

use std::fmt;
use std::time::Duration;

/// What the calls so far have cost, in a build with `Build::profile` or `HALIDE_PROFILE=1`.
///
/// What has not been [taken](Self::take) is printed to standard error when the program exits.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Profile {
    /// Each schedule that was called, in the order of first calls.
    pub pipelines: Vec<PipelineProfile>,
}

/// The calls of one schedule of one pipeline.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PipelineProfile {
    /// Such as `blur` or `blur::tiled`.
    pub name: String,
    /// How many calls have ended.
    pub calls: u64,
    /// Their total time, which is measured and not sampled.
    pub time: Duration,
    /// How many times the sampler found a call running. With few, the stages' times are rough.
    pub samples: u64,
    /// The most scratch memory that all its running calls held at once.
    pub peak_heap_bytes: usize,
    /// The stages that are stored, and the outputs. An inlined stage counts towards its readers.
    pub stages: Vec<StageProfile>,
}

/// One stage's part of a [`PipelineProfile`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct StageProfile {
    /// As in the source.
    pub name: String,
    /// Its share of the calls' time, without the stages that are computed inside it.
    pub time: Duration,
    /// How many threads were working for the pipeline, on average, while this stage ran.
    pub threads: f64,
    /// The most memory that it held at once, over all threads.
    pub peak_heap_bytes: usize,
    /// What it holds on the stack of each thread that computes it.
    pub stack_bytes: usize,
}

impl Profile {
    /// The costs since the program began, or since the last `take`. Empty in an ordinary build.
    pub fn take() -> Profile {
        Profile {
            pipelines: record::take(),
        }
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.pipelines
            .iter()
            .try_for_each(|pipeline| pipeline.fmt(f))
    }
}

impl fmt::Display for PipelineProfile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let PipelineProfile {
            name,
            calls,
            samples,
            peak_heap_bytes,
            ..
        } = self;
        let each = |time: Duration| time.as_secs_f64() * 1e3 / (*calls).max(1) as f64;
        writeln!(
            f,
            "{name}: {calls} calls of {:.3} ms, {samples} samples, peak heap {peak_heap_bytes} bytes",
            each(self.time)
        )?;
        let width = self
            .stages
            .iter()
            .map(|stage| stage.name.chars().count())
            .fold(5, usize::max);
        writeln!(
            f,
            "  {:width$}  ms a call  share  threads  peak heap   stack",
            "stage"
        )?;
        self.stages.iter().try_for_each(|stage| {
            let StageProfile { name, time, threads, peak_heap_bytes, stack_bytes } = stage;
            let share = 100.0 * time.div_duration_f64(self.time.max(Duration::from_nanos(1)));
            writeln!(f, "  {name:width$}  {:9.3}  {share:4.0}%  {threads:7.1}  {peak_heap_bytes:9}  {stack_bytes:6}", each(*time))
        })
    }
}
