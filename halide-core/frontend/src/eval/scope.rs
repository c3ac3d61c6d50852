//! What names mean at one place in the program.

use super::Evaluator;
use super::places::{Place, Root};
use super::state::Cell;
use super::value::Value;
use crate::ast::{NodeId, Word};
use crate::index::ItemId;
use crate::infer::{Ty, Types};
use halide_manifest::diagnostic::Span;
use std::rc::Rc;

#[derive(Clone, Default)]
pub struct Scope {
    pub variables: Variables,
    pub types: Rc<Types>,
    pub trace: Trace,
    /// Inside the library: the user's tokens that led here.
    pub called_at: Span,
}

/// The functions, constants and aliases whose definitions lead here, with their generic arguments.
pub type Trace = Rc<Vec<(ItemId, Vec<Ty>)>>;

/// The newest variable first.
#[derive(Clone, Default)]
pub struct Variables(Option<Rc<(Variable, Variables)>>);

#[derive(Clone)]
pub struct Variable {
    /// Of the pattern that declares it.
    pub id: NodeId,
    pub name: Word,
    pub place: Place,
}

impl Variables {
    pub fn push(&mut self, id: NodeId, name: &Word, place: Place) {
        let name = name.clone();
        *self = Variables(Some(Rc::new((
            Variable { id, name, place },
            std::mem::take(self),
        ))));
    }

    pub fn iter(&self) -> impl Iterator<Item = &Variable> {
        let entries = std::iter::successors(self.0.as_deref(), |(_, older)| older.0.as_deref());
        entries.map(|(variable, _)| variable)
    }

    pub fn get(&self, id: NodeId) -> Option<&Variable> {
        let mut variables = self;
        while let Some(newest) = &variables.0 {
            if newest.0.id == id {
                return Some(&newest.0);
            }
            variables = &newest.1;
        }
        None
    }
}

impl Evaluator<'_> {
    /// The name of a mutable variable that is in scope.
    pub(super) fn name_of_cell(&self, cell: &Rc<Cell>) -> Word {
        let is_it =
            |it: &&Variable| matches!(&it.place.root, Root::Cell(own) if Rc::ptr_eq(own, cell));
        let variable = self.scope.variables.iter().filter(is_it).last();
        variable.map_or("state".into(), |it| it.name.clone())
    }
}

impl Variable {
    pub fn is_mutable(&self) -> bool {
        matches!(self.place.root, Root::Cell(_))
    }

    /// `Unset` for one that a closure keeps inside itself.
    pub fn value(&self) -> Value {
        match (&self.place.root, &self.place.steps[..]) {
            (Root::Fixed(value), []) => value.clone(),
            (Root::Cell(cell), []) => cell.get(),
            _ => Value::Unset,
        }
    }
}
