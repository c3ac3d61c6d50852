//! Types as text: for people in errors, and for rustc in hints and checks.

use super::types::ITEMS;
use super::{Shape, Ty};
use crate::ast::{Generic, Mutability};
use crate::index::{Index, ItemId, ModuleId};
use halide_manifest::RUNTIME_IN_CHECKS;

impl Index {
    pub(crate) fn describe(&self, ty: &Ty) -> String {
        self.text(ty, None)
    }

    /// As code in `viewer` would write it, with `_` for the parts that it cannot name.
    pub(crate) fn rust_text(&self, ty: &Ty, viewer: ModuleId) -> String {
        self.text(ty, Some(viewer))
    }

    /// The same, if every part can be named.
    pub(crate) fn exact_text(&self, ty: &Ty, viewer: ModuleId) -> Option<String> {
        complete(self.rust_text(ty, viewer))
    }

    /// The arguments of an item's generic parameters.
    pub(crate) fn arguments_text(
        &self,
        item: ItemId,
        arguments: &[Ty],
        viewer: Option<ModuleId>,
    ) -> Vec<String> {
        let generics = self.all_generics(item).unwrap_or_default();
        let text = |(generic, ty): (&Generic, &Ty)| match (
            generic.constant.as_ref().map(|it| it.name()),
            ty,
        ) {
            (Some(Some("bool")), Ty::Count(truth)) => (*truth == 1).to_string(),
            (Some(Some("char")), _) => "_".to_owned(),
            _ => self.text(ty, viewer),
        };
        let written = generics
            .into_iter()
            .zip(arguments)
            .filter(|(generic, _)| !generic.is_anonymous);
        written.map(text).collect()
    }

    fn text(&self, ty: &Ty, viewer: Option<ModuleId>) -> String {
        let text = |ty| self.text(ty, viewer);
        let listed =
            |parts: &[Ty]| Vec::from_iter(parts.iter().map(|it| self.text(it, viewer))).join(", ");
        let primitive = |name: &str| match viewer {
            Some(_) => format!("::core::primitive::{name}"),
            None => name.to_owned(),
        };
        let ours = |name: &str| match viewer {
            Some(_) => format!("{RUNTIME_IN_CHECKS}::{name}"),
            None => name.to_owned(),
        };
        let (shape, parts) = match ty {
            Ty::Unknown(_) => return "_".to_owned(),
            Ty::Scalar(scalar) if scalar.is_half() => return ours(scalar.name()),
            Ty::Scalar(scalar) => return primitive(scalar.name()),
            Ty::Size(scalar) => {
                return primitive(if scalar.is_signed() { "isize" } else { "usize" });
            }
            Ty::Char => return primitive("char"),
            Ty::Count(count) => return count.to_string(),
            Ty::Generic(_, argument) => return text(argument),
            Ty::Made(shape, parts) => (*shape, &parts[..]),
        };
        match (shape, parts) {
            (Shape::Tuple, [only]) => format!("({},)", text(only)),
            (Shape::Tuple, _) => format!("({})", listed(parts)),
            (Shape::Array, [element, length]) => format!("[{}; {}]", text(element), text(length)),
            (Shape::Slice, [element]) => format!("[{}]", text(element)),
            (Shape::Reference(Mutability::Shared), [inner]) => format!("&{}", text(inner)),
            (Shape::Reference(Mutability::Mutable), [inner]) => format!("&mut {}", text(inner)),
            (Shape::Record(item), _) => self.item_text(item, parts, viewer),
            (Shape::Stage, [Ty::Made(Shape::Tuple, inputs), element]) => {
                ours(&format!("Stage<{}, {}>", text(element), inputs.len()))
            }
            (Shape::Stage, [inputs, element]) => ours(&format!(
                "Stage<{}, {}>",
                text(element),
                listed(inputs.parts())
            )),
            (Shape::Stage, _) => ours("AnyStage"),
            (Shape::Named("str"), _) => primitive("str"),
            (Shape::Named(name), _) if super::types::NAMED.contains(&name) && shape != ITEMS => {
                self.item_text(self.known(name), parts, viewer)
            }
            _ if viewer.is_some() => "_".to_owned(),
            (Shape::Function, [inputs, result]) => {
                format!("fn({}) -> {}", listed(inputs.parts()), text(result))
            }
            (Shape::View, [stage]) => text(stage).replacen("Stage", "View", 1),
            (ITEMS, [item]) => format!("impl Iterator<Item = {}>", text(item)),
            (Shape::Named(name), _) => name.to_owned(),
            (Shape::Filler, _) => "#[extern_stage] fn".to_owned(),
            _ => format!("{shape:?}<{}>", listed(parts)),
        }
    }

    fn item_text(&self, item: ItemId, arguments: &[Ty], viewer: Option<ModuleId>) -> String {
        let name = match viewer {
            Some(viewer) => self.path_to_item(item, viewer),
            None => Some(self.declared(item).name.to_string()),
        };
        let lifetimes = viewer
            .and(self.record(item))
            .map_or(0, |record| record.generics.lifetimes);
        let mut all = vec!["'_".to_owned(); lifetimes];
        all.extend(self.arguments_text(item, arguments, viewer));
        match (name, &all[..]) {
            (None, _) => "_".to_owned(),
            (Some(name), []) => name,
            (Some(name), arguments) => format!("{name}<{}>", arguments.join(", ")),
        }
    }
}

/// The text, unless a `_` stands for some part of it.
pub fn complete(text: String) -> Option<String> {
    let mut words = text.split(|letter: char| !letter.is_alphanumeric() && !"_'".contains(letter));
    (!words.any(|word| word == "_")).then_some(text)
}
