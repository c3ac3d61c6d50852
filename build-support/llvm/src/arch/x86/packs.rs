//! Narrowing integers with the saturating packs.
//!
//! A pack takes two registers of signed lanes and gives one with lanes half as wide, clamped to the
//! narrow type. It so does a clamp and a cast at once. A plain cast uses it too, after masking off
//! the high bits so that nothing is clamped.
//!
//! A pack works within each block of 16 bytes. With AVX2, the registers `[a0 a1]` and `[b0 b1]`, of
//! two blocks each, pack to `[a0 b0 a1 b1]`. One shuffle at the end, however many rounds of packs
//! there were, restores `[a0 a1 b0 b1]`.

use super::patterns::Family;
use super::{BLOCK_BITS, X86};
use crate::generate::Generator;
use crate::text::{Builder, Ty, Value};
use halide_ir::{Cpu, Expr, Scalar};

const TO_I16: Family = ["sse2.packssdw.128", "avx2.packssdw", "avx512.packssdw.512"];
const TO_U16: Family = ["sse41.packusdw", "avx2.packusdw", "avx512.packusdw.512"];
const TO_I8: Family = ["sse2.packsswb.128", "avx2.packsswb", "avx512.packsswb.512"];
const TO_U8: Family = ["sse2.packuswb.128", "avx2.packuswb", "avx512.packuswb.512"];

impl X86 {
    /// `from as to`, where `from` fills two registers or more.
    pub(super) fn narrowing_cast(
        &self,
        g: &mut Generator<'_>,
        from: Expr,
        to: Scalar,
    ) -> Option<Value> {
        let (b, wide) = (g.b, Ty::from(from.ty()));
        if wide.bits() > 32 || wide.bits() <= to.bits() || !self.packs_pay(wide) {
            return None;
        }
        let signed = Scalar::integer(true, wide.bits())?;
        let unsigned = Scalar::integer(false, to.bits())?;
        let mut kinds = [unsigned, Scalar::integer(true, to.bits())?].into_iter();
        match kinds.find(|&kind| self.has_pack(kind) && g.fits(from, kind)) {
            Some(kind) => {
                // The pack does the clamp, provided that it reads the unclamped value rightly as signed.
                let unclamped = g.unclamped(from, kind);
                let from = if g.fits(unclamped, signed) {
                    unclamped
                } else {
                    from
                };
                Some(self.saturate(b, g.value(from), kind))
            }
            None if self.has_pack(unsigned) => {
                let low_bits = b.op_by("and", g.value(from), unsigned.limits().1);
                Some(self.saturate(b, low_bits, unsigned))
            }
            None => None,
        }
    }

    /// `packusdw` came with SSE4.1, and the others with SSE2.
    fn has_pack(&self, to: Scalar) -> bool {
        to != Scalar::U16 || self.cpu_level != Cpu::Baseline
    }

    /// Whether the vector fills whole pairs of registers, so that no pack runs half empty.
    fn packs_pay(&self, wide: Ty) -> bool {
        (wide.bytes() * 8).is_multiple_of(2 * self.register_bits)
    }

    /// Signed integers of 16 or 32 bits, clamped to a narrower type.
    pub(super) fn saturate(&self, b: &Builder<'_>, wide: Value, to: Scalar) -> Value {
        if !self.packs_pay(wide.ty) || !self.has_pack(to) {
            let (min, max) = to.limits();
            let raised = b.overloaded("smax", &[wide, wide.ty.constant(min)]);
            return b.resize(
                b.overloaded("smin", &[raised, wide.ty.constant(max)]),
                to.bits(),
                false,
            );
        }
        let lanes = self.register_bits / wide.ty.bits();
        let registers = (0..wide.ty.lanes / lanes).map(|i| b.slice(wide, i * lanes, lanes));
        let registers: Vec<Value> = registers.collect();
        let ways = wide.ty.bits() / to.bits();
        let packed: Vec<Value> = registers
            .chunks(ways as usize)
            .map(|group| {
                // A pack works within each 16 bytes, which leaves the registers' pieces interleaved.
                let packed = self.pack(b, group, to);
                let blocks = self.register_bits / BLOCK_BITS;
                let pieces =
                    b.bitcast(packed, Ty::int(BLOCK_BITS / ways).with_lanes(ways * blocks));
                let ordered = b.shuffle(
                    pieces,
                    (0..ways * blocks).map(|i| i % blocks * ways + i / blocks),
                );
                b.bitcast(ordered, packed.ty)
            })
            .collect();
        b.slice(b.concat(&packed), 0, wide.ty.lanes)
    }

    /// Packs two or four registers into one.
    fn pack(&self, b: &Builder<'_>, registers: &[Value], to: Scalar) -> Value {
        let halves = if registers[0].ty.bits() == 2 * to.bits() {
            registers.to_vec()
        } else {
            registers
                .chunks(2)
                .map(|pair| self.pack(b, pair, Scalar::I16))
                .collect()
        };
        let family = match to {
            Scalar::I16 => TO_I16,
            Scalar::U16 => TO_U16,
            Scalar::I8 => TO_I8,
            _ => TO_U8,
        };
        let result = Ty::int(to.bits()).with_lanes(self.register_bits / to.bits());
        self.apply(b, family, result, &[halves[0], halves[halves.len() - 1]])
    }
}
