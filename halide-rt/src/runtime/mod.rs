//! What the functions that the macros write call, and what compiled code calls back.
//!
//! A call first [`select`]s the entry for this processor. It turns each buffer into an operand
//! (`host`, or `operands` if there are GPU kernels), and passes the entry a table of functions
//! (`call`). Through that table, compiled code takes memory (`scratch`), runs parallel loops
//! (`parallel`), launches kernels (`kernels`), copes with unexpected strides (`layouts`), hands over
//! lists (`results`) and reports failures.

pub(crate) mod abi;
mod call;
mod cpu;
#[cfg(feature = "python")]
pub(crate) mod fork;
mod host;
mod kernels;
pub mod launch;
mod layouts;
mod memoize;
mod operands;
mod packing;
#[cfg(feature = "std")]
mod parallel;
pub mod parts;
mod platform;
#[cfg(feature = "std")]
pub(crate) mod pool;
#[cfg(feature = "std")]
mod probe;
pub mod results;
#[cfg(feature = "std")]
pub(crate) mod scratch;
pub(crate) mod settings;
#[cfg(feature = "std")]
mod shares;
mod simulate;
pub(crate) mod sync;

pub use crate::device::Mirror;
#[cfg(feature = "std")]
pub use crate::device::{DeviceProbe, DeviceUsage, Watch};
pub use crate::element::{PlainScalars, identity};
#[cfg(feature = "sim")]
pub(crate) use abi::slice_or_empty;
pub use abi::{Argument, Bytes, Entry, Part, RawBuffer, RawRegion, Runtime, Task, argument};
pub use abi::{Code, Dimension, Kernel, Shape};
pub use alloc::vec::Vec;
pub use call::{RequiredRegions, call, refuse_part, required};
pub use cpu::CpuLevel;
pub use host::{HostOperand, Padded};
pub use operands::{Borrowed, Operand, Role, call_on_device};
pub use platform::{Executor, set_allocator, set_executor, thread_count};
#[cfg(feature = "std")]
pub use probe::{Probe, Usage};
pub use results::RawList;
pub use settings::{cpu_level, select};

/// The alignment in bytes of buffers and of scratch memory.
pub const ALIGNMENT: usize = 64;

/// Frees the results that `memoize` keeps, and the scratch memory that is kept between calls, on the
/// host and on devices.
///
/// These caches are bounded, so no program has to call this. Each other thread keeps its own few
/// megabytes of scratch memory until it ends.
pub fn clear_caches() {
    memoize::clear();
    crate::device::release_pools();
    #[cfg(feature = "std")]
    scratch::clear();
}
