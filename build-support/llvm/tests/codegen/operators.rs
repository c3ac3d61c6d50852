//! Every operation on every type, as a scalar and in vectors that do and do not fill a register.

use crate::harness::{Case, check};
use halide_core::ir::{BinOp::*, Scalar::*, *};

const INTEGERS: [Scalar; 8] = [I8, I16, I32, I64, U8, U16, U32, U64];
const FLOATS: [Scalar; 2] = [F32, F64];
const DIVISIONS: [BinOp; 4] = [Div, Rem, DivEuclid, RemEuclid];

/// One case for each type, each of `variants` and several widths.
fn matrix<V: Copy + std::fmt::Debug>(
    types: &[Scalar],
    arity: usize,
    variants: &[V],
    formula: impl Fn(V, &[Expr]) -> Expr,
) {
    let long = std::env::var_os("HALIDE_LONG").is_some();
    let mut cases = Vec::new();
    for (row, &scalar) in types.iter().enumerate() {
        for (column, &variant) in variants.iter().enumerate() {
            let vectors = [32 / scalar.bytes(), 3, 64 / scalar.bytes(), 20];
            let vectors = if long {
                &vectors[..]
            } else {
                &[vectors[(row + column) % 4]]
            };
            for &lanes in [1].iter().chain(vectors) {
                let name = format!("{variant:?} on {}", scalar.lanes(lanes));
                cases.push(Case::map(name, &vec![scalar; arity], lanes, |_, x| {
                    formula(variant, x)
                }));
            }
        }
    }
    check(&cases);
}

#[test]
fn binary_operations() {
    let binary = |op, x: &[Expr]| x[0].binary(op, x[1]);
    let wrapping = [
        Add,
        Sub,
        Mul,
        Min,
        Max,
        And,
        Or,
        Xor,
        Shl,
        Shr,
        SaturatingAdd,
        SaturatingSub,
    ];
    matrix(&INTEGERS, 2, &wrapping, binary);
    matrix(&INTEGERS, 2, &DIVISIONS, binary);
    matrix(
        &FLOATS,
        2,
        &[Add, Sub, Mul, Div, Rem, Min, Max, CopySign],
        binary,
    );
    matrix(&[Bool], 2, &[And, Or, Xor], binary);
    matrix(&FLOATS, 3, &["fused"], |_, x| x[0].mul_add(x[1], x[2]));
}

/// A back end may keep other bits above a narrow value until an operation would see them.
#[test]
fn operations_on_sums_that_wrap() {
    let ops = [
        Add,
        Mul,
        Min,
        Xor,
        Shl,
        Shr,
        Div,
        RemEuclid,
        SaturatingAdd,
        SaturatingSub,
    ];
    matrix(&[I8, U8, I16, U16], 3, &ops, |op, x| {
        let (a, b) = (x[0] * 7 - x[1] * 7 + x[2] * -100, !(x[1] * x[2]) - x[0]);
        let value = a.binary(op, b).unary(UnOp::Abs) / 5;
        let other = (a.cast(U8) + 200).cast(I16).cast(a.scalar());
        a.lt(b).select(value, other).cast(I64) + b.unary(UnOp::LeadingZeros).cast(I64)
    });
}

#[test]
fn division_by_constants() {
    let variants: Vec<_> = [0, 1, -1, 7, 8, -3]
        .into_iter()
        .flat_map(|by| DIVISIONS.map(|op| (op, by)))
        .collect();
    matrix(
        &[I8, U8, I16, I32, U32, I64],
        1,
        &variants,
        |(op, by): (BinOp, i64), x| x[0].binary(op, by),
    );
}

#[test]
fn division_of_widened_values() {
    let types = [I8, U8, I16, U16, I32, U32];
    matrix(&types, 2, &DIVISIONS, |op, x| {
        x[0].cast(I64).binary(op, x[1].cast(I64))
    });
    matrix(&types, 1, &DIVISIONS, |op, x| {
        (x[0].cast(Index) * 9).binary(op, 25).cast(I64)
    });
}

#[test]
fn unary_operations() {
    use UnOp::*;
    let unary = |op, x: &[Expr]| x[0].unary(op);
    matrix(
        &INTEGERS,
        1,
        &[Not, Abs, CountOnes, LeadingZeros, TrailingZeros],
        unary,
    );
    matrix(
        &FLOATS,
        1,
        &[Neg, Abs, Sqrt, Floor, Ceil, Trunc, RoundTiesEven],
        unary,
    );
    matrix(&[Bool], 1, &[Not], unary);
}

#[test]
fn comparisons_and_selects() {
    let ops = [CmpOp::Eq, CmpOp::Ne, CmpOp::Lt, CmpOp::Le];
    matrix(&[Bool, I8, U16, I32, U64, F32, F64], 2, &ops, |op, x| {
        x[0].compare(op, x[1])
    });
    matrix(&[U8, I32, F64], 3, &ops, |op, x| {
        x[0].compare(op, x[1]).select(x[2], x[1])
    });
}

#[test]
fn choices_between_a_float_and_a_zero() {
    let ways = [[false, false], [false, true], [true, false], [true, true]];
    let variants: Vec<_> = ways
        .iter()
        .flat_map(|&way| [(way, 0.0), (way, -0.0)])
        .collect();
    matrix(&FLOATS, 1, &variants, |([is_below, keeps], zero), x| {
        let (x, zero) = (x[0], Expr::float(x[0].ty(), zero));
        let holds = if is_below { x.lt(zero) } else { x.gt(zero) };
        if keeps {
            holds.select(x, zero)
        } else {
            holds.select(zero, x)
        }
    });
}

#[test]
fn casts() {
    let numbers = [&INTEGERS[..], &FLOATS].concat();
    matrix(&numbers, 1, &numbers, |to, x| x[0].cast(to));
    let roundings = [UnOp::Floor, UnOp::Ceil, UnOp::RoundTiesEven];
    for to in [U8, I32] {
        matrix(&[F32], 1, &roundings, |op, x| x[0].unary(op).cast(to));
    }
    matrix(&[Bool], 1, &[I8, U32, I64], |to, x| x[0].cast(to));
    matrix(&FLOATS, 1, &INTEGERS, |to, x| {
        x[0].max(0.0).min(127.0).cast_in_range(to)
    });
    matrix(&[F16, BF16], 1, &[U16], |to, x| x[0].bitcast(to));
}

#[test]
fn vectors_of_coordinates() {
    let mut cases = Vec::new();
    for (lanes, stride) in [(4, 1), (16, -3), (64, 1), (64, 2), (7, 1 << 33)] {
        for op in [CmpOp::Eq, CmpOp::Lt, CmpOp::Le] {
            cases.push(Case::map(
                format!("{op:?} {lanes} by {stride}"),
                &[I32, I32],
                1,
                |_, x| {
                    Expr::ramp(x[0].cast(Index), stride, lanes)
                        .compare(op, x[1].cast(Index).broadcast(lanes))
                },
            ));
        }
        for to in [U8, I32, F32] {
            cases.push(Case::map(
                format!("{lanes} by {stride} as {to}"),
                &[I32, I16],
                1,
                |_, x| {
                    let ramp = Expr::ramp(x[0].cast(Index), stride, lanes);
                    (ramp
                        .min(x[1].cast(Index).broadcast(lanes))
                        .max(-100)
                        .div_euclid(3)
                        * 5
                        + ramp)
                        .cast(to)
                },
            ));
        }
    }
    check(&cases);
}

#[test]
fn reductions_and_shuffles() {
    let mut cases = Vec::new();
    for (from, to) in [
        (16, 1),
        (15, 1),
        (32, 16),
        (24, 8),
        (64, 8),
        (20, 4),
        (2, 1),
    ] {
        for (scalar, op) in [
            (U8, Add),
            (I16, Max),
            (U32, Mul),
            (I64, Xor),
            (Bool, And),
            (Bool, Or),
        ] {
            let name = format!("{op:?} of {from} {scalar} to {to}");
            cases.push(Case::map(name, &[scalar], from, |_, x| x[0].reduce(op, to)));
        }
        cases.push(Case::map(
            format!("sum of {from} floats to {to}"),
            &[I8],
            from,
            |_, x| x[0].cast(F32).reduce(Add, to),
        ));
        cases.push(Case::map(
            format!("shuffle of {from} to {to}"),
            &[U16, U16],
            from,
            |_, x| {
                let all = Expr::concat(vec![
                    x[0],
                    x[1].shuffle(vec![1]),
                    x[1].shuffle(vec![1, 0, 0]),
                    x[0],
                ]);
                all.shuffle(
                    (0..to)
                        .map(|lane| (lane * 7 + from) % all.lanes())
                        .collect(),
                )
            },
        ));
    }
    check(&cases);
}

#[test]
fn short_vectors_end_to_end() {
    let cases = [(U8, 2), (U8, 4), (I16, 2), (F32, 2), (Bool, 16)].map(|(scalar, lanes)| {
        Case::map(
            scalar.lanes(lanes).to_string(),
            &[scalar; 3],
            lanes,
            |_, x| Expr::concat(x.to_vec()),
        )
    });
    check(&cases);
}

/// The edge values send most vectors to the C library, so these quotients are moderate, and many
/// are whole or next to it.
#[test]
fn remainders_of_singles_are_exact_in_vectors() {
    let cases = [1, 12, 23, 27, 28, 29].map(|bits| {
        Case::map(format!("{bits} bits"), &[U32, U32], 8, |_, x| {
            let mixed = |x: Expr| (x + 12345) * 0x2545_F491;
            let divisor = ((mixed(x[0]) & 0x9FFF_FFFFu32 as i64) | 1).bitcast(F32);
            let times = (mixed(x[0] ^ mixed(x[1])) >> (32 - bits)).cast(F32);
            let bits = (divisor * times).bitcast(U32) + x[1] % 3 - 1;
            (bits ^ ((x[1] >> 2) << 31))
                .bitcast(F32)
                .binary(Rem, divisor)
        })
    });
    assert!(cases[0].assembly(Cpu::X86V3).contains("vdivpd"));
    check(&cases);
}
