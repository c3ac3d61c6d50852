//! The threads and the memory that calls use, which a program can replace.

use super::{ALIGNMENT, settings};
use crate::{Error, ErrorKind};
use alloc::format;
use core::alloc::{GlobalAlloc, Layout};
use core::ptr::NonNull;
use core::sync::atomic::{AtomicI32, AtomicUsize, Ordering::Relaxed};
use spin::Once;

/// Runs the parallel loops of pipelines, in the place of rayon. See [`set_executor`].
///
/// # Safety
/// [`run`](Self::run) must call `task` exactly once for each index below `tasks` and for no other,
/// and every call must happen before it returns.
pub unsafe trait Executor: Sync {
    /// How many tasks can run at once. `split_per_thread` sizes its pieces by this.
    fn threads(&self) -> usize;

    /// Runs the tasks, in any order and on any threads. None waits for another, but one may call
    /// `run` again. A panic aborts the program.
    fn run(&self, tasks: u64, task: &(dyn Fn(u64) + Sync));
}

type Allocator = &'static (dyn GlobalAlloc + Sync);

static EXECUTOR: Once<&'static dyn Executor> = Once::new();
static ALLOCATOR: Once<Allocator> = Once::new();

/// Gives the parallel loops of all later calls to `executor`. `HALIDE_THREADS` does not cap it.
///
/// # Errors
/// If an executor has been set before.
pub fn set_executor(executor: &'static dyn Executor) -> Result<(), Error> {
    set(&EXECUTOR, executor, "executor")
}

/// Takes the scratch memory of all later calls from `allocator`, with no cache in between.
///
/// A call returns each block before it ends, and gives an [`ErrorKind::OutOfMemory`] if it is
/// refused one. Buffers, errors and the results of `memoize` stay with the global allocator.
///
/// # Errors
/// If an allocator has been set before.
pub fn set_allocator(allocator: &'static (dyn GlobalAlloc + Sync)) -> Result<(), Error> {
    set(&ALLOCATOR, allocator, "allocator")
}

fn set<T>(slot: &Once<T>, value: T, name: &str) -> Result<(), Error> {
    let mut offered = Some(value);
    slot.call_once(|| offered.take().expect("it is taken only here"));
    offered.map_or(Ok(()), |_| {
        let message = format!("the {name} has been set already");
        Err(Error::new(ErrorKind::Environment, message))
    })
}

/// The threads that a parallel loop of the calling thread would have.
pub fn thread_count() -> usize {
    let threads = EXECUTOR.get().map(|executor| executor.threads());
    threads.map_or_else(settings::pool_threads, |threads| {
        threads.clamp(1, MOST_THREADS)
    })
}

/// Keeps compiled code's arithmetic on the number of threads from overflowing.
const MOST_THREADS: usize = u16::MAX as usize;

/// The threads and the memory of one call.
pub(super) struct Platform {
    /// Fixed when the call begins, so that each block goes back to where it came from.
    allocator: Option<Allocator>,
    #[cfg_attr(not(feature = "std"), expect(dead_code))]
    busy_helpers: AtomicUsize,
    #[cfg(feature = "std")]
    pub recorder: Option<alloc::sync::Arc<super::probe::Recorder>>,
}

impl Platform {
    #[inline]
    pub fn current() -> Platform {
        Platform {
            allocator: ALLOCATOR.get().copied(),
            busy_helpers: AtomicUsize::new(0),
            #[cfg(feature = "std")]
            recorder: super::probe::current(),
        }
    }

    pub fn allocate(&self, bytes: usize) -> Option<NonNull<u8>> {
        #[cfg(feature = "std")]
        match (&self.recorder, self.allocator) {
            (Some(recorder), _) => return recorder.allocate(bytes),
            (None, None) => return super::scratch::allocate(bytes),
            (None, Some(_)) => {}
        }
        let layout = layout_of(bytes)?;
        // SAFETY: The size is not zero.
        NonNull::new(unsafe {
            match self.allocator {
                Some(allocator) => allocator.alloc(layout),
                None => alloc::alloc::alloc(layout),
            }
        })
    }

    /// # Safety
    /// `start` came from [`Self::allocate`] with this size, and is not used again.
    pub unsafe fn release(&self, start: NonNull<u8>, bytes: usize) {
        // SAFETY: The caller's promise, and these are the cases of `allocate`.
        unsafe {
            #[cfg(feature = "std")]
            match (&self.recorder, self.allocator) {
                (Some(recorder), _) => return recorder.release(start, bytes),
                (None, None) => return super::scratch::release(start, bytes),
                (None, Some(_)) => {}
            }
            let layout = layout_of(bytes).unwrap_unchecked();
            match self.allocator {
                Some(allocator) => allocator.dealloc(start.as_ptr(), layout),
                None => alloc::alloc::dealloc(start.as_ptr(), layout),
            }
        }
    }

    /// Runs `body` on `0..tasks`, and returns 0 or the code of a task that failed.
    pub fn run(&self, tasks: u64, body: &(dyn Fn(u64) -> i32 + Sync)) -> i32 {
        if let (2.., Some(executor)) = (tasks, EXECUTOR.get()) {
            return run_on(*executor, tasks, body);
        }
        #[cfg(feature = "std")]
        if tasks > 1
            && let threads @ 2.. = settings::pool_threads()
        {
            return super::parallel::run(tasks, threads, &self.busy_helpers, body);
        }
        (0..tasks).map(body).find(|&code| code != 0).unwrap_or(0)
    }
}

fn layout_of(bytes: usize) -> Option<Layout> {
    Layout::from_size_align(bytes.max(1), ALIGNMENT).ok()
}

fn run_on(executor: &dyn Executor, tasks: u64, body: &(dyn Fn(u64) -> i32 + Sync)) -> i32 {
    let failure = AtomicI32::new(0);
    executor.run(tasks, &|task| {
        if failure.load(Relaxed) == 0 {
            match body(task) {
                0 => {}
                code => failure.store(code, Relaxed),
            }
        }
    });
    failure.into_inner()
}
