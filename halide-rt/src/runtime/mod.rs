mod abi;
mod call;
mod cpu;
mod memoize;
#[cfg(feature = "std")]
mod parallel;
mod platform;
#[cfg(feature = "std")]
mod probe;
#[cfg(feature = "std")]
mod scratch;
mod settings;
mod sync;

pub use crate::buffer::Dimension;
pub use abi::{Argument, Bytes, Entry, Part, RawBuffer, RawRegion, Runtime, Task, argument};
pub use call::{RequiredRegions, call, required};
pub use cpu::CpuLevel;
pub use platform::{Executor, set_allocator, set_executor, thread_count};
#[cfg(feature = "std")]
pub use probe::{Probe, Usage};
pub use settings::{cpu_level, select};

/// The alignment in bytes of buffers and of scratch memory.
pub const ALIGNMENT: usize = 64;

/// Frees the results that `memoize` keeps, and the scratch memory that is kept between calls.
///
/// Both caches are bounded, so no program has to call this. Each other thread keeps its own few
/// megabytes of scratch memory until it ends.
pub fn clear_caches() {
    memoize::clear();
    #[cfg(feature = "std")]
    scratch::clear();
}
