//! What threads do together, and what devices compute in ways of their own.

use crate::cases::random_values;
use crate::harness::{Case, check, check_launches};
use crate::launches::{Draft, atomic};
use halide_core::ir::{BinOp::*, Scalar::*, *};
use halide_interpret::Value;

const THREADS: i64 = 40;
const BLOCKS: i64 = 3;
const POINTS: usize = (THREADS * BLOCKS) as usize;

fn start(name: &str) -> (Case, Draft, Block) {
    (Case::new(name), Draft::new(THREADS as u32), Block::new())
}

/// A block's last warp is partly empty.
#[test]
fn threads_exchange_values_of_every_type() {
    let (mut case, draft, mut body) = start("exchange");
    for (scalar, width) in Scalar::DATA
        .into_iter()
        .zip([8, 4, 2, 1].into_iter().cycle())
    {
        let [input, out] = [false, true].map(|written| case.random_buffer(scalar, POINTS, written));
        let result = Var::fresh("taken", scalar);
        body.push(Stmt::Exchange(Exchange {
            result,
            value: Expr::load(input, draft.position()),
            lane: (draft.thread * 3 + 1) % i64::from(width),
            width,
        }));
        body.push(Stmt::store(out, draft.position(), result.expr()));
    }
    check_launches(draft.finish(case, BLOCKS, body));
}

#[test]
fn threads_pass_values_through_shared_memory_that_is_used_twice() {
    let (mut case, mut draft, mut body) = start("shared");
    let (mine, opposite) = (draft.thread, Expr::index(THREADS - 1) - draft.thread);
    for scalar in [U8, F32, Bool, I16, F64] {
        let [input, out] = [false, true].map(|it| case.random_buffer(scalar, 4 * POINTS, it));
        let shared = draft.shared(scalar, 4 * THREADS);
        draft.kernel.shared.last_mut().unwrap().offset = Expr::index(16);
        let row = |first: Expr| Expr::ramp(first * 4, 1, 4);
        body.extend([
            Stmt::store(shared, row(mine), Expr::load(input, row(draft.position()))),
            Stmt::Barrier,
            Stmt::store(
                out,
                row(draft.position()),
                Expr::load(shared, row(opposite)),
            ),
            Stmt::Barrier,
        ]);
    }
    check_launches(draft.finish(case, BLOCKS, body));
}

#[test]
fn blocks_take_different_branches_to_their_barriers() {
    let (mut case, mut draft, _) = start("branches");
    let [input, out] = [false, true].map(|it| case.random_buffer(I32, POINTS, it));
    let (shared, mine) = (draft.shared(I32, THREADS), draft.thread);
    let (round, taken) = (Var::index("round"), Var::fresh("taken", I32));
    let rotate = |by: i64, block: Expr| {
        let far = Expr::load(input, draft.position() + block * 100_000);
        vec![
            Stmt::store(shared, mine, Expr::load(out, draft.position())),
            Stmt::Barrier,
            Stmt::Let(taken, Expr::load(shared, (mine + by) % THREADS) + far),
            Stmt::Barrier,
            Stmt::store(out, draft.position(), taken.expr()),
        ]
    };
    let rounds = Loop::serial(round, draft.block + 1, rotate(3, Expr::index(0)));
    let others = Stmt::either(
        draft.block.equals(1),
        rotate(2, draft.block - 1),
        vec![Stmt::For(rounds)],
    );
    let body = Stmt::either(draft.block.equals(0), rotate(1, draft.block), others);
    check_launches(draft.finish(case, BLOCKS, body));
}

/// Floats are small whole numbers and powers of two, so that no order rounds them.
#[test]
fn threads_update_every_type_atomically() {
    const BINS: i64 = 7;
    for scalar in [Bool, I8, U8, I16, U16, I32, U32, I64, U64, F32, F64] {
        let (mut case, mut draft, mut body) = start(scalar.name());
        let ops: &[BinOp] = match scalar {
            Bool => &[And, Or, Xor],
            F32 | F64 => &[Add, Sub, Mul, Min, Max],
            _ => &[Add, Sub, Mul, Min, Max, And, Or, Xor],
        };
        let values = |length: usize| match scalar.is_float() {
            true => (0..length)
                .map(|at| Value::float(scalar, [2.0, -1.0, 0.5][at % 3]))
                .collect(),
            false => random_values(scalar, 5, length),
        };
        let input = case.buffer(scalar, values(POINTS), false);
        let (value, mine) = (Expr::load(input, draft.position()), draft.thread);
        for &op in ops {
            let global = case.buffer(scalar, values(BINS as usize), true);
            let copied = case.random_buffer(scalar, POINTS, true);
            let shared = draft.shared(scalar, THREADS);
            let operand = if op == Mul && scalar.is_integer() {
                value | 1
            } else {
                value
            };
            body.extend([
                atomic(op, global, mine % BINS, operand),
                Stmt::store(shared, mine, value),
                Stmt::Barrier,
                atomic(op, shared, mine % BINS, operand),
                Stmt::Barrier,
                Stmt::store(copied, draft.position(), Expr::load(shared, mine)),
            ]);
        }
        check_launches(draft.finish(case, BLOCKS, body));
    }
}

#[test]
fn atomic_sums_keep_denormals() {
    let (mut case, draft, _) = start("denormals");
    let tiny = |at: usize| Value::from_bits(F32, at as u64 % 5);
    let input = case.buffer(F32, (0..POINTS).map(tiny).collect(), false);
    let total = case.buffer(F32, vec![tiny(1)], true);
    let sum = atomic(
        Add,
        total,
        Expr::index(0),
        Expr::load(input, draft.position()),
    );
    check_launches(draft.finish(case, BLOCKS, vec![sum]));
}

/// Each buffer ends in the middle of a vector.
#[test]
fn aligned_vectors_stop_where_their_masks_do() {
    let (mut case, draft, mut body) = start("tails");
    for (scalar, lanes) in [(F32, 4), (U8, 8), (I16, 2), (F64, 4), (Bool, 4)] {
        let length = 50 * lanes as usize + 1;
        let [input, out] = [false, true].map(|it| case.random_buffer(scalar, length, it));
        let index = Expr::ramp(draft.position() * i64::from(lanes), 1, lanes);
        let mask = index.lt(case.index(length as i64).broadcast(lanes));
        let early = Expr::masked_load(input, index, draft.position().lt(20));
        let value = Expr::masked_load(input, index, mask);
        body.push(Stmt::Store(Store {
            buffer: out,
            index,
            value: draft.thread.lt(30).select(value, early),
            mask,
            mode: StoreMode::Plain,
        }));
    }
    check_launches(draft.finish(case, BLOCKS, body));
}

#[test]
fn masks_hold_for_registers_too() {
    let (mut case, draft, _) = start("registers");
    let [input, out] = [false, true].map(|it| case.random_buffer(I16, 4 * POINTS, it));
    let buffer = Buffer::fresh("registers", I16);
    let (own, row) = (
        Expr::ramp(Expr::index(0), 1, 4),
        Expr::ramp(draft.position() * 4, 1, 4),
    );
    let (noise, past) = (Expr::load(input, row), Expr::ramp(Expr::index(2), 1, 4));
    let read = Expr::masked_load(buffer, past, past.lt(4))
        + Expr::masked_load(buffer, own, (noise & 2).equals(0));
    let body = vec![
        Stmt::store(buffer, own, noise),
        Stmt::Store(Store {
            buffer,
            index: past,
            value: noise * 3,
            mask: past.lt(4) & noise.lt(0),
            mode: StoreMode::Plain,
        }),
        atomic(Add, buffer, draft.thread % 4, Expr::int(I16, 1)),
        Stmt::store(out, row, read >> 1),
    ];
    let allocation = Allocation {
        buffer,
        extents: vec![Expr::index(4)],
        memory: Memory::Register,
        alias: None,
        body,
    };
    check_launches(draft.finish(case, BLOCKS, vec![Stmt::Allocate(allocation)]));
}

#[test]
fn arguments_and_tables_of_every_type_arrive() {
    let (mut case, draft, mut body) = start("arguments");
    for scalar in Scalar::DATA {
        let (argument, table) = (case.scalar(scalar, -101), case.table(scalar, 5));
        if scalar.is_float() {
            let odd = [f64::NAN, f64::NEG_INFINITY, -0.0, 1e-45].map(|it| Expr::float(scalar, it));
            case.function.constants.last_mut().unwrap().values[..4].copy_from_slice(&odd);
        }
        let entry = Expr::load(table, draft.thread % 5);
        let value = draft.thread.lt(30).select(entry, argument);
        let out = case.random_buffer(scalar, POINTS, true);
        body.push(Stmt::store(out, draft.position(), value));
    }
    check_launches(draft.finish(case, BLOCKS, body));
}

/// Any bits, so that exponents lie far apart and denormals occur.
#[test]
fn floats_of_every_size_are_divided_exactly() {
    let mut cases = Vec::new();
    for (float, bits) in [(F32, U32), (F64, U64)] {
        for op in [Rem, Div, Mul] {
            let name = format!("{op:?} of {float}");
            cases.push(Case::map(name, &[bits, bits], 1, |_, x| {
                x[0].bitcast(float).binary(op, x[1].bitcast(float))
            }));
        }
    }
    check(&cases);
}
