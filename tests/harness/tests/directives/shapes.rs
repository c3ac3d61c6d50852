//! What the automatic schedule assumes of a call, and the versions that it makes where it cannot tell.

use expect_test::expect;
use halide_core::ir::{Cpu, Source, Target};
use halide_core::schedule::auto::{self, Guesses, Scheduler};
use halide_core::with_large_stack;
use halide_harness::{Program, Setup, check_with, counters, host_targets, or_panic};

const PROGRAMS: [&str; 11] = [
    "fn grey(input: In<u8, 3>) -> Out<u8, 2> { |a, b| input(a, b, 0) / 2 + input(a, b, 3) / 2 }",
    "fn first(input: In<u8, 3>) -> Out<u8, 3> { |a, b, k| input(a, b, k).min(input(1, b, k)).min(input(2, b, k)) }",
    "fn planes(input: In<f32, 3>) -> Out<f32, 3> { |a, b, k| input(a + 1, b, k) + input(a, b + 1, k) }",
    "fn pixels(input: In<f32, 3>) -> Out<f32, 3> { |a, b, k| input(a, b + 1, k) + input(a, b, k + 1) }",
    "fn volume(input: In<f32, 3>) -> Out<f32, 3> { |a, b, k| input(a + 1, b + 1, k + 1) - input(a, b, k) }",
    "fn alike(input: In<f32, 3>) -> Out<f32, 3> { |a, b, k| input(a, b, k) * 2.0 }",
    "fn biased(input: In<f32, 3>, bias: In<f32, 1>) -> Out<f32, 3> { |a, b, k| input(a, b + 1, k + 1) + bias(a) }",
    "fn taps(input: In<f32, 2>, weights: In<f32, 1>) -> Out<f32, 2> {
        |a, b| weights.range(0).map(|r| weights(r) * input(a + r, b)).sum::<f32>()
    }",
    "fn lengths(input: In<u8, 2>, p: i32, q: i32) -> Out<u32, 1> {
        |b| (0..p).map(|a| (-q..=q).map(|r| input(a, b + r) as u32).sum::<u32>()).sum::<u32>()
    }",
    "fn mapped(input: In<u8, 2>, curve: In<u8, 1>) -> Out<u8, 2> { |a, b| curve(input(a, b) as i32) }",
    "fn fringed(input: In<u8, 3>) -> Out<u8, 3> { |a, b, k| input(a, b + a, k - a) }",
];

fn parse(source: &str) -> Program {
    or_panic(Program::parse(
        &format!("#[pipeline] {source}"),
        &Target::x86(Cpu::X86V3),
    ))
}

fn printed(source: &str) -> String {
    let Program {
        pipeline,
        target,
        schedules,
        ..
    } = &parse(source);
    let written =
        with_large_stack(|| Scheduler::new(pipeline, &schedules[0], target)?.best_schedule());
    auto::text(pipeline, &or_panic(written))
        .expect("it can be written")
        .join("\n")
}

#[test]
fn sizes_come_from_uses() {
    let mut report = String::new();
    for Program {
        pipeline,
        schedules,
        target,
        ..
    } in PROGRAMS.map(parse)
    {
        let guesses = Guesses::unaided(&pipeline);
        let mut extents = Vec::from_iter(&guesses.extents);
        extents.sort_by_key(|(source, _)| (matches!(source, Source::Stage(_)), **source));
        let scalars = guesses.scalars.iter().map(|it| it[0].to_string());
        let sizes = Vec::from_iter(
            extents
                .iter()
                .map(|it| format!("{:?}", it.1))
                .chain(scalars),
        );
        report += &format!("{}: {}\n", pipeline.name, sizes.join(" "));
        let labels = with_large_stack(|| auto::labels(&pipeline, &schedules[0], &target));
        for label in or_panic(labels).iter().filter(|it| it.contains("`output`")) {
            report += &format!("    or {label}\n");
        }
    }
    expect![[r#"
        grey: [1920, 1080, 4] [1920, 1080]
        first: [3, 1920, 1080] [3, 1920, 1080]
        planes: [1920, 1080, 3] [1920, 1080, 3]
        pixels: [3, 1920, 1080] [3, 1920, 1080]
            or dimension 0 of `output` is over 4
            or dimension 0 of `output` is 4
        volume: [256, 256, 64] [256, 256, 64]
        alike: [1920, 1080, 3] [1920, 1080, 3]
        biased: [64, 96, 96] [64] [64, 96, 96]
            or dimension 0 of `output` is 3
            or dimension 0 of `output` is 4
        taps: [1920, 1080] [5] [1920, 1080]
            or dimension 1 of `output` is at most 4
        lengths: [1920, 1080] [1080] 1024i32 8i32
        mapped: [1920, 1080] [256] [1920, 1080]
        fringed: [3, 1920, 1080] [3, 1920, 1080]
            or dimension 0 of `output` is over 4
            or dimension 0 of `output` is 4
    "#]]
    .assert_eq(&report);
}

#[test]
fn names_change_nothing() {
    let source = "fn f(input: In<u8, 3>, AAA: i32) -> Out<u16, 3> {
        let wide = |BBB, CCC, DDD| input(BBB, CCC, DDD) as u16;
        |BBB, CCC, DDD| (0..AAA).map(|r| wide(BBB, CCC + r, DDD + 1)).sum::<u16>()
    }";
    let rename = |text: &str, names: [&str; 4]| {
        let pairs = ["AAA", "BBB", "CCC", "DDD"].into_iter().zip(names);
        pairs.fold(text.to_owned(), |text, (old, new)| text.replace(old, new))
    };
    // Lines break where the names make them too long.
    let numbers = |text: String| {
        String::from_iter(text.chars().filter(|it| it.is_ascii_digit() || *it == '('))
    };
    for names in [["width", "c", "x", "y"], ["radius", "x", "y", "channel"]] {
        assert_eq!(
            numbers(printed(&rename(source, names))),
            numbers(printed(source))
        );
    }
}

#[test]
fn each_version_is_right_and_copies_nothing() {
    let source = format!("#[pipeline] {}", PROGRAMS[3]);
    let shapes = [[3, 64, 8], [4, 64, 8], [64, 8, 4]];
    let others = [[1, 5, 3], [2, 9, 2], [5, 3, 3]];
    let setups = Vec::from_iter(shapes.iter().chain(&others).map(|it| Setup::sized(it)));
    check_with(&source, &host_targets()[..1], &setups);
    for shape in shapes {
        let stored: u64 = counters(&source, &shape).stores.values().sum();
        assert_eq!(
            stored as i64,
            shape.iter().product::<i64>(),
            "a buffer of {shape:?} is copied"
        );
    }
}
