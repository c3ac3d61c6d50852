//! How generated wrappers and test harnesses call compiled code. Nothing here is stable.
//!
//! ```text
//! let (input, mut output) = (Viewable::as_view(input), ViewableMut::as_view_mut(output));
//! let (input, output) = (RawBuffer::input(&input), RawBuffer::output(&mut output));
//! let entry = select("blur", &[(CpuLevel::X86V3, blur_v3), (CpuLevel::Baseline, blur_base)])?;
//! unsafe { call("blur", entry, &[argument(&input), argument(&gain), argument(&output)]) }
//! ```

mod abi;
mod call;
mod cpu;
mod memoize;
mod parallel;
mod probe;
mod scratch;
mod settings;

pub use crate::buffer::Dimension;
pub use abi::{Argument, Bytes, Entry, Part, RawBuffer, RawRegion, Runtime, Task, argument};
pub use call::{RequiredRegions, call, required};
pub use cpu::CpuLevel;
pub use probe::{Probe, Usage};
pub use settings::{cpu_level, select, thread_count};

/// The alignment in bytes of buffers and of scratch memory.
pub const ALIGNMENT: usize = 64;

/// Frees the results that `memoize` keeps, and the scratch memory that is kept between calls.
///
/// Both caches are bounded, so no program has to call this. Each other thread keeps its own few
/// megabytes of scratch memory until it ends.
pub fn clear_caches() {
    memoize::clear();
    scratch::clear();
}

/// Locks data that is whole even if a holder of the lock panicked.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}
