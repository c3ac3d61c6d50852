//! The values that are at hand at the current point of a function.

use crate::llvm::text::Value;
use halide_core::ir::{Expr, Map, Var};

/// Every value in it dominates the current point, provided that each block rewinds at its end.
#[derive(Default)]
pub struct Scope {
    known: Map<Expr, Known>,
    undo: Vec<(Expr, Option<Known>)>,
    /// Advances wherever memory may have changed.
    epoch: u64,
}

#[derive(Clone, Copy)]
struct Known {
    value: Value,
    epoch: u64,
    definition: Option<Expr>,
}

impl Scope {
    pub fn get(&self, expr: Expr) -> Option<Value> {
        let known = self.known.get(&expr)?;
        self.holds(expr, known).then_some(known.value)
    }

    /// What a variable was bound to, if evaluating that now would give the same.
    pub fn definition(&self, var: Expr) -> Option<Expr> {
        let known = self.known.get(&var)?;
        known
            .definition
            .filter(|&definition| self.holds(definition, known))
    }

    fn holds(&self, expr: Expr, known: &Known) -> bool {
        known.epoch == self.epoch || !expr.has_loads()
    }

    pub fn remember(&mut self, expr: Expr, value: Value) {
        self.insert(expr, value, None);
    }

    pub fn bind(&mut self, var: Var, value: Value, definition: Option<Expr>) {
        self.insert(var.expr(), value, definition);
    }

    fn insert(&mut self, expr: Expr, value: Value, definition: Option<Expr>) {
        let known = Known {
            value,
            epoch: self.epoch,
            definition,
        };
        self.undo.push((expr, self.known.insert(expr, known)));
    }

    pub fn forget_loads(&mut self) {
        self.epoch += 1;
    }

    pub fn mark(&self) -> usize {
        self.undo.len()
    }

    pub fn rewind(&mut self, mark: usize) {
        for (expr, earlier) in self.undo.drain(mark..).rev() {
            match earlier {
                Some(known) => self.known.insert(expr, known),
                None => self.known.remove(&expr),
            };
        }
    }
}
