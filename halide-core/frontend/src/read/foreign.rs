//! Reading the functions that a pipeline can call out to.

use super::Reader;
use crate::ast::{Foreign, Type};
use crate::index::{Item, word};
use halide_manifest::extern_stage_symbol;
use halide_manifest::signature::find_attribute;
use quote::ToTokens;

impl Reader<'_> {
    /// A function of an `extern` block.
    pub fn declared_function(&mut self, abi: &syn::Abi, function: &syn::ForeignItemFn) -> Item {
        let syn::ForeignItemFn {
            attrs,
            vis: _,
            modifiers,
            sig,
            semi_token: _,
        } = function;
        if !is_c(abi) || modifiers.require_empty().is_err() {
            return Item::Unusable("is not a plain function of an `extern \"C\"` block".into());
        }
        let is_safe = matches!(sig.safety, syn::Safety::Safe(_));
        let symbol = setting(attrs, "link_name").unwrap_or_else(|| word(&sig.ident).to_string());
        Item::Foreign(self.foreign(symbol, is_safe, sig))
    }

    /// A function of Rust, if it has a symbol that is known.
    pub fn exported_function(&mut self, item: &syn::ItemFn) -> Option<Foreign> {
        if find_attribute(&item.attrs, "extern_stage").is_some() {
            let mut parameters = self.plain_parameters(&item.sig).unwrap_or_default();
            let output = parameters.pop();
            return Some(Foreign {
                symbol: extern_stage_symbol(self.index.package_of(self.site.scope), item),
                is_safe: true,
                is_checked_stage: true,
                signature: output.map(|output| (parameters, output)),
            });
        }
        let is_unmangled = metas(&item.attrs).any(|meta| meta.path().is_ident("no_mangle"));
        let symbol = setting(&item.attrs, "export_name")
            .or(is_unmangled.then(|| word(&item.sig.ident).to_string()))?;
        let is_safe = !matches!(item.sig.safety, syn::Safety::Unsafe(_));
        item.sig
            .abi
            .as_ref()
            .is_some_and(is_c)
            .then(|| self.foreign(symbol, is_safe, &item.sig))
    }

    fn foreign(&mut self, symbol: String, is_safe: bool, sig: &syn::Signature) -> Foreign {
        let parameters = self.plain_parameters(sig);
        let signature = match &sig.output {
            syn::ReturnType::Type(_, result) if sig.variadic.is_none() => {
                parameters.zip(self.plain(result))
            }
            _ => None,
        };
        Foreign {
            symbol,
            is_safe,
            is_checked_stage: false,
            signature,
        }
    }

    fn plain_parameters(&mut self, sig: &syn::Signature) -> Option<Vec<Type>> {
        let parameters = sig.inputs.iter().map(|input| match input {
            syn::FnArg::Typed(typed) => self.plain(&typed.ty),
            syn::FnArg::Receiver(_) => None,
        });
        parameters.collect()
    }

    /// A reference would be a pointer here.
    fn plain(&mut self, ty: &syn::Type) -> Option<Type> {
        matches!(ty, syn::Type::Path(_)).then(|| self.ty(ty).ok())?
    }
}

fn is_c(abi: &syn::Abi) -> bool {
    abi.name.as_ref().is_none_or(|name| name.value() == "C")
}

/// The attributes, out of any `unsafe(…)` around them.
fn metas(attributes: &[syn::Attribute]) -> impl Iterator<Item = syn::Meta> {
    attributes
        .iter()
        .filter_map(|attribute| match attribute.path().is_ident("unsafe") {
            true => attribute.parse_args().ok(),
            false => Some(attribute.meta.clone()),
        })
}

/// The text of `#[name = "text"]`.
fn setting(attributes: &[syn::Attribute], name: &str) -> Option<String> {
    metas(attributes).find_map(|meta| match meta {
        syn::Meta::NameValue(pair) if pair.path.is_ident(name) => Some(
            syn::parse2::<syn::LitStr>(pair.value.into_token_stream())
                .ok()?
                .value(),
        ),
        _ => None,
    })
}
