//! The paths by which code in one scope can name an item, for the checks that rustc is given.

use super::{Definition, Index, ItemId, ModuleId};
use crate::library;

impl Index {
    /// The path to where something is declared, which passes through no import, or else the public path
    /// to what another crate declares out of sight. There is none to what a block holds, or to what is
    /// hidden from the viewer.
    pub(crate) fn path_to(&self, definition: &Definition, viewer: ModuleId) -> Option<String> {
        match definition {
            Definition::Module(module) => self.path_to_module(*module, viewer),
            Definition::Item(item) => self.path_to_item(*item, viewer),
            Definition::Variant(item, variant) => {
                let name = &self.record(*item)?.variants[*variant].name;
                Some(format!("{}::r#{name}", self.path_to_item(*item, viewer)?))
            }
            Definition::Primitive(name) => Some(format!("::core::primitive::{name}")),
            Definition::Number(..) | Definition::Outside(_) => None,
        }
    }

    pub(crate) fn path_to_item(&self, item: ItemId, viewer: ModuleId) -> Option<String> {
        let declared = self.declared(item);
        if declared.membership.is_some() || !self.sees(viewer, declared.private_to) {
            return None;
        }
        match self.path_to_module(declared.scope, viewer) {
            Some(module) => Some(format!("{module}::r#{}", declared.name)),
            None => self.public_paths.get(&Definition::Item(item)).cloned(),
        }
    }

    /// Paths inside the viewer's module are relative, so that a file which is a module twice gets the
    /// same text in both places.
    pub(crate) fn path_to_module(&self, id: ModuleId, viewer: ModuleId) -> Option<String> {
        let public = || self.public_paths.get(&Definition::Module(id)).cloned();
        self.path_through_parents(id, viewer).or_else(public)
    }

    fn path_through_parents(&self, id: ModuleId, viewer: ModuleId) -> Option<String> {
        let module = &self.modules[id.0];
        let name = module.name.as_ref()?;
        match module.parent {
            _ if id == self.enclosing_module(viewer) => Some("self".to_owned()),
            _ if self.is_library_module(id) && library::needs_allocator(name) => {
                Some(format!("{}::{name}", library::ALLOC_IN_CHECKS))
            }
            Some(parent) if self.sees(viewer, module.private_to) => Some(format!(
                "{}::r#{name}",
                self.path_to_module(parent, viewer)?
            )),
            Some(_) => None,
            None if id == self.root_of(viewer) => Some("crate".to_owned()),
            None if self.is_library_module(id) && &**name == library::RUNTIME => {
                Some(halide_manifest::RUNTIME_IN_CHECKS.to_owned())
            }
            None if self.is_library_module(id) => Some("::core".to_owned()),
            None => {
                let crates = self.crates_in_view(viewer);
                let (name, _) = crates.iter().find(|(_, root)| *root == id)?;
                Some(format!("::r#{name}"))
            }
        }
    }
}
