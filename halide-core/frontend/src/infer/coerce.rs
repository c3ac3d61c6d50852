//! The conversions that Rust makes without being asked, and the references that it follows.

use super::types::{ITEMS, VEC};
use super::waiting::{Need, Otherwise};
use super::{Adjustment, Deref, Inference, Shape, Ty};
use crate::ast::{Mutability, Node, NodeId, Syntax};
use halide_manifest::diagnostic::{Result, Span};

/// A type that is reached by following references.
#[derive(Clone)]
pub struct Step {
    pub ty: Ty,
    pub derefs: Vec<Deref>,
}

/// Types may dereference to each other without end.
const MOST_STEPS: usize = 32;

impl<'i> Inference<'_, 'i> {
    /// The type itself, what it dereferences to in turn, and last the slice that an array or a `Vec` is.
    /// A generic type has only its bounds unless `sees_arguments`.
    pub(super) fn steps(&mut self, span: Span, ty: &Ty, sees_arguments: bool) -> Result<Vec<Step>> {
        let (mut ty, mut derefs, mut steps) = (ty.clone(), Vec::new(), Vec::new());
        while steps.len() < MOST_STEPS {
            steps.push(Step {
                ty: ty.clone(),
                derefs: derefs.clone(),
            });
            if let Some(target) = self.target_of(span, &ty)? {
                derefs.push(Deref::Overloaded(std::mem::replace(&mut ty, target)));
                continue;
            }
            let head = self.rigidly(!sees_arguments, |this| this.unifier.head(&ty));
            ty = match (head.shape(), head.parts()) {
                (Some(Shape::Reference(mutability)), [pointee]) => {
                    derefs.push(Deref::Reference(mutability));
                    pointee.clone()
                }
                (Some(Shape::Array | VEC), [element, ..]) => Ty::slice(element.clone()),
                _ => break,
            };
        }
        Ok(steps)
    }

    /// The `Target` of a type that has `Deref` by an `impl` of the program's own, or by a bound.
    pub(super) fn target_of(&mut self, span: Span, ty: &Ty) -> Result<Option<Ty>> {
        let may_have = match self.unifier.shallow(ty) {
            Ty::Generic(..) => true,
            other => self.index.own_record(&other).is_some(),
        };
        if !may_have {
            return Ok(None);
        }
        let of = self.library_trait("Deref", [ty.clone()]);
        let has_it = self.rigidly(true, |this| this.may_hold(span, &of));
        has_it
            .then(|| self.project(span, of, &"Target".into()))
            .transpose()
    }

    /// Dereferences a node until its type passes a test, or as far as it can. It gives that type's head.
    pub(super) fn follow_until(
        &mut self,
        node: &Node,
        ty: &Ty,
        test: &dyn Fn(&Ty) -> bool,
    ) -> Result<Ty> {
        let mut steps = self.steps(node.span, ty, true)?;
        // An array counts as itself, and not as a slice.
        steps.dedup_by_key(|step| step.derefs.len());
        let passes = |step: &Step| {
            let is_replaced = matches!(self.unifier.shallow(&step.ty), Ty::Generic(..));
            !is_replaced && test(&self.unifier.head(&step.ty))
        };
        let place = steps.iter().position(passes).unwrap_or(steps.len() - 1);
        let Step { ty, derefs } = steps.swap_remove(place);
        self.adjust(node.id, derefs, None);
        Ok(self.unifier.head(&ty))
    }

    /// Follows all the references of a node's or a pattern's type, and gives the head behind them.
    pub(super) fn follow_references(&mut self, id: NodeId, ty: &Ty) -> (Ty, Vec<Mutability>) {
        let (mut head, mut derefs) = (self.unifier.head(ty), Vec::new());
        while let Some((mutability, pointee)) = head.as_reference() {
            derefs.push(mutability);
            head = self.unifier.head(pointee);
        }
        self.adjust(
            id,
            derefs.iter().copied().map(Deref::Reference).collect(),
            None,
        );
        (head, derefs)
    }

    pub(super) fn adjust(&mut self, id: NodeId, derefs: Vec<Deref>, borrow: Option<Mutability>) {
        // To follow one reference and take another of the same kind changes nothing.
        if !derefs.iter().cloned().eq(borrow.map(Deref::Reference)) {
            self.types
                .adjustments
                .insert(id, Adjustment { derefs, borrow });
        }
    }

    /// What a node yields, where it stands for an iterator.
    pub(super) fn iterate(&mut self, node: &'i Node, ty: &Ty) -> Result<Ty> {
        let own = ty.clone();
        self.finally.push(Box::new(move |this| {
            if this.index.own_record(&this.unifier.pointee(&own)).is_some() {
                this.types.own_iterators.insert(node.id, own);
            }
            Ok(())
        }));
        self.item_of(node.span, ty)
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
                for Step { ty, derefs } in self.steps(node.span, found, true)? {
                    if matches!(derefs.first(), Some(Deref::Reference(_)))
                        && self.unifier.try_unify(&ty, target)
                    {
                        let shapes = [&ty, target].map(|ty| self.unifier.head(ty).shape());
                        if shapes == [Some(Shape::Stage), Some(Shape::Function)]
                            && mutability == Mutability::Shared
                        {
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
                let own = self.iterate(node, found)?;
                return self.agree(node.span, &own, item);
            }
            _ => {}
        }
        self.agree(node.span, found, expected)
    }
}
