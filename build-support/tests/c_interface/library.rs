//! Builds libraries from source text, and programs that call them.

use halide_build_support::c_interface::{self, Export, Source};
use halide_build_support::llvm::{self, Output};
use halide_core::ir::{Module, Target};
use halide_core::syntax::parse_pipeline;
use halide_core::with_large_stack;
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

    pub fn object(&self, name: &str, source: &Source) -> String {
        let object = source.compile(&self.targets[0].triple, &self.path.join("scratch"));
        self.write(name, object.unwrap_or_else(|error| panic!("{error}")))
    }

    /// Writes `FILE.h` for the last pipeline of a text, and returns the names of its objects.
    pub fn export(
        &self,
        file: &str,
        name: &str,
        source: &str,
        adjust: fn(&mut Export),
    ) -> Vec<String> {
        with_large_stack(|| {
            let parsed = self
                .targets
                .iter()
                .map(|target| parse_pipeline(source, target).unwrap());
            let (pipelines, schedules): (Vec<_>, Vec<_>) = parsed
                .map(|(pipeline, mut all)| (pipeline, all.remove(0)))
                .unzip();
            let mut exports = [Export::new(name, &pipelines[0], &self.targets).unwrap()];
            adjust(&mut exports[0]);
            self.write(&format!("{file}.h"), c_interface::header(&exports));
            let mut objects = vec![self.object(
                &format!("{file}.o"),
                &c_interface::wrappers(&exports).unwrap(),
            )];
            for (target, function) in exports[0].lower(&schedules).unwrap() {
                let name = format!("{}.o", function.name);
                let module = Module::new(target, vec![function]);
                objects.push(self.write(&name, llvm::compile(&module, Output::Object).unwrap()));
            }
            objects
        })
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
