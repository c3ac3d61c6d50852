//! Constant ranges of floats.

use super::{Facts, IntRange};
use halide_ir::{BinOp, CmpOp, Expr, Intrinsic, Kind, Scalar, UnOp};

/// The value is in `min..=max`, where the two zeros are equal, or is NaN if `nan` allows that.
///
/// The range also holds when `fast_math` fuses a product or multiplies by a reciprocal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FloatRange {
    pub min: f64,
    pub max: f64,
    pub nan: bool,
}

impl Facts {
    /// The range of an `F32` or `F64`.
    pub fn float_range(&mut self, expr: Expr) -> FloatRange {
        if let Some(value) = expr.as_float() {
            return if value.is_nan() {
                FloatRange::ALL
            } else {
                FloatRange::number(value, value)
            };
        }
        if let Some(range) = self.float_ranges.get(expr, &self.clock) {
            return range;
        }
        let range = self
            .float_range_of_node(expr)
            .meet(self.known(expr).float_range);
        self.float_ranges.set(expr, range, &self.clock);
        range
    }

    fn float_range_of_node(&mut self, expr: Expr) -> FloatRange {
        let scalar = expr.scalar();
        match *expr.kind() {
            Kind::Cast(a) if a.scalar().is_float() => self.float_range(a).rounded(scalar),
            Kind::Cast(a) => {
                let (low, high) = a.scalar().limits();
                let IntRange { min, max } = self.int_range(a);
                let convert = |limit: i128| match scalar {
                    Scalar::F32 => (limit.clamp(low, high) as f32).into(),
                    _ => limit.clamp(low, high) as f64,
                };
                FloatRange::number(convert(min), convert(max))
            }
            Kind::Unary(op, a) => self.float_range(a).unary(op).rounded(scalar),
            Kind::Binary(BinOp::Mul, a, b) if a == b => {
                let size = self.float_range(a).unary(UnOp::Abs);
                size.binary(BinOp::Mul, size, scalar)
            }
            Kind::Binary(op, a, b) => self.float_range(a).binary(op, self.float_range(b), scalar),
            Kind::MulAdd(a, b, c) => {
                let product = self
                    .float_range(a)
                    .binary(BinOp::Mul, self.float_range(b), scalar);
                product.binary(BinOp::Add, self.float_range(c), scalar)
            }
            Kind::Intrinsic(intrinsic, ref operands) => match (intrinsic.extremum(), intrinsic) {
                (Some(op), _) => {
                    let (a, b) = (self.float_range(operands[0]), self.float_range(operands[1]));
                    a.ignoring_nan(op, b, scalar)
                }
                (None, Intrinsic::Round) => self.float_range(operands[0]).map(f64::round),
                _ => FloatRange::ALL,
            },
            Kind::Select(condition, a, b) => {
                let (mut then, mut otherwise) = (self.float_range(a), self.float_range(b));
                match *condition.kind() {
                    Kind::Compare(CmpOp::Ne, x, y) if x == y && x == b => otherwise.nan = false,
                    Kind::Compare(CmpOp::Eq, x, y) if x == y && x == a => then.nan = false,
                    _ => {}
                }
                then.hull(otherwise)
            }
            Kind::Broadcast(a) | Kind::Shuffle(a, _) | Kind::Assume(a, ..) => self.float_range(a),
            Kind::Concat(ref parts) => {
                let ranges = parts.iter().map(|&part| self.float_range(part));
                ranges.reduce(FloatRange::hull).unwrap_or(FloatRange::ALL)
            }
            _ => FloatRange::ALL,
        }
    }
}

impl FloatRange {
    pub const ALL: FloatRange = FloatRange {
        min: f64::NEG_INFINITY,
        max: f64::INFINITY,
        nan: true,
    };

    fn number(min: f64, max: f64) -> FloatRange {
        FloatRange {
            min,
            max,
            nan: false,
        }
    }

    /// Whether every value but NaN truncates to a value of the integer type.
    pub fn fits(self, scalar: Scalar) -> bool {
        IntRange::new(self.min as i128, self.max as i128).fits(scalar)
    }

    pub(super) fn meet(self, other: FloatRange) -> FloatRange {
        FloatRange {
            min: self.min.max(other.min),
            max: self.max.min(other.max),
            nan: self.nan && other.nan,
        }
    }

    fn hull(self, other: FloatRange) -> FloatRange {
        FloatRange {
            min: self.min.min(other.min),
            max: self.max.max(other.max),
            nan: self.nan || other.nan,
        }
    }

    /// The range after `as`.
    pub(super) fn saturated(self, scalar: Scalar) -> IntRange {
        let (low, high) = scalar.limits();
        let all = if self.nan {
            self.hull(FloatRange::number(0.0, 0.0))
        } else {
            self
        };
        IntRange::new(
            (all.min as i128).clamp(low, high),
            (all.max as i128).clamp(low, high),
        )
    }

    pub(super) fn compare(self, op: CmpOp, other: FloatRange) -> Option<bool> {
        let numbers = !self.nan && !other.nan;
        match op {
            CmpOp::Lt if numbers && self.max < other.min => Some(true),
            CmpOp::Le if numbers && self.max <= other.min => Some(true),
            CmpOp::Lt if self.min >= other.max => Some(false),
            CmpOp::Le if self.min > other.max => Some(false),
            CmpOp::Eq | CmpOp::Ne if self.max < other.min || other.max < self.min => {
                Some(op == CmpOp::Ne)
            }
            _ => None,
        }
    }

    fn map(self, f: fn(f64) -> f64) -> FloatRange {
        FloatRange {
            min: f(self.min),
            max: f(self.max),
            nan: self.nan,
        }
    }

    fn rounded(self, scalar: Scalar) -> FloatRange {
        match scalar {
            Scalar::F32 => self.map(|limit| (limit as f32).into()),
            _ => self,
        }
    }

    fn is_finite(self) -> bool {
        self.min.is_finite() && self.max.is_finite()
    }

    fn unary(self, op: UnOp) -> FloatRange {
        let FloatRange { min, max, nan } = self;
        match op {
            UnOp::Neg => FloatRange {
                min: -max,
                max: -min,
                nan,
            },
            UnOp::Abs => FloatRange {
                min: min.max(-max).max(0.0),
                max: max.max(-min),
                nan,
            },
            UnOp::Sqrt => FloatRange {
                nan: nan || min < 0.0,
                ..self
            }
            .map(|limit| limit.max(0.0).sqrt()),
            UnOp::Floor => self.map(f64::floor),
            UnOp::Ceil => self.map(f64::ceil),
            UnOp::Trunc => self.map(f64::trunc),
            UnOp::RoundTiesEven => self.map(f64::round_ties_even),
            _ => FloatRange::ALL,
        }
    }

    fn binary(self, op: BinOp, other: FloatRange, scalar: Scalar) -> FloatRange {
        let nan = self.nan || other.nan;
        let size = other.unary(UnOp::Abs);
        match op {
            BinOp::Min | BinOp::Max => {
                let pick = if op == BinOp::Min { f64::min } else { f64::max };
                let range = FloatRange {
                    min: pick(self.min, other.min),
                    max: pick(self.max, other.max),
                    nan: other.nan,
                };
                if self.nan { range.hull(other) } else { range }
            }
            BinOp::CopySign => self.hull(self.unary(UnOp::Neg)),
            _ if !self.is_finite() || !other.is_finite() => match op {
                BinOp::Add | BinOp::Mul if self.min >= 0.0 && other.min >= 0.0 => FloatRange {
                    min: 0.0,
                    ..FloatRange::ALL
                },
                _ => FloatRange::ALL,
            },
            BinOp::Add => FloatRange {
                min: self.min + other.min,
                max: self.max + other.max,
                nan,
            }
            .rounded(scalar),
            BinOp::Sub => self.binary(BinOp::Add, other.unary(UnOp::Neg), scalar),
            BinOp::Mul => self.corners(other, |a, b| a * b, scalar),
            BinOp::Div if size.min > 1e-30 && size.max < 1e30 => {
                self.corners(other, |a, b| a / b, scalar)
            }
            _ => FloatRange::ALL,
        }
    }

    /// The range of a `Min` or `Max` that gives `self` where `other` is NaN.
    fn ignoring_nan(self, op: BinOp, other: FloatRange, scalar: Scalar) -> FloatRange {
        let usual = self.binary(op, other, scalar);
        let all = if other.nan { usual.hull(self) } else { usual };
        let nan = self.nan && other.nan;
        FloatRange { nan, ..all }
    }

    /// The range of a product or quotient, with room for it to be rounded differently or not at all.
    fn corners(self, other: FloatRange, f: fn(f64, f64) -> f64, scalar: Scalar) -> FloatRange {
        const ROOM: f64 = 1.0 / (1 << 21) as f64;
        let corners = [
            f(self.min, other.min),
            f(self.min, other.max),
            f(self.max, other.min),
            f(self.max, other.max),
        ];
        let min = corners.into_iter().fold(f64::INFINITY, f64::min);
        let max = corners.into_iter().fold(f64::NEG_INFINITY, f64::max);
        let wide = FloatRange {
            min: min * (1.0 - ROOM.copysign(min)),
            max: max * (1.0 + ROOM.copysign(max)),
            nan: self.nan || other.nan,
        };
        wide.hull(wide.rounded(scalar))
    }
}
