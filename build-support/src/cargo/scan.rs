//! Walks the modules of each crate as rustc will, and gathers what pipelines can name.

use super::item::Function;
use super::settings::Settings;
use super::sources::{SourceFile, Sources};
use super::targets::{CargoTarget, Kind, Package};
use super::watch::Watch;
use halide_core::manifest::configure::item_attributes;
use halide_core::syntax::cfg::{Cfg, Condition, Configuration, Truth};
use halide_core::syntax::{Index, Marked, ModuleId, Options, PipelineId};
use std::path::{Path, PathBuf};
use syn::ext::IdentExt;
use syn::punctuated::Punctuated;
use syn::visit::Visit;
use syn::{Expr, Item, Lit, Token};

/// One compilation of one cargo target.
pub struct Crate {
    pub name: String,
    pub kind: Kind,
    /// The value of `cfg(test)`, if the crate is compiled both ways and they differ.
    pub test: Option<bool>,
    pub index: Index,
    pub pipelines: Vec<FoundPipeline>,
    pub helpers: Vec<Function>,
}

pub struct FoundPipeline {
    pub id: PipelineId,
    pub function: Function,
    /// Otherwise a `#[cfg]` probably removes it.
    pub is_expected: bool,
}

/// The library without `cfg(test)` comes first, if there is one.
pub fn scan_package(
    package: &Package,
    settings: &Settings,
    sources: &mut Sources,
    watch: &mut Watch,
) -> Vec<Crate> {
    let cfg = &settings.cfg;
    let library = package
        .targets
        .first()
        .filter(|first| first.kind == Kind::Library);
    let mut scan = |target: &CargoTarget, test| {
        let mut scanner = Scanner {
            sources,
            watch,
            open_files: Vec::new(),
            found: Crate::new(package, target, settings, test),
        };
        scanner.root(&target.root, Index::ROOT);
        let varies = target.kind != Kind::Test && scanner.found.index.configuration.has_read_test;
        scanner.found.test = varies.then_some(test);
        if let Some(library) = library.filter(|_| target.kind != Kind::Library) {
            scanner.add_library(library, cfg);
        }
        scanner.found
    };
    let mut crates = Vec::new();
    for target in &package.targets {
        let first = scan(target, target.kind == Kind::Test);
        let second = first.test.map(|_| scan(target, true));
        crates.extend([first].into_iter().chain(second));
    }
    crates
}

impl Crate {
    fn new(package: &Package, target: &CargoTarget, settings: &Settings, test: bool) -> Crate {
        let options = Options {
            package: settings.package(),
            runtime_crate: Some(package.runtime_crate.clone()),
            keeps_sources: settings.keeps_sources,
            ignores_fast_math: !settings.allows_fast_math,
        };
        Crate {
            name: target.crate_name.clone(),
            kind: target.kind,
            test: None,
            index: Index::new(options, Configuration::new(settings.cfg.clone(), test)),
            pipelines: Vec::new(),
            helpers: Vec::new(),
        }
    }
}

struct Scanner<'a> {
    sources: &'a mut Sources,
    watch: &'a mut Watch,
    /// The files being walked, by which a module that contains itself is noticed.
    open_files: Vec<u32>,
    found: Crate,
}

/// Where the walk is.
#[derive(Clone)]
struct Place {
    module: ModuleId,
    file: u32,
    looks_in_bodies: bool,
    is_expected: bool,
    /// The `cfg`s of the file, and of the `include!` that led to it.
    conditions: Vec<Condition>,
    /// Where the current file is, and where `include!` starts.
    file_folder: PathBuf,
    /// Where a `#[path]` starts.
    path_folder: PathBuf,
    /// Where the file of a plain `mod name;` is.
    module_folder: PathBuf,
}

impl Scanner<'_> {
    fn root(&mut self, path: &Path, module: ModuleId) {
        self.file(path, module, None, (true, Vec::new()));
    }

    /// Lets this crate's pipelines name the helpers and constants of the package's library.
    fn add_library(&mut self, library: &CargoTarget, cfg: &Cfg) {
        let (pipelines, helpers) = (self.found.pipelines.len(), self.found.helpers.len());
        if pipelines > 0 {
            self.found.index.configuration = Configuration::new(cfg.clone(), false);
            let module = self.found.index.add_crate(&library.crate_name);
            self.root(&library.root, module);
            self.found.pipelines.truncate(pipelines);
            self.found.helpers.truncate(helpers);
        }
    }

    /// `subfolder` is the module's name for a file such as `a.rs`, whose modules are in `a/`.
    fn file(
        &mut self,
        path: &Path,
        module: ModuleId,
        subfolder: Option<&str>,
        (is_expected, mut conditions): (bool, Vec<Condition>),
    ) {
        self.watch.add(path);
        let Some(source) = self.sources.load(path) else {
            return;
        };
        let SourceFile {
            number,
            attributes,
            items,
            names_our_macros,
        } = &*source;
        let kept = self
            .found
            .index
            .configuration
            .keeps(&mut attributes.clone(), &mut conditions);
        if kept == Truth::False || self.open_files.contains(number) {
            return;
        }
        let name = super::sources::short_name(&self.sources.paths()[*number as usize]);
        self.found
            .index
            .file_names
            .insert(*number, name.replace('\\', "/"));
        let folder = path.parent().unwrap_or(path);
        let place = Place {
            module,
            file: *number,
            looks_in_bodies: *names_our_macros,
            is_expected: is_expected && kept.holds(),
            conditions,
            file_folder: folder.to_owned(),
            path_folder: folder.to_owned(),
            module_folder: folder.join(subfolder.unwrap_or_default()),
        };
        self.open_files.push(*number);
        items.iter().for_each(|item| self.item(item, &place));
        self.open_files.pop();
    }

    fn item(&mut self, item: &Item, place: &Place) {
        match item {
            Item::Mod(module) => return self.module(module, place),
            Item::Macro(call) if self.include(call, place) => return,
            _ => {}
        }
        let marked = self
            .found
            .index
            .add_item(place.module, place.file, item, &place.conditions);
        let has_marked = !marked.is_empty();
        marked
            .iter()
            .for_each(|marked| self.function(marked, place));
        if place.looks_in_bodies && !has_marked {
            self.look_inside(item.clone(), place);
        }
    }

    fn function(&mut self, marked: &Marked, place: &Place) {
        let (function, is_expected) = (
            Function::new(place.file, marked),
            place.is_expected && marked.is_likely,
        );
        match marked.pipeline {
            Some(id) => self.found.pipelines.push(FoundPipeline {
                id,
                function,
                is_expected,
            }),
            None => self.found.helpers.push(function),
        }
    }

    /// Finds the pipelines in the bodies of ordinary functions.
    fn look_inside(&mut self, mut item: Item, place: &Place) {
        let configuration = &mut self.found.index.configuration;
        let kept = item_attributes(&mut item).map_or(Truth::False, |own| {
            configuration.keeps(own, &mut Vec::new())
        });
        if kept != Truth::False {
            let inside = Place {
                is_expected: place.is_expected && kept.holds(),
                ..place.clone()
            };
            syn::visit::visit_item(&mut Bodies(self, inside), &item);
        }
    }

    fn module(&mut self, item: &syn::ItemMod, place: &Place) {
        let Some(declared) = self
            .found
            .index
            .add_module(place.module, item, &place.conditions)
        else {
            return;
        };
        let (name, module, attributes) = (
            item.ident.unraw().to_string(),
            declared.id,
            &declared.attributes,
        );
        let is_expected = place.is_expected && declared.is_likely;
        let start = || (is_expected, Vec::new());
        let path = attributes
            .iter()
            .find(|attribute| attribute.path().is_ident("path"));
        let path = path.and_then(|path| text_of(&path.meta.require_name_value().ok()?.value));
        let path = path.map(|path| place.path_folder.join(path));
        let folder = place.module_folder.join(&name);
        match (&item.content, path) {
            (Some((_, items)), path) => {
                let module_folder = path.unwrap_or(folder);
                let path_folder = module_folder.clone();
                let inner = Place {
                    module,
                    path_folder,
                    module_folder,
                    is_expected,
                    conditions: Vec::new(),
                    ..place.clone()
                };
                items.iter().for_each(|item| self.item(item, &inner));
            }
            (None, Some(path)) => self.file(&path, module, None, start()),
            (None, None) => {
                let beside = place.module_folder.join(format!("{name}.rs"));
                self.file(&beside, module, Some(&name), start());
                if !beside.exists() {
                    self.file(&folder.join("mod.rs"), module, None, start());
                }
            }
        }
    }

    /// Says whether the macro is an `include!` whose path is known.
    fn include(&mut self, item: &syn::ItemMacro, place: &Place) -> bool {
        let call = macro_call(&item.mac).filter(|(name, _)| *name == "include");
        let Some(path) = call.and_then(|(_, arguments)| text_of(arguments.first()?)) else {
            return false;
        };
        let mut conditions = place.conditions.clone();
        if self
            .found
            .index
            .configuration
            .keeps(&mut item.attrs.clone(), &mut conditions)
            .holds()
        {
            self.file(
                &place.file_folder.join(path),
                place.module,
                None,
                (place.is_expected, conditions),
            );
        }
        true
    }
}

/// Finds the items inside the bodies of ordinary functions.
struct Bodies<'a, 'b>(&'a mut Scanner<'b>, Place);

impl Visit<'_> for Bodies<'_, '_> {
    fn visit_block(&mut self, block: &syn::Block) {
        let outer = self.1.module;
        if block
            .stmts
            .iter()
            .any(|statement| matches!(statement, syn::Stmt::Item(_)))
        {
            self.1.module = self.0.found.index.add_block(outer, None);
        }
        syn::visit::visit_block(self, block);
        self.1.module = outer;
    }

    fn visit_item(&mut self, item: &Item) {
        self.0.item(item, &self.1);
    }
}

/// The value of a string literal, or of `concat!` and `env!` over them.
fn text_of(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Lit(syn::ExprLit {
            lit: Lit::Str(text),
            ..
        }) => Some(text.value()),
        Expr::Macro(call) => match macro_call(&call.mac)? {
            (name, parts) if name == "concat" => parts.iter().map(text_of).collect(),
            (name, parts) if name == "env" => std::env::var(text_of(parts.first()?)?).ok(),
            _ => None,
        },
        _ => None,
    }
}

fn macro_call(call: &syn::Macro) -> Option<(&syn::Ident, Punctuated<Expr, Token![,]>)> {
    let arguments = call.parse_body_with(Punctuated::parse_terminated).ok()?;
    Some((&call.path.segments.last()?.ident, arguments))
}
