//! storage_folding: an extern stage's input slides and is folded.
use crate::*;
use halide_rt::prelude::*;

#[extern_stage]
fn copy_external(from: View<i32, 2>, mut to: ViewMut<i32, 2>) {
    to.fill_with(|point| from[point]);
}

#[pipeline]
fn external(input: In<i32, 2>) -> Out<i32, 2> {
    let src = input.repeat_edge();
    let f = |x, y| src(x, y) + y;
    let g: Stage<i32, 2> = extern_stage(copy_external, |x, y| f.over((x..=x, y..=y)));
    let out = |x, y| g(x, y) + g(x, y + 1);
    #[schedule]
    {
        f.store_root().compute_at(out, y).fold_storage(y, 8);
        g.compute_at(out, y);
    }
    out
}

fn check(run: impl Fn(&Buffer<i32, 2>, &mut Buffer<i32, 2>) -> Result<(), halide_rt::Error>) {
    let input = ints([40, 30]);
    let src = clamped(&input);
    everywhere(
        |o| run(&input, o),
        |x, y| src(x, y) + src(x, y + 1) + 2 * y + 1,
    );
}

#[test]
fn gives_the_expected_result() {
    check(|a, b| external(a, b));
}
