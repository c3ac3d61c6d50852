//! Grids of elements, owned and borrowed.

mod access;
mod foreign;
mod grid;
mod owned;
mod region;
mod residence;
mod view;

pub(crate) use grid::Grid;
pub use owned::Buffer;
pub(crate) use owned::ZeroedMemory;
pub use region::{Coordinates, Region};
#[cfg(feature = "python")]
pub(crate) use residence::DEVICE_ALIGNMENT;
pub(crate) use residence::{Input, Lent, Output};
pub use view::{View, ViewMut};

use crate::Element;
use alloc::boxed::Box;

/// What a pipeline can read as an `In<T, N>`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a buffer of `{T}` with {N} dimensions",
    note = "pass a reference to a `Buffer<{T}, {N}>`, or a slice for one dimension; `View::from_slice` gives a slice more",
    note = "other crates' grids need halide-rt's feature `image`, `imgref` or `ndarray`"
)]
pub trait Viewable<T: Element, const N: usize> {
    /// Borrows all the elements.
    fn as_view(&self) -> View<'_, T, N>;

    #[doc(hidden)]
    #[inline]
    fn lend(&self) -> Input<'_, T, N> {
        Ok(Lent::Part(self.as_view()))
    }
}

/// What a pipeline can write as an `Out<T, N>` or an `InOut<T, N>`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a writable buffer of `{T}` with {N} dimensions",
    note = "pass a `&mut Buffer<{T}, {N}>`, or a slice for one dimension; `ViewMut::from_slice` gives a slice more"
)]
pub trait ViewableMut<T: Element, const N: usize>: Viewable<T, N> {
    /// Borrows all the elements for writing.
    fn as_view_mut(&mut self) -> ViewMut<'_, T, N>;

    #[doc(hidden)]
    #[inline]
    fn lend_mut(&mut self) -> Output<'_, T, N> {
        Ok(Lent::Part(self.as_view_mut()))
    }
}

macro_rules! view_through {
    ($($pointer:ty),*) => {$(
        impl<T: Element, const N: usize, V: Viewable<T, N> + ?Sized> Viewable<T, N> for $pointer {
            fn as_view(&self) -> View<'_, T, N> {
                V::as_view(self)
            }

            fn lend(&self) -> Input<'_, T, N> {
                V::lend(self)
            }
        }
    )*};
}

view_through!(&V, &mut V, Box<V>, alloc::rc::Rc<V>, alloc::sync::Arc<V>);

macro_rules! write_through {
    ($($pointer:ty),*) => {$(
        impl<T: Element, const N: usize, V> ViewableMut<T, N> for $pointer
        where
            V: ViewableMut<T, N> + ?Sized,
        {
            fn as_view_mut(&mut self) -> ViewMut<'_, T, N> {
                V::as_view_mut(self)
            }

            fn lend_mut(&mut self) -> Output<'_, T, N> {
                V::lend_mut(self)
            }
        }
    )*};
}

write_through!(&mut V, Box<V>);
