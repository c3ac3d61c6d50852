//! Indices, edges, and pipelines made from helpers.

use crate::common::*;
use halide_rt::prelude::*;

#[pipeline]
fn edges(input: In<u8, 2>) -> Out<[u8; 7], 2> {
    let transposed = |x, y| input(y, x);
    let all = [
        input.repeat_edge(),
        input.repeat_image(),
        input.mirror_image(),
        input.mirror_interior(),
        input.constant_exterior(9),
        transposed.repeat_image_in((0..input.height(), 0..=0)),
        input.repeat_edge().constant_exterior_in(5, (.., 1..3)),
    ];
    |x, y| all.map(|edge| edge(x, y))
}

#[test]
fn every_boundary_condition_extends_its_image() {
    for [w, h] in [[1, 1], [2, 3], [7, 4]] {
        let input = bytes([w as usize, h as usize]);
        let mut output = Buffer::new([45, 23]).with_min([-20, -10]);
        edges(&input, &mut output).unwrap();
        let mirror = |v: i32, n: i32| v.rem_euclid(2 * n).min(2 * n - 1 - v.rem_euclid(2 * n));
        let interior = |v: i32, n: i32| n - 1 - (v.rem_euclid((2 * n - 2).max(1)) - (n - 1)).abs();
        assert_image(&output, |x, y| {
            let inside = (0..w).contains(&x) && (0..h).contains(&y);
            [
                clamped(&input)(x, y),
                input[[x.rem_euclid(w), y.rem_euclid(h)]],
                input[[mirror(x, w), mirror(y, h)]],
                input[[interior(x, w), interior(y, h)]],
                if inside { input[[x, y]] } else { 9 },
                input[[0, x.rem_euclid(h)]],
                if (1..3).contains(&y) {
                    clamped(&input)(x, y)
                } else {
                    5
                },
            ]
        });
    }
}

#[helper]
fn or_zero(input: In<u8, 2>, x: i32, y: i32) -> u32 {
    if x < 0 || x >= input.width() || !input.range(1).contains(&y) {
        return 0;
    }
    input(x, y).into()
}

#[pipeline]
fn guarded(input: In<u8, 2>, radius: i32) -> Out<[u32; 4], 2> {
    let (w, h) = (input.width(), input.height());
    |x, y| {
        let window = (-1..=1).flat_map(|dy| (-1..=1).map(move |dx| or_zero(input, x + dx, y + dy)));
        let rises = x > 0 && x + 1 < w && input(x - 1, y) < input(x + 1, y);
        let below = match y {
            0 => 0,
            _ if y + 2 < h => input(x, y + 2),
            _ => 1,
        };
        let column = (y - radius..=y + radius).filter(|&row| 0 <= row && row < h);
        [
            window.sum(),
            rises.into(),
            below.into(),
            column.map(|row| input(x, row) as u32).sum(),
        ]
    }
}

#[test]
fn guarded_reads_stay_inside_the_input() {
    let input = bytes([19, 6]);
    let at = |x, y| match (0..19).contains(&x) && (0..6).contains(&y) {
        true => input[[x, y]] as u32,
        false => 0,
    };
    let mut output = Buffer::new([19, 6]);
    guarded(&input, 2, &mut output).unwrap();
    assert_image(&output, |x, y| {
        let window = (0..9).map(|i| at(x + i % 3 - 1, y + i / 3 - 1)).sum();
        let rises = (1..18).contains(&x) && at(x - 1, y) < at(x + 1, y);
        let below = [0, at(x, 3), at(x, 4), at(x, 5), 1, 1][y as usize];
        [
            window,
            rises as u32,
            below,
            (-2..=2).map(|r| at(x, y + r)).sum(),
        ]
    });
}

#[pipeline]
fn indices(input: In<u8, 1>, flow: In<i32, 1>, scale: f32) -> Out<[u8; 7], 1> {
    let src = input.repeat_image();
    let last = input.width() - 1;
    let clip = |v| v.clamp(0, 255);
    |x| {
        [
            src(x + flow(x)),
            input((x + flow(x)).clamp(0, last)),
            input((flow(x) * 3).rem_euclid(last + 1)),
            input((x.wrapping_mul(1_664_525_001) >> 9) & 15),
            input(((x as f32 / scale) as i32 + 1).min(last)),
            input(x ^ 1) ^ input(x & !3) ^ src((x - 9) / 4) ^ src((x - 9) >> 2),
            clip(flow(x) * 2) as u8,
        ]
    }
}

#[test]
fn indices_from_wide_data_wrap_as_values_do() {
    let input = Buffer::from_fn([22], |[x]| noise(x, 0) as u8);
    let flow = Buffer::from_fn([22], |[x]| {
        [i32::MAX, i32::MIN, noise(x, 1) as i32, 70 - x][x as usize % 4]
    });
    let mut output = Buffer::new([22]);
    indices(&input, &flow, 0.8, &mut output).unwrap();
    let at = |x: i32| input[[x.rem_euclid(22)]];
    for x in 0..22 {
        let flow = flow[[x]];
        let expected = [
            at(flow.wrapping_add(x)),
            at(flow.wrapping_add(x).clamp(0, 21)),
            at(flow.wrapping_mul(3)),
            at((x.wrapping_mul(1_664_525_001) >> 9) & 15),
            at(((x as f32 / 0.8) as i32 + 1).min(21)),
            at(x ^ 1) ^ at(x & !3) ^ at((x - 9) / 4) ^ at((x - 9) >> 2),
            flow.wrapping_mul(2).clamp(0, 255) as u8,
        ];
        assert_eq!(output[[x]], expected, "at {x}");
    }
}

mod filters {
    use halide_rt::prelude::*;

    #[helper]
    pub fn taps<T: Element, const N: usize>(f: Stage<T, 2>, weights: [i32; N]) -> Stage<i32, 2> {
        let rows = |x, y| {
            (0..N)
                .map(|i| f(x + i as i32, y) as i32 * weights[i])
                .sum::<i32>()
        };
        |x, y| rows(x, y) - rows(x, y + 1)
    }

    #[helper]
    pub fn grow(all: &mut Vec<Stage<i32, 2>>, combine: impl Fn(i32, i32) -> i32) {
        let last = *all.last().unwrap();
        all.push(|x, y| combine(last(x - 1, y), last(x, y)));
    }

    #[helper]
    pub fn stored(f: AnyStage, along: Loop) {
        f.compute_root().vectorize(along, target.lanes::<i32>());
    }
}

use filters::{grow, stored, taps as convolve};

#[pipeline(instances(DEPTH = [0, 2], NEGATE = [false, true]), module = assembled_for)]
fn assembled<const DEPTH: usize, const NEGATE: bool>(input: In<u8, 2>) -> Out<i32, 2> {
    let mut all = vec![convolve(input.repeat_edge(), [1, -2, 3])];
    while all.len() <= DEPTH {
        grow(&mut all, |a, b| a.max(b) + 1);
    }
    let shifted: Vec<_> = all.iter().map(|&f| |x, y| f(x, y - 1)).collect();
    let mut total = |x, y| shifted.iter().map(|f| f(x, y)).sum::<i32>();
    if NEGATE {
        total = |x, y| -total(x, y);
    }
    #[schedule]
    {
        all[0].inner(rows).compute_root();
        for &f in &all {
            stored(f, x);
        }
    }
    total
}

#[test]
fn stages_are_assembled_at_build_time() {
    let input = bytes([40, 30]);
    let src = |x, y| clamped(&input)(x, y) as i32;
    let rows = |x, y| src(x, y) - 2 * src(x + 1, y) + 3 * src(x + 2, y);
    let first = |x, y| rows(x, y) - rows(x, y + 1);
    let second = |x, y| i32::max(first(x - 1, y), first(x, y)) + 1;
    let third = |x, y| second(x - 1, y).max(second(x, y)) + 1;
    assert_everywhere(
        |i, o| assembled::<0, false>(i, o),
        &input,
        |x, y| first(x, y - 1),
    );
    let total = |x, y| first(x, y) + second(x, y) + third(x, y);
    assert_everywhere(
        |i, o| assembled::<2, true>(i, o),
        &input,
        |x, y| -total(x, y - 1),
    );
}
