//! The pipelines of a package, elaborated and not yet compiled.

pub use super::findings::Plan;

use super::findings::Ledger;
use super::jobs::Jobs;
use super::settings::Settings;
use super::sources::{Sources, locate};
use super::watch::Watch;
use super::{Result, crates, targets};
use halide_core::diagnostic::Diagnostic;
use std::path::PathBuf;

pub struct Survey {
    /// One that varies with `cfg(test)` is here twice, the second time with it set.
    pub pipelines: Vec<Surveyed>,
    pub jobs: Jobs,
    /// The source files, by number.
    pub paths: Vec<PathBuf>,
}

pub struct Surveyed {
    pub name: String,
    pub crate_name: String,
    /// `file:line:column`
    pub place: String,
    /// One for each instance.
    pub plans: std::result::Result<Vec<Plan>, Diagnostic>,
}

impl Survey {
    pub fn new(settings: &Settings) -> Result<Survey> {
        let (mut watch, mut sources) = (Watch::default(), Sources::default());
        let package = targets::read_package(settings, &mut watch)?;
        let crates = crates::scan_package(&package, settings, &mut sources, &mut watch);
        let paths = sources.paths().to_vec();
        let (mut ledger, mut jobs) = (Ledger::new(&crates, &sources), Jobs::default());
        ledger.elaborate(settings, &mut jobs);
        let pipelines = ledger
            .into_plans()
            .map(|(found, function, plans)| Surveyed {
                name: function.name.clone(),
                crate_name: found.name.clone(),
                place: locate(&paths, function.name_span),
                plans,
            });
        let pipelines = pipelines.collect();
        Ok(Survey {
            pipelines,
            jobs,
            paths,
        })
    }

    /// An error with its place.
    pub fn describe(&self, error: &Diagnostic) -> String {
        format!("{}: {}", locate(&self.paths, error.span), error.message)
    }
}
