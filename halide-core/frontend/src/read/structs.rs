//! Reading structs, which must have named fields and no generic parameters.

use super::Reader;
use crate::ast::{Form, Record, Type, TypeForm, Word};
use crate::index::word;
use halide_manifest::diagnostic::Result;
use halide_manifest::signature::attribute_arguments;
use proc_macro2::TokenTree;

impl Reader<'_> {
    /// With the types of its fields, or `None` if a pipeline cannot use it.
    pub fn record(&mut self, item: &syn::ItemStruct) -> Option<(&'static Record, Vec<Type>)> {
        let syn::Fields::Named(fields) = &item.fields else {
            return None;
        };
        if !item.generics.params.is_empty() || fields.named.is_empty() {
            return None;
        }
        let types = fields.named.iter().map(|field| self.ty(&field.ty).ok());
        let types = types.collect::<Option<_>>()?;
        let reprs = item
            .attrs
            .iter()
            .filter(|attribute| attribute.path().is_ident("repr"));
        let reprs = Vec::from_iter(reprs.flat_map(attribute_arguments));
        // Types are copied freely, and so hold a plain reference.
        let lasting = |name: &syn::Ident| &*word(name).to_string().leak();
        let names = fields.named.iter().flat_map(|field| &field.ident);
        let record = Record {
            id: self.next_id(),
            name: lasting(&item.ident),
            fields: Vec::from_iter(names.map(lasting)).leak(),
            is_repr_c: matches!(&reprs[..], [TokenTree::Ident(only)] if only == "C"),
        };
        Some((Box::leak(Box::new(record)), types))
    }

    pub(super) fn struct_type(
        &mut self,
        qualifier: &Option<syn::QSelf>,
        path: &syn::Path,
    ) -> Result<Type> {
        let (span, form) = (
            self.span(path),
            TypeForm::Named(self.path(qualifier, path)?),
        );
        Ok(Type { span, form })
    }

    pub(super) fn struct_pattern(&mut self, pattern: &syn::PatStruct) -> Result<Form> {
        let ty = self.struct_type(&pattern.qself, &pattern.path)?;
        let fields = pattern
            .fields
            .iter()
            .map(|field| Ok((member_name(&field.member), self.pattern(&field.pat)?)));
        Ok(Form::Struct(ty, fields.collect::<Result<_>>()?))
    }
}

pub(super) fn member_name(member: &syn::Member) -> Word {
    match member {
        syn::Member::Named(name) => word(name),
        syn::Member::Unnamed(place) => place.index.to_string().into(),
    }
}
