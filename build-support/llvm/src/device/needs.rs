//! What a device must be able to do to give a program's results.

use halide_ir::DeviceProgram;
use halide_ir::abi::Need;
use halide_ir::{BinOp, Expr, Kind, Scalar, Set, Stmt, StoreMode, UnOp, for_each_stmt};

const DOUBLES: u16 = Need::F64 as u16;
const ROUNDED_DIVISION: u16 = Need::ExactDivision as u16;
const DENORMALS: u16 = Need::Denormals as u16;
const LONG_ATOMICS: u16 = Need::WideAtomics as u16;

/// The program's [`Need`]s, one bit each.
pub fn of(program: &DeviceProgram) -> u16 {
    let (mut needs, mut seen) = (0, Set::default());
    for kernel in &program.kernels {
        let parameters = kernel.parameters.iter().map(|var| var.ty().scalar);
        let buffers = kernel
            .buffers
            .iter()
            .map(|captured| captured.buffer.element());
        if parameters
            .chain(buffers)
            .any(|scalar| scalar == Scalar::F64)
        {
            needs |= DOUBLES;
        }
        for_each_stmt(&kernel.body, &mut |stmt| {
            if let Stmt::Store(store) = stmt
                && let StoreMode::Atomic(op) = store.mode
            {
                needs |= of_node(store.value.binary(op, store.value));
                needs |= LONG_ATOMICS * u16::from(store.value.scalar().bits() == 64);
            }
            stmt.for_each_own_expr(&mut |expr| {
                expr.walk_unseen(&mut seen, &mut |node| {
                    needs |= of_node(node);
                    true
                })
            });
        });
    }
    match program.fast_math {
        true => needs & !(ROUNDED_DIVISION | DENORMALS),
        false => needs,
    }
}

fn of_node(node: Expr) -> u16 {
    let is_single = |expr: Expr| expr.scalar() == Scalar::F32;
    let singles = match *node.kind() {
        Kind::Binary(BinOp::Div, a, _) | Kind::Unary(UnOp::Sqrt, a) if is_single(a) => {
            ROUNDED_DIVISION | DENORMALS
        }
        Kind::Cast(a) if a.scalar().is_float() && node.scalar().is_float() => DENORMALS,
        Kind::Binary(_, a, _)
        | Kind::Unary(_, a)
        | Kind::Compare(_, a, _)
        | Kind::MulAdd(a, ..)
            if is_single(a) =>
        {
            DENORMALS
        }
        _ => 0,
    };
    singles | (DOUBLES * u16::from(node.scalar() == Scalar::F64))
}
