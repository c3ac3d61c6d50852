//! `cargo halide emit`
//!
//! Each chosen function becomes a [`Module`] with a submodule for each CPU level. Modules that go
//! into one library are linked, and each `--kind` of file is then made from the result.

use crate::package::{self, flag, option, repeated, values};
use crate::{print, select};
use cargo_halide::c_tools;
use clap::{Arg, ArgAction, ArgMatches, Command};
use halide_build_support::cargo::jobs::Job;
use halide_build_support::cargo::survey::Survey;
use halide_build_support::cargo::{Result, files};
use halide_c::interface::{self as c_interface, Source};
use halide_core::ir::{Export, ExternalCode, Function, Linkage, Module, Role};
use halide_llvm::device::{Api, Devices};
use halide_llvm::{self as llvm, Output};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// The kinds that have a file for each CPU level, and those files' extensions.
const CODE: [(&str, &str); 7] = [
    ("object", "o"),
    ("asm", "s"),
    ("llvm", "ll"),
    ("bitcode", "bc"),
    ("text", "txt"),
    ("html", "html"),
    ("c", "c"),
];
/// The kinds that only a function with GPU kernels has, each with its extension and its API.
const KERNELS: [(&str, &str, Api); 2] = [("ptx", "ptx", Api::Cuda), ("opencl", "cl", Api::OpenCl)];
/// The kinds that are written once for a library, whatever its CPU levels.
const INTERFACE: [&str; 4] = ["library", "header", "wrappers", "runtime"];

pub fn command() -> Command {
    let names = Arg::new("names")
        .value_name("[CRATE/]PIPELINE[::SCHEDULE]")
        .action(ArgAction::Append);
    let kinds = [
        &INTERFACE[..],
        &CODE.map(|(name, _)| name),
        &KERNELS.map(|(name, ..)| name),
    ]
    .concat();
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
            option(
                "bundle",
                "NAME",
                "Links the functions into one library, with one header",
            ),
            flag(
                "user-context",
                "Adds a first parameter, which the handlers receive",
            ),
            repeated(
                "align",
                "BUFFER=BYTES",
                "Refuses a call in which a buffer's host is less aligned",
            ),
            option(
                "link",
                "FILE",
                "Adds an object, or LLVM's bitcode or text, to the one function or the bundle",
            )
            .action(ArgAction::Append),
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
            devices: Devices::new(&settings.device_apis()),
            runtime: Vec::new(),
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
    if outputs.is_empty() {
        return Err("none of these functions has a kernel: name a GPU schedule".to_owned());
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
    devices: Devices,
    /// The objects of the C runtime, once they are compiled.
    runtime: Vec<Vec<u8>>,
    /// The name and the contents of each file so far.
    files: Vec<(String, Vec<u8>)>,
}

impl Emitter<'_> {
    fn wants(&self, kind: &str) -> bool {
        values(self.options, "kind").contains(&kind)
    }

    fn everything(&mut self) -> Result<()> {
        let functions = chosen(self.survey, self.options)?;
        let renamed = self.options.get_one::<String>("as");
        let bundle = self.options.get_one::<String>("bundle");
        if functions.len() > 1 && renamed.is_some() {
            return Err("--as renames one function: name it, as in `blur::default`".to_owned());
        }
        if functions.len() > 1 && bundle.is_none() && !values(self.options, "link").is_empty() {
            return Err(
                "--link adds to one function: name it, as in `blur::default`, or give --bundle"
                    .to_owned(),
            );
        }
        if let Some(name) = bundle
            && !is_file_stem(name)
        {
            return Err(format!(
                "--bundle {name}: give a name of letters, digits, `_` and `-`"
            ));
        }
        let mut libraries = BTreeMap::<String, Module>::new();
        for jobs in functions {
            let name = renamed.cloned().unwrap_or_else(|| exported_name(&jobs[0]));
            let mut module = self.module(jobs, &name)?;
            let stem = bundle.cloned().unwrap_or_else(|| file_stem(&name));
            if let Some(earlier) = libraries.remove(&stem) {
                module = earlier.link(module)?;
            }
            libraries.insert(stem, module);
        }
        for (stem, mut module) in libraries {
            module.external_code = self.external_code()?;
            self.write(&stem, module)?;
        }
        if self.wants("runtime") {
            let objects = self.runtime()?;
            self.library("halide_rt", &objects)?;
            for (stem, Source { text, .. }) in c_interface::runtime() {
                self.files.push((format!("{stem}.c"), text.into()));
            }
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

    /// One function, at each of its CPU levels.
    fn module(&self, jobs: &[Job], name: &str) -> Result<Module> {
        let pipeline = &jobs[0].algorithm.pipeline;
        let mut export = c_interface::export(name, pipeline)?;
        export.reflection = jobs[0].algorithm.reflection.clone();
        export.has_user_context = self.options.get_flag("user-context");
        values(self.options, "align")
            .into_iter()
            .try_for_each(|text| align(&mut export, text))?;
        let linkage = match self.options.get_flag("no-metadata") {
            true => Linkage::External,
            false => Linkage::ExternalWithMetadata,
        };
        let levels = jobs
            .iter()
            .filter_map(|job| Some((&job.target, job.schedule.as_ref()?)));
        jobs[0]
            .guarded(|| {
                cargo_halide::exports::lower(pipeline, &Vec::from_iter(levels), &export, linkage)
            })
            .map_err(|error| self.survey.describe(&error))
    }

    /// The files that `--link` names.
    fn external_code(&self) -> Result<Vec<ExternalCode>> {
        let mut all = Vec::new();
        for path in values(self.options, "link") {
            let (name, bytes) = (path.to_owned(), files::read(path.as_ref())?);
            let code = match path.rsplit('.').next() {
                Some("bc" | "ll") => ExternalCode::Llvm { name, bytes },
                Some("o" | "obj") if self.wants("library") => ExternalCode::Object { name, bytes },
                _ => {
                    return Err(format!(
                        "cannot link {path}: give a .bc or .ll file, or for a library a .o file"
                    ));
                }
            };
            all.push(code);
        }
        Ok(all)
    }

    /// Adds the files of one library.
    fn write(&mut self, stem: &str, module: Module) -> Result<()> {
        let (parts, modules): (Vec<_>, Vec<_>) = module.into_parts("required").into_iter().unzip();
        let wrappers = c_interface::wrappers(&modules)?;
        if self.wants("header") || self.wants("library") {
            self.files
                .push((format!("{stem}.h"), c_interface::header(&modules)?.into()));
        }
        if self.wants("wrappers") {
            let extension = if wrappers.is_cpp { "cpp" } else { "c" };
            self.files.push((
                format!("{stem}.wrappers.{extension}"),
                wrappers.text.clone().into(),
            ));
        }
        for (module, part) in modules.iter().zip(&parts) {
            for (kind, extension) in CODE {
                if self.wants(kind) {
                    let bytes = self.contents(module, kind)?;
                    self.files
                        .push((format!("{stem}.{part}.{extension}"), bytes));
                }
            }
            for function in &module.functions {
                self.write_kernels(function, part)?;
            }
        }
        if self.wants("library") {
            let mut objects = vec![c_tools::compile(&wrappers, self.triple, self.scratch)?];
            for module in &modules {
                objects.push(self.contents(module, "object")?);
                objects.extend(module.external_objects().map(<[u8]>::to_vec));
            }
            if !self.options.get_flag("no-runtime") {
                objects.extend(self.runtime()?);
            }
            self.library(stem, &objects)?;
        }
        Ok(())
    }

    /// A device loads each function's kernels apart, so even in a bundle each has its own files.
    fn write_kernels(&mut self, function: &Function, part: &str) -> Result<()> {
        let Some(export) = &function.interface.export else {
            return Ok(());
        };
        for (kind, extension, api) in KERNELS {
            if self.wants(kind) && !function.kernels.is_empty() {
                let text = self
                    .devices
                    .source(api, function)
                    .map_err(|error| error.to_string())?;
                let stem = file_stem(&export.name.to_string());
                self.files
                    .push((format!("{stem}.{part}.{extension}"), text.into()));
            }
        }
        Ok(())
    }

    fn contents(&self, module: &Module, kind: &str) -> Result<Vec<u8>> {
        let devices = &self.devices;
        let compile = |output| llvm::compile_for(module, output, devices);
        let compiled = match kind {
            "object" => compile(Output::Object),
            "asm" => compile(Output::Assembly),
            "llvm" => compile(Output::LlvmText),
            "bitcode" => compile(Output::Bitcode),
            "c" => {
                let text = halide_c::c_source_with(module, |function| {
                    devices.code(function).map_err(|error| error.to_string())
                });
                return text.map(String::into_bytes);
            }
            "html" => Ok(halide_core::ir::html(module).into_bytes()),
            _ => Ok(module.text().into_bytes()),
        };
        compiled.map_err(|error| error.to_string())
    }

    fn runtime(&mut self) -> Result<Vec<Vec<u8>>> {
        if self.runtime.is_empty() {
            let objects = c_interface::runtime()
                .map(|(_, source)| c_tools::compile(&source, self.triple, self.scratch));
            self.runtime = objects.into_iter().collect::<Result<_>>()?;
        }
        Ok(self.runtime.clone())
    }

    fn library(&mut self, stem: &str, objects: &[Vec<u8>]) -> Result<()> {
        self.files
            .push(c_tools::archive(stem, objects, self.triple, self.scratch)?);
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

/// `filters_blur` for `filters::blur`.
fn file_stem(exported: &str) -> String {
    exported.trim_start_matches("::").replace("::", "_")
}

fn is_file_stem(name: &str) -> bool {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "_-".contains(letter);
    !name.is_empty() && name.chars().all(is_plain)
}

/// Applies one `--align`.
fn align(export: &mut Export, text: &str) -> Result<()> {
    let (name, bytes) = text.split_once('=').unwrap_or((text, ""));
    let bytes = bytes
        .parse::<u32>()
        .ok()
        .filter(|bytes| bytes.is_power_of_two());
    let bytes = bytes.ok_or(format!(
        "--align {text}: give a power of two, as in `{name}=64`"
    ))?;
    let named = export
        .arguments
        .iter_mut()
        .find(|argument| argument.name == name);
    let Some(Role::Buffer { alignment, .. }) = named.map(|argument| &mut argument.role) else {
        return Err(format!(
            "--align {text}: `{}` has no buffer `{name}`",
            export.pipeline
        ));
    };
    *alignment = bytes.max(*alignment);
    Ok(())
}
