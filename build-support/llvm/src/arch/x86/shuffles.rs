//! Shuffles of bytes and words across a register, which no single instruction does.

use super::X86;
use super::patterns::Family;
use crate::generate::Generator;
use crate::text::{Builder, Ty, Value};
use halide_ir::{Cpu, Expr, Kind, Scalar};

/// Picks bytes within each block, and gives zero where the position's top bit is set.
pub const PICK_BYTES: Family = ["ssse3.pshuf.b.128", "avx2.pshuf.b", "avx512.pshuf.b.512"];
const BLOCK_BYTES: u32 = 16;
const MOST_ROUNDS: usize = 8;

impl X86 {
    /// `picked as to` for a shuffle: moves the wide lanes that hold the narrow ones, then shifts.
    pub(super) fn widen_picked_lanes(
        &self,
        g: &mut Generator<'_>,
        picked: Expr,
        to: Scalar,
    ) -> Option<Value> {
        let Kind::Shuffle(source, ref picks) = *g.peek(picked).kind() else {
            return None;
        };
        let (b, bits, ratio) = (
            g.b,
            picked.scalar().bits(),
            to.bits() / picked.scalar().bits(),
        );
        let holders: Vec<u32> = picks.iter().map(|pick| pick / ratio).collect();
        let in_place = holders.windows(2).all(|pair| pair[1] == pair[0] + 1);
        let permutes = match self.level {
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
        Some(b.convert("sitofp", value, Ty::from(to.lanes(ty.lanes))))
    }

    pub(super) fn shuffle_narrow_lanes(
        &self,
        g: &mut Generator<'_>,
        source: Expr,
        picks: &[u32],
    ) -> Option<Value> {
        let (b, ty) = (g.b, Ty::from(source.ty()).with_lanes(picks.len() as u32));
        // LLVM does well at the rest.
        let spread_out = picks.is_sorted() && picks[picks.len() - 1] > picks[0] + 2 * ty.lanes;
        let units: &[u32] = match (self.level, ty.bits()) {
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
        let (ty, each) = (
            Ty::I8.with_lanes(self.bytes.len() as u32),
            self.units_in_block(),
        );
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
                let (byte, units) = (
                    self.bytes[place as usize],
                    &self.wanted[(place / BLOCK_BYTES) as usize],
                );
                match units.binary_search(&(byte / self.unit)) {
                    Ok(slot) if slots.contains(&slot) => {
                        ((slot % each) as u32 * self.unit + byte % self.unit).into()
                    }
                    _ => -128,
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
