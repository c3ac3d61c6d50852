//! The interpreter of lowered functions.

use super::lanes::{Flaw, Lane};
use super::memory::{Clock, Role, Side, Storage};
use super::program::{Name, Operation, Register, Resolver, Step, malformed};
use super::{Access, AccessKind, Arg, Array, Counters, FaultKind, Observer, Stop, Value};
use crate::ir::{
    Allocation, BlockText, ErrorCode, Expr, Function, Kind, Loop, LoopKind, Map, Parameter,
    Realization, Scalar, Stmt, StoreMode,
};

/// Runs a [`Function`] as it stands after any pass, and stops at the first broken rule.
///
/// It checks bounds, lifetimes, uses of undefined values, races, assumptions and overflow. Both
/// arms of a select are evaluated. Parallel and vectorised loops run in order.
#[derive(Clone, Debug)]
pub struct Interpreter {
    /// What [`Stmt::ThreadCount`] gives.
    pub threads: i64,
    /// False for a program that waives races.
    pub check_races: bool,
    /// The most lanes that a run may compute and allocate.
    pub budget: u64,
    /// What [`Stmt::Memoize`] remembers, from one run to the next.
    cache: Map<Vec<u8>, Vec<Lane>>,
}

impl Default for Interpreter {
    fn default() -> Self {
        Interpreter {
            threads: 3,
            check_races: true,
            budget: u64::MAX,
            cache: Map::default(),
        }
    }
}

/// The most scalars in one allocation.
const MOST_CELLS: i64 = 1 << 25;

impl Interpreter {
    /// Runs a function on one argument for each of its parameters, and fills the outputs.
    pub fn run(&mut self, function: &Function, arguments: &mut [Arg]) -> Result<(), Stop> {
        self.observe(function, arguments, &mut ())
    }

    pub fn count(&mut self, function: &Function, arguments: &mut [Arg]) -> Result<Counters, Stop> {
        let mut counters = Counters::default();
        self.observe(function, arguments, &mut counters)?;
        Ok(counters)
    }

    pub fn observe(
        &mut self,
        function: &Function,
        arguments: &mut [Arg],
        observer: &mut dyn Observer,
    ) -> Result<(), Stop> {
        let mut resolver = Resolver::default();
        let memory = bind(function, arguments, &mut resolver)?;
        let steps = resolver.block(&function.body)?;
        let mut bindings = vec![None; resolver.slots.len()];
        for (place, binding) in bindings[..memory.len()].iter_mut().enumerate() {
            *binding = Some(place);
        }
        let mut machine = Machine {
            registers: resolver.registers,
            budget: self.budget,
            settings: self,
            observer,
            memory,
            bindings,
            clock: Clock::default(),
            point: Vec::new(),
        };
        let mut result = machine.block(&steps);
        let arrays = arguments.iter_mut().filter_map(|argument| match argument {
            Arg::Buffer(array) => Some(array),
            Arg::Scalars(_) => None,
        });
        for (array, storage) in arrays.zip(&machine.memory) {
            if storage.role == Role::Output {
                result = result.and(copy_out(storage, array));
            }
        }
        result
    }
}

/// Gives the parameters their values, and the first slots the memory that is returned.
fn bind(
    function: &Function,
    arguments: &[Arg],
    resolver: &mut Resolver,
) -> Result<Vec<Storage<'static>>, Stop> {
    if function.parameters.len() != arguments.len() {
        return Err(malformed(format!(
            "{} arguments are needed",
            function.parameters.len()
        )));
    }
    let (mut scalars, mut memory) = (Vec::new(), Vec::new());
    for (place, pair) in function.parameters.iter().zip(arguments).enumerate() {
        match pair {
            (Parameter::Scalars(vars), Arg::Scalars(values)) if vars.len() == values.len() => {
                scalars.extend(vars.iter().copied().zip(values.iter().copied()));
            }
            (
                Parameter::Buffer {
                    buffer,
                    dims,
                    written,
                },
                Arg::Buffer(array),
            ) if dims.len() == array.axes.len() && buffer.element() == array.scalar => {
                for (dim, axis) in dims.iter().zip(&array.axes) {
                    let values = [axis.min, axis.extent, axis.stride].map(Value::from);
                    scalars.extend([dim.min, dim.extent, dim.stride].into_iter().zip(values));
                }
                let role = if *written {
                    Role::Output
                } else {
                    Role::ReadOnly
                };
                resolver.slot(Name::Buffer(*buffer));
                memory.push(Storage::of(buffer.name(), array, role));
            }
            _ => return Err(malformed(format!("argument {place} has the wrong type"))),
        }
    }
    for (var, value) in scalars {
        let register = resolver.bind(var)?;
        resolver.registers[register.first] = value.into();
    }
    for constant in &function.constants {
        let (buffer, region) = (constant.buffer, [(0, constant.values.len() as i64)]);
        let value = |at: &[i64]| Value::of(constant.values[at[0] as usize]).unwrap_or_default();
        let array = Array::from_fn(buffer.element(), &region, value);
        resolver.slot(Name::Buffer(buffer));
        memory.push(Storage::of(buffer.name(), &array, Role::ReadOnly));
    }
    Ok(memory)
}

/// Copies an output back, and then objects if any of it was not written.
fn copy_out(storage: &Storage, array: &mut Array) -> Result<(), Stop> {
    let mut missed = None;
    for (place, offset) in array.offsets().into_iter().enumerate() {
        let lane = storage.cells[(offset - storage.first) as usize].lane;
        array.values[place] = lane.value;
        missed = missed.or(lane.flaw.map(|_| place));
    }
    missed.map_or(Ok(()), |place| {
        let message = format!(
            "{}{:?} is left unwritten",
            storage.name,
            array.locate(place).0
        );
        Err(Stop::fault(FaultKind::Unwritten, message))
    })
}

struct Machine<'a, 'b> {
    settings: &'b mut Interpreter,
    observer: &'b mut dyn Observer,
    registers: Vec<Lane>,
    /// A stack, with the arguments and the constants at its foot.
    memory: Vec<Storage<'a>>,
    /// The place in `memory` that each slot stands for at present.
    bindings: Vec<Option<usize>>,
    clock: Clock,
    budget: u64,
    /// The index or the coordinates of the access that is being made.
    point: Vec<i64>,
}

/// Adds to a fault's message a line that says where it happened.
fn within(mut stop: Stop, place: impl FnOnce() -> String) -> Stop {
    if let Stop::Fault { message, .. } = &mut stop {
        *message = format!("{message}\n  {}", place().trim_end());
    }
    stop
}

impl<'a> Machine<'a, '_> {
    fn block(&mut self, steps: &[Step<'a>]) -> Result<(), Stop> {
        for step in steps {
            match self.step(step) {
                Ok(()) => {}
                Err(stop) if step.blocks.is_empty() => {
                    let block = std::slice::from_ref(step.stmt);
                    return Err(within(stop, || format!("in {}", BlockText(block, None))));
                }
                Err(stop) => return Err(stop),
            }
        }
        Ok(())
    }

    fn step(&mut self, step: &Step<'a>) -> Result<(), Stop> {
        self.observer.statement(step.stmt);
        for operation in &step.operations {
            self.operate(operation)?;
        }
        let operands = &step.operands[..];
        match step.stmt {
            Stmt::Let(..) => {
                let Register { first, lanes } = operands[0];
                self.registers
                    .copy_within(first..first + lanes, step.bound.first);
            }
            Stmt::ThreadCount(_) => {
                self.registers[step.bound.first] = Value::from(self.settings.threads).into();
            }
            Stmt::Store(store) => {
                for lane in 0..operands[0].lanes {
                    if self.used(operands[2], lane, "a mask")?.is_true() {
                        self.aim(&operands[..1], lane)?;
                        let value = operands[1].get(&self.registers, lane);
                        self.write(step.slots[0], false, value, store.mode, store.value)?;
                    }
                }
            }
            Stmt::Provide {
                site, values, mode, ..
            } => {
                self.aim(&operands[..site.len()], 0)?;
                for (component, &expr) in values.iter().enumerate() {
                    let value = operands[site.len() + component].get(&self.registers, 0);
                    self.write(step.slots[component], true, value, *mode, expr)?;
                }
            }
            Stmt::If { .. } => {
                let holds = self.used(operands[0], 0, "a condition")?.is_true();
                self.block(&step.blocks[usize::from(!holds)])?;
            }
            Stmt::For(nest) => {
                let in_order = [LoopKind::Serial, LoopKind::Vectorized, LoopKind::Unrolled];
                self.run_loop(step, nest, !in_order.contains(&nest.kind))?;
            }
            Stmt::Parallel(nest, _) => self.run_loop(step, nest, true)?,
            Stmt::Allocate(allocation) => self.allocate(step, allocation)?,
            Stmt::Realize(realization) => self.realize(step, realization)?,
            Stmt::Free(buffer) => {
                let place = self.bound(step.slots[0])?;
                self.bindings[step.slots[0]] = None;
                // An alias has no memory of its own.
                if std::ptr::eq(self.memory[place].name, buffer.name()) {
                    self.release(place);
                }
            }
            Stmt::Check { code, message, .. } => {
                if !self.used(operands[0], 0, "a condition")?.is_true() {
                    let shown = operands[1..]
                        .iter()
                        .map(|part| self.registers[part.first].value);
                    return Err(Stop::refused(*code, message, shown.collect()));
                }
            }
            Stmt::Prefetch { buffer, .. } => {
                let index = self.registers[operands[0].first].value.as_index();
                self.observer.prefetch(buffer.name(), index);
            }
            Stmt::StreamFence => {}
            Stmt::Launch(_) | Stmt::UseOnHost { .. } | Stmt::Barrier | Stmt::Exchange(_) => {
                return Err(Stop::outside("a device"));
            }
            Stmt::Call(call) => return Err(Stop::outside(&call.symbol)),
            Stmt::Memoize { keys, .. } => self.memoize(step, keys.len())?,
            Stmt::Produce { name, .. } => {
                self.observer.enter_stage(name);
                let result = self.block(&step.blocks[0]);
                self.observer.leave_stage(name);
                result.map_err(|stop| within(stop, || format!("computing {name}")))?;
            }
        }
        Ok(())
    }

    fn spend(&mut self, lanes: usize) -> Result<(), Stop> {
        self.budget = self
            .budget
            .checked_sub(lanes as u64)
            .ok_or(Stop::OverBudget)?;
        Ok(())
    }

    fn operate(&mut self, operation: &Operation) -> Result<(), Stop> {
        let Operation {
            expr,
            ref operands,
            result,
            slot,
        } = *operation;
        self.spend(result.lanes)?;
        let is_point = match expr.kind() {
            Kind::Load { .. } => false,
            Kind::Read(_) => true,
            Kind::Call(callee, _) => return Err(Stop::outside(&callee.symbol)),
            _ => {
                for lane in 0..result.lanes {
                    self.registers[result.first + lane] = operation.compute(&self.registers, lane);
                }
                return Ok(());
            }
        };
        let (place, mask) = (
            &operands[..operands.len() - 1],
            operands[operands.len() - 1],
        );
        for lane in 0..result.lanes {
            self.registers[result.first + lane] = if self.used(mask, lane, "a mask")?.is_true() {
                self.aim(place, lane)?;
                self.read(slot, is_point, expr)?
            } else {
                Value::default().into()
            };
        }
        Ok(())
    }

    fn used(&self, register: Register, lane: usize, role: &str) -> Result<Value, Stop> {
        register.get(&self.registers, lane).used_as(role)
    }

    fn indices(&self, registers: &[Register], role: &str) -> Result<Vec<i64>, Stop> {
        let index = |&register: &Register| Ok(self.used(register, 0, role)?.as_index());
        registers.iter().map(index).collect()
    }

    /// Sets the place of the next access.
    fn aim(&mut self, registers: &[Register], lane: usize) -> Result<(), Stop> {
        self.point.clear();
        for &register in registers {
            let index = self.used(register, lane, "an index")?.as_index();
            self.point.push(index);
        }
        Ok(())
    }

    fn bound(&self, slot: usize) -> Result<usize, Stop> {
        let message = "memory is used where it is not allocated, is freed, or has an alias";
        self.bindings[slot].ok_or_else(|| Stop::fault(FaultKind::Dangling, message))
    }

    /// Checks an access, and returns its storage, its cell and the number of its point.
    fn touch(
        &mut self,
        slot: usize,
        is_point: bool,
        kind: AccessKind,
    ) -> Result<(usize, usize, i64), Stop> {
        let place = self.bound(slot)?;
        let storage = &mut self.memory[place];
        let (cell, number) = storage.find(&self.point, is_point)?;
        let earlier = self.clock.touch(&mut storage.cells[cell], kind);
        if let (Some(earlier), true) = (earlier, self.settings.check_races) {
            let (name, point) = (storage.name, &self.point);
            let message = format!("{kind:?} of {name}{point:?} meets another task's {earlier:?}");
            return Err(Stop::fault(FaultKind::Race, message));
        }
        Ok((place, cell, number))
    }

    fn announce(&mut self, place: usize, kind: AccessKind, lane: Lane) {
        let Storage { name, scalar, .. } = self.memory[place];
        let value = lane.defined();
        self.observer.access(&Access {
            kind,
            name,
            place: &self.point,
            scalar,
            value,
        });
    }

    /// What a cell holds for the point with this number, as `expr` finds it.
    fn contents(&self, (place, cell, number): (usize, usize, i64), expr: Expr) -> Lane {
        let cell = &self.memory[place].cells[cell];
        match cell.lane.flaw {
            Some(Flaw::Unwritten(None)) => Flaw::Unwritten(Some(expr)).into(),
            _ if cell.point != number => Flaw::Overwritten(expr).into(),
            _ => cell.lane,
        }
    }

    fn read(&mut self, slot: usize, is_point: bool, expr: Expr) -> Result<Lane, Stop> {
        let (found, raced) = if expr.lanes() == 1 {
            (self.touch(slot, is_point, AccessKind::Load)?, false)
        } else {
            // A vector may load lanes only to discard them, so a race counts once a lane is used.
            let place = self.bound(slot)?;
            let (cell, number) = self.memory[place].find(&self.point, is_point)?;
            let rival = self
                .clock
                .rival(&self.memory[place].cells[cell], AccessKind::Load);
            (
                (place, cell, number),
                rival.is_some() && self.settings.check_races,
            )
        };
        let lane = if raced {
            Flaw::Raced(expr).into()
        } else {
            self.contents(found, expr)
        };
        self.announce(found.0, AccessKind::Load, lane);
        Ok(lane)
    }

    fn write(
        &mut self,
        slot: usize,
        is_point: bool,
        mut lane: Lane,
        mode: StoreMode,
        expr: Expr,
    ) -> Result<(), Stop> {
        let is_atomic = matches!(mode, StoreMode::Atomic(_));
        let kind = if is_atomic {
            AccessKind::Atomic
        } else {
            AccessKind::Store
        };
        let found @ (place, cell, number) = self.touch(slot, is_point, kind)?;
        if let StoreMode::Combine(op) | StoreMode::Atomic(op) = mode {
            lane = self.contents(found, expr).binary(op, lane, expr);
        }
        let storage = &mut self.memory[place];
        match storage.role {
            Role::ReadOnly => return Err(malformed(format!("{} is read-only", storage.name))),
            Role::Output if lane.flaw.is_some() => {
                lane.used_as(&format!("the value for {}{:?}", storage.name, self.point))?;
            }
            Role::Output | Role::Scratch => {}
        }
        (storage.cells[cell].lane, storage.cells[cell].point) = (lane, number);
        self.announce(place, kind, lane);
        Ok(())
    }

    fn run_loop(&mut self, step: &Step<'a>, nest: &Loop, is_parallel: bool) -> Result<(), Stop> {
        let extent = self
            .used(step.operands[1], 0, "a loop's extent")?
            .as_index();
        if extent < 1 {
            return Ok(());
        }
        let min = self.used(step.operands[0], 0, "a loop's start")?.as_index();
        let overflow = || Stop::fault(FaultKind::Overflow, "a loop's end overflows");
        let end = min.checked_add(extent).ok_or_else(overflow)?;
        if is_parallel {
            self.clock.enter_loop();
        }
        for index in min..end {
            self.spend(1)?;
            if is_parallel {
                self.clock.begin_task();
            }
            self.registers[step.bound.first] = Value::from(index).into();
            self.observer.iteration(nest, index, is_parallel);
            if let Err(stop) = self.block(&step.blocks[0]) {
                return Err(within(stop, || format!("at {} = {index}", nest.var.name())));
            }
        }
        if is_parallel {
            self.clock.leave_loop();
        }
        Ok(())
    }

    /// Puts unwritten memory on the stack, and binds a slot to it.
    fn push(
        &mut self,
        slot: usize,
        name: &'a str,
        scalar: Scalar,
        extents: &[i64],
    ) -> Result<(), Stop> {
        if extents.iter().any(|&extent| extent < 0) {
            return Err(malformed(format!(
                "{name} is allocated with extents {extents:?}"
            )));
        }
        let bytes = i64::from(scalar.bytes());
        let nonzero = if extents.contains(&0) { &[0] } else { extents };
        let size = nonzero
            .iter()
            .try_fold(bytes, |size, &extent| size.checked_mul(extent));
        let Some(elements) = size.map(|size| size / bytes) else {
            let message = format!("{name} is too large");
            return Err(Stop::Refused {
                code: ErrorCode::OutOfMemory,
                message,
            });
        };
        if elements > MOST_CELLS {
            return Err(Stop::OverBudget);
        }
        self.spend(elements as usize)?;
        self.observer.allocate(name, scalar, elements as usize);
        self.bindings[slot] = Some(self.memory.len());
        self.memory
            .push(Storage::unwritten(name, scalar, elements as usize));
        Ok(())
    }

    fn release(&mut self, place: usize) {
        let Storage {
            name,
            scalar,
            ref mut cells,
            ..
        } = self.memory[place];
        if !cells.is_empty() {
            self.observer
                .release(name, scalar, std::mem::take(cells).len());
        }
    }

    /// Runs a statement's body, and then pops the memory of these slots.
    fn run_and_pop(&mut self, step: &Step<'a>, slots: &[usize]) -> Result<(), Stop> {
        self.block(&step.blocks[0])?;
        for &slot in slots {
            self.bindings[slot] = None;
            self.release(self.memory.len() - 1);
            self.memory.pop();
        }
        Ok(())
    }

    fn allocate(&mut self, step: &Step<'a>, allocation: &Allocation) -> Result<(), Stop> {
        let (extents, alias) = step.operands.split_at(allocation.extents.len());
        if let (&[condition], &[own, other]) = (alias, &step.slots[..])
            && self.used(condition, 0, "a condition")?.is_true()
        {
            let place = Some(self.bound(other)?);
            (self.bindings[own], self.bindings[other]) = (place, None);
            self.block(&step.blocks[0])?;
            (self.bindings[own], self.bindings[other]) = (None, place);
            return Ok(());
        }
        let (buffer, extents) = (allocation.buffer, self.indices(extents, "a size")?);
        self.push(step.slots[0], buffer.name(), buffer.element(), &extents)?;
        self.run_and_pop(step, &step.slots[..1])
    }

    fn realize(&mut self, step: &Step<'a>, realization: &'a Realization) -> Result<(), Stop> {
        let Realization {
            name,
            components,
            dims,
            ..
        } = realization;
        let side = |side: &[i64]| Side {
            min: side[0],
            extent: side[1],
            room: side[2],
        };
        let sides: Vec<Side> = self
            .indices(&step.operands, "a size")?
            .chunks(3)
            .map(side)
            .collect();
        for (side, dim) in sides.iter().zip(dims) {
            let least = if dim.folded { 1 } else { side.extent };
            if side.room < least {
                let message = format!(
                    "{name} has room for {} of {} points",
                    side.room, side.extent
                );
                return Err(Stop::fault(FaultKind::OutOfBounds, message));
            }
        }
        let rooms: Vec<i64> = sides.iter().map(|side| side.room).collect();
        let (own, hoisted) = step.slots.split_at(components.len());
        for (component, (&slot, &scalar)) in own.iter().zip(components).enumerate() {
            self.push(slot, name, scalar, &rooms)?;
            let place = self.memory.len() - 1;
            self.memory[place].sides = sides.clone();
            let needed = self.memory[place].cells.len();
            if let Some(&provider) = hoisted.get(component)
                && self.memory[self.bound(provider)?].cells.len() < needed
            {
                let message = format!("the hoisted storage of {name} holds less than {needed}");
                return Err(Stop::fault(FaultKind::OutOfBounds, message));
            }
        }
        self.run_and_pop(step, own)
    }

    fn memoize(&mut self, step: &Step<'a>, keys: usize) -> Result<(), Stop> {
        let counts = self.indices(&step.operands, "a size")?;
        let parts: Vec<_> = step.slots.iter().copied().zip(counts).collect();
        let mut key = Vec::new();
        self.for_each_cell(&parts[..keys], AccessKind::Load, |lane, scalar| {
            let bytes = lane.used_as("a key")?.bits().to_le_bytes();
            key.extend(&bytes[..scalar.bytes() as usize]);
            Ok(())
        })?;
        let known = self.settings.cache.get(&key).cloned();
        self.observer.recall(known.is_some());
        if let Some(known) = known {
            let mut known = known.into_iter();
            let resized = || malformed("one key has results of two sizes");
            self.for_each_cell(&parts[keys..], AccessKind::Store, |lane, _| {
                *lane = known.next().ok_or_else(resized)?;
                Ok(())
            })?;
            return known.next().map_or(Ok(()), |_| Err(resized()));
        }
        self.block(&step.blocks[0])?;
        let mut results = Vec::new();
        self.for_each_cell(&parts[keys..], AccessKind::Load, |lane, _| {
            results.push(*lane);
            Ok(())
        })?;
        self.settings.cache.insert(key, results);
        Ok(())
    }

    /// Visits the first so many cells of each slot.
    fn for_each_cell(
        &mut self,
        parts: &[(usize, i64)],
        kind: AccessKind,
        mut visit: impl FnMut(&mut Lane, Scalar) -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        for &(slot, count) in parts {
            for index in 0..count {
                self.point.splice(.., [index]);
                let (place, cell, _) = self.touch(slot, false, kind)?;
                let storage = &mut self.memory[place];
                visit(&mut storage.cells[cell].lane, storage.scalar)?;
            }
        }
        Ok(())
    }
}
