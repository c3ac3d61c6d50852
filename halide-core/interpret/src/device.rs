//! The interpreter as a device: a program that is decoded once, memory of bytes, and launches.

use super::grid::{Decoded, Global, Grid, SHARED_MEMORY};
use super::group::Group;
use super::lanes::{Flaw, Lane};
use super::memory::{Role, Storage};
use super::peek::{Known, Scene};
use super::report::Monitor;
use super::{Interpreter, Shape, Stop, Value, Watchers, launch, malformed};
use halide_ir::payload;
use halide_ir::{Buffer, Function, Map, Var};
use std::sync::OnceLock;

/// A function that came from [`payload::encode`]. It is never freed, as its expressions are not.
pub struct Program {
    pub function: &'static Function,
    kernels: Vec<OnceLock<Result<Decoded<'static>, Stop>>>,
}

/// A block of a device's memory, which is unwritten at first.
#[derive(Default)]
pub struct DeviceMemory {
    pub bytes: Vec<u8>,
    /// For each byte.
    pub is_written: Vec<bool>,
}

/// A kernel of a program, and its arguments.
pub struct DeviceLaunch<'a> {
    pub kernel: usize,
    pub shape: Shape,
    /// What the kernel adds to its block's position.
    pub first_block: [i64; 3],
    /// Each of its parameters, at the start of eight bytes.
    pub values: &'a [u64],
    /// For each of its buffers, a place in `memory`.
    pub buffers: &'a [usize],
    pub memory: &'a mut [DeviceMemory],
    /// The arguments of the call, from which reports take their coordinates.
    pub arguments: &'a Map<Var, Value>,
}

impl Program {
    pub fn decode(bytes: &[u8]) -> Result<Program, String> {
        let function = halide_manifest::with_large_stack(|| payload::decode(bytes))?;
        Ok(Program {
            kernels: function.kernels.iter().map(|_| OnceLock::new()).collect(),
            function: Box::leak(Box::new(function)),
        })
    }
}

impl Interpreter {
    /// Runs a kernel to its end.
    pub fn launch(
        &mut self,
        program: &Program,
        launch: DeviceLaunch,
        watchers: Watchers,
    ) -> Result<(), Stop> {
        let decode = || Decoded::new(program.function, launch.kernel);
        let decoded = program.kernels.get(launch.kernel);
        let decoded = decoded.ok_or_else(|| malformed("the program has no such kernel"))?;
        let decoded = decoded.get_or_init(decode).as_ref().map_err(Stop::clone)?;
        let kernel = decoded.kernel;
        let typed = || kernel.buffers.iter().zip(launch.buffers);
        let scalars = typed().map(|(it, &place)| launch.memory[place].scalars(it.buffer));
        self.afford(scalars.sum())?;

        let mut storages: Vec<_> = typed()
            .map(|(it, &place)| launch.memory[place].storage(it.buffer))
            .collect();
        let values = kernel.parameters.iter().zip(launch.values);
        let values = values.map(|(var, slot)| {
            let scalar = var.ty().scalar;
            Value::from_bytes(scalar, &slot.to_ne_bytes()[..scalar.bytes() as usize]).into()
        });
        let (values, arguments): (Vec<Lane>, _) = (values.collect(), || launch.arguments.clone());
        let mut monitor = Monitor::new(self, watchers);
        let first = globals(&storages, launch.buffers);
        let grid = Grid::new(decoded, launch.shape, &values, &first, &arguments);
        let grid = grid.inspect_err(|stop| _ = monitor.report(stop.clone(), Vec::new()))?;
        for slot in outputs(grid) {
            storages[slot].role = Role::Output;
        }
        let globals = globals(&storages, launch.buffers);
        let mut grid = Grid::new(decoded, launch.shape, &values, &globals, &arguments)?;
        grid.first_block = launch.first_block;
        for write in launch::run(grid, &mut monitor, self.workers, &mut { self.budget })? {
            let storage = &mut storages[write.slot];
            write.apply(storage);
            launch.memory[launch.buffers[write.slot]].copy_cell(storage, write.cell);
        }
        monitor.verdict()
    }
}

fn globals<'a>(storages: &'a [Storage<'a>], places: &[usize]) -> Vec<Global<'a>> {
    let global = |(storage, &place)| Global {
        storage,
        number: SHARED_MEMORY + 1 + place,
        read: true,
        written: true,
    };
    storages.iter().zip(places).map(global).collect()
}

/// The slots of the buffers that are known to be a caller's outputs.
fn outputs(grid: Grid) -> Vec<usize> {
    let group = Group::new(&grid, 0);
    let (view, buffers) = (group.view(0, 0), &grid.kernel.buffers);
    let is_output = |slot: usize| {
        let layout = view.origins().layouts.get(&buffers[slot].buffer)?;
        view.index(layout.is_output, &mut Known::default())
    };
    (0..buffers.len())
        .filter(|&slot| is_output(slot) == Some(1))
        .collect()
}

impl DeviceMemory {
    /// `None` if the host has no room for it.
    pub fn new(length: usize) -> Option<DeviceMemory> {
        let (mut bytes, mut is_written) = (Vec::new(), Vec::new());
        bytes.try_reserve_exact(length).ok()?;
        is_written.try_reserve_exact(length).ok()?;
        bytes.resize(length, 0);
        is_written.resize(length, false);
        Some(DeviceMemory { bytes, is_written })
    }

    fn scalars(&self, buffer: Buffer) -> usize {
        self.bytes.len() / buffer.element().bytes() as usize
    }

    fn storage(&self, buffer: Buffer) -> Storage<'static> {
        let (scalar, size) = (buffer.element(), buffer.element().bytes() as usize);
        let lane = |(bytes, is_written): (&[u8], &[bool])| match is_written[0] {
            true => Value::from_bytes(scalar, bytes).into(),
            false => Flaw::Unwritten(None).into(),
        };
        let cells = self
            .bytes
            .chunks_exact(size)
            .zip(self.is_written.chunks(size));
        Storage {
            cells: cells.map(lane).collect(),
            ..Storage::unwritten(buffer.name(), scalar, 0)
        }
    }

    fn copy_cell(&mut self, storage: &Storage, cell: usize) {
        let (lane, size) = (storage.cells[cell], storage.scalar.bytes() as usize);
        lane.value.to_bytes(&mut self.bytes[cell * size..][..size]);
        self.is_written[cell * size..][..size].fill(lane.flaw.is_none());
    }
}
