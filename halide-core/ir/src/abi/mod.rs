//! How compiled code is called, and how it calls the runtime. This is the one definition.
//!
//! The code generator reads it directly. The Rust form, `halide-rt/src/runtime/abi/layout.rs`, and
//! the C form, `build-support/c/src/abi.h`, are written from it by
//! `UPDATE_EXPECT=1 cargo test -p halide-core --test abi`, and that test fails while they are stale.
//!
//! Every function is `extern "C" fn(runtime: *const Runtime, arguments: *const *const c_void) ->
//! i32`, and returns 0 or an [`ErrorCode`]. `runtime` is a table of the [`Service`]s, and there is
//! one argument for each [`Parameter`](crate::Parameter). A task is `extern "C" fn(runtime: *const
//! Runtime, closure: *const c_void, index: i64) -> i32`.
//!
//! A `Mirror` is a buffer's memory on the host and on devices. It starts with the host's address,
//! which never changes, and the rest is the runtime's own. Only a function with kernels uses one.
//! Index 0 of each of its buffers starts the device's memory, aligned to 16 bytes. They have no negative
//! stride, and no gaps within a row, unless its kernels [take any layout](crate::Pipeline::kernels_take_any_layout).
//! An output with no gaps that is not also read holds nothing until its first use, so the function
//! must write all of it, and must not use it before the entry checks have passed.
//!
//! On the device, a kernel takes a global pointer to index 0 of each buffer, then the values, then
//! three `int64_t`s that it adds to its block's position. In OpenCL C a `__local uint4 *` to the
//! shared memory always follows; in PTX that is the dynamic shared memory.
//!
//! Prebuilt archives hold code that follows this convention, so it only grows. A service, a number or
//! a field of [`Buffer`] may be added at the end, and nothing may move or change its meaning. To add a
//! kind of device, add an [`Api`]: each [`Code`] says how many forms it has, so older code is still
//! read correctly.

mod describe;

pub use describe::{Item, Member};

use crate::Scalar;
use describe::{item, numbers, services, structures};

structures! {
    /// One dimension of a buffer.
    struct Dimension {
        min: i64,
        extent: i64,
        /// In scalars.
        stride: i64,
    }

    /// A buffer argument.
    struct Buffer {
        /// Index 0, which is the element at the min corner unless `first` says otherwise.
        host: *mut c_void,
        dims: *const Dimension,
        /// Null unless the function has kernels.
        mirror: *const Mirror,
        /// The image that this is a part of, whose strides mean nothing. It is `dims` if there is no
        /// larger one. Unless the buffer is empty, it lies inside this.
        whole: *const Dimension,
        /// The scalars from one component of an element to the next.
        component_stride: i64,
        /// The scalars from `host` to the min corner. It is 0 unless the function has kernels that take any layout.
        first: i64,
    }

    /// A piece of a message.
    struct Part {
        /// A `PartKind`.
        kind: u64,
        /// A value in the low bits, or the length of `text`.
        bits: u64,
        text: *const u8,
    }

    /// A key or a result of a memoised stage, or a part of a descriptor.
    struct Bytes {
        start: *mut c_void,
        length: usize,
    }

    /// Kernels that are loaded together, on first use. It is writable data.
    struct Code {
        /// Zero at first, and the runtime's alone.
        state: AtomicUsize,
        /// The sum of the `Need`s.
        needs: u16,
        /// How many forms it has beyond the `FIRST_FORMS` that all code has.
        added_forms: u16,
        /// The code for each `Api`, or null and 0 if that was not built. A zero byte follows each, uncounted.
        forms: [Bytes],
    }

    /// One kernel of a `Code`. It is writable data.
    struct Kernel {
        /// Zero at first, and the runtime's alone.
        state: AtomicUsize,
        code: *const Code,
        /// The entry's name in the code, ending in a zero byte.
        name: *const c_char,
        /// A byte for each buffer: 1 if the kernel writes it, else 0.
        writes: Bytes,
        /// A byte for each value: its size, 1, 2, 4 or 8. A bool is one byte.
        sizes: Bytes,
    }

    /// The size of one launch.
    struct Shape {
        grid: [i64; 3],
        threads: [i64; 3],
        shared_bytes: i64,
    }

    /// One side of a box that is copied. The strides are in scalars.
    struct CopySide {
        extent: i64,
        to_stride: i64,
        from_stride: i64,
    }

    /// An argument of a call that is offered to the runtime. It is all zeros unless it is a buffer
    /// that the offer is about, as every output is.
    struct Subject {
        scalar_bytes: u16,
        /// The scalars in an element.
        components: u16,
        rank: u16,
        is_written: u16,
    }
}

services! {
    /// Aligned to 64 bytes. Null on failure, which the runtime has then reported. Never for 0 bytes.
    Allocate(bytes: usize) -> *mut c_void;
    Release(memory: *mut c_void, bytes: usize);
    /// Returns once every task that began has ended: 0, or one failed task's code.
    ParallelFor(task: Task, closure: *const c_void, min: i64, extent: i64) -> i32;
    ThreadCount() -> i64;
    /// With a code of 0 it prints the message, which is no failure.
    Report(code: i32, parts: *const Part, count: usize);
    /// The runs are the keys and then the results. On a hit it fills the results and returns 1.
    Recall(runs: *const Bytes, keys: usize, results: usize) -> i32;
    Remember(runs: *const Bytes, keys: usize, results: usize);
    /// It holds nothing yet. Its host memory is aligned to 64 bytes, or null unless `on_host`. `bytes`
    /// may be 0. Null on failure, as for `allocate`. The first launch that uses it takes device memory.
    AllocateMirror(bytes: usize, on_host: i32) -> *mut Mirror;
    /// Queued kernels may still use it. Null does nothing.
    ReleaseMirror(mirror: *mut Mirror);
    /// Returns 0, or a code that the runtime has reported and that the function must return.
    UseOnHost(mirror: *const Mirror, writes: i32) -> i32;
    /// Returns as `use_on_host` does. Each value is stored, in its own type, at the start of its 8 bytes.
    Launch(kernel: *const Kernel, shape: *const Shape, buffers: *const *const Mirror, values: *const u64) -> i32;
    /// Only a function that is built for the simulator calls this, on entry. It goes on if the result
    /// is `DECLINES`, and otherwise returns that result.
    Simulate(code: *const u8, length: u64, arguments: *const *const c_void) -> i32;
    /// Only a function that is built for the profiler calls this, with an `Event`. `place` points into
    /// a text that has a line for the function and one for each stage: a name, a tab and the bytes on
    /// the stack. The result is the thread's slot, where the code stores the line that it is at.
    Profile(event: i32, place: *const u8, bytes: usize) -> *const AtomicPtr<u8>;
    /// Replaces the contents of the list that is the function's argument number `argument` with a
    /// copy of these items. `items` may be anything if `bytes` is 0. Returns as `use_on_host` does.
    Deliver(argument: usize, items: *const c_void, bytes: usize) -> i32;
    /// Copies a box with at most one side more than `MOST_DIMENSIONS`, which may be empty. No two of
    /// its scalars go to one place, or to one that is read. Returns as `parallel_for` does.
    Copy(to: *mut c_void, from: *const c_void, scalar_bytes: usize, sides: *const CopySide, count: usize) -> i32;
    /// Offers the running call, which has `count` arguments and a subject for each. It treats all points
    /// alike along the subjects' first `dimensions`, so the runtime may call the function again with
    /// other names for them. The function goes on if the result is `DECLINES`, and otherwise returns it.
    Reorient(arguments: *const *const c_void, subjects: *const Subject, count: usize, dimensions: usize) -> i32;
    /// As `reorient`, but the runtime may call the function on pieces of the outputs, even at once.
    /// `least` is the shortest that a piece should be in each dimension, or 0 where it must be whole.
    Divide(arguments: *const *const c_void, subjects: *const Subject, count: usize, dimensions: usize, least: *const i64) -> i32;
}

numbers! {
    /// Why a call failed. The numbers are Halide's, where it has one for the same cause.
    enum ErrorCode: i32 {
        /// An input or table does not hold the region that is needed.
        OutOfBounds = -4,
        /// A coordinate would not fit in `i32`.
        Overflow = -6,
        OutOfMemory = -11,
        /// An outside function that computes a stage returned an error.
        External = -1,
        /// A `#[range]`, `#[multiple_of]` or `assert!` does not hold.
        Precondition = -27,
        /// Rust would panic.
        Panic = -100,
    }

    /// What a `Part` holds.
    enum PartKind: u64 {
        /// UTF-8.
        Text = 0,
        Signed = 1,
        Unsigned = 2,
        F32 = 3,
        F64 = 4,
        Bool = 5,
    }

    /// What the profiler is told.
    enum Event: i32 {
        /// A task begins.
        Task = 0,
        /// The call begins, and `bytes` is the length of its text.
        Begin = 1,
        End = 2,
        /// A stage takes `bytes`.
        Allocate = 3,
        Release = 4,
    }

    /// A way to run kernels, by its place among the forms of a `Code`.
    enum Api: usize {
        /// PTX.
        Cuda = 0,
        /// OpenCL C.
        OpenCl = 1,
        /// The whole function, encoded.
        Simulator = 2,
    }

    /// What a device must be able to do to give the CPU's results.
    enum Need: usize {
        F64 = 1,
        /// Correctly rounded `f32` division and square root.
        ExactDivision = 2,
        /// Denormal `f32` values.
        Denormals = 4,
        /// 64-bit atomics.
        WideAtomics = 8,
    }
}

/// How many forms even the oldest [`Code`] has.
pub const FIRST_FORMS: usize = 3;
/// The [`Code::added_forms`] of what is compiled now.
pub const ADDED_FORMS: usize = Api::ALL.len() - FIRST_FORMS;
/// What a service that could take a call over returns, to leave it to the machine code.
pub const DECLINES: i32 = 1;
/// The most dimensions of a buffer.
pub const MOST_DIMENSIONS: usize = halide_manifest::limits::DIMENSIONS;
/// The most arguments of a call that is offered to [`Service::Reorient`] or [`Service::Divide`].
pub const MOST_OFFERED_ARGUMENTS: usize = 64;

impl PartKind {
    pub fn of(scalar: Scalar) -> PartKind {
        match scalar {
            Scalar::F32 => PartKind::F32,
            Scalar::F64 => PartKind::F64,
            Scalar::Bool => PartKind::Bool,
            _ if scalar.is_signed() => PartKind::Signed,
            _ => PartKind::Unsigned,
        }
    }
}
