//! The devices that run GPU schedules, and the copies of buffers that they hold.
#![cfg_attr(not(any(feature = "cuda", feature = "opencl")), allow(dead_code))]

#[cfg(feature = "std")]
mod choice;
#[cfg(feature = "cuda")]
mod cuda;
mod driver;
mod launch;
mod mirror;
#[cfg(feature = "opencl")]
mod opencl;
mod pool;
#[cfg(feature = "std")]
mod probe;
#[cfg(feature = "sim")]
mod sim;

pub use mirror::Mirror;
pub(crate) use pool::release_pools;
#[cfg(feature = "std")]
pub use probe::{DeviceProbe, DeviceUsage, Watch};

use crate::runtime::sync::{Mutex, lock};
use crate::{Error, ErrorKind};
use alloc::sync::{Arc, Weak};
use alloc::{string::String, vec::Vec};
use core::{ffi::c_void, fmt};
use driver::{Driver, Limits};

/// Whether any device is built in. If none is, buffers never look at their mirrors.
pub(crate) const HAS_DEVICES: bool =
    cfg!(any(feature = "cuda", feature = "opencl", feature = "sim"));

/// An open device, with one queue that runs kernels and copies in order. Clones share it.
///
/// A GPU schedule runs on [`Device::current`], so a program needs this type only to choose another.
///
/// ```no_run
/// # use halide_rt::Device;
/// # #[cfg(feature = "std")]
/// for info in Device::list() {
///     let device = Device::open(info.api, info.index)?;
///     device.scope(|| { /* GPU schedules that are called here run on it. */ });
///     device.sync()?;
/// }
/// # Ok::<(), halide_rt::Error>(())
/// ```
#[derive(Clone)]
pub struct Device(Arc<Shared>);

struct Shared {
    info: DeviceInfo,
    limits: Limits,
    /// Devices with one context have the same.
    kernels: Arc<launch::Kernels>,
    pool: pool::Pool,
    driver: Arc<dyn Driver>,
}

/// Every device that has been registered, and may be gone.
static DEVICES: Mutex<Vec<Weak<Shared>>> = Mutex::new(Vec::new());

/// A way of reaching devices. Each is built in by the feature of its [name](Self::name).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DeviceApi {
    /// NVIDIA's driver.
    Cuda,
    /// OpenCL 1.2 or later.
    OpenCl,
    /// The compiler's interpreter, which checks every access.
    Sim,
}

/// A device that can be opened.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// How it is reached.
    pub api: DeviceApi,
    /// Its place among that API's devices, from 0.
    pub index: usize,
    /// What its driver calls it.
    pub name: String,
    /// The size of its memory, in bytes.
    pub memory: u64,
}

impl Device {
    /// A device that shares its modules with the others of its context, and gives up its idle memory
    /// when any of them runs out.
    fn registered(info: DeviceInfo, (driver, limits): driver::Opened) -> Device {
        let context = driver.context_and_queue()[0];
        let mut devices = Device::all().into_iter();
        let sibling = devices.find(|device| !context.is_null() && device.raw_context() == context);
        let kernels = sibling.map_or_else(launch::Kernels::new, |device| device.0.kernels.clone());
        let device = Device::new(info, limits, kernels, driver);
        let mut devices = lock(&DEVICES);
        devices.retain(|device| device.strong_count() > 0);
        devices.push(Arc::downgrade(&device.0));
        device
    }

    fn new(
        info: DeviceInfo,
        limits: Limits,
        kernels: Arc<launch::Kernels>,
        driver: Arc<dyn Driver>,
    ) -> Device {
        // The simulator can tell that memory is unwritten only if it is fresh.
        let pooled = info.memory * u64::from(info.api != DeviceApi::Sim);
        Device(Arc::new(Shared {
            pool: pool::Pool::new(driver.clone(), pooled),
            info,
            limits,
            kernels,
            driver,
        }))
    }

    fn all() -> Vec<Device> {
        let devices = lock(&DEVICES);
        let live = devices.iter().filter_map(Weak::upgrade);
        live.map(Device).collect()
    }

    /// Which device it is.
    pub fn info(&self) -> &DeviceInfo {
        &self.0.info
    }

    /// Waits for all the work that is queued.
    ///
    /// # Errors
    /// If some of it failed.
    pub fn sync(&self) -> Result<(), Error> {
        self.0.driver.sync().map_err(|error| self.blame(error))
    }

    /// Its `CUcontext` or `cl_context`, which lasts as long as it does.
    pub fn raw_context(&self) -> *mut c_void {
        self.0.driver.context_and_queue()[0]
    }

    /// Its `CUstream` or `cl_command_queue`, which lasts as long as it does.
    pub fn raw_queue(&self) -> *mut c_void {
        self.0.driver.context_and_queue()[1]
    }

    #[cold]
    fn blame(&self, error: Error) -> Error {
        error.within(self.info())
    }

    #[cfg(not(feature = "std"))]
    pub(crate) fn current() -> Result<Device, Error> {
        Err(nothing_built_in())
    }
}

fn nothing_built_in() -> Error {
    let message = "a GPU schedule needs a device, and none is built in: \
        turn on halide-rt's feature `cuda`, `opencl` or `sim`";
    Error::new(ErrorKind::Unsupported, message)
}

/// Equal devices have the same queue.
impl PartialEq for Device {
    fn eq(&self, other: &Device) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Device {}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device {}", self.info())
    }
}

impl DeviceApi {
    /// `cuda`, `opencl` or `sim`, as in `HALIDE_DEVICE`.
    pub const fn name(self) -> &'static str {
        match self {
            DeviceApi::Cuda => "cuda",
            DeviceApi::OpenCl => "opencl",
            DeviceApi::Sim => "sim",
        }
    }
}

/// Such as `cuda:0 (NVIDIA H100)`.
impl fmt::Display for DeviceInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{} ({})", self.api.name(), self.index, self.name)
    }
}
