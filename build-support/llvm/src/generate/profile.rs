//! Tells the profiler which stage each thread is in, and what memory the stages hold.
//!
//! Each function has a text with a line for itself and one for each stage: a name, a tab, and the
//! bytes that it has on the stack. A thread says where it is by storing the address of a line in a
//! slot that the profiler samples. A `line` here is the offset of one in that text.

use super::Generator;
use crate::text::{Tag, Ty, Unit, Value};
use halide_ir::abi::{Event, Service};
use halide_ir::{Allocation, Buffer, Function, Map, Source, StageId, Stmt, for_each_stmt};

/// A function's text for the profiler, and where each line of it starts.
pub struct Places {
    text: Value,
    length: usize,
    stages: Map<StageId, u32>,
    buffers: Map<Buffer, u32>,
    tag: Tag,
}

/// A thread's slot, and the line that the code being written is at.
#[derive(Clone, Copy)]
pub struct Position {
    slot: Value,
    /// What the slot held on entry.
    outer: Value,
    pub line: u32,
}

impl Places {
    pub fn of(function: &Function, label: &str, unit: &Unit) -> Places {
        let mut produced: Vec<(StageId, String)> = Vec::new();
        let mut allocations = Vec::new();
        for_each_stmt(&function.body, &mut |stmt| match stmt {
            Stmt::Produce { stage, name, .. } if produced.iter().all(|(own, _)| own != stage) => {
                produced.push((*stage, name.clone()))
            }
            Stmt::Allocate(allocation) => {
                allocations.push((allocation.buffer, stack_bytes(allocation)))
            }
            _ => {}
        });
        let owner = |buffer| match function.origins.layouts.get(&buffer)?.source {
            Source::Stage(stage) => Some(stage),
            _ => None,
        };
        let mut text = format!("{label}\t0");
        let mut stages = Map::default();
        for (stage, name) in produced {
            // The copies of a loop's body each have the same buffer.
            let own: Map<_, _> = allocations
                .iter()
                .copied()
                .filter(|&(buffer, _)| owner(buffer) == Some(stage))
                .collect();
            let bytes: i64 = own.values().sum();
            stages.insert(stage, text.len() as u32 + 1);
            let earlier = function.origins.stages.iter().take(stage.0);
            text += &match earlier.filter(|other| other.name == name).count() {
                0 => format!("\n{name}\t{bytes}"),
                place => format!("\n{name}#{place}\t{bytes}"),
            };
        }
        let buffers = allocations
            .iter()
            .filter_map(|&(buffer, _)| Some((buffer, *stages.get(&owner(buffer)?)?)));
        Places {
            // Not constant, since the linker must not merge it with another function's.
            text: unit.variable(&Unit::bytes(text.as_bytes())),
            length: text.len(),
            buffers: buffers.collect(),
            stages,
            tag: unit.tag(),
        }
    }
}

fn stack_bytes(allocation: &Allocation) -> i64 {
    let elements = allocation
        .extents
        .iter()
        .map(|extent| extent.as_i64().unwrap_or(0));
    match allocation.memory.is_dynamic() {
        true => 0,
        false => elements.product::<i64>() * i64::from(allocation.buffer.element().bytes()),
    }
}

impl Generator<'_> {
    fn tell(&self, event: Event, line: u32, bytes: Value) -> Option<Value> {
        let place = self.b.offset_bytes(self.shared.places?.text, line);
        let arguments = [self.runtime, Value::i32(event as i32), place, bytes];
        Some(
            self.b
                .call(Ty::POINTER, self.service(Service::Profile), &arguments),
        )
    }

    /// Starts a function or a task, at a line.
    pub(super) fn enter_profile(&mut self, event: Event, line: u32) {
        let (b, length) = (self.b, self.shared.places.map_or(0, |places| places.length));
        self.position = self
            .tell(event, 0, b.unit.size.constant(length as i128))
            .map(|slot| Position {
                slot,
                outer: b.load(Ty::POINTER, slot, Tag::NONE),
                line,
            });
        self.resume();
    }

    pub(super) fn leave_profile(&self, is_task: bool) {
        if let Some(position) = self.position {
            self.publish(position.outer);
            if !is_task {
                self.tell(Event::End, 0, self.b.unit.size.zero());
            }
        }
    }

    fn publish(&self, place: Value) {
        if let (Some(position), Some(places)) = (self.position, self.shared.places) {
            self.b.store_visibly(place, position.slot, places.tag);
        }
    }

    /// A thread that waits for tasks is in no stage.
    pub(super) fn pause(&self) {
        self.publish(Ty::POINTER.zero());
    }

    pub(super) fn resume(&self) {
        if let (Some(position), Some(places)) = (self.position, self.shared.places) {
            self.publish(self.b.offset_bytes(places.text, position.line));
        }
    }

    pub(super) fn profiled(&mut self, stage: StageId, work: impl FnOnce(&mut Self)) {
        let outer = self.position;
        if let (Some(position), Some(places)) = (&mut self.position, self.shared.places) {
            position.line = places.stages[&stage];
        }
        self.resume();
        work(self);
        self.position = outer;
        self.resume();
    }

    pub(super) fn count_memory(&self, event: Event, buffer: Buffer, bytes: Value) {
        let line = self
            .shared
            .places
            .and_then(|places| places.buffers.get(&buffer));
        self.tell(event, line.copied().unwrap_or(0), bytes);
    }
}
