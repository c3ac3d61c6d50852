//! The `image` crate's buffers, as views.

use crate::{Element, Error, View, ViewMut};
use core::ops::{Deref, DerefMut};
use image::{ImageBuffer, Luma, LumaA, Pixel, Rgb, Rgba};

viewable! {
    /// `(x, y, c)`, with the channels interleaved.
    impl[S: Element<Scalar = S>, P: Pixel<Subpixel = S>, C] <S, 3> for ImageBuffer<P, C>,
    where [C: Deref<Target = [S]>] channels,
    where [C: DerefMut] channels_mut,
}

macro_rules! whole_pixels {
    ($($Pixel:ident as $Element:ty),*) => {$(
        viewable! {
            /// `(x, y)`, with a whole pixel as each element.
            impl[S: Element<Scalar = S>, C] <$Element, 2> for ImageBuffer<$Pixel<S>, C>,
            where [$Pixel<S>: Pixel<Subpixel = S>, C: Deref<Target = [S]>] pixels,
            where [C: DerefMut] pixels_mut,
        }
    )*};
}

whole_pixels!(Luma as S, LumaA as [S; 2], Rgb as [S; 3], Rgba as [S; 4]);

/// The width, the height and the channels, and the scalars in a row.
fn shape<P: Pixel>(
    image: &ImageBuffer<P, impl Deref<Target = [P::Subpixel]>>,
) -> ([usize; 3], usize) {
    let (width, channels) = (image.width() as usize, usize::from(P::CHANNEL_COUNT));
    (
        [width, image.height() as usize, channels],
        width.saturating_mul(channels),
    )
}

macro_rules! views {
    ($pixels:ident, $channels:ident, $View:ident, $Deref:ident $(, $mut:tt)?) => {
        fn $pixels<T: Element, P: Pixel<Subpixel = T::Scalar>>(
            image: &$($mut)? ImageBuffer<P, impl $Deref<Target = [T::Scalar]>>,
        ) -> Result<$View<'_, T, 2>, Error> {
            let ([width, height, _], pitch) = shape(image);
            $View::from_scalars(image, [width, height], pitch)
        }

        fn $channels<S: Element, P: Pixel<Subpixel = S>>(
            image: &$($mut)? ImageBuffer<P, impl $Deref<Target = [S]>>,
        ) -> Result<$View<'_, S, 3>, Error> {
            let (extents, pitch) = shape(image);
            $View::strided(image, extents, [extents[2] as isize, pitch as isize, 1])
        }
    };
}

views!(pixels, channels, View, Deref);
views!(pixels_mut, channels_mut, ViewMut, DerefMut, mut);
