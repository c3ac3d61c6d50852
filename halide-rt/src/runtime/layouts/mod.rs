//! What compiled code asks for when a caller's buffers are not laid out as it expects.
//!
//! | The pipeline | is helped by | which |
//! |---|---|---|
//! | treats every point alike | `reorient` | renames the dimensions of all its buffers, and copies nothing |
//! | reads only near each point | `divide` | calls it on pieces whose dense copies stay in a core's cache |
//! | is any other, or is one of those calls | `copy` | fills or empties a dense temporary |
//!
//! The C runtime does the same, in `build-support/c/src/interface/runtime/layouts`.

#[cfg(any(
    all(target_arch = "x86_64", target_feature = "sse2"),
    all(
        target_arch = "aarch64",
        target_feature = "neon",
        target_endian = "little"
    )
))]
mod blocks;
mod copy;
mod divide;
mod offer;
mod plane;
mod reorient;

pub(super) use copy::copy;
pub(super) use divide::divide;
pub(super) use offer::Phase;
pub(super) use reorient::reorient;
