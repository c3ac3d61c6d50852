//! Lowers and compiles functions, each once, in parallel and through the cache.

use super::cache::{self, Cache};
use super::settings::Settings;
use super::sources::locate;
use super::{Result, dump::Dump, faults, files};
use crate::llvm::{self, Output};
use halide_core::diagnostic::Diagnostic;
use halide_core::ir::{Map, Module, Pipeline, Schedule, Target};
use halide_core::manifest::Variant;
use halide_core::{lower, with_large_stack};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

pub struct Jobs<'a> {
    settings: &'a Settings,
    paths: &'a [PathBuf],
    /// By symbol. Equal functions share one, and the first stands for all.
    jobs: BTreeMap<String, Job>,
    timings: Vec<String>,
}

/// One instance of a pipeline.
pub struct Algorithm {
    pub pipeline: Pipeline,
    /// The name, with the generic arguments if there are any.
    pub label: String,
    digest: String,
}

#[derive(Clone)]
pub struct Job {
    algorithm: Arc<Algorithm>,
    /// `None` for the function that finds the required regions.
    schedule: Option<Schedule>,
    target: Target,
    symbol: String,
}

pub struct Object {
    pub symbol: String,
    pub bytes: Box<[u8]>,
    remarks: Vec<String>,
}

pub struct Refusal {
    job: Box<Job>,
    diagnostic: Diagnostic,
}

type Outcome = std::result::Result<Object, Refusal>;

/// The outcome for each symbol.
pub type Compiled = Map<String, Outcome>;

impl Algorithm {
    pub fn new(pipeline: Pipeline, label: String) -> Arc<Algorithm> {
        // The text shows every NaN alike, and the fingerprints do not.
        let stages = pipeline.stages.iter().flat_map(|stage| stage.exprs());
        let tables = pipeline
            .tables
            .iter()
            .flat_map(|table| table.values.clone());
        let fingerprints: Vec<_> = stages
            .chain(tables)
            .map(|expr| expr.fingerprint())
            .collect();
        let digest = cache::digest(&(pipeline.to_string(), fingerprints));
        Arc::new(Algorithm {
            pipeline,
            label,
            digest,
        })
    }
}

impl<'a> Jobs<'a> {
    pub fn new(settings: &'a Settings, paths: &'a [PathBuf]) -> Self {
        Jobs {
            settings,
            paths,
            jobs: BTreeMap::new(),
            timings: Vec::new(),
        }
    }

    pub fn add(
        &mut self,
        algorithm: &Arc<Algorithm>,
        schedule: Option<Schedule>,
        target: &Target,
    ) -> Job {
        let Settings {
            package_name,
            package_version,
            ..
        } = self.settings;
        let directives = without_spans(&format!("{schedule:?}"));
        let identity = (
            env!("CARGO_PKG_VERSION"),
            &algorithm.digest,
            directives,
            target,
        );
        let digest = cache::digest(&(package_name, package_version, identity));
        let (algorithm, target) = (algorithm.clone(), target.clone());
        let mut job = Job {
            algorithm,
            schedule,
            target,
            symbol: String::new(),
        };
        let symbol = format!(
            "halide_{package_name}_{package_version}_{}_{digest}",
            job.label()
        );
        job.symbol = symbol.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
        self.jobs
            .entry(job.symbol.clone())
            .or_insert_with(|| job.clone());
        job
    }

    pub fn note_front_end_time(&mut self, label: &str, time: Duration) {
        self.timings.push(format!(
            "{label}\tfront end\tall\t{:.4}\n",
            time.as_secs_f64()
        ));
    }

    pub fn run(mut self, cache: &Cache) -> Result<Compiled> {
        let jobs: Vec<_> = self.jobs.values().collect();
        let next = AtomicUsize::new(0);
        let work = || {
            let taken = std::iter::from_fn(|| jobs.get(next.fetch_add(1, Ordering::Relaxed)));
            let timed = |&job| {
                let start = Instant::now();
                Ok((job, self.obtain(job, cache)?, start.elapsed()))
            };
            taken.map(timed).collect::<Result<Vec<(&Job, _, _)>>>()
        };
        let finished = thread::scope(|scope| {
            let spawn = |_| scope.spawn(|| with_large_stack(work));
            let workers: Vec<_> = (0..self.settings.threads.min(jobs.len()))
                .map(spawn)
                .collect();
            let join = |worker: thread::ScopedJoinHandle<_>| {
                worker
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            };
            workers.into_iter().map(join).collect::<Result<Vec<_>>>()
        })?;

        let (mut compiled, mut remarks) = (Compiled::default(), BTreeSet::new());
        for (job, outcome, time) in finished.into_iter().flatten() {
            let (label, cpu) = (&job.algorithm.label, job.target.cpu.name());
            self.timings.push(format!(
                "{label}\t{}\t{cpu}\t{:.4}\n",
                job.purpose(),
                time.as_secs_f64()
            ));
            remarks.extend(outcome.iter().flat_map(|object| object.remarks.clone()));
            compiled.insert(job.symbol.clone(), outcome);
        }
        remarks
            .iter()
            .for_each(|remark| println!("cargo:warning={remark}"));
        if let Some(path) = &self.settings.timings_file {
            self.timings.sort();
            files::write(path, self.timings.concat().as_bytes())?;
        }
        Ok(compiled)
    }

    fn obtain(&self, job: &Job, cache: &Cache) -> Result<Outcome> {
        // A remark holds a place in the source, and so is good only while nothing has moved.
        let places = self.settings.remarks.then(|| (job.spans(), self.paths));
        let key = cache::key(&(&job.symbol, places));
        let mut dump = Dump::open(self.settings, &job.label(), &key);
        let symbol = job.symbol.clone();
        if dump.is_none()
            && self.settings.timings_file.is_none()
            && let Some((bytes, remarks)) = cache.get(&key)
        {
            return Ok(Ok(Object {
                symbol,
                bytes,
                remarks,
            }));
        }
        println!("compiling {}", job.label());
        let outcome = faults::catch(|| job.compile(&mut dump));
        dump.map(Dump::finish).transpose()?;
        let (bytes, remarks) = match outcome.unwrap_or_else(|fault| Err(job.fault(fault))) {
            Ok(compiled) => compiled,
            Err(diagnostic) => {
                return Ok(Err(Refusal {
                    job: Box::new(job.clone()),
                    diagnostic,
                }));
            }
        };
        let describe = |remark: &Diagnostic| {
            let place = locate(self.paths, remark.span);
            format!(
                "{place}: {} ({})",
                remark.message.replace('\n', " "),
                job.label()
            )
        };
        let shown = remarks.iter().filter(|_| self.settings.remarks);
        let entry = (bytes, shown.map(describe).collect());
        cache.put(&key, &entry)?;
        let (bytes, remarks) = entry;
        Ok(Ok(Object {
            symbol,
            bytes,
            remarks,
        }))
    }
}

impl Job {
    pub fn variant(&self) -> Variant {
        let (cpu, symbol) = (format!("{:?}", self.target.cpu), self.symbol.clone());
        Variant { cpu, symbol }
    }

    /// Its object, or its own error: one that an equal function met has the other's spans.
    pub fn outcome<'a>(
        &self,
        compiled: &'a Compiled,
    ) -> std::result::Result<&'a Object, Diagnostic> {
        match &compiled[&self.symbol] {
            Ok(object) => Ok(object),
            Err(Refusal { job, diagnostic }) if job.spans() == self.spans() => {
                Err(diagnostic.clone())
            }
            Err(Refusal { diagnostic, .. }) => {
                let own = faults::catch(|| self.compile(&mut None))
                    .ok()
                    .and_then(|outcome| outcome.err());
                Err(own.unwrap_or_else(|| self.fault(diagnostic.message.clone())))
            }
        }
    }

    fn compile(
        &self,
        dump: &mut Option<Dump>,
    ) -> std::result::Result<(Box<[u8]>, Vec<Diagnostic>), Diagnostic> {
        let Job {
            algorithm,
            schedule,
            target,
            symbol,
        } = self;
        let pipeline = &algorithm.pipeline;
        let mut observe = |step: &lower::Step| dump.iter_mut().for_each(|dump| dump.step(step));
        let function = match schedule {
            Some(schedule) => {
                lower::lower_observed(pipeline, schedule, target, symbol, &mut observe)?
            }
            None => lower::lower_required(pipeline, target, symbol)?,
        };
        let remarks = function.remarks.clone();
        let module = Module {
            target: target.clone(),
            functions: vec![function],
        };
        let start = Instant::now();
        let object = llvm::compile(&module, Output::Object);
        dump.iter_mut()
            .for_each(|dump| dump.module(&module, start.elapsed()));
        let object = object.map_err(|error| self.fault(faults::describe(error)))?;
        Ok((object.into(), remarks))
    }

    fn fault(&self, message: String) -> Diagnostic {
        let span = self
            .schedule
            .as_ref()
            .map_or(self.algorithm.pipeline.span, |schedule| schedule.span);
        Diagnostic::new(span, message)
    }

    fn purpose(&self) -> &str {
        match &self.schedule {
            Some(schedule) => schedule.name.as_deref().unwrap_or("default"),
            None => "required",
        }
    }

    fn label(&self) -> String {
        format!(
            "{}.{}.{}",
            self.algorithm.label,
            self.purpose(),
            self.target.cpu.name()
        )
    }

    /// A digest of the places in the source.
    fn spans(&self) -> String {
        let Pipeline {
            span,
            spans,
            stages,
            ..
        } = &self.algorithm.pipeline;
        let spans: BTreeSet<_> = spans
            .values()
            .map(|span| (span.file, span.start, span.end))
            .collect();
        let stages: Vec<_> = stages.iter().map(|stage| stage.span).collect();
        cache::digest(&(span, spans, stages, format!("{:?}", self.schedule)))
    }
}

/// Removes every `Span { … }` from a value's `Debug` text, which then serves as its identity and
/// cannot miss a field.
fn without_spans(mut text: &str) -> String {
    let mut kept = String::new();
    while let Some((before, rest)) = text.split_once("Span { file: ") {
        kept.push_str(before);
        text = rest.split_once("} }").map_or("", |(_, after)| after);
    }
    kept + text
}

#[test]
fn spans_are_no_part_of_an_identity() {
    use halide_core::diagnostic::{Position, Span};
    let text = |name: &str, line| {
        let end = Position { line, column: 3 };
        let (name, span) = (
            Some(name.to_owned()),
            Span {
                end,
                ..Span::default()
            },
        );
        let automatic = Some(halide_core::ir::Automatic::Cpu);
        without_spans(&format!(
            "{:?}",
            Schedule {
                name,
                span,
                automatic,
                ..Schedule::default()
            }
        ))
    };
    assert_eq!(text("tiled", 1), text("tiled", 20));
    assert_ne!(text("tiled", 1), text("folded", 1));
    assert!(text("tiled", 1).contains("Cpu"));
}
