//! A buffer's memory on the host and on devices, and which of them is up to date.
//!
//! Contents are copied only when a side that is stale is about to be read. Take a buffer that the
//! host fills, two GPU schedules then read and update, and the host then prints:
//!
//! | Step | Copy | The latest contents are then |
//! |---|---|---|
//! | the host fills it | | [`ON_HOST`] |
//! | a kernel reads it | up | [`ON_BOTH`] |
//! | a kernel updates it | | [`ON_DEVICE`] |
//! | the host reads it | down | [`ON_BOTH`] |
//!
//! Each device that uses the buffer has a [`Replica`]. Contents pass from one to another through
//! the host. A buffer that is about to be overwritten is marked *blank*, and is not copied at all.

use super::Device;
use super::driver::Handle;
use super::pool::Block;
use crate::Error;
use crate::runtime::sync::{Mutex, lock};
use alloc::vec::Vec;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::{Acquire, Release};

/// Where the latest contents are.
const ON_HOST: u8 = 0;
const ON_BOTH: u8 = 1;
const ON_DEVICE: u8 = 2;

/// Readers may share it between threads: they only ever fill a side that is stale, under the lock,
/// and nothing refers to such a side. Only a writer, who is alone, makes a side stale or frees it.
#[repr(C)]
pub struct Mirror {
    /// Compiled code reads this. It is null if only kernels use the buffer.
    host: *mut u8,
    bytes: usize,
    /// Changes only under the lock.
    latest: AtomicU8,
    state: Mutex<State>,
}

struct State {
    /// At most one for each device.
    replicas: Vec<Replica>,
    /// The next use may throw the contents away.
    is_blank: bool,
}

struct Replica {
    device: Device,
    memory: Memory,
    is_current: bool,
}

enum Memory {
    Pooled(Block),
    /// The user's own, which is brought up to date rather than freed.
    Wrapped(Handle),
}

// SAFETY: The host's memory is reached as the type's documentation says.
unsafe impl Send for Mirror {}
// SAFETY: As for `Send`.
unsafe impl Sync for Mirror {}

impl Mirror {
    /// Memory that is only on the host so far.
    ///
    /// # Safety
    /// `host` has so many bytes for as long as the mirror lasts, or is null and never used.
    pub(crate) unsafe fn new(host: *mut u8, bytes: usize, is_blank: bool) -> Mirror {
        let replicas = Vec::new();
        Mirror {
            host,
            bytes,
            latest: AtomicU8::new(ON_HOST),
            state: Mutex::new(State { replicas, is_blank }),
        }
    }

    pub(crate) fn host(&self) -> *mut u8 {
        self.host
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    pub(crate) fn is_stale_on_host(&self) -> bool {
        self.latest.load(Acquire) == ON_DEVICE
    }

    #[inline]
    pub(crate) fn is_only_on_host(&mut self) -> bool {
        *self.latest.get_mut() == ON_HOST
    }

    /// Brings the contents to the host, for reading.
    #[cold]
    #[inline(never)]
    pub(crate) fn fetch(&self) -> Result<(), Error> {
        self.download(&lock(&self.state))
    }

    /// Brings the contents to the host, for writing.
    #[cold]
    #[inline(never)]
    pub(crate) fn take_back(&mut self) -> Result<(), Error> {
        // SAFETY: It is borrowed mutably.
        unsafe { self.use_on_host(true) }
    }

    /// Records that the host has written, or is about to.
    #[cold]
    pub(crate) fn give_to_host(&mut self) {
        self.write_on_host(&mut lock(&self.state));
    }

    /// Takes the contents from memory that a device already has.
    ///
    /// # Safety
    /// The mirror is new, and the memory is big enough and outlasts it.
    pub(crate) unsafe fn wrap(&mut self, device: &Device, memory: Handle) {
        lock(&self.state).replicas.push(Replica {
            device: device.clone(),
            memory: Memory::Wrapped(memory),
            is_current: true,
        });
        *self.latest.get_mut() = ON_DEVICE;
    }

    /// # Safety
    /// The caller is the only user, and unless it clears the mark it writes all of the buffer.
    pub(crate) unsafe fn set_blank(&self, is_blank: bool) {
        lock(&self.state).is_blank = is_blank;
    }

    /// # Safety
    /// If it `writes`, the caller is the only user.
    pub(crate) unsafe fn use_on_host(&self, writes: bool) -> Result<(), Error> {
        let mut state = lock(&self.state);
        if !state.is_blank {
            self.download(&state)?;
        }
        if writes || state.is_blank {
            self.write_on_host(&mut state);
        }
        Ok(())
    }

    /// The memory in which work that is queued from now on finds the contents.
    ///
    /// # Safety
    /// If it `writes`, the caller is the only user.
    pub(crate) unsafe fn use_on(&self, device: &Device, writes: bool) -> Result<Handle, Error> {
        let state = &mut *lock(&self.state);
        let found = state
            .replicas
            .iter()
            .position(|replica| replica.device == *device);
        let place = found.unwrap_or(state.replicas.len());
        if found.is_none() {
            state.replicas.push(Replica {
                device: device.clone(),
                memory: Memory::Pooled(device.allocate(self.bytes)?),
                is_current: false,
            });
        }
        if !state.is_blank {
            self.refresh(state, place)?;
        }
        let handle = state.replicas[place].handle();
        if writes || state.is_blank {
            state.is_blank = false;
            // Other devices' copies are stale now, and are freed unless they are the user's.
            state.replicas.retain_mut(|replica| {
                replica.is_current = replica.device == *device;
                replica.is_current || replica.is_wrapped()
            });
            self.latest.store(ON_DEVICE, Release);
        }
        Ok(handle)
    }

    /// Brings wrapped memory up to date.
    pub(crate) fn flush(&self) -> Result<(), Error> {
        let state = &mut *lock(&self.state);
        let wrapped = state.replicas.iter().position(Replica::is_wrapped);
        wrapped.map_or(Ok(()), |place| self.refresh(state, place))
    }

    /// Waits for the devices that have used the buffer.
    pub(crate) fn sync(&self) -> Result<(), Error> {
        self.flush()?;
        let state = lock(&self.state);
        let devices: Vec<_> = state
            .replicas
            .iter()
            .map(|replica| replica.device.clone())
            .collect();
        drop(state);
        devices.iter().try_for_each(Device::sync)
    }

    fn write_on_host(&self, state: &mut State) {
        state.is_blank = false;
        for replica in &mut state.replicas {
            replica.is_current = false;
        }
        self.latest.store(ON_HOST, Release);
    }

    /// Brings the host's side up to date, if it is stale.
    fn download(&self, state: &State) -> Result<(), Error> {
        let current = state.replicas.iter().find(|replica| replica.is_current);
        let (true, Some(from)) = (self.is_stale_on_host(), current) else {
            return Ok(());
        };
        if self.bytes > 0 {
            let (to, handle) = (self.host, from.handle());
            from.device
                // SAFETY: Both sides have these bytes, and nothing refers to the stale one.
                .with_retry(|driver| unsafe { driver.download(to, handle, self.bytes) })?;
        }
        self.latest.store(ON_BOTH, Release);
        Ok(())
    }

    /// Brings the replica at `place` up to date.
    fn refresh(&self, state: &mut State, place: usize) -> Result<(), Error> {
        if state.replicas[place].is_current {
            return Ok(());
        }
        self.download(state)?;
        let to = &mut state.replicas[place];
        if self.bytes > 0 {
            let (handle, from) = (to.handle(), self.host);
            to.device
                // SAFETY: Both sides have these bytes, and the host's are current.
                .with_retry(|driver| unsafe { driver.upload(handle, from, self.bytes) })?;
        }
        to.is_current = true;
        self.latest.store(ON_BOTH, Release);
        Ok(())
    }
}

impl Replica {
    fn handle(&self) -> Handle {
        match self.memory {
            Memory::Pooled(block) => block.handle,
            Memory::Wrapped(handle) => handle,
        }
    }

    fn is_wrapped(&self) -> bool {
        matches!(self.memory, Memory::Wrapped(_))
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        if let Memory::Pooled(block) = self.memory {
            // SAFETY: It is this device's, and only a sole user drops a replica.
            unsafe { self.device.release(block) }
        }
    }
}
