//! Pipelines of whole images.

use halide_rt::prelude::*;

/// The binomial coefficients of order 8, which are close to a Gaussian. They sum to 256.
const WEIGHTS: [u32; 9] = [1, 8, 28, 56, 70, 56, 28, 8, 1];

/// Blurs an image with a 9 × 9 binomial filter.
///
/// The pixels beyond an edge repeat the last one.
#[pipeline]
pub fn blur(input: In<u16, 2>) -> Out<u16, 2> {
    let source = input.repeat_edge();
    let across = |x, y| {
        let taps = (0..9).map(|i| WEIGHTS[i as usize] * source(x + i - 4, y) as u32);
        taps.sum::<u32>()
    };
    let blurred = |x, y| {
        let taps = (0..9).map(|i| WEIGHTS[i as usize] * across(x, y + i - 4));
        ((taps.sum::<u32>() + (1 << 15)) >> 16) as u16
    };
    #[schedule(gpu)]
    {
        auto_gpu();
    }
    blurred
}

#[helper]
fn bilinear(source: impl Fn(i32, i32) -> u16, x: f32, y: f32) -> u16 {
    let (left, top) = (x.floor(), y.floor());
    let (column, row) = (left as i32, top as i32);
    let mix = |a: f32, b: f32, weight: f32| a + (b - a) * weight;
    let upper = mix(
        source(column, row) as f32,
        source(column + 1, row) as f32,
        x - left,
    );
    let lower = mix(
        source(column, row + 1) as f32,
        source(column + 1, row + 1) as f32,
        x - left,
    );
    (mix(upper, lower, y - top) + 0.5) as u16
}

/// Gives each pixel `(x, y)` the input's value at `matrix` times `(x, y, 1)`.
#[pipeline]
pub fn warp(input: In<u16, 2>, matrix: [[f32; 3]; 2]) -> Out<u16, 2> {
    let source = input.repeat_edge();
    |x, y| {
        let [u, v] = matrix.map(|row| row[0] * x as f32 + row[1] * y as f32 + row[2]);
        bilinear(source, u, v)
    }
}

/// Resamples an image to the output's size.
#[pipeline]
pub fn resize(
    input: In<u16, 2>,
    #[extent_of(resized, 0)] width: i32,
    #[extent_of(resized, 1)] height: i32,
) -> Out<u16, 2> {
    let source = input.repeat_edge();
    let step_x = input.width() as f32 / width as f32;
    let step_y = input.height() as f32 / height as f32;
    let centre = |at: i32, step: f32| (at as f32 + 0.5) * step - 0.5;
    let resized = |x, y| bilinear(source, centre(x, step_x), centre(y, step_y));
    resized
}

/// Adds to each pixel the one that is `shift` columns to its right in `other`.
#[pipeline]
pub fn add_shifted(input: In<f32, 2>, other: In<f32, 2>, #[default(1)] shift: i32) -> Out<f32, 2> {
    let other = other.repeat_edge();
    let sum = |x, y| input(x, y) + other(x + shift, y);
    #[schedule]
    {
        sum.vectorize(x, 8).parallel(y);
    }
    #[schedule(gpu)]
    {
        sum.split(x, block, x, 128)
            .tail(Tail::Guard)
            .gpu_threads([x])
            .gpu_blocks([block, y]);
    }
    sum
}

/// Reverses the order of each pixel's channels.
#[pipeline(instances(T = [u8, f32], C = [1, 3]))]
pub fn reverse<T: Element, const C: usize>(input: In<[T; C], 2>) -> Out<[T; C], 2> {
    let reversed = |x, y| {
        let mut pixel = input(x, y);
        pixel.reverse();
        pixel
    };
    #[schedule(gpu)]
    {
        reversed
            .split(x, block, x, 64)
            .tail(Tail::Guard)
            .gpu_threads([x])
            .gpu_blocks([block, y]);
    }
    reversed
}

/// Replaces each pixel with its entry in a table of 256.
#[pipeline]
pub fn look_up(input: In<u8, 2>, table: In<u16, 1>) -> Out<u16, 2> {
    let mapped = |x, y| table(input(x, y) as i32);
    #[schedule(gpu)]
    {
        mapped
            .split(x, block, x, 64)
            .tail(Tail::Guard)
            .gpu_threads([x])
            .gpu_blocks([block, y]);
    }
    mapped
}

/// Gives an image's negative, and every other pixel of every other row.
#[pipeline]
pub fn two_outputs(input: In<u8, 2>) -> (Out<u8, 2>, Out<u8, 2>) {
    let source = input.repeat_edge();
    let negative = |x, y| 255 - input(x, y);
    let sparse = |x, y| source(2 * x, 2 * y);
    (negative, sparse)
}

/// Counts the pixels of each value.
#[pipeline]
pub fn histogram(input: In<u8, 2>) -> Out<u32, 1> {
    let mut counts = |_| 0u32;
    for y in input.range(1) {
        for x in input.range(0) {
            counts[input(x, y) as i32] += 1;
        }
    }
    counts
}

/// Multiplies an image in place.
#[pipeline]
pub fn scale(
    mut image: InOut<f32, 2>,
    #[range(0.0..=4.0)]
    #[default(2.0)]
    gain: f32,
) {
    for (x, y) in image.domain() {
        image[(x, y)] = image(x, y) * gain;
    }
    #[schedule(gpu)]
    {
        image
            .update(0)
            .split(x, block, x, 64)
            .tail(Tail::Guard)
            .gpu_threads([x])
            .gpu_blocks([block, y]);
    }
}

/// Gives the lower and the higher of each pixel and the one above it.
#[pipeline]
pub fn extremes(input: In<u8, 2>) -> (Out<u8, 2>, Out<u8, 2>) {
    let source = input.mirror_interior();
    let lower = |x, y| source(x, y).min(source(x, y - 1));
    let higher = |x, y| source(x, y).max(source(x, y - 1));
    (lower, higher)
}

/// Subtracts the darkest pixel from each, so every tile needs the whole input.
#[pipeline]
pub fn level(input: In<u8, 2>) -> Out<u8, 2> {
    let mut darkest = || u8::MAX;
    for y in input.range(1) {
        for x in input.range(0) {
            darkest[()] = darkest().min(input(x, y));
        }
    }
    |x, y| input(x, y) - darkest()
}
