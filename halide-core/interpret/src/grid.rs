//! One launch of a kernel: its shape, its arguments, and the layout of its shared memory.

use super::code::{Code, Name};
use super::item::Item;
use super::lanes::Lane;
use super::memory::Storage;
use super::{FaultKind, Space, Stop, Value, WorkItem, malformed};
use halide_ir::{
    Constant, DEVICE_ALIGNMENT, Function, Kernel, MAX_BLOCK_DEPTH, MAX_BLOCK_THREADS,
    MAX_SHARED_BYTES, Map, Scalar, StageId, Stmt, Var,
};

pub(super) struct Grid<'a> {
    pub kernel: &'a Kernel,
    pub decoded: &'a Decoded<'a>,
    pub code: &'a Code<'a>,
    pub shape: Shape,
    /// For a piece of a larger grid, where it begins.
    pub first_block: [i64; 3],
    /// Finds the host's variables, for a report.
    pub host: HostValues<'a>,
    /// The register file, with the parameters in place.
    pub registers: Vec<Lane>,
    /// By slot.
    pub bindings: Vec<Binding<'a>>,
    pub shared: Vec<SharedPart<'a>>,
    /// Whether groups tell of every step and access, not only of those that may race.
    pub is_detailed: bool,
}

pub(super) type HostValues<'a> = &'a (dyn Fn() -> Map<Var, Value> + Sync);

/// The sizes that a launch gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub blocks: [i64; 3],
    pub threads: [i64; 3],
    pub shared_bytes: i64,
}

#[derive(Clone, Copy)]
pub(super) enum Binding<'a> {
    Global(Global<'a>),
    Constant(&'a Storage<'a>),
    /// A place in [`Grid::shared`].
    Shared(usize),
    Private,
}

#[derive(Clone, Copy)]
pub(super) struct Global<'a> {
    pub storage: &'a Storage<'a>,
    /// What the check for races knows the memory by. It is not [`SHARED_MEMORY`].
    pub number: usize,
    pub read: bool,
    pub written: bool,
}

pub(super) struct SharedPart<'a> {
    /// As it is when a block begins.
    pub storage: Storage<'a>,
    /// In bytes.
    pub offset: i64,
    /// The other parts that have bytes in common with this one.
    pub overlaps: Vec<usize>,
}

/// A kernel that is ready to be launched.
pub(super) struct Decoded<'a> {
    pub kernel: &'a Kernel,
    pub function: &'a Function,
    /// Its place in the function, counted from 1.
    pub number: u32,
    /// The stages that the host is computing when it launches the kernel, from the outermost.
    pub stages: Vec<StageId>,
    /// The name of the last of them.
    pub stage: Option<&'a str>,
    code: Code<'a>,
    /// The constants that it loads from, by their slots.
    constants: Vec<(usize, Storage<'a>)>,
}

/// The number by which the check for races knows a block's shared memory.
pub(super) const SHARED_MEMORY: usize = 0;

impl<'a> Decoded<'a> {
    pub fn new(function: &'a Function, place: usize) -> Result<Self, Stop> {
        let missing = || malformed(format!("there is no kernel {place}"));
        let kernel = function.kernels.get(place).ok_or_else(missing)?;
        let code = Code::of_kernel(kernel)?;
        let used = |constant: &Constant| {
            let slot = code.slots.get(&Name::Buffer(constant.buffer))?;
            Some((*slot, Storage::constant(constant)))
        };
        let stages = stages_around(&function.body, place).unwrap_or_default();
        Ok(Decoded {
            function,
            stage: stages.first().map(|&(_, name)| name),
            stages: stages.iter().rev().map(|&(stage, _)| stage).collect(),
            kernel,
            number: place as u32 + 1,
            constants: function.constants.iter().filter_map(used).collect(),
            code,
        })
    }
}

/// The stages around the launch of a kernel, from the innermost.
fn stages_around(block: &[Stmt], kernel: usize) -> Option<Vec<(StageId, &str)>> {
    block.iter().find_map(|stmt| {
        if matches!(stmt, Stmt::Launch(launch) if launch.kernel == kernel) {
            return Some(Vec::new());
        }
        let mut inner = stmt.blocks().into_iter();
        let mut stages = inner.find_map(|block| stages_around(block, kernel))?;
        if let Stmt::Produce { stage, name, .. } = stmt {
            stages.push((*stage, name));
        }
        Some(stages)
    })
}

impl<'a> Grid<'a> {
    pub fn new(
        decoded: &'a Decoded<'a>,
        shape: Shape,
        values: &[Lane],
        globals: &[Global<'a>],
        host: HostValues<'a>,
    ) -> Result<Self, Stop> {
        let Decoded { kernel, code, .. } = decoded;
        shape.check(kernel)?;
        if (values.len(), globals.len()) != (kernel.parameters.len(), kernel.buffers.len()) {
            return Err(malformed("a launch's arguments do not match its kernel"));
        }
        let mut item = Item::new(code.registers.clone());
        for (&var, &lane) in kernel.parameters.iter().zip(values) {
            item.registers[code.lane_of(var)] = lane;
        }
        let shared = shared_parts(kernel, code, &mut item, shape.shared_bytes)?;
        for &var in &kernel.parameters {
            if kernel.narrow && var.ty().scalar == Scalar::Index {
                let lane = &mut item.registers[code.lane_of(var)];
                lane.value = lane.value.in_32_bits();
            }
        }
        let mut bindings = vec![Binding::Private; code.slots.len()];
        for (slot, (global, declared)) in globals.iter().zip(&kernel.buffers).enumerate() {
            let name = global.storage.name;
            let is_same = |other: &Global| other.number == global.number;
            let copies = globals.iter().filter(|other| is_same(other)).count();
            if global.storage.scalar != declared.buffer.element() || declared.written && copies > 1
            {
                let message = format!("{name} has the wrong type, or is written and passed twice");
                return Err(malformed(message));
            }
            bindings[slot] = Binding::Global(Global {
                read: global.read && declared.read,
                written: global.written && declared.written,
                ..*global
            });
        }
        for part in 0..kernel.shared.len() {
            bindings[globals.len() + part] = Binding::Shared(part);
        }
        for (slot, storage) in &decoded.constants {
            bindings[*slot] = Binding::Constant(storage);
        }
        Ok(Grid {
            kernel,
            decoded,
            code,
            shape,
            first_block: [0; 3],
            host,
            shared,
            registers: item.registers,
            bindings,
            is_detailed: false,
        })
    }

    pub fn thread_count(&self) -> usize {
        self.shape.threads.iter().product::<i64>() as usize
    }

    pub fn block_count(&self) -> u64 {
        let times = |count: u64, &extent: &i64| count.saturating_mul(extent.max(0) as u64);
        self.shape.blocks.iter().fold(1, times)
    }

    /// The ids of a thread, from its number and its block's.
    pub fn work_item(&self, block: u64, thread: usize) -> WorkItem {
        let spread = |at: i64, [x, y, _]: [i64; 3]| [at % x, at / x % y, at / x / y];
        let Shape {
            blocks, threads, ..
        } = self.shape;
        let block = spread(block as i64, blocks);
        WorkItem {
            block: [0, 1, 2].map(|axis| self.first_block[axis] + block[axis]),
            thread: spread(thread as i64, threads),
            block_extents: threads,
        }
    }

    /// In bytes, from the start of shared memory or else from index 0 of the buffer.
    pub fn address(&self, slot: usize, index: i64, scalar: Scalar) -> i64 {
        let start = match self.bindings[slot] {
            Binding::Shared(part) => self.shared[part].offset,
            _ => 0,
        };
        start + index * i64::from(scalar.bytes())
    }
}

impl Shape {
    fn check(&self, kernel: &Kernel) -> Result<(), Stop> {
        let Shape {
            threads,
            shared_bytes,
            ..
        } = *self;
        let is_promised = |promised: [u32; 3]| promised.map(i64::from) == threads;
        if threads.iter().any(|&extent| extent < 1) || !kernel.threads.is_none_or(is_promised) {
            let message = format!("the kernel cannot have blocks of {threads:?} threads");
            return Err(malformed(message));
        }
        let count = threads.into_iter().fold(1, i64::saturating_mul);
        let message = if count > MAX_BLOCK_THREADS || threads[2] > MAX_BLOCK_DEPTH {
            format!(
                "a block of {threads:?} threads is too large: it may have {MAX_BLOCK_THREADS}, and be {MAX_BLOCK_DEPTH} deep"
            )
        } else if shared_bytes > MAX_SHARED_BYTES {
            format!(
                "a block needs {shared_bytes} bytes of shared memory, and has {MAX_SHARED_BYTES}"
            )
        } else {
            return Ok(());
        };
        Err(Stop::fault(FaultKind::OverLimit, message))
    }
}

impl Binding<'_> {
    pub fn space(self) -> Space {
        match self {
            Binding::Global(_) => Space::Global,
            Binding::Constant(_) => Space::Constant,
            Binding::Shared(_) => Space::Shared,
            Binding::Private => Space::Private,
        }
    }

    pub fn may_race(self) -> bool {
        matches!(
            self,
            Binding::Shared(_) | Binding::Global(Global { written: true, .. })
        )
    }
}

impl SharedPart<'_> {
    /// The bytes in a cell.
    pub fn size(&self) -> i64 {
        self.storage.scalar.bytes().into()
    }

    fn end(&self) -> i64 {
        self.offset + self.storage.cells.len() as i64 * self.size()
    }
}

fn shared_parts<'a>(
    kernel: &Kernel,
    code: &Code,
    item: &mut Item,
    bytes: i64,
) -> Result<Vec<SharedPart<'a>>, Stop> {
    let (operations, results) = &code.shared_layout;
    operations
        .iter()
        .for_each(|operation| item.compute(operation));
    let mut parts = Vec::new();
    for (part, sizes) in kernel.shared.iter().zip(results.chunks(2)) {
        let (name, scalar) = (part.buffer.name(), part.buffer.element());
        let sizes = item.indices(sizes, "a size")?;
        let (offset, elements) = (sizes[0], sizes[1]);
        if offset % DEVICE_ALIGNMENT != 0 {
            let message = format!("{name} is at byte {offset} of shared memory");
            return Err(Stop::fault(FaultKind::Misaligned, message));
        }
        let end = offset.saturating_add(elements.saturating_mul(scalar.bytes().into()));
        if offset < 0 || elements < 0 || end > bytes {
            let message = format!("{name} is at {offset}..{end} of {bytes} shared bytes");
            return Err(Stop::fault(FaultKind::OutOfBounds, message));
        }
        parts.push(SharedPart {
            storage: Storage::unwritten(name, scalar, elements as usize),
            offset,
            overlaps: Vec::new(),
        });
    }
    for own in 0..parts.len() {
        let (start, end) = (parts[own].offset, parts[own].end());
        let meets = |&at: &usize| at != own && parts[at].offset < end && start < parts[at].end();
        parts[own].overlaps = (0..parts.len()).filter(meets).collect();
    }
    Ok(parts)
}
