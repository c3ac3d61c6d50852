//! Functions whose frames span many pages, which Windows lets a thread reach only in order.

use halide_rt::prelude::*;
use std::thread;

/// Each tile keeps about 200 KiB on the stack.
#[pipeline]
fn spread(input: In<f32, 2>) -> Out<f32, 2> {
    let source = input.repeat_edge();
    let rows = |x, y| source(x - 1, y) + source(x + 1, y);
    let both = |x, y| rows(x, y - 1) + rows(x, y + 1);
    #[schedule]
    {
        both.tile([x, y], [xo, yo], [xi, yi], [256, 200]);
        rows.compute_at(both, xo).store_in(Memory::Stack);
    }
    #[schedule(threads)]
    {
        both.tile([x, y], [xo, yo], [xi, yi], [256, 200])
            .parallel(yo)
            .vectorize(xi, target.lanes::<f32>());
        rows.compute_at(both, xo).store_in(Memory::Stack);
    }
    both
}

#[test]
fn a_fresh_thread_can_enter_a_large_frame() {
    let size = [500, 900];
    let level = |x: i32, y: i32| (x.clamp(0, 499) * 7 + y.clamp(0, 899) * 3) as f32;
    let input = Buffer::from_fn(size, |[x, y]| level(x, y));
    let expected = Buffer::from_fn(size, |[x, y]| {
        level(x - 1, y - 1) + level(x + 1, y - 1) + level(x - 1, y + 1) + level(x + 1, y + 1)
    });
    for is_parallel in [false, true] {
        let mut output = Buffer::new(size);
        let call = || match is_parallel {
            false => spread(&input, &mut output),
            true => spread::threads(&input, &mut output),
        };
        thread::scope(|scope| scope.spawn(call).join().unwrap()).unwrap();
        assert!(output == expected);
    }
}
