//! Slices, arrays and `Vec`s, as views of one dimension.

use crate::{Element, Error, View, ViewMut};
use alloc::vec::Vec;

viewable! {
    /// One dimension, which starts at 0.
    impl[T: Element] <T, 1> for [T],
    where [T: Sized] view,
    where [] view_mut,
}

viewable! {
    /// One dimension, which starts at 0.
    impl[T: Element, const LENGTH: usize] <T, 1> for [T; LENGTH],
    where [T: Sized] view,
    where [] view_mut,
}

viewable! {
    /// One dimension, which starts at 0. As an output, it keeps its length.
    impl[T: Element] <T, 1> for Vec<T>,
    where [T: Sized] view,
    where [] view_mut,
}

fn view<T: Element>(items: &[T]) -> Result<View<'_, T, 1>, Error> {
    View::from_slice(items, [items.len()])
}

fn view_mut<T: Element>(items: &mut [T]) -> Result<ViewMut<'_, T, 1>, Error> {
    let length = items.len();
    ViewMut::from_slice(items, [length])
}
