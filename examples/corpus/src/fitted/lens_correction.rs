//! Undoes a lens's radial distortion and its colour fringes, in channel-first 16-bit RGB.

use halide_rt::prelude::*;

#[pipeline]
pub fn lens_correction(
    photo: In<u16, 3>,
    #[default([-0.08, 0.01])] distortion: [f32; 2],
    #[default(0.002)] fringe: f32,
) -> Out<u16, 3> {
    let (width, height) = (photo.extent(1), photo.extent(2));
    let (cx, cy) = (width as f32 / 2.0, height as f32 / 2.0);
    let stretch = |x, y| {
        let (dx, dy) = (x as f32 - cx, y as f32 - cy);
        let squared = (dx * dx + dy * dy) * (1.0 / (cx * cx + cy * cy));
        1.0 + squared * (distortion[0] + squared * distortion[1])
    };
    let output = |c, x, y| {
        let scale = stretch(x, y) * (1.0 + fringe * (c - 1) as f32);
        let (u, v) = (cx + (x as f32 - cx) * scale, cy + (y as f32 - cy) * scale);
        let (i, j) = (
            (u as i32).clamp(0, width - 2),
            (v as i32).clamp(0, height - 2),
        );
        let (across, down) = (
            (u - i as f32).clamp(0.0, 1.0),
            (v - j as f32).clamp(0.0, 1.0),
        );
        let [upper, lower] =
            [j, j + 1].map(|j| lerp(photo(c, i, j) as f32, photo(c, i + 1, j) as f32, across));
        (lerp(upper, lower, down) + 0.5) as u16
    };

    #[schedule(estimated)]
    {
        photo.estimate([3, 1920, 1080]);
        output.estimate([3, 1920, 1080]);
        auto();
    }
    #[schedule(hand)]
    {
        photo.interleaved(0, 3);
        output.interleaved(0, 3).bound(c, 0..3);
        output.split(y, strip, row, 16).parallel(strip);
        output.unroll_all(c).vectorize(x, target.lanes::<f32>());
    }
    output
}
