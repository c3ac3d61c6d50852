//! specialize: an argument picks the read, so only that region is needed.
use crate::*;
use halide_rt::prelude::*;

#[pipeline]
fn chosen(input: In<i32, 2>, left: bool) -> Out<i32, 2> {
    let out = |x, y| {
        if left {
            input(x + 10, y)
        } else {
            input(x - 10, y)
        }
    };
    #[schedule]
    {
        out.specialize(left, |s| {
            s.vectorize(x, 4);
        });
    }
    out
}

fn check(run: impl Fn(&Buffer<i32, 2>, bool, &mut Buffer<i32, 2>) -> Result<(), halide_rt::Error>) {
    for size in SIZES {
        for (left, shift) in [(true, 10), (false, -10)] {
            let input = ints(size).with_min([shift, 0]);
            let mut output = Buffer::new(size);
            run(&input, left, &mut output).unwrap();
            assert_image(&output, |x, y| input[[x + shift, y]]);
        }
    }
}

#[test]
fn gives_the_expected_result() {
    check(|a, b, c| chosen(a, b, c));
}
