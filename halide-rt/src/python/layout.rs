//! From an array's axes to the dimensions that compiled code takes.
//!
//! An array of `u16` with the shape `(480, 640, 3)` and strides of `(3840, 6, 2)` bytes is, as an
//! `In<[u16; 3], 2>`, two dimensions with the extents 640 and 480 and strides of 3 and 1920 scalars.

use super::array::{Array, Axis, Home};
use super::description::Schedule;
use super::instance::Slot;
use super::native::Memory;
use super::shapes::shape_text;
use crate::ScalarType;
use crate::runtime::Dimension;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use std::ptr;

/// Refuses an array that has an axis too long for a coordinate.
pub fn check_lengths(array: &Array) -> PyResult<()> {
    if array.axes.iter().all(|it| i32::try_from(it.length).is_ok()) {
        return Ok(());
    }
    Err(PyValueError::new_err(format!(
        "`{}` must have no axis longer than {}, but has the shape {}",
        array.name,
        i32::MAX,
        shape_text(array.shape())
    )))
}

/// Whether the schedule's code can use the array's own memory.
pub fn is_usable(array: &Array, schedule: &Schedule) -> bool {
    let bytes = array.scalar_bytes();
    let is_whole =
        |axis: &Axis| axis.length < 2 || axis.stride.unsigned_abs().is_multiple_of(bytes);
    let has_whole_scalars = !array.is_byte_swapped
        && array.address.is_multiple_of(bytes)
        && array.axes.iter().all(is_whole);
    let is_plain = || array.is_dense() && array.moved_span() == array.span();
    array.is_empty() || has_whole_scalars && (schedule.takes_any_layout || is_plain())
}

/// Whether a `bool` of the host's is neither 0 nor 1. NumPy takes it for `True`, and Pillow makes such
/// arrays, but compiled code could index out of bounds with it.
pub fn has_odd_bools(array: &Array) -> bool {
    /// The `|` of all the bytes. The outermost axis comes first.
    ///
    /// # Safety
    /// They can be read.
    unsafe fn union(address: usize, axes: &[Axis]) -> u8 {
        // SAFETY: Each address is that of one of the array's elements.
        unsafe {
            match axes {
                [] => ptr::with_exposed_provenance::<u8>(address).read(),
                [Axis { length, stride: 1 }] => {
                    let start = ptr::with_exposed_provenance::<u8>(address);
                    (0..*length).fold(0, |all, place| all | start.add(place).read())
                }
                [outer, inner @ ..] => (0..outer.length as isize).fold(0, |all, step| {
                    all | union(address.wrapping_add_signed(step * outer.stride), inner)
                }),
            }
        }
    }

    if array.scalar != Some(ScalarType::Bool) || array.home == Home::Cuda || array.is_empty() {
        return false;
    }
    let mut axes = array.axes.clone();
    axes.retain(|axis| axis.length > 1 && axis.stride != 0);
    axes.sort_by_key(|axis| std::cmp::Reverse(axis.stride.unsigned_abs()));
    let address = array.address;
    // SAFETY: The array holds its memory, which is on the host.
    (array.object.py()).detach(|| unsafe { union(address, &axes) }) > 1
}

/// The array must be [usable](is_usable).
pub fn memory(array: &Array, slot: Slot) -> Memory {
    let is_empty = array.is_empty();
    let dims = array.axes[..slot.rank()]
        .iter()
        .rev()
        .map(|axis| Dimension {
            min: 0,
            extent: axis.length as i64,
            // A stride that is never stepped along may be anything, and could overflow compiled code's sums.
            stride: match axis.length > 1 && !is_empty {
                true => axis.stride as i64 / array.scalar_bytes() as i64,
                false => slot.part.metadata.components as i64,
            },
        });
    let channels = array
        .axes
        .get(slot.rank())
        .filter(|axis| axis.length > 1 && !is_empty);
    let on_device = (array.home == Home::Cuda).then(|| array.moved_span());
    Memory {
        slot,
        address: array.address,
        dims: dims.collect(),
        whole: None,
        component_stride: channels
            .map_or(1, |axis| axis.stride as i64 / array.scalar_bytes() as i64),
        is_dense: (on_device.as_ref())
            .is_none_or(|span| array.is_dense() && span.start == array.address),
        on_device,
    }
}
