//! The intervals of indices as users write them.

use crate::tape::Tape;
use halide_core::bounds::{Bounds, Interval};
use halide_core::ir::{Cpu, Expr, Kind, Scalar, Source, Target, Var};
use halide_core::{syntax, with_large_stack};
use halide_interpret::Value;

/// The interval of `index` for `x` in `10..=20`, `n = -3` and `scale = 2.0`, where each input is
/// 50 wide; or else the sources that are to blame.
fn interval(stages: &str, index: &str) -> Result<(i64, i64), Vec<String>> {
    let source = format!(
        "const STEPS: [i32; 3] = [7, -2, 4];
        #[pipeline]
        fn p(bytes: In<u8, 1>, words: In<i32, 1>, floats: In<f32, 1>,
             n: i32, scale: f32) -> Out<u8, 1> {{
            {stages}
            let lut = |i: i32| bytes(i & 1);
            let out = |x: i32| lut({index});
            out
        }}"
    );
    with_large_stack(|| {
        let parsed = syntax::parse_pipeline(&source, &Target::x86(Cpu::Baseline));
        let (mut pipeline, _) = parsed.unwrap_or_else(|error| panic!("{index}: {error}"));
        pipeline.remove_touches();
        let out = pipeline.stage(pipeline.outputs[0].stage);
        let Kind::Read(read) = out.values[0].without_reports().0.kind() else {
            panic!("{} is not a read", out.values[0]);
        };
        let mut given = vec![
            (Var::index("first"), Value::from(10i64)),
            (Var::index("last"), Value::from(20i64)),
            (pipeline.scalars[0].vars[0], Value::int(Scalar::I32, -3)),
            (pipeline.scalars[1].vars[0], Value::from(2f32)),
        ];
        for dim in pipeline.inputs.iter().map(|input| input.dims[0]) {
            given.extend([(dim.min, 0i64.into()), (dim.extent, 50i64.into())]);
        }
        let (vars, values): (Vec<_>, Vec<_>) = given.into_iter().unzip();
        let scope = [(out.vars[0], Interval::new(vars[0].expr(), vars[1].expr()))];
        let end = |end| {
            Tape::of_vars(end, &vars)
                .run(&values)
                .unwrap()
                .as_int(Scalar::Index) as i64
        };
        let source = |read: &Expr| -> Source {
            match read.kind() {
                Kind::Read(read) => read.source,
                _ => panic!("{read} is not a read"),
            }
        };
        let name = |read| pipeline.name_of(source(read)).to_owned();
        match Bounds::new(&pipeline).of(read.coords[0], &scope) {
            Ok(interval) => Ok((end(interval.min), end(interval.max))),
            Err(unbounded) => Err(unbounded.chain.iter().map(name).collect()),
        }
    })
}

fn check(stages: &str, cases: &[(&str, (i64, i64))]) {
    let found = cases
        .iter()
        .map(|&(index, _)| (index, interval(stages, index)));
    let wrong: Vec<_> = found
        .zip(cases)
        .filter(|(found, case)| found.1 != Ok(case.1))
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn coordinates_give_tight_intervals() {
    check(
        "",
        &[
            ("2 * x - x + 1", (11, 21)),
            ("x * n", (-60, -30)),
            ("(x - 12) * (x - 12)", (0, 64)),
            ("(x - 15) / 4", (-1, 1)),
            ("(x - 15).div_euclid(4)", (-2, 1)),
            ("x / n", (-6, -3)),
            ("100 / (x - 12)", (-100, 100)),
            ("x % 32", (10, 20)),
            ("x % 8", (0, 7)),
            ("(x - 11) % n", (-1, 2)),
            ("x.clamp(12, bytes.width() - 1)", (12, 20)),
            ("(x - 12).abs()", (0, 8)),
            ("x.min(25 - x)", (5, 12)),
            ("x.abs_diff(12) as i32", (0, 8)),
            ("x >> 2", (2, 5)),
            ("x & !3", (8, 20)),
            ("x ^ 1", (10, 21)),
            ("if n < 0 { x } else { 100 }", (10, 20)),
            ("if x < 50 { x } else { 99 - x }", (10, 20)),
            ("if x < 15 { 15 - x } else { x - 15 }", (0, 5)),
        ],
    );
}

#[test]
fn floats_of_coordinates_are_bounded() {
    check(
        "",
        &[
            ("(x as f32 / scale) as i32", (5, 10)),
            (
                "((x as f32 + 0.5) * scale - 0.5).floor() as i32 + 1",
                (21, 41),
            ),
            ("(x as f32 * 0.25).round() as i32", (3, 5)),
            ("(x as f32).sqrt() as i32", (3, 4)),
            ("(x as i64 * bytes.width() as i64 / 100) as i32", (5, 10)),
        ],
    );
}

#[test]
fn data_is_bounded_by_its_type_or_by_an_operation() {
    check(
        "",
        &[
            ("bytes(x) as i32 * 2 + x", (10, 530)),
            ("(bytes(x) + 1) as i32", (0, 255)),
            (
                "(bytes(x) as i32).abs_diff(bytes(x + 1) as i32) as i32",
                (0, 255),
            ),
            ("((bytes(x) as i32 >> 4) << 4) | (words(x) & 15)", (0, 255)),
            ("words(x) & 0x3f0", (0, 0x3f0)),
            ("words(x) >> 24", (-128, 127)),
            ("words(x) % 10", (-9, 9)),
            ("(words(x) as usize % 10) as i32", (0, 9)),
            ("words(x).rem_euclid(bytes.width())", (0, 49)),
            ("words(x).clamp(x - 3, x + 3)", (7, 23)),
            ("(x + words(x)).max(0).min(bytes.width() - 1)", (0, 49)),
            (
                "{ let v = words(x); if v < 0 { 0 } else if v > 9 { 9 } else { v } }",
                (0, 9),
            ),
            ("STEPS[(x % 3) as usize]", (-2, 7)),
            ("(floats(x).clamp(0.5, 1.0) * 10.0) as i32", (0, 10)),
            ("(floats(x).max(0.5).min(1.0) * 10.0) as i32", (5, 10)),
            (
                "(floats(x).clamp(0.0, scale) * 10.0).round() as i32",
                (0, 20),
            ),
            ("floats(x) as u8 as i32", (0, 255)),
            ("(random_f32(1, [x]) * 8.0) as i32", (0, 7)),
            ("unsafe { assume_in_range(words(x), 3..8) }", (3, 7)),
        ],
    );
}

#[test]
fn bounds_flow_through_stages_and_reductions() {
    let stages = "
        let next = |x: i32| x + 1;
        let twice = |x: i32| next(next(x)) * 2;
        let level = |x: i32| floats(x).clamp(0.0, 1.0) * 7.0;
        let peak = |y: i32| (0..words.width()).fold((0, 0), |best, x| {
            if words(x + y) > best.1 { (x, words(x + y)) } else { best }
        });
        let mut last = |y: i32| -1;
        for y in last.domain() {
            for r in 0..5 {
                if words(y + r) > 0 { last[y] = last(y).max(y + r); }
            }
        }";
    check(
        stages,
        &[
            ("twice(x)", (24, 44)),
            ("level(x) as i32 + 1", (1, 8)),
            ("peak(x).0", (0, 49)),
            ("last(x)", (-1, 24)),
            (
                "(0..4).map(|r| bytes(x + r) as i32).sum::<i32>() / 4",
                (0, 255),
            ),
        ],
    );
}

#[test]
fn wide_data_is_unbounded_and_its_reads_are_named() {
    let stages = "let inner = |x: i32| words(x) / 2; let outer = |x: i32| inner(x).max(0);";
    assert_eq!(
        interval(stages, "outer(x)").unwrap_err(),
        ["outer", "inner", "words"]
    );
    assert_eq!(interval("", "words(x).min(9)").unwrap_err(), ["words"]);
    assert_eq!(
        interval("", "(floats(x) * 9.0) as i32").unwrap_err(),
        ["floats"]
    );
}

#[test]
fn a_long_chain_of_stencils_on_coordinates_is_bounded() {
    let stages = "
        let mut f = |x: i32| x % 7;
        for _ in 0..100 {
            let g = f;
            f = |x: i32| (g(x - 1) + g(2 * x) + g(x / 3)) / 3;
        }";
    assert_eq!(interval(stages, "f(x)"), Ok((-6, 6)));
}
