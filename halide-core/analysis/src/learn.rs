//! Takes conditions apart into ranges, congruences and linear inequalities.
//!
//! From `x + 2 <= min(a, b)` we record the inequality itself, and its consequences `x + 2 <= a` and
//! `x + 2 <= b`. If `a` is at most 10, the constant range of `x` also shrinks to end at 8. From
//! `x % 4 == 1` we record a congruence.

use super::terms::Cases;
use super::{Congruence, Facts, FloatRange, IntRange, Linear};
use halide_ir::{BinOp, CmpOp, Expr, Kind, Set, UnOp};

/// How many inequalities are derived from one that is assumed.
const CONSEQUENCES: u32 = 8;

/// An inequality with more terms than this does not narrow their constant ranges.
const PROPAGATED_TERMS: usize = 4;

impl Facts {
    /// Learns that a simplified scalar condition has the value `truth`.
    pub(crate) fn learn(&mut self, condition: Expr, truth: bool) {
        let mut pending = vec![(condition, truth)];
        let mut seen = Set::default();
        while let Some((condition, truth)) = pending.pop() {
            if condition.is_constant()
                || condition.lanes() > 1 && !matches!(condition.kind(), Kind::Broadcast(_))
            {
                continue;
            }
            let mut follow = |part: Expr, truth: bool| {
                if seen.insert(part) {
                    pending.push((part, truth));
                }
            };
            match *condition.kind() {
                Kind::Unary(UnOp::Likely, a) | Kind::Broadcast(a) => follow(a, truth),
                Kind::Unary(UnOp::Not, a) => follow(a, !truth),
                Kind::Binary(op @ (BinOp::And | BinOp::Or), a, b)
                    if truth == (op == BinOp::And) =>
                {
                    follow(b, truth);
                    follow(a, truth);
                }
                _ if condition.touches_memory() => {}
                Kind::Compare(op, a, b) => {
                    self.learn_comparison(op, a, b, truth);
                    self.restrict(condition, IntRange::point(truth.into()));
                }
                _ => {
                    if let Some(value) = self.known(condition).value {
                        follow(value, truth);
                    }
                    self.restrict(condition, IntRange::point(truth.into()));
                }
            }
        }
    }

    fn learn_comparison(&mut self, op: CmpOp, a: Expr, b: Expr, truth: bool) {
        if a.scalar().is_float() && truth && op != CmpOp::Ne {
            return self.learn_float_order(a, b);
        }
        if !a.scalar().is_integer() {
            return;
        }
        match (op, truth) {
            (CmpOp::Le, true) => self.learn_order(a, b, 0),
            (CmpOp::Lt, true) => self.learn_order(a, b, 1),
            (CmpOp::Le, false) => self.learn_order(b, a, 1),
            (CmpOp::Lt, false) => self.learn_order(b, a, 0),
            (CmpOp::Eq, true) | (CmpOp::Ne, false) => {
                self.learn_remainder(a, b);
                self.learn_order(a, b, 0);
                self.learn_order(b, a, 0);
            }
            (CmpOp::Ne, true) | (CmpOp::Eq, false) => {
                for (low, high) in [(a, b), (b, a)] {
                    if self.is_plainly_ordered(low, high) {
                        self.learn_order(low, high, 1);
                    }
                }
                self.restrict(a.equals(b), IntRange::point(0));
                self.restrict(a.differs(b), IntRange::point(1));
            }
        }
    }

    /// Whether `a <= b` by their ranges or by one inequality. The prover learns from the conditions
    /// of selects, so learning must not call it.
    fn is_plainly_ordered(&mut self, a: Expr, b: Expr) -> bool {
        let Some(sum) = self.expand_difference(a, b) else {
            return false;
        };
        if self.int_range_of_sum(&sum).max <= 0 {
            return true;
        }
        let facts = sum
            .terms
            .iter()
            .flat_map(|&(term, _)| self.inequalities_on(term));
        facts
            .map(|at| &self.inequalities[at].sum)
            .any(|fact| fact.terms == sum.terms && fact.constant >= sum.constant)
    }

    /// Learns `a + gap <= b`.
    fn learn_order(&mut self, a: Expr, b: Expr, gap: i64) {
        let sum = self.expand_difference(a, b).and_then(|sum| sum.offset(gap));
        // A defined variable is not among the terms, yet its own range is what others ask for.
        let (below, above) = (self.int_range(a), self.int_range(b));
        if !a.is_constant() {
            self.restrict(
                a,
                IntRange::new(IntRange::ALL.min, above.max - i128::from(gap)),
            );
        }
        if !b.is_constant() {
            self.restrict(
                b,
                IntRange::new(below.min + i128::from(gap), IntRange::ALL.max),
            );
        }
        if let Some(sum) = sum {
            self.learn_not_positive(sum, &mut { CONSEQUENCES });
        }
    }

    /// Learns `sum <= 0`, and as many inequalities that follow from it as `consequences` has left.
    fn learn_not_positive(&mut self, mut sum: Linear, consequences: &mut u32) {
        let factor = sum.common_factor();
        if factor > 1 {
            sum.terms
                .iter_mut()
                .for_each(|(_, coefficient)| *coefficient /= factor);
            sum.constant = sum.constant.div_euclid(factor) + i64::from(sum.constant % factor != 0);
        }
        let Some(negated) = sum.times(-1) else { return };
        if sum.terms.len() <= PROPAGATED_TERMS {
            self.propagate(&negated);
        }
        if sum.terms.len() > 1 {
            let terms: Vec<Expr> = sum.terms.iter().map(|&(term, _)| term).collect();
            let newest = self.newest(&sum.terms).0;
            self.add_inequality(sum, newest, &terms);
            self.advance(true);
        }
        // Whatever bounds `negated` from above is not negative either.
        for &(term, factor) in &negated.terms {
            if matches!(
                term.kind(),
                Kind::Binary(BinOp::Min | BinOp::Max | BinOp::DivEuclid, ..)
            ) && let Cases::Any(bounds) = self.cases(&negated, term, factor)
            {
                for bound in bounds {
                    if *consequences > 0
                        && let Some(consequence) = bound.sum.times(-1)
                    {
                        *consequences -= 1;
                        self.learn_not_positive(consequence, consequences);
                    }
                }
                break;
            }
        }
    }

    /// Narrows the constant range of each term of a sum that is not negative.
    fn propagate(&mut self, sum: &Linear) {
        let ranges: Vec<IntRange> = sum
            .terms
            .iter()
            .map(|&(term, factor)| self.int_range(term).scaled(factor))
            .collect();
        for (at, &(term, factor)) in sum.terms.iter().enumerate() {
            let others = ranges.iter().enumerate().filter(|other| other.0 != at);
            let rest = others.fold(IntRange::point(sum.constant.into()), |all, other| {
                all.plus(*other.1)
            });
            if let Some(rest) = rest.upper() {
                let slack = rest.div_euclid(factor.abs().into());
                let range = match factor > 0 {
                    true => IntRange::new(-slack, IntRange::ALL.max),
                    false => IntRange::new(IntRange::ALL.min, slack),
                };
                self.restrict(term, range);
            }
        }
    }

    fn restrict(&mut self, expr: Expr, range: IntRange) {
        let known = self.known(expr).range;
        if known.meet(range) != known {
            self.refine(expr, |known| known.range = known.range.meet(range));
        }
    }

    /// Learns from `a == b`, if `a` is a remainder and `b` a constant.
    fn learn_remainder(&mut self, a: Expr, b: Expr) {
        let (Kind::Binary(op, value, by), Some(remainder)) = (a.kind(), b.as_i64()) else {
            return;
        };
        let modulus = match (op, by.as_i64()) {
            (BinOp::Rem | BinOp::RemEuclid, Some(by @ 2..)) => by,
            (BinOp::And, Some(mask @ 1..=0xffff_ffff)) if mask & (mask + 1) == 0 => mask + 1,
            _ => return,
        };
        let congruence = Congruence::new(modulus.into(), remainder.into());
        self.refine(*value, |known| {
            known.congruence = known.congruence.meet(congruence)
        });
        if let Some(Linear { terms, constant }) = self.expand(*value)
            && let [(term, sign @ (1 | -1))] = terms[..]
        {
            let remainder = (i128::from(remainder) - i128::from(constant)) * i128::from(sign);
            let congruence = Congruence::new(modulus.into(), remainder);
            self.refine(term, |known| {
                known.congruence = known.congruence.meet(congruence)
            });
        }
    }

    /// Learns `a <= b`, and so that neither is NaN.
    fn learn_float_order(&mut self, a: Expr, b: Expr) {
        let (below, above) = (self.float_range(a), self.float_range(b));
        let narrowed = [
            (
                a,
                FloatRange {
                    max: above.max,
                    nan: false,
                    ..below
                },
            ),
            (
                b,
                FloatRange {
                    min: below.min,
                    nan: false,
                    ..above
                },
            ),
        ];
        for (expr, range) in narrowed {
            if !expr.is_constant() {
                self.refine(expr, |known| {
                    known.float_range = known.float_range.meet(range)
                });
            }
        }
    }
}
