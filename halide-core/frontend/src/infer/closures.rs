//! The types of closures, what they capture, and which of them are stages.

use super::types::I32;
use super::{Around, Capture, ClosureFacts, Inference, Local, Meaning, Shape, Ty};
use crate::ClosureNote;
use crate::ast::{Closure, Node, Syntax};
use halide_manifest::diagnostic::{Result, Span};

/// A closure that has been met.
pub struct Seen<'i> {
    closure: &'i Closure,
    span: Span,
    ty: Ty,
    parent: Option<usize>,
    may_be_stage: bool,
    facts: ClosureFacts,
}

/// The variables that are used by value inside closures, and those that are assigned anywhere.
#[derive(Default)]
pub struct WholeUses {
    taken: Vec<WholeUse>,
    assigned: Vec<WholeUse>,
}

struct WholeUse {
    span: Span,
    local: std::rc::Rc<Local>,
    /// Those between the use and the variable's declaration.
    closures: Vec<usize>,
}

impl<'i> Inference<'_, 'i> {
    pub(super) fn closure(
        &mut self,
        node: &'i Node,
        closure: &'i Closure,
        expected: &Ty,
    ) -> Result<()> {
        let declared = closure
            .parameters
            .iter()
            .map(|pattern| self.declared(pattern));
        let (patterns, parameters): (Vec<_>, Vec<_>) = declared.collect::<Result<_>>()?;
        let result = match &closure.result {
            Some(ty) => self.written(ty)?,
            None => self.fresh(),
        };
        // A closure's own type is a stage's, so that only a parameter or a type that is written
        // as a function asks for one.
        let wanted = self.unifier.head(expected).shape();
        let shape = wanted
            .filter(|&it| it == Shape::Function)
            .unwrap_or(Shape::Stage);
        let ty = Ty::made(shape, [Ty::tuple(parameters.clone()), result.clone()]);
        // In Rust no two closures have one type.
        self.types.is_beyond_rust |= wanted == Some(Shape::Stage);
        let (place, in_schedule) = (self.closures.len(), self.around.in_schedule);
        self.closures.push(Seen {
            closure,
            span: node.span,
            ty: ty.clone(),
            parent: self.around.closure,
            may_be_stage: shape == Shape::Stage
                && !in_schedule
                && node.span.file != crate::library::FILE,
            facts: ClosureFacts::default(),
        });
        let inside = Around {
            result: Some(result.clone()),
            enclosing: Default::default(),
            closure: Some(place),
            ..self.around.clone()
        };
        let liberties = self.queue.liberties;
        self.surrounded(inside, |this| {
            // Closures in a schedule keep their own types, where stages all have one.
            this.enter_schedule(in_schedule && shape == Shape::Function);
            this.agree(node.span, &ty, expected)?;
            this.enter_schedule(in_schedule);
            let mut patterns = patterns.into_iter().zip(&parameters);
            patterns.try_for_each(|(pattern, ty)| this.declare(pattern, ty, false))?;
            this.expect(&closure.body, &result)
        })?;
        self.closures[place].facts.needs_annotation = self.queue.liberties > liberties;
        self.queue.parameters.extend(parameters);
        Ok(())
    }

    /// The closures between the present place and where a variable is declared.
    fn capturing(&self, local: &Local) -> Vec<usize> {
        let around =
            std::iter::successors(self.around.closure, |&place| self.closures[place].parent);
        around
            .take_while(|&place| Some(place) != local.closure)
            .collect()
    }

    pub(super) fn capture(&mut self, local: &Local) {
        for place in self.capturing(local) {
            let captures = &mut self.closures[place].facts.captures;
            if captures.iter().all(|capture| capture.id != local.id) {
                captures.push(Capture {
                    id: local.id,
                    name: local.name.clone(),
                    is_written: false,
                });
            }
        }
    }

    /// Notes that a place is assigned to or borrowed mutably.
    pub(super) fn mark_written(&mut self, mut place: &Node) {
        while let Syntax::Index(base, _) | Syntax::Field(base, _) | Syntax::Deref(base) =
            &place.syntax
        {
            place = base;
        }
        if let Syntax::Path(path) = &place.syntax
            && let Some(Meaning::Local(_)) = self.types.meanings.get(&place.id)
            && let Some(local) = self.local(path)
        {
            for place in self.capturing(&local) {
                let captures = self.closures[place].facts.captures.iter_mut();
                captures
                    .filter(|it| it.id == local.id)
                    .for_each(|it| it.is_written = true);
            }
        }
    }

    /// Notes that an expression is used by value, or with `is_assigned` given a new one.
    pub(super) fn mark_whole(&mut self, node: &Node, is_assigned: bool) {
        if let (Syntax::Path(path), Some(Meaning::Local(_))) =
            (&node.syntax, self.types.meanings.get(&node.id))
            && let Some(local) = self.local(path)
            && let closures = self.capturing(&local)
            && (is_assigned || !closures.is_empty())
        {
            let uses = if is_assigned {
                &mut self.whole_uses.assigned
            } else {
                &mut self.whole_uses.taken
            };
            uses.push(WholeUse {
                span: node.span,
                local,
                closures,
            });
        }
    }

    /// A closure that changes a variable is taken to borrow it. If it also moves the variable then it
    /// holds a value of its own, which shows once something outside assigns another.
    pub(super) fn refuse_hidden_moves(&mut self) -> Result<()> {
        let WholeUses { taken, assigned } = std::mem::take(&mut self.whole_uses);
        for WholeUse {
            span,
            local,
            closures,
        } in taken
        {
            let is_unsure = |&place: &usize| {
                let Seen { closure, facts, .. } = &self.closures[place];
                !closure.is_move
                    && facts
                        .captures
                        .iter()
                        .any(|capture| capture.id == local.id && capture.is_written)
                    && assigned
                        .iter()
                        .any(|other| other.local.id == local.id && !other.closures.contains(&place))
            };
            let ty = self.unifier.head(&local.ty);
            if closures.iter().any(is_unsure)
                && ty.as_reference().is_none()
                && !self.may_hold(span, &self.library_trait("Copy", [ty]))
            {
                halide_manifest::refuse!(
                    span,
                    "this closure both changes and moves `{}`: write `move` before it",
                    local.name
                );
            }
        }
        Ok(())
    }

    /// A stage takes only `i32`s, gives data, changes nothing, and stands in no other stage.
    pub(super) fn classify_closures(&mut self) {
        let mut within_stage: Vec<bool> = Vec::new();
        for mut seen in std::mem::take(&mut self.closures) {
            let ty = self.unifier.resolve(&seen.ty);
            let [parameters, result] = ty.parts() else {
                return;
            };
            let is_inside = seen.parent.is_some_and(|parent| within_stage[parent]);
            // A parameter that nothing decides is an `i32`, also where an error has stopped inference.
            let is_coordinate = |ty: &Ty| *ty == I32 || *ty == Ty::named("_");
            let is_stage = seen.may_be_stage
                && !is_inside
                && !seen.facts.captures.iter().any(|capture| capture.is_written)
                && parameters.parts().iter().all(is_coordinate)
                && self.is_data(result);
            within_stage.push(is_inside || is_stage);
            seen.facts.element = is_stage.then(|| result.clone());
            let site = seen.closure.site;
            if site.owner.is_some() && self.evaluator.noted.insert(seen.span) {
                let text = |ty| self.index.rust_text(ty, site.scope);
                self.evaluator.notes.closures.push(ClosureNote {
                    span: seen.span,
                    element: is_stage.then(|| text(result)),
                    parameters: parameters.parts().iter().map(text).collect(),
                    needs_annotation: seen.facts.needs_annotation,
                });
            }
            self.types.closures.insert(seen.closure.id, seen.facts);
        }
    }

    /// Whether a stage can have this value.
    pub fn is_data(&mut self, ty: &Ty) -> bool {
        self.has_scalars(ty, 0) == Some(true)
    }

    /// `None` if the type is not made of scalars alone. `depth` stops at a type that holds itself.
    fn has_scalars(&mut self, ty: &Ty, depth: usize) -> Option<bool> {
        let record = ty.record().and_then(|item| self.index.record(item));
        let parts = match (ty.shape(), ty.parts(), record) {
            _ if depth > halide_manifest::limits::CALLS => return None,
            (Some(Shape::Tuple), parts, _) => parts.to_vec(),
            (Some(Shape::Array), [element, Ty::Count(1..)], _) => vec![element.clone()],
            (.., Some(record)) => {
                let variants =
                    (0..record.variants.len()).map(|it| self.fields_of(Span::default(), ty, it));
                let fields = variants.collect::<Result<Vec<_>>>().ok()?;
                // An enum of several variants has its tag, if it has nothing else.
                let tag = (fields.len() > 1).then_some(I32);
                fields.into_iter().flatten().chain(tag).collect()
            }
            _ => return (ty.scalar().is_some() || *ty == Ty::opaque()).then_some(true),
        };
        parts.iter().try_fold(false, |found, part| {
            let part = self.unifier.resolve(part);
            Some(found | self.has_scalars(&part, depth + 1)?)
        })
    }
}
