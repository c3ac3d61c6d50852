//! CUDA, through the driver's own API.

mod overlap;
mod sys;

use super::driver::{Driver, Finder, Function, Handle, Launch, Limits, Object, Opened};
use super::{Device, DeviceApi, DeviceInfo};
use crate::{Error, ErrorKind};
use std::ffi::{CStr, c_char, c_void};
use std::ptr::{self, null_mut};
use std::sync::atomic::{AtomicBool, Ordering::Acquire, Ordering::Release};
use std::sync::{Arc, OnceLock};
use sys::*;

pub const FINDER: Finder = Finder { list, open };

/// CUDA 11.0, in the form that `cuDriverGetVersion` gives.
const OLDEST_DRIVER: i32 = 11000;
/// A kernel has to ask for more than this.
const USUAL_SHARED_BYTES: usize = 48 << 10;
/// `CU_STREAM_PER_THREAD`.
const STREAM_PER_THREAD: usize = 2;
/// The first major compute capability whose launches can [`overlap`]: Hopper's.
const OVERLAPS_SINCE: u32 = 9;

/// Calls the driver. The caller's `unsafe` block vouches for the arguments.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {
        check(stringify!($function), (driver().$function)($($argument),*))
    };
}

/// Calls a function whose first parameter receives its answer.
macro_rules! ask {
    ($function:ident($($argument:expr),*)) => {{
        let mut answer = Default::default();
        call!($function(&mut answer $(, $argument)*)).map(|()| answer)
    }};
}

struct Cuda {
    context: Context,
    stream: CUstream,
    shared_bytes: usize,
    /// If the device can overlap launches.
    launcher: Option<Launcher>,
}

#[derive(Clone, Copy)]
struct Context {
    raw: CUcontext,
    /// The runtime has retained it for good, so a thread may be left with it.
    is_permanent: bool,
}

struct Module {
    context: Context,
    raw: CUmodule,
    /// The names of the kernels that wait for their predecessors themselves.
    overlapping: Vec<String>,
}

struct Kernel {
    raw: CUfunction,
    overlaps: bool,
    has_all_shared_memory: AtomicBool,
}

macro_rules! thread_safe {
    ($($handles:ty),*) => {$(
        // SAFETY: Any thread may use the driver's handles, also at the same time.
        unsafe impl Send for $handles {}
        // SAFETY: As for `Send`.
        unsafe impl Sync for $handles {}
    )*};
}

thread_safe!(Cuda, Module, Kernel);

impl Device {
    /// A device that works in the caller's `CUcontext`, and queues all its work on a `CUstream` of
    /// that context. A null stream is the default one. Each call makes a device with a pool of its
    /// own, so keep it for as long as the stream is in use.
    ///
    /// # Errors
    /// If there is no driver, the context is null, or the stream is another context's or
    /// `CU_STREAM_PER_THREAD`, which would not order the work of several threads.
    ///
    /// # Safety
    /// Both must last until the device, its clones and every buffer used on it have been dropped.
    pub unsafe fn from_cuda(context: *mut c_void, stream: *mut c_void) -> Result<Device, Error> {
        start()?;
        let refuse = |message| Err(Error::new(ErrorKind::Precondition, message));
        if context.is_null() {
            return refuse("the CUDA context is null");
        }
        if stream.addr() == STREAM_PER_THREAD {
            return refuse("a device needs one CUDA stream, and not one for each thread");
        }
        let (raw, is_permanent) = (context, false);
        let (context, mut owner) = (Context { raw, is_permanent }, null_mut());
        // SAFETY: The context and the stream are live, by this function's contract.
        let index = context.enter(|| unsafe {
            call!(cuStreamGetCtx(stream, &mut owner))?;
            ask!(cuCtxGetDevice())
        })?;
        if owner != raw {
            return refuse("the CUDA stream belongs to another context");
        }
        Ok(Device::registered(
            describe(index)?,
            Cuda::on(index, context, stream)?,
        ))
    }
}

/// Loads the driver. Nothing else may be called unless this has succeeded.
fn start() -> Result<(), Error> {
    static STARTED: OnceLock<Result<(), Error>> = OnceLock::new();
    let absent = |message| Error::new(ErrorKind::Unsupported, message);
    let started = STARTED.get_or_init(|| {
        load().map_err(absent)?;
        let mut version = 0;
        // SAFETY: These two may be called before any other function.
        unsafe {
            let status = (driver().cuInit)(0);
            if status != CUDA_SUCCESS {
                return Err(absent(format!(
                    "the CUDA driver does not start: {}",
                    explain(status)
                )));
            }
            call!(cuDriverGetVersion(&mut version))?;
        }
        if version < OLDEST_DRIVER {
            let major = version / 1000;
            return Err(absent(format!(
                "the driver is for CUDA {major}, and 11 is needed"
            )));
        }
        Ok(())
    });
    started.clone()
}

fn list() -> Result<Vec<DeviceInfo>, Error> {
    start()?;
    // SAFETY: It only asks a question.
    let count = unsafe { ask!(cuDeviceGetCount()) }?;
    (0..count).map(describe).collect()
}

/// A `CUdevice` is its ordinal.
fn describe(device: CUdevice) -> Result<DeviceInfo, Error> {
    let mut name = [0u8; 256];
    // SAFETY: The name has room for as many bytes as are asked for.
    let memory: usize = unsafe {
        call!(cuDeviceGetName(name.as_mut_ptr().cast(), 255, device))?;
        ask!(cuDeviceTotalMem_v2(device))?
    };
    Ok(DeviceInfo {
        api: DeviceApi::Cuda,
        index: device as usize,
        name: text(&name),
        memory: memory as u64,
    })
}

/// Takes the primary context, which CUDA's runtime API and most libraries use too.
fn open(index: usize) -> Result<Opened, Error> {
    let device = index as CUdevice;
    // SAFETY: The device is listed.
    let raw = unsafe { ask!(cuDevicePrimaryCtxRetain(device)) }?;
    let is_permanent = true;
    let context = Context { raw, is_permanent };
    // SAFETY: The context is current. With no flags, it keeps in order with the default stream.
    let stream = context.enter(|| unsafe { ask!(cuStreamCreate(0)) })?;
    Cuda::on(device, context, stream)
}

impl Cuda {
    fn on(device: CUdevice, context: Context, stream: CUstream) -> Result<Opened, Error> {
        // SAFETY: It only asks a question.
        let get = |key| unsafe { ask!(cuDeviceGetAttribute(key, device)) }.map(|n: i32| n as u32);
        let shared_bytes = get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)? as usize;
        let limits = Limits {
            grid: [
                get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X)?,
                get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y)?,
                get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z)?,
            ],
            block: [
                get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X)?,
                get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y)?,
                get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z)?,
            ],
            shared_bytes: shared_bytes.max(USUAL_SHARED_BYTES),
            abilities: usize::MAX,
        };
        let can_overlap = get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)? >= OVERLAPS_SINCE;
        let cuda = Cuda {
            launcher: driver().cuLaunchKernelEx.filter(|_| can_overlap),
            context,
            stream,
            shared_bytes,
        };
        Ok((Arc::new(cuda), limits))
    }
}

impl Driver for Cuda {
    fn allocate(&self, bytes: usize) -> Result<Handle, Error> {
        // SAFETY: The size is not zero.
        self.context.enter(|| unsafe { ask!(cuMemAlloc_v2(bytes)) })
    }

    unsafe fn free(&self, memory: Handle) {
        // SAFETY: It came from `allocate`, and the queued work that may use it ends first.
        _ = self.context.enter(|| unsafe {
            (driver().cuStreamSynchronize)(self.stream);
            call!(cuMemFree_v2(memory))
        });
    }

    unsafe fn upload(&self, to: Handle, from: *const u8, bytes: usize) -> Result<(), Error> {
        // SAFETY: Both sides have so many bytes. The driver may read pinned memory after the call has
        // returned, so this waits for the copy.
        self.context.enter(|| unsafe {
            call!(cuMemcpyHtoDAsync_v2(to, from.cast(), bytes, self.stream))?;
            call!(cuStreamSynchronize(self.stream))
        })
    }

    unsafe fn download(&self, to: *mut u8, from: Handle, bytes: usize) -> Result<(), Error> {
        // SAFETY: Both sides have so many bytes, and this waits for the copy.
        self.context.enter(|| unsafe {
            call!(cuMemcpyDtoHAsync_v2(to.cast(), from, bytes, self.stream))?;
            call!(cuStreamSynchronize(self.stream))
        })
    }

    unsafe fn load(&self, code: &[u8], _: usize) -> Result<Object, Error> {
        let ptx = self.launcher.and_then(|_| str::from_utf8(code).ok());
        let (rewritten, overlapping) = ptx.and_then(overlap::rewrite).unzip();
        let rewritten = rewritten.map(|text| text + "\0");
        let code = rewritten.as_ref().map_or(code, String::as_bytes);
        let mut log = [0u8; 2048];
        let mut options = [CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
        let room = ptr::without_provenance_mut(log.len() - 1);
        let mut values = [log.as_mut_ptr().cast(), room];
        let (code, options, values) = (code.as_ptr(), options.as_mut_ptr(), values.as_mut_ptr());
        // SAFETY: The code ends in a zero, and each of the two options has its value.
        let load = || unsafe { ask!(cuModuleLoadDataEx(code.cast(), 2, options, values)) };
        match self.context.enter(load) {
            Ok(raw) => Ok(Box::new(Module {
                context: self.context,
                raw,
                overlapping: overlapping.unwrap_or_default(),
            })),
            Err(error) => {
                let message = format!("{error} {}", text(&log));
                Err(Error::new(error.kind(), message.trim_end()))
            }
        }
    }

    fn function(&self, module: &Object, name: &CStr) -> Result<Function, Error> {
        let module: &Module = module.downcast_ref().expect("`load` made it");
        // SAFETY: The module is loaded.
        self.context.enter(|| unsafe {
            let raw = ask!(cuModuleGetFunction(module.raw, name.as_ptr()))?;
            let most = CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK;
            let threads: i32 = ask!(cuFuncGetAttribute(most, raw))?;
            let kernel = Kernel {
                raw,
                overlaps: module
                    .overlapping
                    .iter()
                    .any(|known| known.as_bytes() == name.to_bytes()),
                has_all_shared_memory: AtomicBool::new(false),
            };
            Ok(Function {
                object: Box::new(kernel),
                threads: threads as usize,
            })
        })
    }

    unsafe fn launch(&self, function: &Object, launch: &Launch) -> Result<(), Error> {
        fn addresses<T>(values: &[T]) -> impl Iterator<Item = *mut c_void> {
            values
                .iter()
                .map(|value| ptr::from_ref(value).cast_mut().cast())
        }

        let kernel: &Kernel = function.downcast_ref().expect("`function` made it");
        let arguments = addresses(launch.buffers).chain(addresses(launch.values));
        let mut arguments: Vec<_> = arguments.chain(addresses(&launch.first_block)).collect();
        let (grid, threads, shared_bytes) = (launch.grid, launch.threads, launch.shared_bytes);
        // SAFETY: The caller's promise. The driver copies the arguments, and does not change them.
        self.context.enter(|| unsafe {
            if shared_bytes > USUAL_SHARED_BYTES && !kernel.has_all_shared_memory.load(Acquire) {
                let most = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
                call!(cuFuncSetAttribute(
                    kernel.raw,
                    most,
                    self.shared_bytes as i32
                ))?;
                kernel.has_all_shared_memory.store(true, Release);
            }
            if let (true, Some(launcher)) = (kernel.overlaps, self.launcher) {
                let configuration = overlap::Configuration::overlapping(launch, self.stream);
                let status = launcher(
                    &configuration,
                    kernel.raw,
                    arguments.as_mut_ptr(),
                    null_mut(),
                );
                return check("cuLaunchKernelEx", status);
            }
            call!(cuLaunchKernel(
                kernel.raw,
                grid[0],
                grid[1],
                grid[2],
                threads[0],
                threads[1],
                threads[2],
                shared_bytes as u32,
                self.stream,
                arguments.as_mut_ptr(),
                null_mut()
            ))
        })
    }

    fn sync(&self) -> Result<(), Error> {
        // SAFETY: The stream lasts as long as the device.
        let wait = || unsafe { call!(cuStreamSynchronize(self.stream)) };
        self.context.enter(wait)
    }

    fn context_and_queue(&self) -> [*mut c_void; 2] {
        [self.context.raw, self.stream]
    }
}

impl Context {
    /// Runs `body` with this context current. A thread that has another one gets it back.
    fn enter<T>(self, body: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        // SAFETY: The context lasts as long as its devices, and each push has its pop.
        unsafe {
            let current: CUcontext = ask!(cuCtxGetCurrent())?;
            if current == self.raw {
                return body();
            }
            if current.is_null() && self.is_permanent {
                call!(cuCtxSetCurrent(self.raw))?;
                return body();
            }
            call!(cuCtxPushCurrent_v2(self.raw))?;
            let result = body();
            (driver().cuCtxPopCurrent_v2)(&mut null_mut());
            result
        }
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: No device is left to launch its kernels, and those that are queued end first.
        _ = self.context.enter(|| unsafe {
            (driver().cuCtxSynchronize)();
            call!(cuModuleUnload(self.raw))
        });
    }
}

#[inline]
fn check(function: &str, status: CUresult) -> Result<(), Error> {
    match status {
        CUDA_SUCCESS => Ok(()),
        _ => Err(failure(function, status)),
    }
}

#[cold]
fn failure(function: &str, status: CUresult) -> Error {
    let kind = match status {
        CUDA_ERROR_OUT_OF_MEMORY => ErrorKind::OutOfMemory,
        _ => ErrorKind::Device,
    };
    Error::new(kind, format!("{function} gave {}", explain(status)))
}

/// An error's name and its meaning, in the driver's words.
fn explain(status: CUresult) -> String {
    let [name, meaning] = [driver().cuGetErrorName, driver().cuGetErrorString].map(|get| {
        let mut text: *const c_char = ptr::null();
        // SAFETY: The driver gives null or a text of its own.
        unsafe {
            get(status, &mut text);
            (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy())
        }
    });
    match name.zip(meaning) {
        Some((name, meaning)) => format!("{name} ({meaning})"),
        None => format!("error {status}"),
    }
}

fn text(bytes: &[u8]) -> String {
    let text = CStr::from_bytes_until_nul(bytes).unwrap_or_default();
    text.to_string_lossy().into_owned()
}
