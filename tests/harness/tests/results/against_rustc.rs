//! Each body here is both plain Rust and a pipeline. The evaluator must give what Rust gives, and
//! compiled code what the evaluator gives.

use halide_core::ir::{Argument, Cpu, Scalar, Target};
use halide_harness::{Arg, Array, Program, Setup, Value, check, or_panic};
use std::fmt::Debug;
use std::iter::once;

/// What the scalars of a result make, in the order of its parts.
trait Made: PartialEq + Debug + Sized {
    fn take(scalars: &mut dyn Iterator<Item = Value>) -> Self;

    /// From the scalars of each part, and the number that one item takes of that.
    fn of(parts: &[(&[Value], usize)]) -> Self {
        Self::take(&mut parts.iter().flat_map(|(scalars, _)| *scalars).copied())
    }
}

macro_rules! scalars {
    ($($ty:ty = $from_bits:expr),*) => {$(
        impl Made for $ty {
            fn take(scalars: &mut dyn Iterator<Item = Value>) -> Self {
                $from_bits(scalars.next().unwrap().bits())
            }
        }
    )*};
}

scalars!(
    bool = |bits| bits != 0,
    u8 = |bits| bits as u8,
    u32 = |bits| bits as u32,
    i32 = |bits| bits as i32,
    u64 = |bits| bits,
    usize = |bits| bits as usize,
    f32 = |bits| f32::from_bits(bits as u32)
);

impl<T: Made, const N: usize> Made for [T; N] {
    fn take(scalars: &mut dyn Iterator<Item = Value>) -> Self {
        std::array::from_fn(|_| T::take(scalars))
    }
}

impl<A: Made, B: Made> Made for (A, B) {
    fn take(scalars: &mut dyn Iterator<Item = Value>) -> Self {
        (A::take(scalars), B::take(scalars))
    }
}

impl<T: Made> Made for Option<T> {
    fn take(scalars: &mut dyn Iterator<Item = Value>) -> Self {
        bool::take(scalars).then_some(T::take(scalars))
    }
}

impl<T: Made> Made for Vec<T> {
    fn take(_: &mut dyn Iterator<Item = Value>) -> Self {
        unreachable!("a list is never inside another result")
    }

    fn of(parts: &[(&[Value], usize)]) -> Self {
        let item = |place: usize| {
            let own = parts.iter();
            let own = own.flat_map(|&(scalars, count)| &scalars[place * count..][..count]);
            T::take(&mut own.copied())
        };
        (0..parts[0].0.len() / parts[0].1).map(item).collect()
    }
}

type Image<'a> = &'a dyn Fn(i32, i32) -> u8;

/// `plain` takes the input, `score`, the ends of the input's two ranges, and `n`.
fn compare<T: Made>(returned: &str, body: &str, plain: fn(Image, Image, [i32; 4], i32) -> T) {
    let source = format!(
        "use std::iter::once;
        #[pipeline] fn p(at: In<u8, 2>, #[range(0..=40)] n: i32) -> {returned} {{
            let src = at.repeat_edge();
            let score = |x, y| src(x - 1, y) ^ src(x, y + 1);
            let (x0, x1) = (at.min(0), at.min(0) + at.width());
            let (y0, y1) = (at.min(1), at.min(1) + at.height());
            #[schedule(empty)] {{}}
            {body}
        }}"
    );
    let program = or_panic(Program::parse(&source, &Target::x86(Cpu::X86V3)));
    for setup in [
        "inputs=0..70,0..9 scalars=7 seed=1",
        "inputs=-5..28,3..7 scalars=40 seed=2",
        "inputs=2..3,-1..0 scalars=0 seed=3",
        "inputs=0..0,0..3 scalars=2 seed=4",
    ] {
        let setup: Setup = setup.parse().unwrap();
        let mut arguments = or_panic(program.arguments(&setup));
        // Whatever the pipeline needs of it, the input stays as large as the setup says.
        let bytes = |point: &[i64]| {
            let mixed = (point[0] * 7919 + point[1] * 104_729 + 13).pow(2) >> 5;
            Value::int(Scalar::U8, (mixed as u8).into())
        };
        let input = Array::from_fn(Scalar::U8, &setup.inputs[0], bytes);
        arguments[0] = input.clone().into();
        let results = or_panic(program.evaluate(&arguments));
        let pipeline = &program.pipeline;
        let outputs = pipeline.arguments.iter().zip(&results);
        let parts = outputs.filter_map(|pair| match pair {
            (&Argument::Output(place), Arg::List(_, values)) => {
                Some((&values[..], pipeline.outputs[place].buffer.components))
            }
            (Argument::Output(_), Arg::Buffer(array)) => Some((&array.values[..], 0)),
            _ => None,
        });
        let sides = &setup.inputs[0];
        let [x0, y0] = [0, 1].map(|dim| sides[dim].0 as i32);
        let [x1, y1] = [0, 1].map(|dim| (sides[dim].0 + sides[dim].1) as i32);
        let at = |x: i32, y: i32| input.at(&[x.into(), y.into()]).unwrap()[0].bits() as u8;
        let score = |x: i32, y: i32| at((x - 1).max(x0), y) ^ at(x, (y + 1).min(y1 - 1));
        let expected = plain(&at, &score, [x0, x1, y0, y1], setup.scalars[0] as i32);
        assert_eq!(T::of(&Vec::from_iter(parts)), expected, "with {setup}");
        // The compiled code must ask for no more of the input than Rust read.
        let required = or_panic(or_panic(program.required(&arguments)));
        let is_inside = |(needed, given): (&(i64, i64), &(i64, i64))| {
            given.0 <= needed.0 && needed.0 + needed.1 <= given.0 + given.1
        };
        assert!(
            required[0].iter().any(|side| side.1 == 0)
                || required[0].iter().zip(sides).all(is_inside),
            "{required:?} is required with {setup}"
        );
    }
    check(&source);
}

macro_rules! cases {
    (|$at:ident, $score:ident, $ends:pat_param, $n:ident| $($name:ident: $ty:ty = $body:expr;)*) => {$(
        #[test]
        #[allow(unused_variables, clippy::filter_map_bool_then)]
        fn $name() {
            compare::<$ty>(stringify!($ty), stringify!($body), |$at, $score, $ends, $n| $body);
        }
    )*};
}

cases! { |at, score, [x0, x1, y0, y1], n|
    filter: Vec<[i32; 2]> = (y0..y1)
        .flat_map(|y| (x0..x1).filter(move |&x| score(x, y) > 99).map(move |x| [x, y]))
        .collect();
    filter_map: Vec<(i32, f32)> = (y0..y1)
        .flat_map(|y| (x0..x1).filter_map(move |x| (at(x, y) > 200).then(|| (x, score(x, y) as f32))))
        .collect();
    no_filter: Vec<u8> = (y0..y1).flat_map(|y| (x0..x1).map(move |x| at(x, y))).collect();
    one_row: Vec<usize> = (0..n * 9).enumerate().filter(|(_, v)| v % 3 == 1).map(|(i, _)| i).collect();
    options: Vec<Option<u8>> = (x0..x1).map(|x| at(x, y0).checked_sub(100)).collect();
    narrowed_by_the_filter: Vec<u8> = (x0..x1).filter(|&x| x > x0).map(|x| at(x - 1, y0)).collect();
    steps_backwards: Vec<i32> = (y0..y1)
        .step_by(2)
        .flat_map(|y| (x0..x1).rev().step_by(3).filter(move |&x| at(x, y) < 150))
        .collect();
    all_backwards: Vec<[i32; 2]> = (y0..y1)
        .flat_map(|y| (x0..x1).filter(move |&x| at(x, y) < 90).map(move |x| [x, y]))
        .chain(once([-1, -1]))
        .rev()
        .collect();
    chains: Vec<i32> = once(n)
        .chain((x0..x1).filter(|&x| at(x, y0) > 99))
        .chain((n > 5).then_some(77))
        .chain([4, 5, 6])
        .collect();
    chains_inside: Vec<u8> = (y0..y1)
        .flat_map(|y| (x0..x1).map(move |x| at(x, y)).filter(|v| v % 4 == 0).chain(once(y as u8)))
        .collect();
    three_loops: Vec<[i32; 3]> = (y0..y1)
        .flat_map(|y| (x0..x1).flat_map(move |x| (0..n / 8).map(move |k| [x, y, k])))
        .filter(|&[x, y, k]| at(x, y) >> k & 7 == 0)
        .collect();
    arrays_inside: Vec<u8> = (x0..x1).flat_map(|x| [at(x, y0), score(x, y0)]).filter(|&v| v > 30).collect();
    triangle: Vec<[i32; 2]> = (x0..x1)
        .flat_map(|a| (a + 1..x1).filter(move |&b| at(a, y0) / 8 == at(b, y0) / 8).map(move |b| [a, b]))
        .collect();
    lower_triangle: Vec<u8> = (x0..x1).flat_map(|a| (x0..a).map(move |b| at(b, y0))).collect();
    run_lengths: Vec<i32> = (x0..x1).flat_map(|x| (0..at(x, y0) % 5).map(move |_| x)).collect();
    enumerate_after_filter: Vec<(usize, i32)> = (y0..y1)
        .flat_map(|y| (x0..x1).filter(move |&x| at(x, y) > 99))
        .enumerate()
        .collect();
    skip_step_and_take: Vec<i32> = (y0..y1)
        .flat_map(|y| (x0..x1).filter(move |&x| at(x, y) > 99))
        .skip(3)
        .step_by(4)
        .take(n as usize)
        .collect();
    take_while: Vec<u8> = (y0..y1)
        .flat_map(|y| (x0..x1).map(move |x| at(x, y)))
        .take_while(|&v| v as i32 != n + 200)
        .collect();
    skip_while_and_map_while: Vec<u8> = (x0..x1)
        .skip_while(|&x| at(x, y0) < 200)
        .map_while(|x| at(x, y0).checked_sub(n as u8))
        .collect();
    constant_range: Vec<i32> = (0..300).flat_map(|y| (0..100).map(move |x| x * y)).filter(|v| v % 97 == n).collect();
    known_length: Vec<i32> = vec![n, 2, x1];
    nothing: Vec<u8> = Vec::new();
    beside_a_short_vec: Vec<i32> = {
        let weights: Vec<i32> = (1..4).map(|k| k * n).collect();
        (x0..x1).map(|x| x * weights[2]).collect()
    };

    sum: u64 = (y0..y1).flat_map(|y| (x0..x1).map(move |x| score(x, y) as u64)).sum();
    sum_of_sums: u32 = (y0..y1).map(|y| (x0..x1).map(|x| at(x, y) as u32).sum::<u32>()).sum();
    float_sum: f32 = (y0..y1).flat_map(|y| (x0..x1).map(move |x| at(x, y) as f32 / 7.0)).sum();
    count: usize = (y0..y1).flat_map(|y| (x0..x1).filter(move |&x| at(x, y) > 99)).count();
    greatest: Option<u8> = (y0..y1).flat_map(|y| (x0..x1).map(move |x| score(x, y))).max();
    least_that_passes: Option<u8> = (y0..y1)
        .flat_map(|y| (x0..x1).map(move |x| at(x, y)))
        .filter(|&v| v as i32 > n * 7)
        .min();
    greatest_float: f32 = (y0..y1)
        .flat_map(|y| (x0..x1).map(move |x| (at(x, y) as f32 - 30.0).sqrt()))
        .fold(f32::NEG_INFINITY, f32::max);
    argmax: Option<[i32; 2]> = (y0..y1)
        .flat_map(|y| (x0..x1).map(move |x| [x, y]))
        .max_by_key(|&[x, y]| at(x, y) / 16);
    argmin: Option<(i32, u8)> = (y0..y1)
        .rev()
        .flat_map(|y| (x0..x1).filter(move |&x| at(x, y) > 50).map(move |x| (x, score(x, y))))
        .min_by_key(|&(_, score)| score / 16);
    any_and_all: (bool, bool) = (
        (y0..y1).any(|y| (x0..x1).any(|x| at(x, y) as i32 == n)),
        (y0..y1).flat_map(|y| (x0..x1).map(move |x| at(x, y))).all(|v| v as i32 > n / 8)
    );
    loops: ([u32; 2], u8) = {
        let (mut total, mut count, mut least) = (0, 0, u8::MAX);
        for y in y0..y1 {
            for x in x0..x1 {
                if at(x, y) > 99 {
                    total += score(x, y) as u32;
                    count += 1;
                }
                least = least.min(at(x, y));
            }
        }
        ([total, count], least)
    };
    about_the_mean: u64 = {
        let all = (y0..y1).flat_map(|y| (x0..x1).map(move |x| at(x, y) as u64));
        let mean = all.sum::<u64>() / ((x1 - x0) * (y1 - y0)).max(1) as u64;
        (y0..y1).flat_map(|y| (x0..x1).map(move |x| (at(x, y) as u64).abs_diff(mean))).sum()
    };
    local_array: (u32, u32) = {
        let mut counts = [0u32; 256];
        for x in x0..x1 {
            counts[at(x, y0) as usize] += 1;
        }
        (counts[n as usize], counts[0] + counts[200])
    };
    loops_that_end: Vec<u32> = (x0..x1)
        .map(|x| at(x, y0) as u32)
        .filter(|&v| v > 0)
        .map(|mut v| {
            let mut steps = 0;
            while v != 1 {
                (v, steps) = (if v % 2 == 0 { v / 2 } else { 3 * v + 1 }, steps + 1);
            }
            steps
        })
        .collect();
    position: Option<usize> = (y0..y1).flat_map(|y| (x0..x1).map(move |x| at(x, y))).position(|v| v > 250);
    above_the_mean: Vec<i32> = {
        let total: u32 = (x0..x1).map(|x| at(x, y0) as u32).sum();
        (x0..x1).filter(|&x| at(x, y0) as u32 * (x1 - x0) as u32 > total).collect()
    };
}
