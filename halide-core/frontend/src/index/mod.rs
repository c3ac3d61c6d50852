//! The items of a crate, and what paths mean.
//!
//! `declare` fills an index from the parser's items, and `resolve` looks paths up in it. Every index
//! starts as a copy of the one that holds the [library](crate::library).

mod crates;
mod declare;
mod exports;
mod macros;
mod naming;
mod resolve;
mod source_key;

pub use crates::{CrateOptions, Edition};
pub use declare::{DeclaredModule, Marked};
pub(crate) use resolve::{Resolution, escaped};
pub(crate) use source_key::Paths;

use crate::ast::{
    Foreign, Function, Generics, Impl, Membership, Node, NodeId, Record, Trait, Type, Word,
};
use crate::cfg::{Condition, Configuration};
use halide_ir::Map;
use halide_manifest::diagnostic::{Result, Span};
use macros::MacroText;
use source_key::ItemSource;
use std::sync::Arc;

/// The items that pipelines can name. It holds no tokens, and so can cross threads.
#[derive(Clone, Debug)]
pub struct Index {
    /// That of the crate whose items are being added.
    pub configuration: Configuration,
    /// How messages at run time name each file, by its number.
    pub file_names: Map<u32, String>,
    options: Options,
    modules: Vec<Module>,
    crates: crates::Crates,
    /// How the package names what other crates offer.
    public_paths: Map<Definition, String>,
    items: Vec<Arc<Declared>>,
    /// The members of every `trait`, and of every `impl` that is of no trait, by name.
    associated: Map<Word, Vec<ItemId>>,
    /// The members of each `trait` and `impl`.
    members: Map<(ItemId, Word, Namespace), ItemId>,
    /// The `cfg`s of the members of each, be they kept or not.
    member_conditions: Map<(ItemId, Word), Vec<Condition>>,
    /// A macro that stands among the members of one.
    member_macros: Map<ItemId, Word>,
    trait_impls: Vec<ItemId>,
    macro_rules: Map<Word, Vec<MacroText>>,
    /// The library's types and traits.
    library: Map<Word, ItemId>,
    /// How many of the items, and of the modules, are the library's.
    library_size: (usize, usize),
    pub(crate) next_node: NodeId,
    /// Of the items that pipelines can use, if the options ask for them.
    sources: Map<ItemId, ItemSource>,
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Of the crate that is being compiled.
    pub root: CrateOptions,
    /// Keeping sources takes time, and only [`Index::source_key`] needs them.
    pub keeps_sources: bool,
    pub ignores_fast_math: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ModuleId(usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PipelineId(pub(crate) ItemId);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ItemId(usize);

#[derive(Debug)]
pub(crate) struct Declared {
    pub name: Word,
    pub scope: ModuleId,
    /// The module outside which it is hidden.
    pub private_to: Option<ModuleId>,
    pub membership: Option<Membership>,
    /// The `cfg`s on it and inside it.
    pub conditions: Vec<Condition>,
    /// It has one of our attributes, whose macro rustc will run.
    pub is_marked: bool,
    pub item: Item,
}

/// An item that cannot be read is an error only once it is used.
#[derive(Debug)]
pub(crate) enum Item {
    /// A trait's may have no value.
    Constant(Result<(Type, Option<Node>)>),
    /// A trait's has no type.
    Alias(Result<(Generics, Option<Type>)>),
    Record(Result<Record>),
    /// A `#[helper]`, a `#[kernel]`, a `const fn`, or a method.
    Function(Result<Function>),
    Trait(Result<Trait>),
    Impl(Result<Impl>),
    Pipeline(Result<PipelineItem>),
    Foreign(Foreign),
    /// A type or a function of the library that is known by its name alone.
    Native,
    /// Something that a pipeline cannot use, and why.
    Unusable(String),
}

#[derive(Debug)]
pub(crate) struct PipelineItem {
    pub function: Function,
    pub fast_math: bool,
    pub instances: Vec<Vec<Type>>,
    /// For each parameter.
    pub extents_of: Vec<Option<ExtentOf>>,
    /// If it is the launch of a kernel.
    pub kernel: Option<KernelItem>,
}

#[derive(Debug)]
pub(crate) struct ExtentOf {
    pub stage: String,
    pub dimension: usize,
    pub span: Span,
}

#[derive(Debug)]
pub(crate) struct KernelItem {
    pub ordinal: u32,
    pub signature: u32,
    /// For each parameter of the launch.
    pub is_uniform: Vec<bool>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Definition {
    Module(ModuleId),
    Item(ItemId),
    /// Of an enum, by its place.
    Variant(ItemId, usize),
    Primitive(Word),
    /// A constant of a module such as `std::i32` or `std::f32::consts`.
    Number(ModuleId, Word),
    /// A path that leaves what the index holds, such as one into another crate.
    Outside(Vec<Word>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Namespace {
    Types,
    Values,
    Macros,
}

/// A module, or a block that has items.
#[derive(Clone, Debug, Default)]
struct Module {
    parent: Option<ModuleId>,
    /// A block has none, and sees its parent's names.
    name: Option<Word>,
    private_to: Option<ModuleId>,
    /// The first token of a block's statements, before which a macro can put more.
    anchor: Option<Span>,
    defined: Map<(Word, Namespace), Visible>,
    imports: Vec<Import>,
    /// By name: the `cfg`s of the items and imports that have it, be they kept or not.
    conditions: Map<Word, Vec<Condition>>,
    /// The macros that are called where an item could stand, with their arguments.
    macro_calls: Vec<(Word, MacroText)>,
    kernels: u32,
}

#[derive(Clone, Debug)]
struct Visible {
    definition: Definition,
    private_to: Option<ModuleId>,
}

#[derive(Clone, Debug)]
struct Import {
    /// `None` for a glob.
    name: Option<Word>,
    is_global: bool,
    path: Vec<Word>,
    private_to: Option<ModuleId>,
    /// A glob's. Those of a name are the module's.
    conditions: Vec<Condition>,
}

impl Default for Index {
    fn default() -> Index {
        Index::new(Options::default(), Configuration::default())
    }
}

impl Index {
    /// The file and the line of some tokens.
    pub(crate) fn place_of(&self, span: Span) -> String {
        match self.file_names.get(&span.file) {
            Some(file) => format!("{file}:{}", span.start.line),
            None => format!("line {}", span.start.line),
        }
    }

    pub const ROOT: ModuleId = ModuleId(0);

    pub fn new(options: Options, configuration: Configuration) -> Index {
        let mut index = crate::library::index().clone();
        index.describe_crate(Index::ROOT, options.root.clone());
        Index {
            file_names: Map::default(),
            options,
            configuration,
            ..index
        }
    }

    /// An index of the crates that `fill` adds, which are then the library.
    pub(crate) fn of_library(fill: impl FnOnce(&mut Index)) -> Index {
        let mut index = Index {
            file_names: Map::default(),
            configuration: Configuration::default(),
            options: Options::default(),
            modules: vec![Module {
                name: Some("crate".into()),
                ..Module::default()
            }],
            crates: Default::default(),
            public_paths: Map::default(),
            items: Vec::new(),
            associated: Map::default(),
            members: Map::default(),
            member_conditions: Map::default(),
            member_macros: Map::default(),
            trait_impls: Vec::new(),
            macro_rules: Map::default(),
            library: Map::default(),
            library_size: (usize::MAX, usize::MAX),
            next_node: 0,
            sources: Map::default(),
        };
        fill(&mut index);
        for (place, declared) in index.items.iter().enumerate() {
            if let (Item::Alias(_) | Item::Record(_) | Item::Trait(_), None) =
                (&declared.item, declared.membership)
            {
                index.library.insert(declared.name.clone(), ItemId(place));
            }
        }
        index.library_size = (index.items.len(), index.modules.len());
        index
    }

    /// A scope for the items inside a function's body.
    pub fn add_block(&mut self, parent: ModuleId, anchor: Option<Span>) -> ModuleId {
        self.push_module(Module {
            parent: Some(parent),
            anchor,
            ..Module::default()
        })
    }

    fn push_module(&mut self, module: Module) -> ModuleId {
        self.modules.push(module);
        ModuleId(self.modules.len() - 1)
    }

    /// Every item that is not the library's.
    pub(crate) fn users_items(&self) -> impl Iterator<Item = ItemId> {
        (self.library_size.0..self.items.len()).map(ItemId)
    }

    /// The name of a function whose macro sees its tokens.
    pub(crate) fn owner_of(&self, item: ItemId) -> Option<Span> {
        match self.item(item) {
            _ if !self.declared(item).is_marked => None,
            Item::Function(Ok(function)) => Some(function.span),
            Item::Pipeline(Ok(pipeline)) => Some(pipeline.function.span),
            _ => None,
        }
    }

    pub(crate) fn declared(&self, id: ItemId) -> &Declared {
        &self.items[id.0]
    }

    pub(crate) fn item(&self, id: ItemId) -> &Item {
        &self.items[id.0].item
    }

    /// A type or a trait of the library.
    pub(crate) fn known(&self, name: &str) -> ItemId {
        self.library[name]
    }

    /// A type or an alias of the library, whatever its module.
    pub(crate) fn ours_by_name(&self, name: &str) -> Option<ItemId> {
        self.library.get(name).copied()
    }

    pub(crate) fn is_library(&self, id: ItemId) -> bool {
        id.0 < self.library_size.0
    }

    /// The name of an item of the library.
    pub(crate) fn library_name(&self, id: ItemId) -> Option<&str> {
        self.is_library(id).then(|| &*self.declared(id).name)
    }

    fn is_library_module(&self, id: ModuleId) -> bool {
        (1..self.library_size.1).contains(&id.0)
    }

    pub(crate) fn record(&self, id: ItemId) -> Option<&Record> {
        match self.item(id) {
            Item::Record(record) => record.as_ref().ok(),
            _ => None,
        }
    }

    /// The generic parameters that an item declares itself.
    pub(crate) fn generics(&self, id: ItemId) -> Result<Option<&Generics>> {
        Ok(Some(match self.item(id) {
            Item::Alias(alias) => &readable(alias)?.0,
            Item::Record(record) => &readable(record)?.generics,
            Item::Function(function) => &readable(function)?.generics,
            Item::Trait(declared) => &readable(declared)?.generics,
            Item::Impl(block) => &readable(block)?.generics,
            Item::Pipeline(pipeline) => &readable(pipeline)?.function.generics,
            Item::Constant(_) | Item::Foreign(_) | Item::Native | Item::Unusable(_) => {
                return Ok(None);
            }
        }))
    }

    /// The members of traits and of inherent `impl`s that have this name.
    pub(crate) fn associated(&self, name: &str) -> &[ItemId] {
        self.associated.get(name).map_or(&[], |found| found)
    }

    pub(crate) fn member(
        &self,
        parent: ItemId,
        name: &Word,
        namespace: Namespace,
    ) -> Option<ItemId> {
        self.members
            .get(&(parent, name.clone(), namespace))
            .copied()
    }

    pub(crate) fn member_conditions(&self, parent: ItemId, name: &Word) -> &[Condition] {
        let found = self.member_conditions.get(&(parent, name.clone()));
        found.map_or(&[], |conditions| conditions)
    }

    pub(crate) fn member_macro(&self, parent: ItemId) -> Option<&Word> {
        self.member_macros.get(&parent)
    }

    pub(crate) fn impls(&self) -> impl Iterator<Item = &Impl> {
        self.items
            .iter()
            .filter_map(|declared| match &declared.item {
                Item::Impl(block) => block.as_ref().ok(),
                _ => None,
            })
    }

    /// Every member of a `trait` or an `impl`.
    pub(crate) fn members_of(&self, parent: ItemId) -> impl Iterator<Item = ItemId> {
        let later = (parent.0 + 1..self.items.len()).map(ItemId);
        later.filter(move |&item| {
            self.declared(item)
                .membership
                .is_some_and(|it| it.parent == parent)
        })
    }

    /// The trait that an `impl` is of, if the index has it.
    pub(crate) fn trait_of(&self, block: ItemId) -> Option<ItemId> {
        let Item::Impl(Ok(Impl {
            of_trait: Some(path),
            ..
        })) = self.item(block)
        else {
            return None;
        };
        match self
            .resolve(path, path.names.len(), Namespace::Types)
            .definition
        {
            // The library has one trait for these and `Iterator`.
            _ if (path.names.last()).is_some_and(|name| {
                matches!(&**name, "DoubleEndedIterator" | "ExactSizeIterator")
            }) =>
            {
                None
            }
            Definition::Item(item) => Some(item),
            _ => None,
        }
    }

    pub(crate) fn trait_impls(&self) -> &[ItemId] {
        &self.trait_impls
    }

    pub(crate) fn module_name(&self, module: ModuleId) -> Option<&Word> {
        self.modules[module.0].name.as_ref()
    }

    pub(crate) fn anchor(&self, scope: ModuleId) -> Option<Span> {
        self.modules[scope.0].anchor
    }

    /// A scope and those around it, innermost first.
    pub(crate) fn ancestors(&self, scope: ModuleId) -> impl Iterator<Item = ModuleId> {
        std::iter::successors(Some(scope), |scope| self.modules[scope.0].parent)
    }

    fn is_block(&self, scope: ModuleId) -> bool {
        self.modules[scope.0].name.is_none()
    }

    fn enclosing_module(&self, scope: ModuleId) -> ModuleId {
        let mut modules = self.ancestors(scope).filter(|&scope| !self.is_block(scope));
        modules.next().unwrap_or(Index::ROOT)
    }

    fn root_of(&self, scope: ModuleId) -> ModuleId {
        self.ancestors(scope).last().unwrap_or(Index::ROOT)
    }

    /// Whether code in `viewer` may name what is private to a module.
    pub(crate) fn sees(&self, viewer: ModuleId, private_to: Option<ModuleId>) -> bool {
        private_to.is_none_or(|home| self.ancestors(viewer).any(|around| around == home))
    }
}

/// An item, or the reason why it could not be read.
pub(crate) fn readable<T>(read: &Result<T>) -> Result<&T> {
    read.as_ref().map_err(Clone::clone)
}

pub(crate) fn word(ident: &syn::Ident) -> Word {
    ident.to_string().trim_start_matches("r#").into()
}
