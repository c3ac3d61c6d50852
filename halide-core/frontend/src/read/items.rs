//! Reading the items that are not functions.

use super::Reader;
use crate::ast::{
    Field, Generic, Generics, Impl, Mutability, Node, Receiver, Record, Style, Trait, Type,
    TypeForm, Variant, Word,
};
use crate::index::{Item, word};
use halide_manifest::diagnostic::Result;
use halide_manifest::find_attribute;
use halide_manifest::{attribute_arguments, refuse};
use proc_macro2::TokenTree;
use syn::punctuated::Punctuated;

impl Reader<'_> {
    /// Of an `impl` or a `trait`, only the header: see [`take_members`].
    pub fn plain_item(&mut self, item: &syn::Item) -> Item {
        match item {
            syn::Item::Const(constant) => Item::Constant(self.constant(constant)),
            syn::Item::Static(syn::ItemStatic {
                attrs,
                vis: _,
                static_token: _,
                mutability: syn::StaticMutability::None,
                ident: _,
                colon_token: _,
                ty,
                eq_token: _,
                expr,
                semi_token: _,
            }) => Item::Constant(self.typed_value(attrs, ty, expr)),
            syn::Item::Static(_) => {
                Item::Unusable("can change: pass its value as an argument".into())
            }
            syn::Item::Type(alias) => Item::Alias(self.alias(alias)),
            syn::Item::Struct(record) => Item::Record(self.structure(record)),
            syn::Item::Enum(record) => Item::Record(self.enumeration(record)),
            syn::Item::Trait(declared) => Item::Trait(self.trait_header(declared)),
            syn::Item::Impl(block) => Item::Impl(self.impl_header(block)),
            _ => Item::Unusable("is a union, which a pipeline cannot use: write an enum".into()),
        }
    }

    fn constant(&mut self, constant: &syn::ItemConst) -> Result<(Type, Option<Node>)> {
        let syn::ItemConst {
            attrs,
            vis: _,
            modifiers,
            const_token: _,
            ident: _,
            generics,
            colon_token: _,
            ty,
            eq_token: _,
            expr,
            semi_token: _,
        } = constant;
        self.parsed(modifiers.require_empty())?;
        self.absent(&generics.params.first(), "generic constants")?;
        self.typed_value(attrs, ty, expr)
    }

    fn typed_value(
        &mut self,
        attributes: &[syn::Attribute],
        ty: &syn::Type,
        value: &syn::Expr,
    ) -> Result<(Type, Option<Node>)> {
        let about_linking = ["export_name", "link_section", "no_mangle", "unsafe", "used"];
        self.attributes(attributes, &about_linking)?;
        let is_given = !matches!(value, syn::Expr::Infer(_));
        Ok((
            self.ty(ty)?,
            is_given.then(|| self.expr(value)).transpose()?,
        ))
    }

    fn alias(&mut self, alias: &syn::ItemType) -> Result<(Generics, Option<Type>)> {
        let syn::ItemType {
            attrs,
            vis: _,
            modifiers,
            type_token: _,
            ident: _,
            generics,
            eq_token: _,
            ty,
            semi_token: _,
            where_clause_placement: _,
        } = alias;
        self.no_attributes(attrs)?;
        self.parsed(modifiers.require_empty())?;
        let is_given = !matches!(**ty, syn::Type::Infer(_));
        Ok((
            self.generics(generics)?,
            is_given.then(|| self.ty(ty)).transpose()?,
        ))
    }

    fn structure(&mut self, record: &syn::ItemStruct) -> Result<Record> {
        let syn::ItemStruct {
            attrs,
            vis: _,
            struct_token: _,
            ident,
            generics,
            fields,
            semi_token: _,
        } = record;
        let variant = Variant {
            name: word(ident),
            style: style_of(fields),
            fields: self.fields(fields, false)?,
            discriminant: None,
            is_default: true,
            is_exhaustive: find_attribute(attrs, "non_exhaustive").is_none(),
        };
        self.record(attrs, generics, false, vec![variant])
    }

    fn enumeration(&mut self, record: &syn::ItemEnum) -> Result<Record> {
        let syn::ItemEnum {
            attrs,
            vis: _,
            enum_token: _,
            ident: _,
            generics,
            brace_token: _,
            variants,
        } = record;
        let variants = variants.iter().map(|variant| {
            let syn::Variant {
                attrs,
                ident,
                fields,
                discriminant,
            } = variant;
            Ok(Variant {
                name: word(ident),
                style: style_of(fields),
                fields: self.fields(fields, true)?,
                discriminant: (discriminant.as_ref().map(|(_, value)| self.expr(value)))
                    .transpose()?,
                is_default: attrs.iter().any(|it| it.path().is_ident("default")),
                is_exhaustive: find_attribute(attrs, "non_exhaustive").is_none(),
            })
        });
        let variants = variants.collect::<Result<_>>()?;
        self.record(attrs, generics, true, variants)
    }

    /// Other attributes, here and on fields and variants, are taken to be for other crates' derives.
    /// rustc checks every use of the type in a body against the type that they leave.
    fn record(
        &mut self,
        attributes: &[syn::Attribute],
        generics: &syn::Generics,
        is_enum: bool,
        variants: Vec<Variant>,
    ) -> Result<Record> {
        let named = |name| attributes.iter().filter(move |it| it.path().is_ident(name));
        let mut derives = Vec::new();
        for attribute in named("derive") {
            let paths = Punctuated::<syn::Path, syn::Token![,]>::parse_terminated;
            for path in self.parsed(attribute.parse_args_with(paths))? {
                derives.push(self.outside_key(|reader| reader.path(&None, &path))?);
            }
        }
        let reprs = Vec::from_iter(named("repr").flat_map(attribute_arguments));
        let integer = reprs.iter().find_map(|token| match token {
            TokenTree::Ident(name) => crate::infer::Ty::primitive(&word(name)).map(|_| word(name)),
            _ => None,
        });
        Ok(Record {
            generics: self.generics(generics)?,
            is_enum,
            variants,
            derives,
            repr: integer,
        })
    }

    fn fields(&mut self, fields: &syn::Fields, are_public: bool) -> Result<Vec<Field>> {
        let read = fields.iter().enumerate().map(|(place, field)| {
            let syn::Field {
                attrs: _,
                vis,
                modifiers,
                ident,
                colon_token: _,
                ty,
                default,
            } = field;
            self.parsed(modifiers.require_empty())?;
            self.absent(&default.as_ref().map(|(_, value)| value), "default fields")?;
            Ok(Field {
                name: ident
                    .as_ref()
                    .map_or_else(|| place.to_string().into(), word),
                ty: self.ty(ty),
                private_to: (self.index.private_to(self.site.scope, vis)).filter(|_| !are_public),
            })
        });
        read.collect()
    }

    fn trait_header(&mut self, declared: &syn::ItemTrait) -> Result<Trait> {
        let syn::ItemTrait {
            attrs,
            vis: _,
            modifiers,
            unsafety: _,
            trait_token: _,
            ident,
            generics,
            colon_token: _,
            supertraits,
            brace_token: _,
            items: _,
        } = declared;
        self.attributes(attrs, &["helper"])?;
        self.parsed(modifiers.require_empty())?;
        let (mut generics, span) = (self.generics(generics)?, self.at(ident.span()));
        let this = Generic {
            name: "Self".into(),
            constant: None,
            default: None,
            is_anonymous: false,
        };
        generics.parameters.insert(0, this);
        let predicate = (self.self_type(span), self.bounds(supertraits)?);
        generics.predicates.push(predicate);
        Ok(Trait { generics })
    }

    pub(super) fn self_type(&self, span: halide_manifest::diagnostic::Span) -> Type {
        let form = TypeForm::Named(Box::new(self.made_name(span, "Self".into())));
        Type { span, form }
    }

    fn impl_header(&mut self, block: &syn::ItemImpl) -> Result<Impl> {
        let syn::ItemImpl {
            attrs,
            modifiers,
            unsafety: _,
            impl_token,
            generics,
            trait_,
            self_ty,
            brace_token: _,
            items: _,
        } = block;
        self.attributes(attrs, &["helper", "automatically_derived"])?;
        if modifiers.require_empty().is_err() {
            refuse!(self.span(impl_token), "a pipeline has no such `impl`");
        }
        Ok(Impl {
            generics: self.generics(generics)?,
            of_trait: (trait_.as_ref().map(|(path, _)| self.path(&None, path))).transpose()?,
            subject: self.ty(self_ty)?,
        })
    }
}

pub fn style_of(fields: &syn::Fields) -> Style {
    match fields {
        syn::Fields::Named(_) => Style::Named,
        syn::Fields::Unnamed(_) => Style::Numbered,
        syn::Fields::Unit => Style::Unit,
    }
}

/// Takes the members out of an `impl` or a `trait`, each as the item that it would be by itself.
///
/// A value or a type that a trait leaves open becomes `_`, a type's bounds a `where` clause, and a missing body `{ _ }`.
/// A member that the parser keeps as tokens becomes a macro's call, since as little is known of it.
pub fn take_members(block: &mut syn::Item) -> Vec<syn::Item> {
    let member = |tokens| syn::parse2(tokens).unwrap_or_else(|_| syn::parse_quote!(unknown! {}));
    let from_impl = |item| match item {
        syn::ImplItem::Fn(syn::ImplItemFn {
            attrs,
            vis,
            modifiers,
            sig,
            block,
        }) => syn::Item::Fn(syn::ItemFn {
            attrs,
            vis,
            modifiers,
            sig,
            block: Box::new(block),
        }),
        other => member(quote::quote!(#other)),
    };
    let from_trait = |item| match item {
        syn::TraitItem::Fn(syn::TraitItemFn {
            attrs,
            modifiers,
            sig,
            default,
            semi_token: _,
        }) => syn::Item::Fn(syn::ItemFn {
            attrs,
            vis: syn::Visibility::Public(Default::default()),
            modifiers,
            sig,
            block: Box::new(default.unwrap_or_else(|| syn::parse_quote!({ _ }))),
        }),
        syn::TraitItem::Const(syn::TraitItemConst {
            attrs,
            modifiers,
            const_token,
            ident,
            generics,
            colon_token,
            ty,
            default,
            semi_token,
        }) => {
            let (eq_token, value) = default.unwrap_or((Default::default(), syn::parse_quote!(_)));
            syn::Item::Const(syn::ItemConst {
                attrs,
                vis: syn::Visibility::Public(Default::default()),
                modifiers,
                const_token,
                ident,
                generics,
                colon_token,
                ty: Box::new(ty),
                eq_token,
                expr: Box::new(value),
                semi_token,
            })
        }
        syn::TraitItem::Type(syn::TraitItemType {
            attrs,
            modifiers,
            type_token,
            ident,
            mut generics,
            colon_token: _,
            bounds,
            default,
            semi_token,
        }) => {
            let predicate = syn::parse_quote!(Self::#ident: #bounds);
            generics.make_where_clause().predicates.push(predicate);
            let (eq_token, ty) = default.unwrap_or((Default::default(), syn::parse_quote!(_)));
            syn::Item::Type(syn::ItemType {
                attrs,
                vis: syn::Visibility::Public(Default::default()),
                modifiers,
                type_token,
                ident,
                generics,
                eq_token,
                ty: Box::new(ty),
                semi_token,
                where_clause_placement: syn::WhereClausePlacement::Late,
            })
        }
        other => member(quote::quote!(#other)),
    };
    match block {
        syn::Item::Impl(block) => block.items.drain(..).map(from_impl).collect(),
        syn::Item::Trait(block) => block.items.drain(..).map(from_trait).collect(),
        _ => Vec::new(),
    }
}

pub fn receiver_of(member: &syn::Item) -> Option<Receiver> {
    let syn::Item::Fn(function) = member else {
        return None;
    };
    let by_reference = |is_mutable| Receiver::Reference(mutability(is_mutable));
    Some(match &function.sig.receiver()?.kind {
        syn::ReceiverKind::Reference(_, _, is_mutable) => by_reference(is_mutable),
        syn::ReceiverKind::Typed(_, ty) => match &**ty {
            syn::Type::Reference(reference) => by_reference(&reference.mutability),
            _ => Receiver::Value,
        },
        _ => Receiver::Value,
    })
}

pub(super) fn mutability(keyword: &Option<syn::Token![mut]>) -> Mutability {
    match keyword {
        Some(_) => Mutability::Mutable,
        None => Mutability::Shared,
    }
}

/// Each name that a `use` declares, or `None` for a glob, with the path that it stands for.
pub fn imports(tree: &syn::UseTree) -> Vec<(Option<Word>, Vec<Word>)> {
    fn walk(tree: &syn::UseTree, mut path: Vec<Word>, all: &mut Vec<(Option<Word>, Vec<Word>)>) {
        let (last, rename) = match tree {
            syn::UseTree::Path(syn::UsePath {
                ident,
                colon2_token: _,
                tree,
            }) => {
                path.push(word(ident));
                return walk(tree, path, all);
            }
            syn::UseTree::Group(syn::UseGroup {
                brace_token: _,
                items,
            }) => return items.iter().for_each(|tree| walk(tree, path.clone(), all)),
            syn::UseTree::Glob(syn::UseGlob { star_token: _ }) => return all.push((None, path)),
            syn::UseTree::Name(syn::UseName { ident }) => (ident, None),
            syn::UseTree::Rename(syn::UseRename {
                ident,
                as_token: _,
                rename,
            }) => (ident, Some(word(rename))),
        };
        if last != "self" || path.is_empty() {
            path.push(word(last));
        }
        all.push((rename.or(path.last().cloned()), path));
    }
    let mut all = Vec::new();
    walk(tree, Vec::new(), &mut all);
    all
}
