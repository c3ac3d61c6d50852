//! What a device must be able to do to give a program's results.

use halide_ir::DeviceProgram;
use halide_ir::{BinOp, Expr, Kind, Scalar, Set, Stmt, StoreMode, UnOp, for_each_stmt};

const DOUBLES: u32 = 1;
const ROUNDED_DIVISION: u32 = 2;
const DENORMALS: u32 = 4;
const LONG_ATOMICS: u32 = 8;

/// The `needs` of a `struct Code`.
pub fn of(program: &DeviceProgram) -> u32 {
    let (mut needs, mut seen) = (0, Set::default());
    for kernel in &program.kernels {
        let parameters = kernel.parameters.iter().map(|var| var.ty().scalar);
        let buffers = kernel.buffers.iter().map(|it| it.buffer.element());
        if parameters.chain(buffers).any(|it| it == Scalar::F64) {
            needs |= DOUBLES;
        }
        for_each_stmt(&kernel.body, &mut |stmt| {
            if let Stmt::Store(store) = stmt
                && let StoreMode::Atomic(op) = store.mode
            {
                needs |= of_node(store.value.binary(op, store.value));
                needs |= LONG_ATOMICS * u32::from(store.value.scalar().bits() == 64);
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

fn of_node(node: Expr) -> u32 {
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
    singles | (DOUBLES * u32::from(node.scalar() == Scalar::F64))
}
