//! Comparisons, and conditions made of them.

use super::expr::Simplifier;
use crate::{Effort, Linear};
use halide_ir::{BinOp, CmpOp, Expr, Kind, Scalar};

/// A condition is compared with at most this many of those before it.
const MOST_JOINED: u32 = 16;

/// `a & (b & c)` is turned into a chain, `(a & b) & c`, if `b & c` has fewer nodes than this.
const LARGEST_RECHAINED: u32 = 200;

impl Simplifier<'_> {
    pub fn compare(&mut self, op: CmpOp, a: Expr, b: Expr) -> Option<Expr> {
        if a.ty() == Scalar::Index.into()
            && let Some(canonical) = canonical(op, a, b)
            && canonical != a.compare(op, b)
        {
            return Some(canonical);
        }
        if let Some(truth) = self.decide(op, a, b) {
            return Some(Expr::bool(truth).broadcast(a.lanes()));
        }
        if matches!(op, CmpOp::Eq | CmpOp::Ne) && a.is_constant() && !b.is_constant() {
            return Some(b.compare(op, a));
        }
        match a.lanes() {
            1 if a.scalar() == Scalar::Index => self.open_term(&as_inequality(a.compare(op, b))?),
            _ if !a.scalar().is_integer() || a.scalar() == Scalar::Index => None,
            1 => self.lift_exactly(a, b).map(|(a, b)| a.compare(op, b)),
            _ => self.narrow_operands(a, b).map(|(a, b)| a.compare(op, b)),
        }
    }

    /// `sum <= 0` without a `min`, `max` or quotient that it does not need. `x.div_euclid(8) <= 2`
    /// becomes `x < 24`, and `max(a, b) <= n` becomes `b <= n` where `a <= n` is known.
    fn open_term(&mut self, sum: &Linear) -> Option<Expr> {
        let zero = Expr::index(0);
        if let [(term, sign @ (1 | -1))] = sum.terms[..]
            && let Kind::Binary(BinOp::DivEuclid, value, by) = *term.kind()
            && let Some(by @ 1..) = by.as_i64()
        {
            let edge = sum
                .constant
                .checked_mul(by)
                .filter(|edge| edge.unsigned_abs() < 1 << 60)?;
            return Some(if sign > 0 {
                value.lt(by.checked_sub(edge)?)
            } else {
                value.ge(edge)
            });
        }
        let extrema = sum
            .terms
            .iter()
            .filter_map(|&(term, factor)| match *term.kind() {
                Kind::Binary(op @ (BinOp::Min | BinOp::Max), a, b) => {
                    Some((term, factor, op, [a, b]))
                }
                _ => None,
            });
        for (term, factor, op, operands) in extrema.take(2) {
            let case = |operand| {
                Some(
                    sum.without(term)
                        .plus(&Linear::of(operand), factor)?
                        .to_expr(),
                )
            };
            let (a, b) = (case(operands[0])?, case(operands[1])?);
            let needs_both = (op == BinOp::Max) == (factor > 0);
            for (settled, other) in [(a, b), (b, a)] {
                let is_settled = match needs_both {
                    true => self.facts.at_most(settled, zero, 0, Effort::Quick),
                    false => self.facts.at_most(zero, settled, -1, Effort::Quick),
                };
                if is_settled {
                    return Some(other.le(zero));
                }
            }
        }
        None
    }

    /// The value of a comparison, if more than the operands' ranges settle it.
    pub fn decide(&mut self, op: CmpOp, a: Expr, b: Expr) -> Option<bool> {
        if a == b {
            let is_number = !a.scalar().is_float() || !self.facts.float_range(a).nan;
            return (is_number || op == CmpOp::Lt).then_some(matches!(op, CmpOp::Eq | CmpOp::Le));
        }
        if !self.is_worth_proving(a, b) {
            return None;
        }
        let opposite = match op {
            CmpOp::Lt => CmpOp::Le,
            CmpOp::Le => CmpOp::Lt,
            CmpOp::Eq => CmpOp::Ne,
            CmpOp::Ne => CmpOp::Eq,
        };
        if self.facts.compares(op, a, b, Effort::Quick) {
            Some(true)
        } else {
            self.facts
                .compares(opposite, b, a, Effort::Quick)
                .then_some(false)
        }
    }
}

/// A comparison of `Index` scalars with no common factor, and no negative term on either side:
/// `2 * x - 2 * y <= 5` becomes `x <= y + 2`.
fn canonical(op: CmpOp, a: Expr, b: Expr) -> Option<Expr> {
    let is_order = matches!(op, CmpOp::Lt | CmpOp::Le);
    let mut sum = Linear::difference(a, b)?.offset((op == CmpOp::Lt).into())?;
    let Some(&(_, first)) = sum.terms.first() else {
        return Some(Expr::bool(if is_order {
            sum.constant <= 0
        } else {
            (sum.constant == 0) == (op == CmpOp::Eq)
        }));
    };
    let factor = sum.common_factor() * if is_order { 1 } else { first.signum() };
    let limit = sum.constant.checked_neg()?;
    if !is_order && limit % factor != 0 {
        return Some(Expr::bool(op == CmpOp::Ne));
    }
    sum.terms
        .iter_mut()
        .for_each(|(_, coefficient)| *coefficient /= factor);
    // The terms are now compared with `limit`.
    let limit = limit.div_euclid(factor);
    let (mut left, mut right) = (Linear::default(), Linear::default());
    for (term, factor) in sum.terms {
        if factor > 0 { &mut left } else { &mut right }
            .terms
            .push((term, factor.abs()));
    }
    let mut op = if is_order { CmpOp::Le } else { op };
    match limit {
        _ if left.terms.is_empty() => left.constant = limit.checked_neg()?,
        -1 if is_order => op = CmpOp::Lt,
        _ => right.constant = limit,
    }
    Some(left.to_expr().compare(op, right.to_expr()))
}

/// `a & b` or `a | b` without a condition that another makes needless.
pub(super) fn join(op: BinOp, a: Expr, b: Expr) -> Option<Expr> {
    if !matches!(op, BinOp::And | BinOp::Or) {
        return None;
    }
    match *b.kind() {
        Kind::Binary(inner, first, second) if inner == op && b.tree_size() < LARGEST_RECHAINED => {
            Some(a.binary(op, first).binary(op, second))
        }
        _ => merge(op, a, b, as_inequality(b).as_ref(), MOST_JOINED),
    }
}

/// Merges `new` into one of the last `reach` operands of `chain`.
fn merge(
    op: BinOp,
    chain: Expr,
    new: Expr,
    inequality: Option<&Linear>,
    reach: u32,
) -> Option<Expr> {
    if chain == new {
        return Some(chain);
    }
    if let Kind::Binary(inner, earlier, last) = *chain.kind()
        && inner == op
        && reach > 0
    {
        return match merge(op, last, new, inequality, 0) {
            Some(last) => Some(earlier.binary(op, last)),
            None => Some(merge(op, earlier, new, inequality, reach - 1)?.binary(op, last)),
        };
    }
    let (added, old) = (inequality?, as_inequality(chain)?);
    if old.terms == added.terms {
        let is_stronger = added.constant > old.constant;
        return Some(if is_stronger == (op == BinOp::And) {
            new
        } else {
            chain
        });
    }
    // Opposite bounds on one sum may leave no room between them, or no gap.
    match (op, old.plus(added, 1)?.as_constant()?) {
        (BinOp::And, 1..) => Some(Expr::bool(false)),
        (BinOp::Or, ..=1) => Some(Expr::bool(true)),
        _ => None,
    }
}

/// The sum that is not positive just where an order of `Index` scalars holds.
fn as_inequality(condition: Expr) -> Option<Linear> {
    match *condition.kind() {
        Kind::Compare(op @ (CmpOp::Lt | CmpOp::Le), a, b) if a.ty() == Scalar::Index.into() => {
            Linear::difference(a, b)?.offset((op == CmpOp::Lt).into())
        }
        _ => None,
    }
}
