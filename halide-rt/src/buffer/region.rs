//! Boxes of coordinates.

use crate::error::{Error, ErrorKind, or_panic};
use crate::runtime::Dimension;
use alloc::format;
use core::{array, fmt, ops::Range};

/// A box of coordinates. In each dimension its min, extent and max all fit in `i32`.
///
/// ```
/// # use halide_rt::Region;
/// let region = Region::new([640, 480]).with_min([-1, 0]);
/// assert_eq!(region, Region::from([-1..639, 0..480]));
/// ```
///
/// It may also know that it is a tile of a larger image: see [`Self::within`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Region<const N: usize> {
    mins: [i32; N],
    extents: [usize; N],
    pub(super) whole: Whole<N>,
}

/// The min and the extent of each dimension of the image that a box is a part of, if it was given one.
pub(super) type Whole<const N: usize> = Option<[(i32, i32); N]>;

impl<const N: usize> Region<N> {
    /// The box of this size that starts at the origin.
    ///
    /// # Panics
    /// If an extent does not fit in `i32`.
    #[track_caller]
    pub fn new(extents: [usize; N]) -> Self {
        or_panic(Self::try_new([0; N], extents))
    }

    /// The box of this size that starts at `mins`, unless a coordinate would not fit in `i32`.
    pub fn try_new(mins: [i32; N], extents: [usize; N]) -> Result<Self, Error> {
        for (dim, (min, extent)) in mins.into_iter().zip(extents).enumerate() {
            let max = i32::try_from(extent).map(|extent| min.checked_add(extent - 1));
            if !matches!(max, Ok(Some(_))) {
                let message = format!(
                    "dimension {dim}, with min {min} and extent {extent}, does not fit in i32"
                );
                return Err(Error::new(ErrorKind::Overflow, message));
            }
        }
        Ok(Self::from_checked(mins, extents, None))
    }

    /// For mins and extents that have been through [`Self::try_new`].
    pub(super) fn from_checked(mins: [i32; N], extents: [usize; N], whole: Whole<N>) -> Self {
        Region {
            mins,
            extents,
            whole,
        }
    }

    /// The box of the same size that starts at `mins`. Its [whole](Self::within) stays where it is.
    ///
    /// # Panics
    /// If a coordinate would not fit in `i32`.
    #[track_caller]
    #[must_use]
    pub fn with_min(self, mins: [i32; N]) -> Self {
        Region {
            whole: self.whole,
            ..or_panic(Self::try_new(mins, self.extents))
        }
    }

    /// The same box, as a part of an image with the region `whole`.
    ///
    /// A pipeline sees `whole` in `width()`, `range()`, boundary conditions and `#[extent_of]`. It
    /// computes only the part of an output, and reads only the part of an input. A call gives an
    /// error if a part is neither empty nor inside its whole.
    ///
    /// If `whole` is itself a part of an image, this becomes a part of that same image.
    ///
    /// ```
    /// # use halide_rt::Region;
    /// let image = Region::new([640, 480]);
    /// let strip = Region::from([0..640, 100..120]).within(image);
    /// assert_eq!((strip.extents(), strip.whole()), ([640, 20], image));
    /// ```
    #[must_use]
    pub fn within(mut self, whole: Region<N>) -> Self {
        let Region { mins, extents, .. } = whole.whole();
        self.whole = Some(array::from_fn(|dim| (mins[dim], extents[dim] as i32)));
        self
    }

    /// The region that a pipeline sees: the one given to [`Self::within`], or else this one.
    pub fn whole(&self) -> Self {
        self.whole.map_or(*self, |whole| {
            let extents = whole.map(|(_, extent)| extent as usize);
            Self::from_checked(whole.map(|(min, _)| min), extents, None)
        })
    }

    /// The dimensions of the image that this is a part of, as compiled code takes them. It relies on
    /// the check that is made here.
    #[inline]
    pub(crate) fn checked_whole(&self) -> Result<Option<[Dimension; N]>, Error> {
        self.whole.map(|_| self.dimensions_of_whole()).transpose()
    }

    /// It is out of line, so that a call on whole buffers carries none of its code.
    #[inline(never)]
    fn dimensions_of_whole(self) -> Result<[Dimension; N], Error> {
        let whole = self.whole();
        let juts_out =
            |&dim: &usize| self.mins[dim] < whole.mins[dim] || self.end(dim) > whole.end(dim);
        match (0..N).find(juts_out).filter(|_| !self.is_empty()) {
            None => Ok(whole.dimensions()),
            Some(dim) => Err(Error::new(
                ErrorKind::OutOfBounds,
                format!("the part {self} reaches outside its whole in dimension {dim}"),
            )),
        }
    }

    /// With strides of 0.
    pub(crate) fn dimensions(&self) -> [Dimension; N] {
        array::from_fn(|dim| Dimension {
            min: self.mins[dim].into(),
            extent: self.extents[dim] as i64,
            stride: 0,
        })
    }

    /// The first coordinate of each dimension.
    pub fn mins(&self) -> [i32; N] {
        self.mins
    }

    /// The size of each dimension.
    pub fn extents(&self) -> [usize; N] {
        self.extents
    }

    /// The coordinates of one dimension.
    ///
    /// # Panics
    /// If there is no such dimension, or it includes `i32::MAX`, which no `Range<i32>` can.
    #[track_caller]
    pub fn range(&self, dim: usize) -> Range<i32> {
        check_dimension::<N>(dim);
        let end = self.mins[dim].checked_add(self.extents[dim] as i32);
        self.mins[dim]..end.expect("a range cannot include i32::MAX")
    }

    /// Whether there is no point in the box.
    pub fn is_empty(&self) -> bool {
        self.extents.contains(&0)
    }

    /// Whether the point is in the box.
    pub fn contains(&self, point: [i32; N]) -> bool {
        (0..N).all(|dim| (i64::from(self.mins[dim])..self.end(dim)).contains(&point[dim].into()))
    }

    /// Every point, with dimension 0 changing fastest.
    pub fn coordinates(&self) -> Coordinates<N> {
        let next = (!self.is_empty()).then_some(self.mins);
        let region = *self;
        Coordinates { region, next }
    }

    fn end(&self, dim: usize) -> i64 {
        i64::from(self.mins[dim]) + self.extents[dim] as i64
    }
}

#[track_caller]
pub(super) fn check_dimension<const N: usize>(dim: usize) {
    assert!(dim < N, "there is no dimension {dim} among {N}");
}

impl<const N: usize> From<[Range<i32>; N]> for Region<N> {
    /// A range that ends before it starts is empty.
    ///
    /// # Panics
    /// If an extent does not fit in `i32`.
    #[track_caller]
    fn from(ranges: [Range<i32>; N]) -> Self {
        let mins = array::from_fn(|dim| ranges[dim].start);
        or_panic(Self::try_new(mins, ranges.map(|range| range.len())))
    }
}

impl<const N: usize> fmt::Debug for Region<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ranges: [_; N] = array::from_fn(|dim| i64::from(self.mins[dim])..self.end(dim));
        write!(f, "{ranges:?}")?;
        match self.whole {
            Some(_) => write!(f, " within {}", self.whole()),
            None => Ok(()),
        }
    }
}

impl<const N: usize> fmt::Display for Region<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// The points of a [`Region`], with dimension 0 changing fastest.
#[derive(Clone, Debug)]
pub struct Coordinates<const N: usize> {
    region: Region<N>,
    next: Option<[i32; N]>,
}

impl<const N: usize> Iterator for Coordinates<N> {
    type Item = [i32; N];

    #[inline]
    fn next(&mut self) -> Option<[i32; N]> {
        let point = self.next?;
        let mut next = point;
        for (dim, coordinate) in next.iter_mut().enumerate() {
            if i64::from(*coordinate) + 1 < self.region.end(dim) {
                *coordinate += 1;
                self.next = Some(next);
                return Some(point);
            }
            *coordinate = self.region.mins[dim];
        }
        self.next = None;
        Some(point)
    }
}

impl<const N: usize> core::iter::FusedIterator for Coordinates<N> {}
