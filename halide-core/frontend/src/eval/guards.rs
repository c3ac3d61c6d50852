//! Conditions that narrow reads.
//!
//! In `if x + 1 < w { input(x + 1) }`, bounds inference can use the test only if its sum is exact, as the
//! index is. So a comparison is made exact if a stage is read under it at its coordinates, or if its sums
//! are themselves indices. Any other wraps, as it does in Rust.

use super::algebra::Algebra;
use super::narrowing::Fact;
use super::state::Test;
use halide_ir::Scalar::{I32, Index};
use halide_ir::{BinOp, Expr, Kind, Map, Set, Var};
use std::rc::Rc;

#[derive(Default)]
pub struct Guards {
    /// The two sides of each comparison that a read has been made under.
    around_reads: Set<Option<(Expr, Expr)>>,
    /// The integers that have been used as indices.
    indices: Set<Expr>,
    /// The conditions and coordinates that have been looked at.
    seen: Set<(Expr, Var)>,
    lifted: Map<Expr, (Expr, Vec<Var>)>,
    /// What each test says, once it is lifted.
    pub facts: Map<Test, Rc<[Fact]>>,
}

impl Guards {
    pub fn add_index(&mut self, value: Expr) {
        if self.indices.insert(value) {
            self.lifted.clear();
        }
    }

    /// Notes the tests around a read, or around an assignment to a stage.
    pub fn add_access(&mut self, tests: &[Test], coords: &[Expr]) {
        let vars = tests
            .first()
            .into_iter()
            .flat_map(|_| coords)
            .flat_map(|coord| coord.vars());
        for var in vars {
            for &(condition, _) in tests
                .iter()
                .filter(|(condition, _)| self.seen.insert((*condition, var)))
            {
                condition.walk(&mut |node| {
                    if sides_of(node).is_some()
                        && node.uses(var)
                        && self.around_reads.insert(sides_of(node))
                    {
                        self.lifted.clear();
                    }
                    true
                });
            }
        }
    }
}

/// Those of a comparison, in one order for it and for its negation.
fn sides_of(condition: Expr) -> Option<(Expr, Expr)> {
    match *condition.kind() {
        Kind::Compare(_, a, b) => Some(if a.fingerprint() < b.fingerprint() {
            (a, b)
        } else {
            (b, a)
        }),
        _ => None,
    }
}

/// Whether a sum has a constant so large that it may be meant to wrap.
pub fn adds_much(value: Expr) -> bool {
    let mut is_found = false;
    value.walk(&mut |node| {
        if let Kind::Binary(BinOp::Add | BinOp::Sub, a, b) = *node.kind() {
            is_found |= node.scalar() != Index
                && [a, b]
                    .iter()
                    .any(|term| term.as_int().is_some_and(|it| it.abs() > 1 << 24));
        }
        !is_found
    });
    is_found
}

impl Algebra {
    /// The condition in the form that narrows the reads in `guarded`.
    pub fn guard(&mut self, condition: Expr, guarded: &[Expr]) -> Expr {
        if !guarded.iter().any(|expr| expr.has_reads()) {
            return condition;
        }
        let (lifted, vars) = self.lift_condition(condition);
        let reads_there = |expr: &Expr| expr.has_reads() && vars.iter().any(|&var| expr.uses(var));
        if guarded.iter().any(reads_there) {
            lifted
        } else {
            condition
        }
    }

    /// With the coordinates of the comparisons that changed.
    pub fn lift_condition(&mut self, condition: Expr) -> (Expr, Vec<Var>) {
        if let Some(done) = self.guards.lifted.get(&condition) {
            return done.clone();
        }
        let mut vars = Vec::new();
        let lifted = match *condition.kind() {
            Kind::Compare(op, a, b)
                if matches!(a.scalar(), I32 | Index) && !condition.has_reads() =>
            {
                let [a, b] = [a, b].map(|side| match *side.kind() {
                    Kind::Cast(value) if value.scalar() == I32 => value,
                    _ => side,
                });
                let makeup = self.makeup(a).with(self.makeup(b));
                let is_needed = self.guards.around_reads.contains(&sides_of(condition))
                    || [a, b].iter().all(|&side| {
                        self.guards.indices.contains(&side) || self.is_exact(side, false)
                    });
                vars = condition.vars();
                vars.retain(|var| !self.arguments.contains(var));
                if !is_needed
                    || makeup.is_wild()
                    || makeup.scrambled
                    || vars.is_empty()
                    || adds_much(a)
                    || adds_much(b)
                {
                    vars.clear();
                    condition
                } else {
                    self.exact(a).compare(op, self.exact(b))
                }
            }
            Kind::Binary(..) | Kind::Unary(..) | Kind::Select(..) => {
                condition.map_children(&mut |part| {
                    let (lifted, found) = self.lift_condition(part);
                    let new = Vec::from_iter(found.into_iter().filter(|var| !vars.contains(var)));
                    vars.extend(new);
                    lifted
                })
            }
            _ => condition,
        };
        self.guards.lifted.insert(condition, (lifted, vars.clone()));
        (lifted, vars)
    }
}
