//! Checks that compiled code is alone in the memory that it writes.

use super::array::{Array, Home};
use crate::buffer::Grid;
use crate::runtime::abi::MOST_DIMENSIONS;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use std::ptr;

/// An array's dimensions, its channels, and the bytes of one scalar.
const MOST_SIDES: usize = MOST_DIMENSIONS + 2;

/// Refuses to write an array that is read-only, or that shares a byte with itself or another.
///
/// Gives whether some other array reaches into its span, as two channels of one image do.
pub fn check_written<'a>(
    written: &Array,
    others: impl Iterator<Item = &'a Array<'a, 'a>>,
    scripts: &Bound<PyModule>,
) -> PyResult<bool> {
    let name = written.name;
    if !written.is_writable {
        let text = format!("`{name}` must be writable, but is read-only");
        return Err(PyValueError::new_err(text));
    }
    if overlaps_itself(written) {
        let text = format!("`{name}` must not overlap itself, but its strides make it do so");
        return Err(PyValueError::new_err(text));
    }
    let span = written.moved_span();
    let mut is_entangled = false;
    for other in others.filter(|other| (other.home == Home::Cuda) == (written.home == Home::Cuda)) {
        let theirs = other.moved_span();
        if span.start.max(theirs.start) >= span.end.min(theirs.end) {
            continue;
        }
        let layouts = (layout(written), layout(other));
        if scripts.call_method1("share_memory", layouts)?.is_truthy()? {
            let text = format!("`{name}` must not overlap `{}`, but does", other.name);
            return Err(PyValueError::new_err(text));
        }
        is_entangled = true;
    }
    Ok(is_entangled)
}

fn overlaps_itself(array: &Array) -> bool {
    if array.is_dense() {
        return false;
    }
    let (mut extents, mut strides) = ([1; MOST_SIDES], [1; MOST_SIDES]);
    extents[0] = array.scalar_bytes();
    for (side, axis) in (1..).zip(&array.axes) {
        (extents[side], strides[side]) = (axis.length, axis.stride as i128);
    }
    let bytes = Grid::<u8, MOST_SIDES>::over(ptr::null_mut(), array.span().len(), extents, strides);
    bytes.and_then(Grid::without_overlap).is_err()
}

/// What `share_memory` takes.
fn layout(array: &Array) -> (usize, Vec<usize>, Vec<isize>, usize) {
    let strides = array.axes.iter().map(|axis| axis.stride).collect();
    (array.address, array.shape(), strides, array.scalar_bytes())
}
