//! Reading patterns, types and paths.

use super::Reader;
use crate::ast::{Form, Path, Pattern, Syntax, Type, TypeForm};
use crate::index::word;
use halide_manifest::diagnostic::Result;
use halide_manifest::refuse;
use syn::{GenericArgument, Pat, PathArguments};

impl Reader<'_> {
    pub(super) fn pattern(&mut self, pattern: &Pat) -> Result<Pattern> {
        let span = self.span(pattern);
        let form = match pattern {
            Pat::Paren(inner) => return self.pattern(&inner.pat),
            Pat::Reference(inner) => return self.pattern(&inner.pat),
            _ => self.nested(|_| span, |reader| reader.pattern_form(pattern))?,
        };
        Ok(Pattern {
            id: self.next_id(),
            span,
            form,
        })
    }

    fn pattern_form(&mut self, pattern: &Pat) -> Result<Form> {
        Ok(match pattern {
            Pat::Wild(_) => Form::Any,
            Pat::Ident(name) if name.by_ref.is_none() || name.mutability.is_none() => Form::Name {
                path: self.path_here(vec![word(&name.ident)], Vec::new()),
                mutable: name.mutability.is_some(),
                also: name
                    .subpat
                    .as_ref()
                    .map(|(_, also)| self.pattern(also).map(Box::new))
                    .transpose()?,
            },
            Pat::Lit(literal) => Form::Value(self.literal(&literal.lit)?),
            Pat::Range(range) => Form::Value(self.range(range)?),
            Pat::Path(path) => {
                let syntax = Syntax::Path(self.path(&path.qself, &path.path)?);
                Form::Value(self.node(self.span(path), syntax))
            }
            Pat::Tuple(tuple) => self.parts(&tuple.elems, false)?,
            Pat::Struct(fields) => self.struct_pattern(fields)?,
            Pat::Slice(array) => self.parts(&array.elems, true)?,
            Pat::TupleStruct(some) if some.path.is_ident("Some") && some.elems.len() == 1 => {
                Form::Some(Box::new(self.pattern(&some.elems[0])?))
            }
            Pat::Or(either) => Form::Either(
                either
                    .cases
                    .iter()
                    .map(|case| self.pattern(case))
                    .collect::<Result<_>>()?,
            ),
            Pat::Type(typed) => {
                Form::Typed(Box::new(self.pattern(&typed.pat)?), self.ty(&typed.ty)?)
            }
            _ => refuse!(
                self.span(pattern),
                "a pipeline has no such pattern: use names, literals, ranges, tuples, arrays and structs"
            ),
        })
    }

    fn parts<'p>(
        &mut self,
        patterns: impl IntoIterator<Item = &'p Pat>,
        array: bool,
    ) -> Result<Form> {
        let (mut parts, mut rest) = (Vec::new(), None);
        for pattern in patterns {
            match pattern {
                Pat::Rest(_) if rest.is_none() => rest = Some(parts.len()),
                _ => parts.push(self.pattern(pattern)?),
            }
        }
        Ok(Form::Parts { parts, rest, array })
    }

    pub(super) fn path(
        &mut self,
        qualifier: &Option<syn::QSelf>,
        path: &syn::Path,
    ) -> Result<Path> {
        if qualifier.is_some() {
            refuse!(
                self.span(path),
                "a pipeline has no paths that start with `<…>`: write `Type::name`"
            );
        }
        let mut generics = Vec::new();
        for segment in &path.segments {
            if let PathArguments::AngleBracketed(list) = &segment.arguments {
                generics.extend(self.generic_arguments(&list.args)?);
            }
        }
        let names = path
            .segments
            .iter()
            .map(|segment| word(&segment.ident))
            .collect();
        Ok(self.path_here(names, generics))
    }

    pub(super) fn generic_arguments<'g>(
        &mut self,
        arguments: impl IntoIterator<Item = &'g GenericArgument>,
    ) -> Result<Vec<Type>> {
        let wanted = arguments
            .into_iter()
            .filter(|argument| !matches!(argument, GenericArgument::Lifetime(_)));
        wanted
            .map(|argument| self.generic_argument(argument))
            .collect()
    }

    pub fn generic_argument(&mut self, argument: &GenericArgument) -> Result<Type> {
        match argument {
            GenericArgument::Type(ty) | GenericArgument::AssocType(syn::AssocType { ty, .. }) => {
                self.ty(ty)
            }
            GenericArgument::Const(value) => {
                let value = self.boxed(value)?;
                Ok(Type {
                    span: value.span,
                    form: TypeForm::Constant(value),
                })
            }
            _ => refuse!(self.span(argument), "expected a type or a constant"),
        }
    }

    pub(super) fn ty(&mut self, ty: &syn::Type) -> Result<Type> {
        let span = self.span(ty);
        let form = self.nested(|_| span, |reader| reader.type_form(ty))?;
        let Some(form) = form else {
            refuse!(
                span,
                "a pipeline has no such type: use scalars, tuples, arrays, stages or `impl Fn(…) -> …`"
            );
        };
        Ok(Type { span, form })
    }

    fn type_form(&mut self, ty: &syn::Type) -> Result<Option<TypeForm>> {
        Ok(Some(match ty {
            syn::Type::Infer(_) => TypeForm::Inferred,
            syn::Type::Paren(syn::TypeParen { elem, .. })
            | syn::Type::Group(syn::TypeGroup { elem, .. })
            | syn::Type::Reference(syn::TypeReference { elem, .. }) => self.ty(elem)?.form,
            syn::Type::Path(path) => TypeForm::Named(self.path(&path.qself, &path.path)?),
            syn::Type::Tuple(tuple) => TypeForm::Tuple(self.types(&tuple.elems)?),
            syn::Type::Array(array) => TypeForm::Array(
                Box::new(self.ty(&array.elem)?),
                Some(self.boxed(&array.len)?),
            ),
            syn::Type::Slice(slice) => TypeForm::Array(Box::new(self.ty(&slice.elem)?), None),
            syn::Type::FnPtr(function) => {
                let parameters = self.types(function.inputs.iter().map(|input| &input.ty))?;
                TypeForm::Function(
                    parameters,
                    Box::new(self.result_type(&function.output, self.span(ty))?),
                )
            }
            syn::Type::ImplTrait(syn::TypeImplTrait { bounds, .. })
            | syn::Type::TraitObject(syn::TypeTraitObject { bounds, .. }) => {
                return Ok(self.bound(bounds)?.map(|bound| bound.form));
            }
            _ => return Ok(None),
        }))
    }

    fn types<'t>(&mut self, types: impl IntoIterator<Item = &'t syn::Type>) -> Result<Vec<Type>> {
        types.into_iter().map(|ty| self.ty(ty)).collect()
    }

    /// The type that a bound of `Fn` or `Iterator` stands for.
    pub(super) fn bound<'b>(
        &mut self,
        bounds: impl IntoIterator<Item = &'b syn::TypeParamBound>,
    ) -> Result<Option<Type>> {
        for bound in bounds {
            let syn::TypeParamBound::Trait(syn::TraitBound { path, .. }) = bound else {
                continue;
            };
            let span = self.span(path);
            let form = match path
                .segments
                .last()
                .map(|last| (&last.ident, &last.arguments))
            {
                Some((_, PathArguments::Parenthesized(call))) => TypeForm::Function(
                    self.types(call.inputs.iter().map(|input| &input.ty))?,
                    Box::new(self.result_type(&call.output, span)?),
                ),
                Some((name, PathArguments::AngleBracketed(list)))
                    if name == "Iterator" && list.args.len() == 1 =>
                {
                    TypeForm::Iterator(Box::new(self.generic_argument(&list.args[0])?))
                }
                _ => continue,
            };
            return Ok(Some(Type { span, form }));
        }
        Ok(None)
    }
}
