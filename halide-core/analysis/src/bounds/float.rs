//! Ranges of floats. Rounding is monotonic, so the ends are computed as the values are.

use super::Bounds;
use super::range::{LOWER, Range, SMALL_TYPE_BITS};
use halide_ir::Scalar::{self, I64, Index, U64};
use halide_ir::{BinOp, Expr, Intrinsic, Kind, UnOp};

impl Bounds {
    pub(super) fn float(&mut self, expr: Expr) -> Range {
        let scalar = expr.scalar();
        match *expr.kind() {
            Kind::Cast(a) if a.scalar() == U64 => {
                let a = self.range(a);
                let any = Range::new(Expr::zero(scalar), Expr::float(scalar, 2f64.powi(64)));
                let any = any.opened([false, true]);
                self.unless_unusual(a.is_natural(), a.map(|end| end.cast(scalar)), any)
            }
            Kind::Cast(a) => self.range(a).map(|end| end.cast(scalar)),
            Kind::Unary(op, a) => {
                let a = self.range(a);
                match op {
                    UnOp::Neg => a.negated(),
                    UnOp::Abs => a.magnitude(),
                    UnOp::Sqrt => a.map(|end| end.max(0.0).unary(op)).or_nan(a.min.lt(0.0)),
                    _ => a.map(|end| end.unary(op)),
                }
            }
            Kind::Binary(op, a, b) => self.float_binary(op, a, b),
            Kind::MulAdd(a, b, c) => {
                let (a, b, c) = (self.range(a), self.range(b), self.range(c));
                let with = |addend| a.corners(b, |a, b| a.mul_add(b, addend));
                let range = with(c.min).union(with(c.max)).resting_on(c);
                let usual = is_finite(a) & is_finite(b) & is_finite(c);
                let range = range.or_nan(a.nan.or(b.nan).or(c.nan));
                self.unless_unusual(usual, range, Range::whole(scalar))
            }
            Kind::Intrinsic(intrinsic, ref operands) => match (intrinsic.extremum(), intrinsic) {
                (Some(op), _) => {
                    let (a, b) = (self.range(operands[0]), self.range(operands[1]));
                    self.extremum(op, a, b)
                }
                (None, Intrinsic::Round) => self.range(operands[0]).map(|end| intrinsic.of(&[end])),
                // An approximation may fall by a last place where its function rises, so the
                // values at the ends would not bound it.
                _ => self.unknown(expr),
            },
            _ => self.unknown(expr),
        }
    }

    fn float_binary(&mut self, op: BinOp, left: Expr, right: Expr) -> Range {
        let scalar = left.scalar();
        let (a, b) = (self.range(left), self.range(right));
        let nan = a.nan.or(b.nan);
        let number = |value| Expr::float(scalar, value);
        let range = match (op, right.kind()) {
            (BinOp::Min | BinOp::Max, _) => {
                let nan = b.nan;
                let range = self.extremum(
                    op,
                    a,
                    Range {
                        nan: Expr::bool(false),
                        ..b
                    },
                );
                return range.or_nan(nan);
            }
            (BinOp::Sub, &Kind::Unary(round @ (UnOp::Floor | UnOp::Trunc), x)) if x == left => {
                let is_natural = Expr::bool(round == UnOp::Floor).or(a.min.ge(0.0));
                let min = is_natural.select(number(0.0), -1.0);
                return Range::new(min, number(1.0)).or_nan(nan | !is_finite(a));
            }
            (BinOp::Rem, _) => {
                let size = b.magnitude();
                let any = size.union(size.negated());
                let signs = a.with_ends(a.min.min(0.0), a.max.max(0.0));
                let undefined = !is_finite(a) | size.min.equals(0.0);
                return any.at_least(signs).at_most(signs).or_nan(nan | undefined);
            }
            (BinOp::CopySign, _) => return a.union(a.negated()),
            (BinOp::Add, _) => a.zip(b, |a, b| a + b),
            (BinOp::Sub, _) => a.zip(b.negated(), |a, b| a + b),
            (BinOp::Mul, _) if left == right => return a.magnitude().map(|end| end * end),
            _ => return self.scaled(op, a, b),
        };
        // The sum of opposite infinities is NaN, which an end must never be.
        let undefined = (range.min.differs(range.min)).or(range.max.differs(range.max));
        let range = range.with_ends(
            range.min.max(f64::NEG_INFINITY),
            range.max.min(f64::INFINITY),
        );
        range.or_nan(undefined | (!is_finite(a) & !is_finite(b)))
    }

    /// A product or a quotient.
    fn scaled(&mut self, op: BinOp, a: Range, b: Range) -> Range {
        let scalar = a.min.scalar();
        let is_ordinary = |range: Range| is_finite(range) & excludes_zero(range);
        let defined = match op {
            BinOp::Mul => (is_finite(a) & is_finite(b)) | is_ordinary(a) | is_ordinary(b),
            _ => excludes_zero(b) & (is_finite(a) | is_finite(b)),
        };
        let apply = |a: Expr, b: Expr| a.binary(op, b);
        let range = match (a.min.as_float(), b.min.as_float()) {
            (_, Some(0.0..)) if b.min == b.max => a.zip(b, apply),
            (Some(0.0..), _) if a.min == a.max && op == BinOp::Mul => a.zip(b, apply),
            _ => a.corners(b, apply).or_nan(a.nan.or(b.nan)),
        };
        self.unless_unusual(defined, range, Range::whole(scalar))
    }

    /// The `Min` or `Max` of two floats, where each gives way to the other if it is NaN.
    fn extremum(&mut self, op: BinOp, a: Range, b: Range) -> Range {
        let mut range = if op == BinOp::Min {
            a.lesser(b)
        } else {
            a.greater(b)
        };
        for (missing, other) in [(a, b), (b, a)] {
            range = self.unless_unusual(!missing.nan, range, range.union(other));
        }
        let nan = a.nan.and(b.nan);
        Range { nan, ..range }
    }

    /// The range of `x as to`.
    pub(super) fn truncated(&mut self, x: Expr, to: Scalar) -> Range {
        let x = self.range(x);
        let nan = Expr::bool(false);
        let mut range = Range { nan, ..x }.map(|end| match to {
            U64 => end.cast(I64).cast(Index).max(0),
            _ => end.cast(to).cast(Index),
        });
        range.open = x.open.map(|open| open && to.bits() > SMALL_TYPE_BITS);
        range.open[LOWER] &= to.is_signed();
        if to == U64 {
            range = self.unless_unusual(x.max.lt(2f64.powi(63)), range, Range::whole(U64));
        }
        self.choose(x.nan, range.union(Range::constant(0, 0)), range)
    }
}

fn is_finite(range: Range) -> Expr {
    range.min.gt(f64::NEG_INFINITY) & range.max.lt(f64::INFINITY)
}

fn excludes_zero(range: Range) -> Expr {
    range.min.gt(0.0) | range.max.lt(0.0)
}
