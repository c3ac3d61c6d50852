//! compute_with: two updates of a stage are fused with one update of another.
use crate::*;
use halide_rt::prelude::*;

#[pipeline]
fn steps(input: In<i32, 2>) -> Out<i32, 2> {
    let src = input.repeat_edge();
    let mut f = |x, y| src(x, y);
    for (x, y) in f.domain() {
        f[(x, y)] = f(x, y) * 3 + 1;
    }
    for (x, y) in f.domain() {
        f[(x, y)] = f(x, y) * 3 + 2;
    }
    let mut g = |x, y| src(x, y + 1);
    for (x, y) in g.domain() {
        g[(x, y)] = g(x, y) * 5 + 3;
    }
    for (x, y) in g.domain() {
        g[(x, y)] = g(x, y) * 5 + 4;
    }
    let out = |x, y| f(x, y) - g(x + 1, y - 2);
    #[schedule]
    {
        f.compute_root();
        g.compute_root();
        f.update(0).compute_with(g.update(0), y);
        f.update(1).compute_with(g.update(0), y);
    }
    out
}

fn check(run: impl Fn(&Buffer<i32, 2>, &mut Buffer<i32, 2>) -> Result<(), halide_rt::Error>) {
    let input = ints([40, 30]);
    let src = clamped(&input);
    everywhere(
        |o| run(&input, o),
        |x, y| src(x, y) * 9 + 5 - (src(x + 1, y - 1) * 25 + 19),
    );
}

#[test]
fn gives_the_expected_result() {
    check(|a, b| steps(a, b));
}
