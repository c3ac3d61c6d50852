//! Finds the vector expressions for which LLVM does not choose the best instructions by itself.

use super::{BLOCK_BITS, X86};
use crate::generate::Generator;
use crate::text::{Builder, Ty, Value};
use halide_ir::{BinOp, Expr, Kind, Scalar};

/// An instruction's intrinsics for 128, 256 and 512 bits.
pub type Family = [&'static str; 3];

/// `_MM_FROUND_CUR_DIRECTION`: an AVX-512 instruction rounds as its older forms do.
const CURRENT_ROUNDING: u32 = 4;

impl X86 {
    pub(super) fn match_pattern(&self, g: &mut Generator<'_>, expr: Expr) -> Option<Value> {
        let to = expr.scalar();
        match *expr.kind() {
            Kind::Cast(from) | Kind::CastInRange(from) if from.scalar() == Scalar::F32 => {
                self.convert_f32(g, expr, from)
            }
            Kind::Cast(from) if from.scalar().is_integer() && from.scalar().bits() < to.bits() => {
                let product = (to.bits() == 32).then(|| self.widened_product(g, expr));
                product
                    .flatten()
                    .or_else(|| self.widen_picked_lanes(g, from, to))
            }
            Kind::Cast(from) if from.scalar().is_integer() && to.is_integer() => {
                let product = (to.bits() == 16).then(|| self.shifted_product(g, from));
                product
                    .flatten()
                    .or_else(|| self.narrowing_cast(g, from, to))
            }
            Kind::Binary(BinOp::Shr, ..) if to.bits() == 32 => {
                let narrow = [Scalar::U16, Scalar::I16]
                    .into_iter()
                    .find(|&s| g.fits(expr, s))?;
                let product = self.shifted_product(g, expr)?;
                Some(g.b.resize(product, 32, narrow.is_signed()))
            }
            Kind::Binary(BinOp::Add | BinOp::Sub, ..) if to.is_integer() => {
                self.sum_of_products(g, expr)
            }
            Kind::Reduce(BinOp::Add, terms) if to.is_integer() => {
                self.sum_across_lanes(g, terms, expr.lanes())
            }
            Kind::Shuffle(source, ref picks) => self.shuffle_narrow_lanes(g, source, picks),
            Kind::MulAdd(x, y, z) if to == Scalar::F32 => self.fuse_without_fma(g, [x, y, z]),
            _ => None,
        }
    }

    /// Applies an instruction to vectors of any length, one register at a time. Each operand has as
    /// many bytes as the result, though its lanes may be of another width.
    pub(super) fn apply(
        &self,
        b: &Builder<'_>,
        family: Family,
        result: Ty,
        operands: &[Value],
    ) -> Value {
        let register = self.register_for(result.bytes() * 8);
        let name = format!("x86.{}", family[(register / BLOCK_BITS).ilog2() as usize]);
        let ty = result.with_lanes(register / result.bits());
        b.piecewise(result.lanes, ty.lanes, operands, |operands| {
            let mut operands = operands.to_vec();
            if name.contains(".mask.") {
                // Such an intrinsic also takes the value of masked lanes, the mask and a rounding.
                let all_lanes = Ty::int(ty.lanes).constant(-1);
                operands.extend([ty.zero(), all_lanes, Value::i32(CURRENT_ROUNDING)]);
            }
            b.intrinsic(&name, ty, &operands)
        })
    }
}
