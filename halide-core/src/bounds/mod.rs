//! Symbolic intervals of integer expressions.

use crate::ir::{Expr, Pipeline, Scalar, Var};

/// Two `Index` expressions, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Interval {
    pub min: Expr,
    pub max: Expr,
}

impl Interval {
    pub fn new(min: Expr, max: Expr) -> Interval {
        Interval { min, max }
    }

    pub fn point(at: Expr) -> Interval {
        Interval::new(at, at)
    }
}

/// Nothing short of a wide type's limits bounds the expression.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unbounded {
    /// The reads through which the data arrived, from the expression asked about to their source.
    pub chain: Vec<Expr>,
}

/// Finds intervals, and remembers what it learns about one pipeline's stages.
pub struct Bounds {}

impl Bounds {
    pub fn new(_pipeline: &Pipeline) -> Bounds {
        Bounds {}
    }

    /// The values of an integer expression while each variable of `scope` ranges over its
    /// interval, which is not empty. Every other variable is a single point.
    pub fn of(&mut self, expr: Expr, scope: &[(Var, Interval)]) -> Result<Interval, Unbounded> {
        if expr.has_reads() || expr.has_folds() || scope.iter().any(|&(var, _)| expr.uses(var)) {
            return Err(Unbounded { chain: Vec::new() });
        }
        Ok(Interval::point(expr.cast(Scalar::Index)))
    }
}
