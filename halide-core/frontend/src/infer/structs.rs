//! The types of structs, their literals and their patterns.

use super::{Inference, Shape, Ty};
use crate::ast::{Node, Pattern, Record, Type, Word};
use crate::index::ItemId;
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::refuse;

impl Inference<'_, '_> {
    pub(super) fn struct_type(
        &mut self,
        span: Span,
        name: &str,
        item: ItemId,
        read: &Option<(&'static Record, Vec<Type>)>,
    ) -> Result<Ty> {
        let Some((record, types)) = read else {
            refuse!(
                span,
                "a pipeline cannot use `{name}`: its structs have named fields, of scalars, tuples, arrays and structs, and no generic parameters"
            );
        };
        self.evaluator.enter(item, name, span)?;
        let outer = std::mem::take(&mut self.generics);
        let parts = self.all_written(types);
        self.generics = outer;
        self.evaluator.leave();
        match parts {
            Ok(parts) => Ok(Ty::made(Shape::Struct(record), parts)),
            // No macro has the struct's own tokens.
            Err(error) => refuse!(span, "in a field of `{name}`, {}", error.message),
        }
    }

    pub(super) fn field(&mut self, span: Span, ty: &Ty, name: &str) -> Result<usize> {
        match ty.field(name) {
            Some(place) => Ok(place),
            None => refuse!(
                span,
                "`{}` has no field `{name}`",
                self.unifier.describe(ty)
            ),
        }
    }

    pub(super) fn struct_literal(
        &mut self,
        node: &Node,
        written: &Type,
        fields: &[(Word, Node)],
        rest: Option<&Node>,
    ) -> Result<Ty> {
        let ty = self.written(written)?;
        for (name, value) in fields {
            let place = self.field(value.span, &ty, name)?;
            self.expect(value, &ty.parts()[place])?;
        }
        let Some(Shape::Struct(record)) = ty.shape() else {
            refuse!(written.span, "`{ty}` is not a struct");
        };
        let is_missing = |field: &&&str| fields.iter().all(|(name, _)| **name != ***field);
        match (rest, record.fields.iter().find(is_missing)) {
            (Some(rest), _) => self.expect(rest, &ty)?,
            (None, Some(missing)) => refuse!(node.span, "the field `{missing}` is missing"),
            (None, None) => {}
        }
        Ok(self.record(node, ty))
    }

    pub(super) fn struct_pattern(
        &mut self,
        pattern: &Pattern,
        written: &Type,
        fields: &[(Word, Pattern)],
        found: &Ty,
    ) -> Result<()> {
        let ty = self.written(written)?;
        self.agree(pattern.span, found, &ty)?;
        for (name, field) in fields {
            let place = self.field(field.span, &ty, name)?;
            self.pattern(field, &ty.parts()[place])?;
        }
        self.types.of.insert(pattern.id, ty);
        Ok(())
    }

    /// The front end reads no `impl`, and so cannot know a struct's order, equality or default.
    pub(super) fn refuse_traits_of_structs(&mut self) -> Result<()> {
        for (span, ty) in std::mem::take(&mut self.with_traits) {
            if let Some(record) = self.unifier.resolve(&ty).held_struct() {
                refuse!(
                    span,
                    "a pipeline cannot call the traits of `{}`: use its fields",
                    record.name
                );
            }
        }
        Ok(())
    }
}
