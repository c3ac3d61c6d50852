//! Which vector accesses a target does in one instruction.

use halide_ir::{Scalar, Target};

pub(super) fn has_masked_accesses(target: &Target, element: Scalar) -> bool {
    is_gpu(target) || target.has("avx512bw") || (target.has("avx2") && element.bytes() >= 4)
}

/// Whether a masked store costs about what a plain one does.
pub(super) fn has_cheap_masked_stores(target: &Target) -> bool {
    target.has("avx512bw")
}

pub(super) fn has_masked_gathers(target: &Target, element: Scalar) -> bool {
    is_gpu(target) || (target.has("avx512f") && element.bytes() >= 4)
}

/// A GPU has a predicate for each access of each lane.
fn is_gpu(target: &Target) -> bool {
    target.arch() == "nvptx64"
}

/// Whether the code generator holds a buffer of this size in registers and permutes them, instead
/// of gathering from it.
pub(super) fn is_looked_up_in_registers(target: &Target, element: Scalar, size: i64) -> bool {
    let most_bytes = match element.bytes() {
        _ if target.has("avx512bw") => 1024,
        1 if target.has("avx2") => 256,
        _ if target.has("avx2") => 128,
        _ => 0,
    };
    size <= most_bytes / i64::from(element.bytes())
}
