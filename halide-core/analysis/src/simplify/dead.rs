//! Removes the statements that have no effect, in one pass from the last to the first.
//!
//! Going backwards, each statement that stays marks the nodes that it uses. By the time that a `Let`
//! is reached, all its uses have been seen, so one whose variable is unmarked can go, and with it
//! the only uses of others. A loop or branch goes once it is empty, and an allocation if nothing
//! but stores of constants names its buffer.

use crate::Table;
use halide_ir::{
    Allocation, Block, Buffer, Exchange, Expr, Kind, Rewriter, Set, Stmt, StoreMode, Var, map_exprs,
};

pub(super) fn remove_dead_code(block: &mut Block) {
    Liveness::default().sweep(block);
}

#[derive(Default)]
struct Liveness {
    /// For each node, the last period in which a statement that stays was found to use it.
    used: Table<u32>,
    /// A new period starts at each binding, past which a variable's uses belong to another copy.
    period: u32,
    buffers: Set<Buffer>,
    /// Those in which constants are stored.
    written: Set<Buffer>,
}

/// The period of a variable that nothing uses.
const NEVER: u32 = u32::MAX;

impl Liveness {
    fn sweep(&mut self, block: &mut Block) {
        let mut kept = Block::with_capacity(block.len());
        while let Some(mut stmt) = block.pop() {
            let mut is_empty = true;
            for inner in stmt.blocks_mut() {
                self.sweep(inner);
                is_empty &= inner.is_empty();
            }
            let stays = match &mut stmt {
                Stmt::Let(var, _)
                | Stmt::ThreadCount(var)
                | Stmt::Exchange(Exchange { result: var, .. }) => self.unbind(*var),
                Stmt::For(repeat) => {
                    self.unbind(repeat.var);
                    !is_empty
                }
                Stmt::If { .. } | Stmt::Produce { .. } | Stmt::Realize(_) => !is_empty,
                Stmt::Allocate(allocation) => {
                    let is_unused = self.is_unused(allocation);
                    if is_unused {
                        let body = without_allocation(
                            allocation.buffer,
                            std::mem::take(&mut allocation.body),
                        );
                        kept.extend(body.into_iter().rev());
                    }
                    !is_unused
                }
                _ => true,
            };
            if stays {
                self.note_buffers(&stmt);
                stmt.for_each_own_expr(&mut |expr| self.note(expr));
                kept.push(stmt);
            }
        }
        kept.reverse();
        *block = kept;
    }

    /// Whether nothing looks at an allocation's contents. Its stores are then removed.
    fn is_unused(&mut self, allocation: &mut Allocation) -> bool {
        let is_written = self.written.remove(&allocation.buffer);
        if self.buffers.remove(&allocation.buffer) || is_written && allocation.alias.is_some() {
            return false;
        }
        if is_written {
            remove_stores(allocation.buffer, &mut allocation.body);
        }
        true
    }

    /// Whether the variable is used after this, its binding.
    fn unbind(&mut self, var: Var) -> bool {
        let key = var.expr();
        let is_used = self.used.get(key).is_some_and(|&period| period != NEVER);
        if is_used {
            self.used.insert(key, NEVER);
            self.period += 1;
        }
        is_used
    }

    fn note(&mut self, expr: Expr) {
        if matches!(expr.kind(), Kind::Int(_) | Kind::Float(_))
            || self.used.get(expr) == Some(&self.period)
        {
            return;
        }
        self.used.insert(expr, self.period);
        if let Kind::Load { buffer, .. } = *expr.kind() {
            self.buffers.insert(buffer);
        }
        expr.kind().for_each_child(&mut |child| self.note(child));
    }

    fn note_buffers(&mut self, stmt: &Stmt) {
        let named = match stmt {
            Stmt::Store(store) if store.mode == StoreMode::Plain && store.value.is_constant() => {
                &mut self.written
            }
            _ => &mut self.buffers,
        };
        named.extend(stmt.buffers_named().iter().map(|it| it.buffer));
        match stmt {
            Stmt::Allocate(allocation) => {
                self.period += 1;
                self.buffers.extend(allocation.alias.map(|alias| alias.1));
            }
            Stmt::Realize(realization) => self.buffers.extend(realization.hoisted.iter().flatten()),
            _ => {}
        }
    }
}

/// The body of an unused allocation, fit to join the enclosing block.
fn without_allocation(buffer: Buffer, mut body: Block) -> Block {
    remove_free(buffer, &mut body);
    // An earlier nested block may bind the same variable, so each renaming starts at its binding.
    let mut renamed = Vec::new();
    for stmt in &mut body {
        if !renamed.is_empty() {
            let mut rewriter = Rewriter::substituting(&renamed);
            map_exprs(std::slice::from_mut(stmt), &mut |expr| rewriter.apply(expr));
        }
        if let Stmt::Let(var, _)
        | Stmt::ThreadCount(var)
        | Stmt::Exchange(Exchange { result: var, .. }) = stmt
        {
            let fresh = Var::fresh(var.name(), var.ty());
            renamed.push((std::mem::replace(var, fresh), fresh.expr()));
        }
    }
    body
}

fn remove_stores(buffer: Buffer, block: &mut Block) {
    block.retain(|stmt| !matches!(stmt, Stmt::Store(store) if store.buffer == buffer));
    for inner in block.iter_mut().flat_map(Stmt::blocks_mut) {
        remove_stores(buffer, inner);
    }
}

fn remove_free(buffer: Buffer, block: &mut Block) {
    block.retain(|stmt| !matches!(stmt, Stmt::Free(freed) if *freed == buffer));
    for stmt in block {
        if !matches!(stmt, Stmt::For(_) | Stmt::If { .. }) {
            stmt.blocks_mut()
                .into_iter()
                .for_each(|inner| remove_free(buffer, inner));
        }
    }
}
