//! Rust closures in the place of compiled code.

use halide_rt::Error;
use halide_rt::runtime::{self, Argument, Bytes, Part, Runtime, argument};
use std::ffi::c_void;
use std::ptr;

type Body<'a> = &'a (dyn Fn(Table, i64) -> i32 + Sync);

/// Calls `body` as the pipeline `fake`.
pub fn call(body: impl Fn(Table) -> i32 + Sync) -> Result<(), Error> {
    unsafe extern "C" fn entry(runtime: *const Runtime, arguments: *const Argument) -> i32 {
        // SAFETY: `call` passes a `Body` as the only argument.
        unsafe { task(runtime, *arguments, 0) }
    }
    let body: Body = &|table, _| body(table);
    // SAFETY: That is what `entry` takes.
    unsafe { runtime::call("fake", entry, &[argument(&body)]) }
}

unsafe extern "C" fn task(runtime: *const Runtime, closure: *const c_void, index: i64) -> i32 {
    // SAFETY: Every closure in this file is a `Body`.
    unsafe { (*closure.cast::<Body>())(Table(runtime), index) }
}

#[derive(Clone, Copy)]
pub struct Table(*const Runtime);

impl Table {
    fn functions(self) -> Runtime {
        // SAFETY: A table is only used during its call.
        unsafe { *self.0 }
    }

    pub fn parallel(self, min: i64, extent: i64, body: impl Fn(Table, i64) -> i32 + Sync) -> i32 {
        let body: Body = &body;
        // SAFETY: `task` takes a `Body`.
        unsafe { (self.functions().parallel_for)(self.0, task, argument(&body), min, extent) }
    }

    pub fn thread_count(self) -> i64 {
        // SAFETY: It takes only its table.
        unsafe { (self.functions().thread_count)(self.0) }
    }

    /// Runs `body` on a block of scratch memory, or fails as compiled code does.
    pub fn with_scratch(self, bytes: usize, body: impl FnOnce(*mut u8) -> i32) -> i32 {
        // SAFETY: The block is released once, with its size.
        unsafe {
            let block = (self.functions().allocate)(self.0, bytes);
            if block.is_null() {
                return -11;
            }
            let code = body(block.cast());
            (self.functions().release)(self.0, block, bytes);
            code
        }
    }

    /// Reports a text, followed by values as their kinds and bits.
    pub fn fail(self, code: i32, text: &str, values: &[(u64, u64)]) -> i32 {
        let part = |(kind, bits), text| Part { kind, bits, text };
        let mut parts = vec![part((0, text.len() as u64), text.as_ptr())];
        parts.extend(values.iter().map(|value| part(*value, ptr::null())));
        // SAFETY: The text outlives the call.
        unsafe { (self.functions().report)(self.0, code, parts.as_ptr(), parts.len()) };
        code
    }

    /// Fills `result` from the cache, or else by `compute`.
    pub fn memoized(self, keys: &[&[u8]], result: &mut [u8], compute: impl FnOnce(&mut [u8])) {
        let blocks = |result: &mut [u8]| {
            let keys = keys.iter().map(|key| (key.as_ptr().cast_mut(), key.len()));
            let blocks = keys.chain([(result.as_mut_ptr(), result.len())]);
            let blocks = blocks.map(|(start, length)| (start.cast(), length));
            Vec::from_iter(blocks.map(|(start, length)| Bytes { start, length }))
        };
        // SAFETY: The keys are only read, and the result is borrowed mutably.
        unsafe {
            if (self.functions().recall)(self.0, blocks(result).as_ptr(), keys.len(), 1) == 0 {
                compute(result);
                (self.functions().remember)(self.0, blocks(result).as_ptr(), keys.len(), 1);
            }
        }
    }
}

pub fn pool(threads: usize) -> rayon::ThreadPool {
    let builder = rayon::ThreadPoolBuilder::new().num_threads(threads);
    builder.build().unwrap()
}
