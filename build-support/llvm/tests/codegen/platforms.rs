//! Objects suit every target that rustc knows and that is not refused.

use crate::harness::Case;
use halide_core::ir::{Scalar::*, *};
use halide_llvm::{Output, compile};
use object::{Object, ObjectSymbol};
use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

/// What an object may leave undefined, without any leading underscores. Every Rust program has these.
const PROVIDED: [&str; 6] = [
    // The C library, or on bare metal `compiler_builtins`.
    "memcpy fma fmaf fmod fmodf sqrtf",
    // The linker.
    ".TOC. GLOBAL_OFFSET_TABLE_ gp_disp stack_pointer",
    // Stack probes on Windows, and operations on 64-bit integers.
    "alloca chkstk chkstk_ms alldiv allrem rt_sdiv64 i64tod divdi3 moddi3 aeabi_ldivmod",
    // Floats without a floating-point unit.
    "adddf3 addsf3 divdf3 extendsfdf2 fixdfdi fixsfdi fixunsdfsi floatdidf floatunsidf gedf2 gtdf2 gtsf2 \
     ltdf2 ltsf2 muldf3 subdf3 subsf3 truncdfsf2 unorddf2 unordsf2",
    // ARM's names for the same.
    "aeabi_d2f aeabi_d2uiz aeabi_dadd aeabi_dcmpge aeabi_dcmpgt aeabi_dcmplt aeabi_ddiv aeabi_dmul \
     aeabi_dsub aeabi_f2d aeabi_fadd aeabi_fcmpgt aeabi_fcmplt aeabi_fsub aeabi_l2d aeabi_ui2d",
    // ARM's tables for unwinding.
    "aeabi_unwind_cpp_pr0 aeabi_unwind_cpp_pr1",
];

fn rustc(arguments: &[&str]) -> String {
    let output = Command::new("rustc").args(arguments).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// A function with a frame of several pages, and the operations that some processors lack.
fn sample() -> Function {
    let mut case = Case::map("sample", &[F32, F32, I64], 4, |_, x| {
        let floats = x[0]
            .mul_add(x[1], x[0] % x[1])
            .unary(UnOp::Sqrt)
            .unary(UnOp::Floor);
        let doubles = floats
            .cast(F64)
            .mul_add(x[2].cast(F64), x[1].cast(F64) % x[2].cast(F64));
        floats.max(x[0]).cast(I64) / x[2] + doubles.cast(I64) % x[2]
    });
    let (buffer, output) = (
        Buffer::fresh("scratch", U8),
        case.random_buffer(U8, 1, true),
    );
    let mut body = case.function.body.clone();
    body.push(Stmt::store(buffer, case.index(3), Expr::int(U8, 1)));
    body.push(Stmt::store(
        output,
        Expr::index(0),
        Expr::load(buffer, case.index(3)),
    ));
    let allocation = Allocation {
        buffer,
        extents: vec![Expr::index(200_000)],
        memory: Memory::Stack,
        alias: None,
        body,
    };
    case.with_body(vec![Stmt::Allocate(allocation)]).function
}

fn compiled(target: &Target, output: Output) -> Option<Vec<u8>> {
    match compile(&Module::new(target.clone(), vec![sample()]), output) {
        Err(error)
            if error
                .to_string()
                .starts_with("cannot compile for the target") =>
        {
            None
        }
        result => Some(result.unwrap_or_else(|error| panic!("{target:?}: {error}"))),
    }
}

fn assembly(target: &Target) -> Option<String> {
    Some(String::from_utf8(compiled(target, Output::Assembly)?).unwrap())
}

#[test]
fn every_undefined_symbol_is_on_the_list() {
    let provided = BTreeSet::from_iter(PROVIDED.iter().flat_map(|names| names.split_whitespace()));
    let (mut unlisted, mut objects) = (BTreeMap::<_, BTreeSet<_>>::new(), 0);
    for target in rustc(&["--print", "target-list"])
        .lines()
        .flat_map(Target::levels)
    {
        let Some(bytes) = compiled(&target, Output::Object) else {
            continue;
        };
        objects += 1;
        let file =
            object::File::parse(&*bytes).unwrap_or_else(|error| panic!("{target:?}: {error}"));
        for symbol in file.symbols().filter(|symbol| symbol.is_undefined()) {
            let name = symbol.name().unwrap().trim_start_matches('_');
            if !name.is_empty() && !provided.contains(name) {
                unlisted
                    .entry(name.to_owned())
                    .or_default()
                    .insert(target.triple.clone());
            }
        }
    }
    let first_users = Vec::from_iter(unlisted.iter().map(|(name, users)| (name, users.first())));
    assert!(unlisted.is_empty(), "{first_users:?}");
    assert!(objects > 200, "{objects}");
}

#[test]
fn vector_registers_are_used_only_where_rustc_has_them() {
    let mut without = 0;
    for triple in rustc(&["--print", "target-list"]).lines() {
        let levels = Target::levels(triple);
        let (feature, register) = match levels[0].arch() {
            "x86" | "x86_64" => ("sse2", "%xmm"),
            "aarch64" => ("neon", ".4s"),
            _ => continue,
        };
        let Some(best) = assembly(&levels[levels.len() - 1]) else {
            continue;
        };
        let cfg = rustc(&["--print", "cfg", "--target", triple]);
        let has_vectors = cfg.contains(&format!("target_feature=\"{feature}\""));
        assert_eq!(best.contains(register), has_vectors, "{triple}");
        without += usize::from(!has_vectors);
    }
    assert!(without >= 4, "{without}");
}

#[test]
fn a_large_frame_is_probed() {
    for (triple, probe) in [
        ("x86_64-unknown-linux-gnu", "subq\t$4096, %rsp"),
        ("x86_64-unknown-none", "subq\t$4096, %rsp"),
        ("x86_64-apple-darwin", "subq\t$4096, %rsp"),
        ("i686-unknown-linux-gnu", "subl\t$4096, %esp"),
        ("aarch64-unknown-linux-gnu", "sub\tsp, sp, #1, lsl #12"),
        ("powerpc64le-unknown-linux-gnu", "-4096(1)"),
        ("x86_64-pc-windows-msvc", "__chkstk"),
        ("x86_64-pc-windows-gnu", "___chkstk_ms"),
        ("x86_64-unknown-uefi", "__chkstk"),
        ("i686-pc-windows-msvc", "__chkstk"),
        ("aarch64-pc-windows-msvc", "__chkstk"),
    ] {
        for target in Target::levels(triple) {
            let text = assembly(&target).unwrap();
            assert!(text.contains(probe), "{target:?}:\n{text:.1500}");
        }
    }
}
