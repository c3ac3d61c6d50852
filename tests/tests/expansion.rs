//! Valid programs get through rustc and clippy in silence, and their functions are as documented.
#![forbid(unsafe_code)]
#![deny(warnings)]

use halide_rt::prelude::*;
use halide_rt::{ArgumentKind, Error, ScalarType, ScalarValue};

fn ramp<const N: usize>() -> Buffer<i32, 1> {
    Buffer::from_fn([N], |[x]| x)
}

/// The first four values of an output of one dimension.
fn first_four<T: Element>(run: impl FnOnce(&mut Buffer<T, 1>) -> Result<(), Error>) -> [T; 4] {
    let mut output = Buffer::new([4]);
    run(&mut output).unwrap();
    [0, 1, 2, 3].map(|x| output[[x]])
}

mod constants {
    pub const LOUDEST: f32 = 4.0;
    pub const WEIGHTS: [[u8; 2]; 2] = [[1, 2], [3, 4]];
    pub const PAIRS: &[(u8, i32)] = &[(1, -10), (2, 20)];
    pub static OFFSETS: [f32; 2] = [0.5, -0.0];
    pub type Pixel = [u8; 2];
}

use constants::{LOUDEST, OFFSETS, PAIRS, WEIGHTS};

#[pipeline(module = mixing)]
fn mix(
    input: In<self::constants::Pixel, 1>,
    #[range(0.0..=LOUDEST)]
    #[default(1.5)]
    gain: f32,
    #[extent_of(mixed, 0)] width: i32,
    bias: [i16; 2],
) -> (Out<f32, 1>, Out<i32, 0>) {
    use std::f32::consts::PI;
    const LOCAL: i32 = 2;
    let weighted = |x| (input(x + 1)[0] * WEIGHTS[1][0]) as i32 + PAIRS[1].1 + LOCAL;
    let mixed = |x| weighted(x) as f32 * gain + OFFSETS[0] + PI.floor();
    let total = || width + bias[1] as i32;
    #[schedule(wide)]
    {
        mixed.vectorize(x, 4);
    }
    (mixed, total)
}

#[test]
fn constants_of_every_shape_reach_the_code() {
    let (input, mut total) = (Buffer::from_fn([5], |[x]| [x as u8, 0]), Buffer::new([]));
    let mixed = first_four(|mixed| mixing::wide(&input, 2.0, [0, 10], mixed, &mut total));
    assert_eq!((mixed, total[[]]), ([53.5, 59.5, 65.5, 71.5], 14));
    assert_eq!(
        first_four(|mixed| mix(&input, 2.0, [0, 10], mixed, &mut total)),
        mixed
    );
}

#[test]
fn required_takes_regions_and_metadata_describes_the_arguments() {
    let wanted = Region::new([3]).with_min([10]);
    let needed = mixing::required(Region::new([0]), 1.0, [0; 2], wanted, Region::new([]));
    assert_eq!(needed.unwrap(), Region::new([3]).with_min([11]));

    let metadata = mixing::METADATA;
    assert_eq!((metadata.name, metadata.schedules), ("mix", &["wide"][..]));
    let shapes = metadata
        .arguments
        .iter()
        .map(|a| (a.name, a.kind, a.scalar, a.components, a.dimensions));
    let expected = [
        ("input", ArgumentKind::Input, ScalarType::U8, 2, 1),
        ("gain", ArgumentKind::Scalar, ScalarType::F32, 1, 0),
        ("bias", ArgumentKind::Scalar, ScalarType::I16, 2, 0),
        ("mixed", ArgumentKind::Output, ScalarType::F32, 1, 1),
        ("total", ArgumentKind::Output, ScalarType::I32, 1, 0),
    ];
    assert_eq!(shapes.collect::<Vec<_>>(), expected);
    let gain = metadata.argument("gain").unwrap();
    assert_eq!(
        (gain.min, gain.max),
        (Some(ScalarValue::Float(0.0)), Some(ScalarValue::Float(4.0)))
    );
    assert_eq!(gain.default, Some(&[ScalarValue::Float(1.5)][..]));
}

#[pipeline]
fn closures(input: In<i32, 1>) -> Out<f32, 1> {
    let root = |value| value.sqrt();
    let swap = |pair| (pair.1, pair.0);
    let clip = |value| value.clamp(1, 2);
    let half = |_x| 0.5;
    let weight = |i| i * i;
    let shift = |stage, by: i32| |x| stage(x + by);
    let next = shift(input, 1);
    |x| {
        let (a, b) = swap((x.abs(), 4.0f32));
        let total: i32 = (0..3).map(weight).sum();
        root(a) * half(x).abs() + (clip(b) + total + next(x)) as f32
    }
}

#[test]
fn closures_have_the_types_that_their_calls_give_them() {
    assert_eq!(
        first_four(|out| closures(&ramp::<5>(), out)),
        [8.0, 9.0, 11.0, 12.0]
    );
}

const REACH: usize = 2;
const SPAN: usize = 2 * REACH + 1;

#[pipeline]
fn computed_lengths(input: In<i32, 1>) -> Out<i32, 1> {
    |x| {
        let grid = [[input(x); SPAN]; REACH + 1];
        grid.iter().flatten().sum::<i32>() - 14 * input(x) + [7; 1 + 2].len() as i32
    }
}

#[test]
fn an_array_s_length_may_be_computed() {
    let input = ramp::<4>();
    let expected = [0, 1, 2, 3].map(|x| input[[x]] + 3);
    assert_eq!(first_four(|out| computed_lengths(&input, out)), expected);
}

#[pipeline]
fn wrapping(input: In<i32, 1>) -> Out<i32, 1> {
    |x| (200u8 + 100) as i32 + input(x).checked_div(0).unwrap_or(0) + (1 << 33)
}

#[test]
fn arithmetic_that_rustc_would_refuse_has_the_language_s_meaning() {
    assert_eq!(first_four(|out| wrapping(&ramp::<4>(), out)), [46; 4]);
}

#[pipeline(fast_math)]
fn accumulate(mut sums: InOut<i32, 1>, output: In<i32, 1>) {
    let mut total = || 0.0f32;
    #[reassociate]
    for x in output.range(0) {
        total[()] += output(x) as f32;
    }
    let mut links = |x| x + 1;
    let follow = |at: i32| -> i32 { at & 3 };
    links[follow(links(0))] = links(links(2) & 3);
    for x in sums.domain() {
        sums[x] += total() as i32 + links(x);
    }
    #[schedule]
    {
        total.compute_root();
        links.compute_root()
    }
}

#[test]
fn an_update_may_read_its_own_stage_anywhere() {
    let mut sums = ramp::<4>();
    accumulate(&mut sums, &ramp::<4>()).unwrap();
    assert_eq!([0, 1, 2, 3].map(|x| sums[[x]]), [7, 11, 11, 13]);
    let (own, read) = accumulate::required(Region::new([4]), Region::new([9])).unwrap();
    assert_eq!((own.extents(), read.extents()), ([4], [9]));
}

mod parts {
    use halide_rt::prelude::*;

    #[helper]
    pub fn pair_sums<T: Element, const STEP: i32>(f: Stage<T, 1>) -> Stage<T, 1> {
        let doubled = |x| f(x) + f(x);
        |x| doubled(x).max(doubled(x + STEP)) + 1 as T
    }

    #[helper]
    pub fn copies(f: Stage<i32, 1>, count: usize) -> (Vec<Stage<i32, 1>>, i32) {
        let mut all: Vec<Stage<i32, 1>> = vec![|x| f(x)];
        for place in 1..count {
            let last = all[place - 1];
            all.push(|x| last(x) + 1);
        }
        (all, count as i32)
    }

    #[helper]
    pub fn strips(stage: AnyStage, along: Loop, size: i32) {
        stage
            .compute_root()
            .split(along, outer, inner, size)
            .parallel(outer);
        stage.vectorize(inner, target.lanes::<f64>().min(size));
    }

    #[allow(dead_code)]
    #[helper]
    pub fn never_called(value: f32) -> f32 {
        let square = |v| v * v;
        square(value)
    }
}

use parts::{copies, pair_sums, strips};

const UNROLLED: usize = 2;

#[pipeline(instances(T = [u8, f32], STEP = [-1, 1]))]
fn generic<T: Element, const STEP: i32>(input: In<i32, 1>, outer: T) -> Out<T, 1> {
    let narrow = |x| input.repeat_edge()(x) as T + outer;
    let paired = pair_sums::<T, STEP>(narrow);
    let (chain, count) = copies(input, 3);
    let flags = |x| chain[2](x) >= count;
    let out = |x| if flags(x) { paired(x) } else { 0 as T };
    #[schedule]
    {
        let lanes = target.lanes::<T>();
        for stage in [narrow, flags, paired.inner(doubled)] {
            strips(stage, x, 8);
        }
        for stage in chain {
            stage.compute_root().unroll(x, UNROLLED);
        }
        if target.arch() == "x86_64" && target.has("sse2") {
            out.split(x, outer, lane, lanes * UNROLLED);
            for name in [lane] {
                out.vectorize_all(name);
            }
        }
        flags.specialize(input.width() > 100, |large| {
            large.unroll(inner, 2);
        });
    }
    out
}

#[test]
fn generic_code_can_call_any_listed_instance() {
    fn run<T: Element, const STEP: i32>(offset: T) -> [T; 4] {
        first_four(|out| generic::<T, STEP>(&ramp::<4>(), offset, out))
    }
    assert_eq!(run::<u8, 1>(1), [0, 7, 9, 9]);
    assert_eq!(run::<u8, -1>(1), [0, 5, 7, 9]);
    assert_eq!(run::<f32, 1>(0.25), [0.0, 5.5, 7.5, 7.5]);
    let scalars = generic::INSTANCES
        .iter()
        .map(|instance| instance.arguments[1].scalar.name());
    assert_eq!(scalars.collect::<Vec<_>>(), ["u8", "u8", "f32", "f32"]);
}

#[test]
fn a_pipeline_may_stand_inside_a_function() {
    const AMOUNT: i32 = 3;

    #[pipeline]
    fn local(target: In<i32, 1>) -> Out<i32, 1> {
        #[helper]
        fn add(f: Stage<i32, 1>) -> Stage<i32, 1> {
            |x| f(x) + AMOUNT
        }
        add(target)
    }
    assert_eq!(first_four(|out| local(&ramp::<4>(), out)), [3, 4, 5, 6]);
}

/// A method that takes `self` is found before one that takes `&self`.
mod beside_greedy_traits {
    use halide_rt::prelude::*;

    #[allow(dead_code)]
    trait Greedy: Sized {
        fn raw(self) {}
        fn buffer(self) {}
        fn take<const N: usize>(self) {}
    }

    impl<T> Greedy for T {}

    #[pipeline]
    fn shift(input: In<i32, 1>) -> Out<i32, 1> {
        |x| input(x + 1)
    }

    #[test]
    fn a_trait_cannot_change_what_compiled_code_is_given() {
        let (input, output) = (super::ramp::<5>(), Buffer::<i32, 1>::new([4]));
        assert_eq!(
            super::first_four(|output| shift(&input, output)),
            [1, 2, 3, 4]
        );
        let required = shift::required(input.region(), output.region()).unwrap();
        assert_eq!(required.range(0), 1..5);
    }
}
