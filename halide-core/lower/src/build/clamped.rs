//! The length of a window whose ends are clamped.
//!
//! In a chain of stages with a boundary condition each, a window's ends have so many `min`s and `max`es
//! that the prover spends its budget on their cases. Taken apart, each case is easy:
//!
//! ```text
//! high = max(min(y + 3, h), 1)        at most the greater of 1 and min(y + 3, h)
//! low  = max(min(y, h), 3) - 3        at least min(y - 3, h - 3)
//!
//! high - low  <=  the greatest of  1 - low,  (y + 3) - (y - 3)  and  h - (h - 3)
//! ```

use halide_analysis::{Facts, Linear};
use halide_ir::{BinOp, Expr, Kind, Var};

/// An end that moves with a variable, and the limits that it is held to, which do not.
struct End {
    moving: Expr,
    floors: Vec<Expr>,
    ceilings: Vec<Expr>,
}

impl End {
    fn of(mut moving: Expr, var: Var) -> End {
        let (mut floors, mut ceilings) = (Vec::new(), Vec::new());
        loop {
            let sum = Linear::of(moving);
            let terms = Vec::from_iter(sum.terms.iter().filter(|it| it.0.uses(var)));
            let [&(term, 1)] = terms[..] else { break };
            let (op, inner, limit) = match *term.kind() {
                Kind::Binary(op @ (BinOp::Min | BinOp::Max), a, b) if !a.uses(var) => (op, b, a),
                Kind::Binary(op @ (BinOp::Min | BinOp::Max), a, b) if !b.uses(var) => (op, a, b),
                _ => break,
            };
            let rest = sum.without(term).to_expr();
            let limits = if op == BinOp::Max {
                &mut floors
            } else {
                &mut ceilings
            };
            limits.push(limit + rest);
            moving = inner + rest;
        }
        End {
            moving,
            floors,
            ceilings,
        }
    }
}

/// A constant that `high - low` does not exceed, whatever `var` is.
pub fn widest_gap(facts: &mut Facts, high: Expr, low: Expr, var: Var) -> Option<i128> {
    let [upper, lower] = [high, low].map(|it| End::of(it, var));
    let mut gap = facts.upper_bound(upper.moving - lower.moving)?;
    for floor in upper.floors {
        gap = gap.max(facts.upper_bound(floor - low)?);
    }
    for ceiling in lower.ceilings {
        let gaps = upper
            .ceilings
            .iter()
            .filter_map(|&it| facts.upper_bound(it - ceiling));
        gap = gap.max(gaps.min()?);
    }
    Some(gap)
}

/// The same as a value of the arguments, such as `2 * radius + 1`. `fixed` gives that for one difference.
pub fn gap_in_call(
    high: Expr,
    low: Expr,
    var: Var,
    fixed: &mut dyn FnMut(Expr) -> Option<Expr>,
) -> Option<Expr> {
    let [upper, lower] = [high, low].map(|it| End::of(it, var));
    let mut gap = fixed(upper.moving - lower.moving)?;
    // `high` is at most a floor, or else below all that hold it down. `low` is the other way round.
    let mut pairs = Vec::new();
    for &floor in &upper.floors {
        pairs.push(Vec::from_iter(lower.floors.iter().map(|&it| floor - it)));
        pairs.extend(lower.ceilings.iter().map(|&it| vec![floor - it]));
    }
    for &ceiling in &lower.ceilings {
        pairs.push(upper.ceilings.iter().map(|&it| it - ceiling).collect());
    }
    for any in pairs {
        gap = gap.max(any.into_iter().filter_map(&mut *fixed).reduce(Expr::min)?);
    }
    Some(gap)
}
