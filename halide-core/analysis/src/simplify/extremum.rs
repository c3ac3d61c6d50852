//! `min` and `max`.

use super::cast::EXACT_IN_F32;
use super::expr::Simplifier;
use super::sum::take_common_terms;
use crate::{Effort, Linear, term_order};
use halide_ir::{BinOp, Expr, Kind};

/// A `min` of more operands than this is not taken apart.
const MOST_OPERANDS: usize = 12;

/// The prover compares at most this many pairs of operands for one node.
const MOST_PAIRS: usize = 6;

/// `term + offset`, where the term has no constant of its own.
#[derive(Clone, Copy)]
struct Operand {
    term: Expr,
    offset: i64,
}

impl Simplifier<'_> {
    /// Drops the operands that never win and sorts the rest. The first has no constant, so that
    /// `min(a + 1, b + 1)` is `min(a, b) + 1`.
    pub fn index_extremum(&mut self, op: BinOp, a: Expr, b: Expr) -> Option<Expr> {
        if a.lanes() > 1 {
            return self.winner(op, a, b);
        }
        if let Some((common, a, b)) = take_common_terms(a, b) {
            return Some(a.binary(op, b) + common);
        }
        let (mut left, mut right) = (Vec::new(), Vec::new());
        flatten(op, a, 0, &mut left)?;
        flatten(op, b, 0, &mut right)?;
        if left.len() + right.len() > MOST_OPERANDS {
            return self.winner(op, a, b);
        }
        let proves = left.len() * right.len() <= MOST_PAIRS;
        right.retain(|&loser| {
            !left
                .iter()
                .any(|&winner| self.beats(op, winner, loser, proves))
        });
        left.retain(|&loser| {
            !right
                .iter()
                .any(|&winner| self.beats(op, winner, loser, proves))
        });
        left.append(&mut right);
        for at in 0..left.len() {
            if let Some(shorter) = absorb(op, left[at], &left) {
                left[at] = Operand {
                    term: shorter,
                    offset: 0,
                };
                return join(op, &left);
            }
        }
        left.sort_by(|a, b| {
            a.term
                .is_constant()
                .cmp(&b.term.is_constant())
                .then(term_order(a.term, b.term))
        });
        // The bound of a 64-bit value has no room to be shifted.
        let is_stuck =
            left[0].offset != 0 && left.iter().any(|operand| self.reaches_limit(operand.term));
        let shift = if is_stuck { 0 } else { left[0].offset };
        let shifted = |operand: &Operand| {
            Some(
                Linear::of(operand.term)
                    .offset(operand.offset.checked_sub(shift)?)?
                    .to_expr(),
            )
        };
        let mut all = if is_stuck {
            shifted(&left[0])?
        } else {
            left[0].term
        };
        for operand in &left[1..] {
            all = all.binary(op, shifted(operand)?);
        }
        Some(if shift == 0 { all } else { all + shift })
    }

    fn reaches_limit(&mut self, term: Expr) -> bool {
        let range = self.facts.int_range(term);
        let mut ends = [range.lower(), range.upper()].into_iter().flatten();
        ends.any(|end| end.abs().abs_diff(1 << 63) < 1 << 32)
    }

    /// Whether `winner` makes `loser` needless. Unless it `proves`, only equal terms are compared.
    fn beats(&mut self, op: BinOp, winner: Operand, loser: Operand, proves: bool) -> bool {
        let (low, high) = if op == BinOp::Min {
            (winner, loser)
        } else {
            (loser, winner)
        };
        let slack = i128::from(high.offset) - i128::from(low.offset);
        if low.term == high.term {
            slack >= 0
        } else {
            proves
                && self
                    .facts
                    .at_most(low.term, high.term, slack, Effort::Quick)
        }
    }

    /// The operand that is always the result, if there is one.
    fn winner(&mut self, op: BinOp, a: Expr, b: Expr) -> Option<Expr> {
        let (low, high) = if self.is_ordered(a, b) {
            (a, b)
        } else {
            self.is_ordered(b, a).then_some((b, a))?
        };
        Some(if op == BinOp::Min { low } else { high })
    }

    pub fn data_extremum(&mut self, op: BinOp, a: Expr, b: Expr) -> Option<Expr> {
        self.winner(op, a, b)
            .or_else(|| clamp_before_cast(op, a, b))
    }

    /// The second operand wins ties and NaNs.
    pub fn float_extremum(&mut self, op: BinOp, a: Expr, b: Expr) -> Option<Expr> {
        let (first, second) = (self.facts.float_range(a), self.facts.float_range(b));
        let (low, high) = if op == BinOp::Min {
            (first, second)
        } else {
            (second, first)
        };
        if a == b || low.min >= high.max {
            Some(b)
        } else {
            (low.max < high.min && !first.nan && !second.nan).then_some(a)
        }
    }
}

/// `min(max(min(x, high), low), high)` needs no inner `high`, which keeps clamps of clamps short.
/// Returns `operand` without the inner limits that one of `limits` makes needless.
fn absorb(op: BinOp, operand: Operand, limits: &[Operand]) -> Option<Expr> {
    let opposite = if op == BinOp::Min {
        BinOp::Max
    } else {
        BinOp::Min
    };
    if !matches!(*operand.term.kind(), Kind::Binary(inner, ..) if inner == opposite) {
        return None;
    }
    let mut cases = Vec::new();
    flatten(opposite, operand.term, operand.offset, &mut cases)?;
    for (at, case) in cases.iter().enumerate() {
        let mut inner = Vec::new();
        flatten(op, case.term, case.offset, &mut inner)?;
        let count = inner.len();
        inner.retain(|own| {
            let is_tighter = |limit: &Operand| {
                if op == BinOp::Min {
                    limit.offset <= own.offset
                } else {
                    limit.offset >= own.offset
                }
            };
            !limits
                .iter()
                .any(|limit| limit.term == own.term && is_tighter(limit))
        });
        if inner.len() < count {
            cases[at] = Operand {
                term: join(op, &inner)?,
                offset: 0,
            };
            return join(opposite, &cases);
        }
    }
    None
}

fn join(op: BinOp, operands: &[Operand]) -> Option<Expr> {
    operands
        .iter()
        .map(|operand| operand.term + operand.offset)
        .reduce(|a, b| a.binary(op, b))
}

/// Lists the operands of nested `op`s, each plus `offset`.
fn flatten(op: BinOp, expr: Expr, offset: i64, operands: &mut Vec<Operand>) -> Option<()> {
    let mut sum = Linear::of(expr);
    let offset = offset.checked_add(std::mem::take(&mut sum.constant))?;
    if let [(term, 1)] = sum.terms[..]
        && let Kind::Binary(inner, a, b) = *term.kind()
        && inner == op
        && operands.len() <= MOST_OPERANDS
    {
        flatten(op, b, offset, operands)?;
        return flatten(op, a, offset, operands);
    }
    operands.push(Operand {
        term: sum.to_expr(),
        offset,
    });
    Some(())
}

/// Moves a clamp to `low..=high` inside a vector's cast from a float, which then need not saturate.
/// NaN casts to 0 and so gives `low`, as it does through the floats' `max`.
fn clamp_before_cast(op: BinOp, inner: Expr, limit: Expr) -> Option<Expr> {
    let Kind::Binary(inner_op, value, other_limit) = *inner.kind() else {
        return None;
    };
    let Kind::Cast(float) = *value.kind() else {
        return None;
    };
    let (low, high) = match (op, inner_op) {
        (BinOp::Max, BinOp::Min) => (limit.as_i64()?, other_limit.as_i64()?),
        (BinOp::Min, BinOp::Max) => (other_limit.as_i64()?, limit.as_i64()?),
        _ => return None,
    };
    let applies = float.scalar().is_float()
        && float.lanes() > 1
        && 0 <= low
        && low <= high
        && high <= i64::from(EXACT_IN_F32);
    applies.then(|| {
        float
            .max(low as f64)
            .min(high as f64)
            .cast_in_range(value.scalar())
    })
}
