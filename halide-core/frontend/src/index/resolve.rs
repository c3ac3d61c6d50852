//! Looking paths up, by rustc's rules.
//!
//! A first name is sought in each block around it, then in the enclosing module, then among the
//! crates, in the prelude, and among the primitive types. Within one scope an item or a named import
//! wins over a glob. A glob of another crate lists nothing, so a search passes over it; the
//! [`Trail`] says so, and the expansion has rustc confirm the answer.

use super::macros::Suspicion;
use super::{Definition, Edition, Import, Index, Item, ItemId, ModuleId, Namespace, Visible};
use crate::ast::{Path, Word};
use crate::cfg::Condition;
use crate::library;
use halide_ir::Set;

/// What the start of a path names. Any names after `length` are members of a type or a trait.
pub(crate) struct Resolution {
    pub definition: Definition,
    pub length: usize,
    pub trail: Trail,
}

/// What an answer rests on.
#[derive(Default)]
pub(crate) struct Trail {
    pub conditions: Vec<Condition>,
    /// A name that was not found in a scope where a macro's tokens declare it, and that macro.
    pub declared_by_macro: Option<(Word, Word)>,
    /// The same, where the macro is only given the name.
    pub given_to_macro: Option<(Word, Word)>,
    /// It passed over a macro, or over a glob of another crate.
    pub is_open: bool,
    /// A name that was found, but is hidden from where it is written.
    pub private: Option<Word>,
    /// The crate of each glob that was passed over, and the module that has the glob.
    pub unread_globs: Vec<(Word, ModuleId)>,
}

impl Index {
    /// Resolves at most `length` names. The last of all is sought in `namespace`.
    pub(crate) fn resolve(&self, path: &Path, length: usize, namespace: Namespace) -> Resolution {
        let mut search = Search::new(self, true);
        let (scope, names) = (path.site.scope, &path.names[..length]);
        let (definition, length) = search
            .prefix(scope, path.is_global, names, namespace)
            .unwrap_or_else(|| (Definition::Outside(names.to_vec()), length));
        Resolution {
            definition,
            length,
            trail: search.trail,
        }
    }

    /// What a whole path means if the library is taken to be outside, as source keys take it.
    pub(super) fn resolve_without_library(
        &self,
        scope: ModuleId,
        names: &[Word],
        namespace: Namespace,
    ) -> Option<Definition> {
        Search::new(self, false).whole(scope, false, names, namespace)
    }

    /// A path by which `viewer` goes through the same lookups as the first `length` names of `path`
    /// do where they are written, if it can.
    pub(crate) fn retrace(
        &self,
        path: &Path,
        length: usize,
        namespace: Namespace,
        viewer: ModuleId,
    ) -> Option<String> {
        let (mut search, scope) = (Search::new(self, true), path.site.scope);
        let names = &path.names[..length];
        let namespace_at = |place| {
            if place + 1 == length {
                namespace
            } else {
                Namespace::Types
            }
        };
        let keywords = names.iter().take_while(|name| is_keyword(name)).count();
        let mut has_first = |&around: &ModuleId| {
            let found = search.member(around, &names[0], namespace_at(0), scope);
            found.is_some()
        };
        let start = match (keywords, self.lexical_scopes(scope).find(&mut has_first)) {
            _ if path.is_global => return None,
            (0, Some(home)) => home,
            // It comes from the prelude, which only the same module sees in the same way.
            (0, None) => {
                let is_alike = self.enclosing_module(viewer) == self.enclosing_module(scope)
                    && !self.lexical_scopes(viewer).any(|around| has_first(&around));
                return is_alike.then(|| escaped(names));
            }
            _ => match search.whole(scope, false, &names[..keywords], Namespace::Types)? {
                Definition::Module(module) => module,
                _ => return None,
            },
        };
        let mut found = Definition::Module(start);
        for (place, name) in names.iter().enumerate().skip(keywords) {
            found = search.within(&found, name, namespace_at(place), viewer)?;
        }
        let start = self.path_to_module(start, viewer)?;
        Some(format!("{start}::{}", escaped(&names[keywords..])))
    }

    /// Whether a block between `inner` and `outer` has an item that hides a variable of `outer`.
    pub(crate) fn hides_variable(&self, inner: ModuleId, outer: ModuleId, name: &Word) -> bool {
        let mut blocks = self.ancestors(inner).take_while(|&scope| scope != outer);
        blocks.any(|block| {
            let found = Search::new(self, true).member(block, name, Namespace::Values, inner);
            found.is_some()
        })
    }

    /// The paths of the globs between `inner` and `outer` whose names the index cannot list.
    pub(crate) fn open_globs(&self, inner: ModuleId, outer: ModuleId, name: &Word) -> Vec<String> {
        let blocks = self.ancestors(inner).take_while(|&scope| scope != outer);
        let imports = blocks.flat_map(|block| {
            self.modules[block.0]
                .imports
                .iter()
                .map(move |import| (block, import))
        });
        let open = imports.filter(|(block, import)| {
            let mut search = Search::new(self, true);
            import.name.is_none()
                && search
                    .follow(*block, import, name, Namespace::Values)
                    .is_none()
                && search.trail.is_open
        });
        Vec::from_iter(open.map(|(_, import)| {
            format!(
                "{}{}",
                if import.is_global { "::" } else { "" },
                escaped(&import.path)
            )
        }))
    }

    /// Whether method calls in a scope consider a trait.
    pub(crate) fn has_in_scope(&self, scope: ModuleId, wanted: ItemId) -> bool {
        let mut seen = Set::default();
        let mut scopes = self.lexical_scopes(scope).chain([self.prelude()]);
        scopes.any(|around| self.offers_trait(around, wanted, scope, &mut seen))
    }

    fn offers_trait(
        &self,
        id: ModuleId,
        wanted: ItemId,
        viewer: ModuleId,
        seen: &mut Set<ModuleId>,
    ) -> bool {
        let (module, name) = (&self.modules[id.0], &self.declared(wanted).name);
        let is_wanted = |found: Option<Definition>| found == Some(Definition::Item(wanted));
        let own = module.defined.get(&(name.clone(), Namespace::Types));
        if let Some(own) = own.filter(|own| self.sees(viewer, own.private_to))
            && is_wanted(Some(own.definition.clone()))
        {
            return true;
        }
        let mut imports = module.imports.iter();
        seen.insert(id)
            && imports.any(|import| {
                self.sees(viewer, import.private_to)
                    && match (&import.name, self.target_of(id, import)) {
                        (None, Some(Definition::Module(source))) => {
                            self.offers_trait(source, wanted, id, seen)
                        }
                        (_, target) => is_wanted(target),
                    }
            })
    }

    /// The module, type or trait that an import of `scope` leads to.
    pub(super) fn target_of(&self, scope: ModuleId, import: &Import) -> Option<Definition> {
        Search::new(self, true).whole(scope, import.is_global, &import.path, Namespace::Types)
    }

    /// What a name of a module is to another crate.
    pub(super) fn public_member(
        &self,
        module: ModuleId,
        name: &Word,
        namespace: Namespace,
    ) -> Option<(Definition, Trail)> {
        let mut search = Search::new(self, true);
        let found = search.member(module, name, namespace, self.prelude())?;
        Some((found.definition, search.trail))
    }

    /// The blocks around a scope, and their module.
    fn lexical_scopes(&self, scope: ModuleId) -> impl Iterator<Item = ModuleId> {
        std::iter::successors(Some(scope), |&scope| {
            self.modules[scope.0]
                .parent
                .filter(|_| self.is_block(scope))
        })
    }

    /// The names that need no import: `std`'s, and ours, in case they come through another crate.
    fn prelude(&self) -> ModuleId {
        self.crates.built_in[library::PRELUDE]
    }
}

struct Search<'a> {
    index: &'a Index,
    enters_library: bool,
    /// The imports being followed, and those that led nowhere, by module, place and name.
    seen: Set<(ModuleId, usize, Word, Namespace)>,
    trail: Trail,
}

impl<'a> Search<'a> {
    fn new(index: &'a Index, enters_library: bool) -> Self {
        Search {
            index,
            enters_library,
            seen: Set::default(),
            trail: Trail::default(),
        }
    }

    fn whole(
        &mut self,
        scope: ModuleId,
        is_global: bool,
        names: &[Word],
        namespace: Namespace,
    ) -> Option<Definition> {
        let (definition, length) = self.prefix(scope, is_global, names, namespace)?;
        (length == names.len()).then_some(definition)
    }

    fn prefix(
        &mut self,
        scope: ModuleId,
        is_global: bool,
        names: &[Word],
        namespace: Namespace,
    ) -> Option<(Definition, usize)> {
        let namespace_at = |place: usize| match place + 1 == names.len() {
            true => namespace,
            false => Namespace::Types,
        };
        let mut found = match is_global {
            true => self.global(scope, names.first()?, namespace_at(0)),
            false => self.first(scope, names.first()?, namespace_at(0))?,
        };
        for (place, name) in names.iter().enumerate().skip(1) {
            let next = match &found {
                Definition::Module(module) if &**name == "super" => self.parent(*module),
                Definition::Outside(path) => Some(outside(path, name)),
                within => self.within(within, name, namespace_at(place), scope),
            };
            found = match (next, found) {
                (Some(next), _) => next,
                // With `use std::f32`, the path `f32::max` still goes through the type.
                (None, Definition::Module(_)) if place == 1 && is_primitive(&names[0]) => {
                    return Some((Definition::Primitive(names[0].clone()), 1));
                }
                (None, Definition::Module(module)) if self.index.is_library_module(module) => {
                    Definition::Outside(names[..=place].to_vec())
                }
                (None, Definition::Module(_)) => return None,
                (None, owner) => return Some((owner, place)),
            };
        }
        Some((found, names.len()))
    }

    fn first(&mut self, scope: ModuleId, name: &Word, namespace: Namespace) -> Option<Definition> {
        let index = self.index;
        match &**name {
            "crate" => return Some(Definition::Module(index.root_of(scope))),
            "self" => return Some(Definition::Module(index.enclosing_module(scope))),
            "super" => return self.parent(scope),
            _ => {}
        }
        for around in index.lexical_scopes(scope) {
            if let Some(found) = self.member(around, name, namespace, scope) {
                return Some(found.definition);
            }
        }
        if namespace == Namespace::Types
            && let found @ Definition::Module(_) = self.crate_named(scope, name)
        {
            return Some(found);
        }
        if self.enters_library {
            let prelude = self.member(index.prelude(), name, namespace, scope);
            match prelude {
                Some(found) => return Some(found.definition),
                None if namespace == Namespace::Types && is_primitive(name) => {
                    return Some(Definition::Primitive(name.clone()));
                }
                None => {}
            }
        }
        Some(Definition::Outside(vec![name.clone()]))
    }

    /// The first name of a path that starts with `::`.
    fn global(&mut self, scope: ModuleId, name: &Word, namespace: Namespace) -> Definition {
        if self.index.edition_of(scope) == Edition::Of2015
            && let Some(found) = self.member(self.index.root_of(scope), name, namespace, scope)
        {
            return found.definition;
        }
        self.crate_named(scope, name)
    }

    fn crate_named(&self, viewer: ModuleId, name: &Word) -> Definition {
        match self.index.crate_named(viewer, name) {
            Some(root) if self.enters_library || !self.index.is_library_module(root) => {
                Definition::Module(root)
            }
            _ => Definition::Outside(vec![name.clone()]),
        }
    }

    fn parent(&self, scope: ModuleId) -> Option<Definition> {
        let parent = self.index.modules[self.index.enclosing_module(scope).0].parent?;
        Some(Definition::Module(self.index.enclosing_module(parent)))
    }

    /// A member of a module, or a variant of an enum.
    fn within(
        &mut self,
        owner: &Definition,
        name: &Word,
        namespace: Namespace,
        viewer: ModuleId,
    ) -> Option<Definition> {
        match *owner {
            Definition::Module(module) => {
                Some(self.member(module, name, namespace, viewer)?.definition)
            }
            Definition::Item(item) if namespace != Namespace::Macros => {
                let record = self.index.record(item).filter(|record| record.is_enum)?;
                let mut variants = record.variants.iter();
                let place = variants.position(|variant| variant.name == *name)?;
                Some(Definition::Variant(item, place))
            }
            _ => None,
        }
    }

    fn member(
        &mut self,
        id: ModuleId,
        name: &Word,
        namespace: Namespace,
        viewer: ModuleId,
    ) -> Option<Visible> {
        let (index, module) = (self.index, &self.index.modules[id.0]);
        let conditions = module.conditions.get(name).into_iter().flatten();
        self.trail.conditions.extend(conditions.cloned());
        let own = module.defined.get(&(name.clone(), namespace)).cloned();
        if let Some(found) = own.or_else(|| self.imported(id, Some(name), name, namespace, id)) {
            let is_seen = index.sees(viewer, found.private_to);
            if !is_seen {
                self.trail.private = Some(name.clone());
            }
            return is_seen.then_some(found);
        }
        if namespace == Namespace::Values && library::has_number(index, id, name) {
            return Some(Visible {
                definition: Definition::Number(id, name.clone()),
                private_to: None,
            });
        }
        self.trail.is_open |= !module.macro_calls.is_empty();
        match index.suspicion(id, name) {
            Some(Suspicion::Declares(called)) => {
                self.trail.declared_by_macro = Some((name.clone(), called));
            }
            Some(Suspicion::Mentions(called)) => {
                self.trail.given_to_macro = Some((name.clone(), called));
            }
            None => {}
        }
        self.imported(id, None, name, namespace, viewer)
    }

    /// Follows the imports that are called `wanted`, or with `None` the globs.
    fn imported(
        &mut self,
        id: ModuleId,
        wanted: Option<&Word>,
        name: &Word,
        namespace: Namespace,
        viewer: ModuleId,
    ) -> Option<Visible> {
        let index = self.index;
        let mut unknown = None;
        for (place, import) in index.modules[id.0].imports.iter().enumerate() {
            let key = || (id, place, name.clone(), namespace);
            if import.name.as_ref() != wanted
                || !index.sees(viewer, import.private_to)
                || !self.seen.insert(key())
            {
                continue;
            }
            let Some(found) = self.follow(id, import, name, namespace) else {
                continue;
            };
            self.seen.remove(&key());
            if !index.sees(viewer, found.private_to) {
                continue;
            }
            // An import from another crate may be of another namespace, so one of ours comes first.
            if matches!(found.definition, Definition::Outside(_)) {
                unknown.get_or_insert(found);
                continue;
            }
            self.trail.conditions.extend(import.conditions.clone());
            return Some(found);
        }
        unknown
    }

    fn follow(
        &mut self,
        id: ModuleId,
        import: &Import,
        name: &Word,
        namespace: Namespace,
    ) -> Option<Visible> {
        let visible = |definition| Visible {
            definition,
            private_to: import.private_to,
        };
        if import.name.is_some() {
            let found = self.whole(id, import.is_global, &import.path, namespace)?;
            return (!self.is_of_other_namespace(id, import, &found)).then(|| visible(found));
        }
        match self.whole(id, import.is_global, &import.path, Namespace::Types)? {
            Definition::Module(module) => {
                // A glob passes an item on no further than the item itself is seen.
                let found = self.member(module, name, namespace, id)?;
                let is_narrower =
                    (found.private_to).is_some_and(|home| self.index.sees(home, import.private_to));
                Some(match is_narrower {
                    true => found,
                    false => visible(found.definition),
                })
            }
            Definition::Outside(path) if !self.enters_library => {
                let found = outside(&path, name);
                super::source_key::is_listed_by_glob(&found).then(|| visible(found))
            }
            Definition::Outside(path) => {
                if !library::is_standard(&path[0]) {
                    self.trail.is_open = true;
                    self.trail.unread_globs.push((path[0].clone(), id));
                }
                None
            }
            owner => self.within(&owner, name, namespace, id).map(visible),
        }
    }

    /// Whether an import that seems to leave the library only lacks this namespace, as
    /// `use std::mem` has no value.
    fn is_of_other_namespace(&mut self, id: ModuleId, import: &Import, found: &Definition) -> bool {
        let mut is_inside = |namespace| {
            let other = self.whole(id, import.is_global, &import.path, namespace);
            other.is_some_and(|other| !matches!(other, Definition::Outside(_)))
        };
        matches!(found, Definition::Outside(_))
            && (is_inside(Namespace::Types) || is_inside(Namespace::Values))
    }
}

fn outside(path: &[Word], name: &Word) -> Definition {
    Definition::Outside([path, std::slice::from_ref(name)].concat())
}

pub(super) fn is_keyword(name: &str) -> bool {
    matches!(name, "self" | "super" | "crate")
}

/// Names as a path of Rust. Any of them may be a reserved word that was written with `r#`.
pub(crate) fn escaped(names: &[Word]) -> String {
    let names = names.iter().map(|name| match is_keyword(name) {
        true => name.to_string(),
        false => format!("r#{name}"),
    });
    Vec::from_iter(names).join("::")
}

fn is_primitive(name: &str) -> bool {
    crate::infer::Ty::primitive(name).is_some() || name == "str"
}

impl Index {
    /// Whether a pattern that is this bare name matches a value, and so declares no variable.
    pub(crate) fn is_matched_by_name(&self, definition: &Definition) -> bool {
        let is_unit = |item, variant: usize| {
            let record = self.record(item);
            record.is_some_and(|record| record.variants[variant].style == crate::ast::Style::Unit)
        };
        match *definition {
            Definition::Number(..) => true,
            Definition::Variant(item, variant) => is_unit(item, variant),
            Definition::Item(item) => match self.item(item) {
                Item::Constant(_) => true,
                Item::Record(_) => is_unit(item, 0),
                _ => false,
            },
            _ => false,
        }
    }
}
