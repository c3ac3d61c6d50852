//! Names a pipeline by its source alone, so that every release of the compiler finds the same name.
//!
//! The key covers the tokens of the pipeline and of each item that it names, directly or through
//! others, and which item each name stands for. Prebuilt archives hold keys, so none may change.

use super::ast::{Path, Word};
use super::index::{Definition, Index, ItemId, ModuleId, Namespace, PipelineId};
use super::infer::is_named_constant;
use halide_ir::Map;
use halide_manifest::signature::{attribute_arguments, compiled_attribute};
use halide_manifest::{ItemTokens, checksum};
use quote::quote;
use std::collections::BTreeMap;

/// What an item contributes to a key.
#[derive(Clone, Debug, Default)]
pub(super) struct ItemSource {
    pub fingerprint: String,
    pub paths: Paths,
}

/// The scope of each path, by its names and by which of the item's blocks has it.
pub(super) type Paths = BTreeMap<(Vec<Word>, usize), ModuleId>;

/// The tokens that give an item its meaning, which leaves out its documentation and visibility.
pub(super) fn fingerprint(item: &syn::Item) -> String {
    let tokens = match item {
        syn::Item::Const(syn::ItemConst { ty, expr, .. })
        | syn::Item::Static(syn::ItemStatic { ty, expr, .. }) => quote!(#ty = #expr),
        syn::Item::Type(syn::ItemType { generics, ty, .. }) => quote!(#generics = #ty),
        syn::Item::Struct(syn::ItemStruct { fields, .. }) => {
            let (names, types) = (fields.members(), fields.iter().map(|field| &field.ty));
            quote!(#(#names: #types,)*)
        }
        syn::Item::Fn(function) => {
            let options = compiled_attribute(&function.attrs).map(attribute_arguments);
            return ItemTokens::new(options.unwrap_or_default(), function).fingerprint;
        }
        _ => quote!(),
    };
    ItemTokens::of(tokens).fingerprint
}

impl Index {
    /// `None` unless the index keeps sources.
    pub fn source_key(&self, pipeline: PipelineId) -> Option<u64> {
        let sources = self.sources.as_ref()?;
        let (mut text, mut reached) = (String::new(), vec![pipeline.0]);
        let mut numbers = Map::<ItemId, usize>::from_iter([(pipeline.0, 0)]);
        let mut next = 0;
        while let Some(item) = reached.get(next) {
            next += 1;
            let source = &sources[item];
            text += &format!("{}\n", source.fingerprint);
            for ((names, block), &scope) in &source.paths {
                // The start of a path may be an alias, as in `Pixel::MAX`.
                let owner = &names[..names.len() - 1];
                for (names, namespace) in [
                    (&names[..], Namespace::Values),
                    (&names[..], Namespace::Types),
                    (owner, Namespace::Types),
                ] {
                    let path = Path {
                        scope,
                        names: names.to_vec(),
                        generics: Vec::new(),
                    };
                    let meaning = match self.resolve(&path, namespace, &is_named_constant) {
                        Definition::Outside(full) if full != names => full.join("::"),
                        Definition::Item(item) if sources.contains_key(&item) => {
                            let number = numbers.entry(item).or_insert_with(|| {
                                reached.push(item);
                                reached.len() - 1
                            });
                            number.to_string()
                        }
                        _ => continue,
                    };
                    text += &format!("{} {block} {meaning}\n", names.join("::"));
                }
            }
        }
        Some(checksum(text.as_bytes()))
    }
}
