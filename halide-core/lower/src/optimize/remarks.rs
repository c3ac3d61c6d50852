//! Finds the operations in vector code that no machine has an instruction for.

use halide_ir::{
    BinOp, Block, Buffer, Expr, Function, Kind, Scalar, Set, Stmt, StoreMode, for_each_expr,
    for_each_stmt,
};

/// The buffers that may be a caller's memory, past whose elements nothing may be read.
pub(super) fn callers_buffers(function: &Function) -> Set<Buffer> {
    let mut buffers = Set::default();
    for_each_stmt(&function.body, &mut |stmt| {
        if let Stmt::Allocate(allocation) = stmt {
            buffers.extend(allocation.alias.map(|_| allocation.buffer));
        }
    });
    buffers
}

/// What the code does one lane at a time.
pub(super) fn scalar_operations(code: &Block, callers: &Set<Buffer>) -> Vec<String> {
    let (mut found, mut seen) = (Vec::new(), Set::default());
    for_each_stmt(code, &mut |stmt| {
        if let Stmt::Store(store) = stmt
            && matches!(store.mode, StoreMode::Combine(_) | StoreMode::Atomic(_))
            && store.index.ty().is_vector()
        {
            found.push(format!(
                "the update of `{}`, whose lanes may meet",
                store.buffer.name()
            ));
        }
    });
    for_each_expr(code, &mut |expr| {
        expr.walk_unseen(&mut seen, &mut |node| {
            found.extend(
                node.ty()
                    .is_vector()
                    .then(|| scalar_operation(node, callers))
                    .flatten(),
            );
            true
        });
    });
    found
}

fn scalar_operation(node: Expr, callers: &Set<Buffer>) -> Option<String> {
    use BinOp::{Div, DivEuclid, Rem, RemEuclid};
    match *node.kind() {
        Kind::Call(ref callee, _) => Some(format!("the call of `{}`", callee.name())),
        Kind::Binary(Rem, ..) if node.scalar() == Scalar::F64 => {
            Some("a remainder of `f64`s".to_owned())
        }
        Kind::Binary(Div | DivEuclid | Rem | RemEuclid, ..)
            if matches!(node.scalar(), Scalar::I64 | Scalar::U64) =>
        {
            Some("a division of 64-bit integers".to_owned())
        }
        Kind::Load { buffer, index, .. }
            if callers.contains(&buffer) && buffer.element().bytes() < 4 && index.has_loads() =>
        {
            Some(format!(
                "a lookup of 8 or 16 bits in `{0}`; `{0}.staged()` makes a copy that vectors can read",
                buffer.name()
            ))
        }
        _ => None,
    }
}
