//! Reading and writing elements, which is the same for buffers and views.

use super::grid::Grid;
use super::{Buffer, Input, Lent, Output, Region, View, ViewMut, Viewable, ViewableMut};
use crate::Element;
use alloc::vec::Vec;
use core::fmt;
use core::ops::{Index, IndexMut};

/// `Debug` shows no more elements than this.
const SHOWN_ELEMENTS: usize = 256;

macro_rules! reading {
    ($Grid:ident $(<$borrow:lifetime>)? $(, $lend:item)?) => {
        impl<T: Element, const N: usize> $Grid<$($borrow,)? T, N> {
            /// Borrows all the elements.
            #[inline]
            pub fn view(&self) -> View<'_, T, N> {
                View::of(*self.readable())
            }

            /// The box of coordinates that have elements.
            pub fn region(&self) -> Region<N> {
                self.grid.region()
            }

            /// The first coordinate of each dimension.
            pub fn mins(&self) -> [i32; N] {
                self.region().mins()
            }

            /// The size of each dimension.
            pub fn extents(&self) -> [usize; N] {
                self.region().extents()
            }

            /// The extent of dimension 0, or 1 if there is none.
            pub fn width(&self) -> usize {
                *self.extents().first().unwrap_or(&1)
            }

            /// The extent of dimension 1, or 1 if there is none.
            pub fn height(&self) -> usize {
                *self.extents().get(1).unwrap_or(&1)
            }

            /// The extent of dimension 2, or 1 if there is none.
            pub fn channels(&self) -> usize {
                *self.extents().get(2).unwrap_or(&1)
            }

            /// Whether there is no element.
            pub fn is_empty(&self) -> bool {
                self.region().is_empty()
            }

            /// The element at a point, if it is in the region.
            #[inline]
            pub fn get(&self, point: [i32; N]) -> Option<&T> {
                // SAFETY: Each point's element can be read while `self` is borrowed.
                self.readable().address(point).map(|element| unsafe { &*element })
            }

            /// All the elements, with dimension 0 changing fastest.
            pub fn iter(&self) -> impl Iterator<Item = &T> + Clone + Send {
                // SAFETY: Each point's element can be read while `self` is borrowed.
                self.readable().addresses().map(|element| unsafe { &*element })
            }

            /// A copy of the elements, with dimension 0 changing fastest.
            pub fn to_vec(&self) -> Vec<T> {
                self.iter().copied().collect()
            }

            /// A dense copy, with the same coordinates.
            pub fn to_buffer(&self) -> Buffer<T, N> {
                let mut copy = Buffer::from_region(self.region());
                copy.copy_from(self);
                copy
            }

            /// A buffer with the same coordinates, and `convert` of each element.
            pub fn map<U: Element>(&self, mut convert: impl FnMut(T) -> U) -> Buffer<U, N> {
                let mut result = Buffer::from_region(self.region());
                for (to, from) in result.as_mut_slice().iter_mut().zip(self.iter()) {
                    *to = convert(*from);
                }
                result
            }
        }

        impl<T: Element, const N: usize> Viewable<T, N> for $Grid<$($borrow,)? T, N> {
            #[inline]
            fn as_view(&self) -> View<'_, T, N> {
                self.view()
            }

            $($lend)?
        }

        impl<T: Element, const N: usize> Index<[i32; N]> for $Grid<$($borrow,)? T, N> {
            type Output = T;

            #[inline]
            #[track_caller]
            fn index(&self, point: [i32; N]) -> &T {
                match self.get(point) {
                    Some(element) => element,
                    None => outside(point, self.region()),
                }
            }
        }

        /// Equal grids have the same region and equal elements, whatever their strides.
        impl<T: Element, const N: usize, V> PartialEq<V> for $Grid<$($borrow,)? T, N>
        where
            V: Viewable<T, N>,
        {
            fn eq(&self, other: &V) -> bool {
                let other = other.as_view();
                (self.mins(), self.extents()) == (other.mins(), other.extents())
                    && match (self.view().as_slice(), other.as_slice()) {
                        (Some(ours), Some(theirs)) => ours == theirs,
                        _ => self.iter().eq(other.iter()),
                    }
            }
        }

        impl<T: Element + Eq, const N: usize> Eq for $Grid<$($borrow,)? T, N> {}

        impl<T: Element, const N: usize> fmt::Debug for $Grid<$($borrow,)? T, N> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                describe(stringify!($Grid), self.view(), f)
            }
        }
    };
}

macro_rules! writing {
    ($Grid:ident $(<$borrow:lifetime>)? $(, $lend:item)?) => {
        impl<T: Element, const N: usize> $Grid<$($borrow,)? T, N> {
            /// Borrows all the elements for writing.
            #[inline]
            pub fn view_mut(&mut self) -> ViewMut<'_, T, N> {
                ViewMut::of(*self.writable())
            }

            /// The element at a point, if it is in the region.
            #[inline]
            pub fn get_mut(&mut self, point: [i32; N]) -> Option<&mut T> {
                // SAFETY: Only `self` reaches the element, and it is borrowed mutably.
                self.writable().address(point).map(|element| unsafe { &mut *element })
            }

            /// All the elements, with dimension 0 changing fastest.
            pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> + Send {
                // SAFETY: As for `get_mut`, and no two points share memory.
                self.writable().addresses().map(|element| unsafe { &mut *element })
            }

            /// Sets every element.
            pub fn fill(&mut self, value: T) {
                match self.view_mut().as_mut_slice() {
                    Some(elements) => elements.fill(value),
                    None => self.fill_with(|_| value),
                }
            }

            /// Sets the element at each point to `value(point)`.
            pub fn fill_with(&mut self, mut value: impl FnMut([i32; N]) -> T) {
                let points = self.region().coordinates();
                for (element, point) in self.iter_mut().zip(points) {
                    *element = value(point);
                }
            }

            /// Sets each element to the one that `source` has at the same point.
            ///
            /// # Panics
            /// If `source` lacks one of the points.
            #[track_caller]
            pub fn copy_from(&mut self, source: &(impl Viewable<T, N> + ?Sized)) {
                copy(source.as_view(), self.view_mut());
            }
        }

        impl<T: Element, const N: usize> ViewableMut<T, N> for $Grid<$($borrow,)? T, N> {
            #[inline]
            fn as_view_mut(&mut self) -> ViewMut<'_, T, N> {
                self.view_mut()
            }

            $($lend)?
        }

        impl<T: Element, const N: usize> IndexMut<[i32; N]> for $Grid<$($borrow,)? T, N> {
            #[inline]
            #[track_caller]
            fn index_mut(&mut self, point: [i32; N]) -> &mut T {
                match self.writable().address(point) {
                    // SAFETY: As for `get_mut`.
                    Some(element) => unsafe { &mut *element },
                    None => outside(point, self.region()),
                }
            }
        }
    };
}

reading!(
    Buffer,
    #[inline]
    fn lend(&self) -> Input<'_, T, N> {
        Ok(Lent::Whole(self))
    }
);
reading!(View<'_>);
reading!(ViewMut<'_>);
writing!(
    Buffer,
    #[inline]
    fn lend_mut(&mut self) -> Output<'_, T, N> {
        Ok(Lent::Whole(self))
    }
);
writing!(ViewMut<'_>);

impl<'a, T: Element, const N: usize> View<'a, T, N> {
    /// All the elements, if they are side by side with dimension 0 changing fastest.
    pub fn as_slice(&self) -> Option<&'a [T]> {
        // SAFETY: The slice is exactly the view's elements, which can be read for `'a`.
        self.grid.as_dense().map(|elements| unsafe { &*elements })
    }
}

impl<T: Element, const N: usize> ViewMut<'_, T, N> {
    /// All the elements, if they are side by side with dimension 0 changing fastest.
    pub fn as_mut_slice(&mut self) -> Option<&mut [T]> {
        let elements = self.grid.as_dense()?;
        // SAFETY: The slice is exactly the view's elements, and the view is borrowed mutably.
        Some(unsafe { &mut *elements })
    }

    #[inline]
    fn writable(&mut self) -> &Grid<T, N> {
        &self.grid
    }
}

#[track_caller]
fn copy<T: Element, const N: usize>(source: View<T, N>, mut target: ViewMut<T, N>) {
    let is_same_region = source.region() == target.region();
    if is_same_region && let (Some(from), Some(to)) = (source.as_slice(), target.as_mut_slice()) {
        return to.copy_from_slice(from);
    }
    for point in target.region().coordinates() {
        target[point] = source[point];
    }
}

#[cold]
#[track_caller]
fn outside<const N: usize>(point: [i32; N], region: Region<N>) -> ! {
    panic!("the point {point:?} is outside the region {region}")
}

/// Writes the region, and then the first elements as a list for each row.
fn describe<T: Element, const N: usize>(
    name: &str,
    view: View<T, N>,
    f: &mut fmt::Formatter<'_>,
) -> fmt::Result {
    write!(f, "{name} {} ", view.region())?;
    let mut elements = view.iter();
    let shown: Vec<_> = elements.by_ref().take(SHOWN_ELEMENTS).collect();
    let mut rows = f.debug_list();
    for row in shown.chunks(view.width().max(1)) {
        rows.entry(&format_args!("{row:?}"));
    }
    match elements.next() {
        Some(_) => rows.finish_non_exhaustive(),
        None => rows.finish(),
    }
}
