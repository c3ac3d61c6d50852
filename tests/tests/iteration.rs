//! Updates that carry local variables, and loops that hand stages from step to step, against plain Rust.
mod common;
use common::*;
use halide_rt::prelude::*;

#[pipeline]
fn smooth(input: In<f32, 2>, keep: f32) -> Out<f32, 2> {
    let mut out = |t, channel| 0.0f32;
    for (_, channel) in out.domain() {
        let (mut level, mut trend) = (0.0f32, 0.0f32);
        for t in input.range(0) {
            let next = keep * (level + trend) + (1.0 - keep) * input(t, channel);
            trend = 0.5 * (trend + next - level);
            level = next;
            out[(t, channel)] = level;
        }
    }
    #[schedule(across)]
    {
        out.update(0)
            .split(channel, group, lane, 8)
            .reorder([lane, t, group])
            .vectorize_all(lane)
            .parallel(group);
    }
    #[schedule(inside_out)]
    {
        out.update(0).reorder([channel, t]).parallel(channel);
    }
    out
}

#[test]
fn a_scan_carries_local_variables() {
    let runs: [Run<f32, f32>; 3] = [
        |i, o| smooth(i, 0.75, o),
        |i, o| smooth::across(i, 0.75, o),
        |i, o| smooth::inside_out(i, 0.75, o),
    ];
    for run in runs {
        for channels in [2, 19, 64] {
            let (input, mut output) = (floats([300, channels]), Buffer::new([300, channels]));
            run(&input, &mut output).unwrap();
            for channel in 0..channels as i32 {
                let (mut level, mut trend) = (0.0f32, 0.0f32);
                for t in 0..300 {
                    let next = 0.75 * (level + trend) + 0.25 * input[[t, channel]];
                    trend = 0.5 * (trend + next - level);
                    level = next;
                    assert_eq!(output[[t, channel]], level);
                }
            }
        }
    }
}

/// The backward pass starts where the forward one ended, and reads what that wrote.
#[pipeline]
fn there_and_back(input: In<i32, 2>) -> Out<i32, 2> {
    let mut out = |x, y| -1;
    for (_, y) in out.domain() {
        let mut level = input(0, y);
        for x in input.range(0) {
            level += (input(x, y) - level) / 4;
            out[(x, y)] = level;
        }
        for x in input.range(0).rev() {
            level += (out(x, y) - level) / 2;
            out[(x, y)] = level;
        }
        out[(-1, y)] = level + 1;
    }
    out
}

#[test]
fn a_variable_outlasts_its_loop() {
    let input = bytes([37, 11]).map(|v| v as i32 * 9);
    let mut output = Buffer::new([39, 11]).with_min([-1, 0]);
    there_and_back(&input, &mut output).unwrap();
    for y in 0..11 {
        let (mut level, mut row) = (input[[0, y]], Vec::new());
        for x in 0..37 {
            level += (input[[x, y]] - level) / 4;
            row.push(level);
        }
        for x in (0..37).rev() {
            level += (row[x as usize] - level) / 2;
            assert_eq!(output[[x, y]], level);
        }
        assert_eq!([output[[-1, y]], output[[37, y]]], [level + 1, -1]);
    }
}

/// Error diffusion, with one variable for the whole image and one for each row.
#[pipeline]
fn dither(input: In<u8, 2>) -> (Out<u8, 2>, Out<i32, 0>) {
    let mut out = |x, y| 7u8;
    let mut error = 100;
    for y in input.range(1) {
        let mut lit = y as u8;
        for x in input.range(0) {
            let wanted = input(x, y) as i32 + error;
            let shown = if wanted >= 128 { 255 } else { 0 };
            error = wanted - shown;
            lit += (shown > 0) as u8;
            out[(x, y)] = lit;
        }
    }
    (out, || error)
}

#[test]
fn variables_are_declared_at_any_depth() {
    let input = bytes([45, 13]);
    let (mut output, mut left) = (Buffer::new([45, 13]), Buffer::new([]));
    dither(&input, &mut output, &mut left).unwrap();
    let mut error = 100;
    for y in 0..13 {
        let mut lit = y as u8;
        for x in 0..45 {
            error += input[[x, y]] as i32;
            if error >= 128 {
                (error, lit) = (error - 255, lit + 1);
            }
            assert_eq!(output[[x, y]], lit);
        }
    }
    assert_eq!(left[[]], error);
}

/// Packs the bright values of each row, up to its first very dark one, until there are `most` in all.
#[pipeline]
fn pack(input: In<u8, 2>, most: i32) -> Out<u8, 1> {
    let mut out = |i| 0u8;
    let mut count = 0;
    'rows: for y in input.range(1) {
        for x in input.range(0) {
            if count == most {
                break 'rows;
            }
            match input(x, y) {
                0..8 => break,
                8..128 => continue,
                bright => out[count.clamp(0, 999)] = bright,
            }
            count += 1;
        }
    }
    out
}

#[test]
fn break_leaves_the_loops_of_an_update() {
    let (input, mut output) = (bytes([40, 20]), Buffer::new([1000]));
    for most in [0, 1, 57, 1000] {
        pack(&input, most, &mut output).unwrap();
        let input = &input;
        let row = |y| (0..40).map(move |x| input[[x, y]]).take_while(|&v| v >= 8);
        let bright = (0..20).flat_map(row).filter(|&v| v >= 128);
        let mut expected = Vec::from_iter(bright.take(most as usize));
        expected.resize(1000, 0);
        assert_eq!(output.to_vec(), expected);
    }
}

/// Running to the end of the range would take hours.
#[pipeline]
fn first_squares(input: In<u8, 1>, limit: i32) -> Out<i32, 1> {
    let mut out = |x| -1;
    for x in out.domain() {
        let mut square = 0;
        for root in 0..limit {
            if square > input(x) as i32 {
                break;
            }
            out[x] = root;
            square += 2 * root + 1;
        }
    }
    out
}

#[test]
fn break_ends_the_work() {
    let input = Buffer::from_fn([50_000], |[x]| noise(x, 0) as u8);
    let mut output = Buffer::new([50_000]);
    first_squares(&input, i32::MAX, &mut output).unwrap();
    assert_eq!(output, input.map(|v| v.isqrt() as i32));
}

#[pipeline]
fn diffuse(input: In<i32, 2>, steps: i32) -> Out<i32, 2> {
    let mut heat = input.repeat_edge();
    for _ in 0..steps {
        let next = |x, y| (heat(x - 1, y) + heat(x + 1, y) + heat(x, y - 1) + heat(x, y + 1)) / 4;
        heat = next.repeat_edge_in((input.range(0), input.range(1)));
    }
    #[schedule(by_hand)]
    {
        heat.inner(next).parallel(y).vectorize(x, 8);
    }
    heat
}

#[helper]
fn relaxed(heat: Stage<i32, 2>, like: In<i32, 2>) -> Stage<i32, 2> {
    let next = |x, y| (heat(x - 1, y) + heat(x + 1, y) + heat(x, y - 1) + heat(x, y + 1)) / 4;
    next.repeat_edge_in((like.range(0), like.range(1)))
}

/// Unrolled, this would have more stages than a pipeline may.
#[pipeline]
fn diffuse_long(input: In<i32, 2>) -> Out<i32, 2> {
    let mut heat = input.repeat_edge();
    for _ in 0..3000 {
        heat = relaxed(heat, input);
    }
    heat
}

fn relax(heat: &Buffer<i32, 2>, steps: i32) -> Buffer<i32, 2> {
    (0..steps).fold(heat.clone(), |heat, _| {
        let at = clamped(&heat);
        Buffer::from_fn(heat.extents(), |[x, y]| {
            (at(x - 1, y) + at(x + 1, y) + at(x, y - 1) + at(x, y + 1)) / 4
        })
    })
}

#[test]
fn stages_iterate_at_run_time() {
    let input = bytes([70, 45]).map(|v| v as i32 * 100);
    let mut output = Buffer::new([70, 45]);
    for steps in -1..8 {
        let expected = relax(&input, steps);
        diffuse(&input, steps, &mut output).unwrap();
        assert_eq!(output, expected);
        diffuse::by_hand(&input, steps, &mut output).unwrap();
        assert_eq!(output, expected);
    }
    assert_everywhere(|i, o| diffuse(i, 3, o), &input, clamped(&relax(&input, 3)));
}

#[test]
fn a_long_constant_count_stays_a_loop() {
    let input = Buffer::from_fn([9, 7], |[x, y]| (noise(x, y) >> 4) as i32);
    let mut output = Buffer::new([9, 7]);
    diffuse_long(&input, &mut output).unwrap();
    assert_eq!(output, relax(&input, 3000));
}

/// Spreads from each 2 along the 1s that touch it.
#[pipeline]
fn flood(input: In<u8, 2>) -> Out<u8, 2> {
    let level = input.constant_exterior(0);
    let mut wet = |x, y| level(x, y) == 2;
    loop {
        let beside = |x, y| wet(x - 1, y) || wet(x + 1, y) || wet(x, y - 1) || wet(x, y + 1);
        let next = |x, y| wet(x, y) || (level(x, y) == 1 && beside(x, y));
        let changed = input
            .range(1)
            .any(|y| input.range(0).any(|x| next(x, y) != wet(x, y)));
        wet = next.constant_exterior_in(false, (input.range(0), input.range(1)));
        if !changed {
            break;
        }
    }
    |x, y| wet(x, y) as u8
}

#[test]
fn stages_iterate_until_nothing_changes() {
    let input = Buffer::from_fn([90, 5], |[x, y]| match (x, y) {
        (0, 1) => 2,
        (_, 1 | 3) => 1,
        _ => 0,
    });
    let mut output = Buffer::new([90, 5]);
    flood(&input, &mut output).unwrap();
    assert_image(&output, |_, y| (y == 1) as u8);
}

/// It carries a residual and a count, and leaves before the step that would change too little.
#[pipeline]
fn settle(input: In<i32, 2>, enough: i32, most: i32) -> (Out<i32, 2>, Out<i32, 0>) {
    let (mut heat, mut steps) = (input.repeat_edge(), 0);
    while steps < most {
        let next = relaxed(heat, input);
        let mut residual = 0;
        for y in input.range(1) {
            for x in input.range(0) {
                residual = residual.max((next(x, y) - heat(x, y)).abs());
            }
        }
        if residual <= enough {
            break;
        }
        (heat, steps) = (next, steps + 1);
    }
    (heat, || steps)
}

#[test]
fn a_break_may_come_before_the_assignment() {
    let input = bytes([33, 21]).map(|v| v as i32 * 100);
    let (mut output, mut count) = (Buffer::new([33, 21]), Buffer::new([]));
    for (enough, most) in [(100_000, 9), (900, 0), (900, 2), (900, 500)] {
        settle(&input, enough, most, &mut output, &mut count).unwrap();
        let (mut heat, mut steps) = (input.clone(), 0);
        while steps < most {
            let next = relax(&heat, 1);
            if (input.region().coordinates()).all(|at| (next[at] - heat[at]).abs() <= enough) {
                break;
            }
            (heat, steps) = (next, steps + 1);
        }
        assert_eq!((&output, count[[]]), (&heat, steps));
    }
}

/// Two stages, one of which takes the other's values; the loop's variable; and an update in the step.
#[pipeline]
fn wave(input: In<i32, 2>, forcing: In<i32, 1>) -> Out<i32, 2> {
    let (mut before, mut now) = (input.repeat_edge(), input.repeat_edge());
    for step in forcing.range(0).rev() {
        let mut next = |x, y| now(x - 1, y) + now(x, y + 1) - before(x, y);
        next[(2, 1)] += forcing(step) * step;
        before = now;
        now = next.repeat_edge_in((input.range(0), input.range(1)));
    }
    |x, y| now(x, y) - 3 * before(x, y)
}

#[test]
fn a_step_hands_on_several_stages() {
    let input = bytes([23, 9]).map(|v| v as i32);
    let mut output = Buffer::new([23, 9]);
    for steps in [0, 1, 2, 7] {
        let forcing = Buffer::from_fn([steps], |[step]| 5 * step + 1);
        wave(&input, &forcing, &mut output).unwrap();
        let (mut before, mut now) = (input.clone(), input.clone());
        for step in (0..steps as i32).rev() {
            let at = |x, y| clamped(&now)(x, y);
            let mut next = Buffer::from_fn([23, 9], |[x, y]| {
                at(x - 1, y) + at(x, y + 1) - before[[x, y]]
            });
            next[[2, 1]] += forcing[[step]] * step;
            (before, now) = (now, next);
        }
        assert_image(&output, |x, y| now[[x, y]] - 3 * before[[x, y]]);
    }
}

/// The first stage has no edges, so the first step and a loop of none see it everywhere.
#[pipeline]
fn drift(steps: i32) -> Out<i32, 1> {
    let mut line = |x| 10 * x;
    for step in 0..steps {
        if step == 1 {
            continue;
        }
        let next = |x| line(x - 2) + 1;
        line = next.constant_exterior_in(-7, 0..10);
    }
    line
}

#[test]
fn the_first_step_sees_the_first_stage_everywhere() {
    let mut output = Buffer::new([16]).with_min([-3]);
    let mut expected: Box<dyn Fn(i32) -> i32> = Box::new(|x| 10 * x);
    for step in 0..5 {
        drift(step, &mut output).unwrap();
        assert_eq!(output.to_vec(), Vec::from_iter((-3..13).map(&expected)));
        if step != 1 {
            expected = Box::new(move |x| {
                if (0..10).contains(&x) {
                    expected(x - 2) + 1
                } else {
                    -7
                }
            });
        }
    }
}

#[pipeline]
fn rounds(input: In<i32, 2>, count: i32, limit: i32) -> Out<i32, 2> {
    let mut heat = input.repeat_edge();
    let mut total = 0;
    'rounds: for round in 0..count {
        for _ in 0..round {
            heat = relaxed(heat, input);
            total += 1;
            if total == limit {
                break 'rounds;
            }
        }
        let stirred = |x, y| heat(x + 1, y) + input(x, y);
        heat = stirred.repeat_edge_in((input.range(0), input.range(1)));
    }
    (0..total).fold(heat, |heat, _| relaxed(heat, input))
}

#[test]
fn loops_nest_and_follow_each_other() {
    let input = bytes([19, 12]).map(|v| v as i32 * 100);
    let mut output = Buffer::new([19, 12]);
    for (count, limit) in [(0, 9), (1, 9), (4, 99), (5, 4)] {
        rounds(&input, count, limit, &mut output).unwrap();
        let (mut heat, mut total) = (input.clone(), 0);
        for round in 0..count {
            let steps = round.min(limit - total);
            (heat, total) = (relax(&heat, steps), total + steps);
            if total == limit {
                break;
            }
            let stirred =
                Buffer::from_fn([19, 12], |[x, y]| clamped(&heat)(x + 1, y) + input[[x, y]]);
            heat = stirred;
        }
        assert_eq!(output, relax(&heat, total));
    }
}

#[pipeline]
fn shares(input: In<i32, 1>, stop: i32) -> Out<i32, 1> {
    let mut out = |t| 0;
    let mut sum = 0;
    for t in input.range(0) {
        if t == stop {
            break;
        }
        sum += input(t);
        out[t] = 60 / sum;
    }
    out
}

#[test]
fn a_scan_fails_only_in_a_pass_that_it_makes() {
    let input = Buffer::from_fn([4], |[t]| [1, 2, -3, 4][t as usize]);
    let mut output = Buffer::new([4]);
    shares(&input, 2, &mut output).unwrap();
    assert_eq!(
        output,
        Buffer::from_fn([4], |[t]| [60, 20, 0, 0][t as usize])
    );
    let error = shares(&input, 3, &mut output).unwrap_err().to_string();
    assert!(error.contains("divide by zero"), "{error}");
}

#[pipeline]
fn countdown(input: In<i32, 1>, count: i32, stop: i32, most: i32) -> Out<i32, 1> {
    let first = |x| (input(x), 0);
    let mut state = first.repeat_edge_in(input.range(0));
    for step in 0..count {
        assert!(most > 0, "no room");
        assert!(step < most, "too many steps");
        if step == stop {
            break;
        }
        let next = |x| (state(x).0 - 1, state(x).1 + 60 / state(x).0);
        state = next.repeat_edge_in(input.range(0));
    }
    |x| state(x).1
}

#[test]
fn a_loop_fails_only_in_a_step_that_it_makes() {
    let input = Buffer::from_fn([3], |[x]| 2 + x);
    let run = |count, stop, most| {
        let mut output = Buffer::new([3]);
        let result = countdown(&input, count, stop, most, &mut output);
        result.map(|()| output[[0]]).map_err(|it| it.to_string())
    };
    assert_eq!(run(0, 9, 0), Ok(0));
    assert_eq!(run(2, 9, 9), Ok(90));
    assert_eq!(run(9, 2, 9), Ok(90));
    for (error, cause) in [
        (run(3, 9, 9), "divide by zero"),
        (run(i32::MAX, -1, i32::MAX), "divide by zero"),
        (run(1, 9, 0), "no room"),
        (run(2, 9, 1), "too many steps"),
    ] {
        assert!(
            error.as_ref().is_err_and(|it| it.contains(cause)),
            "{error:?}"
        );
    }
}

#[pipeline]
fn doubling(table: In<i32, 1>, count: i32) -> Out<i32, 1> {
    let first = |x| 1;
    let mut place = first.repeat_edge_in(0..4);
    for _ in 0..count {
        let next = |x| place(x) * 2 + [0, 0, 0, 0, 0][place(x) as usize];
        place = next.repeat_edge_in(0..4);
    }
    |x| table(place(x))
}

#[test]
fn a_state_is_not_bounded_by_its_first_values() {
    let (table, mut output) = (Buffer::from_fn([6], |[x]| 10 * x), Buffer::new([4]));
    doubling(&table, 2, &mut output).unwrap();
    assert_eq!(output[[3]], 40);
    for (count, cause) in [(3, "`table` is too small"), (4, "the len is 5")] {
        let error = doubling(&table, count, &mut output)
            .unwrap_err()
            .to_string();
        assert!(error.contains(cause), "{error}");
    }
}
