//! One call of a compiled function, and the table through which it calls back.

use super::abi::error_code::{self, EXTERNAL, OUT_OF_MEMORY};
use super::abi::{Argument, Bytes, Entry, Part, RawBuffer, Runtime, Task, slice_or_empty};
use super::layouts::{self, Phase};
use super::platform::{self, Platform};
use super::sync::{Mutex, lock};
use super::{argument, kernels, memoize, settings};
use crate::language::outside::take_failure;
#[cfg(feature = "std")]
use crate::profile::hook as profile;
use crate::{Buffer, Device, Error, ErrorKind, Region};
use alloc::{borrow::ToOwned, format, string::String};
use core::ffi::c_void;
use core::ptr::{self, NonNull};
#[cfg(not(feature = "std"))]
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// The code of a report that is a `dbg!`, and no failure.
const PRINT: i32 = 0;

/// Runs a compiled function of the pipeline called `name`.
///
/// # Safety
/// The processor can run `entry`, and `arguments` are as its parameters say.
pub unsafe fn call(name: &str, entry: Entry, arguments: &[Argument]) -> Result<(), Error> {
    // SAFETY: The contract is the same, and with no device no buffer needs a mirror.
    unsafe { call_with(name, entry, arguments, None) }
}

/// # Safety
/// As for [`call`]. If there is a device, each buffer has a mirror.
#[inline]
pub(super) unsafe fn call_with(
    name: &str,
    entry: Entry,
    arguments: &[Argument],
    device: Option<&Device>,
) -> Result<(), Error> {
    settings::check()?;
    let call = Call {
        table: TABLE,
        name,
        arguments,
        entry,
        device,
        error: Mutex::new(None),
        platform: Platform::current(),
        phase: AtomicU8::new(Phase::AsGiven as u8),
    };
    // SAFETY: The processor runs the entry and the arguments fit it, by this function's contract.
    // The table is the first field of a `repr(C)` struct, so its address is that of the whole
    // `Call`.
    match unsafe { entry(ptr::from_ref(&call).cast(), arguments.as_ptr()) } {
        0 => Ok(()),
        code => Err(lock(&call.error).take().unwrap_or_else(|| {
            Error::new(kind_of(code), format!("{name}: failed with code {code}"))
        })),
    }
}

/// Runs a function from `lower_required`, whose inputs have `dimensions` dimensions in all.
///
/// # Safety
/// As for [`call`], with the last argument left out.
pub unsafe fn required(
    name: &str,
    entry: Entry,
    arguments: &[Argument],
    dimensions: usize,
) -> Result<RequiredRegions, Error> {
    let mut bounds = Buffer::<i64, 1>::try_new([2 * dimensions])?;
    let mut view = bounds.view_mut();
    let raw = RawBuffer::output(&mut view);
    // SAFETY: The caller's promise, and the last argument has room for every dimension.
    unsafe { call(name, entry, &[arguments, &[argument(&raw)]].concat()) }?;
    let (name, bounds) = (name.to_owned(), bounds.to_vec().into_iter());
    Ok(RequiredRegions { name, bounds })
}

/// Refuses a part of a larger image, for code from an archive that is too old to be told of the whole.
/// Such code would take the part's edges for the image's.
pub fn refuse_part<const N: usize>(name: &str, region: Region<N>) -> Result<(), Error> {
    let whole = region.whole();
    if (whole.mins(), whole.extents()) == (region.mins(), region.extents()) {
        return Ok(());
    }
    let message = format!(
        "{name}: its prebuilt code is too old for a part such as {region}: run `cargo halide prebuild` again"
    );
    Err(Error::new(ErrorKind::Unsupported, message))
}

/// The regions that a pipeline needs of its inputs, in order.
pub struct RequiredRegions {
    name: String,
    bounds: alloc::vec::IntoIter<i64>,
}

impl RequiredRegions {
    /// The region of the next input.
    pub fn take<const N: usize>(&mut self) -> Result<Region<N>, Error> {
        let (mut mins, mut extents) = ([0; N], [0; N]);
        let mut next = || i32::try_from(self.bounds.next()?).ok();
        let read = mins
            .iter_mut()
            .zip(&mut extents)
            .try_for_each(|(min, extent)| {
                *min = next()?;
                *extent = next()?.max(0) as usize;
                Some(())
            });
        let region = read.and_then(|()| Region::try_new(mins, extents).ok());
        region.ok_or_else(|| {
            let message = format!("{}: a required region does not fit in i32", self.name);
            Error::new(ErrorKind::Overflow, message)
        })
    }
}

/// The state of one call. Compiled code sees only the table at its start.
#[repr(C)]
pub(super) struct Call<'a> {
    table: Runtime,
    pub name: &'a str,
    pub arguments: &'a [Argument],
    pub device: Option<&'a Device>,
    pub entry: Entry,
    /// The first failure that was reported.
    error: Mutex<Option<Error>>,
    pub platform: Platform,
    /// A [`Phase`]. It changes only while no task is running.
    phase: AtomicU8,
}

impl Call<'_> {
    /// # Safety
    /// `runtime` is the table of a call that is still running.
    pub unsafe fn of<'a>(runtime: *const Runtime) -> &'a Call<'a> {
        // SAFETY: `call_with` made the pointer from a whole `Call`, which lives until the call
        // ends.
        unsafe { &*runtime.cast() }
    }

    pub fn enter(&self, phase: Phase) {
        self.phase.store(phase as u8, Relaxed);
    }

    pub fn has_reached(&self, phase: Phase) -> bool {
        self.phase.load(Relaxed) >= phase as u8
    }

    /// Runs a parallel loop, and returns 0 or the code of a task that failed.
    pub fn run(&self, tasks: u64, body: &(dyn Fn(u64) -> i32 + Sync)) -> i32 {
        if self.has_reached(Phase::DividedAmongThreads) {
            return (0..tasks).map(body).find(|&code| code != 0).unwrap_or(0);
        }
        self.platform.run(tasks, body)
    }

    #[cold]
    pub fn fail(&self, code: i32, message: String) {
        self.fail_with(Error::new(kind_of(code), message));
    }

    #[cold]
    pub fn fail_with(&self, error: Error) {
        lock(&self.error).get_or_insert(error);
    }
}

fn kind_of(code: i32) -> ErrorKind {
    match code {
        EXTERNAL => ErrorKind::External,
        error_code::OUT_OF_BOUNDS => ErrorKind::OutOfBounds,
        error_code::OVERFLOW => ErrorKind::Overflow,
        OUT_OF_MEMORY => ErrorKind::OutOfMemory,
        error_code::PRECONDITION => ErrorKind::Precondition,
        error_code::PANIC => ErrorKind::Panic,
        _ => ErrorKind::Other,
    }
}

const TABLE: Runtime = Runtime {
    allocate,
    release,
    parallel_for,
    thread_count,
    report,
    recall,
    remember,
    allocate_mirror: kernels::allocate_mirror,
    release_mirror: kernels::release_mirror,
    use_on_host: kernels::use_on_host,
    launch: kernels::launch,
    simulate: super::simulate::simulate,
    profile,
    deliver: super::results::deliver,
    copy: layouts::copy,
    reorient: layouts::reorient,
    divide: layouts::divide,
};

unsafe extern "C" fn allocate(runtime: *const Runtime, bytes: usize) -> *mut c_void {
    // SAFETY: Compiled code passes the table that it was given.
    let call = unsafe { Call::of(runtime) };
    let Some(memory) = call.platform.allocate(bytes) else {
        let message = format!("{}: there is no memory for {bytes} bytes", call.name);
        call.fail(OUT_OF_MEMORY, message);
        return ptr::null_mut();
    };
    memory.as_ptr().cast()
}

unsafe extern "C" fn release(runtime: *const Runtime, memory: *mut c_void, bytes: usize) {
    let Some(memory) = NonNull::new(memory.cast()) else {
        return;
    };
    // SAFETY: Compiled code passes its table, and a block that it allocated with this size.
    unsafe { Call::of(runtime).platform.release(memory, bytes) }
}

unsafe extern "C" fn parallel_for(
    runtime: *const Runtime,
    task: Task,
    closure: *const c_void,
    min: i64,
    extent: i64,
) -> i32 {
    struct Body {
        runtime: *const Runtime,
        task: Task,
        closure: *const c_void,
    }
    // SAFETY: A `Call` is shared through its locks and atomics, and the compiler has proved that
    // the tasks of a parallel loop do not race.
    unsafe impl Sync for Body {}

    // SAFETY: Compiled code passes the table that it was given.
    let call = unsafe { Call::of(runtime) };
    let body = &Body {
        runtime,
        task,
        closure,
    };
    let run = move |step: u64| {
        let &Body {
            runtime,
            task,
            closure,
        } = body;
        // SAFETY: The closure outlives the loop, and the index is within it.
        unsafe { task(runtime, closure, min + step as i64) }
    };
    call.run(extent.max(0) as u64, &run)
}

#[cfg(not(feature = "std"))]
extern "C" fn profile(_: *const Runtime, _: i32, _: *const u8, _: usize) -> *const AtomicPtr<u8> {
    static UNREAD: AtomicPtr<u8> = AtomicPtr::new(ptr::null_mut());
    &UNREAD
}

unsafe extern "C" fn thread_count(runtime: *const Runtime) -> i64 {
    // SAFETY: Compiled code passes the table that it was given.
    match unsafe { Call::of(runtime) }.has_reached(Phase::DividedAmongThreads) {
        true => 1,
        false => platform::thread_count() as i64,
    }
}

unsafe extern "C" fn report(runtime: *const Runtime, code: i32, parts: *const Part, count: usize) {
    // SAFETY: Compiled code passes its table and `count` well-formed parts.
    unsafe {
        let parts = slice_or_empty(parts, count).iter();
        let call = Call::of(runtime);
        let message = match (code == EXTERNAL).then(take_failure).flatten() {
            Some(failure) => format!("{}: {failure}", call.name),
            None => parts.map(|part| part.to_text()).collect(),
        };
        match code {
            #[cfg(feature = "std")]
            PRINT => std::eprintln!("{message}"),
            #[cfg(not(feature = "std"))]
            PRINT => {}
            _ => call.fail(code, message),
        }
    }
}

unsafe extern "C" fn recall(
    runtime: *const Runtime,
    blocks: *const Bytes,
    keys: usize,
    results: usize,
) -> i32 {
    // SAFETY: Compiled code passes its table, its keys, and room for its results.
    unsafe {
        let call = Call::of(runtime);
        let (keys, results) = slice_or_empty(blocks, keys + results).split_at(keys);
        let is_hit = memoize::recall(call.entry as usize, keys, results);
        #[cfg(feature = "std")]
        if is_hit && let Some(recorder) = &call.platform.recorder {
            recorder.count_memoize_hit();
        }
        is_hit.into()
    }
}

unsafe extern "C" fn remember(
    runtime: *const Runtime,
    blocks: *const Bytes,
    keys: usize,
    results: usize,
) {
    // SAFETY: Compiled code passes its table, its keys and its results.
    unsafe {
        let (keys, results) = slice_or_empty(blocks, keys + results).split_at(keys);
        memoize::remember(Call::of(runtime).entry as usize, keys, results);
    }
}
