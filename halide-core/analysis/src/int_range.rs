//! Constant ranges of integers and conditions, by interval arithmetic.

use super::{Facts, Linear};
use halide_ir::{BinOp, CmpOp, Expr, Kind, Scalar, UnOp};

/// Stands for no limit. It is so far past [`HUGE`] that adding a limit to it leaves it there.
pub(super) const INFINITY: i128 = 1 << 100;

/// A limit past this is dropped, which keeps sums of limits from overflowing.
const HUGE: i128 = 1 << 90;

/// The integers `min..=max`. It is empty only where the facts contradict each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct IntRange {
    pub min: i128,
    pub max: i128,
}

impl Facts {
    /// The least and greatest value of an integer or condition, if both are known.
    ///
    /// This is cheaper than [`Facts::lower_bound`] and [`Facts::upper_bound`], and weaker.
    pub fn constant_range(&mut self, expr: Expr) -> Option<(i128, i128)> {
        if expr.scalar().is_float() {
            return None;
        }
        let range = self.int_range(expr);
        range.lower().zip(range.upper())
    }

    pub(crate) fn int_range(&mut self, expr: Expr) -> IntRange {
        if let Kind::Int(value) = *expr.kind() {
            return IntRange {
                min: value,
                max: value,
            };
        }
        if let Some(range) = self.ranges.get(expr, &self.clock) {
            return range;
        }
        let range = self.int_range_of_node(expr).meet(self.known(expr).range);
        self.ranges.set(expr, range, &self.clock);
        range
    }

    pub(super) fn int_range_of_sum(&mut self, sum: &Linear) -> IntRange {
        let mut range = IntRange::point(sum.constant.into());
        for &(term, factor) in &sum.terms {
            range = range.plus(self.int_range(term).scaled(factor));
        }
        range
    }

    fn int_range_of_node(&mut self, expr: Expr) -> IntRange {
        let scalar = expr.scalar();
        match *expr.kind() {
            Kind::Var(_) => self
                .int_range_of_definition(expr)
                .unwrap_or(IntRange::ALL)
                .meet(IntRange::of(scalar)),
            Kind::Binary(op, a, b) => self.exact_range(op, a, b).wrapped(scalar),
            Kind::Compare(op, a, b) if a.scalar().is_float() => {
                IntRange::of_truth(self.float_range(a).compare(op, self.float_range(b)))
            }
            Kind::Compare(op, a, b) => {
                IntRange::of_truth(self.int_range(a).compare(op, self.int_range(b)))
            }
            Kind::Cast(a) if a.scalar().is_float() => self.float_range(a).saturated(scalar),
            Kind::CastInRange(a) => match self.float_range(a) {
                range if range.fits(scalar) && !range.nan => range.saturated(scalar),
                _ => IntRange::of(scalar),
            },
            Kind::Cast(a) if scalar == Scalar::Index => self.int_range(a).wrapped(Scalar::I64),
            Kind::Cast(a) => self.int_range(a).wrapped(scalar),
            Kind::Unary(op, a) => self.int_range(a).unary(op, scalar).wrapped(scalar),
            Kind::Select(condition, a, b) => match self.int_range(condition).as_point() {
                Some(0) => self.int_range(b),
                Some(_) => self.int_range(a),
                None => self.int_range(a).hull(self.int_range(b)),
            },
            Kind::Assume(a, min, max) => {
                let sworn = IntRange::new(self.int_range(min).min, self.int_range(max).max);
                self.int_range(a).meet(sworn)
            }
            Kind::Ramp { .. } => self.exact_ramp_range(expr).wrapped(scalar),
            Kind::Broadcast(a) | Kind::Shuffle(a, _) | Kind::Reduce(BinOp::Min | BinOp::Max, a) => {
                self.int_range(a)
            }
            Kind::Reduce(BinOp::Add, a) => self
                .int_range(a)
                .scaled((a.lanes() / expr.lanes()).into())
                .wrapped(scalar),
            Kind::Concat(ref parts) => {
                let ranges = parts.iter().map(|&part| self.int_range(part));
                ranges
                    .reduce(IntRange::hull)
                    .unwrap_or(IntRange::of(scalar))
            }
            _ => IntRange::of(scalar),
        }
    }

    fn int_range_of_definition(&mut self, var: Expr) -> Option<IntRange> {
        let known = self.known(var);
        let (value, sum) = (known.value?, known.sum);
        self.through_definition(|facts| match sum {
            Some(at) => facts.int_range_of_sum(&facts.sums[at].clone()),
            None => facts.int_range(value),
        })
    }

    /// The range of `a op b` before it wraps.
    pub(crate) fn exact_range(&mut self, op: BinOp, a: Expr, b: Expr) -> IntRange {
        let (left, right, scalar) = (self.int_range(a), self.int_range(b), a.scalar());
        match (op, b.as_i64()) {
            (BinOp::Mul, _) if a == b => left.magnitude().times(left.magnitude()),
            (BinOp::RemEuclid, Some(by @ 1..)) => self
                .remainder_range(a, by)
                .meet(left.binary(op, right, scalar)),
            (BinOp::Add, None) if scalar != Scalar::Index => left
                .plus(right)
                .meet(self.mix_range(a, b).unwrap_or(IntRange::ALL)),
            _ => left.binary(op, right, scalar),
        }
    }

    /// The range of a blend, `x * w + y * (total - w)`, which is that of `x` or `y` times `total`.
    /// Adding the two products' ranges would give twice that, as if both weights could be `total`.
    fn mix_range(&mut self, first: Expr, second: Expr) -> Option<IntRange> {
        let (first, second) = (self.factors(first)?, self.factors(second)?);
        for (at, other) in [(1, 1), (0, 0), (0, 1), (1, 0)] {
            let weights = [first[at], second[other]];
            let is_weight = |weight| self.int_range(weight).min >= 0;
            if weights.into_iter().all(is_weight)
                && let Some(total) = self
                    .expand(weights[0])?
                    .plus(&self.expand(weights[1])?, 1)?
                    .as_constant()
            {
                let values = self
                    .int_range(first[1 - at])
                    .hull(self.int_range(second[1 - other]));
                return Some(values.scaled(total));
            }
        }
        None
    }

    /// The operands of a product of two variable values that does not wrap.
    fn factors(&mut self, product: Expr) -> Option<[Expr; 2]> {
        let scalar = product.scalar();
        match *product.kind() {
            Kind::Cast(a) if a.scalar().is_integer() && self.int_range(a).fits(scalar) => {
                self.factors(a)
            }
            Kind::Binary(BinOp::Mul, a, b) if !b.is_constant() => self
                .exact_range(BinOp::Mul, a, b)
                .fits(scalar)
                .then_some([a, b]),
            _ => None,
        }
    }

    /// The range of a ramp before it wraps.
    pub(crate) fn exact_ramp_range(&mut self, ramp: Expr) -> IntRange {
        let Kind::Ramp { base, stride } = *ramp.kind() else {
            return IntRange::ALL;
        };
        let lanes = IntRange::new(0, (ramp.lanes() - 1).into());
        self.int_range(base)
            .plus(self.int_range(stride).times(lanes))
    }

    /// The range of `value.rem_euclid(by)` that the value's congruence allows.
    pub(super) fn remainder_range(&mut self, value: Expr, by: i64) -> IntRange {
        let congruence = self.congruence(value);
        let step = super::gcd(congruence.modulus, by);
        let least = congruence.remainder.rem_euclid(step);
        IntRange::new(least.into(), (by - step + least).into())
    }
}

impl IntRange {
    pub const ALL: IntRange = IntRange {
        min: -INFINITY,
        max: INFINITY,
    };

    pub fn new(min: i128, max: i128) -> IntRange {
        IntRange {
            min: -upper_limit(min.saturating_neg()),
            max: upper_limit(max),
        }
    }

    pub fn point(value: i128) -> IntRange {
        IntRange {
            min: value,
            max: value,
        }
    }

    /// All the values of a type. An `Index` is exact, and so has no limits.
    pub fn of(scalar: Scalar) -> IntRange {
        match scalar {
            Scalar::Index => IntRange::ALL,
            _ => {
                let (min, max) = scalar.limits();
                IntRange { min, max }
            }
        }
    }

    fn of_truth(truth: Option<bool>) -> IntRange {
        truth.map_or(IntRange { min: 0, max: 1 }, |truth| {
            IntRange::point(truth.into())
        })
    }

    pub fn lower(self) -> Option<i128> {
        (self.min > -HUGE).then_some(self.min)
    }

    pub fn upper(self) -> Option<i128> {
        (self.max < HUGE).then_some(self.max)
    }

    pub fn as_point(self) -> Option<i128> {
        if self.min == self.max {
            Some(self.min)
        } else {
            None
        }
    }

    /// Whether a cast to `scalar` keeps every value.
    pub fn fits(self, scalar: Scalar) -> bool {
        let (min, max) = scalar.limits();
        min <= self.min && self.max <= max
    }

    pub fn meet(self, other: IntRange) -> IntRange {
        IntRange {
            min: if self.min > other.min {
                self.min
            } else {
                other.min
            },
            max: if self.max < other.max {
                self.max
            } else {
                other.max
            },
        }
    }

    pub fn hull(self, other: IntRange) -> IntRange {
        IntRange {
            min: self.min.min(other.min),
            max: self.max.max(other.max),
        }
    }

    pub fn plus(self, other: IntRange) -> IntRange {
        IntRange {
            min: -upper_limit(-self.min - other.min),
            max: upper_limit(self.max + other.max),
        }
    }

    pub fn scaled(self, factor: i64) -> IntRange {
        let times = |limit: i128| limit.saturating_mul(factor as i128);
        match factor {
            1 => self,
            -1 => IntRange {
                min: -self.max,
                max: -self.min,
            },
            0.. => IntRange::new(times(self.min), times(self.max)),
            _ => IntRange::new(times(self.max), times(self.min)),
        }
    }

    fn times(self, other: IntRange) -> IntRange {
        self.corners(other, i128::saturating_mul)
    }

    /// The range of a function that is monotonic in each operand.
    fn corners(self, other: IntRange, f: fn(i128, i128) -> i128) -> IntRange {
        let (a, b) = (f(self.min, other.min), f(self.min, other.max));
        let (c, d) = (f(self.max, other.min), f(self.max, other.max));
        IntRange::new(a.min(b).min(c.min(d)), a.max(b).max(c.max(d)))
    }

    fn magnitude(self) -> IntRange {
        IntRange {
            min: self.min.max(-self.max).max(0),
            max: self.max.max(-self.min),
        }
    }

    /// The range once the values have wrapped into `scalar`.
    pub fn wrapped(self, scalar: Scalar) -> IntRange {
        if matches!(scalar, Scalar::Index) || self.fits(scalar) {
            return self;
        }
        let (min, max) = (scalar.wrap(self.min), scalar.wrap(self.max));
        let one_period = self.min > -HUGE && self.max < HUGE && max - min == self.max - self.min;
        if one_period {
            IntRange { min, max }
        } else {
            IntRange::of(scalar)
        }
    }

    fn compare(self, op: CmpOp, other: IntRange) -> Option<bool> {
        match op {
            CmpOp::Lt if self.max < other.min => Some(true),
            CmpOp::Le if self.max <= other.min => Some(true),
            CmpOp::Lt if self.min >= other.max => Some(false),
            CmpOp::Le if self.min > other.max => Some(false),
            CmpOp::Lt | CmpOp::Le => None,
            _ if self.max < other.min || other.max < self.min => Some(op == CmpOp::Ne),
            _ if self.min == self.max && self == other => Some(op == CmpOp::Eq),
            _ => None,
        }
    }

    fn unary(self, op: UnOp, scalar: Scalar) -> IntRange {
        match op {
            UnOp::Likely | UnOp::AnyLane => self,
            UnOp::Neg => self.scaled(-1),
            UnOp::Not => IntRange::new(-1 - self.max, -1 - self.min),
            UnOp::Abs => self.magnitude(),
            UnOp::CountOnes | UnOp::LeadingZeros | UnOp::TrailingZeros => {
                IntRange::new(0, scalar.bits().into())
            }
            _ => IntRange::ALL,
        }
    }

    /// The range before the result wraps.
    fn binary(self, op: BinOp, other: IntRange, scalar: Scalar) -> IntRange {
        let saturated = |range: IntRange| {
            let (low, high) = scalar.limits();
            IntRange {
                min: range.min.clamp(low, high),
                max: range.max.clamp(low, high),
            }
        };
        match op {
            BinOp::Add => self.plus(other),
            BinOp::Sub => self.plus(other.scaled(-1)),
            BinOp::Mul => self.times(other),
            BinOp::SaturatingAdd => saturated(self.plus(other)),
            BinOp::SaturatingSub => saturated(self.plus(other.scaled(-1))),
            BinOp::CopySign => IntRange::ALL,
            BinOp::Min => IntRange {
                min: self.min.min(other.min),
                max: self.max.min(other.max),
            },
            BinOp::Max => IntRange {
                min: self.min.max(other.min),
                max: self.max.max(other.max),
            },
            BinOp::Div | BinOp::DivEuclid => self.quotient(other, op == BinOp::DivEuclid),
            BinOp::Rem | BinOp::RemEuclid => self.remainder(other, op == BinOp::RemEuclid),
            BinOp::And | BinOp::Or | BinOp::Xor => self.bitwise(op, other),
            BinOp::Shl | BinOp::Shr => {
                let top = i128::from(scalar.bits() - 1);
                let masked = other.min < 0 || other.max > top || other.min > other.max;
                let counts = if masked { IntRange::new(0, top) } else { other };
                match op {
                    BinOp::Shl => self.corners(counts, |value, by| value.saturating_mul(1 << by)),
                    _ => self.corners(counts, |value, by| value >> by),
                }
            }
        }
    }

    fn quotient(self, divisor: IntRange, euclid: bool) -> IntRange {
        if divisor.min < 0 || divisor.max <= 0 {
            let most = self.magnitude().max;
            return IntRange::new(-most, most);
        }
        let positive = IntRange {
            min: divisor.min.max(1),
            max: divisor.max,
        };
        let range = match euclid {
            true => self.corners(
                positive,
                |a, b| if a.abs() >= HUGE { a } else { a.div_euclid(b) },
            ),
            false => self.corners(positive, |a, b| if a.abs() >= HUGE { a } else { a / b }),
        };
        if divisor.min == 0 {
            range.hull(IntRange::point(0))
        } else {
            range
        }
    }

    fn remainder(self, divisor: IntRange, euclid: bool) -> IntRange {
        let most = (divisor.magnitude().max - 1).max(0);
        match euclid && self.min < 0 {
            true => IntRange::new(0, most),
            false => IntRange::new(self.min.clamp(-most, 0), self.max.clamp(0, most)),
        }
    }

    fn bitwise(self, op: BinOp, other: IntRange) -> IntRange {
        let widest = self
            .max
            .max(other.max)
            .max(!self.min)
            .max(!other.min)
            .max(0);
        let ones = (widest as u128 + 1).next_power_of_two() as i128 - 1;
        match (op, self.min >= 0, other.min >= 0) {
            (BinOp::And, true, true) if ones == 1 => {
                IntRange::new(self.min.min(other.min), self.max.min(other.max))
            }
            (BinOp::And, true, true) => IntRange::new(0, self.max.min(other.max)),
            (BinOp::And, true, false) => IntRange::new(0, self.max),
            (BinOp::And, false, true) => IntRange::new(0, other.max),
            (BinOp::Or, true, true) => {
                IntRange::new(self.min.max(other.min), ones.min(self.max + other.max))
            }
            (_, true, true) => IntRange::new(0, ones.min(self.max + other.max)),
            _ => IntRange::new(!ones, ones),
        }
    }
}

/// An upper limit that is no tighter than `value`, and is safe to compute with.
pub(super) fn upper_limit(value: i128) -> i128 {
    if value >= HUGE {
        INFINITY
    } else if value <= -HUGE {
        1 - HUGE
    } else {
        value
    }
}
