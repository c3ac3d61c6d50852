//! Integer division and remainder, which never trap, and which stay in vectors up to 32 bits.
//!
//! SSE, AVX and NEON cannot divide integers, so the way depends on the divisor:
//!
//! | Divisor | Way |
//! |---|---|
//! | a positive constant, of small dividends in 32-bit lanes | its reciprocal in `f32` |
//! | any other positive constant | LLVM's multiplications and shifts |
//! | anything else, in lanes of up to 32 bits | division of floats that hold the operands exactly |
//! | anything else | division of integers |
//!
//! Dividing by 0 gives 0, and `MIN / -1` wraps.

use super::Generator;
use crate::text::{Element, Value};
use halide_ir::{BinOp, Expr, Scalar};

/// Dividends below this size can be divided by a reciprocal in `f32`. The reciprocal and the product
/// are together off by less than 1 part in 2²², so the quotient is off by less than `1 / divisor`.
const RECIPROCAL_LIMIT: i128 = 1 << 22;

impl Generator<'_> {
    pub(super) fn divide(&mut self, op: BinOp, x: Expr, y: Expr) -> Value {
        let (b, scalar) = (self.b, x.scalar());
        let constant = y.as_int().filter(|&divisor| divisor > 0);
        let shifts = constant.is_some_and(|divisor| divisor.count_ones() == 1);
        let working = self.type_for_division(x, y, shifts);
        let [x_value, y_value] = [x, y].map(|e| b.resize(self.value(e), working.bits(), false));
        let result = match constant {
            Some(divisor) if !shifts && self.suits_reciprocal(op, working, x) => {
                self.divide_by_reciprocal(op, x_value, divisor)
            }
            Some(divisor) => self.divide_by_constant(op, working, x_value, divisor),
            None => self.divide_by_anything(op, working, x_value, y_value),
        };
        b.resize(result, scalar.bits(), working.is_signed())
    }

    /// Unsigned division is quicker, and so is narrow division unless it is a shift.
    fn type_for_division(&mut self, x: Expr, y: Expr, shifts: bool) -> Scalar {
        use Scalar::{I16, I32, U8, U16, U32, U64};
        let bits = x.scalar().bits();
        let candidates: &[Scalar] = match x.lanes() {
            _ if shifts => &[U8, U16, U32, U64],
            1 => &[U32, U64],
            _ => &[U16, I16, U32, I32, U64],
        };
        let found = candidates.iter().find(|&&narrow| {
            // Dividing the least value by -1 would leave the narrow type.
            let may_wrap = self.range(x).0 == narrow.limits().0 && self.range(y).0 < 0;
            let suits = narrow.bits() == bits || (narrow.bits() < bits && !shifts);
            suits && !may_wrap && self.fits(x, narrow) && self.fits(y, narrow)
        });
        found.copied().unwrap_or(x.scalar())
    }

    /// Vectors have no cheap high product in 32 bits, but `f32` is exact enough for small values.
    fn suits_reciprocal(&mut self, op: BinOp, working: Scalar, x: Expr) -> bool {
        let (min, max) = self.range(x);
        let truncates = min >= 0 || matches!(op, BinOp::Div | BinOp::Rem);
        x.lanes() > 1 && working.bits() == 32 && truncates && max.max(-min) < RECIPROCAL_LIMIT
    }

    /// Multiplies by `1 / divisor` and drops the fraction. The reciprocal is rounded up, so an
    /// exact multiple never falls short of its quotient: `21 * (1 / 7)` is 3 or just over, and
    /// never just under. Below [`RECIPROCAL_LIMIT`], the excess is too small to lift any other
    /// value to the next integer.
    fn divide_by_reciprocal(&self, op: BinOp, x: Value, divisor: i128) -> Value {
        let (b, floats) = (self.b, x.ty.with_element(Element::F32));
        let exact = 1.0 / divisor as f64;
        let nearest = exact as f32;
        let reciprocal = if f64::from(nearest) < exact {
            nearest.next_up()
        } else {
            nearest
        };
        let product = b.op(
            "fmul",
            b.convert("sitofp", x, floats),
            floats.float(reciprocal.into()),
        );
        let quotient = self.truncate_float(product, Scalar::I32);
        match op {
            BinOp::Div | BinOp::DivEuclid => quotient,
            _ => b.op("sub", x, b.op_by("mul", quotient, divisor)),
        }
    }

    /// LLVM turns each of these into multiplications and shifts.
    fn divide_by_constant(&self, op: BinOp, scalar: Scalar, x: Value, divisor: i128) -> Value {
        let b = self.b;
        let shift = (divisor as u128)
            .is_power_of_two()
            .then(|| divisor.trailing_zeros());
        // For negative `x`, the floor of `x / d` is `!(!x / d)`: -7 / 3 is `!(6 / 3)`, which is -3.
        let floor = || {
            let sign = b.op_by("ashr", x, scalar.bits() - 1);
            b.op("xor", b.op_by("udiv", b.op("xor", x, sign), divisor), sign)
        };
        match (op, shift) {
            (BinOp::Div | BinOp::DivEuclid, _) if !scalar.is_signed() => {
                b.op_by("udiv", x, divisor)
            }
            _ if !scalar.is_signed() => b.op_by("urem", x, divisor),
            (BinOp::Div, _) => b.op_by("sdiv", x, divisor),
            (BinOp::Rem, _) => b.op_by("srem", x, divisor),
            (BinOp::DivEuclid, Some(shift)) => b.op_by("ashr", x, shift),
            (BinOp::DivEuclid, None) => floor(),
            (_, Some(_)) => b.op_by("and", x, divisor - 1),
            (_, None) => b.op("sub", x, b.op_by("mul", floor(), divisor)),
        }
    }

    /// Divides by 1 in place of 0 and -1, and then corrects the quotient. The remainder is 0 for all.
    pub(super) fn divide_by_anything(
        &self,
        op: BinOp,
        scalar: Scalar,
        x: Value,
        y: Value,
    ) -> Value {
        let (b, y) = (self.b, self.b.freeze(y));
        // Adding 1 takes -1 and 0 to the two least unsigned values.
        let trivial = match scalar.is_signed() {
            true => b.compare("ule", b.op_by("add", y, 1), y.ty.constant(1)),
            false => b.is_zero(y),
        };
        let result = self.divide_by_valid(op, scalar, x, b.select(trivial, y.ty.constant(1), y));
        match op {
            BinOp::Rem | BinOp::RemEuclid => result,
            _ if scalar.is_signed() => {
                // `-x & y` is `-x` where `y` is -1, and 0 where it is 0.
                b.select(trivial, b.op("and", b.op("sub", x.ty.zero(), x), y), result)
            }
            _ => b.select(trivial, x.ty.zero(), result),
        }
    }

    /// For a divisor that is neither 0 nor -1.
    fn divide_by_valid(&self, op: BinOp, scalar: Scalar, x: Value, y: Value) -> Value {
        let b = self.b;
        let quotient = self.truncated_quotient(scalar, x, y);
        let remainder = b.op("sub", x, b.op("mul", quotient, y));
        let negative = |value: Value| b.compare("slt", value, value.ty.zero());
        let direction = || b.select(negative(y), y.ty.constant(-1), y.ty.constant(1));
        match op {
            BinOp::DivEuclid if scalar.is_signed() => b.select(
                negative(remainder),
                b.op("sub", quotient, direction()),
                quotient,
            ),
            BinOp::RemEuclid if scalar.is_signed() => {
                let size = b.select(negative(y), b.op("sub", y.ty.zero(), y), y);
                b.select(negative(remainder), b.op("add", remainder, size), remainder)
            }
            BinOp::Div | BinOp::DivEuclid => quotient,
            _ => remainder,
        }
    }

    fn truncated_quotient(&self, scalar: Scalar, x: Value, y: Value) -> Value {
        let b = self.b;
        if x.ty.lanes == 1 || scalar.bits() == 64 {
            return b.op(if scalar.is_signed() { "sdiv" } else { "udiv" }, x, y);
        }
        // A float that holds the dividend exactly never rounds a quotient up to the next integer.
        let float = x.ty.with_element(if scalar.bits() <= 16 {
            Element::F32
        } else {
            Element::F64
        });
        let to_float = if scalar.is_signed() {
            "sitofp"
        } else {
            "uitofp"
        };
        let [x, y] = [x, y].map(|operand| b.convert(to_float, operand, float));
        self.truncate_float(b.op("fdiv", x, y), scalar)
    }
}
