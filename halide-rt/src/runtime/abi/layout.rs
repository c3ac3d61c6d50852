//! Written from halide-core/ir/src/abi/mod.rs, which says how. Do not edit it.

use crate::device::Mirror;
use core::ffi::{c_char, c_void};
use core::sync::atomic::{AtomicPtr, AtomicUsize};

pub const FIRST_FORMS: usize = 3;
pub const DECLINES: i32 = 1;
pub const MOST_DIMENSIONS: usize = 8;
pub const MOST_OFFERED_ARGUMENTS: usize = 64;

/// A compiled function.
pub type Entry = unsafe extern "C" fn(runtime: *const Runtime, arguments: *const *const c_void) -> i32;
/// One iteration of a parallel loop.
pub type Task = unsafe extern "C" fn(runtime: *const Runtime, closure: *const c_void, index: i64) -> i32;

/// One dimension of a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Dimension {
    pub min: i64,
    pub extent: i64,
    /// In scalars.
    pub stride: i64,
}

/// A buffer argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Buffer {
    /// Index 0, which is the element at the min corner unless `first` says otherwise.
    pub host: *mut c_void,
    pub dims: *const Dimension,
    /// Null unless the function has kernels.
    pub mirror: *const Mirror,
    /// The image that this is a part of, whose strides mean nothing. It is `dims` if there is no
    /// larger one. Unless the buffer is empty, it lies inside this.
    pub whole: *const Dimension,
    /// The scalars from one component of an element to the next.
    pub component_stride: i64,
    /// The scalars from `host` to the min corner. It is 0 unless the function has kernels that take any layout.
    pub first: i64,
}

/// A piece of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Part {
    /// A `PartKind`.
    pub kind: u64,
    /// A value in the low bits, or the length of `text`.
    pub bits: u64,
    pub text: *const u8,
}

/// A key or a result of a memoised stage, or a part of a descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Bytes {
    pub start: *mut c_void,
    pub length: usize,
}

/// Kernels that are loaded together, on first use. It is writable data.
#[repr(C)]
pub struct Code {
    /// Zero at first, and the runtime's alone.
    pub state: AtomicUsize,
    /// The sum of the `Need`s.
    pub needs: u16,
    /// How many forms it has beyond the `FIRST_FORMS` that all code has.
    pub added_forms: u16,
    /// The code for each `Api`, or null and 0 if that was not built. A zero byte follows each, uncounted.
    pub forms: [Bytes; 0],
}

/// One kernel of a `Code`. It is writable data.
#[repr(C)]
pub struct Kernel {
    /// Zero at first, and the runtime's alone.
    pub state: AtomicUsize,
    pub code: *const Code,
    /// The entry's name in the code, ending in a zero byte.
    pub name: *const c_char,
    /// A byte for each buffer: 1 if the kernel writes it, else 0.
    pub writes: Bytes,
    /// A byte for each value: its size, 1, 2, 4 or 8. A bool is one byte.
    pub sizes: Bytes,
}

/// The size of one launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Shape {
    pub grid: [i64; 3],
    pub threads: [i64; 3],
    pub shared_bytes: i64,
}

/// One side of a box that is copied. The strides are in scalars.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct CopySide {
    pub extent: i64,
    pub to_stride: i64,
    pub from_stride: i64,
}

/// An argument of a call that is offered to the runtime. It is all zeros unless it is a buffer
/// that the offer is about, as every output is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Subject {
    pub scalar_bytes: u16,
    /// The scalars in an element.
    pub components: u16,
    pub rank: u16,
    pub is_written: u16,
}

/// All that compiled code calls. Each function takes the table that it came from.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Runtime {
    /// Aligned to 64 bytes. Null on failure, which the runtime has then reported. Never for 0 bytes.
    pub allocate: unsafe extern "C" fn(*const Runtime, bytes: usize) -> *mut c_void,
    pub release: unsafe extern "C" fn(*const Runtime, memory: *mut c_void, bytes: usize),
    /// Returns once every task that began has ended: 0, or one failed task's code.
    pub parallel_for: unsafe extern "C" fn(*const Runtime, task: Task, closure: *const c_void, min: i64, extent: i64) -> i32,
    pub thread_count: unsafe extern "C" fn(*const Runtime) -> i64,
    /// With a code of 0 it prints the message, which is no failure.
    pub report: unsafe extern "C" fn(*const Runtime, code: i32, parts: *const Part, count: usize),
    /// The runs are the keys and then the results. On a hit it fills the results and returns 1.
    pub recall: unsafe extern "C" fn(*const Runtime, runs: *const Bytes, keys: usize, results: usize) -> i32,
    pub remember: unsafe extern "C" fn(*const Runtime, runs: *const Bytes, keys: usize, results: usize),
    /// It holds nothing yet. Its host memory is aligned to 64 bytes, or null unless `on_host`. `bytes`
    /// may be 0. Null on failure, as for `allocate`. The first launch that uses it takes device memory.
    pub allocate_mirror: unsafe extern "C" fn(*const Runtime, bytes: usize, on_host: i32) -> *mut Mirror,
    /// Queued kernels may still use it. Null does nothing.
    pub release_mirror: unsafe extern "C" fn(*const Runtime, mirror: *mut Mirror),
    /// Returns 0, or a code that the runtime has reported and that the function must return.
    pub use_on_host: unsafe extern "C" fn(*const Runtime, mirror: *const Mirror, writes: i32) -> i32,
    /// Returns as `use_on_host` does. Each value is stored, in its own type, at the start of its 8 bytes.
    pub launch: unsafe extern "C" fn(*const Runtime, kernel: *const Kernel, shape: *const Shape, buffers: *const *const Mirror, values: *const u64) -> i32,
    /// Only a function that is built for the simulator calls this, on entry. It goes on if the result
    /// is `DECLINES`, and otherwise returns that result.
    pub simulate: unsafe extern "C" fn(*const Runtime, code: *const u8, length: u64, arguments: *const *const c_void) -> i32,
    /// Only a function that is built for the profiler calls this, with an `Event`. `place` points into
    /// a text that has a line for the function and one for each stage: a name, a tab and the bytes on
    /// the stack. The result is the thread's slot, where the code stores the line that it is at.
    pub profile: unsafe extern "C" fn(*const Runtime, event: i32, place: *const u8, bytes: usize) -> *const AtomicPtr<u8>,
    /// Replaces the contents of the list that is the function's argument number `argument` with a
    /// copy of these items. `items` may be anything if `bytes` is 0. Returns as `use_on_host` does.
    pub deliver: unsafe extern "C" fn(*const Runtime, argument: usize, items: *const c_void, bytes: usize) -> i32,
    /// Copies a box with at most one side more than `MOST_DIMENSIONS`, which may be empty. No two of
    /// its scalars go to one place, or to one that is read. Returns as `parallel_for` does.
    pub copy: unsafe extern "C" fn(*const Runtime, to: *mut c_void, from: *const c_void, scalar_bytes: usize, sides: *const CopySide, count: usize) -> i32,
    /// Offers the running call, which has `count` arguments and a subject for each. It treats all points
    /// alike along the subjects' first `dimensions`, so the runtime may call the function again with
    /// other names for them. The function goes on if the result is `DECLINES`, and otherwise returns it.
    pub reorient: unsafe extern "C" fn(*const Runtime, arguments: *const *const c_void, subjects: *const Subject, count: usize, dimensions: usize) -> i32,
    /// As `reorient`, but the runtime may call the function on pieces of the outputs, even at once.
    /// `least` is the shortest that a piece should be in each dimension, or 0 where it must be whole.
    pub divide: unsafe extern "C" fn(*const Runtime, arguments: *const *const c_void, subjects: *const Subject, count: usize, dimensions: usize, least: *const i64) -> i32,
}

/// Why a call failed. The numbers are Halide's, where it has one for the same cause.
pub mod error_code {
    /// An input or table does not hold the region that is needed.
    pub const OUT_OF_BOUNDS: i32 = -4;
    /// A coordinate would not fit in `i32`.
    pub const OVERFLOW: i32 = -6;
    pub const OUT_OF_MEMORY: i32 = -11;
    /// An outside function that computes a stage returned an error.
    pub const EXTERNAL: i32 = -1;
    /// A `#[range]`, `#[multiple_of]` or `assert!` does not hold.
    pub const PRECONDITION: i32 = -27;
    /// Rust would panic.
    pub const PANIC: i32 = -100;
}

/// What a `Part` holds.
pub mod part_kind {
    /// UTF-8.
    pub const TEXT: u64 = 0;
    pub const SIGNED: u64 = 1;
    pub const UNSIGNED: u64 = 2;
    pub const F32: u64 = 3;
    pub const F64: u64 = 4;
    pub const BOOL: u64 = 5;
}

/// What the profiler is told.
pub mod event {
    /// A task begins.
    pub const TASK: i32 = 0;
    /// The call begins, and `bytes` is the length of its text.
    pub const BEGIN: i32 = 1;
    pub const END: i32 = 2;
    /// A stage takes `bytes`.
    pub const ALLOCATE: i32 = 3;
    pub const RELEASE: i32 = 4;
}

/// A way to run kernels, by its place among the forms of a `Code`.
pub mod api {
    /// PTX.
    pub const CUDA: usize = 0;
    /// OpenCL C.
    pub const OPEN_CL: usize = 1;
    /// The whole function, encoded.
    pub const SIMULATOR: usize = 2;
}

/// What a device must be able to do to give the CPU's results.
pub mod need {
    pub const F64: usize = 1;
    /// Correctly rounded `f32` division and square root.
    pub const EXACT_DIVISION: usize = 2;
    /// Denormal `f32` values.
    pub const DENORMALS: usize = 4;
    /// 64-bit atomics.
    pub const WIDE_ATOMICS: usize = 8;
}
