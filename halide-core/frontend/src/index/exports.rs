//! What a crate offers to others, and under which paths.
//!
//! A library often declares an item in a private module, and shows it with `pub use`. A check in another
//! crate must then name it by that public path.

use super::{Definition, Index, ModuleId, Namespace};
use crate::ast::Word;
use halide_ir::Set;
use std::collections::{BTreeSet, VecDeque};

pub(crate) struct Export {
    /// From the crate's root.
    pub path: Vec<Word>,
    pub definition: Definition,
    /// The lookup passed over a macro, which could have made another item of this name.
    pub is_open: bool,
}

impl Index {
    /// Finds the public paths to the items of other crates. It comes after the last item is added.
    pub fn find_public_paths(&mut self) {
        let mut paths = halide_ir::Map::default();
        for (name, root) in self.crates_in_view(Index::ROOT) {
            for export in self.exports(root) {
                let path = format!("::r#{name}::{}", super::escaped(&export.path));
                paths.entry(export.definition).or_insert(path);
            }
        }
        self.public_paths = paths;
    }

    /// Every item and module that another crate can name through `root`, the shortest paths first.
    pub(crate) fn exports(&self, root: ModuleId) -> Vec<Export> {
        let items = self.items[self.library_size.0..].iter().map(|it| &it.name);
        let modules = self.modules.iter().flat_map(|module| &module.name);
        let declared = Set::from_iter(items.chain(modules));
        let (mut exports, mut entered) = (Vec::new(), Set::from_iter([root]));
        let mut queue = VecDeque::from([(root, Vec::new())]);
        while let Some((module, start)) = queue.pop_front() {
            for name in self.names_in(module, &declared) {
                for namespace in [Namespace::Types, Namespace::Values] {
                    let Some((definition, trail)) = self.public_member(module, name, namespace)
                    else {
                        continue;
                    };
                    let path = [&start[..], std::slice::from_ref(name)].concat();
                    match definition {
                        Definition::Module(inner) if !self.is_library_module(inner) => {
                            if entered.insert(inner) {
                                queue.push_back((inner, path.clone()));
                            }
                        }
                        Definition::Item(item) if !self.is_library(item) => {}
                        _ => continue,
                    }
                    exports.push(Export {
                        path,
                        definition,
                        is_open: trail.is_open,
                    });
                }
            }
        }
        exports
    }

    /// The names that a module may have. An import that keeps its name counts if that is `declared`.
    fn names_in(&self, start: ModuleId, declared: &Set<&Word>) -> BTreeSet<&Word> {
        let (mut names, mut entered) = (BTreeSet::new(), Set::from_iter([start]));
        let mut pending = vec![start];
        while let Some(id) = pending.pop() {
            let module = &self.modules[id.0];
            names.extend(module.defined.keys().map(|(name, _)| name));
            for import in module.imports.iter().filter(|it| it.private_to.is_none()) {
                let may_lead_somewhere = |name: &&Word| {
                    declared.contains(name)
                        || import.path.last() != Some(name)
                        || import.path.len() == 1
                };
                if import.name.is_some() {
                    names.extend(import.name.as_ref().filter(may_lead_somewhere));
                } else if let Some(Definition::Module(source)) = self.target_of(id, import)
                    && !self.is_library_module(source)
                    && entered.insert(source)
                {
                    pending.push(source);
                }
            }
        }
        names.retain(|name| &***name != "_");
        names
    }
}
