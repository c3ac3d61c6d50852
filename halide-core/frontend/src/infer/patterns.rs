//! The types of patterns, and the variables that they declare.

use super::waiting::{Need, Otherwise};
use super::{Inference, Local, Meaning, Shape, Ty};
use crate::ast::{Form, Mutability, Node, NodeId, Path, Pattern, Sequence, Syntax};
use crate::index::{Definition, Namespace};
use halide_manifest::diagnostic::Result;
use halide_manifest::refuse;
use std::rc::Rc;

/// How a plain name binds: by value, or once a reference has been looked through, by reference.
type Mode = Option<Mutability>;

impl<'i> Inference<'_, 'i> {
    /// Declares a pattern's variables, and checks it against the type of a place.
    pub(super) fn match_against(
        &mut self,
        pattern: &'i Pattern,
        subject: &'i Node,
        ty: &Ty,
        may_fail: bool,
    ) -> Result<()> {
        if pattern.borrows_mutably() {
            self.mark_written(subject);
        }
        self.declare(pattern, ty, may_fail)
    }

    /// The variables come into scope at once, though the check may have to wait for `ty`.
    pub(super) fn declare(&mut self, pattern: &'i Pattern, ty: &Ty, may_fail: bool) -> Result<()> {
        self.declare_names(pattern, &mut Vec::new(), may_fail)?;
        self.pattern(pattern, ty, None)
    }

    /// `own` has the variables of the pattern so far, which the cases of a `|` share.
    fn declare_names(
        &mut self,
        pattern: &'i Pattern,
        own: &mut Vec<Rc<Local>>,
        may_fail: bool,
    ) -> Result<()> {
        if let Form::Name { path, .. } = &pattern.form
            && !self.names_value(pattern, path, may_fail)?
        {
            let name = &path.names[0];
            let local = own.iter().find(|local| local.name == *name).cloned();
            let local = local.unwrap_or_else(|| {
                let ty = self.fresh();
                own.push(self.add_local(pattern.id, name, path.site.scope, ty));
                own[own.len() - 1].clone()
            });
            self.mean(pattern.id, Meaning::Binding(local.id, None));
            self.types.of.insert(pattern.id, local.ty.clone());
        }
        let mut children = pattern.children().into_iter();
        children.try_for_each(|child| self.declare_names(child, own, may_fail))
    }

    pub(super) fn add_local(
        &mut self,
        id: NodeId,
        name: &crate::ast::Word,
        scope: crate::index::ModuleId,
        ty: Ty,
    ) -> Rc<Local> {
        let local = Rc::new(Local {
            name: name.clone(),
            id,
            ty,
            scope,
            closure: self.around.closure,
            in_schedule: self.around.in_schedule,
            older: self.around.locals.take(),
        });
        self.around.locals.insert(local).clone()
    }

    /// Whether a bare name is that of a constant or a variant, and so declares nothing.
    fn names_value(&mut self, pattern: &Pattern, path: &'i Path, may_fail: bool) -> Result<bool> {
        let is_bare = matches!(
            pattern.form,
            Form::Name {
                borrows: None,
                is_mutable: false,
                also: None,
                ..
            }
        );
        let looks_constant = path.names[0].starts_with(char::is_uppercase);
        // A constant where the pattern cannot fail is rustc's to refuse.
        if !is_bare || !may_fail && !looks_constant {
            return Ok(false);
        }
        let found = self.index.resolve(path, 1, Namespace::Values);
        if self.index.is_matched_by_name(&found.definition) {
            return Ok(true);
        }
        let is_imported =
            matches!(&found.definition, Definition::Outside(names) if names.len() > 1);
        let is_guessed = found.trail.conditions.iter().any(|it| it.truth.is_guess());
        if may_fail && looks_constant && (is_imported || is_guessed || found.trail.is_open) {
            return Err(self.missing(path, Namespace::Values));
        }
        if may_fail {
            self.confirm_binding(path);
        }
        Ok(false)
    }

    fn pattern(&mut self, pattern: &'i Pattern, ty: &Ty, mode: Mode) -> Result<()> {
        let span = pattern.span;
        match (&pattern.form, self.types.meanings.get(&pattern.id)) {
            (Form::Any, _) => Ok(()),
            (Form::Name { borrows, also, .. }, Some(&Meaning::Binding(variable, _))) => {
                // `mut` binds by value, whatever has been looked through.
                let is_mutable = matches!(
                    pattern.form,
                    Form::Name {
                        is_mutable: true,
                        ..
                    }
                );
                let borrow = borrows.or(mode.filter(|_| !is_mutable));
                let bound = borrow.map_or_else(|| ty.clone(), |it| Ty::reference(it, ty.clone()));
                self.mean(pattern.id, Meaning::Binding(variable, borrow));
                let own = self
                    .types
                    .of
                    .remove(&pattern.id)
                    .unwrap_or_else(|| bound.clone());
                self.agree(span, &bound, &own)?;
                also.iter()
                    .try_for_each(|also| self.pattern(also, ty, mode))
            }
            (Form::Either(cases), _) => cases
                .iter()
                .try_for_each(|case| self.pattern(case, ty, mode)),
            (Form::Typed(inner, written), _) => {
                let written = self.written(written)?;
                self.agree(span, ty, &written)?;
                self.pattern(inner, &written, mode)
            }
            _ => {
                let own = ty.clone();
                let check =
                    move |this: &mut Self| this.structure(pattern, &own, mode).map(|()| Ty::unit());
                self.after(span, ty, (Need::Pointee, Otherwise::Guesses), check)
                    .map(drop)
            }
        }
    }

    /// A pattern that looks inside its value.
    fn structure(&mut self, pattern: &'i Pattern, given: &Ty, mode: Mode) -> Result<()> {
        let span = pattern.span;
        if let Form::Reference(inner) = &pattern.form {
            let head = self.unifier.head(given);
            let mutability = head
                .as_reference()
                .map_or(Mutability::Shared, |(own, _)| own);
            let pointee = self.fresh();
            self.agree(span, &Ty::reference(mutability, pointee.clone()), given)?;
            self.mean(pattern.id, Meaning::Deref(mutability));
            return self.pattern(inner, &pointee, None);
        }
        let (ty, derefs) = self.follow_references(pattern.id, given);
        let shared = derefs
            .iter()
            .chain(&mode)
            .find(|&&it| it == Mutability::Shared);
        let mode = shared.or(derefs.first()).copied().or(mode);
        match &pattern.form {
            Form::Name { path, .. } => {
                let Some((meaning, own)) = self.global(path)? else {
                    return Err(self.missing(path, Namespace::Values));
                };
                self.mean(pattern.id, meaning);
                self.record(pattern.id, own.clone());
                self.same_value(span, &own, &ty)
            }
            Form::Value(range) if matches!(range.syntax, Syntax::Range(..)) => {
                let own = self.infer(range)?;
                self.expect_range_of(span, &own, &ty)
            }
            Form::Value(value) => {
                let own = self.infer(value)?;
                self.same_value(span, &own, &ty)
            }
            Form::Tuple(parts) => {
                if parts.rest.is_none() {
                    let fields =
                        Ty::tuple(Vec::from_iter(parts.before.iter().map(|_| self.fresh())));
                    self.agree(span, &fields, &ty)?;
                }
                match self.unifier.head(&ty) {
                    Ty::Made(Shape::Tuple, fields) => self.parts(pattern, parts, &fields, mode),
                    _ => refuse!(span, "expected `{}`, found a tuple", self.describe(&ty)),
                }
            }
            Form::Array(parts) => self.array_pattern(pattern, parts, &ty, mode),
            Form::Constructor(path, parts) => {
                let Some((Meaning::Variant(variant), made)) = self.global(path)? else {
                    return Err(self.missing(path, Namespace::Values));
                };
                let [fields, own] = made.parts() else {
                    refuse!(span, "`{path}` has no fields");
                };
                self.agree(span, own, &ty)?;
                self.mean(pattern.id, Meaning::Variant(variant));
                self.parts(pattern, parts, fields.parts(), mode)
            }
            Form::Struct(path, fields) => {
                let (own, variant) = self.variant_named(path)?;
                self.agree(span, &own, &ty)?;
                self.mean(pattern.id, Meaning::Variant(variant));
                self.record(pattern.id, own.clone());
                let types = self.fields_of(span, &own, variant)?;
                fields.iter().try_for_each(|(name, field)| {
                    let place = self.field_named(field.span, &own, variant, name)?;
                    self.pattern(field, &types[place], mode)
                })
            }
            Form::Any | Form::Reference(_) | Form::Either(_) | Form::Typed(..) => Ok(()),
        }
    }

    /// A literal or a constant, against a type whose references have been followed.
    fn same_value(
        &mut self,
        span: halide_manifest::diagnostic::Span,
        own: &Ty,
        ty: &Ty,
    ) -> Result<()> {
        let own = self.unifier.pointee(own);
        match (own.element(), ty.element()) {
            (Some(own), Some(element)) => self.agree(span, own, element),
            _ => self.agree(span, &own, ty),
        }
    }

    fn parts(
        &mut self,
        pattern: &Pattern,
        parts: &'i Sequence,
        types: &[Ty],
        mode: Mode,
    ) -> Result<()> {
        let Some(mut placed) = parts.placed(types.len()) else {
            refuse!(
                pattern.span,
                "this pattern is for a value that has {} fields",
                types.len()
            );
        };
        placed.try_for_each(|(place, part)| self.pattern(part, &types[place], mode))
    }

    fn array_pattern(
        &mut self,
        pattern: &Pattern,
        parts: &'i Sequence,
        ty: &Ty,
        mode: Mode,
    ) -> Result<()> {
        let (span, element) = (pattern.span, self.fresh());
        let named = (parts.before.len() + parts.after.len()) as i128;
        let length = if parts.rest.is_some() {
            self.fresh()
        } else {
            Ty::Count(named)
        };
        let is_slice = ty.shape() == Some(Shape::Slice);
        let whole = match is_slice {
            true => Ty::slice(element.clone()),
            false => Ty::array(element.clone(), length.clone()),
        };
        self.agree(span, &whole, ty)?;
        for part in parts.before.iter().chain(&parts.after) {
            self.pattern(part, &element, mode)?;
        }
        let rest = match parts.rest.as_deref() {
            None
            | Some(Pattern {
                form: Form::Any, ..
            }) => return Ok(()),
            Some(rest) if is_slice => return self.pattern(rest, &whole, mode),
            Some(rest) => rest,
        };
        let left = self.after(
            span,
            &length.clone(),
            (Need::Head, Otherwise::Fails),
            move |this| {
                Ok(match this.unifier.head(&length) {
                    Ty::Count(length) => Ty::Count((length - named).max(0)),
                    other => other,
                })
            },
        )?;
        self.pattern(rest, &Ty::array(element, left), mode)
    }
}
