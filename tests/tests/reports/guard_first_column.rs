//! PNG's Sub filter: the first column is special, tested with `==`.
use crate::*;
use halide_rt::prelude::*;

#[pipeline]
fn first_column(input: In<u8, 2>) -> Out<u8, 2> {
    |x, y| {
        if x == 0 {
            input(x, y)
        } else {
            input(x, y) - input(x - 1, y)
        }
    }
}

fn check(run: impl Fn(&Buffer<u8, 2>, &mut Buffer<u8, 2>) -> Result<(), halide_rt::Error>) {
    for size in SIZES {
        let input = bytes(size);
        let mut output = Buffer::new(size);
        run(&input, &mut output).unwrap();
        assert_image(&output, |x, y| {
            input[[x, y]].wrapping_sub(input.get([x - 1, y]).copied().unwrap_or(0))
        });
    }
}

#[test]
fn gives_the_expected_result() {
    check(|a, b| first_column(a, b));
}
