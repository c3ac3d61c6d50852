//! The crates of a package, each with an index of its own items and of those that it can use.

use super::dependencies::{self, Export, Link};
use super::item::Function;
use super::scan::{Found, FoundPipeline, Tree, walk};
use super::settings::{Settings, package_label};
use super::sources::{SourceFile, Sources};
use super::targets::{CargoTarget, Kind, Package};
use super::watch::Watch;
use halide_core::ir::Map;
use halide_core::syntax::cfg::{Cfg, Configuration};
use halide_core::syntax::{CrateOptions, Edition, Index, ModuleId, Options};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

/// One compilation of one cargo target.
pub struct Crate {
    pub name: String,
    pub kind: Kind,
    /// The value of `cfg(test)`, if the crate is compiled both ways and they differ.
    pub test: Option<bool>,
    pub index: Index,
    pub pipelines: Vec<FoundPipeline>,
    pub helpers: Vec<Function>,
    pub inputs: Inputs,
    /// The `cfg`s that were taken to be unset with no proof.
    pub guesses: Vec<String>,
    /// The root of each dependency in `index`, by its [`Export::id`].
    roots: Map<String, ModuleId>,
}

/// What the scan of a crate has read.
#[derive(Default)]
pub struct Inputs {
    pub files: BTreeMap<PathBuf, Rc<SourceFile>>,
    pub variables: Vec<(String, String)>,
}

/// The library without `cfg(test)` comes first, if there is one.
pub fn scan_package(
    package: &Package,
    settings: &Settings,
    sources: &mut Sources,
    watch: &mut Watch,
) -> Vec<Crate> {
    let mut crates = Vec::new();
    for target in &package.targets {
        let mut scan = |test| Crate::scan(package, target, settings, test, sources, watch);
        let first = scan(target.kind == Kind::Test);
        let second = first.test.map(|_| scan(true));
        crates.extend([first].into_iter().chain(second));
    }
    let mut users = Vec::from_iter(crates.iter_mut().filter(|it| it.has_marked_functions()));
    let libraries = settings.libraries.all();
    let mut records = match users.is_empty() || libraries.is_empty() {
        true => Vec::new(),
        false => parse_libraries(&libraries, sources),
    };
    for user in &mut users {
        if let Some(library) = package.library().filter(|_| user.kind != Kind::Library) {
            user.add_own_library(package, library, settings, &mut Disk::new(sources, watch));
        }
        for (library, record) in libraries.iter().zip(&mut records) {
            user.add_dependency(library, record);
        }
        user.index.find_public_paths();
    }
    crates
}

/// The package's library alone, with no other crate in its index.
pub fn scan_library(
    package: &Package,
    settings: &Settings,
    sources: &mut Sources,
    watch: &mut Watch,
) -> Option<Crate> {
    let library = package.library()?;
    Some(Crate::scan(
        package, library, settings, false, sources, watch,
    ))
}

impl Crate {
    fn scan(
        package: &Package,
        target: &CargoTarget,
        settings: &Settings,
        test: bool,
        sources: &mut Sources,
        watch: &mut Watch,
    ) -> Crate {
        let options = Options {
            root: own_options(package, target, settings),
            keeps_sources: settings.keeps_sources,
            ignores_fast_math: !settings.allows_fast_math,
        };
        let mut index = Index::new(options, Configuration::new(settings.cfg.clone(), test));
        // `extern crate` needs the roots, though their items come later.
        let roots = Map::from_iter(settings.libraries.all().into_iter().map(|library| {
            let root = index.add_crate(&library.crate_name, dependency_options(library));
            (library.id(), root)
        }));
        name_crates(&mut index, Index::ROOT, &package.links, &roots);
        let (mut disk, mut found) = (Disk::new(sources, watch), Found::default());
        walk(
            &mut disk,
            &target.root,
            (&mut index, Index::ROOT),
            Some(&mut found),
        );
        let varies = target.kind != Kind::Test && index.configuration.has_read_test;
        Crate {
            name: target.crate_name.clone(),
            kind: target.kind,
            test: varies.then_some(test),
            guesses: index.configuration.guesses.clone(),
            index,
            pipelines: found.pipelines,
            helpers: found.helpers,
            inputs: disk.inputs,
            roots,
        }
    }

    fn has_marked_functions(&self) -> bool {
        !self.pipelines.is_empty() || !self.helpers.is_empty()
    }

    /// Lets this crate's pipelines name the helpers and constants of the package's library.
    fn add_own_library(
        &mut self,
        package: &Package,
        library: &CargoTarget,
        settings: &Settings,
        disk: &mut Disk,
    ) {
        let index = &mut self.index;
        let root = index.add_crate(&library.crate_name, own_options(package, library, settings));
        index.name_crate(Index::ROOT, &library.crate_name, Ok(root));
        name_crates(index, root, &package.links, &self.roots);
        index.configuration = Configuration::new(settings.cfg.clone(), false);
        walk(disk, &library.root, (index, root), None);
    }

    fn add_dependency(&mut self, library: &Export, record: &mut Inputs) {
        let (index, root) = (&mut self.index, self.roots[&library.id()]);
        name_crates(index, root, &library.links, &self.roots);
        index.configuration = Configuration::of_dependency(
            Cfg(library.cfg.clone()),
            &library.package_name,
            library.confirmation.open_guesses.is_empty(),
        );
        walk(record, Path::new(&library.root), (index, root), None);
    }
}

fn name_crates(index: &mut Index, viewer: ModuleId, links: &[Link], roots: &Map<String, ModuleId>) {
    for link in links {
        let root = link.library.as_ref().and_then(|id| roots.get(id).copied());
        index.name_crate(viewer, &link.name, root.ok_or_else(|| link.problem.clone()));
    }
}

fn own_options(package: &Package, target: &CargoTarget, settings: &Settings) -> CrateOptions {
    CrateOptions {
        package: settings.package(),
        runtime_crate: Some(package.runtime_crate.clone()),
        edition: edition_named(&target.edition),
        unconfirmed: None,
    }
}

fn dependency_options(library: &Export) -> CrateOptions {
    CrateOptions {
        package: package_label(&library.package_name, &library.package_version),
        runtime_crate: Some(library.runtime_crate.clone()),
        edition: edition_named(&library.edition),
        unconfirmed: Some(library.confirmation.missed_helpers.clone()),
    }
}

fn edition_named(year: &str) -> Edition {
    match year {
        "2015" => Edition::Of2015,
        "2018" => Edition::Of2018,
        _ => Edition::Later,
    }
}

/// As much of each library as the package can use. `sources` has the package's own files.
fn parse_libraries(libraries: &[&Export], sources: &mut Sources) -> Vec<Inputs> {
    let abridged = dependencies::abridge(libraries, sources.texts());
    let parsed = libraries.iter().zip(abridged).map(|(library, texts)| {
        let files = library.files.iter().zip(texts).map(|(file, text)| {
            // The name goes into machine code, which must not depend on where cargo keeps the library.
            let path = Path::new(&file.path);
            let inside = path.strip_prefix(&library.package_dir).ok();
            let short = inside.or(path.file_name().map(Path::new)).unwrap_or(path);
            let name = format!("{}/{}", library.package_name, short.display());
            (path.to_owned(), sources.add(path.to_owned(), &name, text))
        });
        Inputs {
            files: files.collect(),
            variables: library.variables.clone(),
        }
    });
    parsed.collect()
}

/// The package's own files, and the script's own variables.
struct Disk<'a> {
    sources: &'a mut Sources,
    watch: &'a mut Watch,
    inputs: Inputs,
}

impl<'a> Disk<'a> {
    fn new(sources: &'a mut Sources, watch: &'a mut Watch) -> Self {
        Disk {
            sources,
            watch,
            inputs: Inputs::default(),
        }
    }
}

impl Tree for Disk<'_> {
    fn load(&mut self, path: &Path) -> Option<Rc<SourceFile>> {
        self.watch.add(path);
        let file = self.sources.load(path)?;
        self.inputs.files.insert(path.to_owned(), file.clone());
        Some(file)
    }

    fn variable(&mut self, name: &str) -> Option<String> {
        let value = std::env::var(name).ok()?;
        self.inputs.variables.push((name.to_owned(), value.clone()));
        Some(value)
    }
}

/// A second scan, of what the first one read.
impl Tree for Inputs {
    fn load(&mut self, path: &Path) -> Option<Rc<SourceFile>> {
        self.files.get(path).cloned()
    }

    fn variable(&mut self, name: &str) -> Option<String> {
        let (_, value) = self.variables.iter().find(|(own, _)| own == name)?;
        Some(value.clone())
    }
}
