//! One run of a build script: from a package's sources to libraries and a manifest.
//!
//! `cargo halide` uses the public parts.

pub mod ar;
mod arguments;
#[cfg_attr(not(feature = "llvm"), expect(dead_code))]
mod cache;
pub mod cfg;
#[cfg(feature = "llvm")]
pub mod compile;
mod crates;
pub mod dependencies;
#[cfg(feature = "llvm")]
mod dump;
mod faults;
pub mod files;
mod findings;
mod hints;
mod item;
pub mod jobs;
pub mod levels;
mod library;
pub mod prebuilt;
mod scan;
pub mod settings;
mod sources;
#[cfg(feature = "llvm")]
pub mod supervisor;
pub mod survey;
pub mod tables;
mod targets;
mod watch;

use crate::Build;
use dependencies::Bundle;
use findings::Ledger;
use halide_core::manifest::{self, Package};
use halide_core::with_large_stack;
use jobs::Jobs;
use settings::Settings;
use sources::Sources;
use std::collections::BTreeMap;
use targets::Kind;
use watch::Watch;

/// The error is about the build itself, and never about a pipeline.
pub type Result<T> = std::result::Result<T, String>;

#[cfg(feature = "llvm")]
pub(crate) fn run(build: &Build) -> Result<()> {
    let folder = settings::work_dir()?.join("journal");
    supervisor::run(folder, &|journal| {
        with_large_stack(|| build_package(build, journal))
    })
}

#[cfg(not(feature = "llvm"))]
pub(crate) fn run(build: &Build) -> Result<()> {
    with_large_stack(|| build_package(build))
}

fn build_package(
    build: &Build,
    #[cfg(feature = "llvm")] journal: &supervisor::Journal,
) -> Result<()> {
    let settings = Settings::new(build)?;
    let mut watch = Watch::default();
    let package = targets::read_package(&settings, &mut watch)?;
    let mut sources = Sources::default();
    let crates = crates::scan_package(&package, &settings, &mut sources, &mut watch);

    let _recording = faults::Recording::start();
    let (mut ledger, mut jobs) = (Ledger::new(&crates, &sources), Jobs::default());
    ledger.elaborate(&settings, &mut jobs);
    if let Some(library) = crates.first().filter(|first| first.kind == Kind::Library)
        && dependencies::is_heard()
    {
        Bundle::new(&settings, &package, library, ledger.survey_library()).announce(&settings)?;
    }
    #[cfg(feature = "llvm")]
    let compiled = {
        for name in halide_llvm::VARIABLES {
            println!("cargo:rerun-if-env-changed={name}");
        }
        let cache = cache::Cache::open(&settings)?;
        let compiled = compile::run(&jobs, &settings, sources.paths(), Some((&cache, journal)))?;
        cache.prune();
        compiled
    };
    #[cfg(not(feature = "llvm"))]
    let compiled = {
        watch.add(&prebuilt::path(&settings));
        prebuilt::find(&jobs, &settings)
    };
    let mut libraries = library::Libraries::new(&settings)?;
    ledger.link(&compiled, &mut libraries)?;
    libraries.finish();

    let package = Package {
        name: settings.package_name.clone(),
        runtime_crate: package.runtime_crate,
    };
    write_manifest(&settings, &package, ledger.into_entries())?;
    watch.announce(&settings)
}

fn write_manifest(
    settings: &Settings,
    package: &Package,
    entries: BTreeMap<String, Vec<manifest::Entry>>,
) -> Result<()> {
    let folder = settings.work_dir.join("manifest");
    files::create_folder(&folder)?;
    let entries = entries.iter();
    let mut contents =
        BTreeMap::from_iter(entries.map(|(name, entries)| (&name[..], manifest::encode(entries))));
    contents.insert(manifest::PACKAGE_FILE, manifest::encode(package));
    for (name, bytes) in &contents {
        files::write(&folder.join(name), bytes)?;
    }
    files::retain(&folder, |name| contents.contains_key(name));
    println!(
        "cargo:rustc-env={}={}",
        manifest::DIGEST_VARIABLE,
        cache::digest(&contents)
    );
    println!(
        "cargo:rustc-env={}={}",
        manifest::FOLDER_VARIABLE,
        folder.display()
    );
    Ok(())
}
