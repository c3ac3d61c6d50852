//! What is known at one place in a program.

use super::{Congruence, Linear};
use crate::ir::{Expr, Scalar, Var};

/// Facts about variables, which can be added and taken back in stack order.
#[derive(Clone, Default)]
pub struct Facts {
    conditions: Vec<Expr>,
}

/// A point to which [`Facts::rewind`] can return.
#[derive(Clone, Copy, Debug)]
pub struct Mark(usize);

impl Facts {
    pub fn assume(&mut self, condition: Expr) {
        if !condition.touches_memory() {
            self.conditions.extend(condition.conjuncts());
        }
    }

    pub fn define(&mut self, var: Var, value: Expr) {
        if var.ty().scalar.is_integer() {
            self.assume(var.expr().equals(value));
        }
    }

    pub fn range(&mut self, var: Var, min: Expr, max: Expr) {
        self.assume(min.le(var) & var.expr().le(max));
    }

    pub fn mark(&mut self) -> Mark {
        Mark(self.conditions.len())
    }

    pub fn rewind(&mut self, mark: Mark) {
        self.conditions.truncate(mark.0);
    }

    pub fn simplify(&mut self, expr: Expr) -> Expr {
        let canonical = |node: Expr| match node.scalar() {
            Scalar::Index => Linear::of(node).to_expr_of(node.ty()),
            _ => node,
        };
        expr.rewrite(|_| true, canonical)
    }

    pub fn proves(&mut self, condition: Expr) -> bool {
        condition.is_true() || self.conditions.contains(&condition)
    }

    pub fn lower_bound(&mut self, expr: Expr) -> Option<i128> {
        self.simplify(expr).as_int()
    }

    pub fn upper_bound(&mut self, expr: Expr) -> Option<i128> {
        self.simplify(expr).as_int()
    }

    pub fn congruence(&mut self, expr: Expr) -> Congruence {
        let Linear { terms, constant } = Linear::of(expr);
        let modulus = terms
            .iter()
            .fold(0, |all, term| super::linear::gcd(all, term.1));
        let remainder = constant.checked_rem_euclid(modulus).unwrap_or(constant);
        Congruence { modulus, remainder }
    }
}
