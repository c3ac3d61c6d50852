//! The versions of an automatic schedule for images that lie another way in memory.

use halide_core::ir::{Cpu, Target};
use halide_core::schedule::auto;
use halide_core::with_large_stack;
use halide_harness::{Arg, Interpreter, Program, Setup, compare, or_panic};

const BY_COLUMNS: &str = "the images are stored by columns";
const INTERLEAVED: &str = "the channels are interleaved";
const IN_PLANES: &str = "the channels are in planes";

/// Each with a version that it gets, its outputs' extents, and its dimensions from the innermost in memory.
const CASES: [(&str, &str, &[i64], &[usize]); 7] = [
    (
        "fn blur(input: In<u16, 2>) -> Out<u16, 2> {
            let edged = input.repeat_edge();
            let rows = |x, y| edged(x - 1, y) / 2 + edged(x + 2, y) / 4;
            |x, y| rows(x, y) / 2 + rows(x, y + 1) / 8
        }",
        BY_COLUMNS,
        &[37, 70],
        &[1, 0],
    ),
    (
        "fn ramp(input: In<u8, 2>, curve: In<u8, 1>) -> (Out<u8, 2>, Out<u8, 2>) {
            let across = |x, y| input(x, y).wrapping_add(x as u8);
            let down = |x, y| input(x, y + 1).wrapping_add(curve(y));
            (across, down)
        }",
        BY_COLUMNS,
        &[9, 130],
        &[1, 0],
    ),
    (
        "fn stripes(mut image: InOut<u32, 2>) {
            for (x, y) in image.domain() {
                image[(x, y)] = image(x, y) ^ (2 * x + y) as u32;
            }
        }",
        BY_COLUMNS,
        &[20, 33],
        &[1, 0],
    ),
    (
        "fn sums(input: In<u8, 2>) -> Out<u16, 2> {
            let mut total = |x, y| 0u16;
            for (x, y) in total.domain() {
                for r in 0..3 {
                    total[(x, y)] += input(x + r, y - r) as u16;
                }
            }
            total
        }",
        BY_COLUMNS,
        &[20, 67],
        &[1, 0],
    ),
    (
        "fn edges(input: In<f32, 3>) -> Out<f32, 3> { |x, y, c| input(x + 1, y, c) - input(x, y + 1, c) }",
        BY_COLUMNS,
        &[11, 40, 3],
        &[1, 0, 2],
    ),
    (
        "fn edges(input: In<f32, 3>) -> Out<f32, 3> { |x, y, c| input(x + 1, y, c) - input(x, y + 1, c) }",
        INTERLEAVED,
        &[40, 11, 3],
        &[2, 0, 1],
    ),
    (
        "fn edges(input: In<u8, 3>) -> Out<u8, 3> { |c, x, y| input(c, x + 1, y) ^ input(c, x, y + 1) }",
        IN_PLANES,
        &[3, 70, 5],
        &[1, 2, 0],
    ),
];

fn parse(source: &str) -> Program {
    let source = format!("#[pipeline] {source}");
    or_panic(Program::parse(&source, &Target::x86(Cpu::X86V3)))
}

fn labels(it: &Program) -> Vec<String> {
    or_panic(with_large_stack(|| {
        auto::labels(&it.pipeline, &it.schedules[0], &it.target)
    }))
}

/// Makes each buffer that has so many dimensions dense in this order.
fn lay_out(arguments: &mut [Arg], order: &[usize]) {
    for argument in arguments {
        if let Arg::Buffer(array) = argument
            && array.axes.len() == order.len()
        {
            let mut size = 1;
            for &dim in order {
                (array.axes[dim].stride, size) = (size, size * array.axes[dim].extent);
            }
        }
    }
}

#[test]
fn each_gives_the_right_values_and_copies_no_buffer() {
    for (source, label, extents, order) in CASES {
        let program = parse(source);
        assert!(labels(&program).contains(&label.to_owned()), "{source}");
        let mut arguments = or_panic(program.arguments(&Setup::sized(extents)));
        lay_out(&mut arguments, order);
        let expected = or_panic(program.evaluate(&arguments));
        let lowered = or_panic(program.lower(0));
        let done = or_panic(Interpreter::default().count(lowered.function(), &mut arguments));
        or_panic(compare(&expected, &arguments, 0.0));
        for buffer in ["input", "image", "output", "across", "down"] {
            assert_eq!(done.allocations.get(buffer), None, "{buffer} of {source}");
        }
    }
}

#[test]
fn every_other_call_is_right_too() {
    let lines = [
        "outputs=0..40,0..33,0..3 seed=1 interleaved",
        "outputs=-3..5,2..70,1..4 seed=2 interleaved",
        "outputs=0..1,0..40,0..3 seed=3",
        "outputs=0..40,0..1,0..4 seed=4 interleaved",
        "outputs=0..40,0..9,0..3 seed=5 tile=1 interleaved",
    ];
    let setups = lines.map(|line| line.parse().expect("the line is well formed"));
    for (source, ..) in &CASES[..5] {
        or_panic(or_panic(parse(source).lower(0)).check(&setups, &mut |_| ()));
    }
}

#[test]
fn a_pipeline_that_needs_none_or_would_gain_little_gets_none() {
    for source in [
        "fn double(input: In<f32, 2>) -> Out<f32, 2> { |x, y| 2.0 * input(x, y) }",
        "fn heavy(input: In<f32, 2>) -> Out<f32, 2> {
            |x, y| (0..40).map(|r| input(x + r, y).sqrt()).sum::<f32>()
        }",
    ] {
        assert!(!labels(&parse(source)).contains(&BY_COLUMNS.to_owned()));
    }
}
