//! `cargo halide emit`

use crate::package::{self, option, repeated, values};
use crate::{print, select};
use clap::{Arg, ArgAction, ArgMatches, Command};
use halide_build_support::cargo::jobs::Job;
use halide_build_support::cargo::survey::Survey;
use halide_build_support::cargo::{Result, files};
use halide_build_support::llvm::{self, Output};
use halide_core::ir::Module;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// Each kind's name and its files' extension.
const KINDS: [(&str, &str); 4] = [
    ("object", "o"),
    ("asm", "s"),
    ("llvm", "ll"),
    ("text", "txt"),
];

pub fn command() -> Command {
    let names = Arg::new("names")
        .value_name("[CRATE/]PIPELINE[::SCHEDULE]")
        .action(ArgAction::Append);
    let kinds = repeated("kind", "KIND", "What to write").value_parser(KINDS.map(|(name, _)| name));
    Command::new("emit")
        .about("Writes compiled pipelines to files")
        .arg(names.help("The functions to write [default: all]"))
        .arg(kinds.default_value("object"))
        .arg(
            option("out-dir", "FOLDER", "Gets a folder for each target")
                .short('o')
                .default_value("target/halide"),
        )
}

pub fn run(options: &ArgMatches) -> Result<()> {
    // No file is written unless all of them can be made.
    let mut outputs = BTreeMap::<PathBuf, Vec<u8>>::new();
    for settings in package::settings_by_target(options)? {
        let survey = Survey::new(&settings)?;
        let folder = Path::new(values(options, "out-dir")[0]).join(&settings.targets[0].triple);
        for job in chosen(&survey, options)?.into_iter().flatten() {
            for (kind, extension) in KINDS
                .into_iter()
                .filter(|(kind, _)| values(options, "kind").contains(kind))
            {
                let path = folder.join(format!(
                    "{}.{}.{extension}",
                    exported_name(job),
                    job.target.cpu.name()
                ));
                outputs.insert(path, contents(&survey, job, kind)?);
            }
        }
    }
    for (path, bytes) in outputs {
        files::create_folder(path.parent().unwrap_or(&path))?;
        files::write(&path, &bytes)?;
        print(&format!("wrote {}\n", path.display()))?;
    }
    Ok(())
}

/// Each function, with a job for each CPU level, the best first. Their exported names differ.
fn chosen<'a>(survey: &'a Survey, options: &ArgMatches) -> Result<Vec<&'a [Job]>> {
    let lists: Result<Vec<_>> = match values(options, "names").as_slice() {
        [] => select::distinct(survey)
            .into_iter()
            .map(|pipeline| select::all_of(survey, pipeline))
            .collect(),
        names => names
            .iter()
            .map(|name| select::functions(survey, name))
            .collect(),
    };
    let mut by_name = BTreeMap::new();
    for jobs in lists?.concat() {
        let name = exported_name(&jobs[0]);
        if by_name
            .insert(name.clone(), jobs)
            .is_some_and(|other| other[0].symbol != jobs[0].symbol)
        {
            return Err(format!(
                "two functions would be called `{name}`: name the ones to emit"
            ));
        }
    }
    match by_name.is_empty() {
        true => Err("the package has no pipeline".to_owned()),
        false => Ok(by_name.into_values().collect()),
    }
}

/// `blur`, `blur_tiled` or `smooth_u8_2`.
fn exported_name(job: &Job) -> String {
    let schedule = job
        .schedule
        .as_ref()
        .and_then(|schedule| schedule.name.as_deref());
    let label = job.algorithm.label.replace("--", "-minus").replace(']', "");
    let words: Vec<_> = [label.as_str()].into_iter().chain(schedule).collect();
    words
        .join("_")
        .replace(|letter: char| !letter.is_alphanumeric(), "_")
}

fn contents(survey: &Survey, job: &Job, kind: &str) -> Result<Vec<u8>> {
    let mut function = job
        .lower(&mut |_| {})
        .map_err(|error| survey.describe(&error))?;
    function.name = exported_name(job);
    let output = match kind {
        "object" => Output::Object,
        "asm" => Output::Assembly,
        "llvm" => Output::LlvmText,
        _ => return Ok(function.to_string().into_bytes()),
    };
    let module = Module {
        target: job.target.clone(),
        functions: vec![function],
    };
    llvm::compile(&module, output).map_err(|error| error.to_string())
}
