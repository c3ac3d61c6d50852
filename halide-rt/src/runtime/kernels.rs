//! The entries of the runtime's table that a function with GPU kernels calls.

use super::abi::{Kernel, Runtime, Shape, slice_or_empty};
use super::call::Call;
use crate::device::Mirror;
use crate::{Device, Error, ErrorKind};
use alloc::{boxed::Box, format};
use core::ffi::CStr;
use core::ptr;

// The codes that compiled code passes up. The error itself is kept in the `Call`.
const DEVICE_IS_FULL: i32 = -16;
const DEVICE_FAILED: i32 = -23;

pub(super) unsafe extern "C" fn allocate_mirror(
    runtime: *const Runtime,
    bytes: usize,
    on_host: i32,
) -> *mut Mirror {
    let mut host = ptr::null_mut();
    if on_host != 0 {
        // SAFETY: Compiled code passes the table that it was given.
        host = unsafe { ((*runtime).allocate)(runtime, bytes.max(1)) };
        if host.is_null() {
            return ptr::null_mut();
        }
    }
    // SAFETY: The host's memory is released along with the mirror.
    Box::into_raw(Box::new(unsafe { Mirror::new(host.cast(), bytes, true) }))
}

pub(super) unsafe extern "C" fn release_mirror(runtime: *const Runtime, mirror: *mut Mirror) {
    if !mirror.is_null() {
        // SAFETY: Compiled code passes its table, and a mirror that it allocated.
        unsafe {
            let mirror = Box::from_raw(mirror);
            ((*runtime).release)(runtime, mirror.host().cast(), mirror.bytes().max(1));
        }
    }
}

pub(super) unsafe extern "C" fn use_on_host(
    runtime: *const Runtime,
    mirror: *const Mirror,
    writes: i32,
) -> i32 {
    // SAFETY: Compiled code passes its table, and writes only its outputs and its allocations.
    unsafe { with_device(runtime, |_| (*mirror).use_on_host(writes != 0)) }
}

pub(super) unsafe extern "C" fn launch(
    runtime: *const Runtime,
    kernel: *const Kernel,
    shape: *const Shape,
    buffers: *const *const Mirror,
    values: *const u64,
) -> i32 {
    // SAFETY: Compiled code passes its table, a descriptor, and the arguments that it lists.
    unsafe {
        with_device(runtime, |device| {
            let kernel = &*kernel;
            let mirrors = slice_or_empty(buffers.cast(), kernel.writes.length);
            let values = slice_or_empty(values, kernel.sizes.length);
            let launched = device.launch(kernel, &*shape, mirrors, values);
            launched.map_err(|error| {
                let name = CStr::from_ptr(kernel.name).to_string_lossy();
                error.within(format!("kernel `{name}`"))
            })
        })
    }
}

/// Reports a failure of `body`, and gives its code.
///
/// # Safety
/// `runtime` is the table of a call that is still running.
unsafe fn with_device(
    runtime: *const Runtime,
    body: impl FnOnce(&Device) -> Result<(), Error>,
) -> i32 {
    // SAFETY: The call is still running, by this function's contract.
    let call = unsafe { Call::of(runtime) };
    let missing = || Error::new(ErrorKind::Other, "it has kernels, but was given no device");
    let Err(error) = call.device.ok_or_else(missing).and_then(body) else {
        return 0;
    };
    let is_full = error.kind() == ErrorKind::OutOfMemory;
    call.fail_with(error.within(call.name));
    if is_full {
        DEVICE_IS_FULL
    } else {
        DEVICE_FAILED
    }
}
