//! Gives memory on the device to what kernels use, and tells the runtime when the host needs it.
//!
//! An allocation that only kernels use lives on the device alone. One that the host uses too is
//! *mirrored*: it has a copy on each side. Before each statement or loop of the host that touches it
//! goes a [`Stmt::UseOnHost`], at which the runtime copies it back if the device's copy is newer.

use crate::Lowering;
use halide_ir::closure_of;
use halide_ir::{
    Block, Buffer, CapturedBuffer, Function, LoopKind, Map, Memory, Parameter, Set, Stmt,
    for_each_stmt,
};
use halide_manifest::diagnostic::Result;
use halide_manifest::refuse;

pub fn mirror_buffers(function: &mut Function, lowering: &Lowering) -> Result<()> {
    if function.kernels.is_empty() {
        return Ok(());
    }
    let (mut mirrored, mut on_host) = (Set::default(), Set::default());
    for parameter in &function.parameters {
        if let Parameter::Buffer { buffer, .. } = parameter {
            mirrored.insert(*buffer);
        }
    }
    for_each_stmt(&function.body, &mut |stmt| {
        on_host.extend(host_uses(stmt).iter().map(|it| it.buffer));
        match stmt {
            Stmt::Launch(launch) => mirrored.extend(launch.buffers.iter().map(|it| it.buffer)),
            Stmt::Allocate(allocation) if allocation.alias.is_some() => {
                mirrored.insert(allocation.buffer);
                on_host.insert(allocation.buffer);
            }
            _ => {}
        }
    });
    let memory = |buffer: Buffer| match on_host.contains(&buffer) {
        true => (buffer, Memory::Mirrored),
        false => (buffer, Memory::Device),
    };
    let memories: Map<_, _> = mirrored.into_iter().map(memory).collect();
    for (buffer, stage) in super::owners(&function.body) {
        let wish = lowering
            .plan
            .of(stage)
            .memory
            .filter(|it| super::is_private(it.0));
        if let Some((_, span)) = wish.filter(|_| memories.contains_key(&buffer)) {
            refuse!(
                span,
                "a GPU uses `{}`, which is stored outside its kernel, so it cannot be on the stack or in registers",
                lowering.plan.name(stage)
            );
        }
    }
    let mirrors = Mirrors { memories, function };
    let body = mirrors.block(mirrors.function.body.clone())?;
    function.body = body;
    Ok(())
}

struct Mirrors<'a> {
    memories: Map<Buffer, Memory>,
    function: &'a Function,
}

impl Mirrors<'_> {
    fn block(&self, block: Block) -> Result<Block> {
        let mut code = Block::new();
        for mut stmt in block {
            // A loop asks once, before it starts, unless a launch inside may move its buffers.
            if let Stmt::For(each) = &stmt
                && launches(&each.body).is_empty()
            {
                let uses = [host_uses(&stmt), closure_of(each).buffers].concat();
                self.announce(&uses, &mut code);
                code.push(stmt);
                continue;
            }
            self.announce(&host_uses(&stmt), &mut code);
            self.check_tasks(&stmt)?;
            for inner in stmt.blocks_mut() {
                *inner = self.block(std::mem::take(inner))?;
            }
            match &mut stmt {
                Stmt::Allocate(allocation) => {
                    let memory = self.memories.get(&allocation.buffer);
                    allocation.memory = memory.copied().unwrap_or(allocation.memory);
                }
                Stmt::Memoize {
                    keys,
                    results,
                    body,
                } => {
                    let read = |it: &(Buffer, _)| CapturedBuffer::new(it.0, true, false);
                    self.announce(
                        &keys.iter().chain(&*results).map(read).collect::<Vec<_>>(),
                        body,
                    );
                }
                _ => {}
            }
            code.push(stmt);
        }
        Ok(code)
    }

    fn announce(&self, uses: &[CapturedBuffer], code: &mut Block) {
        let mirrored = uses
            .iter()
            .filter(|it| self.memories.contains_key(&it.buffer));
        code.extend(mirrored.map(|it| Stmt::UseOnHost {
            buffer: it.buffer,
            writes: it.written,
        }));
    }

    /// Buffers are copied whole, so tasks that change one must agree on where it is.
    fn check_tasks(&self, stmt: &Stmt) -> Result<()> {
        let Stmt::For(each) = stmt else { return Ok(()) };
        if each.kind != LoopKind::Parallel {
            return Ok(());
        }
        let mut on_host = Set::default();
        for_each_stmt(&each.body, &mut |stmt| {
            on_host.extend(host_uses(stmt).iter().map(|it| it.buffer))
        });
        let changed = closure_of(each).buffers.into_iter().filter(|it| it.written);
        for buffer in changed
            .map(|it| it.buffer)
            .filter(|it| on_host.contains(it))
        {
            let mut launches = launches(&each.body).into_iter();
            if let Some(launch) =
                launches.find(|it| it.buffers.iter().any(|it| it.buffer == buffer))
            {
                refuse!(
                    self.function.kernels[launch.kernel].span,
                    "parallel tasks use `{}` on both the CPU and the GPU while it changes; run the loop around this kernel serially, or store the stage inside it",
                    buffer.name()
                );
            }
        }
        Ok(())
    }
}

fn host_uses(stmt: &Stmt) -> Vec<CapturedBuffer> {
    match stmt {
        // Its sizes and values are variables, or arithmetic on them.
        Stmt::Launch(_) => Vec::new(),
        _ => stmt.buffers_used(),
    }
}

fn launches(block: &[Stmt]) -> Vec<&halide_ir::Launch> {
    let mut found = Vec::new();
    for_each_stmt(block, &mut |stmt| {
        if let Stmt::Launch(launch) = stmt {
            found.push(launch);
        }
    });
    found
}
