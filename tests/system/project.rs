//! A user's package in a temporary folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use tempfile::TempDir;

pub const BUILD_SCRIPT: &str = "fn main() { halide_build_support::compile(); }";

pub struct Project {
    pub root: PathBuf,
    /// Shared by default, so that the compiler is built once.
    pub target: PathBuf,
    /// A toolchain's folder, in place of the one that runs the tests.
    pub toolchain: Option<PathBuf>,
    _temporary: TempDir,
}

pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// A folder that the tests of one run share. It starts empty, since an earlier run's objects and
/// binaries would be taken for fresh.
pub fn lasting_folder(name: &str) -> PathBuf {
    static RUN: std::sync::LazyLock<PathBuf> = std::sync::LazyLock::new(|| {
        let run = Path::new(env!("CARGO_TARGET_TMPDIR")).join("system-tests");
        let _ = fs::remove_dir_all(&run);
        fs::create_dir_all(&run).unwrap();
        run
    });
    RUN.join(name)
}

/// A pipeline that adds `amount`, which is any `u8` expression.
pub fn adder(name: &str, amount: &str) -> String {
    format!(
        "
/// Adds a constant.
#[halide_rt::pipeline]
pub fn {name}(input: halide_rt::In<u8, 1>) -> halide_rt::Out<u8, 1> {{
    let sum = |x| input(x) + {amount};
    #[schedule]
    {{
        sum.vectorize(x, 8);
    }}
    sum
}}
"
    )
}

/// An expression for what a pipeline of one dimension makes of a zero.
pub fn result_of(pipeline: &str) -> String {
    format!(
        "{{ let mut output = halide_rt::Buffer::<u8, 1>::new([19]);
           {pipeline}(&halide_rt::Buffer::<u8, 1>::new([19]), &mut output).unwrap();
           output[[18]] }}"
    )
}

/// A `main` that prints the results of some pipelines.
pub fn printer(pipelines: &[&str]) -> String {
    let results: Vec<_> = pipelines.iter().map(|name| result_of(name)).collect();
    format!(
        "fn main() {{ println!(\"{{:?}}\", [{}]); }}\n",
        results.join(", ")
    )
}

impl Project {
    /// A package with a build script and no sources. Its name must be unique among the tests.
    pub fn new(name: &str) -> Project {
        Project::in_folder(name, name)
    }

    pub fn in_folder(name: &str, folder: &str) -> Project {
        let temporary = TempDir::new().unwrap();
        let project = Project {
            root: temporary.path().join(folder),
            target: lasting_folder("system"),
            toolchain: None,
            _temporary: temporary,
        };
        project.write("Cargo.toml", &manifest(name));
        project.write(
            "Cargo.lock",
            &fs::read_to_string(checkout().join("Cargo.lock")).unwrap(),
        );
        project.write("build.rs", BUILD_SCRIPT);
        project
    }

    pub fn write(&self, path: &str, text: &str) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    pub fn append(&self, path: &str, text: &str) {
        self.write(
            path,
            &(fs::read_to_string(self.root.join(path)).unwrap() + text),
        );
    }

    #[track_caller]
    pub fn replace(&self, path: &str, old: &str, new: &str) {
        let text = fs::read_to_string(self.root.join(path)).unwrap();
        assert!(text.contains(old), "{path} has no `{old}`");
        self.write(path, &text.replace(old, new));
    }

    /// Makes a library of helpers in a folder beside this package. Its manifest ends in `[dependencies]`.
    pub fn add_library(&self, folder: &str, name: &str, version: &str, source: &str) {
        let lines = format!("version = \"{version}\"\nlinks = \"{name}-{version}\"");
        let manifest = manifest(name).replace("version = \"1.0.0\"", &lines);
        self.write(&format!("../{folder}/Cargo.toml"), &manifest);
        self.write(&format!("../{folder}/build.rs"), BUILD_SCRIPT);
        self.write(&format!("../{folder}/src/lib.rs"), source);
    }

    /// The same, for one that this package depends on by its path.
    pub fn depend_on(&self, name: &str, source: &str) {
        self.add_library(name, name, "1.0.0", source);
        self.append(
            "Cargo.toml",
            &format!("{name} = {{ path = \"../{name}\" }}\n"),
        );
    }

    /// Copies a file of the `tests` package.
    pub fn copy(&self, path: &str) {
        self.write(
            path,
            &fs::read_to_string(checkout().join("tests").join(path)).unwrap(),
        );
    }

    /// A command for one CPU level, free of the settings of the build that runs the tests.
    pub fn cargo(&self, arguments: &str) -> Command {
        let mut command = match &self.toolchain {
            Some(folder) => {
                let mut command = Command::new(folder.join("bin/cargo"));
                command
                    .env("RUSTC", folder.join("bin/rustc"))
                    .env("RUSTDOC", folder.join("bin/rustdoc"));
                command
            }
            None => Command::new(env!("CARGO")),
        };
        for (name, _) in std::env::vars_os() {
            if let Some(setting) = name.to_string_lossy().strip_prefix("HALIDE_")
                && !setting.starts_with("LLVM")
            {
                command.env_remove(name);
            }
        }
        command
            .args(arguments.split(' '))
            .current_dir(&self.root)
            .env_remove("LD_LIBRARY_PATH");
        command
            .env("CARGO_TARGET_DIR", &self.target)
            .env("CARGO_TERM_COLOR", "never");
        command.env("HALIDE_CPUS", "baseline");
        command
    }

    /// The standard output of a command that must succeed.
    #[track_caller]
    pub fn run(&self, arguments: &str) -> String {
        succeed(&mut self.cargo(arguments)).stdout
    }

    /// The functions that a build compiles, sorted.
    #[track_caller]
    pub fn compiled(&self) -> Vec<String> {
        succeed(&mut self.cargo("build -vv --all-targets")).compiled()
    }
}

pub fn manifest(name: &str) -> String {
    let (runtime, support) = (
        checkout().join("halide-rt"),
        checkout().join("build-support"),
    );
    format!(
        r#"[package]
name = "{name}"
version = "1.0.0"
edition = "2024"

[profile.dev]
debug = false

[build-dependencies]
halide-build-support = {{ path = {support:?} }}

[dependencies]
halide-rt = {{ path = {runtime:?} }}
"#
    )
}

pub struct Report {
    pub stdout: String,
    pub stderr: String,
}

impl Report {
    /// What the build script said that it compiled, which cargo shows with `-vv`.
    pub fn compiled(&self) -> Vec<String> {
        let names = self
            .stdout
            .lines()
            .filter_map(|line| line.split_once("] compiling "));
        let mut names: Vec<_> = names.map(|(_, name)| name.to_owned()).collect();
        names.sort();
        names
    }
}

#[track_caller]
pub fn succeed(command: &mut Command) -> Report {
    expect(command, true)
}

/// What a command that must fail says on standard error.
#[track_caller]
pub fn fail(command: &mut Command) -> String {
    expect(command, false).stderr
}

#[track_caller]
fn expect(command: &mut Command, success: bool) -> Report {
    let Output {
        status,
        stdout,
        stderr,
    } = command.output().unwrap();
    let [stdout, stderr] =
        [stdout, stderr].map(|bytes| String::from_utf8_lossy(&bytes).trim().to_owned());
    assert_eq!(status.success(), success, "{command:?}\n{stdout}\n{stderr}");
    Report { stdout, stderr }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no `{part}` in:\n{text}");
}
