//! Installs Halide and builds the peer, once for each processor and thread count, or for CUDA.

use crate::process;
use anyhow::{Context, Result};
use halide_examples::{checkout, target_directory};
use halide_rt::runtime::{self, CpuLevel};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const WHEEL: &str = "halide==21.0.0";

/// The directory of a peer for our CPU level and threads, or for another Halide target. The flag is
/// one of `build.py`'s.
pub fn for_host(target: Option<&str>, flag: Option<&str>) -> Result<PathBuf> {
    host_build(target, flag, Age::Any)
}

/// Builds the hand schedules again, so that their compile times are of the machine as it is now.
pub fn afresh() -> Result<PathBuf> {
    host_build(None, None, Age::New)
}

#[derive(Clone, Copy, PartialEq)]
enum Age {
    Any,
    New,
}

fn host_build(target: Option<&str>, flag: Option<&str>, age: Age) -> Result<PathBuf> {
    let target = target.unwrap_or(match runtime::cpu_level() {
        level if level == CpuLevel::detect() => "host",
        CpuLevel::X86V3 => "x86-64-linux-avx2-fma-f16c",
        _ => "x86-64-linux",
    });
    let threads = runtime::thread_count().to_string();
    let variables = [("HL_TARGET", target), ("HL_NUM_THREADS", &threads)];
    let scripts: [&[&str]; 2] = [&build_script("host", flag), &["any_size.py"]];
    let name = match age {
        Age::Any => format!("{threads}-threads"),
        Age::New => "afresh".to_owned(),
    };
    cached(&name, &scripts, &variables, age)
}

/// The directory of a peer for any of NVIDIA's recent cards. Building it needs none.
pub fn for_cuda(flag: Option<&str>) -> Result<PathBuf> {
    cached("cuda", &[&build_script("cuda", flag)], &[], Age::Any)
}

fn build(python: &Path, script: &[&str], variables: &[(&str, &str)], out: &Path) -> Result<()> {
    let mut build = Command::new(python);
    build.arg("-B").args(script).arg("--out").arg(out);
    build.envs(variables.iter().copied());
    process::run(build.current_dir(sources())).context("cannot build the peer")
}

fn sources() -> PathBuf {
    checkout().join("examples/peer")
}

fn build_script<'a>(device: &'a str, flag: Option<&'a str>) -> Vec<&'a str> {
    ["build.py", "--target", device]
        .into_iter()
        .chain(flag)
        .collect()
}

fn cached(
    name: &str,
    scripts: &[&[&str]],
    variables: &[(&str, &str)],
    age: Age,
) -> Result<PathBuf> {
    let mut key = DefaultHasher::new();
    (
        scripts,
        variables,
        ["model name", "flags", "Features"].map(cpu_info),
    )
        .hash(&mut key);
    for folder in ["", "workloads", "unseen"] {
        for file in files_in(&sources().join(folder))? {
            fs::read(file)?.hash(&mut key);
        }
    }
    let home = target_directory().join("peer");
    let directory = home.join(format!("{name}-{:016x}", key.finish()));

    fs::create_dir_all(&home)?;
    let lock = fs::File::create(home.join("lock"))?;
    lock.lock()?;
    if age == Age::New && directory.exists() {
        fs::remove_dir_all(&directory)?;
    }
    if !directory.exists() {
        let python = install(&home.join("venv"))?;
        eprintln!("building the peer in {}", directory.display());
        let unfinished = directory.with_extension("unfinished");
        for &script in scripts {
            build(&python, script, variables, &unfinished)?;
        }
        fs::rename(unfinished, &directory)?;
    }
    Ok(directory)
}

/// Makes a virtual environment with Halide in it, and returns its Python.
fn install(environment: &Path) -> Result<PathBuf> {
    let (python, stamp) = (environment.join("bin/python"), environment.join(WHEEL));
    if !(stamp.exists() && python.exists()) {
        eprintln!("installing {WHEEL} in {}", environment.display());
        let mut create = Command::new("python3");
        process::run(create.args(["-m", "venv", "--clear"]).arg(environment))
            .context("the peer needs Python 3.11 or later, with its venv module")?;
        process::run(Command::new(&python).args(["-m", "pip", "install", "--quiet", WHEEL]))
            .context("cannot install Halide")?;
        fs::write(stamp, "")?;
    }
    Ok(python)
}

/// Copies a peer and this program, which together need nothing else to run.
pub fn pack(peer: &Path, destination: &Path, options: &str) -> Result<()> {
    fs::create_dir_all(destination).with_context(|| format!("cannot create {destination:?}"))?;
    let mut bytes = fs::copy(env::current_exe()?, destination.join("bench"))?;
    for file in files_in(peer)? {
        bytes += fs::copy(&file, destination.join(file.strip_prefix(peer)?))?;
    }
    let (megabytes, path) = (bytes as f64 / 1e6, destination.display());
    eprintln!("packed {megabytes:.1} MB; run `{path}/bench {options}--peer {path}`");
    Ok(())
}

/// The files directly in a folder, in order.
pub fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).with_context(|| format!("cannot read {folder:?}"))?;
    let paths = entries.flatten().map(|entry| entry.path());
    let mut files: Vec<_> = paths.filter(|path| path.is_file()).collect();
    files.sort();
    Ok(files)
}

/// A field of the kernel's description of the processor, or else the architecture's name.
pub fn cpu_info(field: &str) -> String {
    let text = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    let value = fields.find(|(name, _)| name.trim() == field);
    let value = value.map_or(env::consts::ARCH, |(_, value)| value.trim());
    value.to_owned()
}
