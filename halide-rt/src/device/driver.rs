//! All that the runtime asks of CUDA, OpenCL and the simulator.

use super::DeviceInfo;
use crate::Error;
pub use crate::runtime::abi::need::{DENORMALS, EXACT_DIVISION, F64, WIDE_ATOMICS};
use alloc::{boxed::Box, sync::Arc, vec::Vec};
use core::any::Any;
use core::ffi::{CStr, c_void};

/// A `CUdeviceptr`, a `cl_mem`, or whatever else names a block of a device's memory.
pub type Handle = u64;

/// A driver's own record of a module or a kernel, which lets go of it when dropped.
pub type Object = Box<dyn Any + Send + Sync>;

/// How an API's devices are found.
pub struct Finder {
    /// Fails, and says why, if there is no driver.
    pub list: fn() -> Result<Vec<DeviceInfo>, Error>,
    /// Takes the index of a listed device.
    pub open: fn(usize) -> Result<Opened, Error>,
}

pub type Opened = (Arc<dyn Driver>, Limits);

/// One device and one queue, whose work runs in order. Any thread may call any method.
///
/// Exhausted memory is an [`OutOfMemory`](crate::ErrorKind::OutOfMemory), after which the caller
/// may try again. The caller adds the device's name to errors.
pub trait Driver: Send + Sync {
    /// At least one byte, aligned to 16.
    fn allocate(&self, bytes: usize) -> Result<Handle, Error>;

    /// # Safety
    /// It came from [`Self::allocate`], and only work that is already queued may use it.
    unsafe fn free(&self, memory: Handle);

    /// Returns once the host's bytes have been read.
    ///
    /// # Safety
    /// Both sides have so many bytes, and that is at least one.
    unsafe fn upload(&self, to: Handle, from: *const u8, bytes: usize) -> Result<(), Error>;

    /// Returns once the host's bytes have been written.
    ///
    /// # Safety
    /// As for [`Self::upload`].
    unsafe fn download(&self, to: *mut u8, from: Handle, bytes: usize) -> Result<(), Error>;

    /// Loads a module from this API's form of the code, whose [`NEEDS`] the device meets.
    ///
    /// # Safety
    /// The compiler made the code, so a zero byte follows it if it is text.
    unsafe fn load(&self, code: &[u8], needs: usize) -> Result<Object, Error>;

    /// Finds a kernel in a module that outlives it.
    fn function(&self, module: &Object, name: &CStr) -> Result<Function, Error>;

    /// Queues a kernel.
    ///
    /// # Safety
    /// The launch is within the limits, and its arguments are those that the kernel takes.
    unsafe fn launch(&self, function: &Object, launch: &Launch) -> Result<(), Error>;

    fn sync(&self) -> Result<(), Error>;

    fn context_and_queue(&self) -> [*mut c_void; 2] {
        [core::ptr::null_mut(); 2]
    }
}

/// A kernel that is ready to launch.
pub struct Function {
    pub object: Object,
    /// The most threads in a block, given the registers that each needs.
    pub threads: usize,
}

/// One launch, whose grid is within the device's limits.
#[derive(Clone, Copy)]
pub struct Launch<'a> {
    pub grid: [u32; 3],
    /// What the kernel adds to its block's position.
    pub first_block: [i64; 3],
    pub threads: [u32; 3],
    pub shared_bytes: usize,
    pub buffers: &'a [Handle],
    /// Each is at the start of its eight bytes.
    pub values: &'a [u64],
    /// The size of each value.
    #[cfg_attr(not(feature = "opencl"), allow(dead_code))]
    pub sizes: &'a [u8],
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: usize,
    /// The [`NEEDS`] that it meets.
    pub abilities: usize,
}

/// What code may need in order to give the CPU's bits.
pub const NEEDS: [(usize, &str); 4] = [
    (F64, "f64"),
    (
        EXACT_DIVISION,
        "correctly rounded f32 division and square root",
    ),
    (DENORMALS, "denormal f32 values"),
    (WIDE_ATOMICS, "64-bit atomics"),
];
