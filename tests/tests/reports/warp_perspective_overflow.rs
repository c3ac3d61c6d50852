//! kornia-rs 1001: an interpolating perspective warp with a constant exterior, whose horizon is in view.
use crate::*;
use halide_rt::prelude::*;

#[pipeline]
fn bilinear(input: In<u8, 2>, m: [f32; 9]) -> Out<u8, 2> {
    let src = input.constant_exterior(0);
    |x, y| {
        let (x, y) = (x as f32, y as f32);
        let w = m[6] * x + m[7] * y + m[8];
        let (u, v) = (
            (m[0] * x + m[1] * y + m[2]) / w,
            (m[3] * x + m[4] * y + m[5]) / w,
        );
        let (i, j, t) = (u.floor() as i32, v.floor() as i32, u - u.floor());
        (src(i, j) as f32 * (1.0 - t) + src(i + 1, j) as f32 * t) as u8
    }
}

fn check(
    run: impl Fn(&Buffer<u8, 2>, [f32; 9], &mut Buffer<u8, 2>) -> Result<(), halide_rt::Error>,
) {
    let input = bytes([40, 30]);
    let src = |i, j| input.get([i, j]).copied().unwrap_or(0) as f32;
    for m in [
        [1.0, 0.5, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0],
        [-1.0, 0.0, 39.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0],
        [1.0, 0.0, 0.0, 0.0, 1.0, 0.0, -0.125, 0.0, 1.0],
        [0.0; 9],
    ] {
        everywhere(
            |o| run(&input, m, o),
            |x, y| {
                let (x, y) = (x as f32, y as f32);
                let w = m[6] * x + m[7] * y + m[8];
                let (u, v) = (
                    (m[0] * x + m[1] * y + m[2]) / w,
                    (m[3] * x + m[4] * y + m[5]) / w,
                );
                let (i, j, t) = (u.floor() as i32, v.floor() as i32, u - u.floor());
                (src(i, j) * (1.0 - t) + src(i.wrapping_add(1), j) * t) as u8
            },
        );
    }
}

#[test]
fn gives_the_expected_result() {
    check(|a, b, c| bilinear(a, b, c));
}
