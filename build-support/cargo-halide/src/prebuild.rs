//! `cargo halide prebuild`

use crate::package::{self, flag};
use crate::print;
use clap::{ArgMatches, Command};
use halide_build_support::cargo::prebuilt::{self, Archive};
use halide_build_support::cargo::settings::Settings;
use halide_build_support::cargo::survey::Survey;
use halide_build_support::cargo::{Result, compile};

pub fn command() -> Command {
    Command::new("prebuild")
        .about("Writes archives to commit, with which the package builds without LLVM")
        .after_help(
            "The archives go in halide-prebuilt/, one for each target. They are used when halide-build-support has \
             `default-features = false`.",
        )
        .arg(flag("keep", "Add to the archives, as for a second set of features"))
        .arg(flag("check", "Write nothing, and fail unless the archives have every function").conflicts_with("keep"))
}

pub fn run(options: &ArgMatches) -> Result<()> {
    let targets = package::settings_by_target(options)?;
    if options.get_flag("check") {
        return targets.iter().try_for_each(check);
    }
    // No archive changes unless every target compiles.
    let archives = targets
        .iter()
        .map(|settings| archive(settings, options.get_flag("keep")));
    for (settings, archive) in targets.iter().zip(archives.collect::<Result<Vec<_>>>()?) {
        prebuilt::write(settings, &archive)?;
        print(&format!("wrote {}\n", prebuilt::path(settings).display()))?;
    }
    Ok(())
}

/// The package's pipelines, or the first error in any of them.
fn sound_survey(settings: &Settings) -> Result<Survey> {
    let survey = Survey::new(settings)?;
    match survey
        .pipelines
        .iter()
        .find_map(|pipeline| pipeline.plans.as_ref().err())
    {
        Some(error) => Err(survey.describe(error)),
        None => Ok(survey),
    }
}

fn check(settings: &Settings) -> Result<()> {
    let survey = sound_survey(settings)?;
    let found = prebuilt::find(&survey.jobs, settings);
    let mut errors = survey
        .jobs
        .by_symbol
        .values()
        .filter_map(|job| job.outcome(&found).err());
    errors
        .next()
        .map_or(Ok(()), |error| Err(survey.describe(&error)))
}

fn archive(settings: &Settings, keeps: bool) -> Result<Archive> {
    let (survey, path) = (sound_survey(settings)?, prebuilt::path(settings));
    let mut archive = match keeps && path.exists() {
        true => {
            prebuilt::read(settings).map_err(|problem| format!("{} {problem}", path.display()))?
        }
        false => Archive::default(),
    };
    let compiled = compile::run(&survey.jobs, settings, &survey.paths, None)?;
    let objects = survey
        .jobs
        .by_symbol
        .values()
        .map(|job| job.outcome(&compiled).cloned());
    let objects = objects.collect::<std::result::Result<_, _>>();
    archive.add(
        &survey.jobs,
        objects.map_err(|error| survey.describe(&error))?,
    );
    Ok(archive)
}
