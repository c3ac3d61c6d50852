//! The signatures of methods.

use super::types::{BOOL, Class, I32, USIZE};
use super::{Inference, Rule, Shape, Ty, check_count};
use halide_ir::Scalar;
use halide_ir::numerics::{self, Form, Method, Slot};
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::refuse;

/// The parameters after the receiver, and the result.
type Signature = (Vec<Ty>, Ty);

impl Inference<'_, '_> {
    pub(super) fn method_signature(
        &mut self,
        span: Span,
        receiver: &Ty,
        name: &str,
        generics: &[Ty],
        count: usize,
    ) -> Result<Signature> {
        let found = match (name, receiver.shape(), receiver.parts()) {
            ("clone" | "to_owned", ..) => Some((vec![], receiver.clone())),
            ("into", None, _) => Some((vec![], self.fresh())),
            ("into", ..) => Some((vec![], receiver.clone())),
            (_, None, _) => self.scalar_method(span, receiver, name, generics)?,
            (_, Some(Shape::Array), [element, length]) => {
                self.array_method(span, name, element, length)?
            }
            (_, Some(Shape::Iterator), [item]) => {
                self.iterator_method(span, name, item, generics)?
            }
            (_, Some(Shape::Option), [inner]) => self.option_method(name, inner),
            (_, Some(Shape::Stage | Shape::Function), _) => {
                self.stage_method(span, receiver, name)?
            }
            ("lanes", Some(Shape::Named("Target")), _) if generics.len() == 1 => {
                Some((vec![], self.integer()))
            }
            ("lanes", Some(Shape::Named("Target")), _) => {
                refuse!(span, "name the type of the lanes: `target.lanes::<f32>()`")
            }
            ("width" | "height" | "depth", ..) if *receiver == Ty::kernel_context() => {
                Some((vec![], I32))
            }
            ("arch", Some(Shape::Named("Target")), _) => Some((vec![], Ty::named("str"))),
            ("has", Some(Shape::Named("Target")), _) => Some((vec![Ty::named("str")], BOOL)),
            _ => None,
        };
        let Some(signature) = found else {
            if receiver.is_callable() && super::schedules::is_directive(name) {
                refuse!(
                    span,
                    "`{name}` is a directive: move it into a `#[schedule]` block"
                );
            }
            refuse!(
                span,
                "in a pipeline, `{}` has no method `{name}`",
                self.unifier.describe(receiver)
            );
        };
        check_count(span, signature.0.len(), count)?;
        let with_traits = match name {
            "contains" | "sort" | "sort_unstable" | "min" | "max" | "sum" | "product"
            | "unwrap_or_default" => Some(receiver),
            "min_by_key" | "max_by_key" => signature.0.first().and_then(|key| key.parts().last()),
            _ => None,
        };
        self.with_traits
            .extend(with_traits.map(|ty| (span, ty.clone())));
        Ok(signature)
    }

    fn integer(&mut self) -> Ty {
        self.unifier.fresh(Class::Integer)
    }

    fn scalar_method(
        &mut self,
        span: Span,
        this: &Ty,
        name: &str,
        generics: &[Ty],
    ) -> Result<Option<Signature>> {
        let result = self.fresh();
        Ok(match (name, numerics::method(name)) {
            (_, Some(method)) if matches!(method.form, Form::Method | Form::Extension) => {
                let (parameters, result) = self.numeric_signature(span, method, this, generics)?;
                Some((parameters[1..].to_vec(), result))
            }
            ("checked_add" | "checked_sub" | "checked_mul" | "checked_div" | "checked_rem", _) => {
                Some((vec![this.clone()], Ty::option(this.clone())))
            }
            ("then_some", _) => Some((vec![result.clone()], Ty::option(result))),
            ("then", _) => Some((vec![Ty::function([], result.clone())], Ty::option(result))),
            _ => None,
        })
    }

    /// With the receiver among the parameters.
    pub(super) fn numeric_signature(
        &mut self,
        span: Span,
        method: &Method,
        this: &Ty,
        generics: &[Ty],
    ) -> Result<Signature> {
        let mut types = method.types.iter();
        if let (Some(only), None) = (types.next(), types.next()) {
            self.agree(span, this, &Ty::Scalar(only))?;
        }
        let parameters = method
            .parameters
            .iter()
            .map(|&slot| self.slot(span, slot, this, generics));
        Ok((
            parameters.collect::<Result<_>>()?,
            self.slot(span, method.result, this, generics)?,
        ))
    }

    fn slot(&mut self, span: Span, slot: Slot, this: &Ty, generics: &[Ty]) -> Result<Ty> {
        Ok(match slot {
            Slot::Same => this.clone(),
            Slot::Unsigned if *this == USIZE => USIZE,
            Slot::Weight if self.unifier.class(this) == Some(Class::Float) => this.clone(),
            Slot::Fixed(scalar) => Ty::Scalar(scalar),
            Slot::Pair(first, second) => Ty::tuple([
                self.slot(span, *first, this, generics)?,
                self.slot(span, *second, this, generics)?,
            ]),
            Slot::Bytes => Ty::array(
                Ty::Scalar(Scalar::U8),
                self.derive(span, this, Rule::Slot(slot))?,
            ),
            Slot::Coordinates => Ty::array(I32, self.fresh()),
            Slot::Target => generics.first().cloned().unwrap_or_else(|| self.fresh()),
            _ => self.derive(span, this, Rule::Slot(slot))?,
        })
    }

    fn array_method(
        &mut self,
        span: Span,
        name: &str,
        element: &Ty,
        length: &Ty,
    ) -> Result<Option<Signature>> {
        let (element, other) = (element.clone(), self.fresh());
        Ok(Some(match name {
            "map" => (
                vec![Ty::function([element], other.clone())],
                Ty::array(other, length.clone()),
            ),
            "iter" | "iter_mut" | "into_iter" => (vec![], Ty::iterator(element)),
            "windows" | "chunks" | "chunks_exact" => (vec![USIZE], Ty::iterator(Ty::list(element))),
            "to_vec" | "as_slice" => (vec![], Ty::list(element)),
            "len" => (vec![], USIZE),
            "is_empty" => (vec![], BOOL),
            "contains" => (vec![element], BOOL),
            "first" | "last" | "pop" => (vec![], Ty::option(element)),
            "get" => (vec![USIZE], Ty::option(element)),
            "push" | "fill" => (vec![element], Ty::unit()),
            "insert" => (vec![USIZE, element], Ty::unit()),
            "remove" => (vec![USIZE], element),
            "swap" => (vec![USIZE, USIZE], Ty::unit()),
            "reverse" | "sort" | "sort_unstable" => (vec![], Ty::unit()),
            "extend" => (vec![self.yielding(span, &element)?], Ty::unit()),
            _ => return Ok(None),
        }))
    }

    /// An unknown type whose items are of this one.
    fn yielding(&mut self, span: Span, item: &Ty) -> Result<Ty> {
        let all = self.fresh();
        let yielded = self.derive(span, &all, Rule::Item)?;
        self.agree(span, &yielded, item)?;
        Ok(all)
    }

    fn iterator_method(
        &mut self,
        span: Span,
        name: &str,
        item: &Ty,
        generics: &[Ty],
    ) -> Result<Option<Signature>> {
        let (same, other) = (Ty::iterator(item.clone()), self.fresh());
        let (test, found) = (Ty::function([item.clone()], BOOL), Ty::option(item.clone()));
        let to = |result: &Ty| vec![Ty::function([item.clone()], result.clone())];
        let (parameters, result) = match name {
            "map" => (to(&other), Ty::iterator(other)),
            "flat_map" => (to(&self.yielding(span, &other)?), Ty::iterator(other)),
            "filter_map" => (to(&Ty::option(other.clone())), Ty::iterator(other)),
            "flatten" => (vec![], Ty::iterator(self.derive(span, item, Rule::Item)?)),
            "filter" | "take_while" => (vec![test], same),
            "rev" | "copied" | "cloned" | "into_iter" => (vec![], same),
            "step_by" | "skip" | "take" => (vec![USIZE], same),
            "enumerate" => (vec![], Ty::iterator(Ty::tuple([USIZE, item.clone()]))),
            "zip" => (
                vec![self.yielding(span, &other)?],
                Ty::iterator(Ty::tuple([item.clone(), other])),
            ),
            "chain" => (vec![self.yielding(span, item)?], same),
            "sum" | "product" => (vec![], item.clone()),
            "fold" => (
                vec![
                    other.clone(),
                    Ty::function([other.clone(), item.clone()], other.clone()),
                ],
                other,
            ),
            "reduce" => (
                vec![Ty::function([item.clone(), item.clone()], item.clone())],
                found,
            ),
            "min" | "max" | "last" => (vec![], found),
            "min_by_key" | "max_by_key" => (to(&other), found),
            "count" | "len" => (vec![], USIZE),
            "any" | "all" => (vec![test], BOOL),
            "find" => (vec![test], found),
            "position" => (vec![test], Ty::option(USIZE)),
            "for_each" => (to(&other), Ty::unit()),
            "collect" => (vec![], Ty::list(item.clone())),
            "contains" => (vec![item.clone()], BOOL),
            "is_empty" => (vec![], BOOL),
            _ => return Ok(None),
        };
        if let ("sum" | "product" | "collect", [written]) = (name, generics) {
            self.agree(span, &result, written)?;
        }
        Ok(Some((parameters, result)))
    }

    fn option_method(&mut self, name: &str, inner: &Ty) -> Option<Signature> {
        let (inner, other) = (inner.clone(), self.fresh());
        Some(match name {
            "unwrap" | "unwrap_or_default" => (vec![], inner),
            "expect" => (vec![Ty::named("str")], inner),
            "unwrap_or" => (vec![inner.clone()], inner),
            "is_some" | "is_none" => (vec![], BOOL),
            "copied" | "cloned" => (vec![], Ty::option(inner)),
            "map" => (
                vec![Ty::function([inner], other.clone())],
                Ty::option(other),
            ),
            "map_or" => (
                vec![other.clone(), Ty::function([inner], other.clone())],
                other,
            ),
            _ => return None,
        })
    }

    fn stage_method(&mut self, span: Span, stage: &Ty, name: &str) -> Result<Option<Signature>> {
        const EDGES: [&str; 4] = [
            "repeat_edge",
            "repeat_image",
            "mirror_image",
            "mirror_interior",
        ];
        Ok(Some(match (name, stage.parts()) {
            ("width" | "height" | "channels", _) => (vec![], I32),
            ("min" | "extent", _) => (vec![self.integer()], I32),
            ("range", _) => (vec![self.integer()], Ty::iterator(I32)),
            ("domain", [parameters, _]) => (
                vec![],
                Ty::iterator(self.derive(span, parameters, Rule::Site)?),
            ),
            ("over", _) => (vec![self.fresh()], Ty::made(Shape::View, [stage.clone()])),
            ("constant_exterior", [_, element]) => (vec![element.clone()], stage.clone()),
            ("constant_exterior_in", [_, element]) => {
                let (first, second) = (self.fresh(), self.fresh());
                let value = self.derive(span, &first, Rule::Exterior(second.clone()))?;
                self.agree(span, &value, element)?;
                (vec![first, second], stage.clone())
            }
            _ if EDGES.contains(&name) => (vec![], stage.clone()),
            _ if name
                .strip_suffix("_in")
                .is_some_and(|name| EDGES.contains(&name)) =>
            {
                (vec![self.fresh()], stage.clone())
            }
            _ => return Ok(None),
        }))
    }
}
