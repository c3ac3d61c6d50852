//! Keeps the bright spots of a micrograph that are smaller than a square: the image less its opening.

use halide_rt::prelude::*;

#[pipeline]
pub fn top_hat(
    image: In<u16, 2>,
    #[range(0..=50)]
    #[default(5)]
    radius: i32,
) -> Out<u16, 2> {
    let edged = image.repeat_edge();
    let thinned = |x, y| {
        let mut least = u16::MAX;
        for i in -radius..=radius {
            least = least.min(edged(x, y + i));
        }
        least
    };
    let eroded = |x, y| {
        let mut least = u16::MAX;
        for i in -radius..=radius {
            least = least.min(thinned(x + i, y));
        }
        least
    };
    let widened = |x, y| {
        let mut most = 0;
        for i in -radius..=radius {
            most = most.max(eroded(x + i, y));
        }
        most
    };
    let output = |x, y| {
        let mut most = 0;
        for i in -radius..=radius {
            most = most.max(widened(x, y + i));
        }
        image(x, y) - most
    };

    #[schedule(estimated)]
    {
        image.estimate([1920, 1080]);
        output.estimate([1920, 1080]);
        auto();
    }
    #[schedule(hand)]
    {
        let width = 4 * target.lanes::<u16>();
        // The windows are folded for the largest radius, so only narrow ones stay in the cache.
        output.split(x, band, x, 960).split(y, strip, row, 135);
        output.reorder([x, row, band, strip]);
        output.fuse(band, strip, task).parallel(task);
        output.vectorize(x, width);
        for stage in [edged, thinned, eroded, widened] {
            stage.store_at(output, task).compute_at(output, row);
            stage.vectorize(x, width);
        }
    }
    output
}
