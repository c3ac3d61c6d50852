//! skip_stages: a root stage is skipped when an argument leaves it unread.
use crate::*;
use halide_rt::prelude::*;

static CALLS: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);

#[unsafe(no_mangle)]
extern "C" fn count_count_skip(v: i32) -> i32 {
    CALLS.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
    v
}

#[pipeline]
fn count_skip(input: In<i32, 2>, on: bool) -> Out<i32, 2> {
    let src = input.repeat_edge();
    let f = |x, y| count_count_skip(src(x, y) + x + 1000 * y);
    let out = |x, y| if on { f(x, y) } else { x + y };
    #[schedule]
    {
        f.compute_root();
    }
    out
}

fn check(run: impl Fn(&Buffer<i32, 2>, bool, &mut Buffer<i32, 2>) -> Result<(), halide_rt::Error>) {
    let input = ints([40, 30]);
    let mut output = Buffer::new([10, 10]);
    run(&input, false, &mut output).unwrap();
    let out = |x: i32, y: i32| x + y;
    assert_image(&output, out);
    let calls = CALLS.load(std::sync::atomic::Ordering::Relaxed);
    assert!(calls == 0, "`f` was computed {calls} times; Halide needs 0");
}

#[test]
fn gives_the_expected_result() {
    check(|a, b, c| count_skip(a, b, c));
}
