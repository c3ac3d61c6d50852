//! `cargo halide emit`

use crate::package::{self, flag, option, repeated, values};
use crate::{print, select};
use clap::{Arg, ArgAction, ArgMatches, Command};
use halide_build_support::c_interface::{self, Export};
use halide_build_support::cargo::jobs::Job;
use halide_build_support::cargo::survey::Survey;
use halide_build_support::cargo::{Result, files};
use halide_build_support::llvm::{self, Output};
use halide_core::emit;
use halide_core::ir::{Module, Target};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// The kinds that have a file for each CPU level, and those files' extensions.
const CODE: [(&str, &str); 6] = [
    ("object", "o"),
    ("asm", "s"),
    ("llvm", "ll"),
    ("text", "txt"),
    ("html", "html"),
    ("c", "c"),
];
const INTERFACE: [&str; 4] = ["library", "header", "wrappers", "runtime"];

pub fn command() -> Command {
    let names = Arg::new("names")
        .value_name("[CRATE/]PIPELINE[::SCHEDULE]")
        .action(ArgAction::Append);
    let kinds = Vec::from_iter(INTERFACE.into_iter().chain(CODE.map(|(name, _)| name)));
    Command::new("emit")
        .about("Writes compiled pipelines to files, for programs in C or C++")
        .args([
            names.help("The functions to write [default: all]"),
            repeated("kind", "KIND", "What to write")
                .value_parser(kinds)
                .default_value("library"),
            option("out-dir", "FOLDER", "Gets a folder for each target")
                .short('o')
                .default_value("target/halide"),
            option(
                "as",
                "NAME",
                "Renames the one function; a name with `::` is C++'s",
            ),
            flag(
                "user-context",
                "Adds a first parameter, which the handlers receive",
            ),
            flag("no-metadata", "Leaves out NAME_argv and NAME_metadata"),
            flag("no-runtime", "Leaves the runtime out of each library"),
        ])
}

pub fn run(options: &ArgMatches) -> Result<()> {
    // No file is written unless all of them can be made.
    let mut outputs = BTreeMap::<PathBuf, Vec<u8>>::new();
    for settings in package::settings_by_target(options)? {
        let (survey, triple) = (Survey::new(&settings)?, &settings.targets[0].triple);
        let scratch = settings
            .work_dir
            .join(format!("emit-{}", std::process::id()));
        let mut emitter = Emitter {
            options,
            survey: &survey,
            triple,
            scratch: &scratch,
            runtime: None,
            files: Vec::new(),
        };
        let outcome = emitter.everything();
        _ = std::fs::remove_dir_all(&scratch);
        outcome?;
        let folder = Path::new(values(options, "out-dir")[0]).join(triple);
        for (name, bytes) in emitter.files {
            if outputs
                .insert(folder.join(&name), bytes.clone())
                .is_some_and(|other| other != bytes)
            {
                return Err(format!(
                    "two files would be called `{name}`: rename a function with --as"
                ));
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

/// Makes the files of one target.
struct Emitter<'a> {
    options: &'a ArgMatches,
    survey: &'a Survey,
    triple: &'a str,
    scratch: &'a Path,
    /// Its object, once that is compiled.
    runtime: Option<Vec<u8>>,
    files: Vec<(String, Vec<u8>)>,
}

impl Emitter<'_> {
    fn wants(&self, kind: &str) -> bool {
        values(self.options, "kind").contains(&kind)
    }

    fn everything(&mut self) -> Result<()> {
        let (functions, renamed) = (
            chosen(self.survey, self.options)?,
            values(self.options, "as"),
        );
        if !renamed.is_empty() && functions.len() > 1 {
            return Err("--as renames one function: name it, as in `blur::default`".to_owned());
        }
        for jobs in functions {
            self.function(
                jobs,
                renamed
                    .first()
                    .map_or(exported_name(&jobs[0]), |name| name.to_string()),
            )?;
        }
        if self.wants("runtime") {
            let object = self.runtime()?;
            self.library("halide_rt", &[object])?;
            self.files
                .push(("halide_rt.c".to_owned(), c_interface::runtime().text.into()));
        }
        if ["library", "header", "runtime"]
            .into_iter()
            .any(|kind| self.wants(kind))
        {
            self.files
                .push(("halide_rt.h".to_owned(), c_interface::RUNTIME_HEADER.into()));
        }
        Ok(())
    }

    fn function(&mut self, jobs: &[Job], name: String) -> Result<()> {
        let targets: Vec<Target> = jobs.iter().map(|job| job.target.clone()).collect();
        let mut export = Export::new(&name, &jobs[0].algorithm.pipeline, &targets)?;
        export.has_user_context = self.options.get_flag("user-context");
        export.has_metadata = !self.options.get_flag("no-metadata");
        let (exports, stem) = (
            std::slice::from_ref(&export),
            name.trim_start_matches("::").replace("::", "_"),
        );
        let wrappers = c_interface::wrappers(exports)?;
        if self.wants("header") || self.wants("library") {
            self.files
                .push((format!("{stem}.h"), c_interface::header(exports).into()));
        }
        if self.wants("wrappers") {
            let extension = if wrappers.is_cpp { "cpp" } else { "c" };
            self.files.push((
                format!("{stem}.wrappers.{extension}"),
                wrappers.text.clone().into(),
            ));
        }

        let schedules: Vec<_> = jobs.iter().filter_map(|job| job.schedule.clone()).collect();
        let functions = jobs[0]
            .guarded(|| export.lower(&schedules))
            .map_err(|error| self.survey.describe(&error))?;
        let parts = targets
            .iter()
            .map(|target| target.cpu.name())
            .chain(["required"]);
        let mut objects = Vec::new();
        for ((target, function), part) in functions.into_iter().zip(parts) {
            let module = Module::new(target, vec![function]);
            for (kind, extension) in CODE {
                if self.wants(kind) {
                    self.files.push((
                        format!("{stem}.{part}.{extension}"),
                        contents(&module, kind)?,
                    ));
                }
            }
            if self.wants("library") {
                objects.push(contents(&module, "object")?);
            }
        }
        if self.wants("library") {
            objects.push(wrappers.compile(self.triple, self.scratch)?);
            if !self.options.get_flag("no-runtime") {
                objects.push(self.runtime()?);
            }
            self.library(&stem, &objects)?;
        }
        Ok(())
    }

    fn runtime(&mut self) -> Result<Vec<u8>> {
        if self.runtime.is_none() {
            self.runtime = Some(c_interface::runtime().compile(self.triple, self.scratch)?);
        }
        Ok(self.runtime.clone().unwrap_or_default())
    }

    fn library(&mut self, stem: &str, objects: &[Vec<u8>]) -> Result<()> {
        self.files.push(c_interface::archive(
            stem,
            objects,
            self.triple,
            self.scratch,
        )?);
        Ok(())
    }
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

fn contents(module: &Module, kind: &str) -> Result<Vec<u8>> {
    let output = match kind {
        "object" => Output::Object,
        "asm" => Output::Assembly,
        "llvm" => Output::LlvmText,
        "c" => return emit::c_source(module).map(String::into_bytes),
        "html" => return Ok(emit::html(module).into_bytes()),
        _ => return Ok(emit::text(module).into_bytes()),
    };
    llvm::compile(module, output).map_err(|error| error.to_string())
}
