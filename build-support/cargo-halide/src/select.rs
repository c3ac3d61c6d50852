//! Which functions a name on the command line stands for.

use halide_build_support::cargo::Result;
use halide_build_support::cargo::jobs::Job;
use halide_build_support::cargo::survey::{Survey, Surveyed};
use halide_llvm::host_targets;

/// The argument `name`.
pub fn argument(help: &'static str) -> clap::Arg {
    clap::Arg::new("name")
        .value_name("[CRATE/]PIPELINE[::SCHEDULE]")
        .required(true)
        .help(help)
}

/// One function, at the best CPU level that this machine runs. With no schedule, the unnamed one.
pub fn runnable<'a>(survey: &'a Survey, selector: &str) -> Result<&'a Job> {
    let mut found = functions(survey, selector)?;
    found.retain(|jobs| selector.contains("::") || jobs[0].purpose() == "default");
    let [jobs] = found[..] else {
        let labels = Vec::from_iter(found.iter().map(|jobs| jobs[0].algorithm.label.as_str()));
        return Err(format!("name one of the instances {}", labels.join(", ")));
    };
    let runnable = host_targets();
    let runs_here = |job: &&Job| {
        runnable
            .iter()
            .any(|here| (here.arch(), here.cpu) == (job.target.arch(), job.target.cpu))
    };
    jobs.iter()
        .find(runs_here)
        .ok_or_else(|| "this machine runs none of the chosen targets and levels".to_owned())
}

/// Each pipeline once, as it is without `cfg(test)`.
pub fn distinct(survey: &Survey) -> Vec<&Surveyed> {
    let mut distinct: Vec<&Surveyed> = Vec::new();
    for pipeline in &survey.pipelines {
        if !distinct.iter().any(|known| {
            (&known.place, &known.crate_name) == (&pipeline.place, &pipeline.crate_name)
        }) {
            distinct.push(pipeline);
        }
    }
    distinct
}

/// The functions that `[CRATE/]PIPELINE[::SCHEDULE]` names, each with a job for each CPU level, the
/// best first. `PIPELINE` is a name, or one instance such as `smooth-u8-2`.
pub fn functions<'a>(survey: &'a Survey, selector: &str) -> Result<Vec<&'a [Job]>> {
    let (crate_name, rest) = selector
        .split_once('/')
        .map_or((None, selector), |(name, rest)| (Some(name), rest));
    let (instance, schedule) = rest
        .split_once("::")
        .map_or((rest, None), |(name, rest)| (name, Some(rest)));
    let name = instance.split('-').next().unwrap_or(instance);
    let mut found = distinct(survey);
    found.retain(|pipeline| {
        let is_in = |name: &str| {
            let file = pipeline
                .place
                .rsplit(['/', '\\'])
                .next()
                .unwrap_or_default();
            pipeline.crate_name == name.replace('-', "_")
                || file.starts_with(&format!("{name}.rs:"))
        };
        pipeline.name == name && crate_name.is_none_or(is_in)
    });
    let pipeline = match found[..] {
        [] => {
            return Err(format!(
                "there is no pipeline `{selector}`: `cargo halide list` shows them all"
            ));
        }
        [first, ..] if found.iter().all(|other| other.place == first.place) => first,
        _ => {
            let places: Vec<_> = found
                .iter()
                .map(|pipeline| pipeline.place.as_str())
                .collect();
            return Err(format!(
                "there is a `{name}` at each of {}: write `CRATE/{name}`, or `FILE/{name}` for the one in FILE.rs",
                places.join(", ")
            ));
        }
    };
    let mut functions = all_of(survey, pipeline)?;
    functions.retain(|jobs| {
        (instance == name || jobs[0].algorithm.label == instance)
            && schedule.is_none_or(|name| jobs[0].purpose() == name)
    });
    match functions.is_empty() {
        true => Err(format!(
            "`{name}` has no instance or schedule `{selector}`: `cargo halide list` shows them all"
        )),
        false => Ok(functions),
    }
}

/// Every schedule of every instance.
pub fn all_of<'a>(survey: &Survey, pipeline: &'a Surveyed) -> Result<Vec<&'a [Job]>> {
    let plans = pipeline
        .plans
        .as_ref()
        .map_err(|error| survey.describe(error))?;
    Ok(plans
        .iter()
        .flat_map(|plan| &plan.schedules)
        .map(Vec::as_slice)
        .collect())
}
