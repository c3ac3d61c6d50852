//! sliding_window: stored at the root in registers.
use crate::*;
use halide_rt::prelude::*;

#[pipeline]
fn blocks(input: In<i32, 2>) -> Out<i32, 2> {
    let src = input.repeat_edge();
    let f = |x, y| src(x, y) + x * y;
    let out = |x, y| f(x, 2 * y) + f(x + 3, 2 * y + 1);
    #[schedule]
    {
        f.store_root().compute_at(out, x).store_in(Memory::Register);
    }
    out
}

fn check(run: impl Fn(&Buffer<i32, 2>, &mut Buffer<i32, 2>) -> Result<(), halide_rt::Error>) {
    let input = ints([40, 30]);
    let src = clamped(&input);
    let f = |x: i32, y: i32| src(x, y) + x * y;
    let out = |x: i32, y: i32| f(x, 2 * y) + f(x + 3, 2 * y + 1);
    everywhere(|o| run(&input, o), out);
}

#[test]
fn gives_the_expected_result() {
    check(|a, b| blocks(a, b));
}
