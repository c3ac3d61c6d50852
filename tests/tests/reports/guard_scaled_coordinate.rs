//! libheif 1538: halving an odd width, with the last pair tested.
use crate::*;
use halide_rt::prelude::*;

#[pipeline]
fn halved(input: In<u8, 2>) -> Out<u8, 2> {
    |x, y| {
        if 2 * x + 1 < input.width() {
            input(2 * x, y).max(input(2 * x + 1, y))
        } else {
            input(2 * x, y)
        }
    }
}

fn check(run: impl Fn(&Buffer<u8, 2>, &mut Buffer<u8, 2>) -> Result<(), halide_rt::Error>) {
    for [w, h] in SIZES {
        let input = bytes([w, h]);
        let mut output = Buffer::new([w.div_ceil(2), h]);
        run(&input, &mut output).unwrap();
        assert_image(&output, |x, y| {
            input[[2 * x, y]].max(input.get([2 * x + 1, y]).copied().unwrap_or(0))
        });
    }
}

#[test]
fn gives_the_expected_result() {
    check(|a, b| halved(a, b));
}
