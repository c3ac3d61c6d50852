//! What the tests around a read say of where it happens.
//!
//! | Test | Effect on the read |
//! |---|---|
//! | of arguments alone | it is guarded by the test |
//! | a linear comparison of coordinates, such as `2 * x + 1 < w` | it is guarded by `x <= (w - 2) / 2` |
//! | another of coordinates that is the same along a row, such as `y % 2 == 0` | a stage's is guarded by the test |
//! | of any other integer against the arguments, such as `i < w` | where its index has `i`, it has `min(i, w - 1)` |
//!
//! A guard shrinks the region that is inferred for a read, and masks its load. A clamp changes no index that
//! Rust would use, and shrinks the region too. Only the first two leave exactly the points that are read.

use super::Evaluator;
use super::algebra::within;
use super::guards::adds_much;
use super::state::Test;
use halide_analysis::Linear;
use halide_analysis::guards::{limit, unequal};
use halide_ir::{BinOp, CmpOp, Expr, Kind, Scalar, UnOp};
use std::rc::Rc;

/// Comparisons are looked for among this many parts of a test.
const MOST_PARTS: usize = 64;

pub struct Narrowed {
    pub coords: Vec<Expr>,
    pub guard: Expr,
    /// The read happens wherever its guard holds.
    pub is_certain: bool,
}

#[derive(Clone, Copy)]
pub enum Fact {
    Arguments(Expr),
    /// `guard` limits `subject`, a sum of multiples of coordinates.
    Linear {
        subject: Expr,
        guard: Expr,
    },
    /// Any other test that data has no part in.
    Coordinates(Expr),
    /// An integer is at most, or at least, a value of the arguments.
    Limit {
        value: Expr,
        end: Expr,
        is_upper: bool,
    },
    Data,
}

impl Evaluator<'_> {
    /// `may_skip` says that it is worth knowing the rows in which nothing is read.
    pub(super) fn narrowed(&mut self, coords: Vec<Expr>, may_skip: bool) -> Narrowed {
        self.narrowed_by(self.state.tests(), coords, may_skip)
    }

    pub(super) fn narrowed_by(
        &mut self,
        tests: Vec<Test>,
        mut coords: Vec<Expr>,
        may_skip: bool,
    ) -> Narrowed {
        self.algebra.guards.add_access(&tests, &coords);
        let (mut guards, mut is_certain) = (Vec::new(), self.state.searches == 0);
        let (mut lower, mut upper) = (Vec::new(), Vec::new());
        for test in tests {
            for &fact in self.facts_of(test).iter() {
                is_certain &= match fact {
                    Fact::Arguments(guard) => {
                        guards.push(guard);
                        true
                    }
                    Fact::Linear { subject, guard } => {
                        guards.push(guard);
                        coords
                            .iter()
                            .all(|&coord| is_narrowed_exactly(coord, subject))
                    }
                    Fact::Coordinates(test) => {
                        let along_row = self.point.first().and_then(|x| x.as_var());
                        guards.extend(
                            along_row
                                .filter(|&x| may_skip && !test.uses(x))
                                .map(|_| test),
                        );
                        false
                    }
                    Fact::Limit {
                        value,
                        end,
                        is_upper,
                    } => {
                        if is_upper { &mut upper } else { &mut lower }.push((value, end));
                        false
                    }
                    Fact::Data => false,
                };
            }
        }
        let mut values = Vec::from_iter(upper.iter().chain(&lower).map(|&(value, _)| value));
        while let Some(value) = values.pop() {
            values.retain(|&other| other != value);
            let ends = |all: &[(Expr, Expr)]| {
                Vec::from_iter(all.iter().filter(|it| it.0 == value).map(|it| it.1))
            };
            let low = ends(&lower).into_iter().reduce(Expr::max);
            let high = ends(&upper).into_iter().reduce(Expr::min);
            if self.clamp_within(&mut coords, value, low, high) {
                guards.extend(
                    low.zip(high)
                        .map(|(low, high)| self.algebra.tidy(low.le(high))),
                );
            }
        }
        let guard = Expr::all(Expr::all(guards).conjuncts());
        Narrowed {
            coords,
            guard,
            is_certain,
        }
    }

    /// Clamps an integer where it is a term of a coordinate, and says whether it is one.
    fn clamp_within(
        &mut self,
        coords: &mut [Expr],
        value: Expr,
        low: Option<Expr>,
        high: Option<Expr>,
    ) -> bool {
        let wide = self.algebra.widen(value);
        if wide.as_var().is_some() {
            return false;
        }
        let clamped = high.map_or(wide, |high| wide.min(high));
        let clamped = low.map_or(clamped, |low| clamped.max(low));
        let forms = [wide, self.algebra.unwrapped_index(value)].map(Linear::of);
        let mut is_found = false;
        for coord in coords {
            let sum = Linear::of(*coord);
            if let Some((times, rest)) = forms.iter().find_map(|form| sum.divided_by(form)) {
                *coord = self.algebra.tidy(clamped * times + rest.to_expr());
                is_found = true;
            }
        }
        is_found
    }

    fn facts_of(&mut self, (condition, holds): Test) -> Rc<[Fact]> {
        let test = (self.algebra.lift_condition(condition).0, holds);
        if let Some(facts) = self.algebra.guards.facts.get(&test) {
            return facts.clone();
        }
        let (mut pending, mut facts) = (vec![test], Vec::new());
        while let Some((condition, holds)) = pending.pop() {
            let is_of_arguments = self.algebra.is_of_arguments(condition);
            match (condition.kind(), holds) {
                _ if is_of_arguments => facts.push(Fact::Arguments(self.algebra.tidy(if holds {
                    condition
                } else {
                    !condition
                }))),
                _ if facts.len() + pending.len() > MOST_PARTS => facts.push(Fact::Data),
                (&Kind::Unary(UnOp::Likely, a), _) => pending.push((a, holds)),
                (&Kind::Unary(UnOp::Not, a), _) => pending.push((a, !holds)),
                (&Kind::Binary(BinOp::And, a, b), true)
                | (&Kind::Binary(BinOp::Or, a, b), false) => {
                    pending.extend([(b, holds), (a, holds)]);
                }
                // `a && b`, `a || b` and their kin, where `b` has reads.
                (&Kind::Select(a, b, other), _) if other == Expr::bool(!holds) => {
                    pending.extend([(b, holds), (a, true)])
                }
                (&Kind::Select(a, other, b), _) if other == Expr::bool(!holds) => {
                    pending.extend([(b, holds), (a, false)])
                }
                _ => self.add_facts_of_part((condition, holds), &mut facts),
            }
        }
        let facts = Rc::<[Fact]>::from(facts);
        self.algebra.guards.facts.insert(test, facts.clone());
        facts
    }

    fn add_facts_of_part(&mut self, (condition, holds): Test, facts: &mut Vec<Fact>) {
        let condition = self
            .algebra
            .tidy(if holds { condition } else { !condition });
        if let Kind::Compare(op, a, b) = *condition.kind()
            && a.scalar().is_integer()
        {
            if a.scalar() == Scalar::Index && self.add_linear_facts(op, a - b, facts) {
                return;
            }
            if self.add_limits(op, a, b, facts) {
                return;
            }
        }
        facts.push(match self.algebra.is_placed(condition) {
            true => Fact::Coordinates(condition),
            false => Fact::Data,
        });
    }

    /// Those of `difference op 0`, unless something but a coordinate moves it.
    fn add_linear_facts(&mut self, op: CmpOp, difference: Expr, facts: &mut Vec<Fact>) -> bool {
        let mut fixed = Linear::of(difference);
        let mut moving = Linear::default();
        (fixed.terms, moving.terms) = fixed
            .terms
            .iter()
            .partition(|(term, _)| self.algebra.is_of_arguments(*term));
        if moving.terms.is_empty() || moving.terms.iter().any(|(term, _)| term.as_var().is_none()) {
            return false;
        }
        let (subject, fixed) = (moving.to_expr(), fixed.to_expr());
        let guards = match op {
            CmpOp::Le => vec![limit(&moving, -fixed, true).likely()],
            CmpOp::Lt => vec![limit(&moving, -fixed - 1, true).likely()],
            CmpOp::Eq => vec![limit(&moving, -fixed, true), limit(&moving, -fixed, false)],
            CmpOp::Ne => Vec::from_iter(unequal(&moving, -fixed)),
        };
        facts.extend(guards.iter().map(|&guard| Fact::Linear { subject, guard }));
        !guards.is_empty()
    }

    /// Those of a comparison of one integer with the arguments. It is true if they say all that it does.
    fn add_limits(&mut self, op: CmpOp, a: Expr, b: Expr, facts: &mut Vec<Fact>) -> bool {
        let is_upper = self.algebra.is_of_arguments(b);
        let (mut value, end) = if is_upper { (a, b) } else { (b, a) };
        let is_modest = within(self.algebra.limits(end), (-1 << 32, 1 << 32));
        if !self.algebra.is_of_arguments(end) || !is_modest || op == CmpOp::Ne {
            return false;
        }
        let end =
            self.algebra.widen(end) + i64::from(op == CmpOp::Lt) * if is_upper { -1 } else { 1 };
        let end = self.algebra.tidy(end);
        // `(i as usize) < n` also says that `i` is not negative.
        if value.scalar().is_unsigned() && !within(self.algebra.limits(value), Scalar::I32.limits())
        {
            if !is_upper || self.algebra.limits(end).1 > i32::MAX.into() {
                return false;
            }
            value = match *value.kind() {
                Kind::Cast(signed) if signed.scalar() == Scalar::I32 => signed,
                _ if value.scalar() == Scalar::U32 => self.algebra.tidy(value.cast(Scalar::I32)),
                _ => value,
            };
            let index = self.algebra.unwrapped_index(value);
            if op != CmpOp::Eq
                && !self.algebra.makeup(value).scrambled
                && !adds_much(value)
                && self.add_linear_facts(CmpOp::Le, index - end, facts)
            {
                return self.add_linear_facts(CmpOp::Le, -index, facts);
            }
            facts.push(Fact::Limit {
                value,
                end: Expr::index(0),
                is_upper: false,
            });
        }
        facts.push(Fact::Limit {
            value,
            end,
            is_upper,
        });
        facts.extend((op == CmpOp::Eq).then_some(Fact::Limit {
            value,
            end,
            is_upper: !is_upper,
        }));
        false
    }
}

/// Whether limiting a sum of coordinates leaves a box that an index fills to its ends.
fn is_narrowed_exactly(index: Expr, subject: Expr) -> bool {
    let vars = subject.vars();
    let rest = Linear::of(index).divided_by(&Linear::of(subject).primitive().1);
    vars.len() == 1
        || !rest
            .map_or(index, |(_, rest)| rest.to_expr())
            .uses_any(&vars)
}
