//! sliding_window: sliding in two dimensions computes each point once.
use crate::*;
use halide_rt::prelude::*;

static CALLS: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);

#[unsafe(no_mangle)]
extern "C" fn count_count_2d(v: i32) -> i32 {
    CALLS.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
    v
}

#[pipeline]
fn count_2d(input: In<i32, 2>) -> Out<i32, 2> {
    let src = input.repeat_edge();
    let f = |x, y| count_count_2d(src(x, y) + x + 1000 * y);
    let out = |x, y| f(x - 1, y) + f(x, y) + f(x, y - 1);
    #[schedule]
    {
        f.store_root().compute_at(out, x);
    }
    out
}

fn check(run: impl Fn(&Buffer<i32, 2>, &mut Buffer<i32, 2>) -> Result<(), halide_rt::Error>) {
    let input = ints([40, 30]);
    let mut output = Buffer::new([10, 10]);
    run(&input, &mut output).unwrap();
    let f = |x, y| clamped(&input)(x, y) + x + 1000 * y;
    let out = |x: i32, y: i32| f(x - 1, y) + f(x, y) + f(x, y - 1);
    assert_image(&output, out);
    let calls = CALLS.load(std::sync::atomic::Ordering::Relaxed);
    assert!(
        calls <= 121,
        "`f` was computed {calls} times; Halide needs 121"
    );
}

#[test]
fn gives_the_expected_result() {
    check(|a, b| count_2d(a, b));
}
