//! Names a pipeline by its source alone, so that every release of the compiler finds the same name.
//!
//! The key covers the tokens of the pipeline and of each item that it names, directly or through
//! others, and which item each name stands for. Then come the items that it uses without naming them,
//! such as methods. Prebuilt archives hold keys, so none may change.

use super::{Definition, Index, ItemId, ModuleId, Namespace, PipelineId};
use crate::Notes;
use crate::ast::Word;
use halide_ir::numerics::mathematical_constant;
use halide_ir::{Map, Scalar};
use halide_manifest::{ItemTokens, attribute_arguments, checksum, compiled_attribute};
use quote::quote;
use std::collections::BTreeMap;

/// What an item contributes to a key.
#[derive(Clone, Debug, Default)]
pub(super) struct ItemSource {
    pub fingerprint: String,
    pub paths: Paths,
}

/// The scope of each path in an item, by its names and by which of the item's blocks has it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Paths {
    /// `None` if the index keeps no sources.
    earlier_scopes: Option<usize>,
    scopes: BTreeMap<(Vec<Word>, usize), ModuleId>,
}

impl Paths {
    /// For the item that is read next.
    pub fn new(index: &Index) -> Paths {
        Paths {
            earlier_scopes: index.options.keeps_sources.then_some(index.modules.len()),
            scopes: BTreeMap::new(),
        }
    }

    pub fn add(&mut self, names: &[Word], scope: ModuleId) {
        if let Some(earlier) = self.earlier_scopes {
            let block = (scope.0 + 1).saturating_sub(earlier);
            self.scopes.insert((names.to_vec(), block), scope);
        }
    }
}

/// The tokens that give an item its meaning, which leaves out its documentation and visibility.
pub(super) fn fingerprint(item: &syn::Item) -> String {
    let shape = |fields: &syn::Fields| {
        let (names, types) = (fields.members(), fields.iter().map(|field| &field.ty));
        quote!(#(#names: #types,)*)
    };
    let tokens = match item {
        syn::Item::Const(syn::ItemConst { ty, expr, .. })
        | syn::Item::Static(syn::ItemStatic { ty, expr, .. }) => quote!(#ty = #expr),
        syn::Item::Type(syn::ItemType { generics, ty, .. }) => quote!(#generics = #ty),
        syn::Item::Struct(record) => {
            let (generics, fields) = (&record.generics, shape(&record.fields));
            // Compiled code takes an element whole, and any other struct field by field.
            let derives = record
                .attrs
                .iter()
                .filter(|it| it.path().is_ident("derive"));
            let element = (derives.flat_map(attribute_arguments))
                .find(|token| token.to_string() == "Element");
            quote!(#element #generics #fields)
        }
        syn::Item::Enum(record) => {
            let variants = record.variants.iter().map(|variant| {
                let (name, fields) = (&variant.ident, shape(&variant.fields));
                let value = variant.discriminant.as_ref().map(|(_, value)| value);
                let is_default = variant.attrs.iter().any(|it| it.path().is_ident("default"));
                quote!(#name(#fields) = #value #is_default)
            });
            let generics = &record.generics;
            quote!(#generics #(#variants)*)
        }
        syn::Item::Fn(function) => {
            let options = compiled_attribute(&function.attrs).map(attribute_arguments);
            return ItemTokens::new(options.unwrap_or_default(), function).fingerprint;
        }
        syn::Item::Impl(block) => {
            let (generics, subject) = (&block.generics, &block.self_ty);
            let of_trait = block.trait_.as_ref().map(|(path, _)| path);
            quote!(#generics #of_trait for #subject)
        }
        _ => quote!(),
    };
    ItemTokens::of(tokens).fingerprint
}

/// The names outside the crate that a key takes a glob to bring in.
pub(super) fn is_listed_by_glob(definition: &Definition) -> bool {
    let Definition::Outside(names) = definition else {
        return false;
    };
    match Vec::from_iter(names.iter().map(|name| &**name))[..] {
        [.., float, "consts", name] => Scalar::from_name(float)
            .is_some_and(|scalar| mathematical_constant(scalar, name).is_some()),
        [.., "Tail", "Guard" | "ShiftInwards" | "RoundUp"]
        | [.., "Memory", "Heap" | "Stack" | "Register" | "GpuShared"] => true,
        _ => false,
    }
}

impl Index {
    /// `None` unless the index keeps sources. `notes` are those of the pipeline's elaboration.
    pub fn source_key(&self, pipeline: PipelineId, notes: &Notes) -> Option<u64> {
        let mut key = Key {
            index: self,
            text: String::new(),
            reached: Vec::new(),
            numbers: Map::default(),
        };
        let mut next = 0;
        for &root in [pipeline.0].iter().chain(&notes.used) {
            key.number(root);
            while let Some(&item) = key.reached.get(next) {
                next += 1;
                key.add(&self.sources[&item]);
            }
        }
        (self.options.keeps_sources).then(|| checksum(key.text.as_bytes()))
    }
}

struct Key<'a> {
    index: &'a Index,
    text: String,
    reached: Vec<ItemId>,
    numbers: Map<ItemId, usize>,
}

impl Key<'_> {
    /// Items are numbered in the order in which they are met.
    fn number(&mut self, item: ItemId) -> Option<usize> {
        self.index.sources.get(&item)?;
        Some(*self.numbers.entry(item).or_insert_with(|| {
            self.reached.push(item);
            self.reached.len() - 1
        }))
    }

    fn add(&mut self, source: &ItemSource) {
        self.text += &format!("{}\n", source.fingerprint);
        for ((names, block), &scope) in &source.paths.scopes {
            // The start of a path may be an alias, as in `Pixel::MAX`.
            let owner = &names[..names.len() - 1];
            for (names, namespace) in [
                (&names[..], Namespace::Values),
                (&names[..], Namespace::Types),
                (owner, Namespace::Types),
            ] {
                let meaning = match self.index.resolve_without_library(scope, names, namespace) {
                    Some(Definition::Outside(full)) if full != names => Some(full.join("::")),
                    Some(Definition::Item(item)) => self.number(item).map(|it| it.to_string()),
                    Some(Definition::Variant(item, variant)) => {
                        self.number(item).map(|it| format!("{it}.{variant}"))
                    }
                    _ => None,
                };
                if let Some(meaning) = meaning {
                    self.text += &format!("{} {block} {meaning}\n", names.join("::"));
                }
            }
        }
    }
}
