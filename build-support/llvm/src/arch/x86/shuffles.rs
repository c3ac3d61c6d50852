//! Shuffles of bytes and words across a register, which no single instruction does.
//!
//! `pshufb` picks any bytes, but only within each block of 16. Other instructions move data between
//! blocks, but only in whole *units* of 4, 8 or 16 bytes. A [`Plan`] combines the two in rounds:
//! move into each block some units that it wants bytes of, pick those bytes, and leave zero
//! elsewhere. The result is the `or` of the rounds.
//!
//! For every third byte, the first block of the result wants bytes 0, 3, …, 45, which lie in the
//! 16-byte units 0, 1 and 2. A block holds one such unit, so there are three rounds. They fill
//! places 0–5, 6–10 and 11–15. The other blocks are served by the same rounds, with their own
//! units.

use super::patterns::Family;
use super::{BLOCK_BYTES, X86};
use crate::generate::Generator;
use crate::text::{Builder, Ty, Value};
use halide_ir::{Cpu, Expr, Kind, Scalar};

/// Picks bytes within each block, and gives zero where the position's top bit is set.
pub const PICK_BYTES: Family = ["ssse3.pshuf.b.128", "avx2.pshuf.b", "avx512.pshuf.b.512"];
/// A position for which [`PICK_BYTES`] gives zero.
const PICK_ZERO: i128 = -128;
/// A shuffle that would take more rounds for any register is left to LLVM.
const MOST_ROUNDS: usize = 8;

impl X86 {
    /// `picked as to`, where `picked` is a shuffle of narrow lanes. It reads the source as wide
    /// lanes, moves those that hold the wanted ones, and shifts each into place. Byte 6, widened to
    /// 32 bits, is `(word[1] >> 16) & 255`.
    pub(super) fn widen_picked_lanes(
        &self,
        g: &mut Generator<'_>,
        picked: Expr,
        to: Scalar,
    ) -> Option<Value> {
        let Kind::Shuffle(source, ref picks) = *g.peek(picked).kind() else {
            return None;
        };
        let b = g.b;
        let bits = picked.scalar().bits();
        let ratio = to.bits() / bits;
        let holders: Vec<u32> = picks.iter().map(|pick| pick / ratio).collect();
        let in_place = holders.windows(2).all(|pair| pair[1] == pair[0] + 1);
        let permutes = match self.cpu_level {
            Cpu::Baseline | Cpu::ArmNeon | Cpu::ArmDot => false,
            Cpu::X86V3 => to.bits() == 32,
            Cpu::X86V4 => to.bits() <= 32,
        };
        if !source.lanes().is_multiple_of(ratio) || is_slice(picks) || !(in_place || permutes) {
            return None;
        }
        let ty = Ty::int(to.bits()).with_lanes(picked.lanes());
        // Frozen, so that an unwritten neighbour does not spoil the lane that is wanted.
        let wide = b.bitcast(
            b.freeze(g.value(source)),
            ty.with_lanes(source.lanes() / ratio),
        );
        let wide = b.shuffle(wide, holders);
        let below = b.constants(ty, |lane| (picks[lane as usize] % ratio * bits).into());
        let value = if picked.scalar().is_signed() {
            let above = b.op("sub", ty.constant((to.bits() - bits).into()), below);
            b.op_by("ashr", b.op("shl", wide, above), to.bits() - bits)
        } else {
            b.op_by("and", b.op("lshr", wide, below), picked.scalar().limits().1)
        };
        // This does nothing if `to` is an integer, which has the value's type already.
        Some(b.convert("sitofp", value, Ty::from(to.lanes(ty.lanes))))
    }

    /// A shuffle of 8-bit or 16-bit lanes, by a [`Plan`] for each register of the result.
    pub(super) fn shuffle_narrow_lanes(
        &self,
        g: &mut Generator<'_>,
        source: Expr,
        picks: &[u32],
    ) -> Option<Value> {
        let (b, ty) = (g.b, Ty::from(source.ty()).with_lanes(picks.len() as u32));
        // Under AVX2, LLVM does well unless the picks rise and span more than twice their number.
        let spread_out = picks.is_sorted() && picks[picks.len() - 1] > picks[0] + 2 * ty.lanes;
        let units: &[u32] = match (self.cpu_level, ty.bits()) {
            (Cpu::X86V4, 8) => &[16, 8, 4],
            (Cpu::X86V3, 8 | 16) if spread_out => &[16],
            _ => return None,
        };
        let register = self.register_for(ty.bytes() * 8) / 8;
        let size = ty.lane_bytes();
        let bytes: Vec<u32> = picks
            .iter()
            .flat_map(|pick| pick * size..(pick + 1) * size)
            .collect();
        let stays_in_block = |(place, byte): (u32, &u32)| {
            place % register / BLOCK_BYTES == byte % register / BLOCK_BYTES
        };
        let sources = (source.lanes() * size).div_ceil(register);
        if !ty.bytes().is_multiple_of(register)
            || is_slice(picks)
            || (sources <= 2 && (0..).zip(&bytes).all(stays_in_block))
        {
            return None;
        }
        let cheapest = |bytes| {
            units
                .iter()
                .map(|&unit| Plan::new(bytes, unit))
                .min_by_key(Plan::rounds)
        };
        let plans: Vec<Plan<'_>> = bytes
            .chunks(register as usize)
            .map(cheapest)
            .collect::<Option<_>>()?;
        if plans.iter().any(|plan| plan.rounds() > MOST_ROUNDS) {
            return None;
        }
        let source = b.slice_padded(b.freeze(g.value(source)), 0, sources * register / size);
        let parts: Vec<Value> = plans.iter().map(|plan| plan.run(self, b, source)).collect();
        Some(b.bitcast(b.concat(&parts), ty))
    }
}

fn is_slice(picks: &[u32]) -> bool {
    picks.windows(2).all(|pair| pair[1] == pair[0] + 1)
}

/// Makes one register in rounds. Each round moves whole units of the source into the blocks that
/// want bytes of them, and picks those bytes.
struct Plan<'a> {
    /// The source of each byte of the register.
    bytes: &'a [u32],
    /// The size of a unit, in bytes.
    unit: u32,
    /// For each block, the units that it takes bytes from.
    wanted: Vec<Vec<u32>>,
}

impl<'a> Plan<'a> {
    fn new(bytes: &'a [u32], unit: u32) -> Self {
        let wanted = bytes.chunks(BLOCK_BYTES as usize).map(|block| {
            let mut units: Vec<u32> = block.iter().map(|byte| byte / unit).collect();
            units.sort_unstable();
            units.dedup();
            units
        });
        Plan {
            bytes,
            unit,
            wanted: wanted.collect(),
        }
    }

    fn units_in_block(&self) -> usize {
        (BLOCK_BYTES / self.unit) as usize
    }

    fn rounds(&self) -> usize {
        let most = self.wanted.iter().map(Vec::len).max().unwrap_or(0);
        most.div_ceil(self.units_in_block())
    }

    fn run(&self, x86: &X86, b: &Builder<'_>, source: Value) -> Value {
        let ty = Ty::I8.with_lanes(self.bytes.len() as u32);
        let each = self.units_in_block();
        // Units are moved as lanes of at most 64 bits.
        let word = self.unit.min(8);
        let source = b.bitcast(
            source,
            Ty::int(8 * word).with_lanes(source.ty.bytes() / word),
        );
        let round = |round: usize| {
            let slots = round * each..(round + 1) * each;
            let units = self
                .wanted
                .iter()
                .flat_map(|units| slots.clone().map(|slot| units[slot.min(units.len() - 1)]));
            let words =
                units.flat_map(|unit| unit * self.unit / word..(unit + 1) * self.unit / word);
            let positions = b.constants(ty, |place| {
                let byte = self.bytes[place as usize];
                let units = &self.wanted[(place / BLOCK_BYTES) as usize];
                match units.binary_search(&(byte / self.unit)) {
                    Ok(slot) if slots.contains(&slot) => {
                        ((slot % each) as u32 * self.unit + byte % self.unit).into()
                    }
                    _ => PICK_ZERO,
                }
            });
            x86.apply(
                b,
                PICK_BYTES,
                ty,
                &[b.bitcast(b.shuffle(source, words), ty), positions],
            )
        };
        (1..self.rounds()).fold(round(0), |all, next| b.op("or", all, round(next)))
    }
}
