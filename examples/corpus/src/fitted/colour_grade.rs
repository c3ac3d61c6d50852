//! Maps each pixel through a cube of colours, with trilinear interpolation.

use halide_rt::prelude::*;

#[helper]
fn mix(a: [f32; 3], b: [f32; 3], t: f32) -> [f32; 3] {
    std::array::from_fn(|i| a[i] + t * (b[i] - a[i]))
}

#[pipeline(fast_math)]
pub fn colour_grade(photo: In<[u8; 3], 2>, cube: In<[f32; 3], 3>) -> Out<[u8; 3], 2> {
    let last = cube.width() - 1;
    let output = |x, y| {
        let place = photo(x, y).map(|v| v as f32 * (last as f32 / 255.0));
        let [r, g, b] = place.map(|v| (v as i32).min(last - 1).max(0));
        let along = |j: i32, k: i32| mix(cube(r, j, k), cube(r + 1, j, k), place[0] - r as f32);
        let across = |k: i32| mix(along(g, k), along(g + 1, k), place[1] - g as f32);
        mix(across(b), across(b + 1), place[2] - b as f32).map(|v| (v * 255.0 + 0.5) as u8)
    };

    #[schedule(estimated)]
    {
        photo.estimate([1920, 1080]);
        cube.estimate([33, 33, 33]);
        output.estimate([1920, 1080]);
        auto();
    }
    #[schedule(hand)]
    {
        output.split(y, strip, row, 8).parallel(strip);
        output.vectorize(x, target.lanes::<f32>());
    }
    output
}
