//! Control flow, allocations, tasks and the runtime's table.

use crate::harness::{Case, LEVELS, check, load};
use halide_core::ir::{Scalar::*, *};
use halide_interpret::Value;
use halide_rt::runtime::Probe;

fn at(index: i64) -> Expr {
    Expr::index(index)
}

fn each(extent: Expr, body: impl FnOnce(Expr) -> Block) -> Loop {
    let var = Var::index("i");
    Loop::serial(var, extent, body(var.expr()))
}

fn in_parallel(looped: Loop) -> Stmt {
    let looped = Loop {
        kind: LoopKind::Parallel,
        ..looped
    };
    let closure = halide_core::ir::closure_of(&looped);
    Stmt::Parallel(looped, closure)
}

fn allocate(memory: Memory, extents: &[Expr], body: impl FnOnce(Buffer) -> Block) -> Allocation {
    let (buffer, extents) = (Buffer::fresh("scratch", I32), extents.to_vec());
    Allocation {
        buffer,
        extents,
        memory,
        alias: None,
        body: body(buffer),
    }
}

fn on_heap(extent: Expr, body: impl FnOnce(Buffer) -> Block) -> Stmt {
    Stmt::Allocate(allocate(Memory::Heap, &[extent], body))
}

fn require(condition: Expr, message: Vec<MessagePart>) -> Stmt {
    Stmt::Check {
        condition,
        code: ErrorCode::Precondition,
        message,
    }
}

#[test]
fn a_mask_may_have_more_lanes_than_any_integer_has_bits() {
    check(&[Case::map("long mask", &[U8], 256, |case, x| {
        let all = x[0].lt(255).reduce(BinOp::And, 1);
        let index = Expr::ramp(at(0), 1, 256);
        Expr::masked_load(case.table(U8, 256), index, all.broadcast(256) | x[0].lt(9))
    })]);
}

#[test]
fn a_load_is_repeated_after_a_store_and_in_each_iteration() {
    let cases = [-1, 0, 1, 5].map(|count| {
        let mut case = Case::new(format!("{count} times"));
        let (out, count) = (case.random_buffer(I32, 8, true), case.index(count));
        let (first, before) = (Expr::load(out, at(0)), Var::fresh("before", I32));
        let grow = Stmt::store(out, at(0), first * 3 + 1);
        case.with_body(vec![
            Stmt::Let(before, first),
            Stmt::For(each(count, |_| vec![grow.clone()])),
            Stmt::store(out, at(1), first),
            Stmt::If {
                condition: count.lt(1),
                then: vec![grow.clone()],
                otherwise: vec![Stmt::store(out, at(2), first * 3)],
            },
            Stmt::store(out, at(3), first * 3 - before),
        ])
    });
    check(&cases);
}

#[test]
fn a_failed_check_shows_its_values() {
    let mut case = Case::new("message");
    let mut message = vec!["a \"café\" \\ ".into()];
    for (scalar, value) in [
        (I8, -3),
        (U8, 200),
        (U64, -1),
        (I64, i64::MIN.into()),
        (F32, 7),
        (F64, -9),
        (Bool, 1),
    ] {
        message.extend([MessagePart::Value(case.scalar(scalar, value)), ", ".into()]);
    }
    let holds = case.scalar(Bool, 0);
    check(&[case.with_body(vec![require(!holds, vec![]), require(holds, message)])]);
}

#[test]
fn an_alias_is_the_other_buffer_or_a_copy() {
    let mut cases = Vec::new();
    for (memory, direct) in [
        (Memory::Heap, 0),
        (Memory::Heap, 1),
        (Memory::Stack, 0),
        (Memory::Stack, 1),
    ] {
        let mut case = Case::new(format!("{memory:?} {direct}"));
        let (out, direct) = (case.random_buffer(I32, 2, true), case.scalar(Bool, direct));
        let copy = |to, from| {
            Stmt::when(
                !direct,
                vec![Stmt::store(to, at(0), Expr::load(from, at(0)))],
            )
        };
        let mut staged = allocate(memory, &[at(2)], |staged| {
            let triple = Stmt::store(staged, at(0), Expr::load(staged, at(0)) * 3);
            [copy(staged, out), vec![triple], copy(out, staged)].concat()
        });
        staged.alias = Some((direct, out));
        cases.push(case.with_body(vec![
            Stmt::store(out, at(0), Expr::int(I32, 5)),
            Stmt::Allocate(staged),
            Stmt::store(out, at(1), Expr::load(out, at(0))),
        ]));
    }
    check(&cases);
}

/// Heap allocations around and inside a parallel loop, one freed early. The task `failing` fails.
fn nested_allocations(failing: i64) -> Case {
    let mut case = Case::new(format!("failing at {failing}"));
    let (out, count, failing) = (
        case.random_buffer(I32, 6, true),
        case.index(6),
        case.index(failing),
    );
    let weights = case.table(I32, 6);
    let tasks = |shared| {
        in_parallel(each(count, |i| {
            vec![on_heap(i + 1, |own| {
                vec![
                    Stmt::store(own, i, Expr::load(shared, i) * Expr::load(weights, i)),
                    require(
                        i.differs(failing),
                        vec!["task ".into(), MessagePart::Value(i)],
                    ),
                    Stmt::store(out, i, Expr::load(own, i)),
                ]
            })]
        }))
    };
    case.with_body(vec![on_heap(count - 6, |empty| {
        vec![on_heap(count, |shared| {
            let fill = each(count, |i| vec![Stmt::store(shared, i, (i * i).cast(I32))]);
            vec![Stmt::For(fill), Stmt::Free(empty), tasks(shared)]
        })]
    })])
}

#[test]
fn every_way_out_frees_everything() {
    let cases = [nested_allocations(-1), nested_allocations(3)];
    check(&cases);
    for (_, jit) in load(&cases) {
        let (outcome, usage) = Probe::default().run(|| cases[1].run(&jit));
        assert!(outcome.is_err() && usage.live_blocks == 0);
        for fail_at in 0..=8 {
            let probe = Probe {
                fail_at: Some(fail_at),
                poison: Some(0xa5),
            };
            let (outcome, usage) = probe.run(|| cases[0].run(&jit));
            assert_eq!(
                (outcome.is_ok(), usage.live_blocks, usage.overruns),
                (fail_at == 8, 0, 0)
            );
        }
    }
}

#[test]
fn a_size_that_overflows_is_an_error_unless_it_is_empty() {
    let cases = [
        [1 << 31, 1 << 31, 1],
        [1 << 61, 1, 1],
        [1 << 40, 1 << 40, 0],
    ]
    .map(|extents| {
        let mut case = Case::new(format!("{extents:?}"));
        let extents = extents.map(|extent| case.index(extent));
        case.with_body(vec![Stmt::Allocate(allocate(
            Memory::Heap,
            &extents,
            |_| vec![],
        ))])
    });
    for (_, jit) in load(&cases) {
        for case in &cases[..2] {
            assert!(
                case.run(&jit)
                    .unwrap_err()
                    .ends_with("`scratch` is too large to allocate")
            );
        }
        assert!(cases[2].run(&jit).is_ok());
    }
}

#[test]
fn tasks_capture_vectors_and_add_atomically() {
    let mut case = Case::new("atomic");
    let (ints, floats) = (
        case.random_buffer(I32, 4, true),
        case.buffer(F32, vec![Value::from(0f32); 4], true),
    );
    let (bins, odd) = (
        Var::fresh("bins", Index.lanes(4)),
        Var::fresh("odd", Bool.lanes(4)),
    );
    let ramp = Expr::ramp(case.index(0), 1, 4);
    let add = |buffer: Buffer, i: Expr| {
        let value = i.cast(buffer.element()).broadcast(4);
        let mode = StoreMode::Atomic(BinOp::Add);
        Stmt::Store(Store {
            buffer,
            index: bins.expr(),
            value,
            mask: odd.expr(),
            mode,
        })
    };
    check(&[case.with_body(vec![
        Stmt::Let(bins, ramp / 2),
        Stmt::Let(odd, ramp.differs(2)),
        in_parallel(each(at(2000), |i| vec![add(ints, i), add(floats, i)])),
    ])]);
}

#[test]
fn memoize_skips_its_body_for_a_known_key() {
    let mut case = Case::new("memoize");
    let out = case.buffer(I32, vec![Value::from(0i64); 7], true);
    let runs = Expr::load(out, at(6));
    let step = |i: Expr, key: Buffer, result: Buffer| {
        let body = vec![
            Stmt::store(result, at(0), Expr::load(key, at(0)) + 10),
            Stmt::store(out, at(6), runs + 1),
        ];
        vec![
            Stmt::store(key, at(0), (i % 2).cast(I32)),
            Stmt::Memoize {
                keys: vec![(key, at(1))],
                results: vec![(result, at(1))],
                body,
            },
            Stmt::store(out, i, Expr::load(result, at(0))),
        ]
    };
    let cases = [case.with_body(vec![Stmt::Allocate(allocate(
        Memory::Stack,
        &[at(1)],
        |key| {
            vec![on_heap(at(1), |result| {
                vec![Stmt::For(each(at(6), |i| step(i, key, result)))]
            })]
        },
    ))])];
    for (_, jit) in load(&cases) {
        let after = cases[0].run(&jit).unwrap();
        assert_eq!(
            after[0].array().unwrap().values,
            [10, 11, 10, 11, 10, 11, 2i64].map(Value::from)
        );
    }
}

#[test]
fn sums_of_any_number_of_registers_stay_in_vectors() {
    let sum_of_rows = |scalar: Scalar, lanes: u32| {
        let mut case = Case::new(format!("{lanes} sums of {scalar}"));
        let row = |row: Expr| Expr::ramp(row * i64::from(lanes), 1, lanes);
        let [from, to] =
            [false, true].map(|written| case.random_buffer(scalar, 6 * lanes as usize, written));
        let (total, all) = (Buffer::fresh("total", scalar), row(at(0)));
        let (weights, sums) = (
            Var::fresh("weights", scalar.lanes(lanes)),
            Expr::load(total, all),
        );
        let add = each(case.index(5), |y| {
            let term = Expr::load(from, row(y + 1)) * weights.expr();
            vec![Stmt::store(total, all, sums + term)]
        });
        case.with_body(vec![Stmt::Allocate(Allocation {
            buffer: total,
            extents: vec![at(lanes.into())],
            memory: Memory::Register,
            alias: None,
            body: vec![
                Stmt::Let(weights, Expr::load(from, all)),
                Stmt::store(total, all, weights.expr()),
                Stmt::For(add),
                Stmt::store(to, all, sums),
            ],
        })])
    };
    let cases = [(I16, 96), (I16, 160), (I32, 48), (F32, 48), (F32, 112)];
    let cases = cases.map(|(scalar, lanes)| sum_of_rows(scalar, lanes));
    for (case, cpu) in cases.iter().flat_map(|case| LEVELS.map(|cpu| (case, cpu))) {
        let assembly = case.assembly(cpu);
        for scalar in ["pinsr", "pextr", "insertps", "movss", "movd\t"] {
            assert!(!assembly.contains(scalar), "{scalar} in\n{assembly}");
        }
    }
    check(&cases);
    check(&[7, 13, 37].map(|lanes| sum_of_rows(I32, lanes)));
}
