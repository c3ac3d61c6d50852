//! Watching and upsetting a device, for tests and benchmarks.
#![allow(missing_docs, reason = "only the hidden `runtime` exports these")]

use super::driver::{Driver, Function, Handle, Launch, Object};
use super::{Device, launch::Kernels};
use crate::runtime::sync::{Mutex, lock};
use crate::{Error, ErrorKind};
use std::collections::HashMap;
use std::ffi::CStr;
use std::sync::Arc;

/// How a watched device differs from the real one.
#[derive(Clone, Copy, Debug, Default)]
pub struct DeviceProbe {
    /// Fills each new block of device memory with this byte.
    pub poison: Option<u8>,
    /// The size of its memory.
    pub memory: Option<u64>,
    /// The most blocks along each axis of one launch.
    pub grid: Option<u32>,
    /// The bits of `Code::needs` that it does not meet.
    pub lacks: usize,
}

/// What a watched device has asked of its driver.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DeviceUsage {
    /// All calls that could fail.
    pub calls: usize,
    pub allocations: usize,
    pub uploads: usize,
    pub downloads: usize,
    pub loads: usize,
    pub launches: usize,
    /// Not yet freed, whether in use or in the pool.
    pub live_bytes: usize,
}

/// A device with a pool and modules of its own, on another's queue. No other device
/// empties its pool, so its counts do not depend on what else the process does.
pub struct Watch {
    pub device: Device,
    driver: Arc<Watched>,
}

impl DeviceProbe {
    pub fn watch(self, real: &Device) -> Watch {
        let (mut info, mut limits) = (real.0.info.clone(), real.0.limits);
        info.memory = self.memory.unwrap_or(info.memory);
        limits.grid = self.grid.map_or(limits.grid, |most| [most; 3]);
        limits.abilities &= !self.lacks;
        let driver = Arc::new(Watched {
            probe: self,
            real: real.0.driver.clone(),
            record: Mutex::default(),
        });
        let device = Device::new(info, limits, Kernels::new(), driver.clone());
        Watch { device, driver }
    }
}

impl Watch {
    pub fn usage(&self) -> DeviceUsage {
        lock(&self.driver.record).usage
    }

    /// Lets so many calls of the driver pass, and fails the next.
    pub fn fail_after(&self, calls: usize) {
        let mut record = lock(&self.driver.record);
        record.fail_at = Some(record.usage.calls + calls);
    }

    /// Empties the pool, and gives the bytes that are still not free.
    pub fn bytes_in_use(&self) -> usize {
        self.device.0.pool.empty();
        self.usage().live_bytes
    }
}

struct Watched {
    probe: DeviceProbe,
    real: Arc<dyn Driver>,
    record: Mutex<Record>,
}

#[derive(Default)]
struct Record {
    usage: DeviceUsage,
    fail_at: Option<usize>,
    sizes: HashMap<Handle, usize>,
}

impl Watched {
    fn count(&self, tally: impl FnOnce(&mut DeviceUsage)) -> Result<(), Error> {
        let mut record = lock(&self.record);
        record.usage.calls += 1;
        if record.fail_at == Some(record.usage.calls - 1) {
            return Err(Error::new(ErrorKind::Device, "the probe failed this call"));
        }
        tally(&mut record.usage);
        Ok(())
    }
}

impl Driver for Watched {
    fn allocate(&self, bytes: usize) -> Result<Handle, Error> {
        self.count(|usage| usage.allocations += 1)?;
        let mut record = lock(&self.record);
        let live_bytes = record.usage.live_bytes.saturating_add(bytes);
        if live_bytes as u64 > self.probe.memory.unwrap_or(u64::MAX) {
            return Err(Error::new(ErrorKind::OutOfMemory, "it is full"));
        }
        let handle = self.real.allocate(bytes)?;
        record.usage.live_bytes = live_bytes;
        record.sizes.insert(handle, bytes);
        if let Some(poison) = self.probe.poison {
            // SAFETY: Both sides have so many bytes.
            unsafe {
                self.real
                    .upload(handle, vec![poison; bytes].as_ptr(), bytes)
            }?;
        }
        Ok(handle)
    }

    unsafe fn free(&self, memory: Handle) {
        let mut record = lock(&self.record);
        record.usage.live_bytes -= record.sizes.remove(&memory).expect("it is freed once");
        // SAFETY: The caller's promise.
        unsafe { self.real.free(memory) }
    }

    unsafe fn upload(&self, to: Handle, from: *const u8, bytes: usize) -> Result<(), Error> {
        self.count(|usage| usage.uploads += 1)?;
        // SAFETY: The caller's promise.
        unsafe { self.real.upload(to, from, bytes) }
    }

    unsafe fn download(&self, to: *mut u8, from: Handle, bytes: usize) -> Result<(), Error> {
        self.count(|usage| usage.downloads += 1)?;
        // SAFETY: The caller's promise.
        unsafe { self.real.download(to, from, bytes) }
    }

    unsafe fn load(&self, code: &[u8], needs: usize) -> Result<Object, Error> {
        self.count(|usage| usage.loads += 1)?;
        // SAFETY: The caller's promise.
        unsafe { self.real.load(code, needs) }
    }

    fn function(&self, module: &Object, name: &CStr) -> Result<Function, Error> {
        self.count(|_| {})?;
        self.real.function(module, name)
    }

    unsafe fn launch(&self, function: &Object, launch: &Launch) -> Result<(), Error> {
        self.count(|usage| usage.launches += 1)?;
        // SAFETY: The caller's promise.
        unsafe { self.real.launch(function, launch) }
    }

    fn sync(&self) -> Result<(), Error> {
        self.count(|_| {})?;
        self.real.sync()
    }
}
