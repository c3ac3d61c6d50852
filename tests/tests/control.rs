//! Loops that end, and values that are computed once.
//! The sizes are such that a loop that ran to its bound, or a value that was recomputed, would take hours.
mod common;
use common::*;
use halide_rt::prelude::*;

#[helper]
fn hailstone(start: u32) -> u32 {
    let (mut n, mut steps) = (start, 0);
    while n != 1 {
        n = if n % 2 == 0 { n / 2 } else { 3 * n + 1 };
        steps += 1;
    }
    steps
}

// It never ends at 0, so neither a spare lane nor the untaken branch may run it.
#[pipeline]
fn hailstones(input: In<u8, 2>) -> Out<u32, 2> {
    let src = input.constant_exterior(0);
    |x, y| {
        if src(x, y) == 0 {
            0
        } else {
            hailstone(src(x, y) as u32)
        }
    }
}

#[test]
fn a_while_loop_runs_until_it_ends() {
    let input = bytes([50, 30]);
    assert_everywhere(
        |i, o| hailstones(i, o),
        &input,
        |x, y| match input.get([x, y]) {
            None | Some(0) => 0,
            Some(&start) => hailstone(start as u32),
        },
    );
}

// Each read of `steps` leaves its loop, and must not run on the zeros of a masked load.
#[pipeline]
fn weighted_hailstones(input: In<u8, 1>, count: i32, is_on: bool) -> Out<u32, 1> {
    let steps = |x| hailstone(input(x) as u32);
    let out = |x| {
        let mut total = 0;
        for weight in 0..count {
            total += steps(x) * weight as u32;
        }
        for weight in 0..40 {
            if is_on && input(x) > weight {
                total += steps(x);
            }
        }
        total
    };
    #[schedule]
    {
        out.vectorize(x, 8);
    }
    out
}

#[test]
fn a_stage_that_a_loop_never_reads_does_not_run() {
    let (input, mut output) = (Buffer::from_fn([20], |_| 3), Buffer::new([20]));
    let steps = hailstone(3);
    for (count, is_on, times) in [(0, false, 0), (5, false, 10), (0, true, 3), (5, true, 13)] {
        weighted_hailstones(&input, count, is_on, &mut output).unwrap();
        assert_eq!(output[[19]], steps * times);
    }
}

#[helper]
fn first_square_above(value: i32, limit: i32) -> i32 {
    for root in 0..limit {
        if root * root > value {
            return root;
        }
    }
    -1
}

#[pipeline]
fn roots(input: In<u8, 2>, limit: i32) -> Out<i32, 2> {
    |x, y| first_square_above(input(x, y) as i32, limit)
}

#[test]
fn return_leaves_a_loop() {
    let (input, mut output) = (bytes([700, 300]), Buffer::new([700, 300]));
    roots(&input, i32::MAX, &mut output).unwrap();
    assert_image(&output, |x, y| input[[x, y]].isqrt() as i32 + 1);
}

#[pipeline]
fn spread(input: In<u8, 2>) -> Out<u64, 1> {
    |y| {
        let mean = input.range(0).map(|x| input(x, y) as u64).sum::<u64>() / input.width() as u64;
        input
            .range(0)
            .map(|x| (input(x, y) as u64).abs_diff(mean))
            .sum()
    }
}

#[test]
fn a_let_is_computed_once() {
    let width = 4_000_000;
    let (input, mut output) = (bytes([width, 2]), Buffer::new([2]));
    spread(&input, &mut output).unwrap();
    for y in 0..2 {
        let row = || (0..width as i32).map(|x| input[[x, y]] as u64);
        let mean = row().sum::<u64>() / width as u64;
        assert_eq!(output[[y]], row().map(|v| v.abs_diff(mean)).sum::<u64>());
    }
}

#[pipeline]
fn median(input: In<u8, 2>, radius: i32) -> Out<u8, 2> {
    let src = input.repeat_edge();
    |x, y| {
        let mut counts = [0i32; 256];
        for j in -radius..=radius {
            for i in -radius..=radius {
                counts[src(x + i, y + j) as usize] += 1;
            }
        }
        let (mut level, mut seen) = (0, counts[0]);
        while seen <= 2 * radius * (radius + 1) {
            level += 1;
            seen += counts[level];
        }
        level as u8
    }
}

#[test]
fn a_local_array_takes_any_index() {
    let input = bytes([50, 30]);
    let src = clamped(&input);
    assert_everywhere(
        |i, o| median(i, 3, o),
        &input,
        |x, y| {
            let mut window: Vec<u8> = (0..49).map(|i| src(x + i % 7 - 3, y + i / 7 - 3)).collect();
            window.sort();
            window[24]
        },
    );
}

#[pipeline]
fn centred(input: In<u8, 1>) -> Out<i32, 1> {
    let mean = input.range(0).map(|x| input(x) as i64).sum::<i64>() / input.width() as i64;
    #[schedule(serial)]
    {}
    |x| input(x) as i32 - mean as i32
}

#[test]
fn a_value_outside_the_stages_is_computed_once() {
    let input = Buffer::from_fn([4_000_000], |[x]| (x % 5 * 10) as u8);
    let mut outputs = [(); 2].map(|()| Buffer::new([4_000_000]));
    centred(&input, &mut outputs[0]).unwrap();
    centred::serial(&input, &mut outputs[1]).unwrap();
    assert_eq!(outputs[0], input.map(|v| v as i32 - 20));
    assert_eq!(outputs[0], outputs[1]);
}
