//! Which loops are partitioned, and what is left in their steady states.

use crate::harness::*;
use halide_core::ir::*;

/// The limits of the input, and the width of the output.
const CASES: &[[i64; 3]] = &[
    [0, 99, 100],
    [20, 70, 128],
    [3, 3, 40],
    [0, 200, 16],
    [0, 9, 7],
];

/// A row of `n` points in vectors of 16, the last of which is shifted inwards.
fn row(n: Expr, point: impl Fn(Expr) -> Block) -> Block {
    serial("xo", (n + 15).div_euclid(16), |xo| {
        let_in("base", (xo * 16).clamp(0, n - 16), |base| {
            let fast = vector("xi", 16, |xi| point(base + xi));
            Stmt::either(n.ge(16).likely(), fast, serial("xi", n, &point))
        })
    })
}

fn stencil(k: &Sample, x: Expr, offset: Expr) -> Expr {
    let [a, b, _] = k.arguments;
    let taps = [-1, 0, 1].map(|dx| k.load((x + dx).clamp(a, b) + offset));
    taps[0] + taps[1] + taps[2]
}

/// The innermost loops that store vectors and have no clamp, mask or choice.
fn clean_loops(function: &Function) -> Vec<&Loop> {
    let clean = |node: &Expr| match node.kind() {
        Kind::Binary(BinOp::Min | BinOp::Max, ..) | Kind::Select(..) => false,
        Kind::Load { mask, .. } => mask.is_true(),
        _ => true,
    };
    let mut found = loops(&function.body);
    found.retain(|it| loops(&it.body).is_empty() && nodes(&it.body).iter().all(clean));
    found.retain(|it| stores(&it.body).iter().all(|store| store.value.lanes() > 1));
    found
}

#[test]
fn the_steady_state_of_a_clamped_stencil_is_vector_code_without_clamps() {
    let k = Sample::new(Scalar::F32);
    let body = row(k.arguments[2], |x| {
        k.store(x, stencil(&k, x, Expr::index(0)))
    });
    let function = k.check(body, CASES);
    let [steady] = clean_loops(&function)[..] else {
        panic!("no single steady state:\n{function}");
    };
    assert_eq!(load_widths(&steady.body), [16, 16, 16]);
    assert_eq!(store_widths(&steady.body), [16]);
    // One body for narrow rows, one for both edges, and the steady state.
    assert_eq!(stores(&function.body).len(), 3);
}

#[test]
fn a_row_beyond_a_tiled_edge_has_a_steady_state_too() {
    let k = Sample::new(Scalar::F32);
    let [last, y, n] = k.arguments;
    let tiled = y.lt(9).likely().select(y, y.rem_euclid(9));
    let body = row(n, |x| {
        k.store(x, k.load((x + 1).clamp(0, last) + tiled * 200))
    });
    let function = k.check(body, &[[99, 3, 100], [99, 12, 100], [20, 30, 7]]);
    assert_eq!(clean_loops(&function).len(), 1, "{function}");
    for_each_stmt(&function.body, &mut |stmt| {
        if let Stmt::Let(var, value) = stmt {
            let depends_on_row = value.uses(y.as_var().unwrap());
            assert_eq!(depends_on_row, var.name() == "folded", "{function}");
        }
    });
}

#[test]
fn scalar_clamps_of_outer_loops_stay() {
    let k = Sample::new(Scalar::F32);
    let body = serial("y", k.arguments[0].min(3), |y| {
        row(k.arguments[2], |x| {
            let rows = [-1, 0, 1].map(|dy| stencil(&k, x, (y + dy).clamp(0, 2) * 256));
            k.store(x + y * 256, rows[0] + rows[1] + rows[2])
        })
    });
    assert_eq!(stores(&k.check(body, CASES).body).len(), 3);
}

#[test]
fn guarded_reads_lose_their_masks() {
    let k = Sample::new(Scalar::U8);
    let [a, b, n] = k.arguments;
    let body = row(n, |x| {
        let inside = x.gt(a) & x.le(b);
        k.store(
            x,
            inside.select(Expr::masked_load(k.input, x - 1, inside), 7),
        )
    });
    assert_eq!(clean_loops(&k.check(body, CASES)).len(), 1);
}

#[test]
fn truncating_division_rounds_down_in_the_steady_state() {
    let k = Sample::new(Scalar::F32);
    let [a, _, n] = k.arguments;
    let body = row(n, |x| k.store(x, k.load((x - a) / 2 + 50)));
    let function = k.check(body, CASES);
    assert_eq!(load_widths(&clean_loops(&function)[0].body), [8, 8]);
}

#[test]
fn a_short_reduction_leaves_its_edges_to_the_loop_around_it() {
    let k = Sample::new(Scalar::F32);
    let [a, b, n] = k.arguments;
    let body = serial("xo", n.div_euclid(16), |xo| {
        serial("r", Expr::index(5), |r| {
            vector("xi", 16, |xi| {
                let x = xo * 16 + xi;
                k.store(x, Expr::load(k.output, x) + k.load((x + r - 2).clamp(a, b)))
            })
        })
    });
    let function = k.check(body, CASES);
    assert_eq!(clean_loops(&function)[0].extent, Expr::index(5));
}

#[test]
fn a_parallel_loop_stays_one_loop() {
    let k = Sample::new(Scalar::F32);
    let tasks = k.arguments[2].div_euclid(16);
    let body = loop_of(LoopKind::Parallel, "xo", tasks, |xo| {
        vector("xi", 16, |xi| {
            k.store(xo * 16 + xi, stencil(&k, xo * 16 + xi, Expr::index(0)))
        })
    });
    let function = k.check(body, CASES);
    assert_eq!(loops(&function.body).len(), 1);
    assert_eq!(stores(&function.body).len(), 2);
}

#[test]
fn a_loop_may_refuse_to_be_partitioned() {
    let k = Sample::new(Scalar::F32);
    let mut body = row(k.arguments[2], |x| {
        k.store(x, stencil(&k, x, Expr::index(0)))
    });
    if let Stmt::For(tiles) = &mut body[0] {
        tiles.partition = false;
    }
    assert_eq!(stores(&k.check(body, CASES).body).len(), 2);
}

#[test]
fn a_guarded_tail_is_peeled_without_copying_either_body() {
    let k = Sample::new(Scalar::F32);
    let [a, _, n] = k.arguments;
    let point = |x: Expr| k.store(x, k.load(x) + 1.0);
    let body = serial("xo", (n + 15).div_euclid(16), |xo| {
        let fast = vector("xi", 16, |xi| point(xo * 16 + xi));
        let edge = serial("xi", (n - xo * 16).min(16), |xi| point(xo * 16 + xi));
        Stmt::either(((xo * 16 + 16).le(n) & a.lt(9)).likely(), fast, edge)
    });
    let function = k.check(body, CASES);
    assert!(matches!(
        clean_loops(&function)[0].body[..],
        [Stmt::Store(_)]
    ));
    assert_eq!(store_widths(&function.body), [16, 1]);
}

#[test]
fn stages_that_share_a_loop_make_their_choice_outside_it() {
    let k = Sample::new(Scalar::F32);
    let n = k.arguments[2];
    let body = serial("xo", n.div_euclid(32), |xo| {
        let half = |first: i64| {
            let point = |xi: Expr| k.store(xo * 32 + first + xi, k.load(xo * 32 + xi) + 1.0);
            Stmt::either(
                n.ge(64).likely(),
                vector("xi", 16, point),
                serial("xi", Expr::index(16), point),
            )
        };
        [half(0), half(16)].concat()
    });
    let function = k.check(body, CASES);
    let body = &clean_loops(&function)[0].body;
    assert!(!body.iter().any(|stmt| matches!(stmt, Stmt::If { .. })));
    assert_eq!(stores(body).len(), 2);
}

#[test]
fn copies_may_bind_one_variable_in_different_ways() {
    let k = Sample::new(Scalar::F32);
    let [a, b, n] = k.arguments;
    let row = Var::index("row");
    let body = serial("xo", n.div_euclid(16), |xo| {
        let points = || {
            vector("xi", 16, |xi| {
                let x = xo * 16 + xi;
                k.store(x, k.load((x + row).clamp(a, b)))
            })
        };
        let once = [vec![Stmt::Let(row, n.div_euclid(50))], points()].concat();
        let rows = Loop::serial(row, Expr::index(9), points());
        Stmt::either(a.lt(10), once, vec![Stmt::For(rows)])
    });
    k.check(body, &[[0, 99, 100], [20, 82, 128]]);
}

#[test]
fn a_variable_that_cancels_stays_out_of_the_limits() {
    let k = Sample::new(Scalar::F32);
    let [a, b, n] = k.arguments;
    let body = serial("xo", n.div_euclid(16), |xo| {
        vector("xi", 16, |xi| {
            let x = xo * 16 + xi;
            let near = (x - (xo * 16 + a).min(b)).le(20);
            k.store(x, Expr::masked_load(k.input, x, near))
        })
    });
    k.check(body, CASES);
}
