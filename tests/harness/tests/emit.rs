//! Modules as C source, which is compiled and run against the evaluator, and as text and HTML.

use halide_c::c_source;
use halide_core::ir::*;
use halide_core::with_large_stack;
use halide_harness::fuzz::Case;
use halide_harness::{CLibrary, Failure, Native, Program, Setup, compare, is_long, or_panic};
use halide_interpret::{Interpreter, Stop};
use halide_llvm::Entry;
use halide_rt::runtime::Probe;

fn target() -> Target {
    halide_llvm::host_targets().remove(0)
}

/// Runs `function` from its C source, followed by `extra`. Undefined arithmetic traps.
fn through_c(function: &Function, extra: &str) -> Native {
    let module = Module::new(target(), vec![function.clone()]);
    let source = or_panic(with_large_stack(|| c_source(&module)));
    let options = [
        if is_long() { "-O2" } else { "-O0" },
        "-fsanitize=signed-integer-overflow,shift,integer-divide-by-zero,float-cast-overflow",
        "-fsanitize-undefined-trap-on-error",
        // No call may use more than 64 KiB of the stack.
        "-Werror=frame-larger-than=61440",
        "-lm",
    ];
    let entry = CLibrary::build(&(source + extra), &options).address(c"run");
    // SAFETY: The library is never unloaded, and its `run` is an `Entry`.
    unsafe {
        Native::at(
            function,
            std::mem::transmute::<*mut libc::c_void, Option<Entry>>(entry).unwrap(),
        )
    }
}

/// How many of the setups were computed, and so compared.
fn check(program: &Program, setups: &[Setup]) -> usize {
    let lowered = match program.lower(0) {
        Err(Failure::Refused { .. }) => return 0,
        other => or_panic(other),
    };
    let native = through_c(lowered.function(), "");
    let mut computed = 0;
    for setup in setups {
        let mut arguments = or_panic(program.arguments(setup));
        let Ok(expected) = program.evaluate(&arguments) else {
            continue;
        };
        match native.run(&mut arguments) {
            Ok(()) => computed += 1,
            Err(refusal @ Stop::Refused { .. }) => {
                let interpreted = with_large_stack(|| {
                    Interpreter::default().run(lowered.function(), &mut arguments)
                });
                // Memory that no machine has, or a box out to a far region, is past the interpreter's budget.
                let is_huge = setup.is_far() || refusal.to_string().contains("OutOfMemory");
                assert!(
                    matches!(interpreted, Err(Stop::Refused { .. }))
                        || (interpreted == Err(Stop::OverBudget) && is_huge),
                    "{refusal}\n{}",
                    program.source
                );
                continue;
            }
            Err(fault) => panic!("{fault}\n{}", program.source),
        }
        compare(&expected, &arguments, program.tolerance)
            .unwrap_or_else(|error| panic!("{error}\n{setup}\n{}", program.source));
    }
    computed
}

#[test]
fn random_pipelines_give_the_same_bits_from_c() {
    let seeds = if is_long() { 400 } else { 24 };
    let mut computed = 0;
    for case in (0..seeds).map(|seed| Case::generate(seed, Default::default())) {
        if let Ok(mut program) = Program::parse(&case.source, &Target::x86(case.level)) {
            program.budget = 1 << 22;
            computed += check(&program, &case.setups);
        }
    }
    println!("{computed} calls were compared");
    assert!(
        computed as u64 > seeds,
        "only {computed} calls were compared"
    );
}

#[test]
fn lists_and_values_run_from_c() {
    let source = "#[pipeline] fn p(input: In<u8, 2>) -> (Vec<[i32; 2]>, Option<[i32; 2]>) {
        let all = |_: ()| input.range(1).flat_map(move |y| input.range(0).map(move |x| [x, y]));
        let bright = all(()).filter(|&[x, y]| input(x, y) > 99).collect();
        (bright, all(()).max_by_key(|&[x, y]| input(x, y)))
    }";
    let program = or_panic(Program::parse(source, &target()));
    let setups = Setup::awkward();
    assert_eq!(check(&program, &setups), setups.len());
}

#[test]
fn scans_and_iterations_run_from_c() {
    let source = "#[pipeline] fn p(input: In<u8, 2>) -> Out<u32, 2> {
        let src = input.repeat_edge();
        let first = |x, y| src(x, y) as u32;
        let mut state = first.repeat_edge_in((0..9, 0..5));
        while state(3, 2) > 9 {
            let mut next = |x, y| 0;
            for (_, y) in next.domain() {
                let mut level = 0;
                for x in 0..9 + input.width() % 2 {
                    level = (level + state(x, y)) / 3;
                    if level == 7 { break; }
                    next[(x, y)] = level;
                }
            }
            state = next.repeat_edge_in((0..9, 0..5));
        }
        state
    }";
    let program = or_panic(Program::parse(source, &target()));
    assert!(check(&program, &Setup::awkward()) >= 4);
}

#[test]
fn the_gallery_stencils_run_from_c() {
    for source in ["blur", "stencil_chain"].map(halide_harness::gallery_source) {
        let program = or_panic(Program::parse(
            &source.replace("= 32;", "= 4;").replace("= 16;", "= 2;"),
            &target(),
        ));
        assert!(check(&program, &Setup::awkward()) >= 4);
    }
}

#[test]
fn every_integer_operation_wraps_in_c() {
    for ty in ["i8", "u16", "i32", "i64", "u64"] {
        let source = format!(
            "#[pipeline]
            fn operations(input: In<{ty}, 2>) -> Out<[{ty}; 14], 2> {{
                let edge = |i| match i % 6 {{ 0 => {ty}::MIN, 1 => {ty}::MAX, 2 => 0, 3 => !0, 4 => 3, _ => input(i, 0) }};
                let output = |x, y| {{
                    let (a, b) = (edge(x), edge(y));
                    let by = if b == 0 {{ 1 }} else {{ b }};
                    [a * b - a, a.wrapping_div(by), a.wrapping_rem(by), a.wrapping_div_euclid(by),
                     a.wrapping_rem_euclid(by), a << b, a >> b,
                     a.saturating_add(b), a.saturating_sub(b), a.count_ones() as {ty},
                     a.leading_zeros() as {ty}, a.trailing_zeros() as {ty},
                     (a as f32 / b as f32 * 2.5) as {ty}, (a as f64 % b as f64).round() as {ty}]
                }};
                #[schedule] {{}}
                output
            }}"
        );
        assert_eq!(
            check(
                &or_panic(Program::parse(&source, &target())),
                &[Setup::sized(&[24, 24])]
            ),
            1
        );
    }
}

const SUMS: &str = r#"
    #[pipeline]
    fn sums(input: In<u8, 2>, limit: i32) -> Out<u32, 1> {
        assert!(limit == 0, "<b>\"é\" \\ ??/ & */");
        let doubled = |x, y| input(x, y) as u32 * 2;
        let mut total = |x| 0u32;
        for y in input.range(1) {
            for x in input.range(0) {
                total[x & 3] += doubled(x, y);
            }
        }
        #[schedule]
        {
            doubled.compute_at(total.update(0), y);
            total.update(0).atomic().parallel(y);
        }
        total
    }"#;

#[test]
fn failures_in_c_are_reported_and_leak_nothing() {
    let program = or_panic(Program::parse(SUMS, &target()));
    let native = through_c(or_panic(program.lower(0)).function(), "");
    let with_limit = |limit: i64| {
        let mut arguments = or_panic(program.arguments(&Setup::sized(&[9, 5])));
        arguments[1] = halide_harness::Arg::scalar(limit);
        arguments
    };
    let refusal = native.run(&mut with_limit(1)).unwrap_err().to_string();
    assert!(refusal.contains(r#"<b>"é" \ ??/ & */"#), "{refusal}");

    let mut arguments = with_limit(0);
    let (result, usage) = native.probe(&mut arguments, Probe::default(), true);
    or_panic(result);
    or_panic(compare(
        &or_panic(program.evaluate(&with_limit(0))),
        &arguments,
        0.0,
    ));
    assert!(usage.allocations > 0);
    for at in 0..usage.allocations {
        let result = native
            .probe(
                &mut with_limit(0),
                Probe {
                    fail_at: Some(at),
                    poison: None,
                },
                true,
            )
            .0;
        assert!(
            matches!(
                result,
                Err(Stop::Refused {
                    code: ErrorCode::OutOfMemory,
                    ..
                })
            ),
            "{result:?}"
        );
    }
}

#[test]
fn c_calls_outside_functions() {
    let program = or_panic(Program::parse(
        "#[pipeline] fn f() -> Out<i32, 1> { let f = |x| x; f }",
        &target(),
    ));
    let mut function = or_panic(program.lower(0)).function().clone();
    let Parameter::Buffer {
        buffer, ref dims, ..
    } = function.parameters[0]
    else {
        panic!("the output is a buffer")
    };
    let callee = Callee::scalar("twice");
    let four = Expr::new(
        Kind::Call(callee, vec![Expr::int(Scalar::I32, 2)]),
        Scalar::I32.into(),
    );
    let window = Window {
        buffer,
        first: Expr::index(0),
        dims: vec![[dims[0].min, dims[0].extent, dims[0].stride].map(Var::expr)],
    };
    let arguments = vec![CallArgument::Value(four), CallArgument::Buffer(window)];
    function.body = vec![Stmt::Call(StageCall {
        symbol: "count".into(),
        arguments,
        failure: "it gave ".into(),
    })];
    let native = through_c(
        &function,
        "int32_t twice(int32_t x) { return 2 * x; }
        int32_t count(int32_t expected, struct hl_window *out) {
            if (out->sides[0].extent != expected || out->code != 0 || out->bits != 32) return 7;
            for (int at = 0; at < expected; at++) ((int32_t *)out->host)[at] = at;
            return 0;
        }",
    );
    let mut arguments = or_panic(program.arguments(&Setup::sized(&[4])));
    let expected = or_panic(program.evaluate(&arguments));
    or_panic(native.run(&mut arguments));
    or_panic(compare(&expected, &arguments, 0.0));
    let failure = native
        .run(&mut or_panic(program.arguments(&Setup::sized(&[3]))))
        .unwrap_err();
    assert!(failure.to_string().contains("it gave 7"), "{failure}");
}

fn module(name: &str) -> Module {
    let program = or_panic(Program::parse(SUMS, &target()));
    Module::new(
        target(),
        vec![Function {
            name: name.into(),
            ..or_panic(program.lower(0)).function().clone()
        }],
    )
}

#[test]
fn modules_link_unless_they_clash() {
    let both = or_panic(module("first").link(module("second")));
    assert!(both.function("second").is_some() && both.function("third").is_none());
    assert!(both.text().contains("\nfn second\n"));
    assert_eq!(
        both.clone().link(module("first")).unwrap_err(),
        "both modules define `first`"
    );
    let other = Module::new(
        Target::new("riscv64gc-unknown-linux-gnu", Cpu::Baseline),
        Vec::new(),
    );
    assert!(
        both.link(other)
            .unwrap_err()
            .contains("cannot be linked with one for riscv64gc")
    );
    assert!(
        c_source(&module("a b"))
            .unwrap_err()
            .contains("`a b` is not an identifier in C")
    );
}

#[test]
fn the_page_folds_each_block_and_escapes_its_text() {
    let module = module("sums");
    let (page, text) = (html(&module), module.text());
    assert!(page.contains("&lt;b&gt;") && !page.contains("<b>"));
    let blocks = 1 + text.lines().filter(|line| line.ends_with(':')).count();
    assert_eq!(
        [
            page.matches("<details").count(),
            page.matches("</details>").count()
        ],
        [blocks; 2]
    );
}

#[test]
fn c_keeps_to_the_limit_of_the_stack() {
    let source = "#[pipeline] fn tiles(input: In<f32, 2>) -> Out<f32, 2> {
        let src = input.repeat_edge();
        let a = |x, y| src(x - 1, y) + src(x + 1, y);
        let b = |x, y| a(x, y - 1) + a(x, y + 1);
        let out = |x, y| b(x - 1, y) + b(x + 1, y) + a(x, y);
        #[schedule] {
            out.tile([x, y], [xo, yo], [xi, yi], [128, 64]);
            a.compute_at(out, xo);
            b.compute_at(out, xo);
        }
        out
    }";
    let program = or_panic(Program::parse(source, &target()));
    assert_eq!(check(&program, &[Setup::sized(&[150, 70])]), 1);
}
