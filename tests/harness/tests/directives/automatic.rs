//! The automatic schedule: what it chooses for each kind of program, its values and its errors.

use expect_test::{expect, expect_file};
use halide_core::ir::{Cpu, Target};
use halide_core::schedule::auto;
use halide_core::with_large_stack;
use halide_harness::{Outcome, Program, Setup, check, or_panic, refusal};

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
    "fn dot(a: In<i16, 2>, b: In<i16, 2>) -> Out<i32, 0> {
        let (a_edged, b) = (a.repeat_edge(), b.repeat_edge());
        let row = |y| a.range(0).map(|x| a_edged(x, y) as i32 * b(x, y) as i32).sum::<i32>();
        || a.range(1).map(|y| row(y)).sum::<i32>()
    }",
    "fn folded_product(a: In<f32, 2>, b: In<f32, 2>, #[range(0..=200)] #[default(200)] depth: i32) -> Out<f32, 2> {
        |x, y| (0..depth.min(9 + depth / 2)).map(|k| a(k, y) * b(x, k)).sum::<f32>().max(0.0)
    }",
    "fn shrink(input: In<u8, 2>, #[range(1.0..=3.0)] #[default(2.5)] scale: f32) -> Out<u16, 2> {
        let src = input.repeat_edge();
        let down = |x, y| (0..3).map(|r| src(x, 2 * y + r) as u16).sum::<u16>();
        |x, y| (0..12).map(|r| down((x as f32 * scale) as i32 + r, y)).sum::<u16>()
    }",
];

/// One block of each kind that names stages which no variable holds.
const PARTIAL: &str = "fn partial(input: In<u8, 3>, #[range(1..=3)] step: i32) -> Out<u8, 3> {
    let input = input.repeat_edge();
    let mut levels = vec![input];
    for level in 0..3 {
        let before = levels[level];
        let next = |x, y, c| before(x - 1, y, c) / 2 + before(x + 1, y + 1, c) / 3;
        levels.push(next);
    }
    #[schedule] {
        levels[1].compute_root().split(y, yo, yi, 4).tail(Tail::Guard).parallel(yo);
        levels[1].specialize(step == 2, |s| { s.vectorize(x, 8); });
        stage_named(\"output\", 0).estimate([800, 600, 3]);
        auto();
    }
    |x, y, c| if c == 0 { levels[3](x, y, c) } else { levels[2](x + step, y, c) }
}";

pub fn parse(source: &str) -> Program {
    let source = format!("#[pipeline] {source}");
    or_panic(Program::parse(&source, &Target::x86(Cpu::X86V3)))
}

/// The program with these statements as its unnamed schedule, on the line before its result.
pub fn with_block(source: &str, block: &str) -> String {
    let mut lines: Vec<_> = source.lines().map(str::to_owned).collect();
    let start = lines.iter().position(|line| line.contains("#[schedule]"));
    let result = lines.len() - 2;
    lines.splice(
        start.unwrap_or(result)..result,
        [format!("#[schedule] {{ {block} }}")],
    );
    lines.join("\n")
}

pub fn printed(program: &Program) -> String {
    let Program {
        pipeline, target, ..
    } = program;
    let written = with_large_stack(|| {
        auto::Scheduler::new(pipeline, &program.schedules[0], target)?.best_schedule()
    });
    let lines = auto::text(pipeline, &or_panic(written));
    lines.expect("it can be written").join("\n")
}

#[test]
fn each_kind_of_program_gets_its_kind_of_schedule_which_gives_the_same_code_pasted_in() {
    let mut report = String::new();
    let on_gpu = PROGRAMS
        .iter()
        .map(|source| with_block(source, "auto_gpu();"));
    let on_cpu = PROGRAMS.iter().chain([&PARTIAL]).map(|it| it.to_string());
    for source in on_cpu.chain(on_gpu) {
        let program = parse(&source);
        let block = printed(&program);
        report += &format!("# {}\n{block}\n\n", program.pipeline.name);
        let pasted = parse(&with_block(&source, &block));
        assert!(pasted.schedules[0].automatic.is_none());
        let [own, pasted] =
            [&program, &pasted].map(|it| or_panic(it.lower(0)).function().to_string());
        let has_versions = !or_panic(with_large_stack(|| {
            auto::labels(&program.pipeline, &program.schedules[0], &program.target)
        }))
        .is_empty();
        assert!((own == pasted) != has_versions, "pasted in:\n{block}");
    }
    expect_file!["automatic.txt"].assert_eq(&report);
}

#[test]
fn directives_that_only_people_write_give_the_same_code_printed_and_pasted_in() {
    let cases = [
        (crate::BRANCHES, "out.split(y, yo, yi, input.height().min(9)).align_bounds(x, 4, 1);
          base.staged_for_all([low, high]).compute_at(out, yi).hoist_storage(out, yo).ring_buffer(4);"),
        (crate::HISTOGRAM, "counts.update(0).specialize(input.height() > 8, |s| {
              s.rfactor(y, u).compute_root().update(0).parallel(u);
              s.unroll(y, 2);
          });"),
    ];
    for (algorithm, schedule) in cases {
        let read = |schedule: &str| {
            or_panic(Program::parse(
                &algorithm.under(schedule),
                &Target::x86(Cpu::X86V3),
            ))
        };
        let program = read(schedule);
        let block = auto::text(&program.pipeline, &program.schedules[0])
            .expect("it can be written")
            .join("\n");
        let [own, pasted] =
            [&program, &read(&block)].map(|it| or_panic(it.lower(0)).function().to_string());
        assert!(own == pasted, "this gives other code:\n{block}");
    }
}

#[test]
fn automatic_schedules_compute_the_right_values() {
    for source in PROGRAMS.iter().chain([&PARTIAL]) {
        println!("{source}");
        check(&format!("#[pipeline] {source}"));
    }
}

#[test]
fn automatic_gpu_schedules_compute_the_right_values() {
    let setups = [Setup::sized(&[3, 2, 3]), Setup::sized(&[35, 5, 3])];
    for source in PROGRAMS {
        println!("{source}");
        let program = parse(&with_block(source, "auto_gpu();"));
        let lowered = or_panic(program.lower(0));
        assert!(!lowered.function().kernels.is_empty());
        let outcomes = or_panic(lowered.check(&setups, &mut |_| ()));
        assert!(outcomes.contains(&Outcome::Computed), "{outcomes:?}");
    }
}

#[test]
fn floats_are_reordered_only_with_permission() {
    let source = "fn total(input: In<f32, 1>) -> Out<f32, 0> {
        || input.range(0).map(|x| input(x).sqrt().sin()).sum::<f32>()
    }";
    let strict = printed(&parse(source));
    assert!(
        !strict.contains("rfactor") && !strict.contains("vectorize(r"),
        "{strict}"
    );
    let source = format!("#[pipeline(fast_math)] {source}");
    let loose = printed(&or_panic(Program::parse(&source, &Target::x86(Cpu::X86V3))));
    assert!(
        loose.contains("rfactor") && loose.contains("vectorize(r"),
        "{loose}"
    );
}

#[test]
fn a_huge_pipeline_is_still_vectorised_and_parallel() {
    let block = printed(&parse(
        "fn chain(input: In<f32, 2>) -> Out<f32, 2> {
            let mut last = input.repeat_edge();
            for _ in 0..300 {
                let before = last;
                let next = |x, y| before(x - 1, y) + before(x + 1, y) + before(x, y - 1) + before(x, y + 1);
                last = next;
            }
            last
        }",
    ));
    let count = |directive| block.matches(directive).count();
    assert!(count("vectorize") >= 100, "{block}");
    assert_eq!(count("parallel"), count("compute_root") + 1);
}

#[test]
fn impossible_estimates_and_contradictions_are_refused_at_their_tokens() {
    let blocks = [
        "out.estimate([10]); auto();",
        "out.estimate([10, 0]); auto();",
        "out.estimate([2000000000, 2000000000]); auto();",
        "out.estimate([10, 10]); out.estimate([20, 10]); auto();",
        "out.bound(y, 0..3).estimate([10, 4]); auto();",
        "out.estimate([100, 100]); input.estimate([100, 100]); auto();",
        "rows.compute_inline().vectorize(x, 8); auto();",
        "rows.compute_root().compute_at(out, y); auto();",
        "rows.compute_at(out, yo); auto();",
        "auto(); auto_gpu();",
        "stage_named(\"rows\", 1).compute_root();",
        "rows.as_update(1, r);",
        "rows.as_update(0, x);",
        "peak.as_update(0, r);",
    ];
    let refusals = blocks.map(|block| {
        refusal(&format!(
            "#[pipeline] fn f(input: In<u8, 2>) -> Out<u8, 2> {{
                let rows = |x, y| (0..20).map(|r| input(x + r, y)).sum::<u8>();
                let peak = |y| (0..20).fold(0u8, |peak, r| peak.max(input(r, y) & 7));
                let out = |x, y| rows(x, y) + input(peak(y) as i32, y);
                #[schedule] {{ {block} }}
                out
            }}"
        )) + "\n"
    });
    expect![[r#"
        at `estimate`: an estimate needs 2 positive extents, one for each dimension
        at `estimate`: an estimate needs 2 positive extents, one for each dimension
        at `estimate`: at this estimate `out` would not fit in any machine's memory
        at `estimate`: `out` has another estimate below; remove one of the two
        at `estimate`: this estimates 4 points in dimension 1 of `out`, but `bound` or `interleaved` expects 3
        at `estimate`: the estimated outputs need 119 points in dimension 0 of `input`, but this estimates 100
        at `vectorize`: `rows` is inlined, so it has no loops or storage; place it with `compute_root` or `compute_at`
        at `compute_at`: `rows` is placed somewhere else already; remove one of the two
        at `yo`: `out` has no loop `yo`; its loops, innermost first, are `x`, `y`
        at `auto_gpu()`: this schedule is already automatic: keep one `auto()` or `auto_gpu()`
        at `stage_named("rows", 1)`: there is no stage 1 named `rows`: the pipeline has 1 of that name, counted from 0
        at `as_update`: `rows` has no reduction 1: it has 0, numbered from 0
        at `as_update`: `rows` has no reduction 0: it has 0, numbered from 0
        at `as_update`: `peak` has no reduction 0: it has 0, numbered from 0
    "#]].assert_eq(&refusals.concat());
}

#[test]
fn a_carried_value_of_any_type_can_choose_the_next_read() {
    for (first, offset, next) in [
        ("0.0f32", "moved", "moved + value"),
        (
            "0.5f64",
            "(moved * moved).sqrt() as f32",
            "moved - value as f64",
        ),
        ("f16::ZERO", "moved.to_f32()", "f16::from_f32(value)"),
        ("false", "moved as u8 as f32", "moved ^ (value > 0.0)"),
        ("0u8", "moved as f32", "moved + value as u8"),
        ("0u64", "(moved / 3) as f32", "moved + value as u64"),
        (
            "(0.0f32, 1i16)",
            "moved.0 * moved.1 as f32",
            "(moved.0.max(value), moved.1 + 1)",
        ),
    ] {
        check(&format!(
            "#[pipeline] fn walk(input: In<f32, 1>, #[range(0..=4)] steps: i32) -> Out<f32, 1> {{
                let field = input.repeat_edge();
                |x| {{
                    let mut moved = {first};
                    for _ in 0..steps {{
                        let value = field((x as f32 + {offset}) as i32);
                        moved = {next};
                    }}
                    {offset}
                }}
            }}"
        ));
    }
}

#[test]
fn scans_of_a_large_image_hold_one_plane_at_a_time() {
    let source = "fn scans(input: In<u32, 3>) -> Out<u32, 3> {
        let mut down = |x, y, c| input(x, y, c);
        for (x, _, c) in down.domain() {
            for y in 1..input.height() {
                down[(x, y, c)] ^= down(x, y - 1, c) / 2;
            }
        }
        let mut across = |x, y, c| down(x, y, c);
        for (_, y, c) in across.domain() {
            for x in 1..input.width() {
                across[(x, y, c)] ^= across(x - 1, y, c) / 2;
            }
        }
        |x, y, c| across(x, y, c) / 2
    }";
    let text = printed(&parse(source));
    assert!(text.contains("compute_at(output, c_plane)"), "{text}");
    assert!(!text.contains("compute_root"), "{text}");
    check(&format!("#[pipeline] {source}"));
}

/// Another camera could make each strip look at all of the frame.
#[test]
fn what_a_clamped_projection_reads_is_not_made_for_each_strip() {
    let text = printed(&parse(
        "fn project(frame: In<u16, 2>, focal: f32, depth: f32) -> Out<f32, 3> {
            let edged = frame.repeat_edge();
            let row = |u, v| (-2..=2).map(|i| (edged(u + i, v) as f32).sqrt()).sum::<f32>();
            let reading = |u, v| (-2..=2).map(|j| row(u, v + j)).sum::<f32>();
            let seen = |x, y, z| {
                let zoom = focal / (z as f32 + depth + x as f32).max(1.0);
                ((x as f32 * zoom) as i32, (y as f32 * zoom) as i32)
            };
            |x, y, z| {
                let (u, v) = seen(x, y, z);
                reading(u.clamp(0, frame.width() - 1), v.clamp(0, frame.height() - 1))
            }
        }",
    ));
    assert!(text.contains("reading.compute_root()"), "{text}");
}
