//! The items of a crate, and what paths mean.

use super::ast::{Foreign, Function, Generic, Node, NodeId, Path, Record, Type, Word};
use super::read::Reader;
use super::source_key::{ItemSource, Paths, fingerprint};
use halide_ir::{Map, Set};
use halide_manifest::ItemTokens;
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::kernel::Kernel;
use halide_manifest::signature::{ParameterKind, Signature, attribute_arguments, find_attribute};
use halide_manifest::span::{convert, span_of};
use quote::quote;
use std::sync::Arc;

/// The items that pipelines can name. It holds no tokens, and so can cross threads.
#[derive(Clone, Debug)]
pub struct Index {
    modules: Vec<Module>,
    crates: Map<Word, ModuleId>,
    items: Vec<Arc<Item>>,
    pub(super) next_node: NodeId,
    /// Its name and version, which keep the symbols of two packages apart.
    pub(super) package: String,
    /// Of the items that pipelines can use.
    pub(super) sources: Option<Map<ItemId, ItemSource>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ModuleId(pub(super) usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PipelineId(pub(super) ItemId);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct ItemId(usize);

/// An item that cannot be read is an error only once it is used.
#[derive(Debug)]
pub(super) enum Item {
    Constant(Result<(Type, Node)>),
    Alias(Result<(Vec<Generic>, Type)>),
    /// With the types of its fields, if a pipeline can use it.
    Struct(Option<(&'static Record, Vec<Type>)>),
    /// A `#[helper]`, a `#[kernel]` or a `const fn`.
    Helper(Result<Function>),
    Pipeline(Result<PipelineItem>),
    Foreign(Foreign),
    /// Something that a pipeline cannot use, and why.
    Unusable(String),
}

#[derive(Debug)]
pub(super) struct PipelineItem {
    pub function: Function,
    pub fast_math: bool,
    pub instances: Vec<Vec<Type>>,
    /// For each parameter, the stage and the dimension of its `#[extent_of]`.
    pub extents_of: Vec<Option<(String, usize, Span)>>,
    /// If it is the launch of a kernel.
    pub kernel: Option<KernelItem>,
}

#[derive(Debug)]
pub(super) struct KernelItem {
    pub ordinal: u32,
    pub signature: u32,
    /// For each parameter of the launch.
    pub is_uniform: Vec<bool>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Definition {
    Module(ModuleId),
    Item(ItemId),
    /// A path that leaves what the index holds, such as one into `std`.
    Outside(Vec<Word>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Namespace {
    Types,
    Values,
}

#[derive(Clone, Debug, Default)]
struct Module {
    parent: Option<ModuleId>,
    /// A block sees its parent's names.
    is_block: bool,
    /// With whether each is visible outside the module.
    defined: Map<(Word, Namespace), (Definition, bool)>,
    imports: Vec<Import>,
    kernels: u32,
}

#[derive(Clone, Debug)]
struct Import {
    /// `None` for a glob.
    name: Option<Word>,
    path: Vec<Word>,
    public: bool,
}

impl Default for Index {
    fn default() -> Index {
        Index::new("", false)
    }
}

impl Index {
    pub const ROOT: ModuleId = ModuleId(0);

    /// `package` is as for [`extern_stage_symbol`](super::extern_stage_symbol). Keeping sources takes
    /// time, and only [`Index::source_key`] needs them.
    pub fn new(package: &str, keeps_sources: bool) -> Index {
        Index {
            modules: vec![Module::default()],
            crates: Map::default(),
            items: Vec::new(),
            next_node: 0,
            package: package.to_owned(),
            sources: keeps_sources.then(Map::default),
        }
    }

    /// The root of another crate, whose items paths reach through its name.
    pub fn add_crate(&mut self, name: &str) -> ModuleId {
        let root = self.push_module(None, false);
        self.crates.insert(name.into(), root);
        root
    }

    pub fn add_module(&mut self, parent: ModuleId, name: &str) -> ModuleId {
        let module = self.push_module(Some(parent), false);
        let key = (name.trim_start_matches("r#").into(), Namespace::Types);
        self.modules[parent.0]
            .defined
            .insert(key, (Definition::Module(module), true));
        module
    }

    /// A scope for the items inside a function's body.
    pub fn add_block(&mut self, parent: ModuleId) -> ModuleId {
        self.push_module(Some(parent), true)
    }

    /// Records a `use`, `const`, `static`, `type`, `struct`, `fn` or `extern` item, and ignores any other.
    pub fn add_item(
        &mut self,
        module: ModuleId,
        file: u32,
        item: &syn::Item,
    ) -> Option<PipelineId> {
        let mut reader = Reader::new(self, module, file);
        let (name, visibility, read) = match item {
            syn::Item::Use(item) => {
                self.import(module, &item.tree, Vec::new(), is_public(&item.vis));
                return None;
            }
            syn::Item::Const(item) => (
                &item.ident,
                &item.vis,
                Item::Constant(reader.constant(&item.ty, &item.expr)),
            ),
            syn::Item::Static(item) => {
                let read = match item.mutability {
                    syn::StaticMutability::None => {
                        Item::Constant(reader.constant(&item.ty, &item.expr))
                    }
                    _ => Item::Unusable("can change: pass its value as an argument".into()),
                };
                (&item.ident, &item.vis, read)
            }
            syn::Item::Type(item) => (&item.ident, &item.vis, Item::Alias(reader.alias(item))),
            syn::Item::Struct(item) => (&item.ident, &item.vis, Item::Struct(reader.record(item))),
            syn::Item::Fn(function) if find_attribute(&function.attrs, "kernel").is_some() => {
                return Some(self.add_kernel(module, file, function));
            }
            syn::Item::Fn(item) => (
                &item.sig.ident,
                &item.vis,
                function_item(&mut reader, file, item),
            ),
            syn::Item::ForeignMod(block) => {
                for item in &block.items {
                    let mut reader = Reader::new(self, module, file);
                    let Some((function, foreign)) = reader.declared_function(&block.abi, item)
                    else {
                        continue;
                    };
                    let (sig, read, paths) = (&function.sig, Item::Foreign(foreign), reader.paths);
                    self.keep_source(&read, paths, || ItemTokens::of(quote!(#sig)).fingerprint);
                    self.define(module, &sig.ident, &function.vis, read);
                }
                return None;
            }
            _ => return None,
        };
        let paths = reader.paths;
        self.keep_source(&read, paths, || fingerprint(item));
        self.define(module, name, visibility, read)
    }

    /// A kernel's name stands for a helper. Its launch is a pipeline that no path leads to.
    fn add_kernel(&mut self, module: ModuleId, file: u32, function: &syn::ItemFn) -> PipelineId {
        let options = find_attribute(&function.attrs, "kernel").map(attribute_arguments);
        let kernel = Kernel::parse(file, options.unwrap_or_default(), function);
        let mut reader = Reader::new(self, module, file);
        let element = reader.function(function, false);
        let paths = std::mem::take(&mut reader.paths);
        let helper = match &kernel {
            Ok(kernel) if kernel.is_reduction() => Item::Unusable(
                "is a reduction kernel, which only Rust can launch: write a fold".into(),
            ),
            _ => Item::Helper(element),
        };
        let ordinal = reader.index.modules[module.0].kernels;
        let launch = Item::Pipeline(kernel.and_then(|kernel| {
            let (signature, launch) = kernel.launch(file, function)?;
            let launch = pipeline_item(&mut reader, file, &signature, &launch)?;
            let is_uniform = kernel
                .launch_parameters()
                .map(|parameter| parameter.is_uniform());
            let kernel = Some(KernelItem {
                ordinal,
                signature: kernel.signature_bits(),
                is_uniform: is_uniform.collect(),
            });
            Ok(PipelineItem { kernel, ..launch })
        }));
        self.modules[module.0].kernels += 1;
        let tokens = || fingerprint(&syn::Item::Fn(function.clone()));
        self.keep_source(&helper, paths.clone(), tokens);
        self.define(module, &function.sig.ident, &function.vis, helper);
        self.keep_source(&launch, paths, tokens);
        self.items.push(Arc::new(launch));
        PipelineId(ItemId(self.items.len() - 1))
    }

    /// For the item that is defined next.
    fn keep_source(&mut self, item: &Item, paths: Paths, tokens: impl FnOnce() -> String) {
        let Some(sources) = &mut self.sources else {
            return;
        };
        let fingerprint = match item {
            Item::Unusable(_) => return,
            Item::Foreign(foreign) => tokens() + &foreign.symbol,
            _ => tokens(),
        };
        sources.insert(ItemId(self.items.len()), ItemSource { fingerprint, paths });
    }

    pub(super) fn scope_count(&self) -> usize {
        self.modules.len()
    }

    fn define(
        &mut self,
        module: ModuleId,
        name: &syn::Ident,
        visibility: &syn::Visibility,
        read: Item,
    ) -> Option<PipelineId> {
        let id = ItemId(self.items.len());
        let pipeline = matches!(read, Item::Pipeline(_)).then_some(PipelineId(id));
        let namespace = match read {
            Item::Alias(_) | Item::Struct(_) => Namespace::Types,
            _ => Namespace::Values,
        };
        self.items.push(Arc::new(read));
        let definition = (Definition::Item(id), is_public(visibility));
        self.modules[module.0]
            .defined
            .insert((word(name), namespace), definition);
        pipeline
    }

    /// Records items and their inline modules, and returns the pipelines among them.
    pub fn add_items(
        &mut self,
        module: ModuleId,
        file: u32,
        items: &[syn::Item],
    ) -> Vec<PipelineId> {
        let mut pipelines = Vec::new();
        for item in items {
            if let syn::Item::Mod(syn::ItemMod {
                ident,
                content: Some((_, items)),
                ..
            }) = item
            {
                let inner = self.add_module(module, &word(ident));
                pipelines.extend(self.add_items(inner, file, items));
            } else {
                pipelines.extend(self.add_item(module, file, item));
            }
        }
        pipelines
    }

    pub(super) fn item(&self, id: ItemId) -> &Item {
        &self.items[id.0]
    }

    /// `known` tells which outside paths exist, since a glob of an outside module lists nothing.
    pub(super) fn resolve(
        &self,
        path: &Path,
        namespace: Namespace,
        known: &dyn Fn(&[Word]) -> bool,
    ) -> Definition {
        let mut search = Search {
            index: self,
            known,
            seen: Set::default(),
        };
        let found = search.path(path.scope, &path.names, namespace);
        found.unwrap_or_else(|| Definition::Outside(path.names.clone()))
    }

    fn push_module(&mut self, parent: Option<ModuleId>, is_block: bool) -> ModuleId {
        self.modules.push(Module {
            parent,
            is_block,
            ..Module::default()
        });
        ModuleId(self.modules.len() - 1)
    }

    fn import(&mut self, module: ModuleId, tree: &syn::UseTree, mut path: Vec<Word>, public: bool) {
        let (last, rename) = match tree {
            syn::UseTree::Path(step) => {
                path.push(word(&step.ident));
                return self.import(module, &step.tree, path, public);
            }
            syn::UseTree::Group(group) => {
                return group
                    .items
                    .iter()
                    .for_each(|tree| self.import(module, tree, path.clone(), public));
            }
            syn::UseTree::Glob(_) => {
                return self.modules[module.0].imports.push(Import {
                    name: None,
                    path,
                    public,
                });
            }
            syn::UseTree::Name(name) => (&name.ident, None),
            syn::UseTree::Rename(name) => (&name.ident, Some(word(&name.rename))),
        };
        if last != "self" || path.is_empty() {
            path.push(word(last));
        }
        let name = rename.or(path.last().cloned());
        self.modules[module.0]
            .imports
            .push(Import { name, path, public });
    }

    /// A scope and those around it, innermost first.
    fn ancestors(&self, scope: ModuleId) -> impl Iterator<Item = ModuleId> {
        std::iter::successors(Some(scope), |scope| self.modules[scope.0].parent)
    }

    fn enclosing_module(&self, scope: ModuleId) -> Option<ModuleId> {
        self.ancestors(scope)
            .find(|scope| !self.modules[scope.0].is_block)
    }
}

fn function_item(reader: &mut Reader, file: u32, item: &syn::ItemFn) -> Item {
    if let Some(attribute) = find_attribute(&item.attrs, "pipeline") {
        let signature = Signature::parse(file, attribute_arguments(attribute), item);
        Item::Pipeline(
            signature.and_then(|signature| pipeline_item(reader, file, &signature, item)),
        )
    } else if find_attribute(&item.attrs, "helper").is_some() || item.sig.constness.is_some() {
        Item::Helper(reader.function(item, false))
    } else if let Some(foreign) = reader.exported_function(item) {
        Item::Foreign(foreign)
    } else if item.sig.abi.is_some() {
        Item::Unusable("has no symbol that a pipeline can call: make it `extern \"C\"` and `#[unsafe(no_mangle)]`".into())
    } else {
        Item::Unusable(
            "is an ordinary function: mark it `#[helper]` to call it from a pipeline".into(),
        )
    }
}

fn pipeline_item(
    reader: &mut Reader,
    file: u32,
    signature: &Signature,
    item: &syn::ItemFn,
) -> Result<PipelineItem> {
    let mut instances = Vec::new();
    for arguments in &signature.instances {
        instances.push(
            arguments
                .iter()
                .map(|argument| reader.generic_argument(argument))
                .collect::<Result<_>>()?,
        );
    }
    let extents_of = signature
        .parameters
        .iter()
        .map(|parameter| match &parameter.kind {
            ParameterKind::ExtentOf(stage, dimension) => {
                Some((word(stage).to_string(), *dimension, span_of(file, stage)))
            }
            _ => None,
        });
    let mut function = reader.function(item, true)?;
    function.span = convert(file, signature.name.span());
    Ok(PipelineItem {
        function,
        fast_math: signature.fast_math,
        instances,
        extents_of: extents_of.collect(),
        kernel: None,
    })
}

pub(super) fn word(ident: &syn::Ident) -> Word {
    ident.to_string().trim_start_matches("r#").into()
}

fn is_public(visibility: &syn::Visibility) -> bool {
    !matches!(visibility, syn::Visibility::Inherited)
}

struct Search<'a> {
    index: &'a Index,
    known: &'a dyn Fn(&[Word]) -> bool,
    /// The imports being followed, and those that led nowhere, by module, place and name.
    seen: Set<(ModuleId, usize, Word, Namespace)>,
}

impl Search<'_> {
    fn path(
        &mut self,
        scope: ModuleId,
        names: &[Word],
        namespace: Namespace,
    ) -> Option<Definition> {
        let index = self.index;
        let (last, before) = names.split_last()?;
        let module = match before {
            [] => None,
            _ => match self.path(scope, before, Namespace::Types)? {
                Definition::Module(module) => Some(module),
                Definition::Outside(path) => {
                    return Some(Definition::Outside(
                        [&path[..], std::slice::from_ref(last)].concat(),
                    ));
                }
                Definition::Item(_) => return None,
            },
        };
        let found = match (&**last, module) {
            ("crate", None) => index.ancestors(scope).last(),
            ("self", None) => index.enclosing_module(scope),
            ("super", _) => {
                let inner = index.enclosing_module(module.unwrap_or(scope))?;
                index.enclosing_module(index.modules[inner.0].parent?)
            }
            (_, Some(module)) => return self.member(module, last, namespace, scope),
            (_, None) => return Some(self.in_scope(scope, last, namespace)),
        };
        found.map(Definition::Module)
    }

    fn in_scope(&mut self, scope: ModuleId, name: &Word, namespace: Namespace) -> Definition {
        for around in self.index.ancestors(scope) {
            if let Some(found) = self.member(around, name, namespace, scope) {
                return found;
            }
            if !self.index.modules[around.0].is_block {
                break;
            }
        }
        match self.index.crates.get(name) {
            Some(&root) if namespace == Namespace::Types => Definition::Module(root),
            _ => Definition::Outside(vec![name.clone()]),
        }
    }

    fn member(
        &mut self,
        id: ModuleId,
        name: &Word,
        namespace: Namespace,
        viewer: ModuleId,
    ) -> Option<Definition> {
        let module = &self.index.modules[id.0];
        let inside = self.index.ancestors(viewer).any(|around| around == id);
        if let Some((definition, public)) = module.defined.get(&(name.clone(), namespace)) {
            return (*public || inside).then(|| definition.clone());
        }
        for wanted in [Some(name), None] {
            for (place, import) in module.imports.iter().enumerate() {
                let key = || (id, place, name.clone(), namespace);
                if import.name.as_ref() == wanted
                    && (import.public || inside)
                    && self.seen.insert(key())
                {
                    let found = self.follow(id, import, name, namespace);
                    if found.is_some() {
                        self.seen.remove(&key());
                        return found;
                    }
                }
            }
        }
        None
    }

    fn follow(
        &mut self,
        id: ModuleId,
        import: &Import,
        name: &Word,
        namespace: Namespace,
    ) -> Option<Definition> {
        if import.name.is_some() {
            return self.path(id, &import.path, namespace);
        }
        match self.path(id, &import.path, Namespace::Types)? {
            Definition::Module(module) => self.member(module, name, namespace, id),
            Definition::Outside(mut path) => {
                path.push(name.clone());
                (self.known)(&path).then_some(Definition::Outside(path))
            }
            Definition::Item(_) => None,
        }
    }
}
