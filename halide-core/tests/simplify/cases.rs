//! What the simplifier and the prover must manage.

use expect_test::{Expect, expect};
use halide_core::analysis::{Congruence, Facts};
use halide_core::ir::Scalar::{self, *};
use halide_core::ir::{Buffer, Expr, UnOp, Var};
use halide_core::simplify::rules::{Bindings, Pattern};
use halide_core::simplify::simplify;

/// Reads `Index` expressions in the variables `x`, `y`, `z`, `c` and `d`.
fn reader() -> impl Fn(&str) -> Expr {
    let bindings = Bindings::with(Index, |name, scalar| Var::fresh(name, scalar).expr());
    move |text| Pattern::parse(text).build(&bindings)
}

fn check(facts: &mut Facts, exprs: impl IntoIterator<Item = Expr>, expected: Expect) {
    let lines = exprs
        .into_iter()
        .map(|expr| format!("{expr}  =>  {}\n", facts.simplify(expr)));
    expected.assert_eq(&lines.collect::<String>());
}

fn data(name: &str, scalar: Scalar) -> Expr {
    Var::fresh(name, scalar.lanes(8)).expr()
}

#[test]
fn equal_coordinates_are_one_node() {
    let read = reader();
    let pairs = [
        ("(x + 1) - x", "1"),
        ("(y + 2 + x) * 3 - y", "2 * (y + 3) + x * 3"),
        ("(y + 1) * c - y * c", "c"),
        ("c * (2 * y - 2)", "(y * c - c) * 2"),
        ("div(8 * x + y, 4)", "2 * x + div(y, 4)"),
        ("div(div(x + 1, 2) + 1, 2)", "div(x + 3, 4)"),
        ("div(2 * x + 1, 4)", "div(x, 2)"),
        ("mod(8 * x + y + 9, 4)", "mod(y + 1, 4)"),
        ("mod(mod(x, 8) + 1, 4)", "mod(x + 1, 4)"),
        ("div(x, 4) * 4 + mod(x, 4)", "x"),
        ("min(x + 1, x + 3)", "x + 1"),
        ("min(min(x, y), x + 1)", "min(y, x)"),
        ("min(x, c) + 1", "min(c + 1, x + 1)"),
        ("max(x + z, y + z) - z", "max(x, y)"),
        ("min(div(x - 1, 2), div(x + 2, 2))", "div(x - 1, 2)"),
        (
            "min(max(min(x - 1, d), c), max(min(x + 1, d), c))",
            "max(min(x - 1, d), c)",
        ),
        ("2 * x < 2 * y + 1", "!(y < x)"),
        ("(x < 5) & (y < 2) & (x < 3)", "(x < 3) & (y < 2)"),
        ("select(x < 0, 0, max(x, 0 - 4))", "select(x < 0, 0, x)"),
        ("likely(x < x + 1)", "true"),
        ("max(x, 6) <= x", "6 <= x"),
        ("min(max(min(x, d), c) + 1, d)", "min(max(x, c) + 1, d)"),
        ("min(x, 8) < 3", "x < 3"),
        ("31 <= div(x + 1, 2)", "61 <= x"),
    ];
    for (a, b) in pairs {
        let (left, right) = (simplify(read(a)), simplify(read(b)));
        assert!(left == right, "{a} is {left}, but {b} is {right}");
    }
}

#[test]
fn bounds_are_tight() {
    let read = reader();
    let bounds = [
        ("min(x * 32 + 31, y - 1) - x * 32 + 1", Some(32)),
        ("div(x + 31, 2) - div(x, 2)", Some(16)),
        ("div(x * 32 + 31, 2) - div(x * 32, 2)", Some(15)),
        ("max(min(x + 3, d), c) - max(min(x, d), c)", Some(3)),
        ("min(max(x + 3, c), d) - min(max(x, c), d)", Some(3)),
        ("min(y + 1, d) - max(min(y, d) + 1, c) + 1", Some(1)),
        (
            "max(min(y + 1, d), c) - max(max(min(y, d), c) + 1, z) + 1",
            Some(1),
        ),
        (
            "div(max(min(x + 8, d), c), 2) - div(max(min(x, d), c), 2)",
            Some(4),
        ),
        (
            "select(y == c, x + 2, z) - select(y == c, x, z - 1)",
            Some(2),
        ),
        ("x - div(x, 8) * 8", Some(7)),
        ("max(x, y) - x", None),
    ];
    for (text, bound) in bounds {
        assert_eq!(Facts::default().upper_bound(read(text)), bound, "{text}");
    }
}

#[test]
fn assumptions_are_used() {
    let read = reader();
    let proofs = [
        ("16 <= y", "max(min(x * 16, y - 16), 0) + 15 < y"),
        ("(0 <= x) & (x <= div(y, 16) - 1)", "x * 16 + 16 <= y"),
        (
            "(c <= x - 1) & (x + 16 <= d) & (0 <= y) & (y <= 15)",
            "max(min(x - 1 + y, d), c) == x - 1 + y",
        ),
        ("(x <= d) & (d < y)", "x < y"),
        ("likely(max(x, y) <= z)", "x <= z"),
        ("1 <= div(y, 16)", "16 <= y"),
        ("x % 8 == 0", "div(x, 4) * 4 == x"),
        ("(c <= x) & (x != c)", "c < x"),
        ("0 <= x", "x / 2 == div(x, 2)"),
        ("true", "(x < 5) | (2 < x)"),
    ];
    for (given, claim) in proofs {
        let mut facts = Facts::default();
        assert!(
            given == "true" || !facts.proves(read(claim)),
            "{claim} needs {given}"
        );
        facts.assume(read(given));
        assert!(facts.proves(read(claim)), "given {given}, {claim}");
    }
}

#[test]
fn loops_and_definitions_are_seen_through() {
    let [min, extent, outer, base, inner, x] =
        ["min", "extent", "outer", "base", "inner", "x"].map(Var::index);
    let (zero, last) = (Expr::index(0), min.expr() + extent - 1);
    let mut facts = Facts::default();
    facts.assume(extent.expr().ge(16) & min.expr().rem_euclid(4).equals(1));
    facts.range(outer, zero, (extent.expr() + 15).div_euclid(16) - 1);
    facts.define(base, (outer.expr() * 16).min(extent.expr() - 16) + min);
    facts.range(inner, zero, Expr::index(15));
    facts.define(x, base.expr() + inner);
    assert!(facts.simplify(x.expr().clamp(min, last)) == x.expr());
    let lanes = Expr::ramp(base.expr(), 1, 16);
    assert!(facts.simplify(lanes.le(last.broadcast(16))).is_true());
    assert!(!facts.proves(lanes.lt(last.broadcast(16))));
    assert_eq!(facts.upper_bound(x.expr() - base), Some(15));
    assert_eq!(
        facts.congruence(min.expr() + outer.expr() * 16),
        Congruence {
            modulus: 4,
            remainder: 1
        }
    );
}

#[test]
fn nothing_is_learned_about_memory() {
    let load = Expr::load(Buffer::fresh("a", U8), Expr::index(0));
    let (copy, mut facts) = (Var::fresh("copy", U8), Facts::default());
    facts.assume(load.lt(5));
    facts.define(copy, load & 7);
    assert!(!facts.proves(load.lt(5)) && !facts.proves(copy.expr().equals(load & 7)));
    assert_eq!(facts.upper_bound(copy.expr()), Some(7));
}

#[test]
fn a_long_shared_chain_is_not_walked_as_a_tree() {
    let [x, y] = ["x", "y"].map(|name| Var::index(name).expr());
    let (mut low, mut sum) = (x, x);
    for _ in 0..60 {
        low = (low - 1).min(low + 1).min(y);
        sum = sum + sum - x;
    }
    check(
        &mut Facts::default(),
        [simplify(low), simplify(sum)],
        expect![[r#"
        min(x, y + 1) + -60  =>  min(x, y + 1) + -60
        x  =>  x
    "#]],
    );
}

#[test]
fn cast_coordinates_become_exact() {
    let (x, channels) = (Var::index("x"), Var::index("channels"));
    let mut facts = Facts::default();
    facts.range(x, Expr::index(0), Expr::index(1 << 20));
    facts.range(channels, Expr::index(0), Expr::index(i32::MAX.into()));
    facts.assume(channels.expr().cast(I32).equals(3));
    let (word, width) = (x.expr().cast(I32), Var::fresh("width", I32).expr());
    let lanes = Expr::ramp(x.expr(), 1, 8);
    let exprs = [
        x.expr() * channels,
        (word + 1) & 1,
        (word / 2 + 1).cast(Index),
        (word + 1).lt(width),
        (lanes + 1).min(100).cast(I32),
        lanes.rem_euclid(2).cast(U8),
    ];
    check(
        &mut facts,
        exprs,
        expect![[r#"
        x * channels  =>  x * 3
        i32(x) + 1i32 & 1i32  =>  i32((x + 1) mod 2)
        index(i32(x) / 2i32 + 1i32)  =>  x div 2 + 1
        i32(x) + 1i32 < width  =>  x <= index(width) + -2
        i32x8(min(ramp8(x, 1) + x8(1), x8(100)))  =>  min(ramp8(i32(x + 1), 1i32), x8(100i32))
        u8x8(ramp8(x, 1) mod x8(2))  =>  ramp8(u8(x), 1u8) & x8(1u8)
    "#]],
    );
}

#[test]
fn data_is_narrowed() {
    let [a, b] = ["a", "b"].map(|name| data(name, U8).cast(I32));
    let exprs = [
        (a + b).cast(U8),
        ((a + b + 1) / 2).cast(U8),
        ((a + b * 2 + a) / 3).cast(U8),
        (a - b).unary(UnOp::Abs).lt(9),
        (a * 3 - b).clamp(0, 255).cast(U8),
        (a * b * b % 7).min(6),
        (a & 255).cast(F32),
        ((a * b + (a >> 1) * (Expr::int(a.ty(), 255) - b) + 127) / 255).cast(U8),
        ((a * 256 + (b - a) * b) >> 8).cast(U8),
        (a - b * 2 + 99).max(0).min(255).cast(U8),
    ];
    check(
        &mut Facts::default(),
        exprs,
        expect![[r#"
            u8x8(i32x8(a) + i32x8(b))  =>  a + b
            u8x8((i32x8(a) + i32x8(b) + x8(1i32)) / x8(2i32))  =>  u8x8(u16x8(a) + u16x8(b) + x8(1u16) >> x8(1u16))
            u8x8((i32x8(a) + i32x8(b) * x8(2i32) + i32x8(a)) / x8(3i32))  =>  u8x8((u16x8(a) + u16x8(b) * x8(2u16) + u16x8(a)) / x8(3u16))
            abs(i32x8(a) - i32x8(b)) < x8(9i32)  =>  abs(i16x8(a) - i16x8(b)) < x8(9i16)
            u8x8(max(min(i32x8(a) * x8(3i32) - i32x8(b), x8(255i32)), x8(0i32)))  =>  u8x8(max(min(i16x8(u16x8(a) * x8(3u16)) - i16x8(b), x8(255i16)), x8(0i16)))
            min(i32x8(a) * i32x8(b) * i32x8(b) % x8(7i32), x8(6i32))  =>  i32x8(u32x8(i32x8(u16x8(a) * u16x8(b)) * i32x8(b)) % x8(7u32))
            f32x8(i32x8(a) & x8(255i32))  =>  f32x8(a)
            u8x8((i32x8(a) * i32x8(b) + (i32x8(a) >> x8(1i32)) * (x8(255i32) - i32x8(b)) + x8(127i32)) / x8(255i32))  =>  u8x8((u16x8(a) * u16x8(b) + u16x8(a >> x8(1u8)) * u16x8(x8(255u8) - b) + x8(127u16)) / x8(255u16))
            u8x8(i32x8(a) * x8(256i32) + (i32x8(b) - i32x8(a)) * i32x8(b) >> x8(8i32))  =>  u8x8(u16x8(a) * x8(256u16) + u16x8(i16x8(b) - i16x8(a)) * u16x8(b) >> x8(8u16))
            u8x8(min(max(i32x8(a) - i32x8(b) * x8(2i32) + x8(99i32), x8(0i32)), x8(255i32)))  =>  u8x8(min(max(i16x8(a) - i16x8(u16x8(b) * x8(2u16)) + x8(99i16), x8(0i16)), x8(255i16)))
        "#]],
    );
}

#[test]
fn floats_keep_their_bits() {
    let (x, byte) = (data("x", F32), data("byte", U8).cast(F32));
    let number = |value| Expr::float(x.ty(), value);
    let exprs = [
        x * 1.0 + 0.0,
        x / 4.0 / 3.0,
        (x + 1.0) - 1.0,
        x * 0.0,
        x.min(255.0).max(0.0).cast(U8),
        number(0.0).max(number(255.0).min(x)).cast(U8),
        (byte * 0.5).unary(UnOp::Floor).cast(I32).min(127),
        x.unary(UnOp::Floor).max(0.0).min(9.0).cast(I32),
        x.cast(I32).clamp(0, 7),
        x.cast(I32),
    ];
    check(
        &mut Facts::default(),
        exprs,
        expect![[r#"
            x * x8(1.0f32) + x8(0.0f32)  =>  x + x8(0.0f32)
            x / x8(4.0f32) / x8(3.0f32)  =>  x * x8(0.25f32) / x8(3.0f32)
            x + x8(1.0f32) - x8(1.0f32)  =>  x + x8(1.0f32) - x8(1.0f32)
            x * x8(0.0f32)  =>  x * x8(0.0f32)
            u8x8(max(min(x, x8(255.0f32)), x8(0.0f32)))  =>  u8x8_in_range(max(min(x, x8(255.0f32)), x8(0.0f32)))
            u8x8(max(x8(0.0f32), min(x8(255.0f32), x)))  =>  u8x8_in_range(max(min(x8(255.0f32), x), x8(0.0f32)))
            min(i32x8(floor(f32x8(byte) * x8(0.5f32))), x8(127i32))  =>  i32x8_in_range(f32x8(byte) * x8(0.5f32))
            i32x8(min(max(floor(x), x8(0.0f32)), x8(9.0f32)))  =>  i32x8_in_range(min(max(x, x8(0.0f32)), x8(9.0f32)))
            max(min(i32x8(x), x8(7i32)), x8(0i32))  =>  i32x8_in_range(min(max(x, x8(0.0f32)), x8(7.0f32)))
            i32x8(x)  =>  i32x8(x)
        "#]],
    );
}

#[test]
fn vectors_fold() {
    let [x, y] = ["x", "y"].map(|name| Var::index(name).expr());
    let (a, b, buffer) = (data("a", U8), data("b", U8), Buffer::fresh("buffer", U8));
    let ramp = Expr::ramp(x, 1, 4);
    let exprs = [
        (ramp + 1) * y.broadcast(4) - x.broadcast(4),
        (ramp * 2 + 1).div_euclid(2),
        Expr::ramp(x * 8, 1, 4).rem_euclid(4),
        x.broadcast(4).min(y.broadcast(4)),
        ramp.shuffle(vec![3, 1]),
        Expr::concat(vec![ramp, ramp + 4]),
        Expr::concat(vec![a, b])
            .shuffle((8..16).rev().collect())
            .shuffle((0..8).rev().collect()),
        Expr::masked_load(buffer, ramp, ramp.lt(x.broadcast(4))),
        Expr::load(buffer, x.broadcast(4)),
    ];
    check(
        &mut Facts::default(),
        exprs,
        expect![[r#"
        (ramp4(x, 1) + x4(1)) * x4(y) - x4(x)  =>  ramp4(y + x * y - x, y)
        (ramp4(x, 1) * x4(2) + x4(1)) div x4(2)  =>  ramp4(x, 1)
        ramp4(x * 8, 1) mod x4(4)  =>  ramp4(0, 1)
        min(x4(x), x4(y))  =>  x4(min(x, y))
        shuffle(ramp4(x, 1), [3, 1])  =>  ramp2(x + 3, -2)
        concat(ramp4(x, 1), ramp4(x, 1) + x4(4))  =>  ramp8(x, 1)
        shuffle(shuffle(concat(a, b), [15, 14, 13, 12, 11, 10, 9, 8]), [7, 6, 5, 4, 3, 2, 1, 0])  =>  b
        (buffer[ramp4(x, 1)] if ramp4(x, 1) < x4(x))  =>  x4(0u8)
        buffer[x4(x)]  =>  x4(buffer[x])
    "#]],
    );
}
