//! Finds what a loop's body takes from outside it.

use crate::{
    Block, Buffer, CapturedBuffer, Closure, Kind, Loop, Map, Set, Stmt, Var, for_each_expr,
    for_each_stmt,
};

/// The variables and buffers that the body uses and does not bind, in order of first use. The
/// sizes of the buffers are left unknown.
pub fn closure_of(the_loop: &Loop) -> Closure {
    closure_of_block(&the_loop.body, &[the_loop.var])
}

/// As [`closure_of`], for a body around which these variables are bound.
pub fn closure_of_block(body: &[Stmt], bound: &[Var]) -> Closure {
    // No binding shadows another, so a name that is bound anywhere inside is not from outside.
    let mut bound: Set<Var> = bound.iter().copied().collect();
    let mut allocated = Set::default();
    let mut uses = Uses::default();
    for_each_stmt(body, &mut |stmt| match (stmt.bound_var(), stmt) {
        (Some(var), _) => _ = bound.insert(var),
        (_, Stmt::Allocate(allocation)) => {
            allocated.insert(allocation.buffer);
            if let Some((_, other)) = allocation.alias {
                uses.add(other, true, writes(&allocation.body, allocation.buffer));
            }
        }
        _ => (stmt.buffers_named().iter()).for_each(|it| uses.add(it.buffer, it.read, it.written)),
    });
    let mut vars = Vec::new();
    let mut seen = Set::default();
    for_each_expr(body, &mut |expr| {
        expr.walk_unseen(&mut seen, &mut |node| {
            match *node.kind() {
                Kind::Var(var) if !bound.contains(&var) => vars.push(var),
                Kind::Load { buffer, .. } => uses.add(buffer, true, false),
                _ => {}
            }
            true
        });
    });
    let mut buffers = uses.buffers;
    buffers.retain(|captured| !allocated.contains(&captured.buffer));
    Closure { vars, buffers }
}

/// Whether the block may write to the buffer, under any name.
fn writes(block: &Block, buffer: Buffer) -> bool {
    let mut found = false;
    for_each_stmt(block, &mut |stmt| {
        found |= match stmt {
            Stmt::Allocate(inner) => inner.alias.is_some_and(|(_, other)| other == buffer),
            _ => (stmt.buffers_named().iter()).any(|it| it.buffer == buffer && it.written),
        };
    });
    found
}

#[derive(Default)]
struct Uses {
    buffers: Vec<CapturedBuffer>,
    places: Map<Buffer, usize>,
}

impl Uses {
    fn add(&mut self, buffer: Buffer, read: bool, written: bool) {
        let place = *self.places.entry(buffer).or_insert(self.buffers.len());
        if place == self.buffers.len() {
            self.buffers
                .push(CapturedBuffer::new(buffer, read, written));
        }
        self.buffers[place].read |= read;
        self.buffers[place].written |= written;
    }
}
