//! The `imgref` crate's images, as views.

use crate::{Element, Error, View, ViewMut};
use imgref::Img;

viewable! {
    /// `(x, y)`. The padding after each row is never touched.
    impl[T: Element, C] <T, 2> for Img<C>,
    where [C: AsRef<[T]>] view,
    where [C: AsMut<[T]>] view_mut,
}

fn view<T: Element>(image: &Img<impl AsRef<[T]>>) -> Result<View<'_, T, 2>, Error> {
    let (extents, strides) = layout(image);
    View::strided(image.buf().as_ref(), extents, strides)
}

fn view_mut<T: Element>(image: &mut Img<impl AsMut<[T]>>) -> Result<ViewMut<'_, T, 2>, Error> {
    let (extents, strides) = layout(image);
    ViewMut::strided(image.buf_mut().as_mut(), extents, strides)
}

fn layout<C>(image: &Img<C>) -> ([usize; 2], [isize; 2]) {
    let pitch = image.stride().try_into().unwrap_or(isize::MAX);
    ([image.width(), image.height()], [1, pitch])
}
