//! Walks the modules of one crate as rustc will, and gathers what pipelines can name.

use super::item::Function;
use super::sources::SourceFile;
use halide_core::manifest::configure::item_attributes;
use halide_core::syntax::cfg::{Condition, Truth};
use halide_core::syntax::{Index, Marked, ModuleId, PipelineId};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use syn::ext::IdentExt;
use syn::punctuated::Punctuated;
use syn::visit::Visit;
use syn::{Expr, Item, Lit, Token};

/// Where the files of a crate come from.
pub trait Tree {
    fn load(&mut self, path: &Path) -> Option<Rc<SourceFile>>;
    /// For `env!`.
    fn variable(&mut self, name: &str) -> Option<String>;
}

/// The marked functions of a crate.
#[derive(Default)]
pub struct Found {
    pub pipelines: Vec<FoundPipeline>,
    pub helpers: Vec<Function>,
}

pub struct FoundPipeline {
    pub id: PipelineId,
    pub function: Function,
    /// Otherwise a `#[cfg]` probably removes it.
    pub is_expected: bool,
}

/// Adds the items of the crate at `path` to `module`. Only a crate whose macros are yet to run needs `found`.
pub fn walk(
    tree: &mut dyn Tree,
    path: &Path,
    (index, module): (&mut Index, ModuleId),
    found: Option<&mut Found>,
) {
    let mut scanner = Scanner {
        tree,
        open_files: Vec::new(),
        index,
        found,
    };
    scanner.file(path, module, None, (true, Vec::new()));
}

struct Scanner<'a> {
    tree: &'a mut dyn Tree,
    /// The files being walked, by which a module that contains itself is noticed.
    open_files: Vec<u32>,
    index: &'a mut Index,
    found: Option<&'a mut Found>,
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
    /// `subfolder` is the module's name for a file such as `a.rs`, whose modules are in `a/`. Says whether
    /// the file is there.
    fn file(
        &mut self,
        path: &Path,
        module: ModuleId,
        subfolder: Option<&str>,
        (is_expected, mut conditions): (bool, Vec<Condition>),
    ) -> bool {
        let Some(source) = self.tree.load(path) else {
            return false;
        };
        let SourceFile {
            number,
            name,
            text: _,
            attributes,
            items,
            names_our_macros,
        } = &*source;
        let kept = self
            .index
            .configuration
            .keeps(&mut attributes.clone(), &mut conditions);
        if kept == Truth::False || self.open_files.contains(number) {
            return true;
        }
        self.index.file_names.insert(*number, name.clone());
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
        true
    }

    fn item(&mut self, item: &Item, place: &Place) {
        match item {
            Item::Mod(module) => return self.module(module, place),
            Item::Macro(call) if self.include(call, place) => return,
            _ => {}
        }
        let marked = self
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
        let Some(found) = &mut self.found else {
            return;
        };
        let (function, is_expected) = (
            Function::new(place.file, marked),
            place.is_expected && marked.is_likely,
        );
        match marked.pipeline {
            Some(id) => found.pipelines.push(FoundPipeline {
                id,
                function,
                is_expected,
            }),
            None => found.helpers.push(function),
        }
    }

    /// Finds the pipelines in the bodies of ordinary functions.
    fn look_inside(&mut self, mut item: Item, place: &Place) {
        let configuration = &mut self.index.configuration;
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
        let Some(declared) = self.index.add_module(place.module, item, &place.conditions) else {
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
        let path = path.and_then(|path| self.text_of(&path.meta.require_name_value().ok()?.value));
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
            (None, Some(path)) => _ = self.file(&path, module, None, start()),
            (None, None) => {
                let beside = place.module_folder.join(format!("{name}.rs"));
                if !self.file(&beside, module, Some(&name), start()) {
                    self.file(&folder.join("mod.rs"), module, None, start());
                }
            }
        }
    }

    /// Says whether the macro is an `include!` whose path is known.
    fn include(&mut self, item: &syn::ItemMacro, place: &Place) -> bool {
        let call = macro_call(&item.mac).filter(|(name, _)| *name == "include");
        let Some(path) = call.and_then(|(_, arguments)| self.text_of(arguments.first()?)) else {
            return false;
        };
        let mut conditions = place.conditions.clone();
        if self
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

    /// The value of a string literal, or of `concat!` and `env!` over them.
    fn text_of(&mut self, expr: &Expr) -> Option<String> {
        match expr {
            Expr::Lit(syn::ExprLit {
                lit: Lit::Str(text),
                ..
            }) => Some(text.value()),
            Expr::Macro(call) => match macro_call(&call.mac)? {
                (name, parts) if name == "concat" => {
                    parts.iter().map(|part| self.text_of(part)).collect()
                }
                (name, parts) if name == "env" => {
                    let name = self.text_of(parts.first()?)?;
                    self.tree.variable(&name)
                }
                _ => None,
            },
            _ => None,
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
            self.1.module = self.0.index.add_block(outer, None);
        }
        syn::visit::visit_block(self, block);
        self.1.module = outer;
    }

    fn visit_item(&mut self, item: &Item) {
        self.0.item(item, &self.1);
    }
}

fn macro_call(call: &syn::Macro) -> Option<(&syn::Ident, Punctuated<Expr, Token![,]>)> {
    let arguments = call.parse_body_with(Punctuated::parse_terminated).ok()?;
    Some((&call.path.segments.last()?.ident, arguments))
}
