//! The arithmetic that maps coordinates to memory, shared by buffers and views.

use super::region::{Region, Whole, check_dimension};
use crate::runtime::Dimension;
use crate::{Element, Error, ErrorKind};
use alloc::{format, vec};
use core::{array, ops::Range};

/// Where the points of a region are. It neither owns nor borrows them.
///
/// The dimensions always make a valid [`Region`], and every method maps points to elements that
/// the grid had before, one to one.
#[derive(Clone, Copy)]
pub(crate) struct Grid<T, const N: usize> {
    /// The element at the min corner. It is aligned, and dangles only if there is no such element.
    pub host: *mut T,
    pub dims: [Dimension; N],
    pub(super) whole: Whole<N>,
}

// SAFETY: A grid is only an address. The types that hold one access it under the borrowing rules.
unsafe impl<T: Element, const N: usize> Send for Grid<T, N> {}
// SAFETY: As for `Send`.
unsafe impl<T: Element, const N: usize> Sync for Grid<T, N> {}

impl<T: Element, const N: usize> Grid<T, N> {
    /// Lays a zero-based region over `len` scalars at `start`, with its lowest address at the first
    /// of them. Strides count scalars.
    ///
    /// For extents `[3, 2]` and strides `[1, -4]`, 7 scalars are needed. Row 1 comes first in
    /// memory, so the min corner is 4 scalars after `start`.
    pub fn over(
        start: *mut T::Scalar,
        len: usize,
        extents: [usize; N],
        strides: [i128; N],
    ) -> Result<Self, Error> {
        let is_empty = Region::try_new([0; N], extents)?.is_empty();
        let mut needed = T::COMPONENTS as i128;
        // The scalars that lie before the min corner.
        let mut below = 0i128;
        for (extent, stride) in extents.into_iter().zip(strides) {
            let reach = stride.saturating_abs().saturating_mul(extent as i128 - 1);
            needed = needed.saturating_add(reach);
            below = below.saturating_add(if stride < 0 { reach } else { 0 });
        }
        if !is_empty && needed > len as i128 {
            let message = format!(
                "a view with extents {extents:?} needs a slice of {needed} {}, but was given {len}",
                T::SCALAR
            );
            return Err(Error::new(ErrorKind::OutOfBounds, message));
        }
        let dims = array::from_fn(|dim| {
            // A larger stride is never stepped along, and could overflow compiled code's sums.
            let is_usable = strides[dim].saturating_abs() <= len as i128;
            Dimension {
                min: 0,
                extent: extents[dim] as i64,
                stride: if is_usable {
                    strides[dim] as i64
                } else {
                    T::COMPONENTS as i64
                },
            }
        });
        let first = if is_empty { 0 } else { below as usize };
        let host = start.wrapping_add(first).cast();
        Ok(Grid {
            host,
            dims,
            whole: None,
        })
    }

    /// The strides of dense memory, or of dense rows `pitch` scalars apart.
    pub fn packed_strides(extents: [usize; N], pitch: Option<usize>) -> [i128; N] {
        let mut next = T::COMPONENTS as i128;
        array::from_fn(|dim| {
            let stride = match pitch {
                Some(pitch) if dim == 1 => pitch as i128,
                _ => next,
            };
            next = stride.saturating_mul(extents[dim] as i128);
            stride
        })
    }

    /// Refuses a grid in which two points share a scalar.
    pub fn without_overlap(self) -> Result<Self, Error> {
        if self.region().is_empty() || self.is_nested() || self.visits_scalars_once() {
            return Ok(self);
        }
        let message = format!(
            "a mutable view with extents {:?} and strides of {:?} scalars would overlap itself",
            self.region().extents(),
            self.dims.map(|dim| dim.stride),
        );
        Err(Error::new(ErrorKind::Overlap, message))
    }

    /// The quick test: whether each stride steps over all that the smaller ones reach, as in any
    /// usual layout. Extents `[3, 2]` with strides `[2, 3]` fail it, and yet their points are all
    /// apart.
    fn is_nested(&self) -> bool {
        let mut dims = self.dims;
        dims.sort_unstable_by_key(|dim| dim.stride.abs());
        let mut reach = T::COMPONENTS as i64;
        dims.iter().filter(|dim| dim.extent > 1).all(|dim| {
            let steps_over = dim.stride.abs() >= reach;
            reach += dim.stride.abs() * (dim.extent - 1);
            steps_over
        })
    }

    /// The exact test, which marks each scalar in a set of bits. It stops at the first that is
    /// marked twice, and so within as many steps as the memory has scalars.
    fn visits_scalars_once(&self) -> bool {
        let mut upright = *self;
        let mut scalars = T::COMPONENTS;
        for dim in &mut upright.dims {
            dim.stride = dim.stride.abs();
            scalars += (dim.stride * (dim.extent - 1)) as usize;
        }
        let mut seen = vec![0u8; scalars.div_ceil(8)];
        self.region().coordinates().all(|point| {
            let first = upright.offset(point) as usize;
            (first..first + T::COMPONENTS).all(|at| {
                seen[at / 8] ^= 1 << (at % 8);
                seen[at / 8] & (1 << (at % 8)) != 0
            })
        })
    }

    #[inline]
    pub fn region(&self) -> Region<N> {
        let mins = array::from_fn(|dim| self.dims[dim].min as i32);
        let extents = array::from_fn(|dim| self.dims[dim].extent as usize);
        Region::from_checked(mins, extents, self.whole)
    }

    /// The scalars from the min corner to a point of the region.
    #[inline]
    fn offset(&self, point: [i32; N]) -> i64 {
        let steps = self.dims.iter().zip(point);
        steps
            .map(|(dim, at)| (i64::from(at) - dim.min) * dim.stride)
            .sum()
    }

    #[inline]
    fn shifted(&self, scalars: i64) -> *mut T {
        let host = self.host.cast::<T::Scalar>();
        host.wrapping_offset(scalars as isize).cast()
    }

    /// The address of a point, if it is in the region.
    #[inline]
    pub fn address(&self, point: [i32; N]) -> Option<*mut T> {
        let holds =
            |(dim, at): (&Dimension, i32)| ((i64::from(at) - dim.min) as u64) < dim.extent as u64;
        let is_inside = self.dims.iter().zip(point).all(holds);
        is_inside.then(|| self.shifted(self.offset(point)))
    }

    /// The address of every point, with dimension 0 changing fastest.
    pub fn addresses(self) -> impl Iterator<Item = *mut T> + Clone + Send {
        let points = self.region().coordinates();
        points.map(move |point| self.shifted(self.offset(point)))
    }

    /// All the elements, if they are side by side and in order.
    pub fn as_dense(&self) -> Option<*mut [T]> {
        let mut len = usize::from(!self.region().is_empty());
        for dim in &self.dims {
            if len > 0 && dim.extent > 1 && dim.stride != (len * T::COMPONENTS) as i64 {
                return None;
            }
            len *= dim.extent as usize;
        }
        Some(core::ptr::slice_from_raw_parts_mut(self.host, len))
    }

    #[track_caller]
    pub fn with_min(mut self, mins: [i32; N]) -> Self {
        let mins = self.region().with_min(mins).mins();
        for (dim, min) in self.dims.iter_mut().zip(mins) {
            dim.min = min.into();
        }
        self
    }

    pub fn within(mut self, whole: Region<N>) -> Self {
        self.whole = self.region().within(whole).whole;
        self
    }

    #[track_caller]
    pub fn crop(self, dim: usize, range: Range<i32>) -> Self {
        self.restrict(dim, range.start.into()..range.end.into())
    }

    #[track_caller]
    fn restrict(mut self, dim: usize, wanted: Range<i64>) -> Self {
        check_dimension::<N>(dim);
        let Dimension { min, extent, .. } = self.dims[dim];
        let held = min..min + extent;
        assert!(
            held.start <= wanted.start && wanted.start <= wanted.end && wanted.end <= held.end,
            "{wanted:?} is not within {held:?}, the range of dimension {dim}"
        );
        assert!(
            wanted.end > i32::MIN.into(),
            "an empty range cannot start at i32::MIN"
        );
        self.dims[dim].min = wanted.start;
        self.dims[dim].extent = wanted.end - wanted.start;
        self.move_corner(dim, wanted.start - min)
    }

    /// Moves the min corner along a dimension. An empty grid has no element to move to.
    fn move_corner(mut self, dim: usize, steps: i64) -> Self {
        if !self.region().is_empty() {
            self.host = self.shifted(steps * self.dims[dim].stride);
        }
        self
    }

    #[track_caller]
    pub fn flip(self, dim: usize) -> Self {
        check_dimension::<N>(dim);
        let mut flipped = self.move_corner(dim, self.dims[dim].extent - 1);
        flipped.dims[dim].stride = -self.dims[dim].stride;
        flipped
    }

    #[track_caller]
    pub fn transpose(mut self, first: usize, second: usize) -> Self {
        check_dimension::<N>(first.max(second));
        self.dims.swap(first, second);
        if let Some(whole) = &mut self.whole {
            whole.swap(first, second);
        }
        self
    }

    #[track_caller]
    pub fn slice<const M: usize>(self, dim: usize, at: i32) -> Grid<T, M> {
        const { assert!(M + 1 == N) };
        let Grid { host, dims, whole } = self.restrict(dim, at.into()..i64::from(at) + 1);
        let kept: [usize; M] = array::from_fn(|place| place + usize::from(place >= dim));
        let dims = kept.map(|dim| dims[dim]);
        let whole = whole.map(|whole| kept.map(|dim| whole[dim]));
        Grid { host, dims, whole }
    }

    /// The same memory as scalars, with the components as a new last dimension.
    pub fn components<const M: usize>(self) -> Grid<T::Scalar, M> {
        const { assert!(M == N + 1 && T::COMPONENTS <= i32::MAX as usize) };
        let last = Dimension {
            min: 0,
            extent: T::COMPONENTS as i64,
            stride: 1,
        };
        let dims = array::from_fn(|dim| *self.dims.get(dim).unwrap_or(&last));
        let all = (0, T::COMPONENTS as i32);
        let whole = (self.whole).map(|whole| array::from_fn(|dim| *whole.get(dim).unwrap_or(&all)));
        let host = self.host.cast();
        Grid { host, dims, whole }
    }
}
