//! Solves conditions for a loop's variable.
//!
//! Each comparison becomes a *margin* that must not be negative. `8 * x + 7 <= n` has the margin
//! `n - 7 - 8 * x`, so `x` must be below `(n - 7).div_euclid(8) + 1`. A `min` that must be large needs both
//! its operands to be. A `max` needs only one, so the solution is then a part of the true set.

use halide_analysis::Linear;
use halide_ir::{BinOp, CmpOp, Expr, Kind, Scalar, Var};

/// Keeps nested `min`s and `max`es from taking exponential time.
const MAX_STEPS: u32 = 200;

/// Values of a variable for which some conditions all hold.
#[derive(Default)]
pub(super) struct Solution {
    /// The variable is at least each of these.
    pub starts: Vec<Expr>,
    /// The variable is below each of these.
    pub ends: Vec<Expr>,
    /// The range is empty unless all of these hold.
    pub invariants: Vec<Expr>,
    /// Whether the conditions may hold for other values too.
    pub has_others: bool,
    steps: u32,
}

impl Solution {
    pub fn of(var: Var, conditions: &[Expr]) -> Option<Solution> {
        let mut range = Solution::default();
        for &condition in conditions {
            match *condition.kind() {
                _ if !condition.uses(var) => range.invariants.push(condition),
                Kind::Compare(op @ (CmpOp::Le | CmpOp::Lt), a, b)
                    if a.scalar() == Scalar::Index =>
                {
                    range.steps = 0;
                    range.require(var, b - a - i64::from(op == CmpOp::Lt))?;
                }
                _ => return None,
            }
        }
        Some(range)
    }

    /// Where the range ends, at `limit` at the latest, given where it starts.
    pub fn end(&self, start: Expr, limit: Expr) -> Expr {
        let end = self.ends.iter().fold(limit, |all, &end| all.min(end));
        Expr::all(self.invariants.iter().copied()).select(end, start)
    }

    /// Narrows the range so that `margin` is not negative.
    fn require(&mut self, var: Var, margin: Expr) -> Option<()> {
        self.steps += 1;
        if self.steps > MAX_STEPS {
            return None;
        }
        let mut rest = Linear::of(margin);
        let moving = rest.terms.iter().rposition(|term| term.0.uses(var));
        let Some((term, factor)) = moving.map(|place| rest.terms.remove(place)) else {
            // The margin itself may still name the variable, in terms that cancel.
            self.invariants.push(rest.to_expr().ge(0));
            return Some(());
        };
        let rest = rest.to_expr();
        if let Kind::Binary(op @ (BinOp::Min | BinOp::Max), a, b) = *term.kind() {
            let needs_both = (op == BinOp::Min) == (factor > 0);
            self.has_others |= !needs_both;
            let mut with = |side: Expr| self.require(var, rest + side * factor);
            return match needs_both {
                true => with(a).and_then(|()| with(b)),
                false => with(if a.uses(var) { a } else { b }),
            };
        }
        if rest.uses(var) {
            return None;
        }
        // The term is at least `-room`, or for a negative factor at most `room`.
        let room = rest.div_euclid(factor.abs());
        match *term.kind() {
            Kind::Var(_) if factor > 0 => self.starts.push(-room),
            Kind::Var(_) => self.ends.push(room + 1),
            Kind::Binary(op @ (BinOp::Div | BinOp::DivEuclid), a, b) if b.as_int() > Some(0) => {
                // Truncation gives at least the floor, and at most the ceiling.
                self.has_others |= op == BinOp::Div;
                let margin = match (factor > 0, op) {
                    (true, _) => a + room * b,
                    (false, BinOp::Div) => room * b - a,
                    (false, _) => (room + 1) * b - 1 - a,
                };
                self.require(var, margin)?;
            }
            _ => return None,
        }
        Some(())
    }
}
