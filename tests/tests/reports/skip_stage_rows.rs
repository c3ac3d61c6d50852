//! skip_stages: a stage is skipped on the rows that do not read it.
use crate::*;
use halide_rt::prelude::*;

static CALLS: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);

#[unsafe(no_mangle)]
extern "C" fn count_count_skip_rows(v: i32) -> i32 {
    CALLS.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
    v
}

#[pipeline]
fn count_skip_rows(input: In<i32, 2>) -> Out<i32, 2> {
    let src = input.repeat_edge();
    let f = |x, y| count_count_skip_rows(src(x, y) + x + 1000 * y);
    let out = |x, y| if y % 2 == 0 { f(x, y) } else { x };
    #[schedule]
    {
        f.compute_at(out, y);
    }
    out
}

fn check(run: impl Fn(&Buffer<i32, 2>, &mut Buffer<i32, 2>) -> Result<(), halide_rt::Error>) {
    let input = ints([40, 30]);
    let mut output = Buffer::new([10, 10]);
    run(&input, &mut output).unwrap();
    let f = |x, y| clamped(&input)(x, y) + x + 1000 * y;
    let out = |x: i32, y: i32| if y % 2 == 0 { f(x, y) } else { x };
    assert_image(&output, out);
    let calls = CALLS.load(std::sync::atomic::Ordering::Relaxed);
    assert!(
        calls <= 50,
        "`f` was computed {calls} times; Halide needs 50"
    );
}

#[test]
fn gives_the_expected_result() {
    check(|a, b| count_skip_rows(a, b));
}
