//! Vector expressions for which LLVM does not find the best instructions by itself.

use super::X86;
use crate::llvm::generate::Generator;
use crate::llvm::text::{Builder, Ty, Value};
use halide_core::ir::{Expr, Kind, Scalar};

/// An instruction's intrinsics for 128, 256 and 512 bits.
type Family = [&'static str; 3];

const TRUNCATE_F32: Family = [
    "sse2.cvttps2dq",
    "avx.cvtt.ps2dq.256",
    "avx512.mask.cvttps2dq.512",
];

impl X86 {
    pub(super) fn match_pattern(&self, g: &mut Generator<'_>, expr: Expr) -> Option<Value> {
        let to = expr.scalar();
        match *expr.kind() {
            Kind::Cast(from) if from.scalar() == Scalar::F32 && to.is_integer() => {
                let within_i32 = to.bits() < 32 || to == Scalar::I32;
                within_i32.then(|| self.saturate_f32(g.b, g.value(from), to))
            }
            _ => None,
        }
    }

    /// Applies an instruction to operands of any size, each as wide in all as the result.
    fn apply(&self, b: &Builder<'_>, family: Family, result: Ty, operands: &[Value]) -> Value {
        let register = self.register_for(result.bytes() * 8);
        let name = format!("x86.{}", family[(register / 128).ilog2() as usize]);
        let ty = result.with_lanes(register / result.bits());
        b.piecewise(result.lanes, ty.lanes, operands, |operands| {
            let mut operands = operands.to_vec();
            if name.contains(".mask.") {
                let (all_lanes, current_rounding) = (Ty::int(ty.lanes).constant(-1), Value::i32(4));
                operands.extend([ty.zero(), all_lanes, current_rounding]);
            }
            b.intrinsic(&name, ty, &operands)
        })
    }

    /// `cvttps2dq` gives `i32::MIN` for all that is out of range, and that is already right below it.
    fn saturate_f32(&self, b: &Builder<'_>, x: Value, to: Scalar) -> Value {
        let (ty, (min, max)) = (x.ty.with_bits(32), to.limits());
        let truncate = |x| self.apply(b, TRUNCATE_F32, ty, &[x]);
        let x = match to.is_signed() {
            true => b.select(b.compare("ord", x, x), x, x.ty.zero()),
            false => x,
        };
        if to == Scalar::I32 {
            let over = b.compare("oge", x, x.ty.float((max + 1) as f64));
            return b.op("xor", truncate(x), b.resize(over, 32, true));
        }
        let high = x.ty.float(max as f64);
        let whole = truncate(b.select(b.compare("olt", high, x), high, x));
        // The upper clamp changes nothing, but with both LLVM narrows by saturating packs.
        let whole = b.overloaded("smax", &[whole, ty.constant(min)]);
        b.resize(
            b.overloaded("smin", &[whole, ty.constant(max)]),
            to.bits(),
            false,
        )
    }
}
