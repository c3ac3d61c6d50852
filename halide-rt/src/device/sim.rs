//! The simulator, as a device. A launch has ended when it returns.

use super::driver::{Driver, Finder, Function, Handle, Launch, Limits, NEEDS, Object, Opened};
use super::launch::Kernels;
use super::{Device, DeviceApi, DeviceInfo};
use crate::runtime::sync::{Mutex, lock};
use crate::sim::{self, Session, SharedSession};
use crate::{Error, ErrorKind};
use halide_interpret::{DeviceLaunch, DeviceMemory, Interpreter, Program, Shape};
use halide_ir::{MAX_BLOCK_THREADS, MAX_SHARED_BYTES};
use std::ffi::CStr;
use std::slice;
use std::sync::Arc;

pub const FINDER: Finder = Finder { list, open };

/// The device's memory, for each scalar that a launch may use.
const BYTES_PER_SCALAR: usize = 8;

struct Simulator {
    session: SharedSession,
    /// A handle is a place here plus 1, so that none is null. Freed blocks are empty, and their
    /// places are used again.
    memory: Mutex<Vec<DeviceMemory>>,
}

fn list() -> Result<Vec<DeviceInfo>, Error> {
    Ok(vec![info()])
}

fn info() -> DeviceInfo {
    DeviceInfo {
        api: DeviceApi::Sim,
        index: 0,
        name: "simulator".to_owned(),
        memory: (Interpreter::default().most_scalars * BYTES_PER_SCALAR) as u64,
    }
}

fn open(_: usize) -> Result<Opened, Error> {
    Ok(open_for(Session::usual()?))
}

fn open_for(session: SharedSession) -> Opened {
    let limits = Limits {
        grid: [u32::MAX; 3],
        block: [MAX_BLOCK_THREADS as u32; 3],
        shared_bytes: MAX_SHARED_BYTES as usize,
        abilities: NEEDS.iter().map(|(need, _)| need).sum(),
    };
    let memory = Mutex::new(Vec::new());
    (Arc::new(Simulator { session, memory }), limits)
}

impl Device {
    pub(crate) fn simulated(session: SharedSession) -> Device {
        let (driver, limits) = open_for(session);
        Device::new(info(), limits, Kernels::new(), driver)
    }
}

impl Driver for Simulator {
    fn allocate(&self, bytes: usize) -> Result<Handle, Error> {
        let most_scalars = lock(&self.session).settings.most_scalars;
        let mut memory = lock(&self.memory);
        let most = most_scalars.saturating_mul(BYTES_PER_SCALAR);
        let used: usize = memory.iter().map(|block| block.bytes.len()).sum();
        let block = (bytes <= most.saturating_sub(used)).then(|| DeviceMemory::new(bytes));
        let Some(block) = block.flatten() else {
            let message = format!("the simulator has {most} bytes, and {used} are in use");
            return Err(Error::new(ErrorKind::OutOfMemory, message));
        };
        let free = memory.iter().position(|block| block.bytes.is_empty());
        let place = free.unwrap_or(memory.len());
        if free.is_none() {
            memory.push(DeviceMemory::default());
        }
        memory[place] = block;
        Ok(place as Handle + 1)
    }

    unsafe fn free(&self, memory: Handle) {
        lock(&self.memory)[place(memory)] = DeviceMemory::default();
    }

    unsafe fn upload(&self, to: Handle, from: *const u8, bytes: usize) -> Result<(), Error> {
        let block = &mut lock(&self.memory)[place(to)];
        // SAFETY: The caller's promise that the host has so many bytes.
        block.bytes[..bytes].copy_from_slice(unsafe { slice::from_raw_parts(from, bytes) });
        block.is_written[..bytes].fill(true);
        Ok(())
    }

    unsafe fn download(&self, to: *mut u8, from: Handle, bytes: usize) -> Result<(), Error> {
        let block = &lock(&self.memory)[place(from)];
        // SAFETY: The caller's promise that the host has so many bytes.
        unsafe { to.copy_from_nonoverlapping(block.bytes[..bytes].as_ptr(), bytes) };
        Ok(())
    }

    unsafe fn load(&self, code: &[u8], _: usize) -> Result<Object, Error> {
        Ok(Box::new(sim::program(code)?))
    }

    fn function(&self, module: &Object, name: &CStr) -> Result<Function, Error> {
        let program: &'static Program = *module.downcast_ref().ok_or_else(missing)?;
        let mut kernels = program.function.kernels.iter();
        let kernel = kernels.position(|kernel| kernel.entry_name().as_bytes() == name.to_bytes());
        Ok(Function {
            object: Box::new((program, kernel.ok_or_else(missing)?)),
            threads: MAX_BLOCK_THREADS as usize,
        })
    }

    unsafe fn launch(&self, function: &Object, launch: &Launch) -> Result<(), Error> {
        let &(program, kernel): &(&Program, usize) = function.downcast_ref().ok_or_else(missing)?;
        let (mut session, mut memory) = (lock(&self.session), lock(&self.memory));
        let launch = DeviceLaunch {
            kernel,
            shape: Shape {
                blocks: launch.grid.map(i64::from),
                threads: launch.threads.map(i64::from),
                shared_bytes: launch.shared_bytes as i64,
            },
            first_block: launch.first_block,
            values: launch.values,
            buffers: &launch
                .buffers
                .iter()
                .copied()
                .map(place)
                .collect::<Vec<_>>(),
            memory: &mut memory,
            arguments: &sim::arguments_of(program),
        };
        let result =
            session.run(|settings, watchers| settings.launch(program, launch, watchers))?;
        result.map_err(|stop| Error::new(ErrorKind::Device, stop.to_string()))
    }

    fn sync(&self) -> Result<(), Error> {
        Ok(())
    }
}

fn place(handle: Handle) -> usize {
    handle as usize - 1
}

fn missing() -> Error {
    Error::new(ErrorKind::Device, "the simulator's code lacks the kernel")
}
