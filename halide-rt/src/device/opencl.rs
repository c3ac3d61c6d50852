//! OpenCL 1.2.

use super::driver::{DENORMALS, EXACT_DIVISION, F64, WIDE_ATOMICS};
use super::driver::{Driver, Finder, Function, Handle, Launch, Limits, Object, Opened};
use super::{Device, DeviceApi, DeviceInfo};
use crate::runtime::sync::{Mutex, lock};
use crate::{Error, ErrorKind};
use opencl3::command_queue::{CommandQueue, enqueue_read_buffer, enqueue_write_buffer};
use opencl3::context::Context;
use opencl3::device::{self, Device as ClDevice};
use opencl3::error_codes::{self as codes, ClError};
use opencl3::event::Event;
use opencl3::kernel::{Kernel, set_kernel_arg};
use opencl3::memory::{CL_MEM_READ_WRITE, create_buffer, release_mem_object};
use opencl3::platform::{Platform, get_platforms};
use opencl3::program::Program;
use opencl3::types::{CL_BLOCKING, cl_mem};
use std::ffi::{CStr, c_int, c_void};
use std::ptr::{self, null, null_mut};
use std::sync::{Arc, OnceLock};

pub const FINDER: Finder = Finder { list, open };

/// OpenCL states no limit, but drivers have CUDA's, or count an axis's threads in 32 bits.
const GRID: [u32; 3] = [1 << 21, 65535, 65535];

struct OpenCl {
    /// Every call holds the lock, because not every driver is safe for threads.
    queue: Mutex<CommandQueue>,
    context: Context,
    device: ClDevice,
    largest_block: u64,
    takes_exact_division: bool,
}

/// Every platform's devices, with the GPUs first. Some drivers crash if two threads start them.
fn devices() -> Result<&'static [ClDevice], Error> {
    static DEVICES: OnceLock<Result<Vec<ClDevice>, Error>> = OnceLock::new();
    let devices = DEVICES.get_or_init(|| {
        let platforms =
            preloaded_platform().map_or_else(get_platforms, |platform| Ok(vec![platform]));
        let platforms = platforms.map_err(|error| {
            let message = format!("no OpenCL driver is installed ({error})");
            Error::new(ErrorKind::Unsupported, message)
        })?;
        let lists = platforms.iter();
        let lists = lists.flat_map(|platform| platform.get_devices(device::CL_DEVICE_TYPE_ALL));
        let mut devices: Vec<_> = lists.flatten().map(ClDevice::new).collect();
        devices
            .sort_by_key(|listed| listed.dev_type().unwrap_or(0) & device::CL_DEVICE_TYPE_GPU == 0);
        Ok(devices)
    });
    devices.as_deref().map_err(Error::clone)
}

/// The platform of a tool that preloads a driver of its own, as Oclgrind does. Looking only in the
/// library that is loaded by name would pass it by, and leave the kernels silently unchecked.
fn preloaded_platform() -> Option<Platform> {
    #[cfg(target_os = "linux")]
    if std::env::var_os("LD_PRELOAD").is_some() {
        type Get = unsafe extern "C" fn(u32, *mut *mut c_void, *mut u32) -> i32;
        unsafe extern "C" {
            fn dlsym(library: *mut c_void, name: *const std::ffi::c_char) -> Option<Get>;
        }
        let (mut platform, mut count) = (null_mut(), 0);
        // SAFETY: That is the function's type, and there is room for one platform.
        let status = unsafe {
            dlsym(null_mut(), c"clGetPlatformIDs".as_ptr())?(1, &mut platform, &mut count)
        };
        return (status == 0 && count == 1).then(|| Platform::new(platform));
    }
    None
}

fn list() -> Result<Vec<DeviceInfo>, Error> {
    let describe = |(index, device): (usize, &ClDevice)| {
        Ok(DeviceInfo {
            api: DeviceApi::OpenCl,
            index,
            name: device.name()?,
            memory: device.global_mem_size()?,
        })
    };
    let listed: Result<_, ClError> = devices()?.iter().enumerate().map(describe).collect();
    listed.map_err(failure("clGetDeviceInfo"))
}

fn open(index: usize) -> Result<Opened, Error> {
    let device = devices()?[index];
    if device.endian_little().ok() != Some(cfg!(target_endian = "little")) {
        let message = "its byte order is not the host's";
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    let asking = failure("clGetDeviceInfo");
    let limits = limits(&device).map_err(&asking)?;
    let context = Context::from_device(&device).map_err(failure("clCreateContext"))?;
    #[allow(deprecated, reason = "its successor needs OpenCL 2.0")]
    let queue = CommandQueue::create_default(&context, 0);
    let floats = device.single_fp_config().map_err(&asking)?;
    let driver = OpenCl {
        queue: Mutex::new(queue.map_err(failure("clCreateCommandQueue"))?),
        context,
        device,
        largest_block: device.max_mem_alloc_size().map_err(&asking)?,
        takes_exact_division: floats & device::CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT != 0,
    };
    Ok((Arc::new(driver), limits))
}

fn limits(device: &ClDevice) -> Result<Limits, ClError> {
    let (floats, extensions) = (device.single_fp_config()?, device.extensions()?);
    let has = |name| {
        extensions
            .split_whitespace()
            .any(|extension| extension == name)
    };
    // Oclgrind computes with the host's own operations, but does not say so.
    let divides_exactly =
        floats & device::CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT != 0 || device.vendor()? == "Oclgrind";
    let abilities = [
        (F64, device.double_fp_config().unwrap_or(0) != 0),
        (EXACT_DIVISION, divides_exactly),
        (DENORMALS, floats & device::CL_FP_DENORM != 0),
        (WIDE_ATOMICS, has("cl_khr_int64_base_atomics")),
    ];
    let abilities = abilities.iter().filter(|(_, is_met)| *is_met);
    let block = device.max_work_item_sizes()?;
    Ok(Limits {
        grid: GRID,
        block: [0, 1, 2].map(|axis| block.get(axis).map_or(1, |&most| most as u32)),
        shared_bytes: device.local_mem_size()? as usize,
        abilities: abilities.map(|(bit, _)| bit).sum(),
    })
}

impl Driver for OpenCl {
    fn allocate(&self, bytes: usize) -> Result<Handle, Error> {
        if bytes as u64 > self.largest_block {
            let message = format!("one block may have {} bytes", self.largest_block);
            return Err(Error::new(ErrorKind::OutOfMemory, message));
        }
        let _alone = lock(&self.queue);
        // SAFETY: No host memory is given.
        let made =
            unsafe { create_buffer(self.context.get(), CL_MEM_READ_WRITE, bytes, null_mut()) };
        Ok(made.map_err(failure("clCreateBuffer"))?.expose_provenance() as Handle)
    }

    unsafe fn free(&self, memory: Handle) {
        let _alone = lock(&self.queue);
        // SAFETY: It came from `allocate`, and OpenCL keeps it until the queued work has ended.
        _ = unsafe { release_mem_object(raw(memory)) };
    }

    unsafe fn upload(&self, to: Handle, from: *const u8, bytes: usize) -> Result<(), Error> {
        let queue = lock(&self.queue);
        let (to, from) = (raw(to), from.cast());
        // SAFETY: Both sides have so many bytes, and the copy ends before this returns.
        let event = unsafe {
            enqueue_write_buffer(queue.get(), to, CL_BLOCKING, 0, bytes, from, 0, null())
        };
        Event::new(event.map_err(failure("clEnqueueWriteBuffer"))?);
        Ok(())
    }

    unsafe fn download(&self, to: *mut u8, from: Handle, bytes: usize) -> Result<(), Error> {
        let queue = lock(&self.queue);
        let (to, from) = (to.cast(), raw(from));
        // SAFETY: Both sides have so many bytes, and the copy ends before this returns.
        let event =
            unsafe { enqueue_read_buffer(queue.get(), from, CL_BLOCKING, 0, bytes, to, 0, null()) };
        Event::new(event.map_err(failure("clEnqueueReadBuffer"))?);
        Ok(())
    }

    unsafe fn load(&self, code: &[u8], needs: usize) -> Result<Object, Error> {
        let options = match needs & EXACT_DIVISION != 0 && self.takes_exact_division {
            true => "-cl-fp32-correctly-rounded-divide-sqrt",
            false => "",
        };
        let _alone = lock(&self.queue);
        let program = Program::create_from_source(&self.context, &String::from_utf8_lossy(code));
        let mut program = program.map_err(failure("clCreateProgramWithSource"))?;
        if let Err(error) = program.build(&[self.device.id()], options) {
            let error = failure("clBuildProgram")(error);
            let log = program.get_build_log(self.device.id()).unwrap_or_default();
            return Err(Error::new(error.kind(), format!("{error}: {}", log.trim())));
        }
        finish_at_exit();
        Ok(Box::new(program))
    }

    fn function(&self, module: &Object, name: &CStr) -> Result<Function, Error> {
        let program = module.downcast_ref().expect("`load` made it");
        let _alone = lock(&self.queue);
        let kernel = Kernel::create(program, &name.to_string_lossy());
        let kernel = kernel.map_err(failure("clCreateKernel"))?;
        let threads = kernel.get_work_group_size(self.device.id());
        Ok(Function {
            threads: threads.map_err(failure("clGetKernelWorkGroupInfo"))?,
            object: Box::new(Mutex::new(kernel)),
        })
    }

    unsafe fn launch(&self, function: &Object, launch: &Launch) -> Result<(), Error> {
        let kernel: &Mutex<Kernel> = function.downcast_ref().expect("`function` made it");
        let (queue, kernel) = (lock(&self.queue), lock(kernel));
        let mut position = 0;
        let mut pass = |bytes: usize, value: *const c_void| {
            position += 1;
            // SAFETY: The caller's promise that the kernel takes these.
            unsafe { set_kernel_arg(kernel.get(), position - 1, bytes, value) }
                .map_err(failure("clSetKernelArg"))
        };
        for &buffer in launch.buffers {
            pass(size_of::<cl_mem>(), ptr::from_ref(&raw(buffer)).cast())?;
        }
        for (value, &bytes) in launch.values.iter().zip(launch.sizes) {
            pass(bytes.into(), ptr::from_ref(value).cast())?;
        }
        for offset in &launch.first_block {
            pass(size_of::<i64>(), ptr::from_ref(offset).cast())?;
        }
        // OpenCL refuses shared memory of no size.
        pass(launch.shared_bytes.max(16), null())?;
        let block = launch.threads.map(|threads| threads as usize);
        let all = [0, 1, 2].map(|axis| block[axis] * launch.grid[axis] as usize);
        let (all, block) = (all.as_ptr(), block.as_ptr());
        // SAFETY: The caller's promise, and both sizes have three axes.
        unsafe { queue.enqueue_nd_range_kernel(kernel.get(), 3, null(), all, block, &[]) }
            .map_err(failure("clEnqueueNDRangeKernel"))?;
        queue.flush().map_err(failure("clFlush"))
    }

    fn sync(&self) -> Result<(), Error> {
        lock(&self.queue).finish().map_err(failure("clFinish"))
    }

    fn context_and_queue(&self) -> [*mut c_void; 2] {
        [self.context.get(), lock(&self.queue).get()]
    }
}

/// A driver's threads may be compiling a queued kernel, and crash if the exit destroys the compiler
/// under them. Handlers run in reverse, so one that is added after a build runs before that.
fn finish_at_exit() {
    // SAFETY: This is C's signature, and `atexit` only keeps the pointer to a function.
    unsafe extern "C" {
        safe fn atexit(handler: extern "C" fn()) -> c_int;
    }
    extern "C" fn finish() {
        for device in Device::all() {
            if device.info().api == DeviceApi::OpenCl {
                _ = device.sync();
            }
        }
    }

    static ADDED: OnceLock<c_int> = OnceLock::new();
    ADDED.get_or_init(|| atexit(finish));
}

fn raw(memory: Handle) -> cl_mem {
    ptr::with_exposed_provenance_mut(memory as usize)
}

fn failure<E: Into<ClError>>(function: &str) -> impl Fn(E) -> Error {
    move |error| {
        let error = error.into();
        let kind = match error.0 {
            codes::CL_MEM_OBJECT_ALLOCATION_FAILURE | codes::CL_OUT_OF_HOST_MEMORY => {
                ErrorKind::OutOfMemory
            }
            _ => ErrorKind::Device,
        };
        Error::new(kind, format!("{function} gave {error} ({})", error.0))
    }
}
