//! Bounds of linear forms, found by a search with a budget.
//!
//! To prove `a <= b`, we look for an upper bound of `a - b` that is not positive. Each step replaces
//! one term by something at least as large: an operand of a `min`, the dividend of a quotient, the
//! limit of a loop or the other side of an assumed inequality. The term is the *newest*, the one
//! bound last, since its limits are in older terms, with which they may cancel.
//!
//! Inside `for i in 0..n / 8`, is `8 * i + 7 <= n - 1`?
//!
//! ```text
//!    8 * i - n + 8
//! <= 8 * (n / 8 - 1) - n + 8      the loop's limit replaces i
//!  = 8 * (n / 8) - n
//! <= n - n = 0                    8 * (n / 8) is at most n
//! ```
//!
//! A term can offer a choice: `min(p, q)` is at most either operand, so the search takes the best.
//! It can also force cases: a bound of `max(p, q)` must hold for both, so the search takes the worst.
//! That makes it a game, which is pruned as in alpha-beta search. Each call is told two limits:
//! a bound at or below `enough` ends the search, and one at or above `useless` is not wanted.
//!
//! When the budget runs out, the sum's constant range is the answer. So the prover can fail to find
//! a proof, but each bound that it returns is true.

use super::int_range::{INFINITY, upper_limit};
use super::terms::{Bound, Cases, is_either};
use super::{Facts, IntRange, Linear};
use halide_ir::{BinOp, CmpOp, Expr, Kind, Scalar, UnOp};

/// How long the prover may search.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Effort {
    /// For the simplifier, which asks often and is mostly refused.
    Quick,
    Thorough,
}

/// A sum that would have to be this far below zero is limited only by its type.
const HOPELESS: i128 = -(1 << 29);

/// A select's condition that is larger than this teaches the search nothing.
const SMALL_CONDITION: u32 = 40;

/// The simplifier asks about every node of an expression, so a deeper one gets only a glance.
const DEEP: u32 = 18;

/// The steps of such a glance.
const GLANCE_STEPS: u32 = 4;

/// One proof looks at this many of a condition's conjunctions, disjunctions and comparisons.
const CONDITION_PARTS: u32 = 64;

impl Facts {
    /// Whether a condition holds, in every lane. False means only that no proof was found.
    pub fn proves(&mut self, condition: Expr) -> bool {
        let condition = self.simplify(condition);
        self.holds(condition, &mut { CONDITION_PARTS })
    }

    /// The least constant found that no lane of an integer exceeds.
    pub fn upper_bound(&mut self, expr: Expr) -> Option<i128> {
        let expr = self.simplify(expr);
        IntRange::new(-INFINITY, self.most(expr, Effort::Thorough)).upper()
    }

    /// The greatest constant found that no lane of an integer is below.
    pub fn lower_bound(&mut self, expr: Expr) -> Option<i128> {
        let expr = self.simplify(expr);
        IntRange::new(self.least(expr, Effort::Thorough), INFINITY).lower()
    }

    fn holds(&mut self, condition: Expr, parts: &mut u32) -> bool {
        if self.int_range(condition).min == 1 {
            return true;
        }
        let Some(left) = parts.checked_sub(1) else {
            return false;
        };
        *parts = left;
        match *condition.kind() {
            Kind::Unary(UnOp::Likely, a) | Kind::Broadcast(a) => self.holds(a, parts),
            Kind::Unary(UnOp::Not, a) => match *a.kind() {
                Kind::Unary(UnOp::Likely, a) => {
                    let negation = self.simplify(!a);
                    self.holds(negation, parts)
                }
                _ => false,
            },
            Kind::Binary(BinOp::And, a, b) => self.holds(a, parts) && self.holds(b, parts),
            Kind::Binary(BinOp::Or, a, b) => {
                self.holds(a, parts) || {
                    let mark = self.mark();
                    self.learn(a, false);
                    let holds = self.holds(b, parts);
                    self.rewind(mark);
                    holds
                }
            }
            Kind::Compare(op, a, b) if a.scalar().is_integer() => {
                self.compares(op, a, b, Effort::Thorough)
            }
            Kind::Var(var) => self
                .definition(var)
                .is_some_and(|value| self.holds(value, parts)),
            _ => false,
        }
    }

    /// Whether a comparison of integers is proved to hold.
    pub(crate) fn compares(&mut self, op: CmpOp, a: Expr, b: Expr, effort: Effort) -> bool {
        match op {
            CmpOp::Le => self.at_most(a, b, 0, effort),
            CmpOp::Lt => self.at_most(a, b, -1, effort),
            CmpOp::Eq => self.at_most(a, b, 0, effort) && self.at_most(b, a, 0, effort),
            CmpOp::Ne => {
                let (left, right) = (self.congruence(a), self.congruence(b));
                let step = super::gcd(left.modulus, right.modulus);
                step > 1 && left.remainder_by(step) != right.remainder_by(step)
                    || self.at_most(a, b, -1, effort)
                    || self.at_most(b, a, -1, effort)
            }
        }
    }

    /// Whether `a - b <= limit` is proved.
    pub(crate) fn at_most(&mut self, a: Expr, b: Expr, limit: i128, effort: Effort) -> bool {
        let gap = self.int_range(a).plus(self.int_range(b).scaled(-1));
        if gap.max <= limit || gap.min > limit {
            return gap.max <= limit;
        }
        let Some(sum) = self.expand_difference(a, b) else {
            return false;
        };
        let mut search = Search::new(self, effort);
        if effort == Effort::Quick && a.depth().max(b.depth()) > DEEP {
            search.steps = GLANCE_STEPS;
            search.lessons = 0;
        }
        search.most(sum, limit, limit + 1) <= limit
    }

    /// Whether a cast of an integer to `scalar` is proved to keep its value.
    pub(crate) fn fits(&mut self, value: Expr, scalar: Scalar) -> bool {
        let ((min, max), zero) = (scalar.limits(), Expr::index(0));
        self.int_range(value).fits(scalar)
            || value.scalar() == Scalar::Index
                && self.at_most(value, zero, max, Effort::Quick)
                && self.at_most(zero, value, -min, Effort::Quick)
    }

    pub(super) fn most(&mut self, expr: Expr, effort: Effort) -> i128 {
        self.most_of_multiple(expr, 1, effort)
    }

    pub(super) fn least(&mut self, expr: Expr, effort: Effort) -> i128 {
        -self.most_of_multiple(expr, -1, effort)
    }

    fn most_of_multiple(&mut self, expr: Expr, sign: i64, effort: Effort) -> i128 {
        if expr.scalar().is_float() {
            return INFINITY;
        }
        let range = self.int_range(expr).scaled(sign);
        if range.min == range.max || !expr.scalar().is_integer() {
            return range.max;
        }
        match self.expand(expr).and_then(|sum| sum.times(sign)) {
            Some(sum) => Search::new(self, effort)
                .most(sum, range.min, range.max)
                .min(range.max),
            None => range.max,
        }
    }
}

struct Search<'a> {
    facts: &'a mut Facts,
    /// How many more terms may be eliminated.
    steps: u32,
    /// How many more inequalities this path may use that bring in newer terms.
    detours: u32,
    /// How many more conditions of selects may be learned, each of which empties the memos.
    lessons: u32,
    /// The conditions of the selects whose arms this path is in.
    choices: Vec<(Expr, bool)>,
    visits: Vec<Visit>,
}

/// A sum with no constant and no common factor, and what the search made of it.
struct Visit {
    hash: u64,
    terms: Vec<(Expr, i64)>,
    most: i128,
    /// No better bound below this was to be found.
    searched_below: i128,
}

impl<'a> Search<'a> {
    fn new(facts: &'a mut Facts, effort: Effort) -> Self {
        let is_quick = matches!(effort, Effort::Quick);
        Search {
            facts,
            steps: if is_quick { 40 } else { 600 },
            detours: if is_quick { 0 } else { 1 },
            lessons: if is_quick { 2 } else { 12 },
            choices: Vec::new(),
            visits: Vec::new(),
        }
    }

    /// An upper bound of `sum`. The search stops at the first that is at most `enough`, and does
    /// not work to improve one that would still be `useless` or more.
    fn most(&mut self, mut sum: Linear, enough: i128, useless: i128) -> i128 {
        let mut constant = i128::from(std::mem::take(&mut sum.constant));
        let mut range = IntRange::point(0);
        let mut at = 0;
        while at < sum.terms.len() {
            let (term, factor) = sum.terms[at];
            let values = self.facts.int_range(term).scaled(factor);
            if values.min == values.max {
                constant += values.min;
                sum.terms.remove(at);
            } else {
                range = range.plus(values);
                at += 1;
            }
        }
        let (enough, useless) = (enough - constant, useless - constant);
        let settled = range.max <= enough || range.min >= useless || useless < HOPELESS;
        if settled || self.steps == 0 || sum.terms.is_empty() {
            return upper_limit(range.max + constant);
        }
        let factor = sum.common_factor();
        if factor > 1 {
            sum.terms
                .iter_mut()
                .for_each(|(_, coefficient)| *coefficient /= factor);
        }
        let factor = i128::from(factor);
        let ceiling = floor(range.max, factor);
        let enough = floor(enough.max(range.min), factor);
        let most = self.most_of_terms(sum, enough, ceiling.min(-floor(-useless, factor)), ceiling);
        upper_limit(upper_limit(most.saturating_mul(factor)) + constant)
    }

    /// As [`Search::most`], for a sum with no constant and no common factor that is known to be at
    /// most `ceiling`. It reuses the result of an earlier visit that searched far enough.
    fn most_of_terms(&mut self, sum: Linear, enough: i128, useless: i128, ceiling: i128) -> i128 {
        let mut hash = 0u64;
        for &(term, factor) in &sum.terms {
            hash = hash.wrapping_add(term.fingerprint().wrapping_mul(factor as u64));
        }
        let earlier = self
            .visits
            .iter()
            .rfind(|visit| visit.hash == hash && visit.terms == sum.terms);
        if let Some(visit) = earlier
            && (visit.most <= enough || visit.searched_below >= useless.min(visit.most))
        {
            return visit.most;
        }
        self.steps -= 1;
        // Until it is searched, a sum is known by its range, which also ends cycles.
        let place = self.visits.len();
        self.visits.push(Visit {
            hash,
            terms: sum.terms.clone(),
            most: ceiling,
            searched_below: INFINITY,
        });
        let most = self.eliminate(&sum, enough, useless).min(ceiling);
        let visit = &mut self.visits[place];
        visit.most = most;
        visit.searched_below = if most <= enough { -INFINITY } else { useless };
        most
    }

    /// Removes one term. It tries the inequalities in older terms, then what is inside the term,
    /// and last a detour through an inequality in newer terms.
    fn eliminate(&mut self, sum: &Linear, enough: i128, useless: i128) -> i128 {
        let newest = self.facts.newest(&sum.terms);
        let (term, factor) = self.split_first(sum, newest).unwrap_or(newest);
        let mut bounds = self.bounds_from(sum, newest, true);
        // A choice that cancels the term to be split saves splitting it.
        if term != newest.0
            && let Cases::Any(choices) = self.facts.cases(sum, newest.0, newest.1)
        {
            bounds.extend(
                choices
                    .into_iter()
                    .filter(|choice| choice.sum.coefficient(term) == 0),
            );
        }
        let mut best = self.best(bounds, enough, useless);
        if best <= enough {
            return best;
        }
        let useless = useless.min(best);
        let inside = match self.facts.cases(sum, term, factor) {
            Cases::Either(a, b) => self.worst(None, a, b, enough, useless),
            Cases::Chosen(condition, a, b) => self.worst(Some(condition), a, b, enough, useless),
            Cases::Any(mut bounds) => {
                if !matches!(term.kind(), Kind::Binary(BinOp::Min | BinOp::Max, ..))
                    || bounds.is_empty()
                {
                    bounds.extend(self.constant_bound(sum, term, factor));
                }
                self.best(bounds, enough, useless)
            }
        };
        best = best.min(inside);
        if best > enough && term == newest.0 && self.detours > 0 {
            let bounds = self.bounds_from(sum, newest, false);
            self.detours -= 1;
            best = best.min(self.best(bounds, enough, useless.min(best)));
            self.detours += 1;
        }
        best
    }

    /// The term to split into cases before `newest` is touched, if there is one.
    ///
    /// In `min(a, b) - min(a + 1, b + 1)`, neither `a` nor `b` is a good choice for the first term
    /// until the second has been split. Then each case has a choice that cancels.
    fn split_first(&mut self, sum: &Linear, (newest, factor): (Expr, i64)) -> Option<(Expr, i64)> {
        if is_either(newest, factor)
            || !matches!(newest.kind(), Kind::Binary(BinOp::Min | BinOp::Max, ..))
        {
            return None;
        }
        let mut splits = sum.terms.clone();
        splits.retain(|&(term, factor)| is_either(term, factor));
        if splits.is_empty() {
            splits = sum.terms.clone();
            splits.retain(|&(term, factor)| {
                term.depth() > 1 && self.facts.shape(term).branches[usize::from(factor < 0)]
            });
        }
        (!splits.is_empty()).then(|| self.facts.newest(&splits))
    }

    /// Cancels `term` with each inequality on it that is `direct`, or with each that is not.
    ///
    /// A direct one has only older terms, or cancels a second one. Those that cancel most are first.
    fn bounds_from(
        &mut self,
        sum: &Linear,
        (term, factor): (Expr, i64),
        direct: bool,
    ) -> Vec<Bound> {
        let mut bounds = Vec::new();
        for at in self.facts.inequalities_on(term) {
            let fact = &self.facts.inequalities[at];
            let own = fact.sum.coefficient(term);
            if own.signum() != factor.signum() {
                continue;
            }
            let shared = fact
                .sum
                .terms
                .iter()
                .filter(|other| sum.coefficient(other.0).signum() == other.1.signum());
            if direct == (fact.newest == term || shared.count() > 1)
                && let Some(sum) = sum
                    .times(own.abs())
                    .and_then(|sum| sum.plus(&fact.sum, -factor.abs()))
            {
                bounds.push(Bound {
                    sum,
                    divisor: own.abs(),
                });
            }
        }
        bounds.sort_by_key(|bound| bound.sum.terms.len());
        bounds
    }

    fn constant_bound(&mut self, sum: &Linear, term: Expr, factor: i64) -> Option<Bound> {
        let most = self
            .facts
            .int_range(term)
            .scaled(factor)
            .max
            .try_into()
            .ok()?;
        Some(Bound {
            sum: sum.without(term).offset(most)?,
            divisor: 1,
        })
    }

    /// The least bound that any of these alternatives gives.
    fn best(&mut self, bounds: Vec<Bound>, enough: i128, useless: i128) -> i128 {
        let mut best = INFINITY;
        for Bound { sum, divisor } in bounds {
            let divisor = i128::from(divisor);
            let scaled = |limit: i128| limit.saturating_mul(divisor).clamp(-INFINITY, INFINITY);
            let most = self.most(sum, scaled(enough + 1) - 1, scaled(useless.min(best)));
            best = best.min(floor(most, divisor));
            if best <= enough {
                break;
            }
        }
        best
    }

    /// A bound of both `a` and `b`, or of the one that `condition` picks.
    fn worst(
        &mut self,
        condition: Option<Expr>,
        a: Linear,
        b: Linear,
        enough: i128,
        useless: i128,
    ) -> i128 {
        let known = condition.and_then(|condition| self.truth_of(condition));
        let mut worst = -INFINITY;
        for (sum, truth) in [(a, true), (b, false)] {
            let enough = enough.max(worst);
            let most = match (condition, known) {
                (Some(condition), None) => self.most_where(condition, truth, sum, enough, useless),
                (_, Some(known)) if known != truth => continue,
                _ => self.most(sum, enough, useless),
            };
            worst = worst.max(most);
            if worst >= useless {
                return INFINITY;
            }
        }
        worst
    }

    fn truth_of(&mut self, condition: Expr) -> Option<bool> {
        let chosen = self.choices.iter().find(|choice| choice.0 == condition);
        chosen
            .map(|choice| choice.1)
            .or_else(|| Some(self.facts.int_range(condition).as_point()? != 0))
    }

    /// An upper bound of `sum` where `condition` is `truth`.
    fn most_where(
        &mut self,
        condition: Expr,
        truth: bool,
        sum: Linear,
        enough: i128,
        useless: i128,
    ) -> i128 {
        let mark = self.facts.mark();
        if self.lessons > 0
            && condition.tree_size() <= SMALL_CONDITION
            && !self.facts.is_loaded(condition)
        {
            self.lessons -= 1;
            self.facts.learn(condition, truth);
        }
        self.choices.push((condition, truth));
        // What the condition makes true holds only here, and earlier failures may now succeed.
        let outer = std::mem::take(&mut self.visits);
        let most = self.most(sum, enough, useless);
        self.visits = outer;
        self.choices.pop();
        self.facts.rewind(mark);
        most
    }
}

/// Division by a positive number that rounds down and keeps the infinities.
fn floor(limit: i128, by: i128) -> i128 {
    if by == 1 || limit >= INFINITY / 2 || limit <= -INFINITY / 2 {
        limit
    } else {
        limit.div_euclid(by)
    }
}
