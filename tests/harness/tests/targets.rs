//! What cannot read the description of a target agrees with it: the two runtimes, and LLVM.

use halide_core::ir::{Cpu, Module, PROCESSORS, Target};
use halide_core::with_large_stack;
use halide_harness::{Program, or_panic};
use halide_llvm::{Output, compile, host_targets};
use halide_rt::runtime::CpuLevel;
use std::process::Command;

#[test]
fn a_triple_has_the_levels_that_it_can_tell_apart() {
    for (triple, levels, baseline) in [
        ("x86_64-pc-windows-msvc", "baseline v3 v4", "sse sse2"),
        ("x86_64-unknown-none", "baseline", ""),
        ("aarch64-apple-darwin", "baseline dotprod", "neon"),
        ("aarch64-unknown-none", "baseline", "neon"),
        ("aarch64-unknown-none-softfloat", "baseline", ""),
        ("armv7-unknown-linux-gnueabihf", "baseline neon", ""),
        ("armv7-linux-androideabi", "baseline neon", ""),
        ("armv7-unknown-linux-gnueabi", "baseline", ""),
        ("thumbv7neon-unknown-linux-gnueabihf", "baseline", "neon"),
        ("powerpc64le-unknown-linux-gnu", "baseline", "altivec vsx"),
        ("riscv64gc-unknown-linux-gnu", "baseline", ""),
    ] {
        let targets = Target::levels(triple);
        let names: Vec<_> = targets.iter().map(|target| target.cpu.name()).collect();
        assert_eq!(names.join(" "), levels, "{triple}");
        assert_eq!(targets[0].features().join(" "), baseline, "{triple}");
    }
}

#[test]
fn the_rust_runtime_asks_for_each_levels_features() {
    for row in PROCESSORS.iter().filter(|row| row.level != Cpu::Baseline) {
        let level = match row.level {
            Cpu::Baseline => CpuLevel::Baseline,
            Cpu::ArmNeon => CpuLevel::ArmNeon,
            Cpu::ArmDot => CpuLevel::ArmDot,
            Cpu::X86V3 => CpuLevel::X86V3,
            Cpu::X86V4 => CpuLevel::X86V4,
        };
        assert_eq!(level.name(), row.level.name());
        assert_eq!(level.added_features(), row.added_features);
    }
    let here = host_targets();
    let described = Target::levels(&here[0].triple);
    let names: Vec<_> = described.iter().map(|target| target.cpu.name()).collect();
    assert_eq!(CpuLevel::ALL.map(CpuLevel::name)[..], names);
    assert_eq!(CpuLevel::detect().name(), here.last().unwrap().cpu.name());
}

/// Each library lists its levels' features from the description, and the runtime looks them up.
#[test]
fn the_c_runtime_knows_each_feature_and_finds_what_llvm_does() {
    let [(_, runtime), _] = halide_c::interface::runtime();
    for row in PROCESSORS.iter().filter(|row| row.level != Cpu::Baseline) {
        for feature in row.added_features {
            let is_known = runtime.text.contains(&format!("\"{feature} \""));
            assert!(is_known, "the C runtime never finds `{feature}`");
        }
    }

    let folder = tempfile::tempdir().unwrap();
    let (source, program) = (folder.path().join("ask.c"), folder.path().join("ask"));
    let main = "int main(int count, char **words) { return !has_features(words[count - 1]); }";
    std::fs::write(&source, runtime.text + main).unwrap();
    let mut cc = Command::new("cc");
    cc.arg(&source).arg("-pthread").arg("-o").arg(&program);
    assert!(cc.status().expect("this test needs `cc`").success());
    let has = |features: &str| {
        Command::new(&program)
            .arg(features)
            .status()
            .unwrap()
            .success()
    };
    let here = host_targets();
    for target in Target::levels(&here[0].triple) {
        let wanted = target.optional_features().into_iter();
        let wanted: String = wanted.flat_map(|feature| [feature, " "]).collect();
        assert_eq!(has(&wanted), here.contains(&target), "{wanted}");
    }
    assert!(!has("avx9 "));
}

/// Two neighbouring entries are what the optimiser would join into one load, if it did not know
/// that the table fits in registers.
#[test]
fn the_largest_described_table_is_looked_up_in_registers() {
    for (target, instruction) in [
        (Target::x86(Cpu::X86V3), "llvm.x86.avx2.p"),
        (Target::x86(Cpu::X86V4), "llvm.x86.avx512.vpermi2var"),
        (
            Target::new("aarch64-unknown-linux-gnu", Cpu::Baseline),
            "neon.tbl",
        ),
        (
            Target::new("armv7-unknown-linux-gnueabihf", Cpu::ArmNeon),
            "neon.vtbl",
        ),
    ] {
        for bytes in [1, 2, 4] {
            let most = target.instructions().tables.most_bytes(bytes) / bytes;
            for (entries, fits) in [(most, true), (2 * most, false)] {
                let code = interpolation(&target, 8 * bytes, entries);
                let case = format!("{entries} entries of {bytes} bytes on {target:?}");
                assert_eq!(code.contains(instruction), fits, "{case}");
            }
        }
    }
}

/// LLVM's text for a pipeline that reads two neighbours from a table of unsigned integers.
fn interpolation(target: &Target, bits: u32, entries: u32) -> String {
    let values: Vec<_> = (0..entries).map(|entry| entry * entry % 251).collect();
    let source = format!(
        "const TABLE: [u{bits}; {entries}] = {values:?};
        #[pipeline]
        fn p(input: In<u16, 1>) -> Out<u{bits}, 1> {{
            let out = |x| {{
                let at = input(x).min({entries} - 2) as usize;
                TABLE[at] ^ TABLE[at + 1]
            }};
            #[schedule] {{ out.vectorize(x, 32); }}
            out
        }}"
    );
    let program = or_panic(Program::parse(&source, target));
    let functions = vec![or_panic(program.lower(0)).function().clone()];
    let module = Module::new(target.clone(), functions);
    let text = or_panic(with_large_stack(|| compile(&module, Output::LlvmText)));
    String::from_utf8(text).unwrap()
}
