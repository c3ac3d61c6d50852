//! Reading types, paths and generic parameters.

use super::Reader;
use super::items::mutability;
use crate::ast::{Bound, Generic, Generics, Path, Type, TypeForm, Word};
use crate::index::word;
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::refuse;
use syn::{GenericArgument, PathArguments};

impl Reader<'_> {
    pub(super) fn ty(&mut self, ty: &syn::Type) -> Result<Type> {
        let span = self.span(ty);
        let form = self.nested(|_| span, |reader| reader.type_form(span, ty))?;
        Ok(Type { span, form })
    }

    fn boxed_type(&mut self, ty: &syn::Type) -> Result<Box<Type>> {
        self.ty(ty).map(Box::new)
    }

    fn type_form(&mut self, span: Span, ty: &syn::Type) -> Result<TypeForm> {
        let (attributes, form) = match ty {
            syn::Type::Infer(syn::TypeInfer {
                attrs,
                underscore_token: _,
            }) => (attrs, TypeForm::Inferred),
            syn::Type::Paren(syn::TypeParen {
                attrs,
                paren_token: _,
                elem,
            })
            | syn::Type::Group(syn::TypeGroup {
                attrs,
                group_token: _,
                elem,
            }) => (attrs, self.ty(elem)?.form),
            syn::Type::Reference(syn::TypeReference {
                attrs,
                and_token: _,
                lifetime: _,
                mutability: keyword,
                elem,
            }) => (
                attrs,
                TypeForm::Reference(mutability(keyword), self.boxed_type(elem)?),
            ),
            syn::Type::Path(syn::TypePath { attrs, qself, path }) => {
                (attrs, TypeForm::Named(Box::new(self.path(qself, path)?)))
            }
            syn::Type::Tuple(syn::TypeTuple {
                attrs,
                paren_token: _,
                elems,
            }) => {
                let parts = elems.iter().map(|part| self.ty(part));
                (attrs, TypeForm::Tuple(parts.collect::<Result<_>>()?))
            }
            syn::Type::Array(syn::TypeArray {
                attrs,
                bracket_token: _,
                elem,
                semi_token: _,
                len,
            }) => (
                attrs,
                TypeForm::Array(self.boxed_type(elem)?, Some(self.boxed(len)?)),
            ),
            syn::Type::Slice(syn::TypeSlice {
                attrs,
                bracket_token: _,
                elem,
            }) => (attrs, TypeForm::Array(self.boxed_type(elem)?, None)),
            syn::Type::FnPtr(syn::TypeFnPtr {
                attrs,
                lifetimes: _,
                // These two change where it may be called, and not what it gives.
                unsafety: _,
                abi: _,
                fn_token: _,
                paren_token: _,
                inputs,
                variadic,
                output,
            }) => {
                self.absent(variadic, "variadic functions")?;
                (attrs, self.function_type(span, inputs, output)?)
            }
            syn::Type::ImplTrait(syn::TypeImplTrait {
                attrs,
                impl_token: _,
                bounds,
            }) => (attrs, self.impl_trait(span, bounds)?),
            syn::Type::TraitObject(syn::TypeTraitObject {
                attrs,
                dyn_token: _,
                bounds,
            }) => (attrs, TypeForm::Dynamic(self.bounds(bounds)?)),
            _ => refuse!(
                span,
                "a pipeline has no such type: use scalars, tuples, arrays, structs, enums, references, stages or `impl Fn(…) -> …`"
            ),
        };
        self.no_attributes(attributes).map(|()| form)
    }

    fn function_type<'n>(
        &mut self,
        span: Span,
        inputs: impl IntoIterator<Item = &'n syn::NamedArg>,
        output: &syn::ReturnType,
    ) -> Result<TypeForm> {
        let parameters = inputs
            .into_iter()
            .map(|syn::NamedArg { attrs, name: _, ty }| {
                self.no_attributes(attrs).and_then(|()| self.ty(ty))
            });
        let parameters = parameters.collect::<Result<_>>()?;
        Ok(TypeForm::Function(
            parameters,
            Box::new(self.result_type(output, span)?),
        ))
    }

    /// Among a function's parameters, it is a generic parameter with no name.
    fn impl_trait<'b>(
        &mut self,
        span: Span,
        bounds: impl IntoIterator<Item = &'b syn::TypeParamBound>,
    ) -> Result<TypeForm> {
        let bounds = self.bounds(bounds)?;
        let Some(mut generics) = self.open_generics.take() else {
            return Ok(TypeForm::Hidden(bounds));
        };
        let name: Word = format!("impl#{}", generics.parameters.len()).into();
        let named = || TypeForm::Named(Box::new(self.made_name(span, name.clone())));
        let (form, subject) = (
            named(),
            Type {
                span,
                form: named(),
            },
        );
        generics.predicates.push((subject, bounds));
        generics.parameters.push(Generic {
            name,
            constant: None,
            default: None,
            is_anonymous: true,
        });
        self.open_generics = Some(generics);
        Ok(form)
    }

    pub(super) fn path(
        &mut self,
        qualifier: &Option<syn::QSelf>,
        path: &syn::Path,
    ) -> Result<Path> {
        let (read, last) = self.path_and_last(qualifier, path)?;
        match last {
            Some(last) => refuse!(self.span(last), "expected types or constants here"),
            None => Ok(read),
        }
    }

    /// With the arguments of the last name, if they are of a kind that only a bound can have.
    fn path_and_last<'p>(
        &mut self,
        qualifier: &Option<syn::QSelf>,
        whole: &'p syn::Path,
    ) -> Result<(Path, Option<&'p PathArguments>)> {
        let syn::Path {
            leading_colon,
            segments,
        } = whole;
        let (mut names, mut generics, mut last) = (Vec::new(), Vec::new(), None);
        for syn::PathSegment { ident, arguments } in segments {
            self.absent(&last, "such arguments inside a path")?;
            names.push(word(ident));
            generics.push(match arguments {
                PathArguments::None => Vec::new(),
                PathArguments::AngleBracketed(list) => {
                    let (associated, plain): (Vec<_>, Vec<_>) =
                        (listed(list).iter()).partition(|argument| {
                            matches!(
                                argument,
                                GenericArgument::AssocType(_) | GenericArgument::Constraint(_)
                            )
                        });
                    last = associated.first().map(|_| arguments);
                    self.generic_arguments(plain)?
                }
                PathArguments::Parenthesized(_) => {
                    last = Some(arguments);
                    Vec::new()
                }
            });
        }
        let mut path = Path {
            span: self.span(whole),
            site: self.site,
            is_global: leading_colon.is_some(),
            qualifier: None,
            names,
            generics,
            is_shorthand: false,
        };
        match qualifier {
            None => self.paths.add(&path.names, self.site.scope),
            Some(syn::QSelf {
                lt_token,
                ty,
                position,
                as_token: _,
                gt_token: _,
            }) => {
                path.span.start = self.span(lt_token).start;
                path.is_global &= *position > 0;
                path.qualifier = Some(self.ty(ty)?);
                if position + 1 != path.names.len() {
                    refuse!(
                        path.span,
                        "a pipeline has one name after `<…>::`: give the type an alias"
                    );
                }
            }
        }
        Ok((path, last))
    }

    pub(super) fn generic_arguments<'g>(
        &mut self,
        arguments: impl IntoIterator<Item = &'g GenericArgument>,
    ) -> Result<Vec<Type>> {
        let mut read = Vec::new();
        for argument in arguments {
            match argument {
                GenericArgument::Lifetime(_) => {}
                GenericArgument::Type(ty) => read.push(self.ty(ty)?),
                GenericArgument::Const(value) => {
                    let value = self.boxed(value)?;
                    read.push(Type {
                        span: value.span,
                        form: TypeForm::Constant(value),
                    });
                }
                _ => refuse!(self.span(argument), "expected a type or a constant"),
            }
        }
        Ok(read)
    }

    pub(super) fn bounds<'b>(
        &mut self,
        bounds: impl IntoIterator<Item = &'b syn::TypeParamBound>,
    ) -> Result<Vec<Bound>> {
        let mut read = Vec::new();
        for bound in bounds {
            match bound {
                syn::TypeParamBound::Trait(syn::TraitBound {
                    paren_token: _,
                    lifetimes: _,
                    modifiers,
                    maybe,
                    path,
                }) => {
                    self.parsed(modifiers.require_empty())?;
                    // `?Sized` asks for less.
                    if maybe.is_none() {
                        read.push(self.bound(path)?);
                    }
                }
                syn::TypeParamBound::Lifetime(_) | syn::TypeParamBound::PreciseCapture(_) => {}
                _ => refuse!(self.span(bound), "a pipeline has no such bound"),
            }
        }
        Ok(read)
    }

    fn bound(&mut self, written: &syn::Path) -> Result<Bound> {
        let (path, last) = self.outside_key(|reader| reader.path_and_last(&None, written))?;
        let (mut associated, mut nested, mut call) = (Vec::new(), Vec::new(), None);
        match last {
            None | Some(PathArguments::None) => {}
            Some(PathArguments::Parenthesized(syn::ParenthesizedGenericArguments {
                paren_token: _,
                inputs,
                output,
            })) => {
                let (span, form) = (path.span, self.function_type(path.span, inputs, output)?);
                call = Some(Type { span, form });
            }
            Some(PathArguments::AngleBracketed(list)) => {
                for argument in listed(list) {
                    if let GenericArgument::AssocType(syn::AssocType {
                        ident,
                        generics,
                        eq_token: _,
                        ty,
                    }) = argument
                    {
                        self.absent(generics, "bounds on generic associated types")?;
                        // Of all associated types, source keys have an `Iterator`'s `Item` alone.
                        let ty = match path.names.last().is_some_and(|name| &**name == "Iterator") {
                            true => self.ty(ty)?,
                            false => self.outside_key(|reader| reader.ty(ty))?,
                        };
                        associated.push((word(ident), ty));
                    } else if let GenericArgument::Constraint(syn::Constraint {
                        ident,
                        generics,
                        colon_token: _,
                        bounds,
                    }) = argument
                    {
                        self.absent(generics, "bounds on generic associated types")?;
                        nested.push((word(ident), self.bounds(bounds)?));
                    }
                }
            }
        }
        Ok(Bound {
            path,
            associated,
            nested,
            call,
        })
    }

    pub(super) fn generics(&mut self, generics: &syn::Generics) -> Result<Generics> {
        let syn::Generics {
            lt_token: _,
            params,
            gt_token: _,
            where_clause,
        } = generics;
        let mut read = Generics::default();
        for parameter in params {
            self.generic(parameter, &mut read)?;
        }
        let predicates = where_clause.iter().flat_map(|clause| {
            let syn::WhereClause {
                where_token: _,
                predicates,
            } = clause;
            predicates
        });
        for predicate in predicates {
            match predicate {
                syn::WherePredicate::Lifetime(_) => {}
                syn::WherePredicate::Type(syn::PredicateType {
                    attrs,
                    lifetimes: _,
                    bounded_ty,
                    colon_token: _,
                    bounds,
                }) => {
                    self.no_attributes(attrs)?;
                    let subject = self.outside_key(|reader| reader.ty(bounded_ty))?;
                    read.predicates.push((subject, self.bounds(bounds)?));
                }
                _ => refuse!(
                    self.span(predicate),
                    "a pipeline has no such `where` clause"
                ),
            }
        }
        Ok(read)
    }

    fn generic(&mut self, parameter: &syn::GenericParam, read: &mut Generics) -> Result<()> {
        let (attributes, ident, constant, default) = match parameter {
            syn::GenericParam::Lifetime(_) => {
                read.lifetimes += 1;
                return Ok(());
            }
            syn::GenericParam::Const(syn::ConstParam {
                attrs,
                const_token: _,
                ident,
                colon_token: _,
                ty,
                default,
            }) => {
                let default = default
                    .as_ref()
                    .map(|(_, value)| GenericArgument::Const(value.clone()));
                (attrs, ident, Some(self.ty(ty)?), default)
            }
            syn::GenericParam::Type(syn::TypeParam {
                attrs,
                ident,
                colon_token: _,
                bounds,
                default,
            }) => {
                let span = self.at(ident.span());
                let form = TypeForm::Named(Box::new(self.made_name(span, word(ident))));
                read.predicates
                    .push((Type { span, form }, self.bounds(bounds)?));
                let default = default
                    .as_ref()
                    .map(|(_, ty)| GenericArgument::Type(ty.clone()));
                (attrs, ident, None, default)
            }
        };
        self.no_attributes(attributes)?;
        read.parameters.push(Generic {
            name: word(ident),
            constant,
            default: self
                .outside_key(|reader| reader.generic_arguments(&default))?
                .pop(),
            is_anonymous: false,
        });
        Ok(())
    }
}

pub(super) fn listed(
    list: &syn::AngleBracketedGenericArguments,
) -> &syn::punctuated::Punctuated<GenericArgument, syn::Token![,]> {
    let syn::AngleBracketedGenericArguments {
        colon2_token: _,
        lt_token: _,
        args,
        gt_token: _,
    } = list;
    args
}
