//! The crates of an index, and the names by which they know each other.
//!
//! Besides the crate that is being compiled, an index may hold its package's library, and the
//! libraries that the package depends on. rustc has compiled those already, with the checks of their
//! [survey](crate::survey).

use super::{Index, ItemId, Module, ModuleId};
use crate::ast::{Site, Word};
use halide_ir::{Map, Set};
use halide_manifest::diagnostic::Span;

#[derive(Clone, Debug, Default)]
pub struct CrateOptions {
    /// Its package's name and version, as for [`extern_stage_symbol`](crate::extern_stage_symbol).
    pub package: String,
    /// The name by which it knows `halide-rt`, if that is not its own.
    pub runtime_crate: Option<String>,
    pub edition: Edition,
    /// For a crate of another package: the helpers in which rustc has not confirmed the names.
    pub unconfirmed: Option<Vec<String>>,
}

/// As far as editions differ to a pipeline.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Edition {
    /// An import, and a path that starts with `::`, start at the crate's root.
    Of2015,
    /// `array.into_iter()` gives references, as it does in 2015.
    Of2018,
    #[default]
    Later,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Crates {
    /// `std`, `halide-rt` and the prelude, which every crate knows.
    pub built_in: Map<Word, ModuleId>,
    by_root: Map<ModuleId, Crate>,
    dependency_files: Set<u32>,
}

#[derive(Clone, Debug, Default)]
struct Crate {
    options: CrateOptions,
    /// The root of each crate that it can name, or why the index lacks that crate.
    names: Map<Word, Result<ModuleId, String>>,
}

impl Index {
    /// The root of another crate. [`Index::name_crate`] lets paths reach it.
    pub fn add_crate(&mut self, name: &str, options: CrateOptions) -> ModuleId {
        let root = self.push_module(Module {
            name: Some(name.into()),
            ..Module::default()
        });
        self.describe_crate(root, options);
        root
    }

    pub(super) fn describe_crate(&mut self, root: ModuleId, options: CrateOptions) {
        let runtime = |name: &String| {
            let runtime = self.crates.built_in[crate::library::RUNTIME];
            (name[..].into(), Ok(runtime))
        };
        let names = options.runtime_crate.iter().map(runtime).collect();
        self.crates.by_root.insert(root, Crate { options, names });
    }

    /// Gives the crate of `viewer` a name for another. The error says why that one cannot be read.
    pub fn name_crate(&mut self, viewer: ModuleId, name: &str, root: Result<ModuleId, String>) {
        let own = self.crates.by_root.entry(self.root_of(viewer)).or_default();
        own.names.insert(name.into(), root);
    }

    /// Adds a crate of the library, under each of its names.
    pub(crate) fn add_built_in(&mut self, names: &[&str]) -> ModuleId {
        let root = self.add_crate(names[0], CrateOptions::default());
        let named = names.iter().map(|&name| (name.into(), root));
        self.crates.built_in.extend(named);
        root
    }

    fn crate_of(&self, scope: ModuleId) -> &Crate {
        &self.crates.by_root[&self.root_of(scope)]
    }

    /// The root of the crate that code in `viewer` calls `name`.
    pub(super) fn crate_named(&self, viewer: ModuleId, name: &str) -> Option<ModuleId> {
        match self.crate_of(viewer).names.get(name) {
            Some(found) => found.as_ref().ok().copied(),
            None => self.crates.built_in.get(name).copied(),
        }
    }

    /// The other crates that code in `viewer` can name, in the order of their names.
    pub(super) fn crates_in_view(&self, viewer: ModuleId) -> Vec<(&Word, ModuleId)> {
        let names = self.crate_of(viewer).names.iter();
        let mut found = Vec::from_iter(names.filter_map(|(name, root)| {
            let root = *root.as_ref().ok()?;
            (!self.is_library_module(root) && root != self.root_of(viewer)).then_some((name, root))
        }));
        found.sort_by_key(|(name, _)| *name);
        found
    }

    /// Why the crate that code in `viewer` calls `name` is missing, if there is a special reason.
    pub(crate) fn why_unread(&self, viewer: ModuleId, name: &str) -> Option<&str> {
        let found = self.crate_of(viewer).names.get(name)?;
        found.as_ref().err().map(String::as_str)
    }

    /// Whether the first name of a path that leaves the index is that of a crate which it lacks.
    pub(crate) fn is_elsewhere(&self, viewer: ModuleId, first: &Word) -> bool {
        let is_own_module = |(place, module): (usize, &Module)| {
            module.name.as_ref() == Some(first)
                && module.parent.is_some()
                && (self.is_library_module(ModuleId(place))
                    || self.is_same_crate(ModuleId(place), viewer))
        };
        !matches!(&**first, "self" | "super" | "crate" | "Self")
            && self.crate_named(viewer, first).is_none()
            && !self.modules.iter().enumerate().any(is_own_module)
    }

    pub(crate) fn is_same_crate(&self, first: ModuleId, second: ModuleId) -> bool {
        self.root_of(first) == self.root_of(second)
    }

    pub(crate) fn package_of(&self, scope: ModuleId) -> &str {
        &self.crate_of(scope).options.package
    }

    pub(crate) fn edition_of(&self, scope: ModuleId) -> Edition {
        self.crate_of(scope).options.edition
    }

    pub(crate) fn is_in_dependency(&self, scope: ModuleId) -> bool {
        self.crate_of(scope).options.unconfirmed.is_some()
    }

    /// Whether a macro has rustc confirm the names in this marked function.
    pub(super) fn has_own_checks(&self, scope: ModuleId, function: &str) -> bool {
        let mut unconfirmed = self.crate_of(scope).options.unconfirmed.iter().flatten();
        !unconfirmed.any(|name| name == function)
    }

    /// Whether rustc confirmed the names at a site when it compiled another package.
    pub(crate) fn is_confirmed_elsewhere(&self, site: Site) -> bool {
        site.owner.is_some_and(|owner| self.is_of_dependency(owner))
    }

    pub(crate) fn is_of_dependency(&self, span: Span) -> bool {
        self.crates.dependency_files.contains(&span.file)
    }

    pub(super) fn note_file(&mut self, scope: ModuleId, file: u32) {
        if self.is_in_dependency(scope) {
            self.crates.dependency_files.insert(file);
        }
    }

    /// Whether an item is there whatever the `cfg`s that were guessed turn out to be.
    pub(crate) fn is_certain(&self, item: ItemId) -> bool {
        let declared = self.declared(item);
        let of_modules = self.ancestors(declared.scope).filter_map(|scope| {
            let module = &self.modules[scope.0];
            self.modules[module.parent?.0]
                .conditions
                .get(module.name.as_ref()?)
        });
        let of_block = (declared.membership).map(|it| &self.declared(it.parent).conditions);
        let of_name = self.modules[declared.scope.0]
            .conditions
            .get(&declared.name);
        let lists = of_modules.chain(of_block).chain(of_name);
        let mut conditions = lists.chain([&declared.conditions]).flatten();
        !self.is_block(declared.scope) && !conditions.any(|it| it.truth.is_guess())
    }
}
