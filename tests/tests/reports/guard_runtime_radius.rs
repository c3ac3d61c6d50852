//! Halide 4327: the same guard in a run-time loop of a pure stage.
use crate::*;
use halide_rt::prelude::*;

#[pipeline]
fn inside_loop(input: In<i32, 2>, radius: i32) -> Out<i32, 2> {
    |x, y| {
        let mut s = 0;
        for i in -radius..=radius {
            if x + i >= 0 && x + i < input.width() {
                s += input(x + i, y);
            }
        }
        s
    }
}

fn check(run: impl Fn(&Buffer<i32, 2>, i32, &mut Buffer<i32, 2>) -> Result<(), halide_rt::Error>) {
    for size in SIZES {
        let input = ints(size);
        let mut output = Buffer::new(size);
        run(&input, 2, &mut output).unwrap();
        assert_image(&output, |x, y| {
            (-2..=2).filter_map(|i| input.get([x + i, y])).sum()
        });
    }
}

#[test]
fn gives_the_expected_result() {
    check(|a, b, c| inside_loop(a, b, c));
}
