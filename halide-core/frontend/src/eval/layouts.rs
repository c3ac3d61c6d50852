//! Finds the [`Layout`] of a parameter's or a result's type, or says why it has none.

use super::Evaluator;
use super::value::{Value, tag};
use crate::ast::Mutability;
use crate::index::{Definition, ItemId};
use crate::infer::{Shape, Ty, VEC};
use halide_ir::Expr;
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::{Constructor, Enumeration, Layout, limits, refuse};
use std::rc::Rc;

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Argument,
    Result,
}

/// The state of one walk over a type.
struct Walk {
    span: Span,
    direction: Direction,
    /// Stops at a type that holds itself.
    depth: usize,
    /// The parts so far.
    parts: usize,
}

impl Evaluator<'_> {
    /// With the type's zero, in which an enum has the fields of all its variants.
    pub(super) fn layout_of(
        &mut self,
        span: Span,
        ty: &Ty,
        direction: Direction,
    ) -> Result<(Layout, Value)> {
        let mut walk = Walk {
            span,
            direction,
            depth: 0,
            parts: 0,
        };
        self.layout_within(&mut walk, ty)
    }

    fn layout_within(&mut self, walk: &mut Walk, ty: &Ty) -> Result<(Layout, Value)> {
        self.check_calls(walk.span, walk.depth)?;
        self.spend(walk.span, 1)?;
        walk.depth += 1;
        let (layout, zero) = self.own_layout(walk, ty)?;
        walk.depth -= 1;
        walk.parts += usize::from(layout.own_part("").is_some());
        if walk.parts > limits::PARTS {
            refuse!(
                walk.span,
                "this has more than {} fields and items, or an array of more than {} scalars: pass a buffer",
                limits::PARTS,
                limits::COMPONENTS
            );
        }
        Ok((layout, zero))
    }

    fn own_layout(&mut self, walk: &mut Walk, ty: &Ty) -> Result<(Layout, Value)> {
        if let Some(zero) = self.element_of(walk.span, ty)? {
            return Ok((Layout::Element, zero));
        }
        Ok(match (ty.shape(), ty.parts(), ty.scalar()) {
            (.., Some(scalar)) if *ty == Ty::Char => (Layout::Char, Expr::zero(scalar).into()),
            (.., Some(scalar)) => (Layout::Size, Expr::zero(scalar).into()),
            (Some(Shape::Reference(Mutability::Shared)), [pointee], _)
                if walk.direction == Direction::Argument =>
            {
                let (pointee, zero) = self.layout_within(walk, pointee)?;
                (Layout::Reference(Box::new(pointee)), zero)
            }
            (Some(Shape::Tuple), members, _) => {
                let (members, zeros) = self.layouts_within(walk, members.iter())?;
                (Layout::Tuple(members), Value::tuple(zeros))
            }
            (Some(Shape::Array), &[ref item, Ty::Count(length)], _) => {
                let (items, zeros) = self.layouts_within(walk, (0..length).map(|_| item))?;
                (Layout::Array(items), Value::array(zeros))
            }
            (Some(Shape::Record(item)), [content], _) if item == self.index.known("Option") => {
                let (content, zero) = self.layout_within(walk, content)?;
                let zero = Value::maybe(Expr::bool(false), zero);
                (Layout::Option(Box::new(content)), zero)
            }
            (Some(Shape::Record(item)), ..) => match self.variants(ty) {
                Some(count) => self.enum_layout(walk, ty, item, count)?,
                None => {
                    let (mut own, zero) = self.constructor(walk, ty, item, None)?;
                    own.name = self.index.describe(ty);
                    (Layout::Struct(own), zero)
                }
            },
            _ => refuse!(
                walk.span,
                "{} cannot {} a `{}`: {}",
                match walk.direction {
                    Direction::Argument => "an argument",
                    Direction::Result => "a result",
                },
                if walk.depth > 1 { "hold" } else { "be" },
                self.index.describe(ty),
                advice(ty, walk.direction)
            ),
        })
    }

    fn layouts_within<'t>(
        &mut self,
        walk: &mut Walk,
        types: impl Iterator<Item = &'t Ty>,
    ) -> Result<(Vec<Layout>, Vec<Value>)> {
        types.map(|ty| self.layout_within(walk, ty)).collect()
    }

    fn enum_layout(
        &mut self,
        walk: &mut Walk,
        ty: &Ty,
        item: ItemId,
        count: usize,
    ) -> Result<(Layout, Value)> {
        let name = self.index.describe(ty);
        if count == 0 {
            refuse!(
                walk.span,
                "`{name}` has no variant, so it has no value to pass"
            );
        }
        let (mut variants, mut zeros) = (Vec::new(), Vec::new());
        for (variant, discriminant) in self.discriminants(walk.span, ty)?.into_iter().enumerate() {
            let (own, zero) = self.constructor(walk, ty, item, Some(variant))?;
            // One of a `#[repr(u64)]` keeps its bits.
            variants.push((own, discriminant.as_int().unwrap_or_default() as i64));
            zeros.push(zero);
        }
        let zero = Value::Enum(tag(0, count), Rc::new(zeros));
        Ok((Layout::Enum(Enumeration { name, variants }), zero))
    }

    /// A struct, or one variant. The generated function stands beside the pipeline, and can use only
    /// what is visible there.
    fn constructor(
        &mut self,
        walk: &mut Walk,
        ty: &Ty,
        item: ItemId,
        variant: Option<usize>,
    ) -> Result<(Constructor, Value)> {
        let (index, viewer, span) = (self.index, self.scope_of_pipeline, walk.span);
        let (name, place) = (&index.declared(item).name, variant.unwrap_or(0));
        let types = self.fields(span, ty, place)?;
        let Some(declared) = index.record(item).map(|record| &record.variants[place]) else {
            refuse!(span, "the definition of `{name}` cannot be read");
        };
        let mut fields = declared.fields.iter();
        if let Some(hidden) = fields.find(|field| !index.sees(viewer, field.private_to)) {
            refuse!(
                span,
                "a `{name}` is passed field by field, but `{}` is private here: make it `pub` or `pub(crate)`",
                hidden.name
            );
        }
        let path = match variant {
            Some(variant) => index.path_to(&Definition::Variant(item, variant), viewer),
            None if walk.direction == Direction::Result => index.path_to_item(item, viewer),
            None => Some(String::new()),
        };
        let Some(path) = path else {
            refuse!(
                span,
                "the generated function must name `{name}`, which is private here: make it and its module `pub` or `pub(crate)`"
            );
        };
        let (layouts, zeros) = self.layouts_within(walk, types.iter())?;
        let names = declared.fields.iter().map(|field| field.name.to_string());
        let own = Constructor {
            name: declared.name.to_string(),
            path,
            fields: names.zip(layouts).collect(),
        };
        Ok((own, Value::tuple(zeros)))
    }
}

/// The nearest thing that can be passed.
fn advice(ty: &Ty, direction: Direction) -> &'static str {
    match (direction, ty.shape()) {
        (Direction::Argument, Some(Shape::Slice | VEC)) => {
            "take an `In<T, 1>`, for which a caller passes a slice"
        }
        (Direction::Argument, Some(Shape::Stage | Shape::Function)) => {
            "a buffer is a parameter of its own, written as `In<T, N>` or `InOut<T, N>`"
        }
        (Direction::Argument, Some(Shape::Reference(_))) => {
            "take it by value or by `&` and return what changes, or take an `InOut<T, N>`"
        }
        (Direction::Result, Some(Shape::Stage | Shape::Function | VEC)) => {
            "a stage or a list is returned alone or in a tuple, written as `Out<T, N>` or `Vec<T>`"
        }
        (Direction::Result, Some(Shape::Reference(_))) => "return it by value",
        _ if ty.is_range() => "pass its two ends",
        _ => "use scalars, and arrays, tuples, structs, enums and `Option`s of them",
    }
}
