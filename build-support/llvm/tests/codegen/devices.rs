//! The text of kernels, and how the host's code holds it. `tests/kernels` runs them.

use crate::harness::Case;
use crate::launches::{Draft, atomic, for_devices};
use halide_core::ir::{Scalar::*, *};
use halide_llvm::device::{Api, Devices};
use halide_llvm::{Output, compile, compile_for};
use std::sync::Arc;

/// A kernel that stores `formula(input, position)` at its position, counted in vectors.
fn map(scalar: Scalar, formula: impl FnOnce(Buffer, Expr) -> Expr) -> Case {
    let (mut case, draft) = (Case::new("sample"), Draft::new(64));
    let value = formula(case.random_buffer(scalar, 1, false), draft.position());
    let (out, lanes) = (case.random_buffer(value.scalar(), 1, true), value.lanes());
    let index = Expr::ramp(draft.position() * i64::from(lanes), 1, lanes);
    draft.finish(case, 1, vec![Stmt::store(out, index, value)])
}

fn quotient() -> Case {
    map(F32, |input, at| {
        let [a, b, c] = [0, 1, 2].map(|step| Expr::load(input, at + step));
        (a * b + c).min(a / b) - c.unary(UnOp::Sqrt)
    })
}

fn source(api: Api, case: &Case) -> String {
    Devices::default()
        .source(api, &for_devices(case).unwrap())
        .unwrap()
}

/// Each part of the text occurs so many times.
#[track_caller]
fn expect(text: &str, counts: &[(&str, usize)]) {
    for &(part, count) in counts {
        assert_eq!(text.matches(part).count(), count, "`{part}` in:\n{text}");
    }
}

#[test]
fn floats_are_rounded_at_each_step_unless_the_maths_is_fast() {
    let mut case = quotient();
    let exact = ["mul.rn.f32", "add.rn.f32", "div.rn.f32", "sqrt.rn.f32"];
    let fast = ["fma.rn.f32", "rcp.approx", "sqrt.approx", "min.f32"];
    let ptx = source(Api::Cuda, &case);
    expect(&ptx, &exact.map(|part| (part, 1)));
    expect(&ptx, &fast.map(|part| (part, 0)));
    expect(
        &ptx,
        &[("ftz", 0), (".version 6.0", 1), (".target sm_60", 1)],
    );
    let contractions = [("FP_CONTRACT OFF", 1), ("FP_CONTRACT ON", 0)];
    expect(&source(Api::OpenCl, &case), &contractions);

    case.function.fast_math = true;
    expect(&source(Api::Cuda, &case), &fast.map(|part| (part, 1)));
    expect(&source(Api::OpenCl, &case), &[("FP_CONTRACT ON", 1)]);
}

#[test]
fn a_choice_of_zero_is_a_maximum_only_where_that_has_the_same_sign() {
    for (op, zero, maxima) in [
        (BinOp::Max, 0.0, 1),
        (BinOp::Max, -0.0, 0),
        (BinOp::Min, 0.0, 0),
    ] {
        let case = map(F32, |input, at| Expr::load(input, at).binary(op, zero));
        expect(
            &source(Api::Cuda, &case),
            &[("max.f32", maxima), ("min.f32", 0)],
        );
    }
}

#[test]
fn no_negation_is_left_for_the_assembler_to_fuse_into_a_chain_of_minima() {
    let negations = |is_chain: bool| {
        let case = map(I32, |input, at| {
            let [a, b, c] = [0, 1, 2].map(|step| Expr::load(input, at + step));
            let least = (Expr::zero(a.ty()) - a).min(b);
            if is_chain { least.min(c) } else { least }
        });
        source(Api::Cuda, &case).matches("neg.s32").count()
    };
    assert_eq!((negations(false), negations(true)), (1, 0));
}

#[test]
fn neighbours_share_one_address_of_32_bits() {
    let mut case = quotient();
    let ptx = source(Api::Cuda, &case);
    expect(&ptx, &[("ld.global.nc", 3), ("+4];", 1), ("+8];", 1)]);
    expect(&ptx, &[(".reqntid 64, 1, 1", 1), ("add.s64", 2)]);

    let kernel = &mut case.function.kernels[0];
    (kernel.narrow, kernel.threads) = (false, None);
    let ptx = source(Api::Cuda, &case);
    expect(&ptx, &[(".maxntid 1024", 1), ("add.s32", 0)]);
}

#[test]
fn accesses_are_joined_where_they_are_known_to_be_aligned() {
    let row = |input, first: Expr| Expr::load(input, Expr::ramp(first, 1, 4));
    let stencil = map(F32, |input, at| {
        row(input, at * 4 + 3) + row(input, at * 4 + 4) + row(input, at * 4 + 5)
    });
    let counts = [
        ("ld.global.nc.v4", 1),
        ("ld.global", 3),
        ("st.global.v4", 1),
    ];
    expect(&source(Api::Cuda, &stencil), &counts);

    let unaligned = map(F32, |input, at| row(input, at * 3));
    expect(&source(Api::Cuda, &unaligned), &[("ld.global.nc.v", 0)]);

    let tail = map(F32, |input, at| {
        let index = Expr::ramp(at * 4, 1, 4);
        Expr::masked_load(input, index, index.lt(99))
    });
    expect(&source(Api::Cuda, &tail), &[("ld.global.nc.v4", 1)]);
}

#[test]
fn small_integers_are_computed_in_whole_registers_and_equal_weights_share_a_product() {
    let case = map(U16, |input, at| {
        let taps = (0i64..).zip([5i64, 11, 11, 5]);
        let taps = taps.map(|(step, weight)| Expr::load(input, at + step) * weight);
        taps.reduce(|all, tap| all + tap).unwrap() / 3
    });
    let ptx = source(Api::Cuda, &case);
    expect(&ptx, &[(".s16", 0), (".hi", 0), (", 11", 1), ("43691", 1)]);
}

#[test]
fn what_other_threads_wrote_is_read_again_after_a_barrier() {
    let (mut case, draft) = (Case::new("sample"), Draft::new(64));
    let (both, mine) = (case.random_buffer(I32, 1, true), draft.thread);
    let body = vec![
        Stmt::store(both, mine, mine.cast(I32)),
        Stmt::Barrier,
        Stmt::store(both, mine + 64, Expr::load(both, mine)),
    ];
    let case = draft.finish(case, 1, body);
    let counts = [("bar.sync", 1), ("ld.global", 1), (".nc", 0)];
    expect(&source(Api::Cuda, &case), &counts);
    expect(&source(Api::OpenCl, &case), &[("restrict", 0)]);
}

#[test]
fn opencl_repeats_arithmetic_only_in_another_scope_or_after_a_barrier() {
    let (mut case, draft) = (Case::new("sample"), Draft::new(64));
    let (out, mine) = (case.random_buffer(I32, 1, true), draft.thread);
    let store = |step: i64| Stmt::store(out, mine * 977 + step, Expr::load(out, mine));
    let mut body = Vec::from_iter(Stmt::when(mine.lt(5), vec![store(1), store(2)]));
    body.extend([store(3), store(4), Stmt::Barrier, store(5)]);
    let case = draft.finish(case, 1, body);
    expect(&source(Api::OpenCl, &case), &[(")977;", 3)]);
}

#[test]
fn shared_memory_is_sized_by_the_launch_and_exchanges_need_none() {
    let (mut case, mut draft) = (Case::new("sample"), Draft::new(64));
    let (out, shared) = (case.random_buffer(F64, 1, true), draft.shared(F64, 64));
    let (mine, result) = (draft.thread, Var::fresh("taken", F64));
    let exchange = Exchange {
        result,
        value: Expr::load(shared, mine / 2),
        lane: Expr::index(1),
        width: 32,
    };
    let body = vec![
        Stmt::store(shared, mine, mine.cast(F64)),
        Stmt::Barrier,
        Stmt::Exchange(exchange),
        Stmt::store(out, mine, result.expr()),
    ];
    let case = draft.finish(case, 1, body);
    let counts = [(".extern .shared", 1), ("st.shared", 1), ("shfl.sync", 2)];
    expect(&source(Api::Cuda, &case), &counts);
    expect(&source(Api::OpenCl, &case), &[("barrier(", 3)]);
}

#[test]
fn atomic_updates_use_an_instruction_where_one_is_exact() {
    for (scalar, op, instruction, swaps) in [
        (U32, BinOp::Add, "add.u32", 0),
        (I64, BinOp::Max, "max.s64", 0),
        (F64, BinOp::Add, "add.f64", 0),
        (F32, BinOp::Add, "add.f32", 1),
        (U8, BinOp::Add, "cas.b32", 1),
        (F64, BinOp::Min, "cas.b64", 1),
    ] {
        let (mut case, draft) = (Case::new("sample"), Draft::new(64));
        let (total, at) = (case.random_buffer(scalar, 1, true), draft.thread);
        let body = vec![atomic(op, total, at % 4, at.cast(scalar))];
        let ptx = source(Api::Cuda, &draft.finish(case, 1, body));
        let atomics: Vec<_> = ptx.lines().filter(|line| line.contains("atom.")).collect();
        expect(&atomics.concat(), &[(instruction, 1), ("cas.", swaps)]);
    }
}

#[test]
fn code_says_what_it_needs_of_a_device() {
    let needs = |case: &Case| {
        Devices::new(&[Api::OpenCl])
            .code(&for_devices(case).unwrap())
            .unwrap()[0]
            .needs
    };
    assert_eq!(needs(&map(F32, Expr::load)), 0);
    assert_eq!(needs(&map(F64, Expr::load)), 1);
    assert_eq!(needs(&map(F32, |x, at| Expr::load(x, at) * 3.0)), 4);
    let mut case = quotient();
    assert_eq!(needs(&case), 2 | 4);
    case.function.fast_math = true;
    assert_eq!(needs(&case), 0);
}

#[test]
fn every_level_of_every_host_shares_one_copy_of_the_code() {
    let (function, devices) = (
        for_devices(&quotient()).unwrap(),
        Devices::new(&[Api::Cuda]),
    );
    let [first, second] = [(); 2].map(|()| devices.code(&function).unwrap());
    let [Some(ptx), None, None] = &first[0].forms else {
        panic!("the code has other forms than PTX");
    };
    assert!(Arc::ptr_eq(ptx, second[0].forms[0].as_ref().unwrap()));

    let holds_ptx = |object: &[u8]| object.windows(ptx.len()).any(|part| part == &ptx[..]);
    let mut definitions = Vec::new();
    for triple in [
        "x86_64-unknown-linux-gnu",
        "aarch64-unknown-linux-gnu",
        "armv7-unknown-linux-gnueabihf",
        "x86_64-pc-windows-msvc",
        "aarch64-apple-darwin",
        "wasm32-wasip1",
    ] {
        for target in Target::levels(triple) {
            let module = Module::new(target, vec![function.clone()]);
            assert!(holds_ptx(
                &compile_for(&module, Output::Object, &devices).unwrap()
            ));
            assert!(!holds_ptx(&compile(&module, Output::Object).unwrap()));
            let text = compile_for(&module, Output::LlvmText, &devices).unwrap();
            let text = String::from_utf8(text).unwrap();
            let merged = text
                .lines()
                .find_map(|line| line.split_once(" = linkonce_odr"));
            definitions.push(merged.unwrap().0.to_owned());
        }
    }
    assert!(definitions.iter().all(|name| *name == definitions[0]));
}

#[test]
fn names_stay_text() {
    let (mut case, draft) = (Case::new("sample"), Draft::new(1));
    let out = case.random_buffer(I32, 1, true);
    let odd = Var::fresh("é */ \"}\n#error", I32);
    let body = vec![
        Stmt::Let(odd, draft.block.cast(I32)),
        Stmt::store(out, draft.block, odd.expr()),
    ];
    let mut case = draft.finish(case, 1, body);
    case.function.kernels[0].name = "kernel".into();
    let text = source(Api::OpenCl, &case);
    expect(
        &text,
        &[("void halide_kernel(", 1), ("#error", 0), ("é", 0)],
    );
}

#[test]
fn a_kernel_that_calls_the_host_is_an_error() {
    let callee = Callee::scalar("cbrtf");
    let call = |x, at| Expr::new(Kind::Call(callee, vec![Expr::load(x, at)]), F32.into());
    let error = for_devices(&map(F32, call));
    assert_eq!(
        error.unwrap_err().message,
        "the kernel `k0` cannot run: it calls `cbrtf`, on the host"
    );
}

#[test]
fn the_verifier_refuses_scalar_kernels_that_no_back_end_takes() {
    let case = map(F32, |input, at| Expr::load(input, Expr::ramp(at * 4, 1, 4)));
    let mut function = case.function.clone();
    assert!(Devices::default().source(Api::Cuda, &function).is_err());
    assert!(
        verify_scalar_kernels(&function)
            .unwrap_err()
            .contains("not those that the host launches")
    );
    function.scalar_kernels.common = function.kernels.clone();
    assert!(
        verify_scalar_kernels(&function)
            .unwrap_err()
            .contains("no device computes")
    );

    let draft = Draft::new(64);
    let body = Vec::from_iter(Stmt::when(draft.block.lt(1), vec![Stmt::Barrier]));
    let mut function = for_devices(&draft.finish(Case::new("sample"), 2, body)).unwrap();
    function.scalar_kernels.opencl = function.scalar_kernels.common.clone();
    assert!(
        verify_scalar_kernels(&function)
            .unwrap_err()
            .contains("a barrier in a branch")
    );
}
