//! Libraries of helpers: how a package's source reaches the build scripts of its dependents.
//!
//! Cargo passes a script's metadata on to the scripts of direct dependents if the package has a `links`
//! key. It does so for every kind of source, with no network, and runs those scripts again after this one.
//! So a library's script writes a [`Bundle`] with all that its scan read, and passes on the path. A
//! dependent repeats the scan on that record, and so gets the library's own features and generated files.
//!
//! `declared` finds the names that the package gives to its libraries, and `outline` spares it from
//! parsing the items that it does not use.

pub mod declared;
mod outline;

pub(super) use outline::abridge;

use super::crates::{self, Crate};
use super::settings::Settings;
use super::sources::Sources;
use super::targets::{self, Kind, Package};
use super::watch::Watch;
use super::{Result, files};
use halide_core::manifest::{self, Unreadable};
use outline::Outline;
use std::env;
use std::path::Path;

/// A dependent's script gets it as `DEP_<links>_<key>`.
const METADATA_KEY: &str = "HALIDE_LIBRARY";

halide_core::records! {
    /// A library, with all that it needs.
    pub struct Bundle {
        pub own: Export,
        /// The libraries that it depends on, directly or not, each once.
        pub below: Vec<Export>,
    }

    /// What the scan of one library read.
    pub struct Export {
        pub package_name: String,
        pub package_version: String,
        pub package_dir: String,
        pub crate_name: String,
        pub root: String,
        pub edition: String,
        pub runtime_crate: String,
        pub cfg: Vec<(String, String)>,
        pub files: Vec<ExportedFile>,
        /// Those that `env!` put into the paths of files.
        pub variables: Vec<(String, String)>,
        pub links: Vec<Link>,
        pub confirmation: Confirmation,
    }

    pub struct ExportedFile {
        /// As the scan asked for it.
        pub path: String,
        pub text: String,
        pub outline: Outline,
    }

    /// A name that a crate has for one of its dependencies.
    pub struct Link {
        pub name: String,
        /// The [`Export::id`] of the library, if it can be read.
        pub library: Option<String>,
        /// Otherwise the end of a sentence about the crate, which says why not.
        pub problem: String,
    }

    /// How far rustc confirms the scan while it compiles the library.
    pub struct Confirmation {
        /// The helpers of which no instance could be inferred.
        pub missed_helpers: Vec<String>,
        /// The `cfg`s that were taken to be unset, if no macro is sure to check them.
        pub open_guesses: Vec<String>,
    }
}

/// The libraries that a package depends on directly.
#[derive(Default)]
pub struct Libraries {
    pub bundles: Vec<Bundle>,
    /// Why some may be missing, as the end of a sentence about a crate.
    pub problem: Option<String>,
}

impl Export {
    /// What tells it from every other package of a build.
    pub fn id(&self) -> String {
        format!(
            "{} {} {}",
            self.package_name, self.package_version, self.package_dir
        )
    }
}

impl Libraries {
    /// Those whose build scripts have spoken to this one.
    pub fn from_cargo() -> Libraries {
        let mut variables = Vec::from_iter(env::vars_os().filter(|(name, _)| {
            let name = name.to_string_lossy();
            name.starts_with("DEP_") && name.ends_with(METADATA_KEY)
        }));
        variables.sort();
        let mut libraries = Libraries::default();
        for (_, path) in variables {
            match read(Path::new(&path)) {
                Ok(bundle) => libraries.bundles.push(bundle),
                Err(problem) => {
                    libraries.problem = Some(format!(
                        "which may be a library that cannot be read: {problem}"
                    ))
                }
            }
        }
        libraries
    }

    /// The direct ones and those below them, each once.
    pub fn all(&self) -> Vec<&Export> {
        let bundles = self.bundles.iter();
        let mut all = Vec::from_iter(bundles.flat_map(|it| it.below.iter().chain([&it.own])));
        all.sort_by_cached_key(|export| export.id());
        all.dedup_by_key(|export| export.id());
        all
    }
}

fn read(path: &Path) -> Result<Bundle> {
    manifest::decode(&files::read(path)?).map_err(|problem| match problem {
        Unreadable::Version(_) => format!(
            "another release of halide-build-support wrote {}. Depend on the same release in both packages",
            path.display()
        ),
        Unreadable::Damaged => format!("{} is damaged. Run `cargo clean`", path.display()),
    })
}

/// Whether cargo will pass this script's metadata on.
pub(super) fn is_heard() -> bool {
    env::var_os("CARGO_MANIFEST_LINKS").is_some()
}

impl Bundle {
    /// That of a package whose build script does not run. `None` if it has no library crate.
    pub fn of_source(settings: &Settings) -> Result<Option<Bundle>> {
        let (mut sources, mut watch) = (Sources::default(), Watch::default());
        let package = targets::read_package(settings, &mut watch)?;
        let library = crates::scan_library(&package, settings, &mut sources, &mut watch);
        Ok(library.map(|library| {
            let confirmation = Confirmation {
                missed_helpers: Vec::new(),
                open_guesses: library.guesses.clone(),
            };
            Bundle::new(settings, &package, &library, confirmation)
        }))
    }

    /// `library` is the package's library crate, without `cfg(test)`.
    pub(super) fn new(
        settings: &Settings,
        package: &Package,
        library: &Crate,
        confirmation: Confirmation,
    ) -> Bundle {
        debug_assert!(library.kind == Kind::Library);
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let files = library
            .inputs
            .files
            .iter()
            .map(|(path, file)| ExportedFile {
                path: text(path),
                text: file.text.clone(),
                outline: Outline::of(file),
            });
        let own = Export {
            package_name: settings.package_name.clone(),
            package_version: settings.package_version.clone(),
            package_dir: text(&settings.package_dir),
            crate_name: library.name.clone(),
            root: text(&package.targets[0].root),
            edition: package.targets[0].edition.clone(),
            runtime_crate: package.runtime_crate.clone(),
            cfg: settings.cfg.0.clone(),
            files: files.collect(),
            variables: library.inputs.variables.clone(),
            links: package.links.clone(),
            confirmation,
        };
        let below = settings.libraries.all().into_iter().cloned().collect();
        Bundle { own, below }
    }

    /// Hands it to the build scripts of the package's dependents.
    pub(super) fn announce(&self, settings: &Settings) -> Result<()> {
        let path = settings.work_dir.join("library");
        files::create_folder(&settings.work_dir)?;
        files::write(&path, &manifest::encode(self))?;
        // Cargo refuses `cargo::metadata` from a package whose `rust-version` is old.
        println!("cargo:{METADATA_KEY}={}", path.display());
        Ok(())
    }
}
