//! storage_folding: an extern stage slides, and its boxes wrap around the fold.
use crate::*;
use halide_rt::prelude::*;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

static POINTS: AtomicUsize = AtomicUsize::new(0);

#[extern_stage]
fn double_external(from: View<i32, 2>, mut to: ViewMut<i32, 2>) {
    POINTS.fetch_add(to.extents().iter().product(), Relaxed);
    to.fill_with(|[x, y]| from[[x, y]] + from[[x, y + 1]]);
}

#[pipeline]
fn sliding_external(input: In<i32, 2>) -> Out<i32, 2> {
    let src = input.repeat_edge();
    let f = |x, y| src(x, y) + y;
    let g: Stage<i32, 2> = extern_stage(double_external, |x, y| f.over((x..=x, y..=y + 1)));
    let out = |x, y| g(x, y) - g(x, y + 2);
    #[schedule]
    {
        out.split(y, yo, yi, 2);
        f.compute_at(out, yo).store_root().fold_storage(y, 7);
        g.compute_at(out, yo).store_root().fold_storage(y, 5);
    }
    out
}

#[test]
fn computes_each_point_once() {
    let input = ints([40, 30]);
    let src = clamped(&input);
    let g = |x, y| src(x, y) + src(x, y + 1) + 2 * y + 1;
    everywhere(
        |o| sliding_external(&input, o),
        |x, y| g(x, y) - g(x, y + 2),
    );
    POINTS.store(0, Relaxed);
    sliding_external(&input, &mut Buffer::new([10, 21])).unwrap();
    assert_eq!(POINTS.load(Relaxed), 10 * 23);
}
