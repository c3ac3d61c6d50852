//! The conversions that Rust makes without being asked, and the references that it follows.

use super::types::{ITEMS, VEC};
use super::waiting::{Need, Otherwise};
use super::{Adjustment, Inference, Shape, Ty};
use crate::ast::{Mutability, Node, NodeId, Syntax};
use halide_manifest::diagnostic::Result;

/// A type that is reached by following references.
#[derive(Clone)]
pub struct Step {
    pub ty: Ty,
    pub derefs: Vec<Mutability>,
}

impl<'i> Inference<'_, 'i> {
    /// The type itself, what each of its references refers to, and last the slice that an array or a
    /// `Vec` is. A generic parameter is a dead end unless `sees_arguments`.
    pub(super) fn steps(&self, ty: &Ty, sees_arguments: bool) -> Vec<Step> {
        let first = Step {
            ty: ty.clone(),
            derefs: Vec::new(),
        };
        let next = |step: &Step| {
            if !sees_arguments && matches!(self.unifier.shallow(&step.ty), Ty::Generic(..)) {
                return None;
            }
            let (head, mut derefs) = (self.unifier.head(&step.ty), step.derefs.clone());
            let ty = match (head.shape()?, head.parts()) {
                (Shape::Reference(mutability), [pointee]) => {
                    derefs.push(mutability);
                    pointee.clone()
                }
                (Shape::Array | VEC, [element, ..]) => Ty::slice(element.clone()),
                _ => return None,
            };
            Some(Step { ty, derefs })
        };
        std::iter::successors(Some(first), next).collect()
    }

    /// Follows all the references of a node's or a pattern's type, and gives the head behind them.
    pub(super) fn follow_references(&mut self, id: NodeId, ty: &Ty) -> (Ty, Vec<Mutability>) {
        let (mut head, mut derefs) = (self.unifier.head(ty), Vec::new());
        while let Some((mutability, pointee)) = head.as_reference() {
            derefs.push(mutability);
            head = self.unifier.head(pointee);
        }
        self.adjust(id, derefs.clone(), None);
        (head, derefs)
    }

    pub(super) fn adjust(
        &mut self,
        id: NodeId,
        derefs: Vec<Mutability>,
        borrow: Option<Mutability>,
    ) {
        // To follow one reference and take another of the same kind changes nothing.
        if !derefs.iter().copied().eq(borrow) {
            self.types
                .adjustments
                .insert(id, Adjustment { derefs, borrow });
        }
    }

    /// Makes a node of type `found` fit where `expected` is wanted.
    pub(super) fn coerce(&mut self, node: &'i Node, found: &Ty, expected: &Ty) -> Result<()> {
        self.mark_whole(node, false);
        let wanted = self.unifier.head(expected);
        let may_convert = match wanted.shape() {
            Some(Shape::Reference(_)) => !self.unifier.is_open(&wanted.parts()[0]),
            Some(Shape::Function | ITEMS) => true,
            _ => false,
        };
        let (own, expected) = (found.clone(), expected.clone());
        let convert =
            move |this: &mut Self| this.convert(node, &own, &expected).map(|()| Ty::unit());
        match may_convert {
            true => self.after(
                node.span,
                found,
                (Need::Pointee, Otherwise::Guesses),
                convert,
            ),
            false => convert(self),
        }
        .map(drop)
    }

    fn convert(&mut self, node: &'i Node, found: &Ty, expected: &Ty) -> Result<()> {
        let (wanted, behind) = (self.unifier.head(expected), self.unifier.pointee(found));
        match (wanted.shape(), wanted.parts()) {
            (Some(Shape::Reference(mutability)), [target]) => {
                for Step { ty, derefs } in self.steps(found, true) {
                    if !derefs.is_empty() && self.unifier.try_unify(&ty, target) {
                        let shapes = [&ty, target].map(|ty| self.unifier.head(ty).shape());
                        if shapes == [Some(Shape::Stage), Some(Shape::Function)] && mutability == Mutability::Shared {
                            self.pass_stage_as_function(node, "&");
                        }
                        self.adjust(node.id, derefs, Some(mutability));
                        return self.wake();
                    }
                }
            }
            // The evaluator calls through references, and makes an iterator of whatever it is given.
            (Some(Shape::Function), _) if behind.is_callable() => {
                self.agree(node.span, &behind, expected)?;
                if behind.shape() == Some(Shape::Stage)
                    && !matches!(node.syntax, Syntax::Closure(_))
                {
                    self.pass_stage_as_function(node, "");
                }
                return Ok(());
            }
            (Some(ITEMS), [item]) if !self.unifier.is_open(found) => {
                let own = self.item_of(node.span, found)?;
                return self.agree(node.span, &own, item);
            }
            _ => {}
        }
        self.agree(node.span, found, expected)
    }
}
