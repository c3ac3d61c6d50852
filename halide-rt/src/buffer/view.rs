//! Borrowed grids, and their reshaping.

use super::grid::Grid;
use crate::runtime::Dimension;
use crate::{Element, Error, Region};
use core::{marker::PhantomData, ops::Range};

/// A borrowed grid of elements, with any strides. Reshaping one copies nothing.
///
/// ```
/// # use halide_rt::View;
/// let bytes = [1, 2, 3, 4, 5, 6, 0, 0, 7, 8, 9, 10, 11, 12];
/// let pixels = View::<[u8; 3], 2>::from_scalars(&bytes, [2, 2], 8)?;
/// assert_eq!(pixels.flip(0)[[0, 1]], [10, 11, 12]);
/// # Ok::<(), halide_rt::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct View<'a, T: Element, const N: usize> {
    /// Each point's element can be read for `'a`.
    pub(crate) grid: Grid<T, N>,
    borrow: PhantomData<&'a T>,
}

/// A mutably borrowed grid of elements, in which no two points share memory.
///
/// Reshaping consumes it. To keep it, reshape `.view_mut()` instead.
pub struct ViewMut<'a, T: Element, const N: usize> {
    /// Each point's element can be read and written for `'a`, and only through that point.
    pub(crate) grid: Grid<T, N>,
    borrow: PhantomData<&'a mut T>,
}

macro_rules! view_methods {
    ($View:ident, $pointer:ident, $check:expr $(, $mut:tt)?) => {
        impl<'a, T: Element, const N: usize> $View<'a, T, N> {
            /// Borrows the start of a slice as a dense grid, with dimension 0 innermost.
            ///
            /// # Errors
            /// If the slice is too short, or an extent does not fit in `i32`.
            pub fn from_slice(data: &'a $($mut)? [T], extents: [usize; N]) -> Result<Self, Error> {
                let strides = Grid::<T, N>::packed_strides(extents, None);
                Self::over(data, extents, strides)
            }

            /// Borrows a slice with strides that count elements. The point with the lowest
            /// address is `data[0]`, so a negative stride runs from the far end.
            ///
            /// # Errors
            /// As for [`Self::from_slice`], and if a mutable view would overlap itself.
            pub fn strided(
                data: &'a $($mut)? [T],
                extents: [usize; N],
                strides: [isize; N],
            ) -> Result<Self, Error> {
                let strides = strides.map(|stride| stride as i128 * T::COMPONENTS as i128);
                Self::over(data, extents, strides)
            }

            /// Borrows scalars as rows of whole elements. The rows start `pitch` scalars apart,
            /// and any further dimensions follow with no gaps.
            ///
            /// # Errors
            /// As for [`Self::strided`].
            pub fn from_scalars(
                data: &'a $($mut)? [T::Scalar],
                extents: [usize; N],
                pitch: usize,
            ) -> Result<Self, Error> {
                let strides = Grid::<T, N>::packed_strides(extents, Some(pitch));
                Self::over(data, extents, strides)
            }

            fn over<E: Element>(
                data: &'a $($mut)? [E],
                extents: [usize; N],
                strides: [i128; N],
            ) -> Result<Self, Error> {
                let len = data.len() * E::COMPONENTS;
                let grid = Grid::over(data.$pointer() as *mut T::Scalar, len, extents, strides);
                grid.and_then($check).map(Self::of)
            }

            /// The grid must come from memory that is borrowed in this way for `'a`.
            #[inline]
            pub(super) fn of(grid: Grid<T, N>) -> Self {
                let borrow = PhantomData;
                $View { grid, borrow }
            }

            /// # Safety
            /// The dimensions make a valid region, whose elements are borrowed in this way for `'a`.
            pub(crate) unsafe fn from_raw(host: *mut T, dims: [Dimension; N]) -> Self {
                Self::of(Grid { host, dims, whole: None })
            }

            /// A view's elements are always on the host, unlike a buffer's.
            #[inline]
            pub(super) fn readable(&self) -> &Grid<T, N> {
                &self.grid
            }

            /// Moves the origin, so that the same elements start at `mins`.
            ///
            /// # Panics
            /// If a coordinate would not fit in `i32`.
            #[track_caller]
            #[must_use]
            pub fn with_min(self, mins: [i32; N]) -> Self {
                Self::of(self.grid.with_min(mins))
            }

            /// Tells pipelines that this is a part of an image with the region `whole`, as
            /// [`Region::within`] does.
            ///
            /// Moving, cropping or flipping the view afterwards leaves the whole as it is. Where
            /// dimensions are swapped, dropped or added, the whole's are too.
            #[must_use]
            pub fn within(self, whole: Region<N>) -> Self {
                Self::of(self.grid.within(whole))
            }

            /// Keeps a part of one dimension. The elements keep their coordinates.
            ///
            /// # Panics
            /// If the range is not within the dimension's.
            #[track_caller]
            #[must_use]
            pub fn crop(self, dim: usize, range: Range<i32>) -> Self {
                Self::of(self.grid.crop(dim, range))
            }

            /// Reverses one dimension, which keeps its range.
            ///
            /// # Panics
            /// If there is no such dimension.
            #[track_caller]
            #[must_use]
            pub fn flip(self, dim: usize) -> Self {
                Self::of(self.grid.flip(dim))
            }

            /// Swaps two dimensions.
            ///
            /// # Panics
            /// If there is no such dimension.
            #[track_caller]
            #[must_use]
            pub fn transpose(self, first: usize, second: usize) -> Self {
                Self::of(self.grid.transpose(first, second))
            }
        }

        rank_methods!($View: 0 1, 1 2, 2 3, 3 4, 4 5, 5 6, 6 7, 7 8);
    };
}

/// Stable Rust cannot say `N - 1` in a type, so each pair of ranks has its own `impl`.
macro_rules! rank_methods {
    ($View:ident: $($fewer:literal $more:literal),*) => {$(
        impl<'a, T: Element> $View<'a, T, $more> {
            /// Fixes one coordinate, and drops its dimension.
            ///
            /// # Panics
            /// If `at` is not within the dimension's range.
            #[track_caller]
            #[must_use]
            pub fn slice(self, dim: usize, at: i32) -> $View<'a, T, $fewer> {
                $View::of(self.grid.slice(dim, at))
            }
        }

        impl<'a, T: Element> $View<'a, T, $fewer> {
            /// Makes the components of each element a last dimension, so that an image of
            /// `[u8; 3]` becomes an interleaved `(x, y, c)` of `u8`.
            #[must_use]
            pub fn components(self) -> $View<'a, T::Scalar, $more> {
                $View::of(self.grid.components())
            }
        }
    )*};
}

view_methods!(View, as_ptr, Ok);
view_methods!(ViewMut, as_mut_ptr, Grid::without_overlap, mut);

impl<'a, T: Element, const N: usize> From<ViewMut<'a, T, N>> for View<'a, T, N> {
    fn from(view: ViewMut<'a, T, N>) -> Self {
        View::of(view.grid)
    }
}
