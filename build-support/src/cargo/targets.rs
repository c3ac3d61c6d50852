//! The crates of a package, found by cargo's rules from its `Cargo.toml` and its folders.

use super::Result;
use super::dependencies::{Link, declared};
use super::settings::Settings;
use super::tables::{Ancestors, get, parse, read_text, text_at};
use super::watch::Watch;
use std::fs;
use std::path::{Path, PathBuf};
use toml::de::DeValue;

pub struct Package {
    /// The library comes first.
    pub targets: Vec<CargoTarget>,
    /// The name by which the package's code knows `halide-rt`.
    pub runtime_crate: String,
    /// The names by which it knows its other dependencies.
    pub links: Vec<Link>,
}

pub struct CargoTarget {
    pub kind: Kind,
    pub crate_name: String,
    pub root: PathBuf,
    pub edition: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Library,
    /// A binary or an example.
    Binary,
    /// A test or a bench, which is always compiled with `cfg(test)`.
    Test,
}

/// One of cargo's kinds of target, other than the library.
struct Section {
    kind: Kind,
    /// The array of tables that lists such targets, as in `[[bin]]`.
    table: &'static str,
    /// The key of `[package]` that turns their discovery off.
    switch: &'static str,
    /// Where they are discovered.
    subfolder: &'static str,
}

/// Binaries come first, as they are all that cargo builds of a downloaded package.
const SECTIONS: [Section; 4] = [
    Section {
        kind: Kind::Binary,
        table: "bin",
        switch: "autobins",
        subfolder: "src/bin",
    },
    Section {
        kind: Kind::Binary,
        table: "example",
        switch: "autoexamples",
        subfolder: "examples",
    },
    Section {
        kind: Kind::Test,
        table: "test",
        switch: "autotests",
        subfolder: "tests",
    },
    Section {
        kind: Kind::Test,
        table: "bench",
        switch: "autobenches",
        subfolder: "benches",
    },
];

/// A target that cargo finds by its place alone.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Discovered {
    name: String,
    root: PathBuf,
}

pub fn read_package(settings: &Settings, watch: &mut Watch) -> Result<Package> {
    let folder = &settings.package_dir;
    let path = folder.join("Cargo.toml");
    watch.add(&path);
    let text = read_text(&path)?;
    let manifest =
        parse(&text).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    let discovers =
        |key| get(&manifest, &["package", key]).and_then(DeValue::as_bool) != Some(false);

    let ancestors = Ancestors::of(&manifest, folder);
    let inherited = ancestors.inherited();
    let edition = inherited.package_text(&manifest, "edition");
    // `table` is the target's own, if it has one.
    let target = |kind, name: &str, root, table: Option<&DeValue>| CargoTarget {
        kind,
        crate_name: name.replace('-', "_"),
        root,
        edition: (table.and_then(|table| text_at(table, &["edition"])))
            .or(edition.as_deref())
            .unwrap_or("2015")
            .to_owned(),
    };

    let mut targets = Vec::new();
    if discovers("autolib") || get(&manifest, &["lib"]).is_some() {
        let name = text_at(&manifest, &["lib", "name"]).unwrap_or(&settings.package_name);
        let root = folder.join(text_at(&manifest, &["lib", "path"]).unwrap_or("src/lib.rs"));
        targets.push(target(Kind::Library, name, root, get(&manifest, &["lib"])));
    }
    let sections = if is_downloaded(folder) {
        &SECTIONS[..1]
    } else {
        &SECTIONS
    };
    for &Section {
        kind,
        table,
        switch,
        subfolder,
    } in sections
    {
        let mut found = discover(&folder.join(subfolder));
        if table == "bin" {
            found.push(Discovered {
                name: settings.package_name.clone(),
                root: folder.join("src/main.rs"),
            });
        }
        let listed = get(&manifest, &[table]).and_then(DeValue::as_array);
        for entry in listed.iter().flat_map(|list| list.iter()) {
            let entry = entry.get_ref();
            let name = text_at(entry, &["name"]).unwrap_or_default();
            let by_name = || Some(found.iter().find(|found| found.name == name)?.root.clone());
            let root = text_at(entry, &["path"])
                .map(|path| folder.join(path))
                .or_else(by_name);
            found.retain(|found| found.name != name && Some(&found.root) != root.as_ref());
            if has_required_features(entry, settings) {
                targets.extend(root.map(|root| target(kind, name, root, Some(entry))));
            }
        }
        watch.add(&folder.join(subfolder));
        if discovers(switch) {
            targets.extend(
                found
                    .into_iter()
                    .map(|Discovered { name, root }| target(kind, &name, root, None)),
            );
        }
    }
    targets.iter().for_each(|target| watch.add(&target.root));
    targets.retain(|target| target.root.is_file());
    let declared = declared::read(&manifest, &inherited, folder);
    Ok(Package {
        targets,
        runtime_crate: declared::runtime_crate(&declared),
        links: declared::links(&declared, &settings.libraries),
    })
}

/// Whether cargo fetched or vendored the package, and so builds none of its tests or examples.
fn is_downloaded(folder: &Path) -> bool {
    let is_marked = |folder: &Path| folder.join(".cargo-ok").exists();
    folder.join(".cargo-checksum.json").exists() || folder.ancestors().any(is_marked)
}

/// `name.rs` and `name/main.rs`, in the order of their names.
fn discover(folder: &Path) -> Vec<Discovered> {
    let target = |path: PathBuf| {
        let name = path
            .file_name()?
            .to_str()
            .filter(|name| !name.starts_with('.'))?;
        let (name, root) = match name.strip_suffix(".rs") {
            Some(name) => (name, path.clone()),
            None => (
                name,
                Some(path.join("main.rs")).filter(|root| root.exists())?,
            ),
        };
        Some(Discovered {
            name: name.to_owned(),
            root,
        })
    };
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut found: Vec<_> = entries.filter_map(|entry| target(entry.path())).collect();
    found.sort();
    found
}

fn has_required_features(target: &DeValue, settings: &Settings) -> bool {
    let features = get(target, &["required-features"]).and_then(DeValue::as_array);
    let mut features = features
        .iter()
        .flat_map(|list| list.iter())
        .filter_map(|name| name.get_ref().as_str());
    // A dependency's feature, which a script cannot see, may be on.
    features.all(|name| name.contains('/') || settings.cfg.has_feature(name))
}

impl Package {
    pub fn library(&self) -> Option<&CargoTarget> {
        (self.targets.first()).filter(|first| first.kind == Kind::Library)
    }
}
