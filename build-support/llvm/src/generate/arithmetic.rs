//! Unary and binary operations. None gives poison, apart from an `Index` that overflows.

use super::Generator;
use crate::text::{Element, Odds, Ty, Value};
use halide_ir::{BinOp, Expr, Scalar, UnOp};

/// Without `nnan` and `ninf`, whose poison would pass through clamps, and without `reassoc`, since
/// the maths library relies on the order of its operations.
const FAST_MATH: &str = "contract arcp nsz";

impl Generator<'_> {
    pub(super) fn unary(&mut self, op: UnOp, operand: Expr) -> Value {
        let (b, scalar, x) = (self.b, operand.scalar(), self.value(operand));
        // The flag says that `abs(MIN)`, or counting the zeros of 0, is not poison.
        let defined_everywhere = [x, Ty::BOOL.zero()];
        match op {
            UnOp::Neg if scalar.is_float() => b.value(x.ty, format_args!("fneg {x}")),
            UnOp::Neg => b.op("sub", x.ty.zero(), x),
            UnOp::Not => b.op_by("xor", x, -1),
            UnOp::Abs if scalar.is_float() => b.overloaded("fabs", &[x]),
            UnOp::Abs if scalar.is_signed() => b.overloaded("abs", &defined_everywhere),
            UnOp::Abs | UnOp::Likely | UnOp::AnyLane => x,
            UnOp::Sqrt => {
                let arch = self.shared.fast_math.then_some(self.shared.arch);
                let relaxed = arch.and_then(|arch| arch.relaxed_root(b, x));
                relaxed.unwrap_or_else(|| b.overloaded("sqrt", &[x]))
            }
            UnOp::Floor | UnOp::Ceil | UnOp::Trunc | UnOp::RoundTiesEven => self.round(op, x),
            UnOp::CountOnes => b.overloaded("ctpop", &[x]),
            UnOp::LeadingZeros => b.overloaded("ctlz", &defined_everywhere),
            UnOp::TrailingZeros => b.overloaded("cttz", &defined_everywhere),
        }
    }

    /// Without an instruction, this finds the nearest integer and then steps by one if that is on
    /// the wrong side. For `floor(2.7)` in `f32`, `2.7 + 2²³ - 2²³` is 3, which is above 2.7, so 2.
    fn round(&self, op: UnOp, x: Value) -> Value {
        let b = self.b;
        if self.shared.target.instructions().rounds_floats {
            let name = match op {
                UnOp::Floor => "floor",
                UnOp::Ceil => "ceil",
                UnOp::Trunc => "trunc",
                _ => "roundeven",
            };
            return b.overloaded(name, &[x]);
        }
        // From `whole` up, floats are one or more apart, so adding it rounds to an integer.
        let whole = x.ty.float(2f64.powi(x.ty.significand_bits() as i32 - 1));
        let size = b.overloaded("fabs", &[x]);
        let nearest = b.op("fsub", b.op("fadd", size, whole), whole);
        let with_sign = |value| b.overloaded("copysign", &[value, x]);
        let step = |name, rounded, predicate, exact| {
            let past = b.compare(predicate, rounded, exact);
            b.op(name, rounded, b.select(past, x.ty.float(1.0), x.ty.zero()))
        };
        let rounded = match op {
            UnOp::Floor => step("fsub", with_sign(nearest), "ogt", x),
            UnOp::Ceil => step("fadd", with_sign(nearest), "olt", x),
            UnOp::Trunc => step("fsub", nearest, "ogt", size),
            _ => nearest,
        };
        b.select(b.compare("olt", size, whole), with_sign(rounded), x)
    }

    pub(super) fn binary(&mut self, op: BinOp, x: Expr, y: Expr) -> Value {
        let divides = matches!(
            op,
            BinOp::Div | BinOp::Rem | BinOp::DivEuclid | BinOp::RemEuclid
        );
        if divides && x.scalar().is_integer() {
            return self.divide(op, x, y);
        }
        let (x_value, y_value) = (self.value(x), self.value(y));
        self.operate(op, x.scalar(), x_value, y_value)
    }

    pub fn operate(&self, op: BinOp, scalar: Scalar, x: Value, y: Value) -> Value {
        if scalar.is_float() {
            return self.operate_on_floats(op, x, y);
        }
        let b = self.b;
        let by_sign = |signed, unsigned| if scalar.is_signed() { signed } else { unsigned };
        // Spare lanes may hold anything, so only a scalar coordinate is known not to overflow.
        let exact = scalar == Scalar::Index && x.ty.lanes == 1;
        let count = || b.op_by("and", y, scalar.bits() - 1);
        match op {
            BinOp::Add => b.op(if exact { "add nsw" } else { "add" }, x, y),
            BinOp::Sub => b.op(if exact { "sub nsw" } else { "sub" }, x, y),
            BinOp::Mul => b.op(if exact { "mul nsw" } else { "mul" }, x, y),
            BinOp::Div | BinOp::Rem | BinOp::DivEuclid | BinOp::RemEuclid => {
                self.divide_by_anything(op, scalar, x, y)
            }
            BinOp::Min => b.overloaded(by_sign("smin", "umin"), &[x, y]),
            BinOp::Max => b.overloaded(by_sign("smax", "umax"), &[x, y]),
            BinOp::And => b.op("and", x, y),
            BinOp::Or => b.op("or", x, y),
            BinOp::Xor => b.op("xor", x, y),
            BinOp::Shl => b.op("shl", x, count()),
            BinOp::Shr => b.op(by_sign("ashr", "lshr"), x, count()),
            BinOp::SaturatingAdd => b.overloaded(by_sign("sadd.sat", "uadd.sat"), &[x, y]),
            BinOp::SaturatingSub => b.overloaded(by_sign("ssub.sat", "usub.sat"), &[x, y]),
            BinOp::CopySign => unreachable!("{op:?} is not an operation on integers"),
        }
    }

    /// `x % y` on vectors of `f32`, as `x - trunc(x / y) * y` in `f64`.
    ///
    /// Every step is exact while the quotient has at most 28 bits. A quotient that is not whole is
    /// at least 2⁻²⁴ from an integer, so rounding never changes its whole part, and that part times
    /// the 24 bits of `y` has at most 52. If any lane is larger, the vector calls the C library.
    fn remainder_of_singles(&self, x: Value, y: Value) -> Value {
        let (b, wide) = (self.b, Ty::from(Scalar::F64.lanes(x.ty.lanes)));
        let [dividend, divisor] = [x, y].map(|operand| b.convert("fpext", operand, wide));
        let quotient = b.op("fdiv", dividend, divisor);
        let is_below = |value: Value, limit| {
            b.compare("olt", b.overloaded("fabs", &[value]), value.ty.float(limit))
        };
        let is_exact = b.op(
            "and",
            is_below(quotient, 2f64.powi(28)),
            is_below(divisor, f64::INFINITY),
        );
        b.choose(self.all_of(is_exact), Odds::Mostly, |is_exact| {
            if !is_exact {
                return b.op("frem", x, y);
            }
            let taken = b.op("fmul", self.round(UnOp::Trunc, quotient), divisor);
            let rest = b.convert("fptrunc", b.op("fsub", dividend, taken), x.ty);
            b.overloaded("copysign", &[rest, x])
        })
    }

    fn operate_on_floats(&self, op: BinOp, x: Value, y: Value) -> Value {
        let b = self.b;
        if self.shared.fast_math
            && let Some(relaxed) = self.shared.arch.relaxed_binary(b, op, x, y)
        {
            return relaxed;
        }
        let name = match op {
            BinOp::Min => return b.select(b.compare("olt", x, y), x, y),
            BinOp::Max => return b.select(b.compare("ogt", x, y), x, y),
            BinOp::CopySign => return b.overloaded("copysign", &[x, y]),
            BinOp::Add => "fadd",
            BinOp::Sub => "fsub",
            BinOp::Mul => "fmul",
            BinOp::Div => "fdiv",
            BinOp::Rem if x.ty.lanes > 1 && x.ty.element == Element::F32 => {
                return self.remainder_of_singles(x, y);
            }
            BinOp::Rem => "frem",
            _ => unreachable!("{op:?} is not an operation on floats"),
        };
        match self.shared.fast_math {
            true => b.op(&format!("{name} {FAST_MATH}"), x, y),
            false => b.op(name, x, y),
        }
    }
}
