//! The shape of a schedule, for people: its loops and storage, without the arithmetic.

use super::{
    Buffer, Expr, Function, Kind, LoopKind, Memory, Origins, Source, StageId, Stmt, StoreMode,
    UnOp, for_each_stmt,
};

/// The loop nest of a function whose storage is not yet flattened. Partial tiles, entry checks and
/// layout copies are left out, and a size that is only known at run time shows as `?`.
pub fn outline(function: &Function) -> String {
    let mut lines = Vec::new();
    let place = Place {
        origins: &function.origins,
        stage: None,
        items: None,
    };
    add_block(&function.body, 0, place, &mut lines);
    lines.concat()
}

#[derive(Clone, Copy)]
struct Place<'a> {
    origins: &'a Origins,
    /// The stage that is being computed.
    stage: Option<StageId>,
    /// The memory of the list that is being filled, which has no layout.
    items: Option<Buffer>,
}

fn size(value: Expr) -> String {
    value
        .as_int()
        .map_or("?".to_owned(), |value| value.to_string())
}

fn sizes(values: impl Iterator<Item = Expr>) -> String {
    values.map(size).collect::<Vec<_>>().join(" × ")
}

fn produces(stmt: &Stmt) -> bool {
    let mut found = false;
    for_each_stmt(std::slice::from_ref(stmt), &mut |stmt| {
        found |= matches!(stmt, Stmt::Produce { .. })
    });
    found
}

fn add_block(block: &[Stmt], depth: usize, place: Place, lines: &mut Vec<String>) {
    for stmt in block
        .iter()
        .filter(|stmt| place.stage.is_some() || produces(stmt))
    {
        let mut add = |text: String| lines.push(format!("{}{text}\n", "  ".repeat(depth)));
        let mut write = |mode: StoreMode| {
            let how = match mode {
                StoreMode::Plain => "",
                StoreMode::Stream => ", streamed",
                StoreMode::Combine(_) => ", combining lanes",
                StoreMode::Atomic(_) => ", atomically",
            };
            add(format!("write{how}"));
        };
        match stmt {
            Stmt::Provide { mode, .. } => write(*mode),
            Stmt::Store(store) if store.mode != StoreMode::Plain => write(store.mode),
            Stmt::Store(store) if Some(store.buffer) == place.items => write(store.mode),
            Stmt::Store(store) => {
                let layout = place.origins.layouts.get(&store.buffer);
                match layout.filter(|layout| Some(layout.source) == place.stage.map(Source::Stage))
                {
                    // Before flattening, only a tile has a size.
                    Some(layout) if layout.size.is_some() => add("write to the tile".to_owned()),
                    Some(_) => write(store.mode),
                    None => {}
                }
            }
            Stmt::Call(call) => add(format!("call {}", call.symbol)),
            Stmt::Deliver(_) => add("hand over the list".to_owned()),
            Stmt::Prefetch { buffer, .. } => add(format!("prefetch {}", buffer.name())),
            Stmt::Memoize { body, .. } => {
                add("unless cached:".to_owned());
                add_block(&body[..body.len() - 1], depth + 1, place, lines);
                return;
            }
            Stmt::Produce { stage, name, body } => {
                add(format!("compute {name}:"));
                add_block(
                    body,
                    depth + 1,
                    Place {
                        stage: Some(*stage),
                        ..place
                    },
                    lines,
                );
            }
            Stmt::For(each) => {
                let kind = match each.kind {
                    LoopKind::Serial => "for".to_owned(),
                    LoopKind::GpuBlock(_) => "blocks".to_owned(),
                    LoopKind::GpuThread(_) => "threads".to_owned(),
                    LoopKind::GpuLane => "lanes".to_owned(),
                    kind => format!("{kind:?}").to_lowercase(),
                };
                let count = each
                    .extent
                    .as_int()
                    .map_or(String::new(), |count| format!(" in 0..{count}"));
                add(format!("{kind} {}{count}:", each.var.name()));
                let header = lines.len();
                add_block(&each.body, depth + 1, place, lines);
                if lines.len() == header {
                    lines.pop();
                }
            }
            Stmt::Realize(storage) => {
                let room = sizes(storage.order.iter().map(|&dim| storage.dims[dim].room));
                let folded = if storage.dims.iter().any(|dim| dim.folded) {
                    ", folded"
                } else {
                    ""
                };
                let memory = if storage.hoisted.is_some() {
                    String::new()
                } else if storage.memory == Memory::GpuShared {
                    // Whether registers will do is decided later.
                    " across threads".to_owned()
                } else {
                    format!(" in {:?}", storage.memory)
                };
                add(format!("store {} [{room}]{memory}{folded}", storage.name));
                add_block(&storage.body, depth, place, lines);
            }
            Stmt::Allocate(memory) => {
                let mut is_storage = false;
                for_each_stmt(&memory.body, &mut |stmt| {
                    is_storage |= matches!(stmt, Stmt::Realize(inner) if inner.hoisted.iter().flatten().any(|&buffer| buffer == memory.buffer));
                });
                if is_storage {
                    add(format!(
                        "allocate {} [{}] in {:?}",
                        memory.buffer.name(),
                        sizes(memory.extents.iter().copied()),
                        memory.memory
                    ));
                }
                let items = match memory.body.last() {
                    Some(Stmt::Deliver(delivery)) => Some(delivery.items),
                    _ => place.items,
                };
                add_block(&memory.body, depth, Place { items, ..place }, lines);
            }
            Stmt::If {
                condition,
                then,
                otherwise,
            } => {
                let is_edge = condition
                    .contains(&mut |node| matches!(node.kind(), Kind::Unary(UnOp::Likely, _)));
                if is_edge || otherwise.is_empty() {
                    add_block(then, depth, place, lines);
                    continue;
                }
                add("either:".to_owned());
                add_block(then, depth + 1, place, lines);
                lines.push(format!("{}or:\n", "  ".repeat(depth)));
                add_block(otherwise, depth + 1, place, lines);
            }
            _ => {}
        }
    }
}
