//! The instructions that look up small tables.

use super::shuffles::PICK_BYTES;
use super::{BLOCK_BYTES, X86};
use crate::arch::Permuter;
use crate::text::{Builder, Ty, Value};
use halide_ir::Cpu;

impl X86 {
    pub(super) fn cheapest_permuter(&self, table: Ty, lanes: u32) -> Option<Permuter> {
        let filling = |bits: u32, register: u32| Ty::int(bits).with_lanes(register / bits);
        let bytes = Permuter {
            result: filling(8, self.register_for(8 * lanes)),
            entries: BLOCK_BYTES,
            pick: pick_bytes,
        };
        let permuter = match (self.cpu_level, table.bits()) {
            (Cpu::X86V4, 8) if table.lanes <= 64 => bytes,
            (Cpu::X86V4, bits) => {
                let result = filling(bits.max(16), 512);
                match table.bytes() <= 64 {
                    true => Permuter {
                        result,
                        entries: result.lanes,
                        pick: pick_from_one,
                    },
                    false => Permuter {
                        result,
                        entries: 2 * result.lanes,
                        pick: pick_from_two,
                    },
                }
            }
            (_, 8 | 16) => bytes,
            _ => Permuter {
                result: filling(32, 256),
                entries: 8,
                pick: pick_from_one,
            },
        };
        // With more pieces than lanes, loading each lane takes fewer instructions.
        let pieces = table.lanes.div_ceil(permuter.entries);
        (pieces <= lanes).then_some(permuter)
    }
}

/// `pshufb`. It picks within each block, so every block gets a copy of the entries.
fn pick_bytes(b: &Builder<'_>, entries: Value, positions: Value) -> Value {
    let name = PICK_BYTES[(positions.ty.bytes() / BLOCK_BYTES).ilog2() as usize];
    let repeated = b.shuffle(
        entries,
        (0..positions.ty.lanes).map(|lane| lane % BLOCK_BYTES),
    );
    b.intrinsic(
        &format!("x86.{name}"),
        positions.ty,
        &[repeated, b.op_by("and", positions, BLOCK_BYTES - 1)],
    )
}

/// `vpermw`, `vpermd` or `vpermq`.
fn pick_from_one(b: &Builder<'_>, entries: Value, positions: Value) -> Value {
    let name = match (positions.ty.bytes(), positions.ty.bits()) {
        (32, _) => "x86.avx2.permd",
        (_, 16) => "x86.avx512.permvar.hi.512",
        (_, 32) => "x86.avx512.permvar.si.512",
        _ => "x86.avx512.permvar.di.512",
    };
    b.intrinsic(name, positions.ty, &[entries, positions])
}

/// `vpermi2w`, `vpermi2d` or `vpermi2q`.
fn pick_from_two(b: &Builder<'_>, entries: Value, positions: Value) -> Value {
    let name = match positions.ty.bits() {
        16 => "x86.avx512.vpermi2var.hi.512",
        32 => "x86.avx512.vpermi2var.d.512",
        _ => "x86.avx512.vpermi2var.q.512",
    };
    let lanes = positions.ty.lanes;
    let (low, high) = (b.slice(entries, 0, lanes), b.slice(entries, lanes, lanes));
    b.intrinsic(name, positions.ty, &[low, positions, high])
}
