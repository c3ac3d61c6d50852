//! Compiles the pipelines of a crate from its build script.
//!
//! ```no_run
//! // In `main`, in build.rs:
//! halide_build_support::compile();
//! ```
//!
//! It finds every `#[pipeline]` in the package's library, binaries, tests, examples and benches,
//! and compiles those that have changed. A mistake in a pipeline does not fail the script: rustc
//! reports it at the pipeline's own tokens. [`Build`] has the options.
#![warn(missing_docs)]

#[doc(hidden)]
pub mod cargo;

pub use halide_core::ir::Cpu;

use std::path::PathBuf;

/// Compiles the package's pipelines with the default options.
pub fn compile() {
    Build::new().compile();
}

/// The options of a build. An environment variable, where one is named, overrides the option.
///
/// ```no_run
/// use halide_build_support::{Build, Cpu};
///
/// Build::new().cpus([Cpu::Baseline, Cpu::X86V3]).remarks(true).compile();
/// ```
#[derive(Clone, Debug, Default)]
pub struct Build {
    cpus: Option<Vec<Cpu>>,
    cfgs: Vec<(String, Option<String>)>,
    is_exact: bool,
    remarks: bool,
    profile: bool,
    skipped: Vec<String>,
    dump_dir: Option<PathBuf>,
    cache_dir: Option<PathBuf>,
}

impl Build {
    /// The default options.
    pub fn new() -> Build {
        Build::default()
    }

    /// The CPU levels to compile for, of which a call picks the best that its processor has. On
    /// x86-64 the default is all three. Other architectures have [`Cpu::Baseline`] alone.
    ///
    /// `HALIDE_CPUS` is a list such as `baseline,v3`, or `native` for this machine's own.
    pub fn cpus(&mut self, cpus: impl IntoIterator<Item = Cpu>) -> &mut Build {
        self.cpus = Some(cpus.into_iter().collect());
        self
    }

    /// With `false`, compiles every pipeline as if it had no `fast_math`.
    pub fn fast_math(&mut self, allow: bool) -> &mut Build {
        self.is_exact = !allow;
        self
    }

    /// Sets `cfg(name)` or `cfg(name = "value")` for the package, as `cargo:rustc-cfg` does, and
    /// for the search for pipelines, which cannot see that instruction.
    pub fn cfg(&mut self, name: &str, value: Option<&str>) -> &mut Build {
        self.cfgs.push((name.to_owned(), value.map(str::to_owned)));
        self
    }

    /// Shows the compiler's remarks as warnings, each with its file, line and column. One tells,
    /// for instance, of a vectorised loop that runs lane by lane.
    ///
    /// `HALIDE_REMARKS` is `1` or `0`.
    pub fn remarks(&mut self, show: bool) -> &mut Build {
        self.remarks = show;
        self
    }

    /// Builds the profiler in, which reports each stage's time, threads and memory when the program
    /// exits, or to `halide_rt::Profile::take`. Without it the code holds no trace of the profiler.
    ///
    /// `HALIDE_PROFILE` is `1` or `0`.
    pub fn profile(&mut self, build_in: bool) -> &mut Build {
        self.profile = build_in;
        self
    }

    /// Writes into a folder, for each compiled function, the program after each pass, LLVM's IR
    /// and the assembly. A relative path starts at the package.
    ///
    /// The variable is `HALIDE_DUMP`.
    pub fn dump_dir(&mut self, folder: impl Into<PathBuf>) -> &mut Build {
        self.dump_dir = Some(folder.into());
        self
    }

    /// Keeps compiled objects in a folder that profiles and packages can share, and that nothing
    /// prunes. The default is a bounded cache in the package's `OUT_DIR`.
    ///
    /// The variable is `HALIDE_CACHE_DIR`.
    pub fn cache_dir(&mut self, folder: impl Into<PathBuf>) -> &mut Build {
        self.cache_dir = Some(folder.into());
        self
    }

    /// Leaves out the schedules with these names, whose functions then return `Err`. Unstable.
    #[doc(hidden)]
    pub fn skip_schedules(&mut self, names: &[&str]) -> &mut Build {
        self.skipped = names.iter().map(|&name| name.to_owned()).collect();
        self
    }

    /// Compiles the package's pipelines.
    ///
    /// Ends the process with a message if the build itself cannot go on: when an option makes no
    /// sense, a file cannot be written, or there is no LLVM.
    pub fn compile(&self) {
        if let Err(message) = cargo::run(self) {
            eprintln!("error: halide-build-support: {message}");
            std::process::exit(1);
        }
    }
}
