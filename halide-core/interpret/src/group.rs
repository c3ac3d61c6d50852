//! A work group: the threads of one block, their memory, and the barriers at which they meet.
//!
//! A group sees global memory as it was when the launch began, with its own writes on top. So what
//! it does depends on no other group, and it can run on any thread, or again.

use super::code::{Instruction, Part};
use super::grid::{Binding, Grid};
use super::item::{Item, Site, Turn, World};
use super::lanes::{Flaw, Lane};
use super::memory::{self, Storage};
use super::peek::{Scene, View};
use super::{AccessKind, FaultKind, Stop, Value, malformed};
use halide_ir::{BinOp, Exchange, Expr, Map, Memory, Stmt, StoreMode};

pub(super) struct Group<'a> {
    pub grid: &'a Grid<'a>,
    pub block: u64,
    pub items: Vec<Item>,
    pub states: Vec<State>,
    pub memory: Memories<'a>,
    pub budget: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Ready,
    /// At a barrier or an exchange.
    Waiting,
    Finished,
    /// It broke a rule, and the group goes no further than its next barrier.
    Faulted,
}

pub(super) struct Memories<'a> {
    shared: Vec<Storage<'a>>,
    /// For each thread, by slot.
    private: Vec<Vec<Option<Storage<'a>>>>,
    /// What the group has left in global memory, by slot and cell.
    written: Map<(usize, usize), Written>,
    atomics: Vec<Write>,
}

#[derive(Clone, Copy)]
struct Written {
    lane: Lane,
    /// Whether a store that is not atomic has touched the cell. `lane` then replaces its value.
    /// Otherwise the group's atomics are applied to whatever other groups have left there.
    is_stored: bool,
}

/// A change to global memory.
pub(super) struct Write {
    pub slot: usize,
    pub cell: usize,
    pub lane: Lane,
    /// For an atomic one, its operator and the stored expression.
    pub combines: Option<(BinOp, Expr)>,
}

/// What happened in a thread, at an instruction.
pub(super) struct Event {
    pub thread: u32,
    pub position: u32,
    pub what: Happening,
}

pub(super) enum Happening {
    Step,
    Branch(bool),
    Access {
        kind: AccessKind,
        slot: u32,
        operation: u32,
        lane: u32,
        index: i64,
        value: Option<Value>,
    },
    /// All threads pass a barrier.
    Barrier,
    Exchange,
    /// For divergence, another thread that is elsewhere.
    Fault(Box<Stop>, Option<u32>),
}

pub(super) type Sink<'s> = &'s mut dyn FnMut(Event);

/// The most scalars in one of a thread's own buffers.
const MOST_PRIVATE_CELLS: i64 = 1 << 19;

impl<'a> Group<'a> {
    pub fn new(grid: &'a Grid<'a>, budget: u64) -> Self {
        let (code, threads) = (grid.code, grid.thread_count());
        let mut items = vec![Item::new(grid.registers.clone()); threads];
        let lanes = grid.kernel.thread.map(|var| code.lane_of(var));
        for (thread, item) in items.iter_mut().enumerate() {
            for (lane, id) in lanes.into_iter().zip(grid.work_item(0, thread).thread) {
                item.set(lane, id);
            }
        }
        let shared = grid.shared.iter();
        let memory = Memories {
            shared: shared.map(|part| part.storage.clone()).collect(),
            private: vec![vec![None; code.slots.len()]; threads],
            written: Map::default(),
            atomics: Vec::new(),
        };
        Group {
            grid,
            block: 0,
            items,
            states: Vec::new(),
            memory,
            budget,
        }
    }

    /// Becomes this block, about to begin.
    pub fn start(&mut self, block: u64) {
        let grid = self.grid;
        for (var, id) in grid.kernel.block.iter().zip(grid.work_item(block, 0).block) {
            let lane = grid.code.lane_of(*var);
            self.items.iter_mut().for_each(|item| item.set(lane, id));
        }
        self.items.iter_mut().for_each(|item| item.position = 0);
        let first = match grid.code.instructions.is_empty() {
            true => State::Finished,
            false => State::Ready,
        };
        (self.block, self.states) = (block, vec![first; self.items.len()]);
        for storage in &mut self.memory.shared {
            storage.cells.fill(Flaw::Unwritten(None).into());
        }
        self.memory.written.clear();
        self.memory.atomics.clear();
    }

    /// The thread to run next, which is `last` if that is ready. If none is, they pass their barrier.
    pub fn next(&mut self, last: usize, sink: Sink) -> Option<usize> {
        let is_ready = |&thread: &usize| self.states[thread] == State::Ready;
        if is_ready(&last) {
            return Some(last);
        }
        let ready = (last..self.states.len()).chain(0..last).find(is_ready);
        ready.or_else(|| self.release(sink).then(|| self.next(0, sink))?)
    }

    /// Runs one instruction of a ready thread. It fails only if the budget is spent.
    pub fn step(&mut self, thread: usize, sink: Sink) -> Result<(), Stop> {
        let (code, item) = (self.grid.code, &mut self.items[thread]);
        let position = item.position;
        let mut world = Thread {
            grid: self.grid,
            number: thread,
            memory: &mut self.memory,
            budget: &mut self.budget,
            sink,
        };
        if self.grid.is_detailed {
            world.tell(position, Happening::Step);
        }
        let result = match item.step(code, &mut world) {
            Ok(false) => world.perform(item, &code.instructions[position]),
            result => result.map(|_| State::Ready),
        };
        self.states[thread] = match result {
            Ok(_) if item.position == code.instructions.len() => State::Finished,
            Ok(state) => state,
            Err(Stop::OverBudget) => return Err(Stop::OverBudget),
            Err(stop) => {
                world.tell(position, Happening::Fault(stop.into(), None));
                State::Faulted
            }
        };
        Ok(())
    }

    /// What the finished group leaves in global memory.
    pub fn writes(&mut self) -> Vec<Write> {
        let written = &self.memory.written;
        let mut writes = std::mem::take(&mut self.memory.atomics);
        writes.retain(|write| !written[&(write.slot, write.cell)].is_stored);
        let stored = written.iter().filter(|(_, written)| written.is_stored);
        writes.extend(stored.map(|(&(slot, cell), &Written { lane, .. })| Write {
            slot,
            cell,
            lane,
            combines: None,
        }));
        writes
    }

    /// Lets the threads go on, if they all wait at one place in the same iteration of each loop.
    fn release(&mut self, sink: Sink) -> bool {
        let (code, items, states) = (self.grid.code, &self.items, &self.states);
        let waiting = states.iter().position(|&state| state == State::Waiting);
        let (Some(first), false) = (waiting, states.contains(&State::Faulted)) else {
            return false;
        };
        let position = items[first].position;
        let mut tell = |thread: usize, what| sink(Event::new(thread, position, what));
        let loops = code.ancestors(position);
        let loops: Vec<_> = loops.filter(|outer| outer.as_loop().is_some()).collect();
        let is_apart = |item: &Item| {
            let count = |item: &Item, nest: &Instruction| {
                item.index(nest.bound.first) - item.index(nest.state)
            };
            let differs = |nest: &&Instruction| count(item, nest) != count(&items[first], nest);
            item.position != position || loops.iter().any(differs)
        };
        if let Some(other) = items.iter().position(is_apart) {
            let message = match states[other] {
                State::Finished => "a thread waits for another, which has finished",
                _ => "two threads wait for each other at different places or iterations",
            };
            let fault = Stop::fault(FaultKind::Divergence, message);
            tell(first, Happening::Fault(fault.into(), Some(other as u32)));
            return false;
        }
        let instruction = &code.instructions[position];
        if let Stmt::Exchange(exchange) = instruction.stmt {
            for thread in 0..self.items.len() {
                if let Err(fault) = self.exchange(thread, instruction, exchange) {
                    tell(thread, Happening::Fault(fault.into(), None));
                    return false;
                }
            }
            tell(first, Happening::Exchange);
        } else {
            tell(first, Happening::Barrier);
        }
        self.items.iter_mut().for_each(|item| item.position += 1);
        self.states
            .fill(match position + 1 < code.instructions.len() {
                true => State::Ready,
                false => State::Finished,
            });
        true
    }

    fn exchange(&mut self, thread: usize, at: &Instruction, of: &Exchange) -> Result<(), Stop> {
        let (width, row) = (of.width as usize, self.grid.shape.threads[0]);
        if !width.is_power_of_two() || row % width as i64 != 0 {
            let message = format!("rows of {row} threads exchange values in groups of {width}");
            return Err(malformed(message));
        }
        let lane = self.items[thread].used(at.operands[1], 0, "a lane")?;
        let lane = lane.as_index();
        if !(0..width as i64).contains(&lane) {
            let message = format!("lane {lane} is outside 0..{width}");
            return Err(Stop::fault(FaultKind::OutOfBounds, message));
        }
        let source = &self.items[thread - thread % width + lane as usize];
        self.items[thread].registers[at.bound.first] = at.operands[0].get(&source.registers, 0);
        Ok(())
    }
}

impl Scene for Group<'_> {
    fn view(&self, thread: usize, position: usize) -> View<'_> {
        let (grid, item) = (self.grid, &self.items[thread]);
        let mut view = View::new(
            (self, thread),
            (grid.decoded.function, grid.code),
            item,
            position,
        );
        view.work_item = Some(grid.work_item(self.block, thread));
        view.host_stages = &grid.decoded.stages;
        view.host_values = (grid.host)();
        view.is_narrow = grid.kernel.narrow;
        view
    }

    fn storage(&self, thread: usize, slot: usize) -> Option<&Storage<'_>> {
        self.memory.storage(self.grid, thread, slot)
    }

    fn overlay(&self, slot: usize, cell: usize) -> Option<Lane> {
        self.memory.own(slot, cell)
    }
}

impl Event {
    fn new(thread: usize, position: usize, what: Happening) -> Event {
        Event {
            thread: thread as u32,
            position: position as u32,
            what,
        }
    }
}

impl<'a> Memories<'a> {
    /// The memory that a slot stands for in one thread.
    fn storage(&self, grid: &Grid<'a>, thread: usize, slot: usize) -> Option<&Storage<'a>> {
        match grid.bindings[slot] {
            Binding::Global(global) => Some(global.storage),
            Binding::Constant(storage) => Some(storage),
            Binding::Shared(part) => Some(&self.shared[part]),
            Binding::Private => self.private[thread][slot].as_ref(),
        }
    }

    /// What the group has left in a cell of global memory.
    fn own(&self, slot: usize, cell: usize) -> Option<Lane> {
        self.written.get(&(slot, cell)).map(|written| written.lane)
    }

    /// Makes unwritten the parts of other shared buffers that lie over a cell of this one.
    fn clobber(&mut self, grid: &Grid, part: usize, cell: usize) {
        let own = &grid.shared[part];
        let start = own.offset + cell as i64 * own.size();
        for &other in &own.overlaps {
            let (from, size) = (start - grid.shared[other].offset, grid.shared[other].size());
            for cell in from.div_euclid(size)..=(from + own.size() - 1).div_euclid(size) {
                if let Some(lane) = self.shared[other].cells.get_mut(cell as usize) {
                    *lane = Flaw::Unwritten(None).into();
                }
            }
        }
    }
}

/// The world of one thread of a group.
struct Thread<'a, 'b> {
    grid: &'a Grid<'a>,
    number: usize,
    memory: &'b mut Memories<'a>,
    budget: &'b mut u64,
    sink: Sink<'b>,
}

impl<'a> Thread<'a, '_> {
    fn tell(&mut self, position: usize, what: Happening) {
        (self.sink)(Event::new(self.number, position, what));
    }

    /// Runs what [`Item::step`] leaves to a kernel.
    fn perform(&mut self, item: &mut Item, instruction: &Instruction) -> Result<State, Stop> {
        match (instruction.stmt, instruction.part) {
            (Stmt::Barrier | Stmt::Exchange(_), _) => return Ok(State::Waiting),
            (Stmt::Produce { .. }, _) => {}
            (Stmt::Allocate(_), Part::End) => {
                let slot = self.grid.code.instructions[instruction.target].slots[0];
                self.memory.private[self.number][slot] = None;
            }
            (Stmt::Allocate(allocation), _)
                if matches!(allocation.memory, Memory::Stack | Memory::Register)
                    && allocation.alias.is_none() =>
            {
                let (name, scalar) = (allocation.buffer.name(), allocation.buffer.element());
                let extents = item.indices(&instruction.operands, "a size")?;
                let elements = memory::elements(name, scalar, &extents)?;
                let Some(elements @ ..=MOST_PRIVATE_CELLS) = elements else {
                    let message = format!("{name} is too large for a thread");
                    return Err(Stop::fault(FaultKind::OverLimit, message));
                };
                self.spend(elements as usize)?;
                self.memory.private[self.number][instruction.slots[0]] =
                    Some(Storage::unwritten(name, scalar, elements as usize));
            }
            _ => return Err(malformed("a kernel cannot run this statement")),
        }
        item.position += 1;
        Ok(State::Ready)
    }

    /// Checks an access, and returns its memory, its cell and what that holds.
    fn find(&self, site: &Site) -> Result<(&Storage<'a>, usize, Lane), Stop> {
        let Some(storage) = self.memory.storage(self.grid, self.number, site.slot) else {
            let message = "a kernel uses memory that it neither takes nor allocates";
            return Err(Stop::fault(FaultKind::Dangling, message));
        };
        let found = storage.find(site.point, site.is_point)?;
        if site.alignment > 1 && site.lane == 0 {
            let address = self.grid.address(site.slot, site.point[0], storage.scalar);
            if address % site.alignment != 0 {
                let (name, point, bytes) = (storage.name, site.point, site.alignment);
                let message = format!("{name}{point:?} is not aligned to {bytes} bytes");
                return Err(Stop::fault(FaultKind::Misaligned, message));
            }
        }
        let own = match self.grid.bindings[site.slot] {
            Binding::Global(global) if global.written => self.memory.own(site.slot, found.cell),
            _ => None,
        };
        let lane = own.unwrap_or_else(|| storage.get(found, site.expr));
        Ok((storage, found.cell, lane))
    }

    fn announce(&mut self, site: &Site, kind: AccessKind, lane: Lane) {
        if self.grid.is_detailed || self.grid.bindings[site.slot].may_race() {
            let access = Happening::Access {
                kind,
                slot: site.slot as u32,
                operation: site.operation as u32,
                lane: site.lane as u32,
                index: site.point[0],
                value: lane.defined(),
            };
            self.tell(site.position, access);
        }
    }
}

impl World for Thread<'_, '_> {
    fn spend(&mut self, lanes: usize) -> Result<(), Stop> {
        super::spend(self.budget, lanes)
    }

    fn load(&mut self, site: &Site) -> Result<Lane, Stop> {
        let (storage, _, lane) = self.find(site)?;
        if matches!(self.grid.bindings[site.slot], Binding::Global(global) if !global.read) {
            let name = storage.name;
            return Err(malformed(format!(
                "the launch does not say that it reads {name}"
            )));
        }
        self.announce(site, AccessKind::Load, lane);
        Ok(lane)
    }

    fn store(&mut self, site: &Site, operand: Lane, mode: StoreMode) -> Result<(), Stop> {
        let (slot, (storage, cell, old)) = (site.slot, self.find(site)?);
        let (name, lane) = (storage.name, storage.admit(site, old, operand, mode)?);
        let memory = &mut *self.memory;
        match self.grid.bindings[slot] {
            Binding::Global(global) if global.written => {
                let fresh = Written {
                    lane,
                    is_stored: false,
                };
                let written = memory.written.entry((slot, cell)).or_insert(fresh);
                written.lane = lane;
                match mode {
                    StoreMode::Atomic(op) => memory.atomics.push(Write {
                        slot,
                        cell,
                        lane: operand,
                        combines: Some((op, site.expr)),
                    }),
                    _ => written.is_stored = true,
                }
            }
            Binding::Global(_) | Binding::Constant(_) => return Err(memory::read_only(name)),
            Binding::Shared(part) => {
                memory.shared[part].cells[cell] = lane;
                memory.clobber(self.grid, part, cell);
            }
            Binding::Private => {
                if let Some(storage) = &mut memory.private[self.number][slot] {
                    storage.cells[cell] = lane;
                }
            }
        }
        self.announce(site, AccessKind::of(mode), lane);
        Ok(())
    }

    fn turn(&mut self, position: usize, turn: Turn) {
        if self.grid.is_detailed {
            let enters = !matches!(turn, Turn::Branch(false) | Turn::Exit);
            self.tell(position, Happening::Branch(enters));
        }
    }
}
