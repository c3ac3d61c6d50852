//! The C structures of `halide_ir::Module`'s calling convention.

use super::{Dimension, Mirror};
use crate::{Element, Region, ViewMut};
use alloc::{string::String, string::ToString};
use core::ffi::{c_char, c_void};
use core::marker::PhantomData;
use core::sync::atomic::{AtomicPtr, AtomicUsize};
use core::{array, ptr};

/// A compiled function.
pub type Entry = unsafe extern "C" fn(runtime: *const Runtime, arguments: *const Argument) -> i32;

/// The address of a [`RawBuffer`], a scalar or an array of scalars.
pub type Argument = *const c_void;

/// One iteration of a parallel loop.
pub type Task = unsafe extern "C" fn(*const Runtime, closure: *const c_void, index: i64) -> i32;

#[inline]
pub fn argument<T>(value: &T) -> Argument {
    ptr::from_ref(value).cast()
}

/// All that compiled code calls. Each function takes the table that it came from.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Runtime {
    pub allocate: unsafe extern "C" fn(*const Runtime, bytes: usize) -> *mut c_void,
    pub release: unsafe extern "C" fn(*const Runtime, memory: *mut c_void, bytes: usize),
    pub parallel_for:
        unsafe extern "C" fn(*const Runtime, Task, *const c_void, min: i64, extent: i64) -> i32,
    pub thread_count: unsafe extern "C" fn(*const Runtime) -> i64,
    pub report: unsafe extern "C" fn(*const Runtime, code: i32, *const Part, count: usize),
    pub recall:
        unsafe extern "C" fn(*const Runtime, *const Bytes, keys: usize, results: usize) -> i32,
    pub remember: unsafe extern "C" fn(*const Runtime, *const Bytes, keys: usize, results: usize),
    pub allocate_mirror:
        unsafe extern "C" fn(*const Runtime, bytes: usize, on_host: i32) -> *mut Mirror,
    pub release_mirror: unsafe extern "C" fn(*const Runtime, *mut Mirror),
    pub use_on_host: unsafe extern "C" fn(*const Runtime, *const Mirror, writes: i32) -> i32,
    pub launch: unsafe extern "C" fn(
        *const Runtime,
        *const Kernel,
        *const Shape,
        buffers: *const *const Mirror,
        values: *const u64,
    ) -> i32,
    pub simulate:
        unsafe extern "C" fn(*const Runtime, code: *const u8, length: u64, *const Argument) -> i32,
    pub profile: unsafe extern "C" fn(
        *const Runtime,
        event: i32,
        place: *const u8,
        bytes: usize,
    ) -> *const AtomicPtr<u8>,
}

/// Kernels that are loaded together. A form that was not built is empty.
#[repr(C)]
pub struct Code {
    /// Zero at first, and the runtime's alone.
    pub state: AtomicUsize,
    /// 1 for f64, 2 for exact f32 division and square root, 4 for denormals, 8 for 64-bit atomics.
    pub needs: usize,
    pub ptx: Bytes,
    pub opencl: Bytes,
    pub simulated: Bytes,
}

#[repr(C)]
pub struct Kernel {
    /// Zero at first, and the runtime's alone.
    pub state: AtomicUsize,
    pub code: *const Code,
    pub name: *const c_char,
    /// For each buffer, 1 if the kernel writes it.
    pub writes: Bytes,
    /// The size of each value.
    pub sizes: Bytes,
}

/// The size of one launch.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Shape {
    pub grid: [i64; 3],
    pub threads: [i64; 3],
    pub shared_bytes: i64,
}

/// A buffer argument, which borrows its dimensions.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct RawBuffer<'a> {
    pub host: *mut c_void,
    pub dims: *const Dimension,
    /// Null unless the function has kernels.
    pub mirror: *const Mirror,
    borrow: PhantomData<&'a [Dimension]>,
}

impl<'a> RawBuffer<'a> {
    #[inline]
    pub fn new(host: *mut c_void, dims: &'a [Dimension]) -> Self {
        RawBuffer {
            host,
            dims: dims.as_ptr(),
            mirror: ptr::null(),
            borrow: PhantomData,
        }
    }

    pub(super) fn mirrored(mirror: &'a Mirror, dims: &'a [Dimension]) -> Self {
        RawBuffer {
            mirror,
            ..Self::new(mirror.host().cast(), dims)
        }
    }

    #[inline]
    pub fn output<T: Element, const N: usize>(view: &'a mut ViewMut<T, N>) -> Self {
        Self::new(view.grid.host.cast(), &view.grid.dims)
    }
}

/// A region in place of a buffer, for [`required`](super::required).
pub struct RawRegion<const N: usize>([Dimension; N]);

impl<const N: usize> RawRegion<N> {
    pub fn new(region: Region<N>) -> Self {
        RawRegion(array::from_fn(|dim| Dimension {
            min: region.mins()[dim].into(),
            extent: region.extents()[dim] as i64,
            stride: 0,
        }))
    }

    pub fn buffer(&self) -> RawBuffer<'_> {
        RawBuffer::new(ptr::null_mut(), &self.0)
    }
}

/// A piece of an error's text.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Part {
    pub kind: u64,
    pub bits: u64,
    pub text: *const u8,
}

impl Part {
    /// # Safety
    /// A part of kind 0 points at `bits` bytes.
    pub(super) unsafe fn to_text(self) -> String {
        match self.kind {
            0 => {
                // SAFETY: The caller's promise.
                let text = unsafe { slice_or_empty(self.text, self.bits as usize) };
                String::from_utf8_lossy(text).into_owned()
            }
            1 => (self.bits as i64).to_string(),
            3 => f32::from_bits(self.bits as u32).to_string(),
            4 => f64::from_bits(self.bits).to_string(),
            5 => (self.bits != 0).to_string(),
            _ => self.bits.to_string(),
        }
    }
}

/// A key or a result of a memoised stage, or a part of a descriptor.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Bytes {
    pub start: *mut c_void,
    pub length: usize,
}

impl Bytes {
    /// # Safety
    /// The bytes can be read for `'a`.
    pub(crate) unsafe fn as_slice<'a>(self) -> &'a [u8] {
        // SAFETY: The caller's promise.
        unsafe { slice_or_empty(self.start.cast(), self.length) }
    }
}

/// # Safety
/// As for [`core::slice::from_raw_parts`], but an empty slice may start anywhere.
pub(crate) unsafe fn slice_or_empty<'a, T>(start: *const T, len: usize) -> &'a [T] {
    if len == 0 {
        return &[];
    }
    // SAFETY: The caller's promise.
    unsafe { core::slice::from_raw_parts(start, len) }
}
