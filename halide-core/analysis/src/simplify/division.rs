//! Quotients and remainders.
//!
//! By a constant, the dividend is split into multiples of the divisor and the rest:
//! `(8 * x + y + 19).div_euclid(8)` is `x + 2 + (y + 3).div_euclid(8)`.

use super::expr::Simplifier;
use crate::{Effort, Linear, gcd};
use halide_ir::{BinOp, Expr, Kind, Scalar};

/// A sum as `step * high + low`, where `low` is in `0..step`.
struct Digits {
    step: i64,
    high: Expr,
    low: Expr,
}

impl Simplifier<'_> {
    pub fn index_division(&mut self, op: BinOp, a: Expr, b: Expr) -> Option<Expr> {
        let zero = Expr::zero(a.ty());
        let is_quotient = matches!(op, BinOp::Div | BinOp::DivEuclid);
        if let BinOp::Div | BinOp::Rem = op {
            let is_exact = matches!(b.as_i64(), Some(by @ 1..) if self.facts.congruence(a).remainder_by(by) == Some(0));
            let euclid = if is_quotient {
                BinOp::DivEuclid
            } else {
                BinOp::RemEuclid
            };
            return (is_exact || self.is_ordered(zero, a)).then(|| a.binary(euclid, b));
        }
        match b.as_i64() {
            Some(..=0) => None,
            Some(by) if a.lanes() > 1 => self.ramp_division(is_quotient, a, by),
            Some(by) if is_quotient => self.quotient(a, by),
            Some(by) => self.remainder(a, by),
            None => {
                let is_below =
                    self.is_ordered(zero, a) && self.facts.at_most(a, b, -1, Effort::Quick);
                is_below.then_some(if is_quotient { zero } else { a })
            }
        }
    }

    /// Leaves no multiple of the divisor in the dividend, whose constant is then below it.
    fn quotient(&mut self, value: Expr, by: i64) -> Option<Expr> {
        let (whole, rest) = split(&Linear::of(value), by);
        if whole != Linear::default() {
            return Some(whole.to_expr() + rest.to_expr().div_euclid(by));
        }
        if let Some(quotient) = self.only_quotient(value, by) {
            return Some(Expr::index(quotient));
        }
        if let [(term, 1)] = rest.terms[..]
            && let Kind::Binary(BinOp::DivEuclid, inner, first) = *term.kind()
            && let Some(first @ 1..) = first.as_i64()
        {
            return Some(
                (inner + rest.constant.checked_mul(first)?).div_euclid(first.checked_mul(by)?),
            );
        }
        let Digits { step, high, .. } = self.digits(&rest, by)?;
        Some(high.div_euclid(by / step))
    }

    fn remainder(&mut self, value: Expr, by: i64) -> Option<Expr> {
        let (whole, mut rest) = split(&Linear::of(value), by);
        if whole != Linear::default() {
            return Some(rest.to_expr().rem_euclid(by));
        }
        if let Some(quotient) = self.only_quotient(value, by) {
            return Some(value - quotient.checked_mul(by)?);
        }
        for (term, factor) in rest.terms.clone() {
            if let Kind::Binary(BinOp::RemEuclid, inner, first) = *term.kind()
                && first
                    .as_i64()
                    .is_some_and(|first| first > 0 && first % by == 0)
            {
                rest = rest.without(term).plus(&Linear::of(inner), factor)?;
                return Some(rest.to_expr().rem_euclid(by));
            }
        }
        let Digits { step, high, low } = self.digits(&rest, by)?;
        Some(high.rem_euclid(by / step) * step + low)
    }

    /// The quotient, if it is the same for every value.
    fn only_quotient(&mut self, value: Expr, by: i64) -> Option<i64> {
        let range = self.facts.int_range(value);
        let least = range.lower()?.div_euclid(by.into());
        (least == range.upper()?.div_euclid(by.into()))
            .then_some(least)?
            .try_into()
            .ok()
    }

    /// Splits a sum at a step that divides `by`. The low digit cannot change the quotient: for `i`
    /// in `0..4`, `(4 * x + i).div_euclid(8)` is `x.div_euclid(2)`.
    fn digits(&mut self, sum: &Linear, by: i64) -> Option<Digits> {
        let steps = sum.terms.iter().map(|&(_, factor)| gcd(factor, by));
        steps.filter(|&step| step > 1).find_map(|step| {
            let (high, low) = split(sum, step);
            let low = low.to_expr();
            let carry = self.only_quotient(low, step)?;
            Some(Digits {
                step,
                high: high.offset(carry)?.to_expr(),
                low: low - carry.checked_mul(step)?,
            })
        })
    }

    fn ramp_division(&mut self, is_quotient: bool, value: Expr, by: i64) -> Option<Expr> {
        let Kind::Ramp { base, stride } = *value.kind() else {
            return None;
        };
        let (stride, lanes) = (stride.as_i64()?, value.lanes());
        // The lanes cross no multiple of `by` except through the multiples in the stride.
        let (whole, rest) = if stride % by == 0 {
            (stride / by, 0)
        } else {
            (0, stride)
        };
        let first = self.simplify(base.rem_euclid(by));
        let lanes_remainder = Expr::ramp(first, rest, lanes);
        let range = self.facts.int_range(lanes_remainder);
        (0 <= range.min && range.max < by.into()).then(|| {
            if is_quotient {
                Expr::ramp(base.div_euclid(by), whole, lanes)
            } else {
                lanes_remainder
            }
        })
    }

    /// Divides as unsigned where neither operand is negative, which needs no correction of signs.
    pub fn unsigned_division(&mut self, op: BinOp, a: Expr, b: Expr) -> Option<Expr> {
        let op = match op {
            BinOp::Div | BinOp::DivEuclid => BinOp::Div,
            BinOp::Rem | BinOp::RemEuclid => BinOp::Rem,
            _ => return None,
        };
        let scalar = a.scalar();
        let unsigned = Scalar::integer(false, scalar.bits())?;
        let helps = scalar.is_signed() && b.is_constant();
        (helps && self.facts.int_range(a).min >= 0 && self.facts.int_range(b).min > 0)
            .then(|| a.cast(unsigned).binary(op, b.cast(unsigned)).cast(scalar))
    }
}

/// `(whole, rest)` such that the sum is `by * whole + rest`. No coefficient of `rest` is a multiple
/// of `by`, and its constant is in `0..by`.
fn split(sum: &Linear, by: i64) -> (Linear, Linear) {
    let mut whole = Linear::number(sum.constant.div_euclid(by));
    let mut rest = Linear::number(sum.constant.rem_euclid(by));
    for &(term, factor) in &sum.terms {
        match factor % by {
            0 => whole.terms.push((term, factor / by)),
            _ => rest.terms.push((term, factor)),
        }
    }
    (whole, rest)
}
