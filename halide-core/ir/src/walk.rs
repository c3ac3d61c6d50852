//! Walks over statements, and over the expressions and buffers that each names.

use crate::abi::CopySide;
use crate::{
    Allocation, BoxCopy, CallArgument, CapturedBuffer, Delivery, Exchange, Expr, Kind, Launch,
    Loop, MessagePart, Offer, Realization, Rearrangement, Set, StageCall, Stmt, Store, StoreMode,
    StoredDimension, Window,
};

/// Lists a statement's own expressions, by shared or by unique reference.
macro_rules! own_exprs {
    ($stmt:expr, $visit:expr, $iter:ident) => {
        match $stmt {
            Stmt::Let(_, expr)
            | Stmt::If {
                condition: expr, ..
            }
            | Stmt::Deliver(Delivery { scalars: expr, .. })
            | Stmt::Prefetch { index: expr, .. } => $visit(expr),
            Stmt::Store(Store {
                index, value, mask, ..
            }) => {
                $visit(index);
                $visit(value);
                $visit(mask);
            }
            Stmt::For(Loop { min, extent, .. }) | Stmt::Parallel(Loop { min, extent, .. }, _) => {
                $visit(min);
                $visit(extent);
            }
            Stmt::Allocate(Allocation { extents, alias, .. }) => {
                extents.$iter().for_each(|extent| $visit(extent));
                alias.$iter().for_each(|(condition, _)| $visit(condition));
            }
            Stmt::Check {
                condition, message, ..
            } => {
                $visit(condition);
                for part in message {
                    if let MessagePart::Value(value) = part {
                        $visit(value);
                    }
                }
            }
            Stmt::Memoize { keys, results, .. } => {
                keys.$iter()
                    .chain(results)
                    .for_each(|(_, elements)| $visit(elements));
            }
            Stmt::Call(StageCall { arguments, .. }) => {
                for argument in arguments {
                    match argument {
                        CallArgument::Value(value) => $visit(value),
                        CallArgument::Buffer(Window { first, dims, .. }) => {
                            $visit(first);
                            dims.$iter().flatten().for_each(|expr| $visit(expr));
                        }
                    }
                }
            }
            Stmt::Realize(Realization { dims, .. }) => {
                for StoredDimension {
                    min, extent, room, ..
                } in dims
                {
                    $visit(min);
                    $visit(extent);
                    $visit(room);
                }
            }
            Stmt::Provide { site, values, .. } => {
                site.$iter().chain(values).for_each(|expr| $visit(expr));
            }
            Stmt::Launch(Launch {
                grid,
                threads,
                shared_bytes,
                values,
                ..
            }) => {
                let sizes = grid.$iter().chain(threads).chain([shared_bytes]);
                sizes.chain(values).for_each(|expr| $visit(expr));
            }
            Stmt::Exchange(Exchange { value, lane, .. }) => {
                $visit(value);
                $visit(lane);
            }
            Stmt::Copy(BoxCopy {
                to_first,
                from_first,
                sides,
                ..
            }) => {
                $visit(to_first);
                $visit(from_first);
                for CopySide {
                    extent,
                    to_stride,
                    from_stride,
                } in sides
                {
                    $visit(extent);
                    $visit(to_stride);
                    $visit(from_stride);
                }
            }
            Stmt::Offer(Offer { rearrangement, .. }) => {
                if let Rearrangement::Divide(least) = rearrangement {
                    least.$iter().for_each(|expr| $visit(expr));
                }
            }
            Stmt::ThreadCount(_)
            | Stmt::Free(_)
            | Stmt::StreamFence
            | Stmt::UseOnHost { .. }
            | Stmt::Barrier
            | Stmt::Produce { .. } => {}
        }
    };
}

impl Stmt {
    /// Visits the expressions of this statement, but not those of the blocks inside it.
    pub fn for_each_own_expr(&self, visit: &mut dyn FnMut(Expr)) {
        let mut visit = |expr: &Expr| visit(*expr);
        own_exprs!(self, visit, iter);
    }

    /// The buffers that this statement names outside its expressions, and what it does with them.
    pub fn buffers_named(&self) -> Vec<CapturedBuffer> {
        let used = CapturedBuffer::new;
        match self {
            Stmt::Store(store) => {
                let reads = matches!(store.mode, StoreMode::Combine(_) | StoreMode::Atomic(_));
                vec![used(store.buffer, reads, true)]
            }
            Stmt::Prefetch { buffer, .. } => vec![used(*buffer, false, false)],
            Stmt::For(Loop {
                flag: Some(flag), ..
            }) => vec![used(*flag, true, false)],
            Stmt::UseOnHost { buffer, writes } => vec![used(*buffer, true, *writes)],
            Stmt::Launch(launch) => launch.buffers.clone(),
            Stmt::Deliver(delivery) => vec![used(delivery.items, true, false)],
            Stmt::Copy(copy) => vec![used(copy.to, false, true), used(copy.from, true, false)],
            Stmt::Call(call) => {
                let filled = call.buffers().last();
                (call.buffers().map(|it| used(it, true, Some(it) == filled))).collect()
            }
            Stmt::Memoize { keys, results, .. } => {
                let keys = keys.iter().map(|&(key, _)| used(key, true, false));
                (keys.chain(results.iter().map(|&(result, _)| used(result, true, true)))).collect()
            }
            _ => Vec::new(),
        }
    }

    /// The buffers that this statement names, and then those that its own expressions load.
    pub fn buffers_used(&self) -> Vec<CapturedBuffer> {
        let (mut buffers, mut seen) = (self.buffers_named(), Set::default());
        self.for_each_own_expr(&mut |expr| {
            expr.walk_unseen(&mut seen, &mut |node| {
                if let Kind::Load { buffer, .. } = *node.kind() {
                    let loaded = CapturedBuffer::new(buffer, true, false);
                    buffers.extend((!buffers.contains(&loaded)).then_some(loaded));
                }
                node.has_loads()
            })
        });
        buffers
    }

    /// Replaces the expressions of this statement, but not those of the blocks inside it.
    pub fn map_own_exprs(&mut self, f: &mut dyn FnMut(Expr) -> Expr) {
        let mut visit = |expr: &mut Expr| *expr = f(*expr);
        own_exprs!(self, visit, iter_mut);
    }
}

/// Visits every statement at any depth, parents first.
pub fn for_each_stmt<'a>(block: &'a [Stmt], visit: &mut dyn FnMut(&'a Stmt)) {
    for stmt in block {
        visit(stmt);
        stmt.blocks()
            .into_iter()
            .for_each(|inner| for_each_stmt(inner, visit));
    }
}

/// Whether there is a loop over threads or lanes at any depth.
pub fn has_threads(block: &[Stmt]) -> bool {
    block.iter().any(|stmt| {
        matches!(stmt, Stmt::For(each) if each.kind.is_thread())
            || stmt.blocks().into_iter().any(|inner| has_threads(inner))
    })
}

/// Visits the root of every expression at any depth.
pub fn for_each_expr(block: &[Stmt], visit: &mut dyn FnMut(Expr)) {
    for_each_stmt(block, &mut |stmt| stmt.for_each_own_expr(visit));
}

/// Replaces the root of every expression at any depth.
pub fn map_exprs(block: &mut [Stmt], f: &mut dyn FnMut(Expr) -> Expr) {
    for stmt in block {
        stmt.map_own_exprs(f);
        stmt.blocks_mut()
            .into_iter()
            .for_each(|inner| map_exprs(inner, f));
    }
}
