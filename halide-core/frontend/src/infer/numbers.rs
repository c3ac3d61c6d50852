//! The signatures of the numeric methods, and the types of literals.

use super::paths::Named;
use super::types::I32;
use super::unify::Class;
use super::waiting::{Need, Otherwise};
use super::{Inference, Meaning, Ty};
use crate::ast::{Node, Syntax, Type};
use halide_ir::Scalar;
use halide_ir::numerics::{Method, Slot};
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::refuse;

impl<'i> Inference<'_, 'i> {
    pub(super) fn literal(&mut self, node: &Node, suffix: &str, class: Class) -> Result<Ty> {
        let ty = self.unifier.fresh(class);
        if !suffix.is_empty()
            && !Ty::primitive(suffix).is_some_and(|written| self.unifier.unify(&ty, &written))
        {
            refuse!(
                node.span,
                "a pipeline has no such `{suffix}` literal: its numbers have 8 to 64 bits"
            );
        }
        Ok(self.record(node.id, ty))
    }

    pub(super) fn cast(&mut self, node: &'i Node, value: &'i Node, ty: &'i Type) -> Result<Ty> {
        let (from, to) = (self.infer(value)?, self.written(ty)?);
        let target = self.unifier.head(&to);
        self.needs_bound(&Ty::tuple([from.clone(), to.clone()]), "as");
        if target.shape().is_some() {
            // Such as `&array as &[T]`, which only asks for a coercion.
            self.coerce(value, &from, &to)?;
        } else if let Some(literal) = literal_behind(value).and_then(|it| self.types.of.get(&it.id))
        {
            // A literal takes the type that it is cast to, if it can.
            let wanted = if target == Ty::Char {
                Ty::Scalar(Scalar::U8)
            } else {
                target
            };
            self.unifier.try_unify(&literal.clone(), &wanted);
            self.wake()?;
        }
        self.mean(node.id, Meaning::Cast(from));
        Ok(self.record(node.id, to))
    }

    pub(super) fn has_numeric(&self, this: &Ty, method: &Method) -> bool {
        let mut types = method.types.iter();
        match (self.unifier.class(this), self.unifier.head(this)) {
            (Some(Class::Integer), _) => types.any(Scalar::is_integer),
            (Some(Class::Float), _) => types.any(|it| it.is_float() || it.is_half()),
            (_, Ty::Scalar(scalar) | Ty::Size(scalar)) => method.types.contains(scalar),
            _ => false,
        }
    }

    /// A method of the table as a function. Without `this`, its first argument gives its `Self`.
    pub(super) fn numeric_function(
        &mut self,
        span: Span,
        method: &'static Method,
        this: Option<Ty>,
        given: &'i [Type],
    ) -> Result<Named> {
        let this = this.unwrap_or_else(|| self.fresh());
        let mut types = method.types.iter();
        if let (Some(only), None) = (types.next(), types.next()) {
            self.agree(span, &this, &Ty::Scalar(only))?;
        }
        let mut generics = self.all_written(given)?;
        // The generic parameters of a function of the prelude begin with its `Self`, or with its `Target`.
        if method.result != Slot::Target && !generics.is_empty() && self.unifier.is_open(&this) {
            self.agree(span, &generics.remove(0), &this)?;
        }
        let parameters = method.parameters.iter();
        let parameters = parameters.map(|&slot| self.slot(span, slot, &this, &generics));
        let parameters = parameters.collect::<Result<Vec<_>>>()?;
        let result = self.slot(span, method.result, &this, &generics)?;
        Ok((
            Meaning::Numeric(method, this),
            Ty::function(parameters, result),
        ))
    }

    fn slot(&mut self, span: Span, slot: Slot, this: &Ty, generics: &[Ty]) -> Result<Ty> {
        let own = this.clone();
        let chosen = generics.first().cloned();
        let derive = move |inference: &mut Self| {
            let this = inference.unifier.head(&own);
            Ok(match (slot, this.scalar()) {
                (Slot::Bytes, Some(scalar)) => Ty::Count(scalar.bytes().into()),
                (_, scalar) => match (scalar.and_then(|scalar| slot.scalar(scalar)), this) {
                    (Some(scalar), Ty::Size(_)) => Ty::Size(scalar),
                    (Some(scalar), _) => Ty::Scalar(scalar),
                    (None, _) => chosen.unwrap_or_else(|| inference.fresh()),
                },
            })
        };
        let exactly = (Need::Exact, Otherwise::Fails);
        Ok(match slot {
            Slot::Same => this.clone(),
            Slot::Weight if self.unifier.class(this) == Some(Class::Float) => this.clone(),
            Slot::Fixed(scalar) => Ty::Scalar(scalar),
            Slot::Pair(first, second) => Ty::tuple([
                self.slot(span, *first, this, generics)?,
                self.slot(span, *second, this, generics)?,
            ]),
            Slot::Bytes => Ty::array(
                Ty::Scalar(Scalar::U8),
                self.after(span, this, exactly, derive)?,
            ),
            Slot::Coordinates => Ty::array(I32, self.fresh()),
            Slot::Target => generics.first().cloned().unwrap_or_else(|| self.fresh()),
            _ => self.after(span, this, exactly, derive)?,
        })
    }
}

/// The literal that a cast's type reaches: through `-`, `!` and blocks, but not through branches.
fn literal_behind(node: &Node) -> Option<&Node> {
    match &node.syntax {
        Syntax::Integer(..) | Syntax::Float(..) => Some(node),
        Syntax::Negate(inner)
        | Syntax::Not(inner)
        | Syntax::Unsafe(inner)
        | Syntax::Labelled(_, inner)
        | Syntax::Block(_, Some(inner)) => literal_behind(inner),
        _ => None,
    }
}
