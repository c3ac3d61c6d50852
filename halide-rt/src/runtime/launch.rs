//! What the functions of a `#[kernel]` need. Its compiled code takes three dimensions.

use super::Dimension;
use crate::buffer::Lent;
use crate::error::or_panic;
use crate::{Buffer, Element, Error, ErrorKind, Region, Stage, View, ViewMut, Viewable};
use alloc::format;
use core::slice;

/// Stands for each dimension that a buffer lacks.
pub(super) const ABSENT: Dimension = Dimension {
    min: 0,
    extent: 1,
    stride: 0,
};

/// The region of a buffer. It copies nothing from a device.
#[inline]
pub fn region<T: Element, const N: usize>(
    kernel: &str,
    buffer: &(impl Viewable<T, N> + ?Sized),
) -> Result<Region<N>, Error> {
    Ok(match buffer.lend().map_err(|error| error.within(kernel))? {
        Lent::Whole(buffer) => buffer.grid.region(),
        Lent::Part(view) => view.grid.region(),
    })
}

/// The region that all the named buffers have.
#[inline]
pub fn common_region<const N: usize>(
    kernel: &str,
    regions: &[(&str, Region<N>)],
) -> Result<Region<N>, Error> {
    let (leader, wanted) = regions[0];
    match regions.iter().find(|(_, region)| *region != wanted) {
        None => Ok(wanted),
        Some((name, region)) => Err(Error::new(
            ErrorKind::OutOfBounds,
            format!(
                "{kernel}: `{name}` has the region {region}, but `{leader}` has {wanted}: crop them alike"
            ),
        )),
    }
}

/// A view of one element, at a point.
#[inline]
pub fn one<T: Element, const N: usize>(value: &T, at: [i32; N]) -> View<'_, T, N> {
    or_panic(View::from_slice(slice::from_ref(value), [1; N])).with_min(at)
}

#[inline]
pub fn one_mut<T: Element, const N: usize>(value: &mut T, at: [i32; N]) -> ViewMut<'_, T, N> {
    or_panic(ViewMut::from_slice(slice::from_mut(value), [1; N])).with_min(at)
}

/// Ends the call of an element kernel as a function, which has no other way to fail.
#[inline]
#[track_caller]
pub fn finish(result: Result<(), Error>) {
    or_panic(result);
}

/// What an element kernel takes for an `In<T, N>`: a buffer from Rust, and a stage from a pipeline.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a reference to a buffer of `{T}` with {N} dimensions"
)]
pub trait Gathered<T: Element, const N: usize> {
    type Source: Viewable<T, N> + ?Sized;

    fn source(&self) -> &Self::Source;
}

impl<T: Element, const N: usize, V: Viewable<T, N> + ?Sized> Gathered<T, N> for &V {
    type Source = V;

    fn source(&self) -> &V {
        self
    }
}

impl<T: Element, const N: usize> Gathered<T, N> for Stage<T, N> {
    type Source = Buffer<T, N>;

    fn source(&self) -> &Buffer<T, N> {
        crate::language::expansion::never_run()
    }
}
