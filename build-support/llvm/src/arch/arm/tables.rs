//! Lookups in small tables, with `tbl` and `vtbl`.

use crate::arch::Permuter;
use crate::text::{Builder, Ty, Value};

/// An instruction reads its table from up to this many registers.
const MOST_REGISTERS: u32 = 4;

pub fn permuter(is_64: bool, table: Ty) -> Permuter {
    let register_bytes = if is_64 { 16 } else { 8 };
    let entries = table
        .lanes
        .next_power_of_two()
        .clamp(register_bytes, MOST_REGISTERS * register_bytes);
    Permuter {
        result: Ty::I8.with_lanes(register_bytes),
        entries,
        pick,
    }
}

/// `tbl` gives 0 for a position past the table, so the position's high bits are cleared first.
fn pick(b: &Builder<'_>, entries: Value, positions: Value) -> Value {
    let register_bytes = positions.ty.lanes;
    let count = entries.ty.lanes / register_bytes;
    let name = match register_bytes {
        16 => format!("aarch64.neon.tbl{count}.v16i8"),
        _ => format!("arm.neon.vtbl{count}"),
    };
    let parts = (0..count).map(|part| b.slice(entries, part * register_bytes, register_bytes));
    let within = b.op_by("and", positions, entries.ty.lanes - 1);
    b.intrinsic(
        &name,
        positions.ty,
        &parts.chain([within]).collect::<Vec<_>>(),
    )
}
