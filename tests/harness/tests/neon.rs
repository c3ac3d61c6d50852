//! Ordinary arithmetic becomes NEON's special instructions.
//!
//! The same programs are checked against the evaluator on the levels that run here, which are
//! another machine's under `HALIDE_CROSS`.

use halide_core::ir::{Cpu, Module, Target};
use halide_core::with_large_stack;
use halide_harness::{Program, Setup, check_with, host_targets, or_panic};
use halide_llvm::{Output, compile};

const AARCH64: &str = "aarch64-unknown-linux-gnu";
const ARMV7: &str = "armv7-unknown-linux-gnueabihf";

fn assembly(source: &str, triple: &str, cpu: Cpu) -> String {
    let target = Target::new(triple, cpu);
    let program = or_panic(Program::parse(source, &target));
    let functions = vec![or_panic(program.lower(0)).function().clone()];
    let module = Module::new(target, functions);
    let text = or_panic(with_large_stack(|| compile(&module, Output::Assembly)));
    String::from_utf8(text).unwrap()
}

fn uses(assembly: &str, instruction: &str) -> bool {
    let mut mnemonics = assembly
        .lines()
        .filter_map(|line| line.split_whitespace().next());
    mnemonics.any(|mnemonic| mnemonic == instruction)
}

/// Looks for one instruction on each architecture, where it is named.
fn expect(source: &str, [aarch64, armv7]: [&str; 2], missing: &mut Vec<String>) {
    for (triple, cpu, instruction) in [
        (AARCH64, Cpu::ArmDot, aarch64),
        (ARMV7, Cpu::ArmNeon, armv7),
    ] {
        if !instruction.is_empty() && !uses(&assembly(source, triple, cpu), instruction) {
            missing.push(format!("no `{instruction}` in\n{source}"));
        }
    }
    check(source);
}

fn check(source: &str) {
    let best = Vec::from_iter(host_targets().pop());
    check_with(source, &best, &[Setup::sized(&[133, 3])]);
}

fn map(types: &str, value: &str) -> String {
    let (from, to) = types.split_once(" -> ").unwrap();
    format!(
        "const TABLE: [u8; 24] = [3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8, 9, 7, 9, 3, 2, 3, 8, 4, 6, 2, 6, 4];
        #[pipeline]
        fn p(a: In<{from}, 1>, b: In<{from}, 1>) -> Out<{to}, 1> {{
            let out = |x: i32| {value};
            #[schedule] {{ out.vectorize(x, 16); }}
            out
        }}"
    )
}

fn expect_maps(cases: &[(&str, &str, [&str; 2])]) {
    let mut missing = Vec::new();
    for &(types, value, instructions) in cases {
        expect(&map(types, value), instructions, &mut missing);
    }
    assert!(missing.is_empty(), "{}", missing.join("\n"));
}

#[test]
fn widening_and_halving() {
    expect_maps(&[
        (
            "u8 -> u16",
            "a(x) as u16 + b(x) as u16",
            ["uaddl", "vaddl.u8"],
        ),
        (
            "u8 -> i16",
            "widening_sub(a(x), b(x))",
            ["usubl", "vsubl.u8"],
        ),
        (
            "i16 -> i32",
            "a(x) as i32 * b(x) as i32",
            ["smull", "vmull.s16"],
        ),
        ("u8 -> u8", "a(x).midpoint(b(x))", ["uhadd", "vhadd.u8"]),
        (
            "u8 -> u8",
            "((a(x) as i32 + b(x) as i32 + 1) / 2) as u8",
            ["urhadd", "vrhadd.u8"],
        ),
        (
            "i16 -> i16",
            "rounding_halving_add(a(x), b(x))",
            ["srhadd", "vrhadd.s16"],
        ),
        ("u8 -> u8", "a(x).abs_diff(b(x))", ["uabd", "vabd.u8"]),
    ]);
}

#[test]
fn saturating_and_rounding() {
    expect_maps(&[
        (
            "u8 -> u8",
            "(a(x) as u16 + b(x) as u16).min(255) as u8",
            ["uqadd", "vqadd.u8"],
        ),
        (
            "i16 -> i16",
            "a(x).saturating_sub(b(x))",
            ["sqsub", "vqsub.s16"],
        ),
        (
            "i16 -> u8",
            "a(x).clamp(0, 255) as u8",
            ["sqxtun", "vqmovun.s16"],
        ),
        (
            "i32 -> i8",
            "saturating_cast::<i8>(a(x))",
            ["sqxtn", "vqmovn.s32"],
        ),
        (
            "u32 -> i16",
            "saturating_cast::<i16>(a(x))",
            ["uqxtn", "vqmovn.u32"],
        ),
        (
            "u16 -> u8",
            "(a(x) >> 3).min(255) as u8",
            ["uqshrn", "vqshrn.u16"],
        ),
        (
            "i16 -> u8",
            "((a(x) as i32 * 3 + b(x) as i32 + 32) >> 6).clamp(0, 255) as u8",
            ["sqrshrun", "vqrshrun.s32"],
        ),
        (
            "i16 -> i16",
            "mul_shift_right(a(x), b(x), 15)",
            ["sqdmulh", "vqdmulh.s16"],
        ),
        (
            "i32 -> i32",
            "rounding_mul_shift_right(a(x), b(x), 31)",
            ["sqrdmulh", "vqrdmulh.s32"],
        ),
        ("f32 -> i32", "a(x) as i32", ["fcvtzs", "vcvt.s32.f32"]),
    ]);
}

#[test]
fn structures_and_tables() {
    expect_maps(&[
        ("u8 -> u8", "a(2 * x) ^ a(2 * x + 1)", ["ld2", "vld2.8"]),
        (
            "[u8; 3] -> u8",
            "a(x)[0] ^ a(x)[1] ^ a(x)[2]",
            ["ld3", "vld3.8"],
        ),
        (
            "[u16; 4] -> u16",
            "a(x)[0] ^ a(x)[1] ^ a(x)[2] ^ a(x)[3]",
            ["ld4", "vld4.16"],
        ),
        (
            "u8 -> [u8; 3]",
            "[a(x), b(x), a(x) ^ b(x)]",
            ["st3", "vst3.8"],
        ),
        ("u16 -> [u16; 2]", "[a(x), b(x)]", ["st2", "vst2.16"]),
        (
            "[u8; 4] -> [u8; 4]",
            "[a(x)[2], a(x)[1] / 2, a(x)[0], a(x)[3]]",
            ["st4", "vst4.8"],
        ),
        (
            "f32 -> [f32; 4]",
            "[a(x), b(x), -a(x), -b(x)]",
            ["st4", "vst4.32"],
        ),
        (
            "u8 -> u8",
            "TABLE[a(x).min(23) as usize]",
            ["tbl", "vtbl.8"],
        ),
    ]);
}

#[test]
fn sums_across_lanes() {
    let sum = |from: &str, term: &str| {
        format!(
            "#[pipeline]
            fn p(a: In<{from}, 2>, b: In<{from}, 2>) -> Out<i32, 1> {{
                let mut out = |y: i32| 0i32;
                for y in out.domain() {{
                    for r in 0..64 {{ out[y] += {term}; }}
                }}
                #[schedule] {{ out.update(0).atomic().vectorize_all(r); }}
                out
            }}"
        )
    };
    let (product, mut missing) = ("a(r, y) as i32 * b(r, y) as i32", Vec::new());
    expect(&sum("u8", product), ["udot", ""], &mut missing);
    expect(&sum("i8", product), ["sdot", ""], &mut missing);
    expect(
        &sum("i16", "a(r, y) as i32"),
        ["saddlp", "vpaddl.s16"],
        &mut missing,
    );
    assert!(missing.is_empty(), "{}", missing.join("\n"));
    assert!(!uses(
        &assembly(&sum("u8", product), AARCH64, Cpu::Baseline),
        "udot"
    ));
}

/// ARMv7's NEON flushes subnormals to zero.
#[test]
fn only_fast_math_puts_armv7_floats_in_vectors() {
    let exact = map(
        "f32 -> f32",
        "(a(x) * 1e-41).max(b(x) * 1e-41) + (a(x) * 1e-42).floor().abs() * 1e-40",
    );
    check(&exact);
    let in_vectors = |source: &str| {
        let text = assembly(source, ARMV7, Cpu::ArmNeon);
        let operations = [
            "vmul", "vadd", "vsub", "vmla", "vmls", "vcgt", "vcge", "vceq", "vmax",
        ];
        let has = |name| {
            ["q", "d"]
                .iter()
                .any(|bank| text.contains(&format!("{name}.f32\t{bank}")))
        };
        operations.into_iter().any(has)
    };
    assert!(!in_vectors(&exact));
    assert!(in_vectors(
        &exact.replace("#[pipeline]", "#[pipeline(fast_math)]")
    ));
}

#[test]
fn odd_numbers_of_lanes_narrow_rightly() {
    for (from, to) in [("i64", "u8"), ("i32", "u8"), ("u16", "i8"), ("u64", "i16")] {
        for lanes in [3, 5] {
            let source = map(&format!("{from} -> {to}"), &format!("a(x) as {to}"));
            check(&source.replace("(x, 16)", &format!("(x, {lanes})")));
        }
    }
}

#[test]
fn many_saturating_casts_share_a_block() {
    for from in ["f32", "f64"] {
        for to in ["u8", "i32", "u32", "i64", "u64"] {
            let cast = |at| format!("((a({at}) * b({at}) * 1e15) as {to})");
            let value = format!("{} ^ {}", cast("x"), cast("x + 2"));
            let source = map(&format!("{from} -> {to}"), &value);
            check_with(&source, &host_targets(), &[Setup::sized(&[133])]);
        }
    }
}
