//! The automatic schedule: the shape of its loops for each kind of program, and its values.

use expect_test::expect_file;
use halide_core::ir::{Cpu, Target, outline};
use halide_harness::{Program, check, or_panic};

const PROGRAMS: &[&str] = &[
    "fn sharpen(input: In<f32, 3>) -> Out<f32, 3> {
        let src = input.repeat_edge();
        let luma = |x, y| 0.3 * src(x, y, 0) + 0.6 * src(x, y, 1) + 0.1 * src(x, y, 2);
        let down = |x, y| (-2..=2).map(|r| luma(x, y + r)).sum::<f32>();
        let gain = |x, y| luma(x, y) * 25.0 / (-2..=2).map(|r| down(x + r, y)).sum::<f32>();
        |x, y, c| gain(x, y) * src(x, y, c)
    }",
    "fn product(a: In<f32, 2>, b: In<f32, 2>, #[range(0..=2000)] #[default(1000)] depth: i32) -> Out<f32, 2> {
        let mut total = |x, y| 0.0f32;
        for (x, y) in total.domain() {
            for k in 0..depth.min(9 + depth / 2) {
                total[(x, y)] += a(k, y) * b(x, k);
            }
        }
        total
    }",
    "fn equalize(input: In<u8, 2>) -> Out<u8, 2> {
        let src = input.repeat_edge();
        let mut counts = |bin| 0u32;
        for y in input.range(1) {
            for x in input.range(0) {
                counts[input(x, y) as i32] += 1;
            }
        }
        for bin in 1..256 {
            counts[bin] += counts(bin - 1);
        }
        let level = |bin| (counts(bin) * 255 / counts(255)) as u8;
        |x, y| level(src(x, y) as i32)
    }",
    "fn turned_scan(input: In<u32, 2>) -> Out<u32, 2> {
        let src = input.repeat_edge();
        let mut sums = |x, y| src(x, y);
        for (x, _) in sums.domain() {
            for y in 1..input.height() {
                sums[(x, y)] += sums(x, y - 1);
            }
        }
        |x, y| sums(y, x)
    }",
    "fn halve_twice(input: In<u16, 2>) -> Out<u16, 2> {
        let src = input.repeat_edge();
        let short = |x, y| (-1..=2).map(|r| src(x, 2 * y + r)).sum::<u16>();
        let half = |x, y| (-1..=2).map(|r| short(2 * x + r, y)).sum::<u16>();
        let shorter = |x, y| (-1..=2).map(|r| half(x, 2 * y + r)).sum::<u16>();
        |x, y| (-1..=2).map(|r| shorter(2 * x + r, y)).sum::<u16>()
    }",
    "fn boxed(input: In<u8, 2>, #[range(0..=5)] radius: i32) -> Out<u16, 2> {
        let src = input.repeat_edge();
        let rows = |x, y| (-radius..=radius).map(|r| src(x + r, y) as u16).sum::<u16>();
        |x, y| (-radius..=radius).map(|r| rows(x, y + r)).sum::<u16>()
    }",
    "fn row_sums(input: In<u8, 2>) -> Out<u32, 1> {
        let src = input.repeat_edge();
        let mut sums = |y| 0u32;
        for y in sums.domain() {
            for x in input.range(0) {
                sums[y] += src(x, y) as u32;
            }
        }
        sums
    }",
    "fn filter(input: In<f32, 1>) -> Out<f32, 1> {
        let smooth = |x| (0..5).map(|r| input(x + r)).sum::<f32>();
        |x| (0..5).map(|r| smooth(x + r)).sum::<f32>()
    }",
    "fn swap_channels(input: In<u8, 3>) -> Out<u8, 3> {
        let out = |c, x, y| input(2 - c, x, y) + 1;
        #[schedule] {
            input.estimate([3, 640, 480]);
            auto();
        }
        out
    }",
];

#[test]
fn each_kind_of_program_gets_its_kind_of_loops() {
    let mut report = String::new();
    for source in PROGRAMS {
        let program = or_panic(Program::parse(
            &format!("#[pipeline] {source}"),
            &Target::x86(Cpu::X86V3),
        ));
        let nest = outline(&or_panic(program.lower(0)).after("build loops").body);
        report += &format!("# {}\n{nest}\n", program.pipeline.name);
    }
    expect_file!["automatic.txt"].assert_eq(&report);
}

#[test]
fn automatic_schedules_compute_the_right_values() {
    for source in PROGRAMS {
        println!("{source}");
        check(&format!("#[pipeline] {source}"));
    }
}
