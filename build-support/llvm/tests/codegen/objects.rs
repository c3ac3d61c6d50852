//! What `compile` promises about its output.

use crate::harness::Case;
use halide_core::ir::{Scalar::*, *};
use halide_llvm::{Output, compile};

fn module(target: Target) -> Module {
    let mut case = Case::map("sample", &[U8, F32], 16, |case, x| {
        let entry = Expr::masked_load(case.table(F32, 256), x[0].cast(Index), x[1].lt(3.0));
        (entry * x[1].unary(UnOp::Floor)).cast(U8) / x[0]
    });
    let (size, body) = (case.index(3), case.function.body.clone());
    let buffer = Buffer::fresh("scratch", U8);
    let allocation = Allocation {
        buffer,
        extents: vec![size],
        memory: Memory::Heap,
        alias: None,
        body,
    };
    let functions = vec![case.with_body(vec![Stmt::Allocate(allocation)]).function];
    Module::new(target, functions)
}

#[test]
fn threads_with_different_variables_get_the_same_bytes() {
    let object = |taken| {
        Numbering::default().run(|| {
            (0..taken).for_each(|_| _ = Var::index("earlier"));
            compile(&module(Target::x86(Cpu::X86V4)), Output::Object)
        })
    };
    let objects = std::thread::scope(|scope| {
        [1, 77, 1000, 123_456]
            .map(|taken| scope.spawn(move || object(taken)))
            .map(|thread| thread.join().unwrap().unwrap())
    });
    assert!(objects[0].starts_with(b"\x7fELF"));
    assert!(objects.iter().all(|object| *object == objects[0]));
}

#[test]
fn other_machines_get_their_own_objects() {
    let elf = |machine: u8| (18, vec![machine, 0]);
    let mach_o = |machine: [u8; 4]| (0, [[0xcf, 0xfa, 0xed, 0xfe], machine].concat());
    for (triple, (at, mark)) in [
        ("aarch64-unknown-linux-gnu", elf(183)),
        ("armv7-unknown-linux-gnueabihf", elf(40)),
        ("i686-unknown-linux-gnu", elf(3)),
        ("aarch64-linux-android", elf(183)),
        ("aarch64-unknown-none", elf(183)),
        ("aarch64-unknown-none-softfloat", elf(183)),
        ("armv7-linux-androideabi", elf(40)),
        ("armv7-unknown-linux-gnueabi", elf(40)),
        ("thumbv7neon-unknown-linux-gnueabihf", elf(40)),
        ("arm-unknown-linux-gnueabihf", elf(40)),
        ("thumbv7em-none-eabihf", elf(40)),
        ("powerpc64le-unknown-linux-gnu", elf(21)),
        ("mipsel-unknown-linux-gnu", elf(8)),
        ("mips64el-unknown-linux-gnuabi64", elf(8)),
        ("riscv64gc-unknown-linux-gnu", elf(243)),
        ("riscv64imac-unknown-none-elf", elf(243)),
        ("loongarch64-unknown-linux-gnu", (18, vec![2, 1])),
        ("wasm32-unknown-unknown", (0, b"\0asm".to_vec())),
        ("wasm32-wasip1", (0, b"\0asm".to_vec())),
        ("aarch64-apple-darwin", mach_o([12, 0, 0, 1])),
        ("aarch64-apple-ios", mach_o([12, 0, 0, 1])),
        ("aarch64-apple-ios-sim", mach_o([12, 0, 0, 1])),
        ("x86_64-apple-darwin", mach_o([7, 0, 0, 1])),
        ("aarch64-pc-windows-msvc", (0, vec![0x64, 0xaa])),
        ("x86_64-pc-windows-gnu", (0, vec![0x64, 0x86])),
        ("x86_64-pc-windows-msvc", (0, vec![0x64, 0x86])),
    ] {
        for target in Target::levels(triple) {
            let object = compile(&module(target), Output::Object).unwrap();
            assert!(object[at..].starts_with(&mark), "{triple}");
        }
    }
}

#[test]
fn objects_name_their_system_and_their_float_convention() {
    let floats_in_registers = ".eabi_attribute\t28, 1";
    for (triple, directive, is_present) in [
        ("aarch64-apple-darwin", ".build_version macos, 11, 0", true),
        (
            "aarch64-apple-ios-sim",
            ".build_version iossimulator, 14, 0",
            true,
        ),
        ("armv7-unknown-linux-gnueabihf", floats_in_registers, true),
        ("armv7-unknown-linux-gnueabi", floats_in_registers, false),
        ("armv7-linux-androideabi", floats_in_registers, false),
    ] {
        for target in Target::levels(triple) {
            let text = String::from_utf8(compile(&module(target), Output::Assembly).unwrap());
            assert_eq!(text.unwrap().contains(directive), is_present, "{triple}");
        }
    }
}

/// Each of these instructions would take `-0.0` to be below `0.0`.
#[test]
fn a_choice_of_zero_is_no_minimum() {
    let llvm = halide_llvm::version().unwrap().major;
    // With another limit, these versions of LLVM do take the instruction.
    for (triple, minimum, versions) in [
        ("aarch64-unknown-linux-gnu", "fminnm", 21..=22),
        ("riscv64gc-unknown-linux-gnu", "fmin.", 21..=22),
        ("powerpc64le-unknown-linux-gnu", "xvminsp", 21..=22),
        ("loongarch64-unknown-linux-gnu", "fmin.", 22..=22),
    ] {
        let control = versions.contains(&llvm).then_some((1.0, true));
        for (limit, is_used) in [(0.0, false)].into_iter().chain(control) {
            let case = Case::map("sample", &[F32], 4, |_, x| x[0].min(limit));
            let module = Module::new(Target::new(triple, Cpu::Baseline), vec![case.function]);
            let text = String::from_utf8(compile(&module, Output::Assembly).unwrap()).unwrap();
            assert_eq!(text.contains(minimum), is_used, "{limit} on {triple}");
        }
    }
}

#[test]
fn fast_math_fuses_but_never_reorders_or_makes_poison() {
    let mut case = Case::map("fast", &[F32, F32], 8, |_, x| x[0] * x[1] + x[0] / x[1]);
    assert!(!case.assembly(Cpu::X86V3).contains("vfmadd"));
    case.function.fast_math = true;
    assert!(case.assembly(Cpu::X86V3).contains("vfmadd"));
    let module = Module::new(Target::x86(Cpu::X86V3), vec![case.function]);
    let text = String::from_utf8(compile(&module, Output::LlvmText).unwrap()).unwrap();
    assert!(
        text.contains("contract")
            && !["nnan", "ninf", "reassoc"]
                .iter()
                .any(|flag| text.contains(flag))
    );
}

#[test]
fn what_cannot_be_compiled_is_an_error() {
    let error = |module: &Module| compile(module, Output::Object).unwrap_err().to_string();
    for triple in [
        "z80-unknown-none",
        "powerpc64-unknown-linux-gnu",
        "armeb-unknown-linux-gnueabi",
        "aarch64_be-unknown-linux-gnu",
        "i586-unknown-linux-gnu",
        "wasm64-unknown-unknown",
        "",
    ] {
        let message = error(&module(Target::new(triple, Cpu::Baseline)));
        let start = format!("cannot compile for the target {triple}: pipelines run on x86-64, ");
        assert!(message.starts_with(&start), "{message}");
    }
    let mut module = module(Target::x86(Cpu::Baseline));
    let looped = Loop::serial(Var::index("x"), Expr::index(4), vec![]);
    module.functions[0].body = vec![Stmt::For(Loop {
        kind: LoopKind::Unrolled,
        ..looped
    })];
    assert_eq!(
        error(&module),
        "`sample` is not fully lowered: the loop `x` is Unrolled"
    );
}
