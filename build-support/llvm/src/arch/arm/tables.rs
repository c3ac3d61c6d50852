//! Lookups in small tables, with `tbl` and `vtbl`.

use crate::arch::Permuter;
use crate::text::{Builder, Ty, Value};

/// An instruction reads its table from up to this many registers.
const MOST_REGISTERS: u32 = 4;

pub fn permuter(is_64: bool, table: Ty) -> Permuter {
    let register = if is_64 { 16 } else { 8 };
    let entries = table
        .lanes
        .next_power_of_two()
        .clamp(register, MOST_REGISTERS * register);
    Permuter {
        result: Ty::I8.with_lanes(register),
        entries,
        pick,
    }
}

fn pick(b: &Builder<'_>, entries: Value, positions: Value) -> Value {
    let register = positions.ty.lanes;
    let count = entries.ty.lanes / register;
    let name = match register {
        16 => format!("aarch64.neon.tbl{count}.v16i8"),
        _ => format!("arm.neon.vtbl{count}"),
    };
    let parts = (0..count).map(|part| b.slice(entries, part * register, register));
    let within = b.op_by("and", positions, entries.ty.lanes - 1);
    b.intrinsic(
        &name,
        positions.ty,
        &parts.chain([within]).collect::<Vec<_>>(),
    )
}
