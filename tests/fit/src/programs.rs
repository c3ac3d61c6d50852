//! The programs that are timed, and the schedules that each has.

use crate::generated;
use anyhow::{Context, Result, anyhow};
use halide_core::ir::{Automatic, Pipeline, Prices, Schedule, Target};
use halide_core::schedule::auto::Scheduler;
use halide_core::syntax::parse_pipeline;
use std::fs;
use std::path::Path;

const GALLERY: &str = "examples/src/gallery";
const THE_TWELVE: &str = "bilateral_grid blur conv_layer demosaic equalize harris iir_blur local_laplacian nl_means sgemm stencil_chain unsharp";
/// Each set whose programs are all the files of a folder.
const FOLDERS: [(&str, &str); 3] = [
    ("unseen", "examples/src/unseen"),
    ("fitted", "examples/corpus/src/fitted"),
    ("held_out", "examples/corpus/src/held_out"),
];

pub struct Program {
    pub name: String,
    pub pipeline: Pipeline,
    pub target: Target,
    /// The automatic schedule with estimates.
    pub estimated: Schedule,
    /// The schedules by hand, and the tuner's.
    pub by_hand: Vec<Schedule>,
}

/// The programs that these sets and names stand for. Each has its set before its name.
pub fn names(wanted: &[String]) -> Result<Vec<String>> {
    let mut known = Vec::from_iter(THE_TWELVE.split(' ').map(|name| format!("gallery/{name}")));
    for (set, folder) in FOLDERS {
        let files = fs::read_dir(folder)
            .with_context(|| format!("cannot list {folder}: run this in a checkout"))?;
        let stems = files.filter_map(|it| Some(it.ok()?.path().file_stem()?.to_str()?.to_owned()));
        known.extend(
            stems
                .filter(|it| it != "mod")
                .map(|name| format!("{set}/{name}")),
        );
    }
    known.sort();
    let mut names = Vec::new();
    for word in wanted {
        let before = names.len();
        if let Some((first, end)) = word
            .strip_prefix("generated:")
            .and_then(|it| it.split_once(".."))
        {
            names.extend(
                (first.parse::<u64>()?..end.parse()?).map(|seed| format!("generated/{seed}")),
            );
        }
        names.extend(
            known
                .iter()
                .filter(|it| it.split('/').any(|part| part == word))
                .cloned(),
        );
        anyhow::ensure!(names.len() > before, "there is no program or set `{word}`");
    }
    Ok(names)
}

fn source(name: &str) -> Result<String> {
    let read = |folder: &str, stem: &str| {
        let path = Path::new(folder).join(stem).with_extension("rs");
        fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))
    };
    match name
        .split_once('/')
        .context("a program's name has its set")?
    {
        ("generated", seed) => Ok(generated::source(seed.parse()?)),
        ("gallery", own) => {
            let modules = ["colour", "gpu", own]
                .map(|it| Ok(format!("mod {it} {{\n{}}}\n", read(GALLERY, it)?)));
            modules.into_iter().collect()
        }
        (set, own) => read(
            FOLDERS
                .iter()
                .find(|it| it.0 == set)
                .context("there is no such set")?
                .1,
            own,
        ),
    }
}

impl Program {
    pub fn read(name: &str, level: &str) -> Result<Program> {
        let (target, is_gpu) = (crate::target(level), level == "gpu");
        let (pipeline, schedules) = parse_pipeline(&source(name)?, &target)
            .map_err(|it| anyhow!("{name}: {}", it.message))?;
        let has_estimates =
            |it: &&Schedule| it.automatic == Some(Automatic::Cpu) && !it.directives.is_empty();
        let mut estimated = schedules
            .iter()
            .find(has_estimates)
            .with_context(|| format!("{name} has no estimates"))?
            .clone();
        estimated.automatic = Some(if is_gpu {
            Automatic::Gpu
        } else {
            Automatic::Cpu
        });
        let is_by_hand = |it: &Schedule| match it.name.as_deref() {
            Some("gpu") => is_gpu,
            None | Some("hand" | "tuned") => !is_gpu && it.automatic.is_none(),
            _ => false,
        };
        Ok(Program {
            name: name.to_owned(),
            by_hand: schedules.into_iter().filter(is_by_hand).collect(),
            pipeline,
            target,
            estimated,
        })
    }

    /// The automatic schedule with no estimates.
    pub fn unaided(&self) -> Schedule {
        Schedule {
            directives: Vec::new(),
            ..self.estimated.clone()
        }
    }

    pub fn scheduler(&self, schedule: &Schedule, prices: Prices) -> Result<Scheduler> {
        let scheduler = Scheduler::new(&self.pipeline, schedule, &self.target);
        let mut scheduler = scheduler.map_err(|it| anyhow!("{}: {}", self.name, it.message))?;
        scheduler.set_machine(&|machine| machine.prices = prices);
        Ok(scheduler)
    }
}
