//! Adding the parser's items to an index.

use super::macros::MacroText;
use super::resolve::is_keyword;
use super::source_key::{ItemSource, fingerprint};
use super::{
    Declared, Definition, Edition, Import, Index, Item, ItemId, Module, ModuleId, Namespace, Paths,
    PipelineId, Visible, word,
};
use crate::ast::{Membership, Site, Style, Word};
use crate::cfg::{Condition, Truth};
use crate::read::{self, Reader};
use halide_manifest::configure::item_attributes;
use halide_manifest::span::convert;
use halide_manifest::{ItemTokens, compiled_attribute, find_attribute};
use proc_macro2::TokenTree;
use quote::quote;
use std::sync::Arc;

/// A function with one of our attributes, or a method of a block that has `#[helper]`.
pub struct Marked {
    /// Of a pipeline, or of a kernel's launch.
    pub pipeline: Option<PipelineId>,
    /// Of a helper, or of a kernel as a helper.
    pub function: ItemId,
    /// As its macro will get it.
    pub written: syn::ItemFn,
    /// With the `cfg`s inside it applied.
    pub configured: syn::ItemFn,
    pub answers: Vec<Condition>,
    /// It stands in an `impl` or a `trait`.
    pub is_member: bool,
    /// Otherwise a `#[cfg]` probably removes it.
    pub is_likely: bool,
}

pub struct DeclaredModule {
    pub id: ModuleId,
    /// With each `cfg_attr` expanded.
    pub attributes: Vec<syn::Attribute>,
    pub is_likely: bool,
}

/// Where an item stands.
#[derive(Clone)]
struct Position {
    site: Site,
    file: u32,
    /// The `cfg`s of the item itself.
    conditions: Vec<Condition>,
    membership: Option<Membership>,
}

impl Index {
    /// Records items and their inline modules, and returns the pipelines among them.
    pub fn add_items(
        &mut self,
        scope: ModuleId,
        file: u32,
        items: &[syn::Item],
    ) -> Vec<PipelineId> {
        let marked = items
            .iter()
            .flat_map(|item| self.add_item(scope, file, item, &[]));
        Vec::from_iter(marked.filter_map(|marked| marked.pipeline))
    }

    /// Records an item that stands under `conditions`, and returns the marked functions in it.
    pub fn add_item(
        &mut self,
        scope: ModuleId,
        file: u32,
        item: &syn::Item,
        conditions: &[Condition],
    ) -> Vec<Marked> {
        let mut marked = Vec::new();
        let site = Site { scope, owner: None };
        self.note_file(scope, file);
        self.declare(site, file, item, conditions, &mut marked);
        marked
    }

    /// `None` if the module is surely configured away.
    pub fn add_module(
        &mut self,
        parent: ModuleId,
        item: &syn::ItemMod,
        conditions: &[Condition],
    ) -> Option<DeclaredModule> {
        let (mut attributes, mut conditions) = (item.attrs.clone(), conditions.to_vec());
        let truth = self.configuration.keeps(&mut attributes, &mut conditions);
        let name = word(&item.ident);
        self.add_conditions(parent, &name, &conditions);
        if truth == Truth::False {
            return None;
        }
        let private_to = self.private_to(parent, &item.vis);
        let id = self.push_module(Module {
            parent: Some(parent),
            name: Some(name.clone()),
            // No path leads into an unlikely module, since a likely one may have the same name.
            private_to: match truth.holds() {
                true => private_to,
                false => Some(ModuleId(self.modules.len())),
            },
            ..Module::default()
        });
        if truth.holds() {
            self.define(
                parent,
                &name,
                Namespace::Types,
                Definition::Module(id),
                private_to,
            );
        }
        Some(DeclaredModule {
            id,
            attributes,
            is_likely: truth.holds(),
        })
    }

    pub(crate) fn declare(
        &mut self,
        site: Site,
        file: u32,
        item: &syn::Item,
        conditions: &[Condition],
        marked: &mut Vec<Marked>,
    ) {
        if let syn::Item::Mod(module) = item {
            let declared = self.add_module(site.scope, module, conditions);
            for (declared, (_, items)) in declared.iter().zip(&module.content) {
                let site = Site {
                    scope: declared.id,
                    ..site
                };
                items
                    .iter()
                    .for_each(|item| self.declare(site, file, item, &[], marked));
            }
            return;
        }
        let mut item = without_unread_body(item);
        let mut conditions = conditions.to_vec();
        let truth = item_attributes(&mut item).map_or(Truth::False, |attributes| {
            self.configuration.keeps(attributes, &mut conditions)
        });
        if let Some((name, _)) = name_of(&item) {
            self.add_conditions(site.scope, &word(name), &conditions);
        }
        let position = Position {
            site,
            file,
            conditions,
            membership: None,
        };
        match item {
            syn::Item::Use(item) => self.add_use(&position, &item, truth.holds()),
            // The guess may be wrong, and a pipeline whose macro runs needs its code.
            syn::Item::Fn(function)
                if truth != Truth::False && compiled_attribute(&function.attrs).is_some() =>
            {
                self.add_function(&position, function, truth.holds(), marked);
            }
            _ if !truth.holds() => {}
            syn::Item::Fn(function) => drop(self.add_function(&position, function, true, marked)),
            syn::Item::Impl(_) | syn::Item::Trait(_) => {
                self.add_block_item(&position, item, marked)
            }
            syn::Item::ForeignMod(block) => self.add_foreign_block(&position, block),
            syn::Item::Macro(call) => self.add_macro(site.scope, &call),
            syn::Item::ExternCrate(item) => self.add_extern_crate(site.scope, &item),
            item => drop(self.add_plain(&position, item, marked)),
        }
    }

    /// A `const`, `static`, `type`, `struct`, `enum` or `union`.
    fn add_plain(
        &mut self,
        position: &Position,
        mut item: syn::Item,
        marked: &mut Vec<Marked>,
    ) -> Option<ItemId> {
        let mut conditions = position.conditions.clone();
        (self.configuration).configure(&mut conditions, |configurer| configurer.item(&mut item));
        let (name, visibility) = name_of(&item)?;
        let mut reader = Reader::new(self, position.site, position.file, marked);
        let (read, paths) = (reader.plain_item(&item), reader.paths);
        let id = self.push_item(position, name, visibility, conditions, false, read);
        self.keep_source(id, paths, || fingerprint(&item));
        let namespaces: &[_] = match &item {
            syn::Item::Const(_) | syn::Item::Static(_) => &[Namespace::Values],
            syn::Item::Struct(record) if read::style_of(&record.fields) != Style::Named => {
                &[Namespace::Types, Namespace::Values]
            }
            _ => &[Namespace::Types],
        };
        namespaces
            .iter()
            .for_each(|&namespace| self.name_item(id, namespace));
        Some(id)
    }

    /// A kernel's name stands for a helper. Its launch is a pipeline that no path leads to.
    fn add_function(
        &mut self,
        position: &Position,
        written: syn::ItemFn,
        is_likely: bool,
        marked: &mut Vec<Marked>,
    ) -> ItemId {
        let (mut function, mut answers) = (written.clone(), Vec::new());
        self.configuration.configure(&mut answers, |configurer| {
            syn::visit_mut::visit_item_fn_mut(configurer, &mut function);
        });
        let configured = function.clone();
        if self.options.ignores_fast_math {
            function.attrs.iter_mut().for_each(remove_fast_math);
        }
        let has = |name| find_attribute(&function.attrs, name).is_some();
        let is_marked = has("pipeline") || has("kernel") || has("helper");
        let mut site = position.site;
        if is_marked {
            let name = &function.sig.ident;
            let has_checks = self.has_own_checks(site.scope, &word(name));
            site.owner = has_checks.then(|| convert(position.file, name.span()));
        }
        let ordinal = self.modules[site.scope.0].kernels;
        self.modules[site.scope.0].kernels += u32::from(has("kernel"));
        let is_of_trait = position.membership.is_some_and(|membership| {
            !matches!(self.item(membership.parent), Item::Impl(Ok(block)) if block.of_trait.is_none())
        });

        let mut reader = Reader::new(self, site, position.file, marked);
        let read = reader.function_item(&function, &written, is_of_trait);
        let paths = reader.paths.clone();
        // The launch has a copy of the body, whose inner helpers have been found already.
        let mut copies = Vec::new();
        let is_launched = has("kernel") && !self.is_in_dependency(site.scope);
        let mut reader = Reader::new(self, site, position.file, &mut copies);
        let launch = is_launched.then(|| Item::Pipeline(reader.launch(&function, ordinal)));

        // Where a macro runs, the `cfg`s of its own item hold.
        let own = position.conditions.iter().filter(|_| !has("pipeline"));
        let conditions = Vec::from_iter(own.chain(&answers).cloned());
        let (name, visibility) = (&function.sig.ident, &function.vis);
        let id = self.push_item(position, name, visibility, conditions, is_marked, read);
        if is_likely {
            self.name_item(id, Namespace::Values);
        }
        let launch = launch
            .map(|read| self.push_item(position, name, visibility, answers.clone(), true, read));
        for id in [id].into_iter().chain(launch) {
            self.keep_source(id, paths.clone(), || {
                fingerprint(&syn::Item::Fn(function.clone()))
            });
        }
        if is_marked {
            marked.push(Marked {
                pipeline: launch.or(has("pipeline").then_some(id)).map(PipelineId),
                function: id,
                written,
                configured,
                answers,
                is_member: position.membership.is_some(),
                is_likely,
            });
        }
        id
    }

    /// An `impl` or a `trait`. Each member is an item of its own.
    fn add_block_item(
        &mut self,
        position: &Position,
        mut item: syn::Item,
        marked: &mut Vec<Marked>,
    ) {
        let members = read::take_members(&mut item);
        let helper = item_attributes(&mut item)
            .and_then(|attributes| find_attribute(attributes, "helper").cloned());
        let mut conditions = position.conditions.clone();
        (self.configuration).configure(&mut conditions, |configurer| configurer.item(&mut item));
        let mut reader = Reader::new(self, position.site, position.file, marked);
        let (read, paths) = (reader.plain_item(&item), reader.paths);
        let is_trait_impl = matches!(&item, syn::Item::Impl(block) if block.trait_.is_some());
        let unnamed = (syn::parse_quote!(block), syn::Visibility::Inherited);
        let (name, visibility) = name_of(&item).unwrap_or((&unnamed.0, &unnamed.1));
        let parent = self.push_item(position, name, visibility, conditions, false, read);
        self.keep_source(parent, paths, || fingerprint(&item));
        match item {
            syn::Item::Trait(_) => self.name_item(parent, Namespace::Types),
            _ if is_trait_impl => self.trait_impls.push(parent),
            _ => {}
        }
        for mut member in members {
            let mut conditions = Vec::new();
            let truth = item_attributes(&mut member).map_or(Truth::False, |attributes| {
                self.configuration.keeps(attributes, &mut conditions)
            });
            if let Some((name, _)) = name_of(&member) {
                self.add_member_conditions(parent, &word(name), &conditions);
            }
            let position = Position {
                conditions,
                membership: Some(Membership {
                    parent,
                    receiver: read::receiver_of(&member),
                }),
                ..position.clone()
            };
            let id = match member {
                _ if !truth.holds() => None,
                syn::Item::Fn(mut function) => {
                    function.attrs.extend(helper.clone());
                    Some(self.add_function(&position, function, true, marked))
                }
                syn::Item::Macro(call) => {
                    self.add_member_macro(parent, &call);
                    None
                }
                member => self.add_plain(&position, member, marked),
            };
            if let Some(id) = id.filter(|_| !is_trait_impl) {
                let name = self.declared(id).name.clone();
                self.associated.entry(name).or_default().push(id);
            }
        }
    }

    /// A member that is configured away leaves a trait's default in its place.
    fn add_member_conditions(&mut self, parent: ItemId, name: &Word, conditions: &[Condition]) {
        if !conditions.is_empty() {
            let known = self.member_conditions.entry((parent, name.clone()));
            known.or_default().extend_from_slice(conditions);
        }
    }

    /// A macro may override a trait's defaults, so no use of its block can be trusted.
    fn add_member_macro(&mut self, parent: ItemId, call: &syn::ItemMacro) {
        let name = call.mac.path.segments.last().map(|last| word(&last.ident));
        self.member_macros.extend(name.map(|name| (parent, name)));
    }

    fn add_foreign_block(&mut self, position: &Position, block: syn::ItemForeignMod) {
        for item in block.items {
            let syn::ForeignItem::Fn(mut function) = item else {
                continue;
            };
            let mut conditions = position.conditions.clone();
            let truth = self
                .configuration
                .keeps(&mut function.attrs, &mut conditions);
            let (sig, visibility) = (&function.sig, &function.vis);
            self.add_conditions(position.site.scope, &word(&sig.ident), &conditions);
            if truth.holds() {
                let mut marked = Vec::new();
                let mut reader = Reader::new(self, position.site, position.file, &mut marked);
                let (read, paths) = (
                    reader.declared_function(&block.abi, &function),
                    reader.paths,
                );
                let id = self.push_item(position, &sig.ident, visibility, conditions, false, read);
                self.name_item(id, Namespace::Values);
                let sig = syn::Signature {
                    safety: match sig.safety {
                        syn::Safety::Safe(_) => syn::Safety::Default,
                        ref other => other.clone(),
                    },
                    ..sig.clone()
                };
                self.keep_source(id, paths, || ItemTokens::of(quote!(#sig)).fingerprint);
            }
        }
    }

    fn add_macro(&mut self, scope: ModuleId, item: &syn::ItemMacro) {
        let tokens = item.mac.tokens.clone();
        match (&item.ident, item.mac.path.segments.last()) {
            (Some(name), _) => {
                let is_hidden = self.is_in_dependency(scope)
                    && find_attribute(&item.attrs, "macro_export").is_none();
                let private_to = is_hidden.then(|| self.root_of(scope));
                let definitions = self.macro_rules.entry(word(name)).or_default();
                definitions.push(MacroText::of_rules(tokens, private_to));
            }
            (None, Some(called)) => {
                let call = (word(&called.ident), MacroText::of_call(tokens));
                self.modules[scope.0].macro_calls.push(call);
            }
            (None, None) => {}
        }
    }

    fn add_extern_crate(&mut self, scope: ModuleId, item: &syn::ItemExternCrate) {
        let name = item.rename.as_ref().map_or(&item.ident, |(_, name)| name);
        let root = match item.ident == "self" {
            true => Some(self.root_of(scope)),
            false => self.crate_named(scope, &word(&item.ident)),
        };
        // At the root it gives the crate another name in every module.
        if let Some(root) = root.filter(|_| self.modules[scope.0].parent.is_none()) {
            self.name_crate(scope, &word(name), Ok(root));
        }
        let import = Import {
            name: Some(word(name)),
            is_global: item.ident != "self",
            path: vec![match item.ident == "self" {
                true => "crate".into(),
                false => word(&item.ident),
            }],
            private_to: self.private_to(scope, &item.vis),
            conditions: Vec::new(),
        };
        self.modules[scope.0].imports.push(import);
    }

    fn add_use(&mut self, position: &Position, item: &syn::ItemUse, is_kept: bool) {
        let scope = position.site.scope;
        for (name, path) in read::imports(&item.tree) {
            if let Some(name) = &name {
                self.add_conditions(scope, name, &position.conditions);
            }
            if is_kept {
                let import = Import {
                    name,
                    is_global: item.leading_colon.is_some()
                        || self.edition_of(scope) == Edition::Of2015 && !is_keyword(&path[0]),
                    path,
                    private_to: self.private_to(scope, &item.vis),
                    conditions: position.conditions.clone(),
                };
                self.modules[scope.0].imports.push(import);
            }
        }
    }

    /// Declares a type or a function of the library that is known by its name alone.
    pub(crate) fn add_native(&mut self, scope: ModuleId, name: &str, namespace: Namespace) {
        self.items.push(Arc::new(Declared {
            name: name.into(),
            scope,
            private_to: None,
            membership: None,
            conditions: Vec::new(),
            is_marked: false,
            item: Item::Native,
        }));
        self.name_item(ItemId(self.items.len() - 1), namespace);
    }

    fn push_item(
        &mut self,
        position: &Position,
        name: &syn::Ident,
        visibility: &syn::Visibility,
        conditions: Vec<Condition>,
        is_marked: bool,
        item: Item,
    ) -> ItemId {
        let scope = position.site.scope;
        self.items.push(Arc::new(Declared {
            name: word(name),
            scope,
            private_to: self.private_to(scope, visibility),
            membership: position.membership,
            conditions,
            is_marked,
            item,
        }));
        ItemId(self.items.len() - 1)
    }

    /// Puts an item in its scope, or in its `trait` or `impl`.
    fn name_item(&mut self, id: ItemId, namespace: Namespace) {
        let declared = self.items[id.0].clone();
        match declared.membership {
            Some(Membership { parent, .. }) => {
                self.members
                    .insert((parent, declared.name.clone(), namespace), id);
            }
            None => {
                let (name, definition) = (&declared.name, Definition::Item(id));
                self.define(
                    declared.scope,
                    name,
                    namespace,
                    definition,
                    declared.private_to,
                );
            }
        }
    }

    fn define(
        &mut self,
        scope: ModuleId,
        name: &Word,
        namespace: Namespace,
        definition: Definition,
        private_to: Option<ModuleId>,
    ) {
        let visible = Visible {
            definition,
            private_to,
        };
        (self.modules[scope.0].defined).insert((name.clone(), namespace), visible);
    }

    fn add_conditions(&mut self, scope: ModuleId, name: &Word, conditions: &[Condition]) {
        if !conditions.is_empty() {
            let known = self.modules[scope.0].conditions.entry(name.clone());
            known.or_default().extend_from_slice(conditions);
        }
    }

    fn keep_source(&mut self, id: ItemId, paths: Paths, tokens: impl FnOnce() -> String) {
        let fingerprint = match self.item(id) {
            _ if !self.options.keeps_sources => return,
            Item::Unusable(_) => return,
            Item::Foreign(foreign) => tokens() + &foreign.symbol,
            _ => tokens(),
        };
        self.sources.insert(id, ItemSource { fingerprint, paths });
    }

    /// The module outside which an item of `scope` is hidden.
    pub(crate) fn private_to(
        &self,
        scope: ModuleId,
        visibility: &syn::Visibility,
    ) -> Option<ModuleId> {
        let own = self.enclosing_module(scope);
        let path = match visibility {
            syn::Visibility::Public(_) => return None,
            syn::Visibility::Inherited => return Some(own),
            syn::Visibility::Restricted(restricted) => &restricted.path,
        };
        // The path leads to an ancestor, and the scan has already entered all of those.
        let names = Vec::from_iter(path.segments.iter().map(|segment| word(&segment.ident)));
        match self.resolve_without_library(scope, &names, Namespace::Types) {
            Some(Definition::Module(module)) => Some(module),
            _ => Some(self.root_of(scope)),
        }
    }
}

/// A copy of an item, without the body if it is a function that no pipeline could call.
fn without_unread_body(item: &syn::Item) -> syn::Item {
    match item {
        syn::Item::Fn(function)
            if function.attrs.is_empty() && function.sig.constness.is_none() =>
        {
            syn::Item::Fn(syn::ItemFn {
                attrs: Vec::new(),
                vis: function.vis.clone(),
                modifiers: function.modifiers.clone(),
                sig: function.sig.clone(),
                block: Box::new(syn::Block {
                    brace_token: function.block.brace_token,
                    stmts: Vec::new(),
                }),
            })
        }
        item => item.clone(),
    }
}

fn name_of(item: &syn::Item) -> Option<(&syn::Ident, &syn::Visibility)> {
    Some(match item {
        syn::Item::Const(item) => (&item.ident, &item.vis),
        syn::Item::Enum(item) => (&item.ident, &item.vis),
        syn::Item::Fn(item) => (&item.sig.ident, &item.vis),
        syn::Item::Static(item) => (&item.ident, &item.vis),
        syn::Item::Struct(item) => (&item.ident, &item.vis),
        syn::Item::Trait(item) => (&item.ident, &item.vis),
        syn::Item::Type(item) => (&item.ident, &item.vis),
        syn::Item::Union(item) => (&item.ident, &item.vis),
        _ => return None,
    })
}

fn remove_fast_math(attribute: &mut syn::Attribute) {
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
