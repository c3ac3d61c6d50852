//! The `ndarray` crate's arrays, as views.

use crate::runtime::Dimension;
use crate::{Element, Error, ErrorKind, Region, View, ViewMut};
use alloc::format;
use core::array;
use ndarray::{ArrayBase, ArrayRef, Data, DataMut, Dim, Dimension as Axes, IxDyn};

/// The axes of an array that may have `N` of them.
#[diagnostic::on_unimplemented(
    message = "an array with the axes `{Self}` does not have {N} dimensions"
)]
pub trait MayHave<const N: usize>: Axes {}

impl<const N: usize> MayHave<N> for Dim<[usize; N]> where Self: Axes {}
impl<const N: usize> MayHave<N> for IxDyn {}

viewable! {
    /// The axes are reversed, so `array[[y, x]]` is the point `(x, y)`.
    impl[T: Element, S, D: MayHave<N>, const N: usize] <T, N> for ArrayBase<S, D>,
    where [S: Data<Elem = T>] view,
    where [S: DataMut] view_mut,
}

viewable! {
    /// The axes are reversed, so `array[[y, x]]` is the point `(x, y)`.
    impl[T: Element, D, const N: usize] <T, N> for ArrayRef<T, D>,
    where [D: MayHave<N>] view,
    where [] view_mut,
}

fn view<T: Element, const N: usize>(
    array: &ArrayRef<T, impl Axes>,
) -> Result<View<'_, T, N>, Error> {
    // SAFETY: These are the array's elements, and it is borrowed.
    Ok(unsafe { View::from_raw(array.as_ptr().cast_mut(), dims(array)?) })
}

fn view_mut<T: Element, const N: usize>(
    array: &mut ArrayRef<T, impl Axes>,
) -> Result<ViewMut<'_, T, N>, Error> {
    // SAFETY: These are the array's elements, and no two of a mutable array's share memory.
    Ok(unsafe { ViewMut::from_raw(array.as_mut_ptr(), dims(array)?) })
}

fn dims<T: Element, const N: usize>(
    array: &ArrayRef<T, impl Axes>,
) -> Result<[Dimension; N], Error> {
    let (shape, strides) = (array.shape(), array.strides());
    if shape.len() != N {
        let message = format!("an array of shape {shape:?} does not have {N} dimensions");
        return Err(Error::new(ErrorKind::Precondition, message));
    }
    let region = Region::<N>::try_new([0; N], array::from_fn(|dim| shape[N - 1 - dim]))?;
    Ok(array::from_fn(|dim| {
        let extent = region.extents()[dim] as i64;
        // A stride that is never stepped along may be anything, and could overflow.
        let is_stepped = extent > 1 && !region.is_empty();
        let stride = if is_stepped { strides[N - 1 - dim] } else { 1 };
        Dimension {
            min: 0,
            extent,
            stride: stride as i64 * T::COMPONENTS as i64,
        }
    }))
}
