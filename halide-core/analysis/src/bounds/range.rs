//! What is known of a value of any type, and the ways of combining it that all types share.

use super::{Bounds, Cause, Interval};
use halide_ir::numerics::fold_constants;
use halide_ir::{Expr, Scalar};

/// The places of the two ends in [`Range::open`].
pub(super) const LOWER: usize = 0;
pub(super) const UPPER: usize = 1;

/// The limits of an integer type of at most this many bits are a useful bound. Wider types' are open.
pub(super) const SMALL_TYPE_BITS: u32 = 16;

/// A constant end of at most this size is a bound, whatever data it came from.
const MODEST: f64 = (1 << 24) as f64;

/// An [`Interval`] in the making: it can also be of floats, and knows which ends are of no use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Range {
    /// `Index`es for an integer, with a `u64` seen as the `i64` of the same bits. For a float,
    /// floats of its type that are never NaN.
    pub min: Expr,
    pub max: Expr,
    /// Where the value may be NaN instead.
    pub nan: Expr,
    /// Whether the lower and the upper end rest on the limits of a wide type. They still hold.
    /// This depends on what can be proved, so it must not change the values of later ends.
    pub open: [bool; 2],
    /// The read that is to blame for an open end.
    pub cause: Option<usize>,
}

impl Range {
    pub fn new(min: Expr, max: Expr) -> Range {
        Range {
            min,
            max,
            nan: Expr::bool(false),
            open: [false; 2],
            cause: None,
        }
    }

    pub fn constant(min: i64, max: i64) -> Range {
        Range::new(Expr::index(min), Expr::index(max))
    }

    /// The values of this type that lie in an interval.
    pub fn within(Interval { min, max }: Interval, scalar: Scalar) -> Range {
        match scalar {
            _ if scalar.is_half() => Range::whole(scalar),
            _ if scalar.is_float() => Range::new(min.cast(scalar), max.cast(scalar)),
            _ => Range::new(min, max),
        }
    }

    pub fn point(at: Expr) -> Range {
        if at.scalar().is_half() {
            Range::whole(at.scalar())
        } else if at.scalar().is_float() {
            Range::new(at.max(f64::NEG_INFINITY), at.min(f64::INFINITY)).or_nan(at.differs(at))
        } else {
            let at = at.cast(Scalar::Index);
            Range::new(at, at)
        }
    }

    /// Every value of a type. The lower end of a `u32` is 0, which is never open.
    pub fn whole(scalar: Scalar) -> Range {
        let range = if scalar.is_float() {
            let infinity = |sign| Expr::float(scalar, f64::INFINITY * sign);
            Range::new(infinity(-1.0), infinity(1.0)).or_nan(Expr::bool(true))
        } else {
            let (min, max) = limits(scalar);
            Range::constant(min, max)
        };
        let open = scalar.bits() > SMALL_TYPE_BITS;
        range.opened([open && scalar != Scalar::U32, open])
    }

    pub fn is_open(self) -> bool {
        self.open[LOWER] || self.open[UPPER]
    }

    pub fn opened(self, open: [bool; 2]) -> Range {
        Range { open, ..self }
    }

    pub fn or_nan(self, condition: Expr) -> Range {
        let nan = self.nan.or(condition);
        Range { nan, ..self }
    }

    pub fn with_ends(self, min: Expr, max: Expr) -> Range {
        Range { min, max, ..self }
    }

    /// The image under a function that never falls.
    pub fn map(self, f: impl Fn(Expr) -> Expr) -> Range {
        self.with_ends(f(self.min), f(self.max))
    }

    pub fn negated(self) -> Range {
        let open = [self.open[UPPER], self.open[LOWER]];
        self.with_ends(-self.max, -self.min).opened(open)
    }

    /// Applies `f`, which never falls in either operand, end by end.
    pub fn zip(self, other: Range, f: impl Fn(Expr, Expr) -> Expr) -> Range {
        Range {
            min: f(self.min, other.min),
            max: f(self.max, other.max),
            nan: self.nan.or(other.nan),
            open: [LOWER, UPPER].map(|side| self.open[side] || other.open[side]),
            cause: self.cause.or(other.cause),
        }
    }

    /// Opens both ends if `operand` has an open one.
    pub fn resting_on(self, operand: Range) -> Range {
        Range {
            open: self.open.map(|open| open || operand.is_open()),
            cause: self.cause.or(operand.cause),
            ..self
        }
    }

    pub fn union(self, other: Range) -> Range {
        let both = self.zip(other, |a, _| a);
        both.with_ends(self.min.min(other.min), self.max.max(other.max))
    }

    /// The least range that holds all of `values`.
    pub fn hull(values: impl IntoIterator<Item = Expr>) -> Range {
        let mut seen = Vec::new();
        let distinct = values.into_iter().filter(|value| {
            let is_new = !seen.contains(value);
            seen.push(*value);
            is_new
        });
        let points = distinct.map(|value| Range::new(value, value));
        points.reduce(Range::union).expect("there is a value")
    }

    /// The hull of `f` at each pair of ends.
    pub fn corners(self, other: Range, f: impl Fn(Expr, Expr) -> Expr) -> Range {
        let pairs = [self.min, self.max].map(|a| [f(a, other.min), f(a, other.max)]);
        let hull = Range::hull(pairs.into_iter().flatten());
        hull.resting_on(self).resting_on(other)
    }

    /// Lowers the upper end to that of `limit`. A type's limit gives way, to keep it short.
    pub fn at_most(mut self, limit: Range) -> Range {
        self.max = match (self.gives_way(UPPER, limit), limit.gives_way(UPPER, self)) {
            (true, false) => limit.max,
            (false, true) => self.max,
            _ => self.max.min(limit.max),
        };
        self.open[UPPER] &= limit.open[UPPER];
        self
    }

    /// Raises the lower end to that of `limit`.
    pub fn at_least(mut self, limit: Range) -> Range {
        self.min = match (self.gives_way(LOWER, limit), limit.gives_way(LOWER, self)) {
            (true, false) => limit.min,
            (false, true) => self.min,
            _ => self.min.max(limit.min),
        };
        self.open[LOWER] &= limit.open[LOWER];
        self
    }

    /// Whether this end is only a wide type's limit, and the other range has a symbolic end to use instead.
    fn gives_way(self, side: usize, other: Range) -> bool {
        let end = |range: Range| [range.min, range.max][side].as_i64();
        let is_limit = |scalar| end(self) == Some(<[i64; 2]>::from(limits(scalar))[side]);
        self.open[side] && end(other).is_none() && (is_limit(Scalar::I32) || is_limit(Scalar::I64))
    }

    /// The range of the lesser of two numbers.
    pub fn lesser(self, other: Range) -> Range {
        let mut result = self.union(other);
        let capped = self.at_most(other);
        (result.max, result.open[UPPER]) = (capped.max, capped.open[UPPER]);
        result
    }

    /// The range of the greater of two numbers.
    pub fn greater(self, other: Range) -> Range {
        let mut result = self.union(other);
        let raised = self.at_least(other);
        (result.min, result.open[LOWER]) = (raised.min, raised.open[LOWER]);
        result
    }

    pub fn magnitude(self) -> Range {
        let zero = Expr::zero(self.min.ty());
        let size = self.greater(self.negated());
        size.at_least(Range::new(zero, zero))
    }

    /// The condition that no value is negative.
    pub fn is_natural(self) -> Expr {
        self.min.ge(0)
    }
}

/// The limits of the ends of an integer's range.
pub(super) fn limits(scalar: Scalar) -> (i64, i64) {
    match scalar.limits() {
        _ if scalar.bits() == 64 => (i64::MIN, i64::MAX),
        (min, max) => (min as i64, max as i64),
    }
}

impl Bounds {
    pub(super) fn simplified(&mut self, expr: Expr) -> Expr {
        match expr.depth() {
            1 => expr,
            2 if expr.vars().is_empty() => fold_constants(expr),
            _ => self.facts.simplify(expr),
        }
    }

    /// Simplifies the ends, and closes those that have become modest constants.
    pub(super) fn settle(&mut self, range: Range) -> Range {
        let (min, max) = (self.simplified(range.min), self.simplified(range.max));
        let is_modest = |end: Expr| {
            let value = end.as_float().or(end.as_int().map(|value| value as f64));
            value.is_some_and(|value| value.abs() <= MODEST)
        };
        let open = [
            range.open[LOWER] && !is_modest(min),
            range.open[UPPER] && !is_modest(max),
        ];
        Range {
            min,
            max,
            nan: self.simplified(range.nan),
            open,
            cause: range.cause.filter(|_| open[LOWER] || open[UPPER]),
        }
    }

    /// `then` where a condition on single points holds, and `otherwise` elsewhere.
    pub(super) fn choose(&mut self, condition: Expr, then: Range, otherwise: Range) -> Range {
        match self.simplified(condition) {
            condition if condition.is_true() => then,
            condition if condition.is_false() => otherwise,
            condition => Range {
                nan: (condition.and(then.nan)).or((!condition).and(otherwise.nan)),
                ..then.zip(otherwise, |a, b| condition.select(a, b))
            },
        }
    }

    /// As [`Bounds::choose`], for a `fallback` that only unusual arguments lead to, such as a sum
    /// that overflows.
    ///
    /// If the fallback is certain, its open ends make the result open. If it is only possible, they
    /// do not: the pipeline compiles, and the entry checks refuse a call that needs so large a region.
    pub(super) fn unless_unusual(&mut self, usual: Expr, range: Range, fallback: Range) -> Range {
        let usual = self.simplified(usual);
        if usual.is_false() {
            let cause = fallback.cause.or(range.cause);
            return Range { cause, ..fallback };
        }
        self.choose(usual, range, fallback.opened([false; 2]))
    }

    /// The range of a value of type `scalar` whose exact result is in `exact`.
    pub(super) fn wrapped(&mut self, exact: Range, scalar: Scalar) -> Range {
        if scalar.bits() == 64 {
            return exact;
        }
        let ((min, max), whole) = (limits(scalar), Range::whole(scalar));
        let fits = exact.min.ge(min) & exact.max.le(max);
        // A narrow type bounds wide data, whatever can be proved of the coordinates that are added to it.
        // The test stays, since a scope of constants may close these ends, and a part of that scope
        // must not get a wider range.
        if exact.is_open() && !whole.is_open() {
            let range = self.choose(fits, exact.opened([false; 2]), whole);
            return range.at_least(whole).at_most(whole);
        }
        self.unless_unusual(fits, exact, whole)
    }

    /// Every value of a type, blamed on whatever opened the operands of `expr`.
    pub(super) fn unknown(&mut self, expr: Expr) -> Range {
        let mut range = Range::whole(expr.scalar());
        if range.is_open() {
            expr.kind().for_each_child(&mut |child| {
                range.cause = range.cause.or_else(|| self.range(child).cause);
            });
        }
        range
    }

    /// Puts `read` at the head of the chain that explains an open end.
    pub(super) fn blame(&mut self, range: Range, read: Expr) -> Range {
        if !range.is_open() {
            return range;
        }
        self.causes.push(Cause {
            read,
            earlier: range.cause,
        });
        let cause = Some(self.causes.len() - 1);
        Range { cause, ..range }
    }
}
