//! A call uses at most 64 KiB of a thread's stack, unless its schedule asks for more.
#![cfg(unix)]

use halide_rt::prelude::*;
use std::ffi::c_void;
use std::{mem, ptr};

const LIMIT: usize = 64 << 10;

/// Runs `work` on a stack that is filled with a pattern, and sees how much of that it overwrites.
fn stack_taken_by(work: impl FnMut() + Send) -> usize {
    fn overwritten(mut work: &mut (dyn FnMut() + Send)) -> usize {
        extern "C" fn start(work: *mut c_void) -> *mut c_void {
            // SAFETY: It is the address of `work`, which nothing else uses until the thread is joined.
            unsafe { (*work.cast::<&mut (dyn FnMut() + Send)>())() };
            ptr::null_mut()
        }
        const PATTERN: u8 = 0xa7;
        let mut stack = vec![PATTERN; 2 << 20];
        // SAFETY: The stack and the closure outlive the thread.
        unsafe {
            let (mut attributes, mut thread) = (mem::zeroed(), mem::zeroed());
            libc::pthread_attr_init(&mut attributes);
            let page = stack.as_mut_ptr().add(stack.as_ptr().align_offset(1 << 16));
            assert_eq!(
                libc::pthread_attr_setstack(&mut attributes, page.cast(), 1 << 20),
                0
            );
            assert_eq!(
                libc::pthread_create(&mut thread, &attributes, start, (&raw mut work).cast()),
                0
            );
            libc::pthread_join(thread, ptr::null_mut());
        }
        let is_used = |byte: &u8| *byte != PATTERN;
        stack.iter().rposition(is_used).unwrap() - stack.iter().position(is_used).unwrap()
    }
    overwritten(&mut { work }) - overwritten(&mut || {})
}

#[pipeline]
fn tiles(input: In<f32, 2>) -> Out<f32, 2> {
    let src = input.repeat_edge();
    let a = |x, y| src(x - 1, y) + src(x + 1, y);
    let b = |x, y| a(x, y - 1) + a(x, y + 1);
    let c = |x, y| b(x - 1, y) + b(x + 1, y);
    let out = |x, y| c(x, y - 1) + c(x, y + 1) + a(x, y) + b(x, y);
    #[schedule]
    {
        out.tile([x, y], [xo, yo], [xi, yi], [128, 112]);
        for stage in [a, b, c] {
            stage.compute_at(out, xo);
        }
    }
    #[schedule(nested_tasks)]
    {
        out.tile([x, y], [xo, yo], [xi, yi], [96, 80])
            .parallel(yo)
            .parallel(xo);
        out.split(yi, strip, yi, 40).parallel(strip);
        a.compute_at(out, xo).parallel(y);
        b.compute_at(out, strip).vectorize(x, 8);
        c.compute_at(out, strip).vectorize(x, 8);
    }
    #[schedule(registers)]
    {
        out.tile([x, y], [xo, yo], [xi, yi], [128, 64]);
        for stage in [a, b, c] {
            stage.compute_at(out, xo).store_in(Memory::Register);
        }
    }
    #[schedule(for_each_lane)]
    {
        out.split(y, yo, yi, 400)
            .reorder([yi, x, yo])
            .split(x, xo, xi, 16)
            .vectorize_all(xi);
        for stage in [a, b, c] {
            stage.compute_at(out, xi);
        }
    }
    #[schedule(hoisted)]
    {
        out.tile([x, y], [xo, yo], [xi, yi], [128, 96]).parallel(yo);
        for stage in [a, b, c] {
            stage.compute_at(out, xo).hoist_storage(out, yo);
        }
    }
    #[schedule(asked)]
    {
        out.tile([x, y], [xo, yo], [xi, yi], [128, 112]);
        for stage in [a, b] {
            stage.compute_at(out, xo).store_in(Memory::Stack);
        }
    }
    out
}

/// Each stage is small enough for registers, and all are live at once.
#[pipeline]
fn many_rows(input: In<f32, 1>) -> Out<f32, 1> {
    let mut rows = Vec::new();
    for gain in 0..48 {
        rows.push(|x| input(x) * gain as f32);
    }
    let out = |x| rows.iter().map(|row| row(x)).sum::<f32>();
    #[schedule]
    {
        out.split(x, xo, xi, 480);
        for row in rows {
            row.compute_at(out, xo);
        }
    }
    out
}

type Run = fn(&Buffer<f32, 2>, &mut Buffer<f32, 2>) -> Result<(), halide_rt::Error>;

/// Also checks the values.
fn stack_of_tiles(run: Run) -> usize {
    let level = |x: i32, y: i32| ((x.clamp(0, 299) * 7 + y.clamp(0, 449) * 13) % 31) as f32;
    let a = |x, y| level(x - 1, y) + level(x + 1, y);
    let b = |x, y| a(x, y - 1) + a(x, y + 1);
    let c = |x, y| b(x - 1, y) + b(x + 1, y);
    let out = |[x, y]: [i32; 2]| c(x, y - 1) + c(x, y + 1) + a(x, y) + b(x, y);
    let input = Buffer::from_fn([300, 450], |[x, y]| level(x, y));
    let mut output = Buffer::new([300, 450]);
    let bytes = stack_taken_by(|| run(&input, &mut output).unwrap());
    assert!(output.to_vec() == Buffer::from_fn([300, 450], out).to_vec());
    bytes
}

#[test]
fn large_tiles_leave_the_stack() {
    let schedules: [Run; 5] = [
        |input, output| tiles(input, output),
        |input, output| tiles::nested_tasks(input, output),
        |input, output| tiles::registers(input, output),
        |input, output| tiles::for_each_lane(input, output),
        |input, output| tiles::hoisted(input, output),
    ];
    let bytes = schedules.map(stack_of_tiles);
    assert!(bytes.iter().all(|&bytes| bytes <= LIMIT), "{bytes:?}");
}

#[test]
fn small_buffers_count_together() {
    let (input, mut output) = (Buffer::from_fn([1000], |_| 1.0), Buffer::new([1000]));
    let bytes = stack_taken_by(|| many_rows(&input, &mut output).unwrap());
    assert!(bytes <= LIMIT, "{bytes}");
    assert_eq!(output.to_vec(), [1128.0; 1000]);
}

#[test]
fn a_schedule_can_ask_for_more() {
    assert!(stack_of_tiles(|input, output| tiles::asked(input, output)) > LIMIT);
}

/// 128 KiB is musl's default for a thread.
#[test]
fn a_small_thread_is_enough() {
    let call = || tiles(&Buffer::new([500, 500]), &mut Buffer::new([500, 500])).unwrap();
    let thread = std::thread::Builder::new().stack_size(128 << 10);
    thread.spawn(call).unwrap().join().unwrap();
}
