//! Statements.

use expect_test::{Expect, expect};
use halide_core::analysis::Facts;
use halide_core::ir::*;
use halide_core::simplify::simplify_block;

fn check(block: Block, expected: Expect) {
    let block = simplify_block(block, &mut Facts::default());
    expected.assert_eq(&BlockText(&block, None).to_string());
}

fn repeat(var: Var, extent: Expr, body: Block) -> Stmt {
    Stmt::For(Loop::serial(var, extent, body))
}

fn require(condition: Expr) -> Stmt {
    Stmt::Check {
        condition,
        code: ErrorCode::Precondition,
        message: Vec::new(),
    }
}

fn buffers() -> [Buffer; 2] {
    ["a", "b"].map(|name| Buffer::fresh(name, Scalar::U8))
}

#[test]
fn loops_checks_and_both_arms_teach() {
    let ([a, b], [x, next]) = (buffers(), ["x", "next"].map(Var::index));
    let width = Var::index("width").expr();
    let copy = Stmt::store(b, x.expr(), Expr::load(a, next.expr().clamp(0, width - 1)));
    let branch = Stmt::either(
        next.expr().lt(width).likely(),
        vec![copy.clone()],
        vec![copy],
    );
    let body = [vec![Stmt::Let(next, x.expr() + 1)], branch].concat();
    check(
        vec![
            require(width.ge(4)),
            require(width.ge(1)),
            repeat(x, width, body),
        ],
        expect![[r#"
        check 4 <= width else Precondition
        for x from 0 count width:
          if likely(x <= width + -2):
            b[x] = a[x + 1]
          else:
            b[x] = a[width + -1]
    "#]],
    );
}

#[test]
fn loads_stay_where_they_are() {
    let ([a, b], x) = (buffers(), Var::index("x").expr());
    let (old, zero) = (Var::fresh("old", Scalar::I32), Expr::zero(Scalar::U8));
    let load = Expr::load(a, x);
    let guarded = x.ge(0).select(Expr::load(a, x.max(0)), zero);
    let then = [
        vec![Stmt::store(a, x, guarded)],
        Stmt::when(
            load.lt(5),
            vec![Stmt::store(b, x, old.expr().cast(Scalar::U8))],
        ),
    ];
    check(
        [
            vec![Stmt::Let(old, load.cast(Scalar::I32))],
            Stmt::when(load.lt(5), then.concat()),
        ]
        .concat(),
        expect![[r#"
        let old = a[x]
        if a[x] < 5u8:
          a[x] = select(0 <= x, a[max(x, 0)], 0u8)
          if a[x] < 5u8:
            b[x] = old
    "#]],
    );
}

#[test]
fn what_has_no_effect_goes() {
    let ([a, b], [x, y, unused]) = (buffers(), ["x", "y", "unused"].map(Var::index));
    let (width, zero) = (Var::index("width").expr(), Expr::zero(Scalar::U8));
    let masked = Store {
        buffer: a,
        index: width,
        value: zero,
        mask: width.lt(width),
        mode: StoreMode::Plain,
    };
    let body = vec![
        Stmt::Let(unused, width * width),
        repeat(
            x,
            width,
            vec![Stmt::store(a, x.expr(), Expr::load(a, x.expr()))],
        ),
        repeat(x, width.min(0), vec![Stmt::store(b, x.expr(), zero)]),
        Stmt::Store(masked),
        Stmt::Free(b),
        repeat(
            y,
            Expr::index(1),
            vec![Stmt::store(a, y.expr() + width, zero)],
        ),
    ];
    let allocation = Allocation {
        buffer: b,
        extents: vec![width],
        memory: Memory::Heap,
        alias: None,
        body,
    };
    check(
        vec![Stmt::Allocate(allocation)],
        expect![[r#"
        a[width] = 0u8
    "#]],
    );
}

#[test]
fn merged_copies_do_not_shadow_each_other() {
    let ([a, b], [x, y]) = (buffers(), ["x", "y"].map(Var::index));
    let value = Var::fresh("value", Scalar::U8);
    let body = vec![
        Stmt::Let(value, Expr::load(a, y.expr())),
        Stmt::store(b, x.expr(), value.expr()),
    ];
    let copy = repeat(x, Expr::index(1), body);
    check(
        vec![copy.clone(), copy],
        expect![[r#"
        let value = a[y]
        b[0] = value
        let value'2 = a[y]
        b[0] = value'2
    "#]],
    );
}

#[test]
fn a_value_is_bound_once_and_a_loop_of_at_most_one_step_is_a_branch() {
    let ([a, _], [x, first, second]) = (buffers(), ["x", "first", "second"].map(Var::index));
    let (width, zero) = (Var::index("width").expr(), Expr::zero(Scalar::U8));
    let store = Stmt::store(a, first.expr() + second + x, zero);
    let lets = [first, second].map(|var| Stmt::Let(var, width.div_euclid(2)));
    check(
        [&lets[..], &[repeat(x, width.min(1), vec![store])]].concat(),
        expect![[r#"
        let first = width div 2
        if 1 <= width:
          a[first * 2] = 0u8
    "#]],
    );
}
