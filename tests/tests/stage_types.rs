//! Stages in structs and enums, methods and operators that define stages, and stages of such values.

use halide_rt::prelude::*;
use std::marker::PhantomData;
use std::ops::{Add, AddAssign, Deref, Index, Mul};

type Pipeline = fn(&Buffer<i32, 2>, &mut Buffer<i32, 2>) -> Result<(), halide_rt::Error>;

const SIZE: [i32; 2] = [19, 5];
const EXTENTS: [usize; 2] = [SIZE[0] as usize, SIZE[1] as usize];

/// The input, continued by its edges.
fn src(x: i32, y: i32) -> i32 {
    let (x, y) = (x.clamp(0, SIZE[0] - 1), y.clamp(0, SIZE[1] - 1));
    (x * x + 5 * y) % 23
}

#[track_caller]
fn assert_gives(pipeline: Pipeline, expected: impl Fn(i32, i32) -> i32) {
    let (input, mut output) = (
        Buffer::from_fn(EXTENTS, |[x, y]| src(x, y)),
        Buffer::new(EXTENTS),
    );
    pipeline(&input, &mut output).unwrap();
    assert_eq!(output, Buffer::from_fn(EXTENTS, |[x, y]| expected(x, y)));
}

#[derive(Clone, Copy)]
struct Gradient {
    across: Stage<i32, 2>,
    down: Stage<i32, 2>,
}

#[helper]
impl Gradient {
    fn of(f: Stage<i32, 2>) -> Self {
        let across = |x, y| f(x + 1, y) - f(x - 1, y);
        Self {
            across,
            down: |x, y| f(x, y + 1) - f(x, y - 1),
        }
    }

    fn size(self) -> Stage<i32, 2> {
        |x, y| (self.across)(x, y).abs() + (self.down)(x, y).abs()
    }

    fn vectorize(&self, x: Loop) {
        self.across.compute_root().vectorize(x, 8);
    }
}

struct Pyramid<T> {
    levels: Vec<Stage<T, 2>>,
}

#[helper]
impl<T: Copy + Add<Output = T>> Pyramid<T> {
    fn new(base: Stage<T, 2>, steps: usize) -> Self {
        let mut levels = vec![base];
        for step in 0..steps {
            let finer = levels[step];
            levels.push(|x, y| finer(2 * x, y) + finer(2 * x + 1, y));
        }
        Self { levels }
    }
}

#[helper]
impl<T> Index<usize> for Pyramid<T> {
    type Output = Stage<T, 2>;

    fn index(&self, level: usize) -> &Stage<T, 2> {
        &self.levels[level]
    }
}

#[pipeline]
fn coarse_edges(input: In<i32, 2>) -> Out<i32, 2> {
    let gradient = Gradient::of(input.repeat_edge());
    let pyramid = Pyramid::new(gradient.size(), 2);
    let out = |x, y| pyramid[2](x / 4, y);
    #[schedule]
    {
        gradient.vectorize(x);
        gradient.down.compute_at(pyramid[1], y);
        for level in &pyramid.levels[1..] {
            level.compute_root();
        }
        pyramid[1].vectorize(x, 4);
    }
    out
}

#[test]
fn a_struct_holds_stages_and_a_schedule_reaches_them() {
    let size = |x, y| (src(x + 1, y) - src(x - 1, y)).abs() + (src(x, y + 1) - src(x, y - 1)).abs();
    assert_gives(
        |input, output| coarse_edges(input, output),
        |x, y| (0..4).map(|i| size(x / 4 * 4 + i, y)).sum(),
    );
}

#[derive(Clone, Copy)]
struct Image<T>(Stage<T, 2>);

#[helper]
impl<T: Copy> Image<T> {
    fn map<U>(self, change: impl Fn(T) -> U) -> Image<U> {
        Image(|x, y| change(self(x, y)))
    }
}

#[helper]
impl<T> Deref for Image<T> {
    type Target = Stage<T, 2>;

    fn deref(&self) -> &Stage<T, 2> {
        &self.0
    }
}

#[helper]
impl Add for Image<i32> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Image(|x, y| self(x, y) + other(x, y))
    }
}

#[helper]
impl Mul<f32> for Image<i32> {
    type Output = Self;

    fn mul(self, gain: f32) -> Self {
        self.map(|v| v as f32 * gain).map(|v| v as i32)
    }
}

/// It names no stage, but the `impl`s that it uses are for pipelines alone.
#[helper]
fn boosted(image: Image<i32>) -> Image<i32> {
    image * 1.5 + image
}

#[pipeline]
fn boost(input: In<i32, 2>) -> Out<i32, 2> {
    *boosted(Image(input))
}

#[test]
fn operators_define_stages() {
    assert_gives(
        |input, output| boost(input, output),
        |x, y| src(x, y) * 5 / 2,
    );
}

#[helper]
trait Filter {
    fn reach(&self) -> i32;

    fn apply(&self, f: Stage<i32, 2>) -> Stage<i32, 2>;

    fn twice(&self, f: Stage<i32, 2>) -> Stage<i32, 2> {
        self.apply(self.apply(f))
    }
}

struct Shift(i32);

#[helper]
impl Filter for Shift {
    fn reach(&self) -> i32 {
        self.0
    }

    fn apply(&self, f: Stage<i32, 2>) -> Stage<i32, 2> {
        |x, y| f(x + self.reach(), y)
    }
}

#[helper]
impl<A: Filter, B: Filter> Filter for (A, B) {
    fn reach(&self) -> i32 {
        self.0.reach() + self.1.reach()
    }

    fn apply(&self, f: Stage<i32, 2>) -> Stage<i32, 2> {
        self.1.apply(self.0.apply(f))
    }
}

#[helper]
trait Negate {
    fn negated(self) -> Self;
}

#[helper]
impl Negate for Stage<i32, 2> {
    fn negated(self) -> Self {
        |x, y| -self(x, y)
    }
}

#[pipeline]
fn shift_twice(input: In<i32, 2>) -> Out<i32, 2> {
    (Shift(3), Shift(-1)).twice(input.repeat_edge()).negated()
}

#[test]
fn a_trait_takes_stages_and_its_other_methods_stay_ordinary() {
    let reach = (Shift(3), Shift(-1)).reach();
    assert_gives(
        |input, output| shift_twice(input, output),
        |x, y| -src(x + 2 * reach, y),
    );
}

struct Sampler<F> {
    at: F,
    step: i32,
}

#[helper]
impl<F: Fn(i32, i32) -> i32> Sampler<F> {
    fn slope(&self, x: i32, y: i32) -> i32 {
        centre(&self.at, x + self.step, y) - (self.at)(x, y)
    }
}

#[helper]
fn centre(f: &impl Fn(i32, i32) -> i32, x: i32, y: i32) -> i32 {
    f(x, y)
}

#[pipeline]
fn slopes(input: In<i32, 2>) -> Out<i32, 2> {
    let at = input.repeat_edge();
    let sampler = Sampler { at, step: 2 };
    |x, y| sampler.slope(x, y) * centre(&at, y, x)
}

#[test]
fn a_stage_stands_for_a_function_in_a_field_and_behind_a_reference() {
    let sampler = Sampler { at: src, step: 2 };
    assert_gives(
        |input, output| slopes(input, output),
        |x, y| sampler.slope(x, y) * src(y, x),
    );
}

#[derive(Clone, Copy)]
enum Border {
    Repeat,
    Fill(i32),
}

#[helper]
impl Border {
    fn around(self, input: In<i32, 2>) -> Stage<i32, 2> {
        match self {
            Border::Repeat => input.repeat_edge(),
            Border::Fill(value) => input.constant_exterior(value),
        }
    }
}

#[pipeline]
fn left_of(input: In<i32, 2>, fill: i32) -> Out<i32, 2> {
    let border = if fill < 0 {
        Border::Repeat
    } else {
        Border::Fill(fill)
    };
    let around = border.around(input);
    let inside = around.repeat_edge_in((.., 1..3));
    |x, y| inside(x - 1, y)
}

#[test]
fn an_argument_chooses_between_stages() {
    let left = |x: i32, y: i32| src(x - 1, y.clamp(1, 2));
    assert_gives(|input, output| left_of(input, -1, output), left);
    assert_gives(
        |input, output| left_of(input, 77, output),
        |x, y| if x == 0 { 77 } else { left(x, y) },
    );
}

#[derive(Clone, Copy, PartialEq)]
enum Edge<Unit> {
    Flat,
    Weak(u8),
    Strong {
        size: i32,
        rises: bool,
        unit: PhantomData<Unit>,
    },
}

#[helper]
impl Edge<()> {
    fn of(step: i32) -> Self {
        match step {
            0 => Self::Flat,
            1..=5 => Self::Weak(step as u8),
            _ => Self::Strong {
                size: step.abs(),
                rises: step > 0,
                unit: PhantomData,
            },
        }
    }

    fn score(self, below: Self) -> i32 {
        match (self, below) {
            (Edge::Weak(size), _) => size.into(),
            _ if self == below => 100,
            (
                _,
                Edge::Strong {
                    size, rises: true, ..
                },
            ) => size,
            _ => -1,
        }
    }
}

#[pipeline]
fn scores(input: In<i32, 2>) -> Out<i32, 2> {
    let at = input.repeat_edge();
    let edge = |x, y| Edge::of(at(x + 1, y) - at(x, y));
    let out = |x, y| edge(x, y).score(edge(x, y + 1));
    #[schedule]
    {
        edge.compute_root().vectorize(x, 8);
        out.vectorize(x, 8);
    }
    out
}

#[test]
fn a_stored_stage_holds_an_enum() {
    let edge = |x, y| Edge::of(src(x + 1, y) - src(x, y));
    assert_gives(
        |input, output| scores(input, output),
        |x, y| edge(x, y).score(edge(x, y + 1)),
    );
}

#[derive(Clone, Copy, Default)]
struct Bin {
    sum: i32,
    count: i32,
}

#[helper]
impl AddAssign<i32> for Bin {
    fn add_assign(&mut self, value: i32) {
        self.sum += value;
    }
}

#[helper]
impl Bin {
    fn count(&mut self) {
        self.count += 1;
    }
}

#[pipeline]
fn binned(input: In<i32, 2>) -> Out<i32, 2> {
    let mut bins = |_| Bin::default();
    for y in input.range(1) {
        for x in input.range(0) {
            bins[input(x, y) & 7] += x;
            bins[input(x, y) & 3].count();
        }
    }
    bins[0].count();
    |x, y| bins(x & 7).sum * 100 + bins(y).count
}

#[test]
fn operators_and_methods_update_a_stage() {
    let mut bins = [Bin::default(); 8];
    for (x, y) in (0..SIZE[1]).flat_map(|y| (0..SIZE[0]).map(move |x| (x, y))) {
        bins[src(x, y) as usize & 7] += x;
        bins[src(x, y) as usize & 3].count();
    }
    bins[0].count();
    assert_gives(
        |input, output| binned(input, output),
        |x, y| bins[x as usize & 7].sum * 100 + bins[y as usize].count,
    );
}

const RADIUS: usize = 2;

#[pipeline]
fn last_of_window(input: In<i32, 2>) -> Out<i32, 2> {
    |x, y| [input(x, y); 2 * RADIUS + 1][2 * RADIUS]
}

#[test]
fn rustc_works_out_a_length_in_a_body() {
    assert_gives(|input, output| last_of_window(input, output), src);
}
