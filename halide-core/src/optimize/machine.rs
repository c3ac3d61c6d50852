//! Which vector accesses a target does in one instruction.

use crate::ir::{Scalar, Target};

pub(super) fn has_masked_accesses(target: &Target, element: Scalar) -> bool {
    target.has("avx512bw") || (target.has("avx2") && element.bytes() >= 4)
}

/// Whether a masked store costs about what a plain one does.
pub(super) fn has_cheap_masked_stores(target: &Target) -> bool {
    target.has("avx512bw")
}

pub(super) fn has_masked_gathers(target: &Target, element: Scalar) -> bool {
    target.has("avx512f") && element.bytes() >= 4
}
