//! Loads and stores of every shape. Each buffer ends at a page that cannot be touched.

use crate::harness::{Case, check};
use halide_core::ir::{Scalar::*, *};

const LENGTH: i64 = 300;
const TYPES: [(Scalar, u32); 7] = [
    (U8, 32),
    (U8, 80),
    (I16, 16),
    (F32, 16),
    (F64, 8),
    (U32, 3),
    (Bool, 8),
];

#[derive(Clone, Copy, Debug)]
enum Shape {
    Dense,
    Reversed,
    Same,
    Strided,
    StridedAtRunTime,
    Scattered,
    ScatteredFarApart,
    TwoRuns,
}

#[derive(Clone, Copy, Debug)]
enum Masking {
    None,
    Scalar,
    Tail,
    Random,
}

/// A case for each type, shape and mask. `access` gets a buffer, an index that passes the buffer's
/// end where there is a mask, the mask, and another buffer with an index into that.
fn matrix(types: &[(Scalar, u32)], access: impl Fn(Buffer, Expr, Expr, Buffer, Expr) -> Stmt) {
    use Shape::*;
    let long = std::env::var_os("HALIDE_LONG").is_some();
    let mut cases = Vec::new();
    let shapes = [
        Dense,
        Reversed,
        Same,
        Strided,
        StridedAtRunTime,
        Scattered,
        ScatteredFarApart,
        TwoRuns,
    ];
    for (row, &(scalar, lanes)) in types.iter().enumerate() {
        for (column, shape) in shapes.into_iter().enumerate() {
            if !long && column > 0 && (row + column) % 2 == 0 {
                continue;
            }
            for masking in [
                Masking::None,
                Masking::Scalar,
                Masking::Tail,
                Masking::Random,
            ] {
                let mut case = Case::new(format!("{shape:?} {masking:?} {}", scalar.lanes(lanes)));
                let (step, steps) = (Var::index("step"), 12);
                let run = Expr::ramp(step.expr() * i64::from(lanes), 1, lanes);
                let mut per_lane =
                    |scalar| case.random_buffer(scalar, steps * lanes as usize, true);
                let (other, noise) = (per_lane(scalar), Expr::load(per_lane(U8), run));
                let buffer = case.random_buffer(scalar, LENGTH as usize, true);
                let start = match masking {
                    Masking::None => step.expr(),
                    _ => step.expr() * step.expr() * 3,
                };
                let index = match shape {
                    Dense => Expr::ramp(start, 1, lanes),
                    Reversed => Expr::ramp(start + i64::from(lanes), -1, lanes),
                    Same => start.broadcast(lanes),
                    Strided => Expr::ramp(start, 3, lanes),
                    StridedAtRunTime => Expr::ramp(start, case.index(2), lanes),
                    Scattered => start.broadcast(lanes) + (noise & 63).cast(Index),
                    ScatteredFarApart => {
                        noise.cast(Index) * case.index(1).broadcast(lanes) + start.broadcast(lanes)
                    }
                    TwoRuns => Expr::concat(vec![Expr::ramp(start + 1, 1, lanes - 1), start]),
                };
                let inside = index.lt(LENGTH);
                let mask = match masking {
                    Masking::None => Expr::bool(true),
                    Masking::Scalar => inside.reduce(BinOp::And, 1),
                    Masking::Tail => inside,
                    Masking::Random => inside & noise.lt(170),
                };
                let body = vec![access(buffer, index, mask, other, run)];
                cases.push(case.with_body(vec![Stmt::For(Loop::serial(
                    step,
                    Expr::index(steps as i64),
                    body,
                ))]));
            }
        }
    }
    check(&cases);
}

fn stores(types: &[(Scalar, u32)], mode: StoreMode) {
    matrix(types, |buffer, index, mask, other, run| {
        let value = Expr::load(other, run);
        Stmt::Store(Store {
            buffer,
            index,
            value,
            mask,
            mode,
        })
    });
}

#[test]
fn loads() {
    matrix(&TYPES, |buffer, index, mask, other, run| {
        Stmt::store(other, run, Expr::masked_load(buffer, index, mask))
    });
}

#[test]
fn plain_and_streaming_stores() {
    stores(&TYPES, StoreMode::Plain);
    stores(&[(F32, 16), (U8, 12)], StoreMode::Stream);
}

#[test]
fn combining_stores() {
    stores(&[(U32, 8), (U8, 16)], StoreMode::Combine(BinOp::Add));
    stores(&[(Bool, 4)], StoreMode::Combine(BinOp::Xor));
    stores(&[(I16, 4)], StoreMode::Atomic(BinOp::Min));
    stores(&[(U8, 4)], StoreMode::Atomic(BinOp::Mul));
    stores(&[(F32, 4)], StoreMode::Atomic(BinOp::Max));
}

#[test]
fn tables_of_every_size() {
    let mut cases = Vec::new();
    for (scalar, lanes) in [
        (U8, 64),
        (U8, 8),
        (I16, 32),
        (F32, 16),
        (U32, 5),
        (F64, 8),
        (Bool, 16),
    ] {
        for entries in [1, 7, 16, 33, 64, 100, 256, 300] {
            let name = format!("{entries} entries for {}", scalar.lanes(lanes));
            cases.push(Case::map(name, &[U16], lanes, |case, x| {
                let index = (x[0] % entries).cast(Index);
                Expr::masked_load(case.table(scalar, entries as usize), index, x[0].differs(7))
            }));
        }
    }
    check(&cases);
}
