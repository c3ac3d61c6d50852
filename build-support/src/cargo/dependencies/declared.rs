//! The dependencies that a `Cargo.toml` declares, and which library each one is.

use super::{Export, Libraries, Link};
use crate::cargo::files;
use crate::cargo::tables::{Inherited, entries, get, text_at};
use semver::{Version, VersionReq};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use toml::de::DeValue;

const ONLY_FOR_TESTS: &str = "which is a dev-dependency, and cargo shows none of those to a build script. If it is a \
    library of helpers, move it to `[dependencies]`";

pub struct Declared {
    key: String,
    package: String,
    /// It has a `package` key. Otherwise code knows it by the name of its library crate.
    is_renamed: bool,
    is_for_tests: bool,
    version: Option<String>,
    folder: Option<PathBuf>,
}

/// Those of every platform, but none of the build script's.
pub fn read(manifest: &DeValue, inherited: &Inherited, folder: &Path) -> Vec<Declared> {
    let platforms = entries(get(manifest, &["target"])).map(|(_, platform)| platform);
    let mut declared = Vec::new();
    for parent in [manifest].into_iter().chain(platforms) {
        for table in ["dependencies", "dev-dependencies"] {
            for (key, own) in entries(get(parent, &[table])) {
                let (entry, start) = inherited
                    .get(own, &["dependencies", key])
                    .unwrap_or((own, folder));
                let (package, version) =
                    (text_at(entry, &["package"]), text_at(entry, &["version"]));
                declared.push(Declared {
                    key: key.to_owned(),
                    package: package.unwrap_or(key).to_owned(),
                    is_renamed: package.is_some(),
                    is_for_tests: table != "dependencies",
                    version: entry.as_str().or(version).map(str::to_owned),
                    folder: text_at(entry, &["path"]).map(|path| start.join(path)),
                });
            }
        }
    }
    declared
}

/// The name by which the package's code knows `halide-rt`.
pub fn runtime_crate(declared: &[Declared]) -> String {
    let runtimes = declared.iter().filter(|entry| entry.is_runtime());
    let best = runtimes.min_by_key(|entry| entry.is_renamed);
    best.map_or("halide-rt", |entry| &entry.key)
        .replace('-', "_")
}

/// Whether any could be a library of helpers.
pub fn may_have_libraries(declared: &[Declared]) -> bool {
    (declared.iter()).any(|entry| !entry.is_for_tests && !entry.is_runtime())
}

/// The name of each library, and of each other dependency that there is something to say about.
pub fn links(declared: &[Declared], libraries: &Libraries) -> Vec<Link> {
    let exports = Vec::from_iter(libraries.bundles.iter().map(|bundle| &bundle.own));
    let ordinary = || declared.iter().filter(|entry| !entry.is_for_tests);
    // Cargo lets a crate have only one name for a package, so its `path` settles the matter.
    let keys_of = |export: &Export| {
        let named = Vec::from_iter(ordinary().filter(|it| it.package == export.package_name));
        let keys_where = |test: &dyn Fn(&Declared) -> bool| {
            BTreeSet::from_iter(named.iter().filter(|it| test(it)).map(|it| &it.key))
        };
        let choices = [
            keys_where(&|_| true),
            keys_where(&|entry| entry.is_at(export)),
        ];
        (choices.into_iter().find(|keys| keys.len() == 1))
            .unwrap_or_else(|| keys_where(&|it| it.folder.is_none() && it.allows(export)))
    };
    let keys = Vec::from_iter(exports.iter().map(|export| keys_of(export)));
    let link = |entry: &Declared| {
        let unread = |problem: String| Link {
            name: entry.key.replace('-', "_"),
            library: None,
            problem,
        };
        if entry.is_for_tests {
            let is_also_ordinary = ordinary().any(|other| other.key == entry.key);
            return (!is_also_ordinary).then(|| unread(ONLY_FOR_TESTS.to_owned()));
        }
        let fitting = exports.iter().zip(&keys);
        match Vec::from_iter(fitting.filter(|(_, keys)| keys.contains(&entry.key)))[..] {
            [] => libraries.problem.clone().map(unread),
            [(export, keys)] if keys.len() == 1 => Some(Link {
                name: match entry.is_renamed {
                    true => entry.key.replace('-', "_"),
                    false => export.crate_name.clone(),
                },
                library: Some(export.id()),
                problem: String::new(),
            }),
            _ => Some(unread(format!(
                "which the build script cannot tell from another version of `{}`. In Cargo.toml, give each a `path`, \
                 or a `version` that only it has",
                entry.package
            ))),
        }
    };
    let others = declared.iter().filter(|entry| !entry.is_runtime());
    others.filter_map(link).collect()
}

impl Declared {
    fn is_runtime(&self) -> bool {
        self.package == "halide-rt"
    }

    fn is_at(&self, export: &Export) -> bool {
        let wanted = files::canonical(Path::new(&export.package_dir));
        (self.folder.as_ref()).is_some_and(|own| wanted.is_ok() && files::canonical(own) == wanted)
    }

    fn allows(&self, export: &Export) -> bool {
        let wanted = self.version.as_deref().map(VersionReq::parse);
        match (wanted, Version::parse(&export.package_version)) {
            (Some(Ok(wanted)), Ok(version)) => wanted.matches(&version),
            _ => true,
        }
    }
}
