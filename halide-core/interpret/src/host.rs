//! The host's thread: the statements that allocate, refuse, remember and launch.

use super::code::{Code, Instruction, Part};
use super::frames::Touch;
use super::grid::{Decoded, Global, Grid, SHARED_MEMORY, Shape};
use super::item::{Item, Site, Turn, World};
use super::lanes::{Flaw, Lane};
use super::memory::{self, Found, Side, Storage};
use super::mirror::{Mirror, misplaced};
use super::peek::{Scene, View};
use super::races::{Origin, Rival, Who};
use super::report::{Monitor, Place, race_message};
use super::{
    Access, AccessKind, Debugger, FaultKind, Interpreter, Space, Stop, Value, launch, malformed,
};
use halide_ir::{
    Allocation, ErrorCode, Function, Launch, Map, Memory, Realization, Scalar, Stmt, StoreMode, Var,
};
use std::collections::hash_map::Entry;

pub(super) struct Host<'a, 'o> {
    pub settings: &'a mut Interpreter,
    pub monitor: Monitor<'o>,
    /// A stack, with the arguments and the constants at its foot.
    pub memory: Vec<Storage<'a>>,
    /// The new contents of each list, after its place among the arguments.
    pub delivered: Vec<(usize, Vec<Value>)>,
    function: &'a Function,
    code: &'a Code<'a>,
    kernels: Map<usize, Decoded<'a>>,
    /// The place in `memory` that each slot stands for at present.
    bindings: Vec<Option<usize>>,
    budget: u64,
    /// For each `Memoize` whose body is running, its key and its results.
    misses: Vec<(Vec<u8>, Results)>,
    /// The faults of the present step after which the run can go on.
    findings: Vec<Finding>,
}

/// A fault that is yet to be reported.
struct Finding {
    stop: Stop,
    /// The access that made it, if one did.
    touch: Option<Touch>,
    /// For a race, the earlier access.
    rival: Option<Rival>,
}

/// A launch's first operands are three extents of the grid, three of a block, and the shared bytes.
const LAUNCH_SIZES: usize = 7;

/// The state of an `Allocate` that has memory of its own.
const NO_ALIAS: i64 = -1;

/// The slots and lengths of a memoised stage's buffers.
type Results = Vec<(usize, i64)>;

/// What the check for races knows a place in [`Host::memory`] by.
fn number(place: usize) -> usize {
    SHARED_MEMORY + 1 + place
}

impl<'a, 'o> Host<'a, 'o> {
    pub fn new(
        settings: &'a mut Interpreter,
        monitor: Monitor<'o>,
        (function, code): (&'a Function, &'a Code<'a>),
        memory: Vec<Storage<'a>>,
    ) -> Self {
        let bound = |slot| (slot < memory.len()).then_some(slot);
        Host {
            budget: settings.budget,
            settings,
            monitor,
            function,
            code,
            kernels: Map::default(),
            bindings: (0..code.slots.len()).map(bound).collect(),
            memory,
            delivered: Vec::new(),
            misses: Vec::new(),
            findings: Vec::new(),
        }
    }

    /// Runs to the end, or until a fault or a refusal stops it.
    pub fn run(&mut self, mut item: Item) -> Result<(), Stop> {
        let code = self.code;
        while let Some(instruction) = code.instructions.get(item.position) {
            let position = item.position;
            if instruction.part == Part::Begin {
                self.monitor.observer.statement(instruction.stmt);
                if self.monitor.debugger.is_some() {
                    self.debug(&item, |debugger, scene| {
                        debugger.before((scene, None), 0, (position, instruction.stmt));
                    });
                }
            }
            let result = match item.step(code, self) {
                Ok(true) if self.findings.is_empty() => continue,
                Ok(false) => self.perform(&mut item, instruction),
                result => result.map(drop),
            };
            if let Err(fault @ Stop::Fault { .. }) = &result {
                self.findings.push(Finding {
                    stop: fault.clone(),
                    touch: item.failed_at.take(),
                    rival: None,
                });
            }
            for Finding { stop, touch, rival } in std::mem::take(&mut self.findings) {
                self.report(stop, (&item, position), touch, rival);
            }
            if result.is_err() || self.monitor.has_had_enough() {
                return self.monitor.verdict().and(result);
            }
        }
        self.monitor.verdict()
    }

    fn report(
        &mut self,
        stop: Stop,
        (item, position): (&Item, usize),
        touch: Option<Touch>,
        rival: Option<Rival>,
    ) {
        let other = rival.map(|rival| rival.origin);
        if self.monitor.is_repeat(&stop, origin(position), other) {
            return;
        }
        let (place, chain) =
            (self.stopped(item).view(0, position)).place(stop.kind(), touch.as_ref());
        let mut places = vec![place];
        if let Some(Who::Task(index)) = rival.map(|rival| rival.who) {
            places.push(Place::of_task(index));
        }
        let report = self.monitor.report(stop, places);
        self.debug(item, |debugger, scene| {
            debugger.at_fault((scene, None), (0, position), chain, &report);
        });
    }

    fn debug(&mut self, item: &Item, act: impl FnOnce(&mut Debugger, &dyn Scene)) {
        if let Some(debugger) = self.monitor.debugger.take() {
            act(debugger, &self.stopped(item));
            self.monitor.debugger = Some(debugger);
        }
    }

    fn stopped<'s>(&'s self, item: &'s Item) -> Stopped<'s> {
        Stopped {
            program: (self.function, self.code),
            item,
            memory: &self.memory,
            bindings: &self.bindings,
        }
    }

    /// Runs what [`Item::step`] leaves to the host.
    fn perform(&mut self, item: &mut Item, instruction: &Instruction<'a>) -> Result<(), Stop> {
        let (operands, slots) = (&instruction.operands[..], &instruction.slots[..]);
        let mut next = item.position + 1;
        match instruction.stmt {
            _ if instruction.part == Part::End => self.end(item, instruction.target)?,
            Stmt::ThreadCount(_) => item.set(instruction.bound.first, self.settings.threads),
            Stmt::Allocate(allocation) => self.allocate(item, instruction, allocation)?,
            Stmt::Realize(realization) => self.realize(item, instruction, realization)?,
            Stmt::Free(buffer) => {
                let place = self.bound(slots[0])?;
                self.bindings[slots[0]] = None;
                // An alias has no memory of its own.
                if std::ptr::eq(self.memory[place].name, buffer.name()) {
                    self.release(place);
                }
            }
            Stmt::Check { code, message, .. } => {
                if !item.used(operands[0], 0, "a condition")?.is_true() {
                    let shown = operands[1..].iter();
                    let shown = shown.map(|part| item.registers[part.first].value);
                    return Err(Stop::refused(*code, message, shown.collect()));
                }
            }
            Stmt::Prefetch { buffer, .. } => {
                let index = item.index(operands[0].first);
                self.monitor.observer.prefetch(buffer.name(), index);
            }
            Stmt::StreamFence | Stmt::Offer(_) => {}
            Stmt::Copy(_) => self.copy(item, instruction)?,
            // Until kernels are cut, each loop over threads ends before the next statement begins.
            Stmt::Barrier if self.function.kernels.is_empty() => {}
            Stmt::Launch(launch) => self.launch(item, instruction, launch)?,
            Stmt::UseOnHost { writes, .. } => {
                let place = self.bound(slots[0])?;
                let (name, mirror) = mirror_of(&mut self.memory[place])?;
                mirror.give_to_host(name, *writes)?;
            }
            Stmt::Call(call) => return Err(Stop::outside(&call.symbol)),
            Stmt::Deliver(delivery) => self.deliver(item, instruction, delivery.argument)?,
            Stmt::Memoize { keys, .. } => {
                if self.recall(item, instruction, keys.len())? {
                    next = instruction.target;
                }
            }
            Stmt::Produce { name, .. } => self.monitor.observer.enter_stage(name),
            _ => return Err(malformed("only a kernel can run this statement")),
        }
        item.position = next;
        Ok(())
    }

    /// Finishes the statement that begins at `start`.
    fn end(&mut self, item: &Item, start: usize) -> Result<(), Stop> {
        let begin = &self.code.instructions[start];
        match (begin.stmt, &begin.slots[..]) {
            (Stmt::Produce { name, .. }, _) => self.monitor.observer.leave_stage(name),
            (Stmt::Allocate(_), &[own, other]) if item.index(begin.state) >= 0 => {
                let place = item.index(begin.state) as usize;
                (self.bindings[own], self.bindings[other]) = (None, Some(place));
            }
            (Stmt::Allocate(_), slots) => self.pop(&slots[..1]),
            (Stmt::Realize(realization), slots) => self.pop(&slots[..realization.components.len()]),
            _ => self.remember(start)?,
        }
        Ok(())
    }

    fn bound(&self, slot: usize) -> Result<usize, Stop> {
        let message = "memory is used where it is not allocated, is freed, or has an alias";
        self.bindings[slot].ok_or_else(|| Stop::fault(FaultKind::Dangling, message))
    }

    /// Checks that the host may use a cell, and returns its storage and its place there.
    fn find(
        &mut self,
        slot: usize,
        (point, is_point): (&[i64], bool),
        kind: AccessKind,
    ) -> Result<(usize, Found), Stop> {
        let place = self.bound(slot)?;
        let storage = &mut self.memory[place];
        if let Some(mirror) = &mut storage.mirror {
            mirror.use_on_host(storage.name, kind != AccessKind::Load, &self.monitor.races)?;
        }
        Ok((place, storage.find(point, is_point)?))
    }

    fn touch(&mut self, place: usize, cell: usize, kind: AccessKind, at: usize) -> Option<Rival> {
        let Monitor {
            races,
            checks_races,
            ..
        } = &mut self.monitor;
        let may_race = *checks_races && self.memory[place].role != memory::Role::ReadOnly;
        may_race.then(|| races.touch(number(place), cell, kind, origin(at)))?
    }

    fn announce(
        &mut self,
        site: &Site,
        place: usize,
        kind: AccessKind,
        lane: Lane,
        rival: Option<Rival>,
    ) {
        if rival.is_none() && !self.monitor.observer.is_detailed() {
            return;
        }
        let Storage { name, scalar, .. } = self.memory[place];
        let stage = self.code.instructions[site.position].stage;
        let access = Access {
            kind,
            name,
            place: site.point,
            scalar,
            value: lane.defined(),
            stage: stage.map(|(_, name)| name),
            space: Space::Host,
            address: 0,
            item: None,
            site: (site.position, site.operation),
            lane: site.lane,
        };
        let touch = || Some(site.touch(self.code, kind != AccessKind::Load));
        if let Some(rival) = rival {
            let race = Stop::fault(FaultKind::Race, race_message(&access, &rival));
            self.findings.push(Finding {
                stop: race,
                touch: touch(),
                rival: Some(rival),
            });
        }
        let objection = self.monitor.show(&access);
        self.findings.extend(objection.map(|stop| Finding {
            stop,
            touch: touch(),
            rival: None,
        }));
    }

    /// Puts unwritten memory on the stack, and binds a slot to it.
    fn push(
        &mut self,
        slot: usize,
        name: &'a str,
        scalar: Scalar,
        extents: &[i64],
    ) -> Result<&mut Storage<'a>, Stop> {
        let Some(elements) = memory::elements(name, scalar, extents)? else {
            return Err(Stop::Refused {
                code: ErrorCode::OutOfMemory,
                message: format!("{name} is too large"),
            });
        };
        let held: usize = self.memory.iter().map(|storage| storage.cells.len()).sum();
        self.settings
            .afford(held.saturating_add(elements.try_into().unwrap_or(usize::MAX)))?;
        let (elements, place) = (elements as usize, self.memory.len());
        self.spend(elements)?;
        self.monitor.observer.allocate(name, scalar, elements);
        self.monitor.races.forget(number(place));
        self.bindings[slot] = Some(place);
        self.memory.push(Storage::unwritten(name, scalar, elements));
        Ok(&mut self.memory[place])
    }

    fn release(&mut self, place: usize) {
        let storage = &mut self.memory[place];
        let elements = std::mem::take(&mut storage.cells).len();
        if elements > 0 {
            let observer = &mut self.monitor.observer;
            observer.release(storage.name, storage.scalar, elements);
        }
    }

    fn pop(&mut self, slots: &[usize]) {
        for &slot in slots {
            self.bindings[slot] = None;
            self.release(self.memory.len() - 1);
            self.memory.pop();
        }
    }

    /// The instruction's state becomes the place that an alias stands for, or else [`NO_ALIAS`].
    fn allocate(&mut self, item: &mut Item, at: &Instruction, of: &Allocation) -> Result<(), Stop> {
        let (extents, alias) = at.operands.split_at(of.extents.len());
        if let (&[condition], &[own, other]) = (alias, &at.slots[..])
            && item.used(condition, 0, "a condition")?.is_true()
        {
            let place = self.bound(other)?;
            (self.bindings[own], self.bindings[other]) = (Some(place), None);
            item.set(at.state, place as i64);
            return Ok(());
        }
        item.set(at.state, NO_ALIAS);
        let (buffer, extents) = (of.buffer, item.indices(extents, "a size")?);
        let storage = self.push(at.slots[0], buffer.name(), buffer.element(), &extents)?;
        if matches!(of.memory, Memory::Device | Memory::Mirrored) {
            storage.mirror = Some(Mirror::new(of.memory == Memory::Device));
        }
        Ok(())
    }

    fn realize(&mut self, item: &Item, at: &Instruction, of: &'a Realization) -> Result<(), Stop> {
        let name = &of.name;
        let side = |side: &[i64]| Side {
            min: side[0],
            extent: side[1],
            room: side[2],
        };
        let sizes = item.indices(&at.operands, "a size")?;
        let sides: Vec<Side> = sizes.chunks(3).map(side).collect();
        for (&Side { extent, room, .. }, dim) in sides.iter().zip(&of.dims) {
            if room < if dim.folded { 1 } else { extent } {
                let message = format!("{name} has room for {room} of {extent} points");
                return Err(Stop::fault(FaultKind::OutOfBounds, message));
            }
        }
        let rooms: Vec<i64> = sides.iter().map(|side| side.room).collect();
        let (own, hoisted) = at.slots.split_at(of.components.len());
        for (component, (&slot, &scalar)) in own.iter().zip(&of.components).enumerate() {
            let storage = self.push(slot, name, scalar, &rooms)?;
            let needed = storage.cells.len();
            (storage.sides, storage.points) = (sides.clone(), vec![0; needed]);
            if let Some(&provider) = hoisted.get(component)
                && self.memory[self.bound(provider)?].cells.len() < needed
            {
                let message = format!("the hoisted storage of {name} holds less than {needed}");
                return Err(Stop::fault(FaultKind::OutOfBounds, message));
            }
        }
        Ok(())
    }

    /// Fills the results of a `Memoize` from the cache, if it has them.
    fn recall(&mut self, item: &Item, at: &Instruction, keys: usize) -> Result<bool, Stop> {
        let counts = item.indices(&at.operands, "a size")?;
        let mut parts: Vec<_> = at.slots.iter().copied().zip(counts).collect();
        let (results, mut key) = (parts.split_off(keys), Vec::new());
        self.for_each_cell(&parts, AccessKind::Load, item.position, |lane, scalar| {
            let bytes = lane.used_as("a key")?.bits().to_le_bytes();
            key.extend(&bytes[..scalar.bytes() as usize]);
            Ok(())
        })?;
        let known = self.settings.cache.get(&key).cloned();
        self.monitor.observer.recall(known.is_some());
        let Some(mut known) = known.map(Vec::into_iter) else {
            self.misses.push((key, results));
            return Ok(false);
        };
        let resized = || malformed("one key has results of two sizes");
        self.for_each_cell(&results, AccessKind::Store, item.position, |lane, _| {
            *lane = known.next().ok_or_else(resized)?;
            Ok(())
        })?;
        known.next().map_or(Ok(true), |_| Err(resized()))
    }

    fn remember(&mut self, position: usize) -> Result<(), Stop> {
        let ((key, parts), mut results) = (self.misses.pop().unwrap_or_default(), Vec::new());
        self.for_each_cell(&parts, AccessKind::Load, position, |lane, _| {
            results.push(*lane);
            Ok(())
        })?;
        self.settings.cache.insert(key, results);
        Ok(())
    }

    fn deliver(&mut self, item: &Item, at: &Instruction, argument: usize) -> Result<(), Stop> {
        let items = [(at.slots[0], item.indices(&at.operands, "a length")?[0])];
        let mut scalars = Vec::new();
        self.for_each_cell(&items, AccessKind::Load, item.position, |lane, _| {
            scalars.push(lane.used_as("an item of a list")?);
            Ok(())
        })?;
        self.delivered.push((argument, scalars));
        Ok(())
    }

    /// Nothing runs beside a copy, so it has no races.
    fn copy(&mut self, item: &Item, at: &Instruction) -> Result<(), Stop> {
        let numbers = item.indices(&at.operands, "a box")?;
        let (sides, _) = numbers[2..].as_chunks::<3>();
        let scalars = sides.iter().map(|[extent, ..]| (*extent).max(0));
        let scalars = scalars.fold(1, i64::saturating_mul);
        self.spend(scalars.try_into().unwrap_or(usize::MAX))?;
        for mut rest in 0..scalars {
            let (mut to, mut from) = (numbers[0], numbers[1]);
            for [extent, to_stride, from_stride] in sides {
                to += rest % extent * to_stride;
                from += rest % extent * from_stride;
                rest /= extent;
            }
            let (place, found) = self.find(at.slots[1], (&[from], false), AccessKind::Load)?;
            let lane = self.memory[place].cells[found.cell];
            let (place, found) = self.find(at.slots[0], (&[to], false), AccessKind::Store)?;
            let storage = &mut self.memory[place];
            storage.set(found, storage.admit_at(&[to], lane)?);
        }
        Ok(())
    }

    /// Visits the first so many cells of each slot.
    fn for_each_cell(
        &mut self,
        parts: &[(usize, i64)],
        kind: AccessKind,
        position: usize,
        mut visit: impl FnMut(&mut Lane, Scalar) -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        for &(slot, count) in parts {
            for index in 0..count {
                let (place, Found { cell, .. }) = self.find(slot, (&[index], false), kind)?;
                let rival = self.touch(place, cell, kind, position);
                let storage = &mut self.memory[place];
                if rival.is_some() {
                    let message = format!("the cache shares {} with another task", storage.name);
                    return Err(Stop::fault(FaultKind::Race, message));
                }
                visit(&mut storage.cells[cell], storage.scalar)?;
            }
        }
        Ok(())
    }

    fn launch(&mut self, item: &Item, at: &Instruction, launch: &Launch) -> Result<(), Stop> {
        let (sizes, values) = at.operands.split_at(LAUNCH_SIZES);
        let blocks = item.indices(&sizes[..3], "the size of a grid")?;
        if blocks.iter().any(|&extent| extent < 1) {
            return Ok(());
        }
        let sizes = item.indices(&sizes[3..], "the size of a block")?;
        let shape = Shape {
            blocks: [blocks[0], blocks[1], blocks[2]],
            threads: [sizes[0], sizes[1], sizes[2]],
            shared_bytes: sizes[3],
        };
        let mut places = Vec::new();
        for (&slot, captured) in at.slots.iter().zip(&launch.buffers) {
            let place = self.bound(slot)?;
            let (name, mirror) = mirror_of(&mut self.memory[place])?;
            mirror.use_on_device(name, captured.written, &self.monitor.races)?;
            places.push(place);
        }
        let globals = places.iter().zip(&launch.buffers);
        let globals = globals.map(|(&place, captured)| Global {
            storage: &self.memory[place],
            number: number(place),
            read: captured.read,
            written: captured.written,
        });
        let decoded = match self.kernels.entry(launch.kernel) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(entry) => entry.insert(Decoded::new(self.function, launch.kernel)?),
        };
        let values: Vec<_> = values.iter().map(|at| item.registers[at.first]).collect();
        let stopped = Stopped {
            program: (self.function, self.code),
            item,
            memory: &[],
            bindings: &[],
        };
        let host = || stopped.values();
        let grid = Grid::new(decoded, shape, &values, &globals.collect::<Vec<_>>(), &host)?;
        let (reported, workers) = (self.monitor.reports.len(), self.settings.workers);
        for write in launch::run(grid, &mut self.monitor, workers, &mut self.budget)? {
            write.apply(&mut self.memory[places[write.slot]]);
        }
        // What a faulty kernel leaves would only cause more faults.
        self.monitor.keeps_going &= self.monitor.reports.len() == reported;
        Ok(())
    }
}

/// The host's thread, as a report or the debugger sees it.
struct Stopped<'a> {
    program: (&'a Function, &'a Code<'a>),
    item: &'a Item,
    memory: &'a [Storage<'a>],
    bindings: &'a [Option<usize>],
}

impl Stopped<'_> {
    fn values(&self) -> Map<Var, Value> {
        let (view, registers) = (self.view(0, self.item.position), &self.item.registers);
        let value = |&var: &Var| Some((var, registers[view.code.lane_of(var)].defined()?));
        view.live.iter().filter_map(value).collect()
    }
}

impl Scene for Stopped<'_> {
    fn view(&self, _: usize, position: usize) -> View<'_> {
        View::new((self, 0), self.program, self.item, position)
    }

    fn storage(&self, _: usize, slot: usize) -> Option<&Storage<'_>> {
        self.memory.get((*self.bindings.get(slot)?)?)
    }
}

fn origin(position: usize) -> Origin {
    let position = position as u32;
    Origin { code: 0, position }
}

fn mirror_of<'a, 's>(storage: &'s mut Storage<'a>) -> Result<(&'a str, &'s mut Mirror), Stop> {
    match &mut storage.mirror {
        Some(mirror) => Ok((storage.name, mirror)),
        None => Err(misplaced(storage.name, "has no mirror on the device")),
    }
}

impl World for Host<'_, '_> {
    fn spend(&mut self, lanes: usize) -> Result<(), Stop> {
        super::spend(&mut self.budget, lanes)
    }

    fn load(&mut self, site: &Site) -> Result<Lane, Stop> {
        let kind = AccessKind::Load;
        let (place, found) = self.find(site.slot, (site.point, site.is_point), kind)?;
        let (mut lane, mut rival) = (self.memory[place].get(found, site.expr), None);
        if site.expr.lanes() == 1 {
            rival = self.touch(place, found.cell, kind, site.position);
        } else if (self.monitor.races.rival(number(place), found.cell, kind)).is_some() {
            // A vector may load lanes only to discard them, so a race counts once a lane is used.
            lane = Flaw::Raced(site.expr).into();
        }
        self.announce(site, place, kind, lane, rival);
        Ok(lane)
    }

    fn store(&mut self, site: &Site, lane: Lane, mode: StoreMode) -> Result<(), Stop> {
        let kind = AccessKind::of(mode);
        let (place, found) = self.find(site.slot, (site.point, site.is_point), kind)?;
        let storage = &mut self.memory[place];
        let lane = storage.admit(site, storage.get(found, site.expr), lane, mode)?;
        storage.set(found, lane);
        let rival = self.touch(place, found.cell, kind, site.position);
        self.announce(site, place, kind, lane, rival);
        Ok(())
    }

    fn turn(&mut self, position: usize, turn: Turn) {
        let (begin, races) = (&self.code.instructions[position], &mut self.monitor.races);
        match (turn, begin.as_loop()) {
            (Turn::Iteration { index, is_first }, Some(nest)) => {
                let is_task = begin.has_tasks();
                if is_task && is_first {
                    races.enter_loop(index, None);
                }
                if is_task {
                    races.begin_task();
                }
                self.monitor.observer.iteration(nest, index, is_task);
            }
            (Turn::Exit, _) if begin.has_tasks() => races.leave_loop(),
            _ => {}
        }
    }
}
