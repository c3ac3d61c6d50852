//! Slices of any plain type of pixel, as views.

use crate::{Element, Error, View, ViewMut};
use bytemuck::{Pod, cast_slice, cast_slice_mut};

impl<'a, T: Element<Scalar: Pod>, const N: usize> View<'a, T, N> {
    /// Borrows pixels of any plain type as elements of the same size. The rows start `pitch` pixels
    /// apart, and any further dimensions follow with no gaps.
    ///
    /// ```
    /// # use halide_rt::View;
    /// let words = [u32::from_ne_bytes([1, 2, 3, 4]); 6];
    /// let pixels = View::<[u8; 4], 2>::from_pixels(&words, [2, 2], 3)?;
    /// assert_eq!(pixels[[1, 1]], [1, 2, 3, 4]);
    /// # Ok::<(), halide_rt::Error>(())
    /// ```
    ///
    /// A pixel of another size, or with less alignment, does not compile:
    ///
    /// ```compile_fail,E0080
    /// halide_rt::View::<[u8; 3], 2>::from_pixels(&[0u32; 6], [2, 2], 3);
    /// ```
    ///
    /// # Errors
    /// As for [`Self::from_slice`].
    pub fn from_pixels<P: Pod>(
        data: &'a [P],
        extents: [usize; N],
        pitch: usize,
    ) -> Result<Self, Error> {
        Self::from_scalars(cast_slice(data), extents, in_scalars::<P, T>(pitch))
    }
}

impl<'a, T: Element<Scalar: Pod>, const N: usize> ViewMut<'a, T, N> {
    /// As [`View::from_pixels`], for writing.
    ///
    /// # Errors
    /// As for [`Self::strided`].
    pub fn from_pixels<P: Pod>(
        data: &'a mut [P],
        extents: [usize; N],
        pitch: usize,
    ) -> Result<Self, Error> {
        Self::from_scalars(cast_slice_mut(data), extents, in_scalars::<P, T>(pitch))
    }
}

fn in_scalars<P, T: Element>(pixels: usize) -> usize {
    const {
        assert!(
            size_of::<P>() == size_of::<T>(),
            "the pixel and the element differ in size"
        );
        assert!(
            align_of::<P>() >= align_of::<T>(),
            "the pixel is less aligned than the element"
        );
    }
    pixels.saturating_mul(T::COMPONENTS)
}
