//! The functions to compile, and the symbols that identify them.
//!
//! A [`Job`] is one pipeline under one schedule for one CPU level, and has two names. Its *symbol*
//! ends in a digest of the elaborated pipeline, the schedule, the target and this release, so equal
//! functions are compiled once. Its *source key* depends only on the source text, so a prebuilt
//! archive that an earlier release made can still be searched by it.

use super::cache::digest;
use super::faults;
use super::settings::Settings;
use halide_core::diagnostic::Diagnostic;
use halide_core::ir::{Digest, Expr, Kind, Map, Pipeline, Schedule, Set, Target};
use halide_core::manifest::Takes;
use halide_core::manifest::{Reflection, Variant};
#[cfg(feature = "llvm")]
use halide_core::{
    ir::Function,
    lower::{self, Step},
};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

#[derive(Default)]
pub struct Jobs {
    /// Equal functions share a symbol, and the first stands for all.
    pub by_symbol: BTreeMap<String, Job>,
    /// The symbols by their source keys.
    pub by_source: BTreeMap<String, String>,
    /// For each instance's label.
    pub front_end_times: Vec<(String, Duration)>,
}

/// One instance of a pipeline.
pub struct Algorithm {
    pub pipeline: Pipeline,
    /// The name, with the generic arguments if there are any.
    pub label: String,
    /// The description of a `#[kernel]` function, if the pipeline is the launch of one.
    pub reflection: Option<Reflection>,
    digest: Digest,
    source_key: Option<u64>,
}

#[derive(Clone)]
pub struct Job {
    pub algorithm: Arc<Algorithm>,
    /// `None` for the function that finds the required regions.
    pub schedule: Option<Schedule>,
    pub target: Target,
    pub symbol: String,
}

halide_core::records! {
    /// Prebuilt archives hold these, so a change needs a new version of their format.
    pub struct Object {
        pub symbol: String,
        pub has_kernels: bool,
        pub takes: Takes,
        pub bytes: Box<[u8]>,
    }
}

/// For each symbol, its object, or else an error and the [`Job::spans`] that it is about.
pub type Compiled = Map<String, Result<Object, (Diagnostic, String)>>;

impl Algorithm {
    pub fn new(
        pipeline: Pipeline,
        label: String,
        reflection: Option<Reflection>,
        source_key: Option<u64>,
    ) -> Arc<Algorithm> {
        let digest = Digest::of(&pipeline);
        Arc::new(Algorithm {
            pipeline,
            label,
            reflection,
            digest,
            source_key,
        })
    }

    /// Whether any stage has a call: of an outside function or stage, or of `dbg!`.
    pub fn calls_out(&self) -> bool {
        let (mut found, mut seen) = (false, Set::default());
        for expr in self.pipeline.stages.iter().flat_map(|stage| stage.exprs()) {
            expr.walk_unseen(&mut seen, &mut |node: Expr| {
                found |= matches!(node.kind(), Kind::Call(callee, _) if callee.is_outside());
                !found
            });
        }
        found
    }
}

impl Jobs {
    pub fn add(
        &mut self,
        settings: &Settings,
        algorithm: &Arc<Algorithm>,
        schedule: Option<Schedule>,
        target: &Target,
    ) -> Job {
        let package = settings.package();
        let identity = digest(&(
            &package,
            halide_core::VERSION,
            algorithm.digest.meaning,
            Digest::of(&schedule).meaning,
            target,
        ));
        // The symbol holds the job's label, so it is filled in afterwards.
        let mut job = Job {
            algorithm: algorithm.clone(),
            schedule,
            target: target.clone(),
            symbol: String::new(),
        };
        let symbol = format!("halide_{package}_{}_{identity}", job.label());
        job.symbol = symbol.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
        self.by_source.extend(
            job.source_key(&package)
                .map(|key| (key, job.symbol.clone())),
        );
        self.by_symbol
            .entry(job.symbol.clone())
            .or_insert_with(|| job.clone());
        job
    }
}

impl Job {
    /// A name that depends only on the source, and so is the same in every release.
    fn source_key(&self, package: &str) -> Option<String> {
        let source = self.algorithm.source_key?;
        // A schedule may be called `default` or `required` too.
        let schedule = self.schedule.as_ref();
        let schedule = schedule.map_or("-", |schedule| schedule.name.as_deref().unwrap_or(""));
        let (label, cpu) = (&self.algorithm.label, self.target.cpu.name());
        Some(format!("{package} {label} {source:016x} {schedule} {cpu}"))
    }

    /// `None` if it has no object.
    pub fn variant(&self, compiled: &Compiled) -> Option<Variant> {
        let object = compiled.get(&self.symbol)?.as_ref().ok()?;
        Some(Variant {
            cpu: format!("{:?}", self.target.cpu),
            symbol: object.symbol.clone(),
            has_kernels: object.has_kernels,
            takes: object.takes,
        })
    }

    /// Its object or its error. Equal functions are compiled once, so a stored error may point into
    /// another pipeline's source. This one is then lowered again, to get the error at its own
    /// place.
    pub fn outcome<'a>(&self, compiled: &'a Compiled) -> Result<&'a Object, Diagnostic> {
        match &compiled[&self.symbol] {
            Ok(object) => Ok(object),
            Err((error, spans)) if *spans == self.spans() => Err(error.clone()),
            Err((error, _)) => {
                #[cfg(feature = "llvm")]
                self.lower(&mut |_| {})?;
                Err(self.error(error.message.clone()))
            }
        }
    }

    #[cfg(feature = "llvm")]
    pub fn lower(&self, observe: &mut dyn FnMut(&Step)) -> Result<Function, Diagnostic> {
        let (pipeline, Job { target, symbol, .. }) = (&self.algorithm.pipeline, self);
        self.guarded(|| match &self.schedule {
            Some(schedule) => lower::lower_observed(pipeline, schedule, target, symbol, observe),
            None => lower::lower_required(pipeline, target, symbol),
        })
    }

    /// Runs a part of the compiler, whose panic becomes an error.
    pub fn guarded<T>(
        &self,
        work: impl FnOnce() -> Result<T, Diagnostic>,
    ) -> Result<T, Diagnostic> {
        faults::catch(work).unwrap_or_else(|fault| Err(self.fault(&fault)))
    }

    /// An error that tells of the compiler's own fault in this function.
    pub fn fault(&self, description: &str) -> Diagnostic {
        self.error(format!("{description}\nin {}", self.label()))
    }

    /// An error about the pipeline as a whole.
    pub fn error(&self, message: String) -> Diagnostic {
        Diagnostic::new(self.algorithm.pipeline.span, message)
    }

    /// The schedule's name, or `required` for the function that finds the required regions.
    pub fn purpose(&self) -> &str {
        match &self.schedule {
            Some(schedule) => schedule.name.as_deref().unwrap_or("default"),
            None => "required",
        }
    }

    /// How messages and dumps name it, as in `blur.default.v3`.
    pub fn label(&self) -> String {
        format!(
            "{}.{}.{}",
            self.algorithm.label,
            self.purpose(),
            self.target.cpu.name()
        )
    }

    /// A digest of the places in the source.
    pub fn spans(&self) -> String {
        digest(&(
            self.algorithm.digest.places,
            Digest::of(&self.schedule).places,
        ))
    }
}
