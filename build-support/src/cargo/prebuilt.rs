//! Archives of compiled objects, which a package commits so that its users need no LLVM.
//!
//! An object is found by its symbol, which holds a hash of the algorithm and the schedule. So an
//! archive that is out of date lacks the symbol, and can never supply old code.

use super::jobs::{Compiled, Job, Jobs, Object};
use super::settings::Settings;
use super::{Result, files};
use halide_core::manifest::{self, Unreadable};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{fs, io};

/// Objects by their symbols.
pub type Archive = BTreeMap<String, Box<[u8]>>;

const FOLDER: &str = "halide-prebuilt";

pub fn path(settings: &Settings) -> PathBuf {
    let name = format!("{}.bin", settings.targets[0].triple);
    settings.package_dir.join(FOLDER).join(name)
}

/// The error ends a sentence about the archive.
pub fn read(settings: &Settings) -> Result<Archive> {
    let bytes = fs::read(path(settings)).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => "is missing".to_owned(),
        _ => format!("cannot be read: {error}"),
    })?;
    match manifest::decode::<Vec<_>>(&bytes) {
        Ok(objects) => Ok(objects.into_iter().collect()),
        Err(Unreadable::Damaged) => Err("is damaged".to_owned()),
        Err(Unreadable::Version(version)) => Err(format!(
            "has version {version} of the format, and not {}",
            manifest::VERSION
        )),
    }
}

pub fn write(settings: &Settings, archive: Archive) -> Result<()> {
    files::create_folder(&settings.package_dir.join(FOLDER))?;
    files::write(&path(settings), &manifest::encode(&Vec::from_iter(archive)))
}

/// Stands in for the compiler.
pub fn find(jobs: &Jobs, settings: &Settings) -> Compiled {
    let (archive, triple) = (read(settings), &settings.targets[0].triple);
    let outcome = |job: &Job| {
        let problem = match archive.as_ref().map(|archive| archive.get(&job.symbol)) {
            Ok(Some(bytes)) => {
                let (symbol, bytes) = (job.symbol.clone(), bytes.clone());
                return Ok(Object {
                    symbol,
                    has_kernels: false,
                    bytes,
                });
            }
            Ok(None) => "is stale: it has no code for this pipeline as it now stands",
            Err(problem) => problem,
        };
        let message = format!(
            "{FOLDER}/{triple}.bin {problem}. Run `cargo halide prebuild --target {triple}` of release {}, or turn on \
             the feature `llvm` of halide-build-support",
            halide_core::VERSION
        );
        Err((job.error(message), job.spans()))
    };
    jobs.by_symbol
        .iter()
        .map(|(symbol, job)| (symbol.clone(), outcome(job)))
        .collect()
}
