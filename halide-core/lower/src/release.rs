//! Frees each heap allocation after its last use, so that a chain of stages holds two at a time.

use super::Lowering;
use halide_ir::{Block, Buffer, Function, Memory, Set, Stmt, for_each_stmt};
use halide_manifest::diagnostic::Result;

pub fn release_early(function: &mut Function, _: &Lowering) -> Result<()> {
    release_in(&mut function.body, &mut Set::default(), false);
    Ok(())
}

/// Walks backwards. `pending` are the buffers, allocated with no loop or branch since, whose last
/// use has not been met. `more_follows` says whether an early release would gain anything.
fn release_in(block: &mut Block, pending: &mut Set<Buffer>, mut more_follows: bool) {
    for index in (0..block.len()).rev() {
        if let Stmt::Allocate(allocation) = &mut block[index] {
            if allocation.memory == Memory::Heap && allocation.alias.is_none() {
                pending.insert(allocation.buffer);
            }
            release_in(&mut allocation.body, pending, more_follows);
            pending.remove(&allocation.buffer);
            more_follows = true;
            continue;
        }
        for inner in block[index].blocks_mut() {
            release_in(inner, &mut Set::default(), false);
        }
        if !pending.is_empty() {
            let last_used = buffers_used(&block[index])
                .into_iter()
                .filter(|buffer| pending.remove(buffer));
            let releases: Vec<_> = last_used.filter(|_| more_follows).map(Stmt::Free).collect();
            block.splice(index + 1..index + 1, releases);
        }
    }
}

fn buffers_used(stmt: &Stmt) -> Vec<Buffer> {
    let mut buffers = Vec::new();
    for_each_stmt(std::slice::from_ref(stmt), &mut |stmt| {
        buffers.extend(stmt.buffers_used().iter().map(|it| it.buffer))
    });
    buffers
}
