//! `cargo halide schedule`

use crate::sample::Sample;
use crate::{package, print, select};
use clap::{ArgMatches, Command};
use halide_build_support::cargo::Result;
use halide_build_support::cargo::jobs::Job;
use halide_build_support::cargo::survey::Survey;
use halide_core::diagnostic;
use halide_core::ir::{Action, Automatic, Schedule};
use halide_core::schedule::auto::{self, Scheduler};

pub fn command() -> Command {
    Command::new("schedule")
        .about("Prints an automatic schedule as a #[schedule] block, which gives the same code")
        .after_help("It is for the best of the chosen CPU levels. For a pipeline whose schedules are all written by hand, it prints what the model would choose.")
        .arg(select::argument("With no schedule, each automatic one"))
}

pub fn run(options: &ArgMatches) -> Result<()> {
    let survey = Survey::new(&package::settings(options)?)?;
    let functions = select::functions(&survey, package::values(options, "name")[0])?;
    let mut jobs = Vec::from_iter(functions.iter().map(|jobs| &jobs[0]));
    let is_automatic = |job: &&Job| of(job).automatic.is_some();
    match jobs.iter().any(is_automatic) {
        true => jobs.retain(is_automatic),
        false => jobs.truncate(1),
    }
    for job in jobs {
        let given = left_to_the_model(of(job));
        let mut scheduler = scheduler(&survey, job, &given)?;
        let (written, mut notes) = guarded(&survey, job, || scheduler.explained())?;
        let versions = || auto::labels(&job.algorithm.pipeline, &given, &job.target);
        for label in guarded(&survey, job, versions)? {
            notes.push(format!(
                "not shown: the schedule for calls in which {label}"
            ));
        }
        let notes = String::from_iter(notes.iter().map(|line| format!("// {line}\n")));
        print(&format!(
            "// {}\n{notes}{}\n",
            job.label(),
            block(job, &written)?.join("\n")
        ))?;
    }
    Ok(())
}

pub fn of(job: &Job) -> &Schedule {
    job.schedule
        .as_ref()
        .expect("a name selects only schedules")
}

/// The schedule that the automatic scheduler starts from. An automatic one stays as it is. Of one
/// written by hand, only what it says about the buffers is kept: their estimates and their layouts.
pub fn left_to_the_model(schedule: &Schedule) -> Schedule {
    let mut schedule = schedule.clone();
    if schedule.automatic.is_none() {
        let is_gpu =
            |action: &Action| matches!(action, Action::GpuBlocks(..) | Action::GpuTile { .. });
        let on_gpu = schedule
            .directives
            .iter()
            .any(|directive| is_gpu(&directive.action));
        schedule.automatic = Some(if on_gpu {
            Automatic::Gpu
        } else {
            Automatic::Cpu
        });
        schedule.directives.retain(|directive| {
            matches!(
                directive.action,
                Action::Estimate(_) | Action::Interleaved { .. }
            )
        });
    }
    schedule
}

/// Reports an error, or a fault of the compiler, as a build would.
pub fn guarded<T>(
    survey: &Survey,
    job: &Job,
    work: impl FnOnce() -> diagnostic::Result<T>,
) -> Result<T> {
    job.guarded(work).map_err(|error| survey.describe(&error))
}

pub fn scheduler(survey: &Survey, job: &Job, schedule: &Schedule) -> Result<Scheduler> {
    guarded(survey, job, || {
        Scheduler::new(&job.algorithm.pipeline, schedule, &job.target)
    })
}

/// The call that the automatic scheduler plans for.
pub fn typical_call(survey: &Survey, job: &Job) -> Result<Sample> {
    let scheduler = scheduler(survey, job, &left_to_the_model(of(job)))?;
    Ok(Sample::typical(&job.algorithm.pipeline, &scheduler))
}

/// The lines of the attribute and its block.
pub fn block(job: &Job, schedule: &Schedule) -> Result<Vec<String>> {
    let lines = auto::text(&job.algorithm.pipeline, schedule)
        .ok_or("the schedule has a condition or a bound that cannot be written back as Rust")?;
    let attribute = schedule
        .name
        .as_ref()
        .map_or("#[schedule]".to_owned(), |name| {
            format!("#[schedule({name})]")
        });
    let lines = lines.iter().map(|line| format!("    {line}"));
    Ok([attribute, "{".to_owned()]
        .into_iter()
        .chain(lines)
        .chain(["}".to_owned()])
        .collect())
}
