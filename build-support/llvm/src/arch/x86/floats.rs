//! Conversions of `f32`, and its fused multiply-add where there is no instruction for that.

use super::X86;
use super::patterns::Family;
use crate::generate::Generator;
use crate::text::{Element, Value};
use halide_ir::{Cpu, Expr, Kind, Scalar};

/// Gives `i32::MIN` for NaN and for all that is out of range.
const TRUNCATE: Family = [
    "sse2.cvttps2dq",
    "avx.cvtt.ps2dq.256",
    "avx512.mask.cvttps2dq.512",
];

impl X86 {
    /// A `Cast` or a `CastInRange` from `f32` to an integer type that `i32` holds.
    ///
    /// [`TRUNCATE`] is already right for values that are too low, since its `i32::MIN` saturates to
    /// the least of any type. A NaN must give 0, which is the least of an unsigned type but has to
    /// be put in for a signed one. Values that are too high are clamped first, or for `i32` mended
    /// afterwards.
    pub(super) fn convert_f32(
        &self,
        g: &mut Generator<'_>,
        cast: Expr,
        from: Expr,
    ) -> Option<Value> {
        let to = cast.scalar();
        if !to.is_integer() || (to.bits() >= 32 && to != Scalar::I32) {
            return None;
        }
        let (b, mut x) = (g.b, g.value(from));
        let saturates = matches!(cast.kind(), Kind::Cast(_));
        let (ty, max) = (x.ty.with_bits(32), to.limits().1);
        if saturates && to.is_signed() {
            x = b.select(b.compare("ord", x, x), x, x.ty.zero());
        }
        if saturates && to != Scalar::I32 {
            let high = x.ty.float(max as f64);
            x = b.select(b.compare("olt", high, x), high, x);
        }
        let whole = self.apply(b, TRUNCATE, ty, &[x]);
        Some(match to {
            Scalar::I32 if saturates => {
                // Flipping every bit of `i32::MIN` gives `i32::MAX`.
                let over = b.compare("oge", x, x.ty.float((max + 1) as f64));
                b.op("xor", whole, b.resize(over, 32, true))
            }
            Scalar::I32 => whole,
            _ => self.saturate(b, whole, to),
        })
    }

    /// `x * y + addend` with one rounding, as Rust's `mul_add` promises, without an FMA
    /// instruction.
    ///
    /// In `f64` the product of two `f32` is exact, but rounding the sum to `f64` and then to `f32`
    /// can go wrong: the first rounding may land exactly halfway between two `f32`, and the second
    /// then breaks a tie that was not one. So an inexact sum is moved to whichever of its two
    /// neighbours in `f64` has an odd last bit, which is never a halfway point (Boldo and
    /// Melquiond, 2008).
    pub(super) fn fuse_without_fma(
        &self,
        g: &mut Generator<'_>,
        operands: [Expr; 3],
    ) -> Option<Value> {
        if self.cpu_level != Cpu::Baseline || g.shared.fast_math {
            return None;
        }
        let (b, operands) = (g.b, operands.map(|operand| g.value(operand)));
        let [x, y, addend] =
            operands.map(|a| b.convert("fpext", a, a.ty.with_element(Element::F64)));
        let product = b.op("fmul", x, y);
        let sum = b.op("fadd", product, addend);
        // Knuth's two-sum: `sum + error` is exactly `product + addend`.
        let added = b.op("fsub", sum, product);
        let lost_of_product = b.op("fsub", product, b.op("fsub", sum, added));
        let error = b.op("fadd", lost_of_product, b.op("fsub", addend, added));
        let [sum_bits, error_bits] = [sum, error].map(|a| b.bitcast(a, a.ty.with_bits(64)));
        // If the signs differ, the sum was rounded away from zero. Step back, then set the last
        // bit.
        let overshot = b.op_by("lshr", b.op("xor", sum_bits, error_bits), 63);
        let odd = b.bitcast(b.op_by("or", b.op("sub", sum_bits, overshot), 1), sum.ty);
        let inexact = b.compare("one", error, error.ty.zero());
        Some(b.convert("fptrunc", b.select(inexact, odd, sum), operands[0].ty))
    }
}
