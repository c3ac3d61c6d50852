//! Compiles functions in parallel, and through the cache.

use super::cache::{self, Cache};
use super::dump::Dump;
use super::jobs::{Compiled, Job, Jobs, Object};
use super::settings::Settings;
use super::sources::locate;
use super::supervisor::Journal;
use super::{Result, faults, files};
use halide_core::diagnostic::{self, Diagnostic};
use halide_core::ir::{Action, Directive, Memory, Module};
use halide_core::manifest::Takes;
use halide_core::with_large_stack;
use halide_llvm::device::{Api, Devices};
use halide_llvm::{self as llvm, Diagnostics, Instruments, Lines, Output};
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

/// An object, and its remarks as the user sees them.
type Product = (Object, Vec<String>);

/// `paths` are those of the source files, by number. Only a build script has a cache and a journal.
pub fn run(
    jobs: &Jobs,
    settings: &Settings,
    paths: &[PathBuf],
    script: Option<(&Cache, &Journal)>,
) -> Result<Compiled> {
    let (cache, journal) = script.unzip();
    let compiler = Compiler {
        settings,
        paths,
        cache,
        journal,
        devices: Devices::new(&settings.device_apis()),
    };
    let queue: Vec<_> = jobs.by_symbol.values().collect();
    let threads = journal.map_or(settings.threads, |journal| {
        journal.threads(settings.threads)
    });
    let finished = in_parallel(&queue, threads, |job| {
        let start = Instant::now();
        compiler
            .obtain(job)
            .map(|outcome| (*job, outcome, start.elapsed()))
    });

    let timing = |what: String, time: Duration| format!("{what}\t{:.4}\n", time.as_secs_f64());
    let front_end = jobs.front_end_times.iter();
    let mut timings: Vec<_> = front_end
        .map(|(label, time)| timing(format!("{label}\tfront end\tall"), *time))
        .collect();
    let (mut compiled, mut remarks) = (Compiled::default(), BTreeSet::new());
    for finished in finished {
        let (job, outcome, time) = finished?;
        let (label, cpu) = (&job.algorithm.label, job.target.cpu.name());
        timings.push(timing(format!("{label}\t{}\t{cpu}", job.purpose()), time));
        let object = outcome.map(|(object, own_remarks)| {
            remarks.extend(own_remarks);
            object
        });
        compiled.insert(
            job.symbol.clone(),
            object.map_err(|error| (error, job.spans())),
        );
    }
    remarks
        .iter()
        .for_each(|remark| println!("cargo:warning={remark}"));
    if let Some(path) = &settings.timings_file {
        timings.sort();
        files::write(path, timings.concat().as_bytes())?;
    }
    Ok(compiled)
}

/// Lowering keeps buffers within the stack that a call may use, but only LLVM knows how many
/// registers it spills.
fn stack_warning(job: &Job, bytes: u64) -> Option<String> {
    /// The 64 KiB of a call, less what the runtime takes.
    const MOST_FRAME_BYTES: u64 = 60 << 10;
    let asks = |directive: &Directive| matches!(directive.action, Action::StoreIn(Memory::Stack));
    let is_asked_for = job.schedule.as_ref()?.directives.iter().any(asks);
    (bytes > MOST_FRAME_BYTES && !is_asked_for).then(|| {
        format!(
            "{} needs {} KiB of a thread's stack, since it has so many values live at once: vectorise or \
             unroll it less, or store a stage",
            job.label(),
            bytes.div_ceil(1024)
        )
    })
}

/// The results come in any order.
fn in_parallel<T: Sync, R: Send>(
    items: &[T],
    threads: usize,
    work: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let take = || items.get(next.fetch_add(1, Ordering::Relaxed));
    let drain = || with_large_stack(|| std::iter::from_fn(take).map(&work).collect::<Vec<_>>());
    thread::scope(|scope| {
        let workers: Vec<_> = (0..threads.clamp(1, items.len().max(1)))
            .map(|_| scope.spawn(drain))
            .collect();
        let results = workers.into_iter().map(|worker| worker.join());
        results
            .flat_map(|result| result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}

struct Compiler<'a> {
    settings: &'a Settings,
    paths: &'a [PathBuf],
    cache: Option<&'a Cache>,
    journal: Option<&'a Journal>,
    devices: Devices,
}

impl Compiler<'_> {
    /// The job's object, with its real line numbers. The outer error is about the build, such as a
    /// full disk, and the inner one is about the pipeline.
    fn obtain(&self, job: &Job) -> Result<diagnostic::Result<Product>> {
        let is_schedule = job.schedule.is_some();
        let lines = self
            .settings
            .lines_from
            .as_ref()
            .filter(|_| is_schedule)
            .map(|root| {
                Lines::of(&job.algorithm.pipeline, |span| {
                    let path = self
                        .settings
                        .package_dir
                        .join(&self.paths[span.file as usize]);
                    path.strip_prefix(root)
                        .unwrap_or(&path)
                        .display()
                        .to_string()
                })
            });
        let name = match job
            .schedule
            .as_ref()
            .and_then(|schedule| schedule.name.as_ref())
        {
            Some(schedule) => format!("{}::{schedule}", job.algorithm.label),
            None => job.algorithm.label.clone(),
        };
        let profile = (self.settings.profile && is_schedule).then_some(&name[..]);
        let mut outcome = self.through_cache(
            job,
            Instruments {
                profile,
                lines: lines.as_ref(),
                diagnostics: None,
            },
        )?;
        if let (Some(lines), Ok((object, _))) = (&lines, &mut outcome) {
            lines
                .fill_in(&mut object.bytes)
                .ok_or_else(|| format!("cannot read the line table of {}", job.label()))?;
        }
        Ok(outcome)
    }

    fn through_cache(
        &self,
        job: &Job,
        instruments: Instruments<'_>,
    ) -> Result<diagnostic::Result<Product>> {
        // Remarks and the simulator's code name places in the source, so with either, a pipeline
        // that has only moved must be compiled again.
        let has_places =
            self.settings.remarks || self.settings.device_apis().contains(&Api::Simulator);
        let places = has_places.then(|| (job.spans(), self.paths));
        let compiler = (
            halide_core::VERSION,
            env!("HALIDE_COMPILER_BUILD"),
            llvm::version().map_err(|error| error.to_string())?,
        );
        let added = (
            instruments.profile,
            instruments.lines.map(|lines| &lines.shape),
        );
        let key = cache::digest(&(
            compiler,
            &job.symbol,
            self.settings.device_apis(),
            places,
            added,
        ));
        let mut dump = Dump::open(self.settings, &job.label(), &key);
        // A dump or a timing needs the work to be done, so it passes the cache by.
        if dump.is_none()
            && self.settings.timings_file.is_none()
            && let Some(product) = self.cache.and_then(|cache| cache.get(&key))
        {
            return Ok(Ok(product));
        }
        println!("compiling {}", job.label());
        let mut compile = || job.guarded(|| self.compile(job, instruments, &mut dump));
        let outcome = match self.journal {
            Some(journal) => {
                let attempt = journal.attempt(&job.symbol, compile)?;
                attempt.unwrap_or_else(|crash| Err(job.fault(&faults::describe(crash))))
            }
            None => compile(),
        };
        dump.map(Dump::finish).transpose()?;
        if let (Some(cache), Ok(product)) = (self.cache, &outcome) {
            cache.put(&key, product)?;
        }
        Ok(outcome)
    }

    fn compile(
        &self,
        job: &Job,
        instruments: Instruments<'_>,
        dump: &mut Option<Dump>,
    ) -> diagnostic::Result<Product> {
        let mut function =
            job.lower(&mut |step| dump.iter_mut().for_each(|dump| dump.step(step)))?;
        let origins = Arc::make_mut(&mut function.origins);
        let root = files::current_folder();
        let paths = self
            .paths
            .iter()
            .map(|path| path.strip_prefix(root).unwrap_or(path));
        origins.files = paths.map(|path| path.display().to_string()).collect();
        origins.root = root.display().to_string();
        let describe = |Diagnostic { span, message }: &Diagnostic| {
            let (place, message) = (locate(self.paths, *span), message.replace('\n', " "));
            format!("{place}: {message} ({})", job.label())
        };
        let shown = function.remarks.iter().filter(|_| self.settings.remarks);
        let mut remarks = Vec::from_iter(shown.map(describe));
        let has_kernels = !function.kernels.is_empty();
        let module = Module::new(job.target.clone(), vec![function]);
        let start = Instant::now();
        let diagnostics = Diagnostics::default();
        let instruments = Instruments {
            diagnostics: Some(&diagnostics),
            ..instruments
        };
        let object = llvm::compile_with(&module, Output::Object, &self.devices, instruments);
        dump.iter_mut()
            .for_each(|dump| dump.module(&module, &self.devices, start.elapsed()));
        let object = object.map_err(|error| {
            job.error(format!(
                "no code can be generated for {}: {error}",
                job.label()
            ))
        })?;
        remarks.extend(stack_warning(job, diagnostics.stack_bytes(&job.symbol)));
        let (symbol, bytes) = (job.symbol.clone(), object.into());
        let takes = match !has_kernels || job.algorithm.pipeline.kernels_take_any_layout {
            true => Takes::AnyLayout,
            false => Takes::Parts,
        };
        Ok((
            Object {
                symbol,
                has_kernels,
                takes,
                bytes,
            },
            remarks,
        ))
    }
}
