//! ring_buffer: one aligned copy for two readers is double-buffered, in tiles sized at run time.
use crate::*;
use halide_rt::prelude::*;

#[pipeline]
fn shared_ring(input: In<i32, 2>, rows: usize) -> Out<i32, 2> {
    let src = input.repeat_edge();
    let f = |x, y| src(x, y) + x * y;
    let g = |x, y| f(x - 1, y) * 3;
    let h = |x, y| f(x, y + 1) - 7;
    let out = |x, y| g(x, y) ^ h(x, y);
    #[schedule]
    {
        out.tile([x, y], [xo, yo], [xi, yi], [16, rows]);
        let copy = f.staged_for_all([g, h]).compute_at(out, xo);
        copy.align_bounds(x, 4, 0).vectorize(x, 4);
        copy.hoist_storage_root().ring_buffer(4).concurrent();
    }
    out
}

#[test]
fn gives_the_expected_result() {
    let input = ints([40, 30]);
    let f = |x, y| clamped(&input)(x, y) + x * y;
    for rows in [0, 1, 5, usize::MAX] {
        everywhere(
            |o| shared_ring(&input, rows, o),
            |x, y| (f(x - 1, y) * 3) ^ (f(x, y + 1) - 7),
        );
    }
}
