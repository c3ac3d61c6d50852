//! Moves a thread's results below the loads that follow them, so that all its loads are in flight at
//! once, and none waits behind a store.

use crate::flatten::evaluate_now;
use halide_ir::{Block, Buffer, Closure, Set, Stmt, Store, StoreMode};

/// Sinks the stores to what the kernel never reads, each to the end of its straight run.
pub fn sink_stores(body: &mut Block, closure: &Closure) {
    let results = closure.buffers.iter().filter(|it| !it.read);
    sink_in(body, &results.map(|it| it.buffer).collect());
}

fn sink_in(block: &mut Block, results: &Set<Buffer>) {
    let mut waiting = Block::new();
    for mut stmt in std::mem::take(block) {
        if let Stmt::If {
            condition,
            then,
            otherwise,
        } = &stmt
            && let ([Stmt::Store(store)], []) = (&then[..], &otherwise[..])
            && ![store.index, store.value, store.mask]
                .iter()
                .any(|it| it.touches_memory())
            && store.mask.lanes() == 1
        {
            stmt = Stmt::Store(Store {
                mask: condition.and(store.mask),
                ..*store
            });
        }
        match &mut stmt {
            Stmt::Store(store)
                if store.mode == StoreMode::Plain && results.contains(&store.buffer) =>
            {
                stmt.map_own_exprs(&mut |expr| evaluate_now(expr, block));
                waiting.push(stmt);
                continue;
            }
            Stmt::Let(..) | Stmt::Store(_) | Stmt::Exchange(_) => {}
            _ => {
                block.append(&mut waiting);
                stmt.blocks_mut()
                    .into_iter()
                    .for_each(|inner| sink_in(inner, results));
            }
        }
        block.push(stmt);
    }
    block.append(&mut waiting);
}
