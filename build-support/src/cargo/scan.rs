//! Walks the modules of each crate as rustc will, and gathers what pipelines can name.

use super::cfg::{Cfg, Configuration, Truth};
use super::item::Function;
use super::settings::Settings;
use super::sources::{SourceFile, Sources};
use super::targets::{CargoTarget, Kind, Package};
use super::watch::Watch;
use halide_core::syntax::{Index, ModuleId, PipelineId, find_attribute};
use proc_macro2::TokenTree;
use std::path::{Path, PathBuf};
use syn::ext::IdentExt;
use syn::punctuated::Punctuated;
use syn::visit::Visit;
use syn::{Attribute, Expr, Item, Lit, Token};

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
            configuration: Configuration::new(cfg, test),
            allows_fast_math: settings.allows_fast_math,
            sources,
            watch,
            open_files: Vec::new(),
            found: Crate::new(target, settings),
        };
        scanner.root(&target.root, Index::ROOT);
        let varies = target.kind != Kind::Test && scanner.configuration.has_read_test();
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
    fn new(target: &CargoTarget, settings: &Settings) -> Crate {
        Crate {
            name: target.crate_name.clone(),
            kind: target.kind,
            test: None,
            index: Index::new(&settings.package(), settings.keeps_sources),
            pipelines: Vec::new(),
            helpers: Vec::new(),
        }
    }
}

struct Scanner<'a> {
    configuration: Configuration<'a>,
    allows_fast_math: bool,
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
    /// Where the current file is, and where `include!` starts.
    file_folder: PathBuf,
    /// Where a `#[path]` starts.
    path_folder: PathBuf,
    /// Where the file of a plain `mod name;` is.
    module_folder: PathBuf,
}

impl<'a> Scanner<'a> {
    fn root(&mut self, path: &Path, module: ModuleId) {
        self.file(path, module, None, true);
    }

    /// Lets this crate's pipelines name the helpers and constants of the package's library.
    fn add_library(&mut self, library: &CargoTarget, cfg: &'a Cfg) {
        let (pipelines, helpers) = (self.found.pipelines.len(), self.found.helpers.len());
        if pipelines > 0 {
            self.configuration = Configuration::new(cfg, false);
            let module = self.found.index.add_crate(&library.crate_name);
            self.root(&library.root, module);
            self.found.pipelines.truncate(pipelines);
            self.found.helpers.truncate(helpers);
        }
    }

    /// `subfolder` is the module's name for a file such as `a.rs`, whose modules are in `a/`.
    fn file(&mut self, path: &Path, module: ModuleId, subfolder: Option<&str>, is_expected: bool) {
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
            .configuration
            .keeps(&self.configuration.expand(attributes));
        if kept == Truth::False || self.open_files.contains(number) {
            return;
        }
        let folder = path.parent().unwrap_or(path);
        let place = Place {
            module,
            file: *number,
            looks_in_bodies: *names_our_macros,
            is_expected: is_expected && kept >= Truth::Likely,
            file_folder: folder.to_owned(),
            path_folder: folder.to_owned(),
            module_folder: folder.join(subfolder.unwrap_or_default()),
        };
        self.open_files.push(*number);
        items.iter().for_each(|item| self.item(item, &place));
        self.open_files.pop();
    }

    fn item(&mut self, item: &Item, place: &Place) {
        let attributes = match item {
            Item::Const(item) => &item.attrs,
            Item::Fn(item) => &item.attrs,
            Item::ForeignMod(item) => &item.attrs,
            Item::Impl(item) => &item.attrs,
            Item::Macro(item) => &item.attrs,
            Item::Mod(item) => &item.attrs,
            Item::Static(item) => &item.attrs,
            Item::Struct(item) => &item.attrs,
            Item::Trait(item) => &item.attrs,
            Item::Type(item) => &item.attrs,
            Item::Use(item) => &item.attrs,
            _ => return,
        };
        let attributes = self.configuration.expand(attributes);
        let is_likely = match self.configuration.keeps(&attributes) {
            Truth::False => return,
            kept => kept >= Truth::Likely,
        };
        let is_expected = place.is_expected && is_likely;
        let place = &Place {
            is_expected,
            ..place.clone()
        };
        let has = |name| find_attribute(&attributes, name).is_some();
        match item {
            Item::Mod(module) => self.module(module, &attributes, is_likely, place),
            Item::Macro(call) if is_likely => self.include(&call.mac, place),
            Item::Fn(function)
                if has("pipeline") || has("kernel") || has("helper") && is_likely =>
            {
                let function = syn::ItemFn {
                    attrs: attributes,
                    ..function.clone()
                };
                self.function(function, place);
            }
            Item::Struct(record) if is_likely => {
                let record = Item::Struct(syn::ItemStruct {
                    attrs: attributes,
                    ..record.clone()
                });
                self.found.index.add_item(place.module, place.file, &record);
            }
            _ => {
                if is_likely {
                    self.found.index.add_item(place.module, place.file, item);
                }
                if place.looks_in_bodies {
                    syn::visit::visit_item(&mut Bodies(self, place.clone()), item);
                }
            }
        }
    }

    fn function(&mut self, mut syntax: syn::ItemFn, place: &Place) {
        InnerHelpers(&mut self.found.helpers, place.file).visit_block(&syntax.block);
        let function = Function::new(place.file, &syntax);
        if !self.allows_fast_math {
            syntax.attrs.iter_mut().for_each(remove_fast_math);
        }
        match self
            .found
            .index
            .add_item(place.module, place.file, &Item::Fn(syntax))
        {
            Some(id) => {
                let is_expected = place.is_expected;
                self.found.pipelines.push(FoundPipeline {
                    id,
                    function,
                    is_expected,
                });
            }
            None => self.found.helpers.push(function),
        }
    }

    fn module(
        &mut self,
        item: &syn::ItemMod,
        attributes: &[Attribute],
        is_likely: bool,
        place: &Place,
    ) {
        let name = item.ident.unraw().to_string();
        // No path leads into an unlikely module, since a likely one may have the same name.
        let known_as = if is_likely {
            item.ident.to_string()
        } else {
            format!("{name}?")
        };
        let module = self.found.index.add_module(place.module, &known_as);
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
                    ..place.clone()
                };
                items.iter().for_each(|item| self.item(item, &inner));
            }
            (None, Some(path)) => self.file(&path, module, None, place.is_expected),
            (None, None) => {
                let beside = place.module_folder.join(format!("{name}.rs"));
                self.file(&beside, module, Some(&name), place.is_expected);
                if !beside.exists() {
                    self.file(&folder.join("mod.rs"), module, None, place.is_expected);
                }
            }
        }
    }

    fn include(&mut self, call: &syn::Macro, place: &Place) {
        if let Some((name, arguments)) = macro_call(call)
            && name == "include"
            && let Some(path) = arguments.first().and_then(text_of)
        {
            self.file(
                &place.file_folder.join(path),
                place.module,
                None,
                place.is_expected,
            );
        }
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
            self.1.module = self.0.found.index.add_block(outer);
        }
        syn::visit::visit_block(self, block);
        self.1.module = outer;
    }

    fn visit_item(&mut self, item: &Item) {
        self.0.item(item, &self.1);
    }
}

/// Finds the helpers inside a pipeline or a helper, which the front end indexes by itself.
struct InnerHelpers<'a>(&'a mut Vec<Function>, u32);

impl Visit<'_> for InnerHelpers<'_> {
    fn visit_item_fn(&mut self, function: &syn::ItemFn) {
        if find_attribute(&function.attrs, "helper").is_some() {
            self.0.push(Function::new(self.1, function));
        }
        self.visit_block(&function.block);
    }
}

fn remove_fast_math(attribute: &mut Attribute) {
    if let syn::Meta::List(list) = &mut attribute.meta {
        let mut tokens = Vec::from_iter(list.tokens.clone());
        let is_option = |token: &_| matches!(token, TokenTree::Ident(name) if name == "fast_math");
        if let Some(place) = tokens.iter().position(is_option) {
            let with_comma = tokens.len().min(place + 2);
            tokens.drain(place..with_comma);
            list.tokens = tokens.into_iter().collect();
        }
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
