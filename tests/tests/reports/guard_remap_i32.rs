//! kornia-rs 82: the same remap with 32-bit indices.
use crate::*;
use halide_rt::prelude::*;

#[pipeline]
fn remap_wide(input: In<u8, 2>, map: In<i32, 2>) -> Out<u8, 2> {
    |x, y| {
        let i = map(x, y);
        if i >= 0 && i < input.width() {
            input(i, y)
        } else {
            0
        }
    }
}

fn check(
    run: impl Fn(&Buffer<u8, 2>, &Buffer<i32, 2>, &mut Buffer<u8, 2>) -> Result<(), halide_rt::Error>,
) {
    for size in SIZES {
        let input = bytes(size);
        let map = input.map(|v| v as i32 - 60);
        let mut output = Buffer::new(size);
        run(&input, &map, &mut output).unwrap();
        assert_image(&output, |x, y| {
            input.get([map[[x, y]], y]).copied().unwrap_or(0)
        });
    }
}

#[test]
fn gives_the_expected_result() {
    check(|a, b, c| remap_wide(a, b, c));
}
