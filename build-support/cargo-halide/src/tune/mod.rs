//! `cargo halide tune`: times the automatic scheduler's best states, and keeps what measures faster.

mod search;
mod supervisor;
mod worker;

use crate::package::{self, flag, option};
use crate::sample::Sample;
use crate::{print, sample_options, schedule, select, source};
use clap::{ArgMatches, Command, value_parser};
use halide_build_support::cargo::jobs::Job;
use halide_build_support::cargo::survey::Survey;
use halide_build_support::cargo::{Result, files};
use halide_core::ir::{Action, Directive, Handle, Schedule, Source};
use halide_core::schedule::auto::{Scheduler, State};
use indicatif::{ProgressBar, ProgressStyle};
use search::Search;
use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use supervisor::Supervisor;
use worker::Times;

pub fn command() -> Command {
    Command::new("tune")
        .about("Measures schedules on this machine, and prints the fastest")
        .after_help("Ctrl-C ends the search and gives the best so far. Build cargo-halide for release, as `cargo install` does.")
        .arg(select::argument("With no schedule, the unnamed one"))
        .arg(option("time", "SECONDS", "How long to search").value_parser(value_parser!(u32).range(1..)).default_value("120"))
        .args(sample_options::options())
        .arg(flag("write", "Put a faster schedule into the source, in the place of the block that was tuned"))
        .arg(flag("worker", "").hide(true))
}

/// What is tuned.
struct Subject<'a> {
    survey: &'a Survey,
    job: &'a Job,
    scheduler: RefCell<Scheduler>,
    sample: Sample,
}

impl<'a> Subject<'a> {
    fn new(survey: &'a Survey, options: &ArgMatches) -> Result<Self> {
        let job = select::runnable(survey, package::values(options, "name")[0])?;
        let pipeline = &job.algorithm.pipeline;
        let mut start = schedule::left_to_the_model(schedule::of(job));
        if job.algorithm.reflection.is_some() {
            return Err("`tune` measures the schedules of pipelines, not of kernels".to_owned());
        }
        let mut sample =
            sample_options::changed(pipeline, &schedule::typical_call(survey, job)?, options)?;
        // Sizes from the command line replace the estimates, so that the model plans for what is
        // timed.
        if sample.shapes(pipeline).any(|(.., shape)| shape.is_fixed) {
            start
                .directives
                .retain(|directive| !matches!(directive.action, Action::Estimate(_)));
            for (source, _, shape) in sample
                .shapes(pipeline)
                .filter(|(.., shape)| !shape.region.is_empty())
            {
                if shape.is_fixed || matches!(source, Source::Stage(_)) {
                    let span = start.span;
                    let action =
                        Action::Estimate(shape.region.iter().map(|&(_, extent)| extent).collect());
                    start.directives.push(Directive {
                        span,
                        subject: Handle {
                            source,
                            update: None,
                            span,
                        },
                        action,
                    });
                }
            }
        }
        Ok(Subject {
            survey,
            job,
            scheduler: RefCell::new(schedule::scheduler(survey, job, &start)?),
            sample,
        })
    }

    fn schedule(&self, state: &State) -> Result<Schedule> {
        schedule::guarded(self.survey, self.job, || {
            self.scheduler.borrow_mut().schedule(state)
        })
    }
}

pub fn run(options: &ArgMatches) -> Result<()> {
    let (started, stop) = (Instant::now(), Arc::new(AtomicBool::new(false)));
    let settings = package::settings(options)?;
    let survey = Survey::new(&settings)?;
    let subject = Subject::new(&survey, options)?;
    if options.get_flag("worker") {
        return worker::serve(&subject);
    }
    let span = schedule::of(subject.job).span;
    let path = &survey.paths[span.file as usize];
    let before = files::read(path)?;
    signal_hook::flag::register(signal_hook::consts::SIGINT, stop.clone())
        .map_err(|error| format!("cannot catch Ctrl-C: {error}"))?;
    let budget = Duration::from_secs(
        options
            .get_one::<u32>("time")
            .map_or(0, |&seconds| seconds.into()),
    );
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} s  {msg}")
        .map_err(|error| error.to_string())?;
    let bar = ProgressBar::new(budget.as_secs()).with_style(style);
    let is_over = || {
        bar.set_position(started.elapsed().as_secs());
        stop.load(Relaxed) || started.elapsed() > budget
    };
    let mut search = Search::new(Supervisor::new(&is_over), &bar, &subject);
    let outcome = search.run();
    bar.finish_and_clear();
    outcome?;

    let (label, measured) = (subject.job.label(), search.measured);
    let Some((state, Times { given, tuned })) = search.best() else {
        return print(&format!(
            "// {label}: none of {measured} candidates is faster than the present schedule\n"
        ));
    };
    let block = schedule::block(subject.job, &subject.schedule(state)?)?;
    let gain = given / tuned;
    print(&format!(
        "// {label}: {gain:.2}× as fast, from {given:.4} ms to {tuned:.4} ms, after {measured} candidates\n{}\n",
        block.join("\n")
    ))?;
    if !options.get_flag("write") {
        return Ok(());
    }
    let unchanged = |reason: &str| format!("{} is left as it is: {reason}", path.display());
    if files::read(path)? != before {
        return Err(unchanged("it was edited during the search"));
    }
    let after = source::with_block(&String::from_utf8_lossy(&before), span, &block);
    files::overwrite(
        path,
        after
            .ok_or_else(|| unchanged("it has a syntax error"))?
            .as_bytes(),
    )?;
    // The block serves every instance and CPU level, and was made for one.
    if let Err(error) = Survey::new(&settings)
        .and_then(|survey| lower_all(&survey, &subject.job.algorithm.pipeline.name))
    {
        files::overwrite(path, &before)?;
        return Err(unchanged(&format!("with the block, {error}")));
    }
    eprintln!("wrote the block to {}", path.display());
    Ok(())
}

fn lower_all(survey: &Survey, name: &str) -> Result<()> {
    for pipeline in survey
        .pipelines
        .iter()
        .filter(|pipeline| pipeline.name == name)
    {
        for job in select::all_of(survey, pipeline)?.into_iter().flatten() {
            job.lower(&mut |_| {})
                .map_err(|error| survey.describe(&error))?;
        }
    }
    Ok(())
}
