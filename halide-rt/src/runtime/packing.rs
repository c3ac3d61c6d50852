//! A view's elements side by side, as a device needs them. The view's gaps are never touched.
//!
//! The dimensions are laid out in the order of their strides. Those that are dense in the view
//! already make up one *run*, which is copied at once. A crop of 100 × 50 bytes from rows of 640
//! has runs of 100 bytes, and packs to strides of 1 and 100. A view that is one run is not copied.

use super::abi::CopySide;
use super::{Borrowed, Dimension};
use crate::buffer::ZeroedMemory;
use crate::{Error, ErrorKind};
use alloc::{format, vec::Vec};
use core::ptr::copy_nonoverlapping;

pub(super) struct Packing<'a> {
    view: &'a Borrowed,
    /// The view's, with positive strides in the same order of size. A stride of 0 stays.
    pub dims: Vec<Dimension>,
    pub bytes: usize,
    /// The sides that are stepped along, innermost first, after those within a run.
    outer: Vec<CopySide>,
    /// The bytes that are side by side in the view too.
    run: usize,
    /// `None` if the view is packed already.
    memory: Option<ZeroedMemory>,
}

impl<'a> Packing<'a> {
    pub fn new(view: &'a Borrowed) -> Result<Self, Error> {
        let too_big = || {
            let extents: Vec<_> = view.dims.iter().map(|dim| dim.extent).collect();
            let message = format!("there is no memory to pack a view with extents {extents:?}");
            Error::new(ErrorKind::OutOfMemory, message)
        };
        let is_empty = view.dims.iter().any(|dim| dim.extent < 1);
        let is_stepped = |&dim: &usize| view.dims[dim].extent > 1 && view.dims[dim].stride != 0;
        let mut order: Vec<_> = (0..view.dims.len()).filter(is_stepped).collect();
        order.sort_by_key(|&dim| view.dims[dim].stride.unsigned_abs());
        let unstepped = |dim: &Dimension| Dimension { stride: 0, ..*dim };
        let mut dims: Vec<_> = view.dims.iter().map(unstepped).collect();
        let mut bytes = usize::from(!is_empty) * view.scalar_bytes;
        let mut outer = Vec::new();
        let mut run = bytes;
        // Lays out one more side, and gives its packed stride.
        let mut add = |extent: i64, from_stride: i64| {
            let to_stride = (bytes / view.scalar_bytes) as i64;
            bytes = bytes.checked_mul(extent as usize).ok_or_else(too_big)?;
            if is_empty || outer.is_empty() && (to_stride == from_stride || extent == 1) {
                run = bytes;
            } else {
                outer.push(CopySide {
                    extent,
                    to_stride,
                    from_stride,
                });
            }
            Ok::<_, Error>(to_stride)
        };
        add(view.components as i64, view.component_stride)?;
        for dim in order {
            dims[dim].stride = add(view.dims[dim].extent, view.dims[dim].stride)?;
        }
        let memory = (!outer.is_empty()).then(|| ZeroedMemory::new(bytes).ok_or_else(too_big));
        Ok(Packing {
            view,
            dims,
            bytes,
            outer,
            run,
            memory: memory.transpose()?,
        })
    }

    pub fn host(&self) -> *mut u8 {
        let memory = self.memory.as_ref();
        memory.map_or(self.view.host, ZeroedMemory::aligned)
    }

    /// # Safety
    /// The view's elements can be read.
    pub unsafe fn pack(&self) {
        // SAFETY: Each run of the view can be read, and the packed memory has room for it.
        self.for_each_run(|view, packed| unsafe { copy_nonoverlapping(view, packed, self.run) });
    }

    /// # Safety
    /// The view's elements can be written.
    pub unsafe fn unpack(&self) {
        // SAFETY: Each run of the view can be written, and the packed memory holds it.
        self.for_each_run(|view, packed| unsafe { copy_nonoverlapping(packed, view, self.run) });
    }

    fn for_each_run(&self, copy: impl Fn(*mut u8, *mut u8)) {
        if let Some(memory) = &self.memory {
            self.walk(&self.outer, self.view.host, memory.aligned(), &copy);
        }
    }

    fn walk(
        &self,
        sides: &[CopySide],
        view: *mut u8,
        packed: *mut u8,
        copy: &impl Fn(*mut u8, *mut u8),
    ) {
        let Some((side, inner)) = sides.split_last() else {
            return copy(view, packed);
        };
        let step = |start: *mut u8, scalars: i64| {
            start.wrapping_offset(scalars as isize * self.view.scalar_bytes as isize)
        };
        for steps in 0..side.extent {
            let view = step(view, steps * side.from_stride);
            self.walk(inner, view, step(packed, steps * side.to_stride), copy);
        }
    }
}
