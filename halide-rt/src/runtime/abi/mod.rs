//! The calling convention of compiled code, and safe ways to fill its structures.

#[allow(dead_code, reason = "which numbers are read depends on the features")]
#[rustfmt::skip]
mod layout;

pub use layout::*;

use super::Mirror;
use crate::{Element, Error, Region, ViewMut};
use alloc::{string::String, string::ToString};
use core::ffi::c_void;
use core::marker::PhantomData;
use core::ops::Deref;
use core::ptr;

/// The address of a [`RawBuffer`], a scalar or an array of scalars.
pub type Argument = *const c_void;

#[inline]
pub fn argument<T>(value: &T) -> Argument {
    ptr::from_ref(value).cast()
}

impl Code {
    /// The code for one of the numbers in `api`. It is empty if it was not built.
    ///
    /// # Safety
    /// `code` points at a whole descriptor that the compiler made, which lasts for `'a`.
    pub unsafe fn form<'a>(code: *const Code, api: usize) -> &'a [u8] {
        // SAFETY: The caller's promise, and the descriptor says how many forms follow it.
        unsafe {
            if api >= FIRST_FORMS + usize::from((*code).added_forms) {
                return &[];
            }
            let forms = (&raw const (*code).forms).cast::<Bytes>();
            forms.add(api).read().as_slice()
        }
    }
}

/// A buffer argument, which borrows its dimensions.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct RawBuffer<'a>(Buffer, PhantomData<&'a [Dimension]>);

impl Deref for RawBuffer<'_> {
    type Target = Buffer;

    fn deref(&self) -> &Buffer {
        &self.0
    }
}

impl<'a> RawBuffer<'a> {
    #[inline]
    pub fn new(host: *mut c_void, dims: &'a [Dimension]) -> Self {
        let buffer = Buffer {
            host,
            dims: dims.as_ptr(),
            mirror: ptr::null(),
            whole: dims.as_ptr(),
            component_stride: 1,
            first: 0,
        };
        RawBuffer(buffer, PhantomData)
    }

    /// With these fields of [`Buffer`].
    #[inline]
    pub fn spaced(mut self, component_stride: i64, first: i64) -> Self {
        (self.0.component_stride, self.0.first) = (component_stride, first);
        self
    }

    /// As a part of a larger image, if there is one. It has as many dimensions as the buffer, which
    /// is empty or inside it.
    #[inline]
    pub fn within(mut self, whole: Option<&'a (impl AsRef<[Dimension]> + ?Sized)>) -> Self {
        if let Some(whole) = whole {
            self.0.whole = whole.as_ref().as_ptr();
        }
        self
    }

    pub(super) fn mirrored(mirror: &'a Mirror, dims: &'a [Dimension]) -> Self {
        let mut raw = Self::new(mirror.host().cast(), dims);
        raw.0.mirror = mirror;
        raw
    }

    #[inline]
    pub fn output<T: Element, const N: usize>(view: &'a mut ViewMut<T, N>) -> Self {
        Self::new(view.grid.host.cast(), &view.grid.dims)
    }
}

/// A region in place of a buffer, for [`required`](super::required).
pub struct RawRegion<const N: usize> {
    dims: [Dimension; N],
    whole: Option<[Dimension; N]>,
}

impl<const N: usize> RawRegion<N> {
    /// For the pipeline called `name`.
    pub fn new(name: &str, region: Region<N>) -> Result<Self, Error> {
        Ok(RawRegion {
            dims: region.dimensions(),
            whole: region.checked_whole().map_err(|error| error.within(name))?,
        })
    }

    pub fn buffer(&self) -> RawBuffer<'_> {
        RawBuffer::new(ptr::null_mut(), &self.dims).within(self.whole.as_ref())
    }
}

impl Part {
    /// # Safety
    /// A part that is text points at `bits` bytes.
    pub(super) unsafe fn to_text(self) -> String {
        match self.kind {
            part_kind::TEXT => {
                // SAFETY: The part is text, so it points at `bits` bytes.
                let text = unsafe { slice_or_empty(self.text, self.bits as usize) };
                String::from_utf8_lossy(text).into_owned()
            }
            part_kind::SIGNED => (self.bits as i64).to_string(),
            part_kind::F32 => f32::from_bits(self.bits as u32).to_string(),
            part_kind::F64 => f64::from_bits(self.bits).to_string(),
            part_kind::BOOL => (self.bits != 0).to_string(),
            _ => self.bits.to_string(),
        }
    }
}

impl Bytes {
    /// # Safety
    /// The bytes can be read for `'a`.
    pub(crate) unsafe fn as_slice<'a>(self) -> &'a [u8] {
        // SAFETY: The caller's promise.
        unsafe { slice_or_empty(self.start.cast(), self.length) }
    }
}

/// # Safety
/// As for [`core::slice::from_raw_parts`], but an empty slice may start anywhere.
pub(crate) unsafe fn slice_or_empty<'a, T>(start: *const T, len: usize) -> &'a [T] {
    if len == 0 {
        return &[];
    }
    // SAFETY: The slice is not empty, and for such a one the two contracts are the same.
    unsafe { core::slice::from_raw_parts(start, len) }
}
