//! Halide 4327: a window whose predicate skips the taps outside the image.
use crate::*;
use halide_rt::prelude::*;

#[pipeline]
fn inside(input: In<i32, 2>) -> Out<i32, 2> {
    let mut s = |x, y| 0;
    for (x, y) in s.domain() {
        for j in -2..=2 {
            for i in -2..=2 {
                if x + i >= 0 && x + i < input.width() && y + j >= 0 && y + j < input.height() {
                    s[(x, y)] += input(x + i, y + j);
                }
            }
        }
    }
    s
}

fn check(run: impl Fn(&Buffer<i32, 2>, &mut Buffer<i32, 2>) -> Result<(), halide_rt::Error>) {
    for size in SIZES {
        let input = ints(size);
        let mut output = Buffer::new(size);
        run(&input, &mut output).unwrap();
        assert_image(&output, |x, y| {
            (0..25)
                .filter_map(|k| input.get([x + k % 5 - 2, y + k / 5 - 2]))
                .sum()
        });
    }
}

#[test]
fn gives_the_expected_result() {
    check(|a, b| inside(a, b));
}
