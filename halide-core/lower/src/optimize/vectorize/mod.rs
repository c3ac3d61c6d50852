//! Turns vectorized loops into vector code.
//!
//! This file decides what becomes of each loop, and `translate` rewrites its body. A loop whose code
//! would be huge is cut into several narrower vectors. It stays serial if it needs too many lanes, or
//! if it is an edge whose masks the target has no instructions for.

mod translate;

use super::partition::has_edge_arm;
use super::remarks::{callers_buffers, scalar_operations};
use super::spread::Spreads;
use halide_analysis::Facts;
use halide_ir::{
    Allocation, BinOp, Block, Buffer, Expr, Function, Kind, Loop, LoopKind, Scalar, Set, Stmt,
    Target, Var, for_each_expr, for_each_stmt,
};
use halide_manifest::diagnostic::{Diagnostic, Result};
use halide_schedule::MAX_LANES;
use translate::Vectorizer;

/// LLVM's time grows faster than the lanes of all a loop's operations, past about this many.
const MOST_LANE_OPERATIONS: u64 = 150_000;

/// A masked access with a stride up to this becomes dense ones. A wider one is a gather or a scatter.
const WIDEST_DENSE_STRIDE: i64 = 4;

pub fn vectorize(function: &mut Function, target: &Target) -> Result<()> {
    let callers = callers_buffers(function);
    vectorize_in(
        &mut function.body,
        false,
        target,
        &callers,
        &mut function.remarks,
    );
    Ok(())
}

/// `at_edge` says that the block runs only at the edge of a loop. `callers` are the buffers that may be
/// a caller's memory.
pub(super) fn vectorize_in(
    block: &mut Block,
    at_edge: bool,
    target: &Target,
    callers: &Set<Buffer>,
    remarks: &mut Vec<Diagnostic>,
) {
    for mut stmt in std::mem::take(block) {
        if let Stmt::For(vector) = &mut stmt
            && vector.kind == LoopKind::Vectorized
        {
            let (name, span) = (vector.var.name(), vector.span);
            let mut remark = |what: String| {
                let remark = Diagnostic::new(
                    span,
                    format!("the vectorized loop `{name}` runs lane by lane{what}"),
                );
                if !remarks.contains(&remark) {
                    remarks.push(remark);
                }
            };
            if let Some(reason) = obstacle(vector) {
                remark(format!(": {reason}"));
            } else {
                let mut code = Block::new();
                Vectorizer::new().vector_loop(vector, &mut code);
                if is_oversized(vector, &code, target) {
                    let mut pieces = vec![in_pieces(vector)];
                    vectorize_in(&mut pieces, at_edge, target, callers, remarks);
                    block.append(&mut pieces);
                    continue;
                }
                // A branch for each lane of each access is slower than a loop, and far larger.
                let is_tail = at_edge || vector.body.iter().any(has_edge_arm);
                if !is_tail {
                    scalar_operations(&code, callers)
                        .into_iter()
                        .for_each(|operation| remark(format!(" in {operation}")));
                }
                if !is_tail || masks_are_native(&code, target) {
                    block.append(&mut code);
                    continue;
                }
            }
            vector.kind = LoopKind::Serial;
        }
        let versioned = has_edge_arm(&stmt);
        for (arm, inner) in stmt.blocks_mut().into_iter().enumerate() {
            vectorize_in(
                inner,
                at_edge || (versioned && arm == 1),
                target,
                callers,
                remarks,
            );
        }
        block.push(stmt);
    }
}

/// Why the loop cannot become vector code.
fn obstacle(vector: &Loop) -> Option<String> {
    let mut aliases = false;
    for_each_stmt(&vector.body, &mut |stmt| {
        aliases |= matches!(stmt, Stmt::Allocate(Allocation { alias: Some(_), .. }));
    });
    let lanes = extent_of(vector).saturating_mul(lanes_needed(&vector.body));
    if lanes > MAX_LANES {
        return Some(format!(
            "it needs {lanes} lanes, and the limit is {MAX_LANES}"
        ));
    }
    aliases.then(|| "its lanes cannot each have a copy of a buffer inside it".to_owned())
}

/// Whether the loop's code is so large that it is better run as several narrower vectors.
fn is_oversized(vector: &Loop, code: &Block, target: &Target) -> bool {
    let extent = extent_of(vector);
    // A vector that may be a single register is never cut.
    if extent < 2 || extent * lanes_needed(&vector.body) <= target.vector_bytes().into() {
        return false;
    }
    let (mut operations, mut seen) = (0, Set::default());
    for_each_expr(code, &mut |expr| {
        expr.walk_unseen(&mut seen, &mut |node| {
            operations += u64::from(node.lanes() - 1);
            node.ty().is_vector() || node.has_loads()
        });
    });
    operations * target.description().compile_time > MOST_LANE_OPERATIONS
}

/// A serial loop over the fewest equal pieces of a vectorized one.
fn in_pieces(vector: &mut Loop) -> Stmt {
    let (extent, piece) = (extent_of(vector), Var::index("piece"));
    let count = (2..extent).find(|count| extent % count == 0);
    let count = count.unwrap_or(extent);
    let narrower = Stmt::For(Loop {
        min: vector.min + piece.expr() * (extent / count),
        extent: Expr::index(extent / count),
        body: std::mem::take(&mut vector.body),
        ..*vector
    });
    Stmt::For(Loop::serial(piece, Expr::index(count), vec![narrower]))
}

fn extent_of(vector: &Loop) -> i64 {
    vector.extent.as_i64().expect("a constant extent")
}

/// The most lanes that the vectorized loops in a block need together.
fn lanes_needed(block: &Block) -> i64 {
    let of_stmt = |stmt: &Stmt| {
        let inside = stmt.blocks().into_iter().map(lanes_needed).max();
        match stmt {
            Stmt::For(inner) if inner.kind == LoopKind::Vectorized => {
                extent_of(inner).saturating_mul(inside.unwrap_or(1))
            }
            _ => inside.unwrap_or(1),
        }
    };
    block.iter().map(of_stmt).max().unwrap_or(1)
}

/// Whether the target has an instruction for each access whose mask varies by lane.
fn masks_are_native(code: &Block, target: &Target) -> bool {
    let mut masked = Vec::new();
    for_each_stmt(code, &mut |stmt| {
        if let Stmt::Store(store) = stmt {
            masked.push((store.buffer, store.index, store.mask));
        }
    });
    let mut seen = Set::default();
    for_each_expr(code, &mut |expr| {
        expr.walk_unseen(&mut seen, &mut |node| {
            if let Kind::Load {
                buffer,
                index,
                mask,
            } = *node.kind()
            {
                masked.push((buffer, index, mask));
            }
            node.has_loads()
        });
    });
    masked.retain(|(_, _, mask)| mask.lanes() > 1);
    let (mut spreads, mut facts) = (Spreads::default(), Facts::default());
    masked.into_iter().all(|(buffer, index, _)| {
        let stride = spreads.of(index, &mut facts).constant_stride();
        if stride.is_some_and(|stride| stride.abs() <= WIDEST_DENSE_STRIDE) {
            target.instructions().masks.suit(buffer.element().bytes())
        } else {
            target
                .instructions()
                .has_cheap_masked_gathers(buffer.element().bytes())
        }
    })
}

/// The value that changes nothing, for an operation that may combine lanes among themselves.
pub(super) fn identity(op: BinOp, scalar: Scalar) -> Option<Expr> {
    if scalar.is_float() {
        let value = match op {
            BinOp::Add => -0.0,
            BinOp::Mul => 1.0,
            BinOp::Min => f64::INFINITY,
            BinOp::Max => f64::NEG_INFINITY,
            _ => return None,
        };
        return Some(Expr::float(scalar, value));
    }
    let value = match op {
        BinOp::Add | BinOp::Or | BinOp::Xor => 0,
        BinOp::Mul => 1,
        BinOp::And => -1,
        BinOp::Min => scalar.limits().1,
        BinOp::Max => scalar.limits().0,
        _ => return None,
    };
    Some(Expr::int(scalar, value))
}
