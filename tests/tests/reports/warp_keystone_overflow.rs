//! kornia-rs 1001: a keystone warp whose horizon lies between two rows of the output.
use crate::*;
use halide_rt::prelude::*;

#[pipeline]
fn horizon(input: In<u8, 2>, tilt: f32) -> Out<u8, 2> {
    let src = input.repeat_edge();
    |x, y| {
        let i = (x as f32 / (1.0 - tilt * y as f32)) as i32;
        src(i, y).max(src(i + 1, y))
    }
}

fn check(run: impl Fn(&Buffer<u8, 2>, f32, &mut Buffer<u8, 2>) -> Result<(), halide_rt::Error>) {
    let input = bytes([40, 30]);
    let src = clamped(&input);
    // No row is on the horizon, and no index is beyond a few thousand.
    everywhere(
        |o| run(&input, 0.095, o),
        |x, y| {
            let i = (x as f32 / (1.0 - 0.095 * y as f32)) as i32;
            src(i, y).max(src(i + 1, y))
        },
    );
}

#[test]
fn gives_the_expected_result() {
    check(|a, b, c| horizon(a, b, c));
}
