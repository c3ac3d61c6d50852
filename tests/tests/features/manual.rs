//! The examples of `docs/language.md`.

use crate::common::*;
use halide_rt::{Error, prelude::*};

#[test]
fn every_example_of_the_page_is_here() {
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let here = words(include_str!("manual.rs"));
    let examples: Vec<_> = include_str!("../../../docs/language.md")
        .split("```rust")
        .skip(1)
        .collect();
    assert!(!examples.is_empty());
    for example in examples {
        let example = example.split("```").next().unwrap();
        assert!(here.contains(&words(example)), "not tested:{example}");
    }
}

#[pipeline]
fn blur(input: In<f32, 2>) -> Out<f32, 2> {
    let src = input.repeat_edge();
    let across = |x, y| (src(x - 1, y) + src(x, y) + src(x + 1, y)) / 3.0;
    let down = |x, y| (across(x, y - 1) + across(x, y) + across(x, y + 1)) / 3.0;

    #[schedule]
    {
        let lanes = target.lanes::<f32>();
        down.split(y, yo, yi, 32).parallel(yo).vectorize(x, lanes);
        across.compute_at(down, yo).vectorize(x, lanes);
    }
    #[schedule(serial)]
    {}
    down
}

#[test]
fn a_first_pipeline() -> Result<(), Error> {
    let input = Buffer::from_fn([640, 480], |[x, y]| (x + y) as f32);
    let mut output = Buffer::new([640, 480]);
    blur(&input, &mut output)?;
    assert_eq!(output[[10, 20]], 30.0);

    let mut corner = Buffer::new([4, 4]).with_min([10, 20]);
    blur::serial(&input, &mut corner)?;
    assert_eq!(corner[[10, 20]], 30.0);
    Ok(())
}

#[pipeline]
fn stretch(
    input: In<[u8; 3], 2>,
    #[range(0.0..=4.0)] gain: f32,
    #[extent_of(wide, 0)] width: i32,
) -> Out<[u8; 3], 2> {
    assert!(width >= input.width(), "{width} pixels are too few");
    let source = |x| (x * input.width() / width).clamp(0, input.width() - 1);
    let wide = |x, y| input(source(x), y).map(|v| (v as f32 * gain) as u8);
    wide
}

#[test]
fn signatures() {
    let input = Buffer::from_fn([3, 1], |[x, _]| [x as u8, 10, 200]);
    let mut output = Buffer::new([6, 1]);
    stretch(&input, 2.0, &mut output).unwrap();
    assert_image(&output, |x, _| [x as u8 / 2 * 2, 20, 255]);
    let error = stretch(&input, 2.0, &mut Buffer::new([2, 1])).unwrap_err();
    assert!(
        error.to_string().contains("2 pixels are too few"),
        "{error}"
    );
}

const LEVELS: [u8; 4] = [0, 64, 160, 255];

#[pipeline]
fn posterize(input: In<u8, 2>) -> Out<u8, 2> {
    let src = input.mirror_image();
    |x, y| {
        let mut window: [u8; 3] = std::array::from_fn(|i| src(x + i as i32 - 1, y));
        window.sort();
        match window {
            [low, _, high] if high - low > 200 => 0,
            [_, median, _] => LEVELS[median as usize / 64],
        }
    }
}

#[test]
fn values() {
    let input = Buffer::from_fn([5, 1], |[x, _]| [70, 70, 130, 140, 0][x as usize]);
    let mut output = Buffer::new([5, 1]);
    posterize(&input, &mut output).unwrap();
    assert_image(&output, |x, _| [64, 64, 160, 160, 0][x as usize]);
}

#[pipeline]
fn warp(input: In<u8, 2>, shift: In<i32, 2>) -> Out<u8, 2> {
    let slope = |x, y| {
        if x > 0 {
            input(x, y).abs_diff(input(x - 1, y))
        } else {
            0
        }
    };
    |x, y| slope((x + shift(x, y)).clamp(0, input.width() - 1), y)
}

#[test]
fn indices() {
    let (input, shift) = (bytes([9, 2]), Buffer::from_fn([9, 2], |[_, y]| y * 4 - 2));
    let mut output = Buffer::new([9, 2]);
    warp(&input, &shift, &mut output).unwrap();
    assert_image(&output, |x, y| {
        let x = (x + y * 4 - 2).clamp(0, 8);
        input[[x, y]].abs_diff(clamped(&input)(x - 1, y))
    });
}

#[pipeline]
fn rows(input: In<u8, 2>) -> (Out<u32, 1>, Out<i32, 1>) {
    let total = |y| input.range(0).map(|x| input(x, y) as u32).sum();
    let peak = |y| input.range(0).max_by_key(|&x| input(x, y)).unwrap_or(-1);
    (total, peak)
}

#[test]
fn reductions() {
    let input = bytes([33, 5]);
    let (mut totals, mut peaks) = (Buffer::new([5]), Buffer::new([5]));
    rows(&input, &mut totals, &mut peaks).unwrap();
    for y in 0..5 {
        assert_eq!(
            totals[[y]],
            (0..33).map(|x| input[[x, y]] as u32).sum::<u32>()
        );
        assert_eq!(Some(peaks[[y]]), (0..33).max_by_key(|&x| input[[x, y]]));
    }
}

#[pipeline]
fn histogram(input: In<u8, 2>) -> Out<u32, 1> {
    let mut counts = |bin| 0;
    for y in input.range(1) {
        for x in input.range(0) {
            counts[input(x, y) as i32] += 1;
        }
    }
    counts
}

#[pipeline]
fn sum_down(mut image: InOut<u32, 2>) {
    for (x, _) in image.domain() {
        for y in image.range(1).skip(1) {
            image[(x, y)] += image(x, y - 1);
        }
    }
    #[schedule]
    {
        image.update(0).reorder([x, y]).vectorize(x, 8);
    }
}

#[test]
fn updates() {
    let mut counts = Buffer::new([4]);
    histogram(&Buffer::from_fn([5, 2], |[x, _]| x as u8 / 2), &mut counts).unwrap();
    assert_eq!(
        counts,
        Buffer::from_fn([4], |[bin]| [4, 4, 2, 0][bin as usize])
    );

    let mut image = Buffer::from_fn([11, 4], |[x, _]| x as u32).with_min([0, 2]);
    sum_down(&mut image).unwrap();
    assert_image(&image, |x, y| (x * (y - 1)) as u32);
}

#[helper]
fn halve(f: Stage<f32, 2>) -> Stage<f32, 2> {
    let columns = |x, y| f(x, 2 * y) + f(x, 2 * y + 1);
    |x, y| (columns(2 * x, y) + columns(2 * x + 1, y)) / 4.0
}

#[pipeline(instances(T = [u8, u16], STEPS = [1, 3]))]
fn shrink<T: Element, const STEPS: usize>(input: In<T, 2>) -> Out<T, 2> {
    let mut levels = vec![|x, y| input(x, y) as f32];
    for step in 0..STEPS {
        levels.push(halve(levels[step]));
    }
    #[schedule]
    {
        for level in &levels[1..] {
            level.compute_root().vectorize(x, 8);
            level.inner(columns).compute_at(*level, y).vectorize(x, 8);
        }
    }
    |x, y| levels[STEPS](x, y).round() as T
}

#[test]
fn helpers_and_generics() {
    let input = Buffer::from_fn([24, 16], |[x, y]| (2 * x + 100 * y) as u16);
    let mut output = Buffer::new([3, 2]);
    shrink::<u16, 3>(&input, &mut output).unwrap();
    assert_image(&output, |x, y| (16 * x + 7 + 800 * y + 350) as u16);
}

unsafe extern "C" {
    safe fn nextafterf(from: f32, towards: f32) -> f32;
}

#[pipeline]
fn nudge(input: In<f32, 1>) -> Out<f32, 1> {
    |x| nextafterf(input(x), f32::INFINITY)
}

#[test]
fn calls_out() {
    let (input, mut output) = (Buffer::from_fn([21], |[x]| x as f32), Buffer::new([21]));
    nudge(&input, &mut output).unwrap();
    assert_eq!(output, Buffer::from_fn([21], |[x]| (x as f32).next_up()));
}

#[pipeline]
fn peaks(input: In<u8, 2>, above: u8) -> (Vec<([i32; 2], u8)>, Option<u8>) {
    let src = input.constant_exterior(0);
    let is_peak = |x, y| {
        let around = [(-1, 0), (1, 0), (0, -1), (0, 1)].map(|(i, j)| src(x + i, y + j));
        around.iter().all(|&other| other.max(above) < src(x, y))
    };
    let found = input
        .range(1)
        .flat_map(|y| input.range(0).map(move |x| [x, y]))
        .filter(|&[x, y]| is_peak(x, y))
        .map(|[x, y]| ([x, y], input(x, y)))
        .collect();
    let greatest = input
        .range(1)
        .flat_map(|y| input.range(0).map(move |x| input(x, y)))
        .max();
    (found, greatest)
}

#[test]
fn a_list_and_a_value() -> Result<(), Error> {
    let input = Buffer::from_fn([40, 3], |[x, y]| match (x, y) {
        (39, 0) => 101,
        (5 | 6, 1) => 250,
        (0, 2) => 200,
        _ => 7,
    });
    let mut found = Vec::new();
    let greatest = peaks(&input, 100, &mut found)?;
    assert_eq!(found, [([39, 0], 101), ([0, 2], 200)]);
    assert_eq!(greatest, Some(250));
    Ok(())
}

#[extern_stage]
fn sort_rows(rows: View<u8, 2>, mut sorted: ViewMut<u8, 2>) {
    for y in sorted.region().range(1) {
        let mut row = rows.slice(1, y).to_vec();
        row.sort();
        sorted
            .view_mut()
            .slice(1, y)
            .fill_with(|[x]| row[x as usize]);
    }
}

#[pipeline]
fn ranks(input: In<u8, 2>) -> Out<u8, 2> {
    let sorted: Stage<u8, 2> = extern_stage(sort_rows, |_, y| input.over((input.range(0), y..=y)));
    sorted
}

#[test]
fn a_stage_in_rust() {
    let input = Buffer::from_fn([5, 2], |[x, y]| (3 * x % 5 + 10 * y) as u8);
    let mut output = Buffer::new([5, 2]);
    ranks(&input, &mut output).unwrap();
    assert_image(&output, |x, y| (x + 10 * y) as u8);
}

#[pipeline]
fn escape(scale: f32, limit: u32) -> Out<u32, 2> {
    |x, y| {
        let (a, b) = (x as f32 * scale, y as f32 * scale);
        let (mut re, mut im, mut steps) = (0.0f32, 0.0f32, 0);
        while steps < limit && re * re + im * im <= 4.0 {
            (re, im) = (re * re - im * im + a, 2.0 * re * im + b);
            steps += 1;
        }
        steps
    }
}

#[pipeline]
fn gains(input: In<u8, 1>) -> Out<u8, 1> {
    let inverse = |x| 240 / input(x);
    |x| if input(x) > 0 { inverse(x) } else { 255 }
}

#[test]
fn loops_and_failures() -> Result<(), Error> {
    let mut steps = Buffer::new([4, 1]);
    escape(0.5, 1000, &mut steps)?;
    assert_eq!(steps.to_vec(), [1000, 5, 3, 2]);

    let mut output = Buffer::new([3]);
    gains(&Buffer::from_fn([3], |[x]| x as u8), &mut output)?;
    assert_eq!(output.to_vec(), [255, 240, 120]);
    Ok(())
}

#[pipeline]
fn low_pass(input: In<f32, 2>, rate: f32) -> Out<f32, 2> {
    let mut out = |t, channel| 0.0f32;
    for (_, channel) in out.domain() {
        let mut level = input(0, channel);
        for t in input.range(0) {
            level += rate * (input(t, channel) - level);
            out[(t, channel)] = level;
        }
        for t in input.range(0).rev() {
            level += rate * (out(t, channel) - level);
            out[(t, channel)] = level;
        }
    }
    out
}

#[test]
fn a_filter_runs_both_ways() {
    let input = Buffer::from_fn([3, 1], |[t, _]| [0.0, 8.0, 0.0][t as usize]);
    let mut output = Buffer::new([3, 1]);
    low_pass(&input, 0.5, &mut output).unwrap();
    assert_eq!(output.to_vec(), [1.5, 3.0, 2.0]);
}

#[pipeline]
fn melt(input: In<f32, 2>, tolerance: f32) -> (Out<f32, 2>, i32) {
    let (mut heat, mut steps) = (input.repeat_edge(), 0);
    while steps < 1000 {
        let next = |x, y| (heat(x - 1, y) + heat(x + 1, y) + heat(x, y - 1) + heat(x, y + 1)) / 4.0;
        let is_moving = |x, y| (next(x, y) - heat(x, y)).abs() > tolerance;
        let goes_on = input
            .range(1)
            .any(|y| input.range(0).any(|x| is_moving(x, y)));
        heat = next.repeat_edge_in((input.range(0), input.range(1)));
        steps += 1;
        if !goes_on {
            break;
        }
    }
    #[schedule(by_hand)]
    {
        heat.inner(next).parallel(y).vectorize(x, 8);
    }
    (heat, steps)
}

#[test]
fn steps_until_nothing_moves() {
    // Each step halves the difference between the two points.
    let input = Buffer::from_fn([2, 1], |[x, _]| 16.0 * x as f32);
    let mut output = Buffer::new([2, 1]);
    assert_eq!(melt(&input, 1.0, &mut output).unwrap(), 3);
    assert_eq!(output.to_vec(), [7.0, 9.0]);
    assert_eq!(melt::by_hand(&input, 0.5, &mut output).unwrap(), 4);
    assert_eq!(output.to_vec(), [7.5, 8.5]);
}

#[derive(Clone, Copy, Debug, PartialEq, Element)]
#[repr(C)]
struct Rgb {
    r: f32,
    g: f32,
    b: f32,
}

enum Curve {
    Linear,
    Gamma(f32),
}

struct Look {
    curve: Curve,
    tint: Option<Rgb>,
}

#[pipeline]
fn develop(input: In<f32, 1>, look: &Look) -> Out<Rgb, 1> {
    |x| {
        let v = match look.curve {
            Curve::Linear => input(x),
            Curve::Gamma(gamma) => input(x).powf(gamma),
        };
        let [r, g, b] = match look.tint {
            Some(by) => [v * by.r, v * by.g, v * by.b],
            None => [v; 3],
        };
        Rgb { r, g, b }
    }
}

#[test]
fn structs_and_enums() -> Result<(), Error> {
    let grey = |v| Rgb { r: v, g: v, b: v };
    let (mut output, curve, tint) = ([grey(0.0); 2], Curve::Linear, None);
    develop(&[0.5, 3.0], &Look { curve, tint }, &mut output)?;
    assert_eq!(output, [grey(0.5), grey(3.0)]);
    let (curve, tint) = (Curve::Gamma(2.0), Some(grey(0.5)));
    develop(&[1.0, 4.0], &Look { curve, tint }, &mut output)?;
    assert_eq!(output, [grey(0.5), grey(8.0)]);
    let names = develop::METADATA.arguments.iter().map(|it| it.name);
    let parts = ["curve", "curve.Gamma.0", "tint.is_some", "tint.value"];
    assert_eq!(
        Vec::from_iter(names)[1..5],
        parts.map(|it| format!("look.{it}"))
    );
    Ok(())
}
