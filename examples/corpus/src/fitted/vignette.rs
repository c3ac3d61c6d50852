//! Darkens a photograph towards its corners, and changes its saturation.

use halide_rt::prelude::*;

#[pipeline]
pub fn vignette(
    photo: In<[u8; 3], 2>,
    #[default(0.6)] strength: f32,
    #[default(1.2)] saturation: f32,
) -> Out<[u8; 3], 2> {
    let (cx, cy) = (photo.width() as f32 / 2.0, photo.height() as f32 / 2.0);
    let output = |x, y| {
        let (dx, dy) = (x as f32 - cx, y as f32 - cy);
        let falloff = 1.0 + strength * (dx * dx + dy * dy) / (cx * cx + cy * cy);
        let gain = 1.0 / (falloff * falloff);
        let rgb = photo(x, y).map(|v| v as f32);
        let grey = 0.299 * rgb[0] + 0.587 * rgb[1] + 0.114 * rgb[2];
        rgb.map(|v| ((grey + saturation * (v - grey)) * gain + 0.5) as u8)
    };

    #[schedule(estimated)]
    {
        photo.estimate([1920, 1080]);
        output.estimate([1920, 1080]);
        auto();
    }
    #[schedule(hand)]
    {
        output.split(y, strip, row, 16).parallel(strip);
        output.vectorize(x, 2 * target.lanes::<f32>());
    }
    output
}
