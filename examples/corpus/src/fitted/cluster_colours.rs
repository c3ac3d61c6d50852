//! One step of k-means: moves each colour of a palette to the mean of the pixels nearest to it.

use halide_rt::prelude::*;

const COLOURS: i32 = 16;

#[pipeline]
pub fn cluster_colours(photo: In<[u8; 3], 2>, palette: In<[u8; 3], 1>) -> Out<[u8; 3], 1> {
    let nearest = |x, y| {
        let (mut best, mut least) = (0u8, i32::MAX);
        for k in 0..COLOURS {
            let mut distance = 0;
            for c in 0..3 {
                distance += (photo(x, y)[c] as i32 - palette(k)[c] as i32).pow(2);
            }
            if distance < least {
                (best, least) = (k as u8, distance);
            }
        }
        best
    };
    let mut sums = |k| [0u32; 4];
    for y in photo.range(1) {
        for x in photo.range(0) {
            let k = nearest(x, y) as i32;
            let [r, g, b] = photo(x, y).map(|v| v as u32);
            let old = sums(k);
            sums[k] = [old[0] + r, old[1] + g, old[2] + b, old[3] + 1];
        }
    }
    let output = |k| match sums(k) {
        [.., 0] => palette(k),
        [r, g, b, count] => [r, g, b].map(|v| (v / count.max(1)) as u8),
    };

    #[schedule(estimated)]
    {
        photo.estimate([1920, 1080]);
        palette.estimate([16]);
        output.estimate([16]);
        auto();
    }
    #[schedule(hand)]
    {
        let lanes = target.lanes::<i32>();
        sums.compute_root();
        let partial = sums.update(0).split(y, yo, yi, 32).rfactor(yo, strip);
        // Padding keeps each strip's sums on cache lines of their own.
        partial.compute_root().align_storage(k, 32);
        partial.update(0).parallel(strip).split(x, run, xi, 256);
        nearest.compute_at(partial, run).vectorize(x, lanes);
    }
    output
}
