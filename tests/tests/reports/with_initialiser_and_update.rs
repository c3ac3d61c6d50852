//! compute_with: a stage's initialiser and update both fused with another's initialiser.
use crate::*;
use halide_rt::prelude::*;

#[pipeline]
fn two_sums(input: In<i32, 2>) -> Out<i32, 2> {
    let src = input.repeat_edge();
    let p = |x, y| src(x, y) + 1;
    let q = |x, y| src(x, y) * 2;
    let mut f = |x, y| x;
    for (x, y) in f.domain() {
        for r in 0..10 {
            f[(x, y)] += p(x, y + r);
        }
    }
    let mut g = |x, y| y;
    for (x, y) in g.domain() {
        for r in 0..10 {
            g[(x, y)] += q(x + r, y);
        }
    }
    let out = |x, y| f(x, y) - g(x + 1, y);
    #[schedule]
    {
        f.compute_root().compute_with(g, y);
        g.compute_root();
        f.update(0).compute_with(g, y);
    }
    out
}

fn check(run: impl Fn(&Buffer<i32, 2>, &mut Buffer<i32, 2>) -> Result<(), halide_rt::Error>) {
    let input = ints([40, 30]);
    let src = clamped(&input);
    everywhere(
        |o| run(&input, o),
        |x, y| {
            x - y
                + (0..10)
                    .map(|r| src(x, y + r) + 1 - src(x + 1 + r, y) * 2)
                    .sum::<i32>()
        },
    );
}

#[test]
fn gives_the_expected_result() {
    check(|a, b| two_sums(a, b));
}
