//! A build's options, joined with what cargo and the environment say.

use super::Result;
use super::cfg::{self, Cfg};
use super::dependencies::Libraries;
use super::{files, levels};
use crate::Build;
use halide_core::ir::Target;
use std::env;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct Settings {
    pub package_name: String,
    pub package_version: String,
    pub package_dir: PathBuf,
    pub out_dir: PathBuf,
    /// Our own folder inside `out_dir`.
    pub work_dir: PathBuf,
    /// The best level first. There is at least one.
    pub targets: Vec<Target>,
    /// The devices that kernels are compiled for, by the names of `halide-rt`'s features.
    pub devices: Vec<String>,
    /// Whether Python may call the pipelines, with other libraries' arrays on those devices.
    pub serves_python: bool,
    pub cfg: Cfg,
    pub libraries: Libraries,
    pub threads: usize,
    pub allows_fast_math: bool,
    /// Whether functions get the keys under which prebuilt archives hold them.
    pub keeps_sources: bool,
    pub remarks: bool,
    pub profile: bool,
    pub skipped_schedules: Vec<String>,
    /// If objects get line tables, the folder that their paths start from.
    pub lines_from: Option<PathBuf>,
    pub dump_dir: Option<PathBuf>,
    pub cache_dir: Option<PathBuf>,
    pub timings_file: Option<PathBuf>,
    /// The names of the pipelines to compile, if not all.
    pub only: Option<Vec<String>>,
}

impl Settings {
    pub fn new(build: &Build) -> Result<Settings> {
        let out_dir = PathBuf::from(from_cargo("OUT_DIR")?);
        let package_dir = PathBuf::from(from_cargo("CARGO_MANIFEST_DIR")?);
        let path = |name| option(name).map(PathBuf::from);
        let cpus = match option("HALIDE_CPUS") {
            Some(names) => Some(list(&names).map(levels::named).collect::<Result<_>>()?),
            None => build.cpus.clone(),
        };
        let mut cfg = cfg::from_cargo();
        build
            .cfgs
            .iter()
            .for_each(|(name, value)| cfg::declare(&mut cfg, name, value.as_deref()));
        let only = option("HALIDE_PIPELINES").map(|names| list(&names).map(String::from).collect());
        // Cargo does not pass this on when `halide-rt` is only a dev-dependency.
        let devices =
            from_cargo("DEP_HALIDE_RT_DEVICES").unwrap_or_else(|_| "cuda,opencl,sim".to_owned());
        Ok(Settings {
            devices: list(&devices).map(String::from).collect(),
            serves_python: from_cargo("DEP_HALIDE_RT_PYTHON").is_ok_and(|it| it == "true"),
            package_name: from_cargo("CARGO_PKG_NAME")?,
            package_version: from_cargo("CARGO_PKG_VERSION")?,
            work_dir: work_dir()?,
            out_dir,
            targets: levels::targets(&from_cargo("TARGET")?, cpus.as_deref())?,
            cfg,
            libraries: Libraries::from_cargo(),
            threads: from_cargo("NUM_JOBS")?.parse().unwrap_or(1).max(1),
            allows_fast_math: !build.is_exact,
            keeps_sources: cfg!(not(feature = "llvm")),
            remarks: option("HALIDE_REMARKS").map_or(build.remarks, |value| value != "0"),
            profile: option("HALIDE_PROFILE").map_or(build.profile, |value| value != "0"),
            skipped_schedules: build.skipped.clone(),
            lines_from: wants_lines()
                .then(|| files::canonical(&workspace(&package_dir)))
                .transpose()?,
            package_dir,
            dump_dir: path("HALIDE_DUMP").or_else(|| build.dump_dir.clone()),
            cache_dir: path("HALIDE_CACHE_DIR").or_else(|| build.cache_dir.clone()),
            timings_file: path("HALIDE_TIMINGS"),
            // docs.rs links nothing, and documents targets that have no prebuilt code.
            only: option("DOCS_RS").map_or(only, |_| Some(Vec::new())),
        })
    }

    /// What keeps this package's symbols apart from those of any other.
    pub fn package(&self) -> String {
        package_label(&self.package_name, &self.package_version)
    }

    #[cfg(feature = "llvm")]
    pub fn device_apis(&self) -> Vec<halide_llvm::device::Api> {
        use halide_llvm::device::Api::{Cuda, OpenCl, Simulator};
        let apis = [("cuda", Cuda), ("opencl", OpenCl), ("sim", Simulator)].into_iter();
        let wanted = apis.filter(|(name, _)| self.devices.iter().any(|device| device == name));
        wanted.map(|(_, api)| api).collect()
    }

    pub fn compiles(&self, pipeline: &str) -> bool {
        self.only
            .as_ref()
            .is_none_or(|names| names.iter().any(|name| name == pipeline))
    }
}

pub(super) fn package_label(name: &str, version: &str) -> String {
    format!("{name}_{version}")
}

/// Our own folder inside the script's `OUT_DIR`.
pub fn work_dir() -> Result<PathBuf> {
    Ok(Path::new(&from_cargo("OUT_DIR")?).join("halide"))
}

/// Whether the profile has debug information, and the target's objects are little-endian ELF.
fn wants_lines() -> bool {
    let is = |name: &str, value: &str| env::var(name).is_ok_and(|found| found == value);
    let is_elf = ["linux", "android", "freebsd", "none"]
        .iter()
        .any(|system| is("CARGO_CFG_TARGET_OS", system));
    is("DEBUG", "true") && is_elf && is("CARGO_CFG_TARGET_ENDIAN", "little")
}

/// Where cargo runs rustc, and so where the paths in rustc's own line tables start.
fn workspace(package: &Path) -> PathBuf {
    let mut folders = package.ancestors();
    folders
        .find(|folder| folder.join("Cargo.lock").is_file())
        .unwrap_or(package)
        .to_owned()
}

fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split(',')
        .map(str::trim)
        .filter(|item| !item.is_empty())
}

fn from_cargo(name: &str) -> Result<String> {
    env::var(name).map_err(|error| {
        format!("`compile` runs in a build script, where cargo sets {name}: {error}")
    })
}

/// An empty variable counts as unset.
fn option(name: &str) -> Option<String> {
    println!("cargo:rerun-if-env-changed={name}");
    let value = env::var_os(name).filter(|value| !value.is_empty())?;
    Some(value.to_string_lossy().into_owned())
}
