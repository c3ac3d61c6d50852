//! Whether an owned buffer's latest contents are on the host or on a device.

use super::{Buffer, View, ViewMut, grid::Grid};
use crate::device::{HAS_DEVICES, Mirror};
use crate::error::or_panic;
use crate::{Device, DeviceApi, Element, Error, ErrorKind};
use alloc::format;

/// What index 0 is aligned to on a device, in bytes.
pub(crate) const DEVICE_ALIGNMENT: u64 = 16;
#[cfg(feature = "sim")]
const _: () = assert!(DEVICE_ALIGNMENT == halide_ir::DEVICE_ALIGNMENT as u64);

/// An argument, as a pipeline takes it. Only a whole buffer can stay on a device.
pub enum Lent<Whole, Part> {
    Whole(Whole),
    Part(Part),
}

/// An error is another crate's grid that no view can describe.
pub type Input<'a, T, const N: usize> = Result<Lent<&'a Buffer<T, N>, View<'a, T, N>>, Error>;
pub type Output<'a, T, const N: usize> =
    Result<Lent<&'a mut Buffer<T, N>, ViewMut<'a, T, N>>, Error>;

impl<T: Element, const N: usize> Buffer<T, N> {
    /// Waits for the GPU schedules that have used the buffer. The contents stay where they are.
    ///
    /// # Errors
    /// If a device failed. Reading the elements would panic with that error.
    pub fn sync(&self) -> Result<(), Error> {
        self.mirror.sync()
    }

    /// Brings the latest contents to the host now, as reading an element would.
    ///
    /// # Errors
    /// If a device failed.
    #[inline]
    pub fn copy_to_host(&self) -> Result<(), Error> {
        if HAS_DEVICES && self.was_written_by_device && self.mirror.is_stale_on_host() {
            return self.mirror.fetch();
        }
        Ok(())
    }

    /// Brings the latest contents to a device, and gives the `CUdeviceptr` or `cl_mem` that holds
    /// them, densely. Work that is put on the device's [queue](Device::raw_queue) before the buffer
    /// is next changed or dropped may read it.
    ///
    /// # Errors
    /// If a device failed, or is full.
    pub fn device_memory(&self, device: &Device) -> Result<u64, Error> {
        // SAFETY: Only a use that writes has to be the sole one, and this one reads.
        unsafe { self.mirror.use_on(device, false) }
    }

    /// As [`Self::device_memory`], for work that also writes the memory, and is queued before the
    /// buffer is next used.
    ///
    /// # Errors
    /// If a device failed, or is full.
    pub fn device_memory_mut(&mut self, device: &Device) -> Result<u64, Error> {
        // SAFETY: The buffer is borrowed mutably.
        unsafe { self.lend_to_device().mirror.use_on(device, true) }
    }

    /// A buffer whose elements are in a `CUdeviceptr` or `cl_mem` that the caller owns, densely.
    ///
    /// GPU schedules on that device use the memory in place. What the host writes reaches it at the
    /// next of those, at [`Self::sync`], or when the buffer is dropped.
    ///
    /// # Errors
    /// If the memory is null or not aligned to 16 bytes, and as for [`Self::try_new`].
    ///
    /// # Safety
    /// The memory belongs to the device's context, holds valid elements for all the extents, and
    /// outlasts the buffer and its queued work. Meanwhile others use it only as
    /// [`Self::device_memory`] and [`Self::device_memory_mut`] allow.
    pub unsafe fn from_device_memory(
        device: &Device,
        memory: u64,
        extents: [usize; N],
    ) -> Result<Self, Error> {
        let is_address = device.info().api == DeviceApi::Cuda;
        if memory == 0 || is_address && !memory.is_multiple_of(DEVICE_ALIGNMENT) {
            let message = format!(
                "device memory at {memory:#x} is null, or not aligned to {DEVICE_ALIGNMENT} bytes"
            );
            return Err(Error::new(ErrorKind::Precondition, message));
        }
        let mut buffer = Self::try_new(extents)?;
        // SAFETY: The mirror is new, and by this function's contract the memory is big enough and
        // outlasts it.
        unsafe { buffer.lend_to_device().mirror.wrap(device, memory) };
        Ok(buffer)
    }

    /// Comes before anything that leaves the host's side stale.
    pub(crate) fn lend_to_device(&mut self) -> &mut Self {
        self.was_written_by_device = true;
        self
    }

    #[inline]
    pub(crate) fn try_writable(&mut self) -> Result<&Grid<T, N>, Error> {
        if HAS_DEVICES && !self.mirror.is_only_on_host() {
            self.mirror.take_back()?;
        }
        Ok(&self.grid)
    }

    /// The host's side, for a call that overwrites all of it and so need not fetch it first. If the
    /// device has the latest contents, the mirror comes too: give it to the host once the call
    /// succeeds.
    #[inline]
    pub(crate) fn overwrite(&mut self) -> (&Grid<T, N>, Option<&mut Mirror>) {
        if HAS_DEVICES && !self.mirror.is_only_on_host() {
            if self.mirror.is_stale_on_host() {
                return (&self.grid, Some(&mut self.mirror));
            }
            self.mirror.give_to_host();
        }
        (&self.grid, None)
    }

    #[inline]
    #[track_caller]
    pub(super) fn readable(&self) -> &Grid<T, N> {
        or_panic(self.copy_to_host());
        &self.grid
    }

    #[inline]
    #[track_caller]
    pub(super) fn writable(&mut self) -> &Grid<T, N> {
        or_panic(self.try_writable())
    }
}

impl<T: Element, const N: usize> Drop for Buffer<T, N> {
    fn drop(&mut self) {
        if HAS_DEVICES {
            // Whoever wants to hear of a failure calls `sync` first.
            _ = self.mirror.flush();
        }
    }
}
