//! Whole functions: a pipeline's entry, and the tasks of its parallel loops.
//!
//! The body of a parallel loop becomes a function of its own, a *task*. The values and buffers that
//! it uses are packed on the stack as a [`Layout`] says, and the runtime calls the task with that
//! memory and each index.

use super::{ALIGNMENT, Generator, Shared, Storage};
use crate::text::{Builder, Odds, Tag, Ty, Unit, Value, list};
use halide_ir::abi::{self, Event, Service};
use halide_ir::{
    Buffer, Closure, Constant, Expr, Function, Loop, Parameter, ParameterDimension, Stmt, Var,
};

/// The room of a pointer in a task's [`Layout`], on every target.
const POINTER_BYTES: u32 = 8;

/// Adds a pipeline's entry to `unit`. `simulated` is the function as the simulator takes it.
pub fn define(
    function: &Function,
    simulated: Option<Vec<u8>>,
    shared: Shared<'_>,
    unit: &Unit,
) -> Result<(), String> {
    let b = &Builder::new(unit);
    let mut generator = Generator::new(b, shared);
    let arguments = b.fresh(Ty::POINTER);
    generator.arguments = Some(arguments);
    generator.move_to(0);
    generator.enter_profile(Event::Begin, 0);
    if let Some(code) = simulated {
        generator.offer_to_simulator(&code, arguments);
    }
    for (position, parameter) in (0u32..).zip(&function.parameters) {
        generator.unpack(parameter, generator.pointer_at(arguments, position));
    }
    for constant in &function.constants {
        generator.define_constant(constant);
    }
    let head = format!("dso_local i32 @{}", Unit::quoted(&function.name));
    generator.finish(&function.body, &head, &[arguments], false)
}

impl<'a> Generator<'a> {
    pub(super) fn new(b: &'a Builder<'a>, shared: Shared<'a>) -> Self {
        Generator {
            b,
            shared,
            known: super::KnownValues::new(),
            facts: Default::default(),
            depths: Default::default(),
            chains: Vec::new(),
            runs: Vec::new(),
            buffers: Default::default(),
            runtime: b.fresh(Ty::POINTER),
            arguments: None,
            status: b.slot(4, 4),
            unwind: b.label(),
            fault: None,
            position: None,
            definition: 0,
        }
    }

    /// `parameters` are those after the runtime's table.
    fn finish(
        mut self,
        body: &[Stmt],
        head: &str,
        parameters: &[Value],
        is_task: bool,
    ) -> Result<(), String> {
        let b = self.b;
        self.block(body);
        b.store(Value::i32(0), self.status, Tag::NONE);
        b.jump(self.unwind);
        b.begin(self.unwind);
        self.leave_profile(is_task);
        let status = b.load(Ty::I32, self.status, Tag::NONE);
        b.line(format_args!("ret {status}"));
        b.finish(head, &[&[self.runtime], parameters].concat(), "");
        self.fault.map_or(Ok(()), Err)
    }

    /// Loads an entry of an array of pointers.
    pub(super) fn pointer_at(&self, array: Value, position: u32) -> Value {
        let address = self.b.offset(array, Ty::POINTER, Value::i64(position));
        self.b.load(Ty::POINTER, address, Tag::NONE)
    }

    fn unpack(&mut self, parameter: &Parameter, argument: Value) {
        match parameter {
            Parameter::Scalars(vars) => self.load_vars(argument, vars.iter().copied()),
            Parameter::List(_) => {}
            Parameter::Buffer {
                buffer,
                dims,
                spacing,
                ..
            } => {
                let fields = abi::Buffer::POSITIONS;
                let has_mirror = !self.shared.kernels.is_empty();
                let storage = Storage {
                    mirror: has_mirror.then(|| self.pointer_at(argument, fields.mirror)),
                    ..Storage::at(self.pointer_at(argument, fields.host), self.b.unit.tag())
                };
                self.buffers.insert(*buffer, storage);
                // Four pointers come before these, so they are aligned wherever pointers have 32 bits too.
                let numbers = Value::i64(fields.component_stride);
                let numbers = self.b.offset(argument, Ty::POINTER, numbers);
                for (at, var) in (0u32..).zip([spacing.component_stride, spacing.first]) {
                    if let Some(var) = var {
                        self.load_var(var, self.b.offset(numbers, Ty::I64, Value::i64(at)));
                    }
                }
                let vars = dims.iter().flat_map(
                    |&ParameterDimension {
                         min,
                         extent,
                         stride,
                         ..
                     }| {
                        abi::Dimension {
                            min,
                            extent,
                            stride,
                        }
                        .in_order()
                    },
                );
                self.load_vars(self.pointer_at(argument, fields.dims), vars);
                let (first, places) = (
                    self.pointer_at(argument, fields.whole),
                    abi::Dimension::POSITIONS,
                );
                for (at, dim) in (0u32..).zip(dims) {
                    let Some(whole) = dim.whole else { continue };
                    let start = at * places.in_order().len() as u32;
                    for (var, place) in [(whole.min, places.min), (whole.extent, places.extent)] {
                        self.load_var(
                            var,
                            self.b.offset(first, Ty::I64, Value::i64(start + place)),
                        );
                    }
                }
            }
        }
    }

    /// Binds variables to values that lie side by side.
    fn load_vars(&mut self, start: Value, vars: impl Iterator<Item = Var>) {
        let mut offset = 0;
        for var in vars {
            self.load_var(var, self.b.offset_bytes(start, offset));
            offset += Ty::stored(var.ty()).bytes();
        }
    }

    fn load_var(&mut self, var: Var, address: Value) {
        let stored = self.b.load(Ty::stored(var.ty()), address, Tag::NONE);
        self.known
            .bind(var, self.decode(stored, var.ty().scalar), None);
    }

    pub(super) fn define_constant(&mut self, Constant { buffer, values }: &Constant) {
        let ty = Ty::stored(buffer.element());
        // A gather of narrow elements reads the whole 32-bit word around each.
        let mut padded = values.clone();
        padded.resize(
            values.len().next_multiple_of(4),
            Expr::zero(buffer.element()),
        );
        let entries = list(&padded, |&value| match (value.as_int(), value.as_float()) {
            (Some(int), _) => ty.constant(int).to_string(),
            (_, Some(float)) => ty.float(float).to_string(),
            _ => {
                self.refuse(format!(
                    "`{}` has an entry that is not constant",
                    buffer.name()
                ));
                ty.zero().to_string()
            }
        });
        let base = self
            .b
            .unit
            .data(&format!("[{} x {ty}] [{entries}]", padded.len()), ALIGNMENT);
        let storage = Storage {
            aligned: true,
            elements: Some(values.len() as u64),
            ..Storage::at(base, self.b.unit.tag())
        };
        self.buffers.insert(*buffer, storage);
    }

    pub(super) fn parallel(&mut self, looped: &Loop, closure: &Closure) {
        let b = self.b;
        let layout = Layout::of(closure, |buffer| self.storage(buffer).mirror.is_some());
        let packed = b.slot(layout.bytes.into(), 8);
        let (min, extent) = (self.value(looped.min), self.value(looped.extent));
        b.lifetime("start", packed, layout.bytes.into());
        for &(var, offset) in &layout.vars {
            let value = self.value(var.expr());
            b.store(
                self.encode(value),
                b.offset_bytes(packed, offset),
                Tag::NONE,
            );
        }
        for &(buffer, offset) in &layout.buffers {
            let Storage { base, mirror, .. } = self.storage(buffer);
            b.store(base, b.offset_bytes(packed, offset), Tag::NONE);
            if let Some(mirror) = mirror {
                b.store(
                    mirror,
                    b.offset_bytes(packed, offset + POINTER_BYTES),
                    Tag::NONE,
                );
            }
        }
        let task = self.define_task(looped, &layout);
        self.pause();
        let status = b.choose(
            b.compare("sgt", extent, Value::i64(0)),
            Odds::Mostly,
            |runs| match runs {
                true => {
                    let arguments = [self.runtime, task, packed, min, extent];
                    b.call(Ty::I32, self.service(Service::ParallelFor), &arguments)
                }
                false => Value::i32(0),
            },
        );
        self.resume();
        b.lifetime("end", packed, layout.bytes.into());
        self.require(b.is_zero(status), status, |_| {});
    }

    fn define_task(&mut self, looped: &Loop, layout: &Layout) -> Value {
        let b = &Builder::new(self.b.unit);
        let mut task = Generator::new(b, self.shared);
        let (packed, index) = (b.fresh(Ty::POINTER), b.fresh(Ty::I64));
        task.move_to(self.definition);
        task.enter_profile(
            Event::Task,
            self.position.map_or(0, |position| position.line),
        );
        for &(var, offset) in &layout.vars {
            task.load_var(var, b.offset_bytes(packed, offset));
        }
        for &(buffer, offset) in &layout.buffers {
            let (outer, field) = (self.storage(buffer), b.offset_bytes(packed, offset));
            let base = match outer.aligned {
                _ if outer.base.is_global() => outer.base,
                true => b.load_aligned_pointer(field),
                false => b.load(Ty::POINTER, field, Tag::NONE),
            };
            let mirror = |_| b.load(Ty::POINTER, b.offset_bytes(field, POINTER_BYTES), Tag::NONE);
            task.buffers.insert(
                buffer,
                Storage {
                    base,
                    heap: None,
                    mirror: outer.mirror.map(mirror),
                    ..outer
                },
            );
        }
        task.known.bind(looped.var, index, None);
        task.facts = self.facts.clone();
        task.note_range(looped);
        let name = b.unit.global();
        let head = format!("internal i32 {}", name.bare());
        if let Err(fault) = task.finish(&looped.body, &head, &[packed, index], true) {
            self.refuse(fault);
        }
        name
    }
}

/// Where each captured thing is in the memory that a task is given.
struct Layout {
    /// Each variable, and its offset in bytes.
    vars: Vec<(Var, u32)>,
    /// Each buffer, and the offset of its address. That of its mirror, if it has one, comes next.
    buffers: Vec<(Buffer, u32)>,
    bytes: u32,
}

impl Layout {
    fn of(closure: &Closure, mut has_mirror: impl FnMut(Buffer) -> bool) -> Layout {
        let mut bytes = 0;
        let mut place = |ty: Ty| {
            let offset = bytes;
            bytes += ty.bytes().next_multiple_of(POINTER_BYTES);
            offset
        };
        let vars = closure
            .vars
            .iter()
            .map(|&var| (var, place(Ty::stored(var.ty()))))
            .collect();
        let buffers = closure.buffers.iter();
        let buffers = buffers
            .map(|captured| {
                let pointers = 1 + u32::from(has_mirror(captured.buffer));
                (captured.buffer, place(Ty::POINTER.with_lanes(pointers)))
            })
            .collect();
        Layout {
            vars,
            buffers,
            bytes: bytes.max(1),
        }
    }
}
