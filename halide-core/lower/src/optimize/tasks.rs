//! Makes tasks of parallel loops.

use super::registers::constant_size;
use halide_ir::{Block, Buffer, Function, Loop, LoopKind, Map, Stmt, Target, closure_of};
use halide_manifest::diagnostic::Result;

/// Turns each parallel `For` into a [`Stmt::Parallel`].
pub fn make_tasks(function: &mut Function, _: &Target) -> Result<()> {
    make_tasks_in(&mut function.body, &mut Map::default());
    Ok(())
}

fn make_tasks_in(block: &mut Block, sizes: &mut Map<Buffer, Option<i64>>) {
    for stmt in block {
        if let Stmt::Allocate(allocation) = stmt {
            sizes.insert(allocation.buffer, constant_size(allocation));
        }
        for inner in stmt.blocks_mut() {
            make_tasks_in(inner, sizes);
        }
        if let Stmt::For(parallel) = stmt
            && parallel.kind == LoopKind::Parallel
        {
            let mut closure = closure_of(parallel);
            for captured in &mut closure.buffers {
                captured.elements = sizes.get(&captured.buffer).copied().flatten();
            }
            let body = std::mem::take(&mut parallel.body);
            let parallel = Loop {
                body,
                ..parallel.clone()
            };
            *stmt = Stmt::Parallel(parallel, closure);
        }
    }
}
