//! split_factor_type: a split factor that comes from an argument.
use crate::*;
use halide_rt::prelude::*;

#[pipeline]
fn stencil(input: In<i32, 2>) -> Out<i32, 2> {
    let src = input.repeat_edge();
    let f = |x, y| src(x, y) * 3 + x;
    let g = |x, y| f(x - 1, y - 1) + f(x + 1, y + 1) * 2;
    let out = |x, y| g(x - 1, y + 1) - g(x + 1, y - 1) * 3 + g(x, y);
    #[schedule]
    {
        out.split(y, yo, yi, (input.height() / 4).max(1))
            .parallel(yo);
        g.compute_at(out, yo);
    }
    out
}

fn check(run: impl Fn(&Buffer<i32, 2>, &mut Buffer<i32, 2>) -> Result<(), halide_rt::Error>) {
    let input = ints([40, 30]);
    let src = clamped(&input);
    let f = |x: i32, y: i32| src(x, y) * 3 + x;
    let g = |x: i32, y: i32| f(x - 1, y - 1) + f(x + 1, y + 1) * 2;
    let out = |x: i32, y: i32| g(x - 1, y + 1) - g(x + 1, y - 1) * 3 + g(x, y);
    everywhere(|o| run(&input, o), out);
}

#[test]
fn gives_the_expected_result() {
    check(|a, b| stencil(a, b));
}
