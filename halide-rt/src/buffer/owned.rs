//! Grids that own their memory.

use super::{Region, grid::Grid};
use crate::error::{Error, ErrorKind, or_panic};
use crate::{Element, device::Mirror, runtime::ALIGNMENT};
use alloc::alloc::{Layout, alloc_zeroed, dealloc};
use alloc::{boxed::Box, format};
use core::ptr::NonNull;

/// A dense grid of elements with `N` dimensions, of which dimension 0 is the innermost.
///
/// The first element is aligned to 64 bytes.
///
/// It stays on the device between calls of GPU schedules, and comes back when the host next reads
/// or writes an element. That panics if the device has failed: [`Self::sync`] gives the error.
///
/// ```
/// # use halide_rt::Buffer;
/// let mut image = Buffer::<u8, 2>::new([3, 2]).with_min([-1, 0]);
/// image[[-1, 1]] = 7;
/// assert_eq!(image.as_slice(), [0, 0, 0, 7, 0, 0]);
/// ```
pub struct Buffer<T: Element, const N: usize> {
    /// Dense, and within `_memory`.
    pub(crate) grid: Grid<T, N>,
    /// Boxed, so that the fields of a shared buffer are constant, and loops need not reload them.
    pub(crate) mirror: Box<Mirror>,
    /// Unless this is set, the host's side is current, which spares reads an atomic load.
    pub(super) was_written_by_device: bool,
    _memory: ZeroedMemory,
}

impl<T: Element, const N: usize> Buffer<T, N> {
    /// A buffer of zeros that starts at the origin.
    ///
    /// # Panics
    /// Where [`Self::try_new`] gives an error.
    #[track_caller]
    pub fn new(extents: [usize; N]) -> Self {
        or_panic(Self::try_new(extents))
    }

    /// A buffer of zeros that starts at the origin.
    ///
    /// # Errors
    /// If an extent does not fit in `i32`, or there is not enough memory.
    pub fn try_new(extents: [usize; N]) -> Result<Self, Error> {
        // An empty buffer takes no bytes, even if its other extents' product would overflow.
        let first = usize::from(!Region::try_new([0; N], extents)?.is_empty());
        let bytes = extents
            .into_iter()
            .try_fold(first * size_of::<T>(), usize::checked_mul);
        let Some((bytes, memory)) = bytes.zip(bytes.and_then(ZeroedMemory::new)) else {
            let message = format!("there is no memory for a buffer with extents {extents:?}");
            return Err(Error::new(ErrorKind::OutOfMemory, message));
        };
        let strides = Grid::<T, N>::packed_strides(extents, None);
        let scalars = bytes / size_of::<T::Scalar>();
        Ok(Buffer {
            grid: Grid::over(memory.aligned().cast(), scalars, extents, strides)?,
            // SAFETY: The memory is dropped after the mirror.
            mirror: Box::new(unsafe { Mirror::new(memory.aligned(), bytes, false) }),
            was_written_by_device: false,
            _memory: memory,
        })
    }

    /// A buffer of zeros over a region, such as one that a pipeline's `required` returns. If the
    /// region is [within](Region::within) a larger one, so is the buffer.
    ///
    /// # Panics
    /// If there is not enough memory.
    #[track_caller]
    pub fn from_region(region: Region<N>) -> Self {
        let mut buffer = Self::new(region.extents()).with_min(region.mins());
        buffer.grid.whole = region.whole;
        buffer
    }

    /// A buffer that starts at the origin and holds `value(point)` at each point.
    ///
    /// # Panics
    /// Where [`Self::try_new`] gives an error.
    #[track_caller]
    pub fn from_fn(extents: [usize; N], value: impl FnMut([i32; N]) -> T) -> Self {
        let mut buffer = Self::new(extents);
        buffer.fill_with(value);
        buffer
    }

    /// Moves the origin, so that the same elements start at `mins`.
    ///
    /// # Panics
    /// If a coordinate would not fit in `i32`.
    #[track_caller]
    #[must_use]
    pub fn with_min(mut self, mins: [i32; N]) -> Self {
        self.grid = self.grid.with_min(mins);
        self
    }

    /// Tells pipelines that this is a part of an image with the region `whole`, as
    /// [`Region::within`] does. Unlike a view, a buffer can then stay on a device between calls.
    #[must_use]
    pub fn within(mut self, whole: Region<N>) -> Self {
        self.grid = self.grid.within(whole);
        self
    }

    /// All the elements, with dimension 0 changing fastest.
    pub fn as_slice(&self) -> &[T] {
        // SAFETY: The elements are initialised, and borrowed along with their owner.
        unsafe { &*elements(self.readable()) }
    }

    /// All the elements, with dimension 0 changing fastest.
    pub fn as_mut_slice(&mut self) -> &mut [T] {
        // SAFETY: The elements are initialised, and borrowed along with their owner.
        unsafe { &mut *elements(self.writable()) }
    }
}

fn elements<T: Element, const N: usize>(grid: &Grid<T, N>) -> *mut [T] {
    grid.as_dense().expect("a buffer is dense")
}

impl<T: Element, const N: usize> Clone for Buffer<T, N> {
    fn clone(&self) -> Self {
        self.to_buffer()
    }
}

/// Zeros, with room to align them. The system allocator maps zeros lazily only when it is not
/// asked for a large alignment.
pub(crate) struct ZeroedMemory {
    start: NonNull<u8>,
    layout: Layout,
}

// SAFETY: It is the only owner of plain bytes.
unsafe impl Send for ZeroedMemory {}
// SAFETY: It has no method that reads or writes them.
unsafe impl Sync for ZeroedMemory {}

impl ZeroedMemory {
    pub fn new(bytes: usize) -> Option<Self> {
        let layout = Layout::array::<u8>(bytes.checked_add(ALIGNMENT)?).ok()?;
        // SAFETY: The size is not zero.
        let start = NonNull::new(unsafe { alloc_zeroed(layout) })?;
        Some(ZeroedMemory { start, layout })
    }

    pub fn aligned(&self) -> *mut u8 {
        let start = self.start.as_ptr();
        start.map_addr(|address| address.next_multiple_of(ALIGNMENT))
    }
}

impl Drop for ZeroedMemory {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it with this layout.
        unsafe { dealloc(self.start.as_ptr(), self.layout) }
    }
}
