//! Ranges of selects, whose conditions can rule an arm out or narrow it.
//!
//! For `x` in `a..=b`, the union of the arms of `select(x < n, x, 0)` reaches up to `b`. But the
//! first arm is taken only where `x < n`, so that arm stops at `min(b, n - 1)`. And if `b < n`, the
//! second arm is never taken, and is left out.

use super::range::Range;
use super::{Bounds, reads_data};
use crate::Linear;
use halide_ir::{BinOp, CmpOp, Expr, Kind, Scalar, UnOp};

/// Conditions with more nodes than this are not examined.
const CONDITION_SIZE: u32 = 200;
/// Conditions narrow the arms of this many levels of selects.
const NESTING: usize = 3;

/// Comparisons are looked for under this many logical operators of a condition.
const CONDITION_DEPTH: u32 = 8;

/// Conditions without the varying variables that settle a condition with them. Both may be false.
#[derive(Clone, Copy)]
struct Certainty {
    /// Where this holds, the condition is true for all values of the variables.
    always: Expr,
    /// Where this holds, it is true for none.
    never: Expr,
}

impl Certainty {
    fn unknown() -> Certainty {
        let no = Expr::bool(false);
        Certainty {
            always: no,
            never: no,
        }
    }
}

/// `low < high`, or `low <= high`, between integers.
#[derive(Clone, Copy)]
struct Order {
    low: Expr,
    high: Expr,
    strict: bool,
}

impl Bounds {
    pub(super) fn select(&mut self, expr: Expr) -> Range {
        self.arm(expr, &[], 0)
    }

    /// The range of `expr` where `known` holds. Its ends may cross if that is nowhere.
    fn arm(&mut self, expr: Expr, known: &[Order], depth: usize) -> Range {
        let nests = depth == 0 || (depth < NESTING && !known.is_empty() && self.varies(expr));
        let (&Kind::Select(condition, then, otherwise), true) = (expr.kind(), nests) else {
            let range = self.range(expr);
            let tighten = |range, &order| self.tighten(expr, range, order);
            return known.iter().fold(range, tighten);
        };
        let [then, otherwise] = [(then, true), (otherwise, false)].map(|(value, holds)| {
            let mut known = known.to_vec();
            if self.varies(condition) {
                learn(condition, holds, &mut known, CONDITION_DEPTH);
            }
            self.arm(value, &known, depth + 1)
        });
        if !self.varies(condition) {
            return self.choose(condition, then, otherwise);
        }
        let Certainty { always, never } = match condition.tree_size() {
            ..=CONDITION_SIZE => self.certainty(condition),
            _ => Certainty::unknown(),
        };
        let either = self.choose(never, otherwise, then.union(otherwise));
        self.choose(always, then, either)
    }

    /// Conditions under which `condition` holds everywhere, and nowhere.
    fn certainty(&mut self, condition: Expr) -> Certainty {
        if !self.varies(condition) {
            return Certainty {
                always: condition,
                never: !condition,
            };
        }
        match *condition.kind() {
            Kind::Unary(UnOp::Likely, a) => self.certainty(a),
            Kind::Unary(UnOp::Not, a) => {
                let Certainty { always, never } = self.certainty(a);
                Certainty {
                    always: never,
                    never: always,
                }
            }
            Kind::Binary(op @ (BinOp::And | BinOp::Or), a, b) => {
                let (a, b) = (self.certainty(a), self.certainty(b));
                match op {
                    BinOp::And => Certainty {
                        always: a.always.and(b.always),
                        never: a.never.or(b.never),
                    },
                    _ => Certainty {
                        always: a.always.or(b.always),
                        never: a.never.and(b.never),
                    },
                }
            }
            Kind::Compare(op @ (CmpOp::Lt | CmpOp::Le), a, b)
                if is_ordered(a.scalar()) && !reads_data(condition) =>
            {
                let (a, b) = (self.range(a), self.range(b));

                Certainty {
                    always: a.max.compare(op, b.min),
                    never: !a.min.compare(op, b.max),
                }
            }
            _ => Certainty::unknown(),
        }
    }

    /// The range of `expr` where `order` holds, given its `range` elsewhere.
    fn tighten(&mut self, expr: Expr, mut range: Range, order: Order) -> Range {
        let Order { low, high, strict } = order;
        let gap = i64::from(strict);
        if expr.scalar() != Scalar::Index || low.scalar() != Scalar::Index {
            if expr == low {
                range = range.at_most(self.range(high).map(|end| end - gap));
            } else if expr == high {
                range = range.at_least(self.range(low).map(|end| end + gap));
            }
            return range;
        }
        // The slack is not negative, so adding it gives an upper bound, and subtracting it a lower
        // one. Either is of use if it cancels what varies.
        let Some(slack) = Linear::difference(high, low).and_then(|slack| slack.offset(-gap)) else {
            return range;
        };
        let value = Linear::of(expr);
        for sign in [1, -1] {
            if let Some(limit) = value.clone().plus(&slack, sign)
                && self.varying_terms(&limit) < self.varying_terms(&value)
            {
                let limit = self.linear(&limit);
                range = match sign {
                    1 => range.at_most(limit),
                    _ => range.at_least(limit),
                };
            }
        }
        range
    }

    pub(super) fn varying_terms(&mut self, sum: &Linear) -> usize {
        sum.terms
            .iter()
            .filter(|&&(term, _)| self.varies(term))
            .count()
    }
}

/// Whether values of this type compare as the ends of their ranges do.
fn is_ordered(scalar: Scalar) -> bool {
    scalar.is_integer() && scalar != Scalar::U64
}

/// Adds what follows from `condition` being `holds`, looking at most `depth` levels down.
fn learn(condition: Expr, holds: bool, known: &mut Vec<Order>, depth: u32) {
    match (condition.kind(), holds) {
        _ if depth == 0 => {}
        (&Kind::Unary(UnOp::Likely, a), _) => learn(a, holds, known, depth - 1),
        (&Kind::Unary(UnOp::Not, a), _) => learn(a, !holds, known, depth - 1),
        (&Kind::Binary(BinOp::And, a, b), true) | (&Kind::Binary(BinOp::Or, a, b), false) => {
            learn(a, holds, known, depth - 1);
            learn(b, holds, known, depth - 1);
        }
        (&Kind::Compare(op @ (CmpOp::Lt | CmpOp::Le), a, b), _) if is_ordered(a.scalar()) => {
            let (low, high) = if holds { (a, b) } else { (b, a) };
            let strict = (op == CmpOp::Lt) == holds;
            known.push(Order { low, high, strict });
        }
        _ => {}
    }
}
