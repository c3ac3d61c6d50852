//! Updates do what the same loops do to an array.

use crate::common::*;
use halide_rt::prelude::*;

#[pipeline]
fn sweeps(input: In<u8, 2>) -> Out<u32, 2> {
    let width = input.width();
    let mut swept = |x, y| input(x, y) as u32;
    for (_, y) in swept.domain() {
        swept[(0, y)] *= 2;
        for x in 1..width {
            swept[(x, y)] += swept(x - 1, y) / 2;
        }
        for x in (0..width - 1).rev() {
            swept[(x, y)] += swept(x + 1, y) / 4;
        }
    }
    swept
}

#[test]
fn the_parts_of_a_loop_run_in_order() {
    for [width, height] in [[1, 2], [2, 1], [19, 5]] {
        let input = bytes([width, height]);
        let mut output = Buffer::new([width, height]);
        sweeps(&input, &mut output).unwrap();
        assert_image(&output, |x, y| {
            let mut row: Vec<_> = (0..width).map(|x| input[[x as i32, y]] as u32).collect();
            row[0] *= 2;
            (1..width).for_each(|x| row[x] += row[x - 1] / 2);
            (0..width - 1).rev().for_each(|x| row[x] += row[x + 1] / 4);
            row[x as usize]
        });
    }
}

#[pipeline]
fn bubble_sort(mut values: InOut<u8, 1>) {
    for pass in 0..values.width() {
        for i in 1..values.width() - pass {
            let (a, b) = (values(i - 1), values(i));
            if a > b {
                values[i - 1] = b;
                values[i] = a;
            }
        }
    }
}

#[test]
fn a_buffer_is_sorted_in_place() {
    let mut expected: Vec<u8> = (0..37).map(|i| noise(i, 0) as u8).collect();
    let mut values = Buffer::from_fn([37], |[i]| expected[i as usize]);
    bubble_sort(&mut values).unwrap();
    expected.sort();
    assert_eq!(values, Buffer::from_fn([37], |[i]| expected[i as usize]));
}

#[pipeline]
fn statistics(input: In<u8, 2>) -> (Out<u32, 1>, Out<[i32; 2], 0>, Out<u32, 1>) {
    let mut bins = |bin| (0, 0);
    let mut brightest = || [-1, 0];
    let mut splats = |bin| 0;
    for y in input.range(1).step_by(2) {
        for x in input.range(0).filter(|x| x % 3 != 0) {
            let value = input(x, y);
            if value < 8 {
                continue;
            }
            let bin = (value >> 5) as i32;
            bins[bin].0 += value as u32;
            bins[bin].1 += 1;
            if value as i32 > brightest()[0] {
                brightest[()] = [value as i32, x];
            }
            splats[bin] += 1;
            splats[(value & 7) as i32] += 2;
        }
    }
    let means = |bin| u32::checked_div(bins(bin).0, bins(bin).1).unwrap_or(0);
    (means, brightest, splats)
}

#[test]
fn one_loop_gathers_several_statistics() {
    let input = bytes([23, 9]);
    let (mut bins, mut best, mut counts) = ([(0, 0); 9], [-1, 0], [0; 8]);
    for y in (0..9).step_by(2) {
        for x in (0..23).filter(|&x| x % 3 != 0 && input[[x, y]] >= 8) {
            let value = input[[x, y]] as usize;
            bins[value >> 5].0 += value as u32;
            bins[value >> 5].1 += 1;
            if value as i32 > best[0] {
                best = [value as i32, x];
            }
            counts[value >> 5] += 1;
            counts[value & 7] += 2;
        }
    }
    let (mut means, mut brightest, mut splats) =
        (Buffer::new([9]), Buffer::new([]), Buffer::new([8]));
    statistics(&input, &mut means, &mut brightest, &mut splats).unwrap();
    let mean = |(sum, count): (u32, u32)| sum.checked_div(count).unwrap_or(0);
    assert_eq!(
        means,
        Buffer::from_fn([9], |[bin]| mean(bins[bin as usize]))
    );
    assert_eq!(brightest[[]], best);
    assert_eq!(splats, Buffer::from_fn([8], |[bin]| counts[bin as usize]));
}

#[pipeline]
fn diffuse(input: In<i32, 1>, steps: i32) -> Out<i32, 1> {
    let src = input.constant_exterior(0);
    let mut heat = |x, half| src(x);
    for _ in 0..steps {
        for x in input.range(0) {
            heat[(x, 1)] = (heat(x - 1, 0) + heat(x + 1, 0)) / 2;
        }
        for x in input.range(0) {
            heat[(x, 0)] = (heat(x - 1, 1) + heat(x + 1, 1)) / 2;
        }
    }
    |x| heat(x, 0)
}

#[test]
fn time_steps_alternate_between_two_halves() {
    let input = Buffer::from_fn([21], |[x]| noise(x, 0) as i32 >> 8);
    let mut expected: Vec<i32> = (0..21).map(|x| input[[x]]).collect();
    for steps in 0..4 {
        let mut output = Buffer::new([21]);
        diffuse(&input, steps, &mut output).unwrap();
        assert_eq!(output, Buffer::from_fn([21], |[x]| expected[x as usize]));
        for _ in 0..2 {
            let at = |x: i32| expected.get(x as usize).copied().unwrap_or(0);
            expected = (0..21).map(|x| (at(x - 1) + at(x + 1)) / 2).collect();
        }
    }
}

#[pipeline]
fn runs(lengths: In<u8, 1>, doubled: bool) -> Out<i32, 1> {
    let mut cover = |x| 0;
    for i in lengths.range(0) {
        for x in i..i + (lengths(i) % 8) as i32 {
            cover[x] += i;
        }
    }
    if doubled {
        for x in cover.domain() {
            cover[x] *= 2;
        }
    }
    cover
}

#[test]
fn ranges_depend_on_data_and_updates_on_arguments() {
    let lengths = Buffer::from_fn([12], |[i]| noise(i, 1) as u8);
    for doubled in [false, true] {
        let mut output = Buffer::new([15]).with_min([2]);
        runs(&lengths, doubled, &mut output).unwrap();
        for x in 2..17 {
            let covering = (0..12).filter(|&i| (i..i + (lengths[[i]] % 8) as i32).contains(&x));
            assert_eq!(output[[x]], covering.sum::<i32>() << doubled as i32);
        }
    }
}
