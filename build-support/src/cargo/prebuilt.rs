//! Archives of compiled objects, which a package commits so that its users need no LLVM.
//!
//! An object is found by a hash of its source, which every release computes alike, or else by a hash
//! of its algorithm and schedule. An archive that is out of date has neither, and so can never
//! supply old code.

use super::jobs::{Compiled, Jobs, Object};
use super::settings::Settings;
use super::{Result, files};
use halide_core::ir::{Map, Target};
use halide_core::manifest::Takes;
use halide_core::manifest::{self, Unreadable};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{fs, io};

/// The version of an archive's format. Raise it when the layout changes, or when objects may need
/// more of the runtime's table, and go on reading every version from 2.
const FORMAT: u32 = 5;
/// Every version from this until [`FORMAT`] is an [`EarlyArchive`].
const FIRST_FORMAT: u32 = 2;

halide_core::records! {
    pub struct Archive {
        /// The symbol for each source key.
        pub symbols: Vec<(String, String)>,
        pub objects: Vec<Object>,
    }

    /// Its objects know nothing of parts of larger images.
    pub struct EarlyArchive {
        pub symbols: Vec<(String, String)>,
        pub objects: Vec<EarlyObject>,
    }

    pub struct EarlyObject {
        pub symbol: String,
        pub has_kernels: bool,
        pub bytes: Box<[u8]>,
    }
}

impl From<EarlyArchive> for Archive {
    fn from(EarlyArchive { symbols, objects }: EarlyArchive) -> Archive {
        let objects = objects.into_iter().map(|object| Object {
            symbol: object.symbol,
            has_kernels: object.has_kernels,
            takes: Takes::Wholes,
            bytes: object.bytes,
        });
        let objects = objects.collect();
        Archive { symbols, objects }
    }
}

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
    let decoded = match manifest::decode_as(FORMAT, &bytes) {
        Err(Unreadable::Version(older @ FIRST_FORMAT..FORMAT)) => {
            manifest::decode_as::<EarlyArchive>(older, &bytes).map(Archive::from)
        }
        decoded => decoded,
    };
    decoded.map_err(|problem| match problem {
        Unreadable::Version(version @ FORMAT..) => {
            format!("has version {version} of the format, which only a later release reads")
        }
        _ => "is damaged".to_owned(),
    })
}

pub fn write(settings: &Settings, archive: &Archive) -> Result<()> {
    files::create_folder(&settings.package_dir.join(FOLDER))?;
    files::write(&path(settings), &manifest::encode_as(FORMAT, archive))
}

impl Archive {
    /// Adds the objects of some jobs, in place of any with the same symbols or keys.
    pub fn add(&mut self, jobs: &Jobs, objects: Vec<Object>) {
        let symbols = self.symbols.drain(..).chain(jobs.by_source.clone());
        self.symbols = Vec::from_iter(BTreeMap::from_iter(symbols));
        let objects = self.objects.drain(..).chain(objects);
        let objects = BTreeMap::from_iter(objects.map(|object| (object.symbol.clone(), object)));
        self.objects = objects.into_values().collect();
    }

    /// Its objects, by the symbols that this release gives their functions. For a level that it
    /// lacks, such as one that a later release adds, the best lower one stands in.
    fn objects_for<'a>(&'a self, jobs: &'a Jobs) -> Map<&'a String, &'a Object> {
        let stored = Map::from_iter(self.objects.iter().map(|object| (&object.symbol, object)));
        let symbols = Map::from_iter(self.symbols.iter().map(|(key, symbol)| (key, symbol)));
        let by_source = jobs.by_source.iter().filter_map(|(key, symbol)| {
            let (function, _level) = key.rsplit_once(' ')?;
            let own = &jobs.by_symbol[symbol].target;
            let mut levels = Target::levels(&own.triple)
                .into_iter()
                .rev()
                .filter(|level| level.cpu <= own.cpu);
            let found = levels
                .find_map(|level| symbols.get(&format!("{function} {}", level.cpu.name())))?;
            Some((symbol, *stored.get(found)?))
        });
        by_source.chain(stored.clone()).collect()
    }
}

/// Stands in for the compiler: each job's object from the package's archive, or an error that says
/// how to make one.
pub fn find(jobs: &Jobs, settings: &Settings) -> Compiled {
    let (archive, triple) = (read(settings), &settings.targets[0].triple);
    let objects = archive.as_ref().map(|archive| archive.objects_for(jobs));
    let outcomes = jobs.by_symbol.iter().map(|(symbol, job)| {
        let problem = match objects.as_ref().map(|objects| objects.get(symbol)) {
            Ok(Some(&object)) => return (symbol.clone(), Ok(object.clone())),
            Ok(None) => "is stale: it has no code for this pipeline as it now stands",
            Err(problem) => problem,
        };
        let message = format!(
            "{FOLDER}/{triple}.bin {problem}. Run `cargo halide prebuild --target {triple}` of release {}, or turn on \
             the feature `llvm` of halide-build-support",
            halide_core::VERSION
        );
        (symbol.clone(), Err((job.error(message), job.spans())))
    });
    outcomes.collect()
}
