//! Builds libraries from source text, and programs that call them.

use halide_c::interface::{self as c_interface, Source};
use halide_core::ir::{Export, Linkage, Module, Target};
use halide_core::syntax::parse_pipeline;
use halide_core::with_large_stack;
use halide_llvm::device::{Api, Devices};
use halide_llvm::{self as llvm, Output};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Where one test keeps its files.
pub struct Folder {
    pub path: PathBuf,
    pub targets: Vec<Target>,
}

impl Folder {
    /// The targets come best first.
    pub fn new(name: &str, targets: Vec<Target>) -> Folder {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR"))
            .join("c interface")
            .join(name);
        _ = fs::remove_dir_all(&path);
        fs::create_dir_all(&path).unwrap();
        fs::write(path.join("halide_rt.h"), c_interface::RUNTIME_HEADER).unwrap();
        Folder { path, targets }
    }

    /// With the levels that this machine runs.
    pub fn native(name: &str) -> Folder {
        Folder::new(name, llvm::host_targets().into_iter().rev().collect())
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        fs::write(self.path.join(name), contents).unwrap();
        name.to_owned()
    }

    /// The file to link. For WebAssembly that is the source, which the linking compiler then takes.
    pub fn object(&self, stem: &str, source: &Source) -> String {
        if self.targets[0].arch() == "wasm32" {
            return self.write(&format!("{stem}.c"), &source.text);
        }
        let object = cargo_halide::c_tools::compile(
            source,
            &self.targets[0].triple,
            &self.path.join("scratch"),
        );
        self.write(
            &format!("{stem}.o"),
            object.unwrap_or_else(|error| panic!("{error}")),
        )
    }

    /// The runtime, without its part for devices.
    pub fn runtime(&self) -> String {
        let [(stem, source), _] = c_interface::runtime();
        self.object(stem, &source)
    }

    /// The modules of the last pipeline of a text.
    pub fn modules(&self, name: &str, source: &str, adjust: fn(&mut Export)) -> Vec<Module> {
        with_large_stack(|| {
            let parse = |target| parse_pipeline(source, target).unwrap();
            let (pipelines, schedules): (Vec<_>, Vec<_>) = self.targets.iter().map(parse).unzip();
            let levels =
                Vec::from_iter(self.targets.iter().zip(schedules.iter().map(|all| &all[0])));
            let mut export = c_interface::export(name, &pipelines[0]).unwrap();
            adjust(&mut export);
            let module = cargo_halide::exports::lower(
                &pipelines[0],
                &levels,
                &export,
                Linkage::ExternalWithMetadata,
            );
            let parts = module.unwrap().into_parts("required").into_iter();
            parts.map(|(_, part)| part).collect()
        })
    }

    /// Writes `FILE.h`, and returns the name of the wrappers' object.
    pub fn wrappers(&self, file: &str, modules: &[Module]) -> String {
        self.write(&format!("{file}.h"), c_interface::header(modules).unwrap());
        self.object(file, &c_interface::wrappers(modules).unwrap())
    }

    /// Writes `FILE.h`, and returns the names of the modules' objects.
    pub fn library(&self, file: &str, modules: &[Module]) -> Vec<String> {
        let devices = Devices::new(&[Api::Cuda, Api::OpenCl]);
        let objects = modules.iter().enumerate().map(|(place, module)| {
            let object = with_large_stack(|| llvm::compile_for(module, Output::Object, &devices));
            self.write(&format!("{file}.{place}.o"), object.unwrap())
        });
        objects.chain([self.wrappers(file, modules)]).collect()
    }

    /// The library of the last pipeline of a text.
    pub fn export(&self, file: &str, name: &str, source: &str) -> Vec<String> {
        self.library(file, &self.modules(name, source, |_| {}))
    }

    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(&self.path)
            .env_remove("HALIDE_CPU")
            .env_remove("HALIDE_THREADS")
            .env_remove("HL_NUM_THREADS");
        command
    }
}

/// What a command that must succeed prints.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let [printed, errors] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes).into_owned());
    assert!(
        output.status.success(),
        "{command:?}: {}\n{printed}{errors}",
        output.status
    );
    printed
}
