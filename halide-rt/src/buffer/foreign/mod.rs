//! Other crates' grids as views, with no copy.

/// Makes a type viewable by two expressions that may fail, which a pipeline gives as an `Err`.
macro_rules! viewable {
    (
        $(#[$doc:meta])*
        impl[$($generics:tt)*] <$T:ty, $N:tt> for $Grid:ty,
        where [$($reading:tt)*] $view:expr,
        where [$($writing:tt)*] $view_mut:expr $(,)?
    ) => {
        $(#[$doc])*
        impl<$($generics)*> $crate::Viewable<$T, $N> for $Grid where $($reading)* {
            #[track_caller]
            fn as_view(&self) -> $crate::View<'_, $T, $N> {
                $crate::error::or_panic($view(self))
            }

            fn lend(&self) -> $crate::buffer::Input<'_, $T, $N> {
                $view(self).map($crate::buffer::Lent::Part)
            }
        }

        impl<$($generics)*> $crate::ViewableMut<$T, $N> for $Grid where $($reading)*, $($writing)* {
            #[track_caller]
            fn as_view_mut(&mut self) -> $crate::ViewMut<'_, $T, $N> {
                $crate::error::or_panic($view_mut(self))
            }

            fn lend_mut(&mut self) -> $crate::buffer::Output<'_, $T, $N> {
                $view_mut(self).map($crate::buffer::Lent::Part)
            }
        }
    };
}

#[cfg(feature = "bytemuck")]
mod bytemuck;
#[cfg(feature = "image")]
mod image;
#[cfg(feature = "imgref")]
mod imgref;
#[cfg(feature = "ndarray")]
mod ndarray;
mod slices;
