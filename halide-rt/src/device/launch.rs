//! Loading a kernel, checking that the device can run it, and queueing it.

use super::driver::{Function, Launch, NEEDS, Object};
use super::{Device, DeviceApi, Mirror};
use crate::runtime::sync::{Mutex, lock};
use crate::runtime::{Code, Kernel, Shape, abi};
use crate::{Error, ErrorKind};
use alloc::collections::{BTreeMap, btree_map::Entry};
use alloc::{format, string::String, sync::Arc, vec::Vec};
use core::array;
use core::ffi::CStr;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// What one context has loaded, by the [`number`]s of the descriptors.
pub(super) struct Kernels(Mutex<Loaded>);

#[derive(Default)]
struct Loaded {
    functions: BTreeMap<usize, Arc<Function>>,
    modules: BTreeMap<usize, Object>,
}

impl Device {
    /// # Safety
    /// The arguments are as for the runtime's `launch`.
    pub(crate) unsafe fn launch(
        &self,
        kernel: &Kernel,
        shape: &Shape,
        mirrors: &[&Mirror],
        values: &[u64],
    ) -> Result<(), Error> {
        if shape.grid.iter().any(|&blocks| blocks < 1) {
            return Ok(());
        }
        // SAFETY: The caller's promise that the compiler made the descriptor.
        let (function, writes, sizes) = unsafe {
            let (writes, sizes) = (kernel.writes.as_slice(), kernel.sizes.as_slice());
            (self.function(kernel)?, writes, sizes)
        };
        self.check(shape, &function)?;
        let mut buffers = Vec::with_capacity(mirrors.len());
        for (mirror, &writes) in mirrors.iter().zip(writes) {
            // SAFETY: Compiled code writes only its outputs and its own allocations.
            buffers.push(unsafe { mirror.use_on(self, writes != 0) }?);
        }
        // A grid that is larger than the device takes is launched in pieces, each of which is told
        // its first block. With a limit of 65535, 70000 blocks are `0..65535` and `65535..70000`.
        let most = self.0.limits.grid.map(i64::from);
        let starts = |axis: usize| (0..shape.grid[axis]).step_by(most[axis] as usize);
        for z in starts(2) {
            for y in starts(1) {
                for x in starts(0) {
                    let first_block = [x, y, z];
                    let left = |axis: usize| shape.grid[axis] - first_block[axis];
                    let piece = Launch {
                        grid: array::from_fn(|axis| left(axis).min(most[axis]) as u32),
                        first_block,
                        threads: shape.threads.map(|threads| threads as u32),
                        shared_bytes: shape.shared_bytes as usize,
                        buffers: &buffers,
                        values,
                        sizes,
                    };
                    // SAFETY: The caller's promise, and the piece is within the limits.
                    self.with_retry(|driver| unsafe { driver.launch(&function.object, &piece) })?;
                }
            }
        }
        Ok(())
    }

    fn check(&self, shape: &Shape, function: &Function) -> Result<(), Error> {
        let (limits, [x, y, z]) = (&self.0.limits, shape.threads);
        let fits = |axis: usize| (1..=limits.block[axis].into()).contains(&shape.threads[axis]);
        if x.saturating_mul(y).saturating_mul(z) > function.threads as i64 || !(0..3).all(fits) {
            return Err(self.refuse(format!(
                "a block of {x} x {y} x {z} threads is too large: this kernel may have {} in all, \
                within {:?}",
                function.threads, limits.block
            )));
        }
        if !(0..=limits.shared_bytes as i64).contains(&shape.shared_bytes) {
            return Err(self.refuse(format!(
                "a block needs {} bytes of shared memory, but may have {}",
                shape.shared_bytes, limits.shared_bytes
            )));
        }
        Ok(())
    }

    /// # Safety
    /// The compiler made the descriptor.
    unsafe fn function(&self, kernel: &Kernel) -> Result<Arc<Function>, Error> {
        let mut loaded = lock(&self.0.kernels.0);
        let Loaded { functions, modules } = &mut *loaded;
        let place = match functions.entry(number(&kernel.state)) {
            Entry::Occupied(found) => return Ok(found.get().clone()),
            Entry::Vacant(place) => place,
        };
        // SAFETY: In a descriptor that the compiler made, `code` is valid and `name` ends in a
        // zero.
        let (code, name) = unsafe { (&*kernel.code, CStr::from_ptr(kernel.name)) };
        let module = match modules.entry(number(&code.state)) {
            Entry::Occupied(found) => found.into_mut(),
            // SAFETY: The compiler made the kernel's descriptor, and so the one that it points at.
            Entry::Vacant(place) => place.insert(unsafe { self.load(kernel.code) }?),
        };
        let function = self.with_retry(|driver| driver.function(module, name))?;
        Ok(place.insert(Arc::new(function)).clone())
    }

    /// # Safety
    /// The compiler made the descriptor.
    unsafe fn load(&self, code: *const Code) -> Result<Object, Error> {
        // SAFETY: The compiler made the descriptor, so it can be read.
        let needs = usize::from(unsafe { (*code).needs });
        let missing = needs & !self.0.limits.abilities;
        if let Some((_, need)) = NEEDS.iter().find(|(bit, _)| missing & bit != 0) {
            let message = format!("it lacks {need}, and so cannot give the CPU's results");
            return Err(self.refuse(message));
        }
        let api = self.info().api;
        let place = match api {
            DeviceApi::Cuda => abi::api::CUDA,
            DeviceApi::OpenCl => abi::api::OPEN_CL,
            DeviceApi::Sim => abi::api::SIMULATOR,
        };
        // SAFETY: The compiler made the descriptor, and it lasts as long as the code that is
        // calling.
        let form = unsafe { Code::form(code, place) };
        if form.is_empty() {
            return Err(self.refuse(format!("the kernel was not compiled for {}", api.name())));
        }
        // SAFETY: The compiler made the form, and ended it with a zero.
        self.with_retry(|driver| unsafe { driver.load(form, needs) })
    }

    #[cold]
    fn refuse(&self, message: String) -> Error {
        self.blame(Error::new(ErrorKind::Unsupported, message))
    }
}

impl Kernels {
    pub fn new() -> Arc<Kernels> {
        Arc::new(Kernels(Mutex::new(Loaded::default())))
    }
}

/// A number for a descriptor that no other ever has, which is kept in its `state`. Its address
/// would not do: other code may be loaded there later.
fn number(state: &AtomicUsize) -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(1);
    if state.load(Relaxed) == 0 {
        _ = state.compare_exchange(0, NEXT.fetch_add(1, Relaxed), Relaxed, Relaxed);
    }
    state.load(Relaxed)
}
