//! The signatures of the methods of stages and of the target, which depend on a stage's dimensions.

use super::types::{BOOL, I32, ITEMS};
use super::unify::Class;
use super::waiting::{Need, Otherwise};
use super::{Inference, Shape, Ty};
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::refuse;

const EDGES: [&str; 5] = [
    "constant_exterior",
    "mirror_image",
    "mirror_interior",
    "repeat_edge",
    "repeat_image",
];
const OF_STAGES: [&str; 8] = [
    "channels", "domain", "extent", "height", "min", "over", "range", "width",
];
const OF_TARGET: [&str; 3] = ["arch", "has", "lanes"];

pub fn has_method(receiver: &Ty, name: &str) -> bool {
    match receiver.shape() {
        Some(Shape::Stage | Shape::Function) => {
            OF_STAGES.contains(&name) || EDGES.contains(&name.strip_suffix("_in").unwrap_or(name))
        }
        Some(Shape::Named("Target")) => OF_TARGET.contains(&name),
        _ => false,
    }
}

impl Inference<'_, '_> {
    /// The method as a function, whose first parameter is the receiver.
    pub(super) fn stage_method(
        &mut self,
        span: Span,
        stage: &Ty,
        name: &str,
        generics: &[Ty],
    ) -> Result<Ty> {
        self.types.is_beyond_rust = true;
        let (integer, any) = (self.unifier.fresh(Class::Integer), self.fresh());
        let (parameters, result) = match (name, stage.parts()) {
            ("lanes", _) if generics.len() == 1 => (vec![], integer),
            ("lanes", _) => refuse!(span, "name the type of the lanes: `target.lanes::<f32>()`"),
            ("arch", _) => (vec![], Ty::text()),
            ("has", _) => (vec![Ty::text()], BOOL),
            ("width" | "height" | "channels", _) => (vec![], I32),
            ("min" | "extent", _) => (vec![integer], I32),
            ("range", _) => (vec![integer], Ty::range(I32)),
            ("domain", [parameters, _]) => {
                (vec![], Ty::made(ITEMS, [self.site_of(span, parameters)?]))
            }
            ("over", _) => (vec![any], Ty::made(Shape::View, [stage.clone()])),
            ("constant_exterior", [_, element]) => (vec![element.clone()], stage.clone()),
            ("constant_exterior_in", [_, element]) => {
                let second = self.fresh();
                let value = self.exterior_among(span, &any, &second)?;
                self.agree(span, &value, element)?;
                (vec![any, second], stage.clone())
            }
            _ if name.ends_with("_in") => (vec![any], stage.clone()),
            _ if EDGES[1..].contains(&name) => (vec![], stage.clone()),
            _ => refuse!(span, "in a schedule, a stage has no method `{name}`"),
        };
        Ok(Ty::function(
            [stage.clone()].into_iter().chain(parameters),
            result,
        ))
    }

    /// The value and the region of `constant_exterior_in` may come in either order.
    fn exterior_among(&mut self, span: Span, first: &Ty, second: &Ty) -> Result<Ty> {
        let (own, second) = (first.clone(), second.clone());
        self.after(span, first, (Need::Head, Otherwise::Guesses), move |this| {
            let head = this.unifier.head(&own);
            let inner = head.parts().first().map(|inner| this.unifier.head(inner));
            let is_region = head.is_range() || inner.is_some_and(|inner| inner.is_range());
            Ok(if is_region { second } else { own })
        })
    }

    /// What indexes a stage that has these parameters.
    pub(super) fn site_of(&mut self, span: Span, parameters: &Ty) -> Result<Ty> {
        let own = parameters.clone();
        self.after(
            span,
            parameters,
            (Need::Head, Otherwise::Fails),
            move |this| {
                Ok(match this.unifier.head(&own).parts() {
                    [_] => I32,
                    parts => Ty::tuple(vec![I32; parts.len()]),
                })
            },
        )
    }

    /// The type of `extern_stage::<T, N>`, whose function says what the closure must give.
    pub(super) fn extern_stage(&mut self, span: Span, element: &Ty, dimensions: &Ty) -> Result<Ty> {
        self.types.is_beyond_rust = true;
        let (function, given) = (self.fresh(), self.fresh());
        let stage = Ty::stage(element.clone(), dimensions.clone());
        let (own, filled, needed) = (function.clone(), stage.clone(), given.clone());
        self.after(
            span,
            &function,
            (Need::Head, Otherwise::Fails),
            move |this| {
                if let Ty::Made(Shape::Filler, parts) = this.unifier.head(&own) {
                    this.agree(span, &parts[1], &filled)?;
                    this.agree(span, &needed, &parts[0])?;
                }
                Ok(Ty::unit())
            },
        )?;
        let coordinates = Ty::made(Shape::Coordinates, [dimensions.clone()]);
        let needs = Ty::made(Shape::Function, [coordinates, given]);
        Ok(Ty::function([function, needs], stage))
    }
}
