//! Loops that go along many rows, at strides and alignments that are known only at run time.

use crate::harness::{Case, check};
use halide_core::ir::{Scalar::*, *};

/// Copies `rows` rows together, a vector at a time. The last vector shifts inwards.
fn copy(element: Type, rows: i64, width: i64, advance: i64, mode: StoreMode) -> Case {
    let mut case = Case::new(format!("{rows} rows of {width} {element} by {advance}"));
    let (lanes, stride) = (element.lanes, width + 1);
    let [from, to] = [false, true]
        .map(|written| case.random_buffer(element.scalar, (rows * stride) as usize, written));
    let (step, stride) = (Var::index("step"), case.index(stride));
    let x = (step.expr() * advance).min(case.index(width - i64::from(lanes)));
    let body = (0..rows).map(|row| {
        let index = Expr::ramp(stride * row + x, 1, lanes);
        Stmt::Store(Store {
            buffer: to,
            index,
            value: Expr::load(from, index),
            mask: Expr::bool(true),
            mode,
        })
    });
    let steps = case.index((width + advance - 1) / advance);
    case.with_body(vec![
        Stmt::For(Loop::serial(step, steps, body.collect())),
        Stmt::StreamFence,
    ])
}

#[test]
fn rows_that_outnumber_the_registers_are_not_spilled() {
    let case = copy(F32.lanes(8), 12, 75, 8, StoreMode::Plain);
    let assembly = case.assembly(Cpu::X86V3);
    assert!(!assembly.contains("(%rsp)"), "{assembly}");
    check(&[case]);
}

#[test]
fn rows_are_streamed_from_any_address() {
    let mut cases = Vec::new();
    for element in [U8.lanes(64), U16.lanes(64), F32.lanes(16), F64.lanes(8)] {
        let lanes = i64::from(element.lanes);
        for (width, advance) in [
            (lanes, lanes),
            (5 * lanes + 2, lanes),
            (6 * lanes, lanes + 3),
        ] {
            cases.push(copy(element, 7, width, advance, StoreMode::Stream));
        }
    }
    for cpu in [Cpu::X86V3, Cpu::X86V4] {
        let assembly = cases[7].assembly(cpu);
        assert!(assembly.contains("vperm"), "{assembly}");
    }
    check(&cases);
}
