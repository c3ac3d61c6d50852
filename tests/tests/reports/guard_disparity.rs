//! Halide 2373: a predicate that relates a coordinate to a range keeps the read inside the input.
use crate::*;
use halide_rt::prelude::*;

#[pipeline]
fn disparity(input: In<i32, 2>) -> Out<i32, 2> {
    let mut best = |x, y| 0;
    for (x, y) in best.domain() {
        for d in 0..32 {
            if x >= d {
                best[(x, y)] += input(x - d, y);
            }
        }
    }
    best
}

fn check(run: impl Fn(&Buffer<i32, 2>, &mut Buffer<i32, 2>) -> Result<(), halide_rt::Error>) {
    for size in SIZES {
        let input = ints(size);
        let mut output = Buffer::new(size);
        run(&input, &mut output).unwrap();
        assert_image(&output, |x, y| {
            (0..32.min(x + 1)).map(|d| input[[x - d, y]]).sum()
        });
    }
}

#[test]
fn gives_the_expected_result() {
    check(|a, b| disparity(a, b));
}
