//! The unsharp mask as ordinary loops, to time the pipeline against.

use crate::picture::Planes;
use halide_examples::gallery::unsharp::TAPS;

pub fn unsharp(source: &Planes, output: &mut Planes) {
    let (width, height) = (source.width(), source.height());
    let (source, pixels) = (source.as_slice(), width * height);
    let luma: Vec<f32> = (0..pixels)
        .map(|i| source[i] * 0.299 + source[pixels + i] * 0.587 + source[2 * pixels + i] * 0.114)
        .collect();

    let output = output.as_mut_slice();
    let mut down = vec![0.0; width];
    for y in 0..height {
        for (x, value) in down.iter_mut().enumerate() {
            *value = gaussian(y, height, |row| luma[row * width + x]);
        }
        for x in 0..width {
            let at = y * width + x;
            let gain = (2.0 * luma[at] - gaussian(x, width, |column| down[column])) / luma[at];
            for plane in [0, pixels, 2 * pixels] {
                output[plane + at] = gain * source[plane + at];
            }
        }
    }
}

fn gaussian(centre: usize, len: usize, sample: impl Fn(usize) -> f32) -> f32 {
    (1..TAPS.len()).fold(sample(centre) * TAPS[0], |sum, i| {
        sum + (sample(centre.saturating_sub(i)) + sample((centre + i).min(len - 1))) * TAPS[i]
    })
}
