//! async: downsampling by 1.5 with a concurrent, folded producer.
use crate::*;
use halide_rt::prelude::*;

#[pipeline]
fn parity(input: In<i32, 2>) -> Out<i32, 2> {
    let src = input.repeat_edge();
    let f = |x, y| src(x, y) + x * y;
    let out = |x, y| {
        if y & 1 == 0 {
            f(x, 3 * (y >> 1) - 1) + f(x, 3 * (y >> 1) + 1)
        } else {
            f(x, 3 * (y >> 1) + 1) + f(x, 3 * (y >> 1) + 2)
        }
    };
    #[schedule]
    {
        out.unroll(y, 2);
        f.store_root()
            .compute_at(out, y)
            .fold_storage(y, 8)
            .concurrent();
    }
    out
}

fn check(run: impl Fn(&Buffer<i32, 2>, &mut Buffer<i32, 2>) -> Result<(), halide_rt::Error>) {
    let input = ints([40, 30]);
    let src = clamped(&input);
    let f = |x: i32, y: i32| src(x, y) + x * y;
    let out = |x: i32, y: i32| {
        if y & 1 == 0 {
            f(x, 3 * (y >> 1) - 1) + f(x, 3 * (y >> 1) + 1)
        } else {
            f(x, 3 * (y >> 1) + 1) + f(x, 3 * (y >> 1) + 2)
        }
    };
    everywhere(|o| run(&input, o), out);
}

#[test]
fn gives_the_expected_result() {
    check(|a, b| parity(a, b));
}
