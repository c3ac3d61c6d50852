//! Integer division and remainder, which never trap, and which stay in vectors up to 32 bits.

use super::Generator;
use crate::llvm::text::{Element, Value};
use halide_core::ir::{BinOp, Expr, Scalar};

impl Generator<'_> {
    pub(super) fn divide(&mut self, op: BinOp, x: Expr, y: Expr) -> Value {
        let (b, scalar) = (self.b, x.scalar());
        let constant = y.as_int().filter(|&divisor| divisor > 0);
        let working = match constant {
            Some(divisor) if (divisor as u128).is_power_of_two() && self.range(x).0 < 0 => scalar,
            Some(divisor) if (divisor as u128).is_power_of_two() => {
                Scalar::integer(false, scalar.bits()).unwrap_or(scalar)
            }
            _ => self.narrowest_for_division(x, y),
        };
        let [x_value, y_value] = [x, y].map(|e| b.resize(self.value(e), working.bits(), false));
        let result = match constant {
            Some(divisor) => self.divide_by_constant(op, working, x_value, divisor),
            None => self.divide_by_anything(op, working, x_value, y_value),
        };
        b.resize(result, scalar.bits(), working.is_signed())
    }

    /// Narrower division is quicker, and so is unsigned.
    fn narrowest_for_division(&mut self, x: Expr, y: Expr) -> Scalar {
        use Scalar::{I16, I32, U16, U32, U64};
        let candidates: &[Scalar] = if x.lanes() > 1 {
            &[U16, I16, U32, I32, U64]
        } else {
            &[U32, U64]
        };
        let found = candidates.iter().find(|&&narrow| {
            // The least value is left out, because dividing it by -1 would leave the narrow type.
            let may_wrap =
                narrow.is_signed() && self.range(x).0 == narrow.limits().0 && self.range(y).0 < 0;
            narrow.bits() <= x.scalar().bits()
                && !may_wrap
                && self.fits(x, narrow)
                && self.fits(y, narrow)
        });
        found.copied().unwrap_or(x.scalar())
    }

    /// LLVM turns each of these into multiplications and shifts.
    fn divide_by_constant(&self, op: BinOp, scalar: Scalar, x: Value, divisor: i128) -> Value {
        let b = self.b;
        let shift = (divisor as u128)
            .is_power_of_two()
            .then(|| divisor.trailing_zeros());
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
        let trivial = match scalar.is_signed() {
            true => b.compare("ule", b.op_by("add", y, 1), y.ty.constant(1)),
            false => b.is_zero(y),
        };
        let result = self.divide_by_valid(op, scalar, x, b.select(trivial, y.ty.constant(1), y));
        match op {
            BinOp::Rem | BinOp::RemEuclid => result,
            _ if scalar.is_signed() => {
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
