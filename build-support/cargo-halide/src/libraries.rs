//! Finds a package's libraries of helpers by asking cargo, since no build script runs here.

use halide_build_support::cargo::Result;
use halide_build_support::cargo::cfg::Cfg;
use halide_build_support::cargo::dependencies::{Bundle, Libraries};
use halide_build_support::cargo::settings::Settings;
use serde_json::Value;
use std::path::Path;

/// The build whose libraries are wanted.
pub struct Request<'a> {
    /// Runs a subcommand of cargo on the package, with the features of the command line.
    pub cargo: &'a dyn Fn(&[&str]) -> Result<String>,
    pub triple: &'a str,
    /// The `cfg`s of the package with this name, apart from its features.
    pub cfg_of: &'a dyn Fn(&str) -> Cfg,
}

/// A failure is an error only for a pipeline that names a dependency.
pub fn find(request: &Request) -> Libraries {
    let found = Graph::read(request).and_then(|graph| {
        let root = graph.metadata["resolve"]["root"].clone();
        graph.libraries_of(&root)
    });
    let libraries = found.unwrap_or_else(|problem| Libraries {
        bundles: Vec::new(),
        problem: Some(format!("which cargo could not find: {problem}")),
    });
    for library in libraries.all() {
        let name = &library.package_name;
        for guess in &library.confirmation.open_guesses {
            let guess = guess.replace(['"', ' '], "");
            eprintln!(
                "note: `cfg({guess})` is taken to be unset in `{name}`. If its build.rs sets it, give `--cfg {name}/{guess}`"
            );
        }
    }
    libraries
}

struct Graph<'a> {
    request: &'a Request<'a>,
    metadata: Value,
    /// A line for each package: its name, version and source, a `|`, and its features.
    tree: String,
}

impl<'a> Graph<'a> {
    fn read(request: &'a Request) -> Result<Self> {
        let (cargo, triple) = (request.cargo, request.triple);
        let text = cargo(&[
            "metadata",
            "--format-version=1",
            "--filter-platform",
            triple,
        ])?;
        let metadata: Value = serde_json::from_str(&text).map_err(|error| error.to_string())?;
        // The metadata's features are those of the whole workspace with its tests, and these are a build's.
        let listing = [
            "tree",
            "--package",
            metadata["resolve"]["root"].as_str().unwrap_or_default(),
            "--edges=normal,no-proc-macro",
            "--prefix=none",
            "--format={p}|{f}",
            "--target",
            triple,
        ];
        let tree = match list(&metadata["packages"]).any(is_library) {
            true => cargo(&listing)?,
            false => String::new(),
        };
        Ok(Graph {
            request,
            metadata,
            tree,
        })
    }

    fn libraries_of(&self, id: &Value) -> Result<Libraries> {
        let nodes = list(&self.metadata["resolve"]["nodes"]).filter(|node| node["id"] == *id);
        let is_ordinary = |edge: &&Value| list(&edge["dep_kinds"]).any(|it| it["kind"].is_null());
        let edges = nodes
            .flat_map(|node| list(&node["deps"]))
            .filter(is_ordinary);
        let packages = edges.filter_map(|edge| {
            list(&self.metadata["packages"]).find(|package| package["id"] == edge["pkg"])
        });
        let mut libraries = Libraries::default();
        for package in packages.filter(|package| is_library(package)) {
            libraries.bundles.extend(self.bundle(package)?);
        }
        Ok(libraries)
    }

    /// `None` if the build leaves the package out.
    fn bundle(&self, package: &Value) -> Result<Option<Bundle>> {
        let [name, version, manifest] =
            ["name", "version", "manifest_path"].map(|key| package[key].as_str().unwrap_or(""));
        let features = self.tree.lines().find_map(|line| {
            let (label, features) = line.trim_end_matches(" (*)").rsplit_once('|')?;
            let is_it = (label.split(' ').take(2)).eq([name, &format!("v{version}")]);
            is_it.then_some(features)
        });
        let Some(features) = features else {
            return Ok(None);
        };
        let mut cfg = (self.request.cfg_of)(name);
        let features = features.split_terminator(',');
        (cfg.0).extend(features.map(|feature| ("feature".to_owned(), feature.to_owned())));
        Bundle::of_source(&Settings {
            package_name: name.to_owned(),
            package_version: version.to_owned(),
            package_dir: Path::new(manifest).parent().unwrap_or(Path::new("")).into(),
            cfg,
            libraries: self.libraries_of(&package["id"])?,
            ..Settings::default()
        })
    }
}

fn is_library(package: &Value) -> bool {
    let is_ours = |it: &Value| it["name"] == "halide-build-support" && it["kind"] == "build";
    package["links"].is_string() && list(&package["dependencies"]).any(is_ours)
}

fn list(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}
