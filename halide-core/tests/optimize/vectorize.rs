//! Control flow, allocations and reductions inside vectorized loops.

use crate::harness::*;
use halide_core::ir::*;
use halide_core::optimize::MAX_UNROLLED_STATEMENTS;
use halide_core::passes;

const CASES: &[[i64; 3]] = &[[0, 0, 0], [3, 5, 9], [1, 40, 16]];

#[test]
fn nested_loops_share_one_dense_vector() {
    let k = Sample::new(Scalar::F32);
    let body = vector("z", 8, |z| {
        vector("c", 2, |c| k.store(z * 2 + c, k.load(z * 2 + c + 2)))
    });
    let function = k.check(body, CASES);
    assert_eq!(load_widths(&function.body), [16]);
    assert_eq!(store_widths(&function.body), [16]);
}

#[test]
fn a_tail_is_masked_where_the_target_has_masks() {
    let k = Sample::new(Scalar::U16);
    let [.., n] = k.arguments;
    let point = |x: Expr| k.store(x, k.load(x));
    let edge = vector("x", 16, |x| Stmt::when(x.lt(n), point(x)));
    let body = Stmt::either(n.ge(16).likely(), vector("x", 16, point), edge);
    for (cpu, widths) in [(Cpu::X86V4, [16, 16]), (Cpu::X86V3, [16, 1])] {
        let function = k.check_on(cpu, body.clone(), CASES);
        assert_eq!(store_widths(&function.body), widths);
        assert_eq!(function.remarks, []);
    }
}

#[test]
fn a_load_that_no_lane_wants_does_not_happen() {
    let k = Sample::new(Scalar::I32);
    let [a, _, n] = k.arguments;
    let body = vector("x", 8, |x| Stmt::when(x.lt(n), k.store(x, k.load(a - 1))));
    assert_eq!(store_widths(&k.check(body, CASES).body), [8]);
}

#[test]
fn a_branch_is_decided_before_either_arm_runs() {
    let k = Sample::new(Scalar::I32);
    let body = vector("x", 8, |x| {
        let old = Expr::load(k.output, x);
        Stmt::either(old.lt(100), k.store(x, old + 100), k.store(x, old * 2))
    });
    assert_eq!(store_widths(&k.check(body, CASES).body), [8, 8]);
}

#[test]
fn each_lane_has_its_own_accumulator_and_trip_count() {
    let k = Sample::new(Scalar::I32);
    let zero = Expr::index(0);
    let body = vector("x", 8, |x| {
        scratch(Scalar::I32, 1, |sum| {
            let add = |r| {
                vec![Stmt::store(
                    sum,
                    zero,
                    Expr::load(sum, zero) + k.load(x + r),
                )]
            };
            [
                vec![Stmt::store(sum, zero, Expr::zero(Scalar::I32))],
                serial("r", x + k.arguments[0] - 2, add),
                k.store(x, Expr::load(sum, zero)),
            ]
            .concat()
        })
    });
    assert_eq!(store_widths(&k.check(body, CASES).body), [8, 8, 8]);
}

#[test]
fn lanes_that_combine_into_one_place_are_reduced() {
    for op in [BinOp::Add, BinOp::Min, BinOp::Max, BinOp::Mul, BinOp::And] {
        let k = Sample::new(Scalar::I16);
        let [a, _, n] = k.arguments;
        let body = vector("r", 16, |r| {
            let store = Store {
                buffer: k.output,
                index: a,
                value: k.load(r),
                mask: Expr::bool(true),
                mode: StoreMode::Combine(op),
            };
            Stmt::when(r.lt(n), vec![Stmt::Store(store)])
        });
        assert_eq!(store_widths(&k.check(body, CASES).body), [1]);
    }
}

#[test]
fn a_loop_that_runs_lane_by_lane_leaves_a_remark() {
    let k = Sample::new(Scalar::U8);
    let body = vector("y", 64, |y| {
        vector("x", 64, |x| k.store(y * 64 + x, k.load(x)))
    });
    let function = k.check(body, &CASES[..1]);
    assert_eq!(store_widths(&function.body), [64]);
    assert_eq!(
        function.remarks[0].message,
        "the vectorized loop `y` runs lane by lane: it needs 4096 lanes, and the limit is 1024"
    );
}

#[test]
fn a_long_body_under_many_lanes_runs_as_narrower_vectors() {
    let k = Sample::new(Scalar::I32);
    let body = |steps: i64| {
        vector("y", 6, |y| {
            vector("x", 64, |x| {
                let first = k.load(y * 64 + x);
                let step = |value: Expr, by| (value ^ first) * (2 * by + 3) + (value >> 3);
                k.store(y * 64 + x, (0..steps).fold(first, step))
            })
        })
    };
    for (steps, lanes) in [(10, 384), (120, 192)] {
        let function = k.check(body(steps), &CASES[..1]);
        assert_eq!(function.remarks, []);
        assert_eq!(store_widths(&function.body), [lanes]);
    }
    let armv7 = Target::new("armv7-unknown-linux-gnueabihf", Cpu::ArmNeon);
    let mut function = k.function(body(120));
    passes::run(&mut function, None, Some(&armv7), &mut |_, _, _| {}).unwrap();
    assert_eq!(store_widths(&function.body), [64]);
}

#[test]
fn unrolling_too_far_is_refused() {
    let k = Sample::new(Scalar::U8);
    let body = unrolled("x", MAX_UNROLLED_STATEMENTS + 1, |x| k.store(x, k.load(x)));
    let (mut function, target) = (k.function(body), Target::x86(Cpu::Baseline));
    let result = passes::run(&mut function, None, Some(&target), &mut |_, _, _| {});
    assert_eq!(
        result.unwrap_err().message,
        "unrolling `x` makes 20001 statements, and the limit is 20000; unroll by a smaller factor"
    );
}

#[test]
fn a_loop_accumulates_in_a_vector_and_reduces_once() {
    let k = Sample::new(Scalar::F32);
    let [a, _, n] = k.arguments;
    let body = serial("ro", n, |ro| {
        vector("ri", 16, |ri| {
            vec![Stmt::Store(Store {
                buffer: k.output,
                index: a - 1,
                value: k.load(ro * 16 + ri),
                mask: Expr::bool(true),
                mode: StoreMode::Atomic(BinOp::Add),
            })]
        })
    });
    let function = k.check(body, CASES);
    assert_eq!(store_widths(&loops(&function.body)[0].body), [16]);
}

#[test]
fn short_reductions_are_unrolled() {
    let k = Sample::new(Scalar::I32);
    let zero = Expr::index(0);
    for (taps, loops_left) in [(5, 0), (50, 1)] {
        let body = vector("x", 8, |x| {
            scratch(Scalar::I32, 1, |sum| {
                let total = Expr::load(sum, zero);
                let add = |r| vec![Stmt::store(sum, zero, total + k.load(x + r))];
                let start = vec![Stmt::store(sum, zero, Expr::zero(Scalar::I32))];
                [
                    start,
                    serial("r", Expr::index(taps), add),
                    k.store(x, total),
                ]
                .concat()
            })
        });
        assert_eq!(loops(&k.check(body, CASES).body).len(), loops_left);
    }
}
