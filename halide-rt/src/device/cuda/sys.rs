//! The part of CUDA's driver API that the runtime uses, under the names that `cuda.h` gives it.
//!
//! It does not come from cudarc, whose features fix one way of linking and one CUDA version for a
//! whole build. Any choice of ours would clash with some other crate's, such as candle's.
#![allow(non_snake_case)]

use super::overlap::Configuration;
use libloading::Library;
use std::ffi::{c_char, c_int, c_uint, c_void};
use std::sync::OnceLock;

pub type CUresult = c_int;
pub type CUdevice = c_int;
pub type CUdeviceptr = u64;
pub type CUcontext = *mut c_void;
pub type CUstream = *mut c_void;
pub type CUmodule = *mut c_void;
pub type CUfunction = *mut c_void;

pub const CUDA_SUCCESS: CUresult = 0;
pub const CUDA_ERROR_OUT_OF_MEMORY: CUresult = 2;

pub const CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X: c_int = 2;
pub const CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y: c_int = 3;
pub const CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z: c_int = 4;
pub const CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X: c_int = 5;
pub const CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y: c_int = 6;
pub const CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z: c_int = 7;
pub const CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: c_int = 75;
pub const CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: c_int = 97;

pub const CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: c_int = 0;
pub const CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: c_int = 8;

pub const CU_JIT_ERROR_LOG_BUFFER: c_int = 5;
pub const CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES: c_int = 6;

/// The name under which NVIDIA's driver installs its library.
const FILE: &str = if cfg!(windows) {
    "nvcuda.dll"
} else {
    "libcuda.so.1"
};

/// The type of `cuLaunchKernelEx`.
pub type Launcher = unsafe extern "system" fn(
    &Configuration,
    CUfunction,
    arguments: *mut *mut c_void,
    extra: *mut *mut c_void,
) -> CUresult;

macro_rules! functions {
    ($($name:ident($($parameter:ident: $ty:ty),*);)*) => {
        pub struct Functions {
            $(pub $name: unsafe extern "system" fn($($parameter: $ty),*) -> CUresult,)*
            /// Drivers have it from CUDA 11.8.
            pub cuLaunchKernelEx: Option<Launcher>,
            /// Keeps the functions loaded.
            _library: Library,
        }

        /// # Safety
        /// The library is CUDA's driver.
        unsafe fn look_up(library: Library) -> Result<Functions, String> {
            let lacks = |name| format!("the CUDA driver is too old: it has no {name}");
            // SAFETY: Each function has the type that `cuda.h` declares.
            unsafe {
                Ok(Functions {
                    $($name: *library.get(stringify!($name)).map_err(|_| lacks(stringify!($name)))?,)*
                    cuLaunchKernelEx: library.get("cuLaunchKernelEx").ok().map(|found| *found),
                    _library: library,
                })
            }
        }
    };
}

functions! {
    cuInit(flags: c_uint);
    cuDriverGetVersion(version: *mut c_int);
    cuGetErrorName(error: CUresult, name: *mut *const c_char);
    cuGetErrorString(error: CUresult, meaning: *mut *const c_char);

    cuDeviceGetCount(count: *mut c_int);
    cuDeviceGetName(name: *mut c_char, room: c_int, device: CUdevice);
    cuDeviceGetAttribute(value: *mut c_int, attribute: c_int, device: CUdevice);
    cuDeviceTotalMem_v2(bytes: *mut usize, device: CUdevice);
    cuDevicePrimaryCtxRetain(context: *mut CUcontext, device: CUdevice);

    cuCtxGetCurrent(context: *mut CUcontext);
    cuCtxSetCurrent(context: CUcontext);
    cuCtxPushCurrent_v2(context: CUcontext);
    cuCtxPopCurrent_v2(context: *mut CUcontext);
    cuCtxGetDevice(device: *mut CUdevice);
    cuCtxSynchronize();

    cuStreamCreate(stream: *mut CUstream, flags: c_uint);
    cuStreamGetCtx(stream: CUstream, context: *mut CUcontext);
    cuStreamSynchronize(stream: CUstream);

    cuMemAlloc_v2(memory: *mut CUdeviceptr, bytes: usize);
    cuMemFree_v2(memory: CUdeviceptr);
    cuMemcpyHtoDAsync_v2(to: CUdeviceptr, from: *const c_void, bytes: usize, stream: CUstream);
    cuMemcpyDtoHAsync_v2(to: *mut c_void, from: CUdeviceptr, bytes: usize, stream: CUstream);

    cuModuleLoadDataEx(
        module: *mut CUmodule, code: *const c_void,
        count: c_uint, options: *mut c_int, values: *mut *mut c_void
    );
    cuModuleUnload(module: CUmodule);
    cuModuleGetFunction(function: *mut CUfunction, module: CUmodule, name: *const c_char);
    cuFuncGetAttribute(value: *mut c_int, attribute: c_int, function: CUfunction);
    cuFuncSetAttribute(function: CUfunction, attribute: c_int, value: c_int);
    cuLaunchKernel(
        function: CUfunction,
        blocks_x: c_uint, blocks_y: c_uint, blocks_z: c_uint,
        threads_x: c_uint, threads_y: c_uint, threads_z: c_uint,
        shared_bytes: c_uint, stream: CUstream, arguments: *mut *mut c_void, extra: *mut *mut c_void
    );
}

static FUNCTIONS: OnceLock<Functions> = OnceLock::new();

/// Opens the driver's library, for good.
pub fn load() -> Result<(), String> {
    // SAFETY: A library of this name is the driver, which any program may load.
    let functions = unsafe {
        let library = Library::new(FILE).map_err(|_| "the CUDA driver is not installed")?;
        look_up(library)?
    };
    FUNCTIONS.get_or_init(|| functions);
    Ok(())
}

/// # Panics
/// Unless [`load`] has succeeded.
#[inline]
pub fn driver() -> &'static Functions {
    FUNCTIONS.get().expect("the driver is loaded first")
}
