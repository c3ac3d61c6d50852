//! The programs of `bench --control` that the gallery lacks. None has a schedule or an estimate.

use halide_rt::prelude::*;

/// The distance from a point to a floor, or to the nearest of a grid of balls above it.
#[helper]
fn distance([x, y, z]: [f32; 3]) -> f32 {
    let (across, along) = (
        x - 2.0 * (0.5 * x).floor() - 1.0,
        z - 2.0 * (0.5 * z).floor() - 1.0,
    );
    let ball = (across * across + y * y + along * along).sqrt() - 0.6;
    if ball < y + 0.6 { ball } else { y + 0.6 }
}

/// How far the ray through each pixel goes before it meets something, up to about 40.
#[pipeline]
pub fn ray_march(pitch: f32) -> Out<f32, 2> {
    |x, y| {
        let ray = [x as f32 * pitch - 0.8, 0.2 - y as f32 * pitch, 1.0];
        let length = (ray[0] * ray[0] + ray[1] * ray[1] + 1.0).sqrt();
        let ray = ray.map(|part| part / length);
        let mut depth = 0.0;
        for _ in 0..128 {
            let step = distance([ray[0] * depth, 1.5 + ray[1] * depth, ray[2] * depth]);
            if step < 1e-3 || depth > 40.0 {
                break;
            }
            depth += step;
        }
        depth
    }
}

/// Each row's variance about its mean, both rounded down.
#[pipeline]
pub fn variance(input: In<u8, 2>) -> Out<u32, 1> {
    |y| {
        let count = input.width() as u32;
        let mean = input.range(0).map(|x| input(x, y) as u32).sum::<u32>() / count;
        let square = |x| (input(x, y) as i32 - mean as i32).pow(2) as u32;
        input.range(0).map(square).sum::<u32>() / count
    }
}

/// Replaces each point with the mean of its four neighbours, again and again.
#[pipeline]
pub fn jacobi(input: In<f32, 2>, steps: i32) -> Out<f32, 2> {
    let mut heat = input.repeat_edge();
    for _ in 0..steps {
        let next =
            |x, y| 0.25 * (heat(x - 1, y) + heat(x + 1, y) + heat(x, y - 1) + heat(x, y + 1));
        heat = next.repeat_edge_in((input.range(0), input.range(1)));
    }
    heat
}

/// A 9×9 box blur, or a copy.
#[pipeline]
pub fn optional_blur(input: In<u8, 2>, is_on: bool) -> Out<u8, 2> {
    let source = input.repeat_edge();
    let rows = |x, y| (-4..=4).map(|i| source(x + i, y) as u16).sum::<u16>();
    let blurred = |x, y| ((-4..=4).map(|j| rows(x, y + j)).sum::<u16>() / 81) as u8;
    |x, y| if is_on { blurred(x, y) } else { input(x, y) }
}
