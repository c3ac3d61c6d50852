//! What several pipelines do to planar RGB images, which are indexed `(x, y, channel)`.

use halide_rt::prelude::*;

/// The image with its edges repeated, but not its channels.
#[helper]
pub fn extend<T: Element>(image: In<T, 3>) -> Stage<T, 3> {
    image.repeat_edge_in((image.range(0), image.range(1), ..))
}

/// The brightness of each pixel, by the weights of Rec. 601.
#[helper]
pub fn luma_of(rgb: Stage<f32, 3>) -> Stage<f32, 2> {
    |x, y| rgb(x, y, 0) * 0.299 + rgb(x, y, 1) * 0.587 + rgb(x, y, 2) * 0.114
}
