//! Ranges of integer arithmetic and casts.
//!
//! Each rule finds the ends of the exact result, and then asks whether they fit the type. For `u8`s
//! in `0..=100`, `a + b` is in `0..=200`, which fits. `a * b` is in `0..=10000`, so it may wrap, and
//! its range is all of `u8`.

use super::Bounds;
use super::range::{LOWER, Range, UPPER, limits};
use crate::Linear;
use halide_ir::Scalar::{self, F64, I64, Index, U64};
use halide_ir::{BinOp, Expr, Kind, UnOp};

/// Ends are computed exactly while they are no larger than this.
const ROOM: i64 = 1 << 62;

impl Bounds {
    pub(super) fn integer(&mut self, expr: Expr) -> Range {
        let scalar = expr.scalar();
        if let (Index, Kind::Binary(BinOp::Add | BinOp::Sub | BinOp::Mul, ..)) =
            (scalar, expr.kind())
        {
            let sum = Linear::of(expr);
            if sum.terms != [(expr, 1)] {
                return self.linear(&sum);
            }
        }
        match *expr.kind() {
            Kind::Cast(a) if a.scalar().is_float() => self.truncated(a, scalar),
            Kind::CastInRange(a) => {
                let (exact, nan) = (self.truncated(a, I64), self.range(a).nan);
                let inside = exact.min.gt(if scalar == U64 { -1 } else { -ROOM });
                let range = self.wrapped(exact, scalar);
                let usual = !nan & inside & exact.max.lt(ROOM);
                self.unless_unusual(usual, range, Range::whole(scalar))
            }
            Kind::Cast(a) | Kind::Bitcast(a) if a.scalar().is_integer() => {
                let exact = self.range(a);
                self.wrapped(exact, scalar)
            }
            Kind::Cast(_) => Range::constant(0, 1),
            Kind::Assume(a, min, max) => {
                let (a, min, max) = (self.range(a), self.range(min), self.range(max));
                let capped = self.arithmetic(BinOp::Min, a, max, scalar);
                self.arithmetic(BinOp::Max, capped, min, scalar)
            }
            Kind::Unary(op, a) => {
                let a = self.range(a);
                self.unary(op, a, scalar)
            }
            Kind::Binary(op, a, b) => self.binary(op, a, b),
            _ => self.unknown(expr),
        }
    }

    /// The range of a sum, term by term. A pair `max(p, q) - min(p, q)` counts as one term, which
    /// is never negative.
    pub(super) fn linear(&mut self, sum: &Linear) -> Range {
        let mut total = Range::constant(sum.constant, sum.constant);
        let mut overflows = [false; 2];
        let is_paired =
            |op, p: Expr, q, factor: i64| sum.coefficient(p.binary(op, q).cast(Index)) == -factor;
        for &(term, factor) in &sum.terms {
            let value = match *term.kind() {
                Kind::Cast(value) if value.scalar().is_integer() && value.scalar() != U64 => value,
                _ => term,
            };
            let term = match *value.kind() {
                Kind::Binary(BinOp::Max, p, q) if is_paired(BinOp::Min, p, q, factor) => {
                    self.distance(p, q)
                }
                Kind::Binary(BinOp::Min, p, q) if is_paired(BinOp::Max, p, q, factor) => continue,
                _ => self.range(term),
            };
            let term = if factor < 0 { term.negated() } else { term };
            let scaled = |end: Expr| {
                if factor.abs() == 1 {
                    end
                } else {
                    end * factor.abs()
                }
            };
            let is_huge = |end: i128| end.abs() * i128::from(factor.abs()) >= ROOM.into();
            for (side, end) in [term.min, term.max].into_iter().enumerate() {
                overflows[side] |=
                    term.open[side] && self.simplified(end).as_int().is_none_or(is_huge);
            }
            total = total.zip(term.map(scaled), |a, b| a + b);
        }

        let whole = Range::whole(Index);
        let min = if overflows[LOWER] {
            whole.min
        } else {
            total.min
        };
        let max = if overflows[UPPER] {
            whole.max
        } else {
            total.max
        };
        total.with_ends(min, max)
    }

    /// The range of `max(p, q) - min(p, q)`.
    fn distance(&mut self, p: Expr, q: Expr) -> Range {
        let (p, q) = (self.range(p), self.range(q));
        let difference = self.exact(BinOp::Sub, p, q, I64);
        let difference = self.settle(difference);
        self.unary(UnOp::Abs, difference, I64)
    }

    fn unary(&mut self, op: UnOp, a: Range, scalar: Scalar) -> Range {
        let bits = i64::from(scalar.bits());
        match op {
            UnOp::Not => {
                let ones = Expr::int(scalar, -1).cast(Index);
                a.negated().with_ends(ones - a.max, ones - a.min)
            }
            UnOp::Abs if scalar.is_unsigned() => a,
            UnOp::Abs => {
                let size = self.wrapped(a.magnitude(), scalar);
                match scalar == Index && !a.is_open() {
                    true => size,
                    false => self.unless_unusual(a.min.gt(i64::MIN), size, Range::whole(scalar)),
                }
            }
            UnOp::LeadingZeros | UnOp::TrailingZeros => {
                let some = Range::constant(0, bits - 1);
                self.choose(a.min.gt(0), some, Range::constant(0, bits))
            }
            UnOp::CountOnes => Range::constant(0, bits),
            _ => Range::whole(scalar),
        }
    }

    fn binary(&mut self, op: BinOp, a: Expr, b: Expr) -> Range {
        let scalar = a.scalar();
        if let (BinOp::Sub, &Kind::Binary(BinOp::Max, p, q)) = (op, a.kind())
            && (b == p.min(q) || b == q.min(p))
            && scalar.bits() < 64
        {
            let distance = self.distance(p, q);
            return self.wrapped(distance, scalar);
        }
        let (left, right) = (self.range(a), self.range(b));
        match op {
            BinOp::And | BinOp::Or | BinOp::Xor => self.bitwise(op, a, b),
            BinOp::Shl | BinOp::Shr => self.shift(op, left, right, scalar),
            BinOp::Min | BinOp::Max if scalar == Index => {
                let range = self.arithmetic(op, left, right, scalar);
                // A coordinate and its reflection lie on either side of their mean.
                match Linear::of(a).plus(&Linear::of(b), 1) {
                    Some(sum) if self.varying_terms(&sum) == 0 => {
                        let twice = Range::point(sum.to_expr());
                        match op {
                            BinOp::Min => {
                                let range = range.at_most(twice.map(|sum| sum.div_euclid(2)));
                                self.mirrored(range, [a, b], twice.min)
                            }
                            _ => range.at_least(twice.map(|sum| (sum + 1).div_euclid(2))),
                        }
                    }
                    _ => range,
                }
            }
            BinOp::Mul if a == b && scalar.is_signed() && scalar != I64 => {
                let size = self.settle(left.magnitude());
                self.arithmetic(op, size, size, scalar)
            }
            _ => self.arithmetic(op, left, right, scalar),
        }
    }

    /// Lowers the top of the `range` of `min(r, turn - r)`, where `r` is a remainder. That is how a
    /// coordinate is mirrored.
    ///
    /// With a period and a `turn` of 100, `-2..=20` has the remainders `98..=99` and `0..=20`. Their
    /// hull would reach the peak at 50. But the first piece only falls from `100 - 98`, and the second
    /// only rises to 20. The same two limits hold for any interval that is shorter than a period.
    fn mirrored(&mut self, range: Range, operands: [Expr; 2], turn: Expr) -> Range {
        let remainder = operands.iter().find_map(|operand| match *operand.kind() {
            Kind::Binary(BinOp::RemEuclid, value, period) => Some((value, period)),
            _ => None,
        });
        let Some((value, period)) = remainder.filter(|&(_, period)| !self.varies(period)) else {
            return range;
        };
        let value = self.range(value);
        if value.is_open() {
            return range;
        }
        let [first, last] = [value.min, value.max].map(|end| end.rem_euclid(period));
        let lowered = range.at_most(Range::point((turn - first).max(last)));
        self.choose((value.max - value.min).lt(period), lowered, range)
    }

    pub(super) fn arithmetic(&mut self, op: BinOp, a: Range, b: Range, scalar: Scalar) -> Range {
        if scalar == U64 && !matches!(op, BinOp::Add | BinOp::Sub | BinOp::Mul) {
            return self.unsigned_64(op, a, b);
        }
        match op {
            BinOp::Min => a.lesser(b),
            BinOp::Max => a.greater(b),
            BinOp::Rem | BinOp::RemEuclid => self.remainder(op, a, b, scalar),
            BinOp::Div | BinOp::DivEuclid => self.quotient(op, a, b, scalar),
            BinOp::SaturatingAdd | BinOp::SaturatingSub => {
                let adds = op == BinOp::SaturatingAdd;
                let exact = self.exact(if adds { BinOp::Add } else { BinOp::Sub }, a, b, I64);
                let (min, max) = limits(scalar);
                exact.map(|end| end.clamp(min, max))
            }
            _ => {
                let exact = self.exact(op, a, b, scalar);
                self.wrapped(exact, scalar)
            }
        }
    }

    /// An operation that treats the top bit of a `u64` differently from that of an `i64`.
    fn unsigned_64(&mut self, op: BinOp, a: Range, b: Range) -> Range {
        // Where no operand is negative, 0 bounds the result from below, whatever data it comes from.
        let closed = |range: Range| match range.open[LOWER] {
            true => range.at_least(Range::constant(0, 0)),
            false => range,
        };
        let mut small = self.arithmetic(op, a, b, I64);
        if op == BinOp::SaturatingSub {
            small = small.map(|end| end.max(0));
        }
        let mut large = match op {
            BinOp::Min | BinOp::Max => a.union(b),
            _ => Range::whole(U64).resting_on(a).resting_on(b),
        };
        let mut limit_to = |this: &mut Self, limit: Range, less: i64| {
            let below = limit.with_ends(Expr::index(0), (limit.max - less).max(0));
            let below = this.settle(below);
            let capped = this.choose(large.is_natural(), closed(large.lesser(below)), below);
            large = this.unless_unusual(limit.is_natural(), capped, large);
        };
        match op {
            BinOp::Min => {
                limit_to(self, a, 0);
                limit_to(self, b, 0);
            }
            BinOp::Rem | BinOp::RemEuclid => limit_to(self, b, 1),
            _ => {}
        }
        self.unless_unusual(a.is_natural() & b.is_natural(), closed(small), large)
    }

    /// A sum, difference or product before it wraps, or everything where it would not fit.
    fn exact(&mut self, op: BinOp, a: Range, b: Range, scalar: Scalar) -> Range {
        let is_coordinate = scalar == Index && !a.is_open() && !b.is_open();
        if is_coordinate || self.has_room(op, a, b) {
            return match op {
                BinOp::Add => a.zip(b, |a, b| a + b),
                BinOp::Sub => a.zip(b.negated(), |a, b| a + b),
                _ => self.product(a, b),
            };
        }
        let size = |range: Range| (-range.min.cast(F64)).max(range.max.cast(F64));
        let growth = if op == BinOp::Mul { op } else { BinOp::Add };
        let fits = size(a).binary(growth, size(b)).le(ROOM as f64);
        let range = a.corners(b, |a, b| a.cast(I64).binary(op, b.cast(I64)).cast(Index));
        self.unless_unusual(fits, range, Range::whole(I64))
    }

    /// Whether the ends of `a op b` are proved to be within [`ROOM`].
    fn has_room(&mut self, op: BinOp, a: Range, b: Range) -> bool {
        let mut size = |range: Range| {
            let min = self.facts.lower_bound(range.min)?;
            Some(self.facts.upper_bound(range.max)?.max(-min))
        };
        let total = size(a).zip(size(b)).and_then(|(a, b)| match op {
            BinOp::Mul => a.checked_mul(b),
            _ => a.checked_add(b),
        });
        total.is_some_and(|total| total <= ROOM.into())
    }

    fn is_at_least(&mut self, end: Expr, least: i128) -> bool {
        self.facts.lower_bound(end).is_some_and(|low| low >= least)
    }

    fn product(&mut self, a: Range, b: Range) -> Range {
        for (a, b) in [(a, b), (b, a)] {
            if self.is_at_least(b.min, 0) && (b.min == b.max || self.is_at_least(a.min, 0)) {
                return a.zip(b, |a, b| a * b).resting_on(a).resting_on(b);
            }
        }
        a.corners(b, |a, b| a * b)
    }

    fn quotient(&mut self, op: BinOp, a: Range, b: Range, scalar: Scalar) -> Range {
        let divide = |a: Expr, b: Expr| a.binary(op, b);
        let exact = if b.min == b.max && self.is_at_least(b.min, 0) {
            return a.map(|end| divide(end, b.min));
        } else if b.min == b.max || self.is_at_least(b.min, 1) {
            a.corners(b, divide)
        } else {
            let nearest = |unit| Expr::index(unit).clamp(b.min, b.max);
            let units = b.with_ends(nearest(-1), nearest(1));
            a.corners(b, divide).union(a.corners(units, divide))
        };
        // No divisor makes a quotient larger than its dividend.
        let exact = exact.opened([a.is_open(); 2]);
        if scalar == Index && !a.is_open() {
            return exact;
        }
        let range = self.wrapped(exact, scalar);
        let fits = a.min.gt(i64::MIN) | b.is_natural();
        self.unless_unusual(fits, range, Range::whole(scalar))
    }

    /// `x.rem_euclid(8)` is in `0..=7`. If `x` stays between two multiples of the divisor, as in
    /// `17..=19`, the remainders of its ends are tighter: `1..=3`.
    pub(super) fn remainder(&mut self, op: BinOp, a: Range, b: Range, scalar: Scalar) -> Range {
        let zero = Expr::index(0);
        let largest = (b.max.max(1) - 1).max(Expr::index(-1) - b.min);
        let mut any = Range::new(zero, largest).resting_on(b);
        let truncates = op == BinOp::Rem && scalar.is_signed();
        if truncates {
            let signs = a.with_ends(a.min.min(0), a.max.max(0));
            any = any.with_ends(-largest, largest);
            any = any.at_least(signs).at_most(signs);
        } else if b.min != b.max {
            any = self.choose(a.is_natural(), any.at_most(a), any);
        }
        let span = a
            .max
            .as_int()
            .zip(a.min.as_int())
            .map(|(max, min)| max - min);
        if a.is_open() && span >= Some(u32::MAX.into()) {
            return any;
        }
        let (divide, op) = match truncates {
            true => (BinOp::Div, BinOp::Rem),
            false => (BinOp::DivEuclid, BinOp::RemEuclid),
        };
        let period = |end: Expr| end.binary(divide, b.min);
        let one_period = b.min.equals(b.max) & period(a.min).equals(period(a.max));
        let within = a.map(|end| end.binary(op, b.min)).opened(any.open);
        self.choose(one_period, within, any)
    }
}
