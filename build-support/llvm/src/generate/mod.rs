//! The code generator, which serves every CPU and NVIDIA's GPUs. `arch` adds what is special to each.
//!
//! It walks lowered statements once, and writes LLVM's text form through a [`Builder`], which is
//! `b` everywhere. [`Generator::value`] is the way in for an expression: it reuses a value that is
//! already known, or else tries the architecture's patterns, or else writes portable instructions.
//!
//! Code that lowering should have removed does not stop the walk. [`Generator::refuse`] notes the
//! first such fault, and it is reported when the function ends.

mod access;
mod address;
mod allocation;
mod arithmetic;
mod cast;
mod division;
mod expr;
mod external;
mod fixed_point;
mod function;
mod kernel;
mod known;
mod lanes;
mod launch;
mod layouts;
mod profile;
mod rows;
mod runtime;
mod stmt;
mod streams;
mod update;

use super::arch::{Architecture, Permuter};
use super::lines::Locations;
use super::text::{Builder, Label, Tag, Ty, Unit, Value};
use super::{Error, Instruments};
use crate::device::Devices;
use halide_analysis::Facts;
use halide_ir::DeviceProgram;
use halide_ir::{Buffer, Map, Module, Target};
use known::KnownValues;

/// Adds the module's functions to `unit`.
pub fn generate(
    module: &Module,
    arch: &dyn Architecture,
    devices: &Devices,
    instruments: Instruments<'_>,
    unit: &Unit,
) -> Result<(), Error> {
    module.functions.iter().try_for_each(|function| {
        let kernels = match function.kernels.is_empty() {
            true => Vec::new(),
            false => launch::describe(function, &devices.code(function)?, &module.target, unit),
        };
        let places = instruments
            .profile
            .map(|label| profile::Places::of(function, label, unit));
        let locations = instruments
            .lines
            .map(|lines| Locations::new(lines, function, unit));
        let shared = Shared {
            places: places.as_ref(),
            locations: locations.as_ref(),
            arch,
            target: &module.target,
            fast_math: function.fast_math,
            kernels: &kernels,
            is_device: false,
        };
        function::define(function, devices.simulated(function), shared, unit)
            .map_err(|fault| Error(format!("`{}` is not fully lowered: {fault}", function.name)))
    })
}

/// Adds the program's kernels to `unit`.
pub fn generate_kernels(
    program: &DeviceProgram,
    arch: &dyn Architecture,
    target: &Target,
    unit: &Unit,
) -> Result<(), Error> {
    let shared = Shared {
        arch,
        target,
        fast_math: program.fast_math,
        kernels: &[],
        places: None,
        locations: None,
        is_device: true,
    };
    program.kernels.iter().try_for_each(|kernel| {
        kernel::define(kernel, program, shared, unit)
            .map_err(|fault| Error(format!("`{}` is not fully lowered: {fault}", kernel.name)))
    })
}

/// The alignment of the memory that generated code allocates or defines, in bytes.
const ALIGNMENT: u32 = 64;

/// What a function has in common with its tasks.
#[derive(Clone, Copy)]
pub struct Shared<'a> {
    pub arch: &'a dyn Architecture,
    pub target: &'a Target,
    pub fast_math: bool,
    /// The descriptors of the kernels that it launches.
    kernels: &'a [Value],
    places: Option<&'a profile::Places>,
    locations: Option<&'a Locations<'a>>,
    is_device: bool,
}

impl Shared<'_> {
    /// A way to pick `lanes` entries of `table` in registers, if that beats loading each.
    fn permuter(&self, table: Ty, lanes: u32) -> Option<Permuter> {
        let tables = self.target.instructions().tables;
        let fits = table.lanes > 0 && tables.hold(table.lanes.into(), table.lane_bytes(), lanes);
        fits.then(|| self.arch.permuter(table, lanes))?
    }
}

/// Writes one LLVM function: a pipeline's entry, a task or a kernel.
pub struct Generator<'a> {
    pub b: &'a Builder<'a>,
    pub shared: Shared<'a>,
    known: KnownValues,
    /// The ranges and alignments of integer variables.
    facts: Facts,
    /// How many loops deep each variable is bound, for hoisting parts of addresses.
    depths: halide_analysis::Depths,
    /// How the innermost loop finds its rows.
    chains: Vec<rows::Chain>,
    /// Where the innermost loop's streaming stores have got to.
    runs: Vec<streams::Run>,
    buffers: Map<Buffer, Storage>,
    /// The runtime's table.
    runtime: Value,
    /// The addresses of the arguments, in a pipeline's entry.
    arguments: Option<Value>,
    /// The slot of the code that the function returns.
    status: Value,
    /// Where to go on failure: it frees the live allocations and returns `status`.
    unwind: Label,
    /// The first thing met that lowering should have removed.
    fault: Option<String>,
    /// Where this thread is, if the function is profiled.
    position: Option<profile::Position>,
    /// The definition that the code being written is for, among the locations.
    definition: usize,
}

/// Where a buffer is.
#[derive(Clone, Copy)]
struct Storage {
    base: Value,
    tag: Tag,
    /// Whether `base` is a multiple of [`ALIGNMENT`], and the memory there a multiple of 4 bytes
    /// long.
    aligned: bool,
    /// How many elements may be read, where that is a constant.
    elements: Option<u64>,
    /// What there is to free, for a heap allocation of this function.
    heap: Option<allocation::HeapBlock>,
    /// Its `struct Mirror`, if kernels may use it.
    mirror: Option<Value>,
}

impl Generator<'_> {
    /// Notes that the function cannot be compiled. Only the first fault is kept.
    fn refuse(&mut self, fault: impl Into<String>) {
        self.fault.get_or_insert(fault.into());
    }

    /// Gives the code of `work` the line of a definition.
    fn located(&mut self, definition: Option<usize>, work: impl FnOnce(&mut Self)) {
        let outer = self.definition;
        self.move_to(definition.unwrap_or(outer));
        work(self);
        self.move_to(outer);
    }

    /// Gives the instructions from here on the source line of a definition.
    fn move_to(&mut self, definition: usize) {
        self.definition = definition;
        if let Some(locations) = self.shared.locations {
            locations.apply(self.b, definition);
        }
    }

    fn storage(&mut self, buffer: Buffer) -> Storage {
        self.buffers.get(&buffer).copied().unwrap_or_else(|| {
            self.refuse(format!("the buffer `{}` is not in scope", buffer.name()));
            Storage::at(self.runtime, Tag::NONE)
        })
    }
}

impl Storage {
    fn at(base: Value, tag: Tag) -> Storage {
        Storage {
            base,
            tag,
            aligned: false,
            elements: None,
            heap: None,
            mirror: None,
        }
    }
}
