//! ring_buffer: double-buffered tiles really use a second thread.
use crate::*;
use halide_rt::prelude::*;

static THREADS: std::sync::Mutex<Vec<std::thread::ThreadId>> = std::sync::Mutex::new(Vec::new());

#[unsafe(no_mangle)]
extern "C" fn thread_ring_used(v: i32) -> i32 {
    let (mut seen, me) = (THREADS.lock().unwrap(), std::thread::current().id());
    if !seen.contains(&me) {
        seen.push(me);
    }
    v
}

#[pipeline]
fn ring_used(input: In<i32, 2>) -> Out<i32, 2> {
    let src = input.repeat_edge();
    let f = |x, y| thread_ring_used(src(x, y) + y);
    let out = |x, y| thread_ring_used(f(x - 1, y - 1) + f(x + 1, y + 1));
    #[schedule]
    {
        out.tile([x, y], [xo, yo], [xi, yi], [16, 16]);
        f.compute_at(out, xo).hoist_storage(out, yo).concurrent();
    }
    out
}

fn check(run: impl Fn(&Buffer<i32, 2>, &mut Buffer<i32, 2>) -> Result<(), halide_rt::Error>) {
    let input = ints([40, 30]);
    let mut output = Buffer::new([1024, 1024]);
    run(&input, &mut output).unwrap();
    assert_image(&output, |x, y| {
        clamped(&input)(x - 1, y - 1) + clamped(&input)(x + 1, y + 1) + 2 * y
    });
    assert!(
        THREADS
            .lock()
            .unwrap()
            .iter()
            .any(|&t| t != std::thread::current().id()),
        "`concurrent` was accepted, but only the caller's thread ran"
    );
}

#[test]
fn gives_the_expected_result() {
    check(|a, b| ring_used(a, b));
}
