//! compute_with: fused at a vectorised loop.
use crate::*;
use halide_rt::prelude::*;

#[pipeline]
fn siblings(input: In<i32, 2>) -> Out<i32, 2> {
    let src = input.repeat_edge();
    let base = |x, y| src(x, y) + y;
    let f = |x, y| base(x, y) * 2 + base(x, y + 1);
    let g = |x, y| base(x, y) - x;
    let out = |x, y| f(x - 1, y + 1) + f(x, y - 1) + g(x + 2, y - 2) * 3 + g(x, y);
    #[schedule]
    {
        f.compute_root().split(x, xo, xi, 8).vectorize_all(xi);
        g.compute_root()
            .split(x, xo, xi, 8)
            .vectorize_all(xi)
            .compute_with(f, xi);
    }
    out
}

fn check(run: impl Fn(&Buffer<i32, 2>, &mut Buffer<i32, 2>) -> Result<(), halide_rt::Error>) {
    let input = ints([40, 30]);
    let src = clamped(&input);
    let base = |x: i32, y: i32| src(x, y) + y;
    let f = |x: i32, y: i32| base(x, y) * 2 + base(x, y + 1);
    let g = |x: i32, y: i32| base(x, y) - x;
    let out = |x: i32, y: i32| f(x - 1, y + 1) + f(x, y - 1) + g(x + 2, y - 2) * 3 + g(x, y);
    everywhere(|o| run(&input, o), out);
}

#[test]
fn gives_the_expected_result() {
    check(|a, b| siblings(a, b));
}
