//! Finding and opening devices, and which one a call uses.

use super::driver::Finder;
use super::{Device, DeviceApi, DeviceInfo, nothing_built_in};
use crate::runtime::settings::variable;
use crate::runtime::sync::{Mutex, lock};
use crate::{Error, ErrorKind};
use std::cell::RefCell;

/// The best comes first.
const BUILT_IN: &[(DeviceApi, Finder)] = &[
    #[cfg(feature = "cuda")]
    (DeviceApi::Cuda, super::cuda::FINDER),
    #[cfg(feature = "opencl")]
    (DeviceApi::OpenCl, super::opencl::FINDER),
    #[cfg(feature = "sim")]
    (DeviceApi::Sim, super::sim::FINDER),
];

/// They stay open, so that their modules are loaded once.
static OPENED: Mutex<Vec<Device>> = Mutex::new(Vec::new());
static DEFAULT: Mutex<Option<Device>> = Mutex::new(None);

thread_local! {
    static SCOPED: RefCell<Option<Device>> = const { RefCell::new(None) };
}

impl Device {
    /// The devices of each API that is built in and has a driver: CUDA's, then OpenCL's with its
    /// GPUs first, then the simulator.
    pub fn list() -> Vec<DeviceInfo> {
        let lists = BUILT_IN.iter().map(|(_, finder)| (finder.list)());
        lists.flatten().flatten().collect()
    }

    /// Opens a listed device, or gives it again if it is open.
    ///
    /// # Errors
    /// If the API is not built in, or its driver or that device is not there.
    pub fn open(api: DeviceApi, index: usize) -> Result<Device, Error> {
        let mut opened = lock(&OPENED);
        let is_it = |device: &&Device| (device.info().api, device.info().index) == (api, index);
        if let Some(device) = opened.iter().find(is_it) {
            return Ok(device.clone());
        }
        let name = api.name();
        let absent = |message| Error::new(ErrorKind::Unsupported, message);
        let Some((_, finder)) = BUILT_IN.iter().find(|(built, _)| *built == api) else {
            let message = format!("{name} is not built in: turn on halide-rt's feature `{name}`");
            return Err(absent(message));
        };
        let listed = (finder.list)()?;
        let Some(info) = listed.get(index) else {
            let count = listed.len();
            let message = format!("there is no device {name}:{index}, as its driver has {count}");
            return Err(absent(message));
        };
        let parts = (finder.open)(index).map_err(|error| error.within(info))?;
        opened.push(Device::registered(info.clone(), parts));
        Ok(opened[opened.len() - 1].clone())
    }

    /// The device on which this thread's GPU schedules run. It is that of the innermost
    /// [`scope`](Self::scope), or else of [`make_default`](Self::make_default), or else the one that
    /// `HALIDE_DEVICE` names, or else the first that is [listed](Self::list).
    ///
    /// # Errors
    /// If there is none, or `HALIDE_DEVICE` makes no sense.
    pub fn current() -> Result<Device, Error> {
        if let Ok(Some(device)) = SCOPED.try_with(|scoped| scoped.borrow().clone()) {
            return Ok(device);
        }
        let mut default = lock(&DEFAULT);
        match &*default {
            Some(device) => Ok(device.clone()),
            None => Ok(default.insert(choose()?).clone()),
        }
    }

    /// Makes this the device of all later calls outside a [`scope`](Self::scope), on all threads.
    pub fn make_default(&self) {
        let _earlier = lock(&DEFAULT).replace(self.clone());
    }

    /// Makes this the device of the calls that `body` makes on this thread.
    pub fn scope<R>(&self, body: impl FnOnce() -> R) -> R {
        struct Restore(Option<Device>);
        impl Drop for Restore {
            fn drop(&mut self) {
                SCOPED.replace(self.0.take());
            }
        }

        let _restore = Restore(SCOPED.replace(Some(self.clone())));
        body()
    }
}

#[cold]
fn choose() -> Result<Device, Error> {
    let expected = "cuda, opencl or sim, alone or with an index as in cuda:1";
    if let Some((api, index)) = variable("HALIDE_DEVICE", expected, parse)? {
        return Device::open(api, index);
    }
    let mut reasons = Vec::new();
    for (api, finder) in BUILT_IN {
        // A device that is there but does not open is an error, and no reason to try a slower one.
        match (finder.list)() {
            Ok(listed) if listed.is_empty() => reasons.push(format!("{} has none", api.name())),
            Ok(_) => return Device::open(*api, 0),
            Err(error) => reasons.push(error.to_string()),
        }
    }
    if reasons.is_empty() {
        return Err(nothing_built_in());
    }
    let message = format!("there is no device: {}", reasons.join("; "));
    Err(Error::new(ErrorKind::Unsupported, message))
}

fn parse(text: &str) -> Option<(DeviceApi, usize)> {
    let (name, index) = text.split_once(':').unwrap_or((text, "0"));
    let mut apis = [DeviceApi::Cuda, DeviceApi::OpenCl, DeviceApi::Sim].into_iter();
    Some((apis.find(|api| api.name() == name)?, index.parse().ok()?))
}
