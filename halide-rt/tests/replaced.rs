//! A program with its own executor and allocator. They belong to the process, so this is one test.
//!
//! It also runs with `--no-default-features`.

#[allow(dead_code)]
#[path = "runtime/fake.rs"]
mod fake;

use halide_rt::{ErrorKind, Executor, set_allocator, set_executor};
use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

struct Backwards;

// SAFETY: It runs each task once, on the calling thread.
unsafe impl Executor for Backwards {
    fn threads(&self) -> usize {
        77
    }

    fn run(&self, tasks: u64, task: &(dyn Fn(u64) + Sync)) {
        (0..tasks).rev().for_each(task);
    }
}

/// Refuses to have more than a thousand bytes out at once.
struct Stingy(AtomicUsize);

// SAFETY: The system's allocator does all the work.
unsafe impl GlobalAlloc for Stingy {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if self.0.load(SeqCst) + layout.size() > 1000 {
            return std::ptr::null_mut();
        }
        self.0.fetch_add(layout.size(), SeqCst);
        // SAFETY: The caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        self.0.fetch_sub(layout.size(), SeqCst);
        // SAFETY: The caller's promise.
        unsafe { System.dealloc(memory, layout) }
    }
}

static STINGY: Stingy = Stingy(AtomicUsize::new(0));

/// Runs tasks 1 to 4, of which task `n` needs `n * bytes`, and lists those that got their memory.
fn run_tasks(bytes: usize) -> (Result<(), ErrorKind>, Vec<i64>) {
    let done = Mutex::new(Vec::new());
    let result = fake::call(|table| {
        table.parallel(1, 4, |table, task| {
            table.with_scratch(task as usize * bytes, |block| {
                done.lock().unwrap().push(task);
                (block.addr() % 64) as i32
            })
        })
    });
    (
        result.map_err(|error| error.kind()),
        done.into_inner().unwrap(),
    )
}

#[test]
fn the_executor_and_the_allocator_can_be_replaced_once() {
    let (result, mut done) = run_tasks(300);
    done.sort();
    assert_eq!((result, done), (Ok(()), vec![1, 2, 3, 4]));

    // A block that is out while the allocator changes goes back to where it came from.
    let replace = |_| i32::from(set_allocator(&STINGY).is_err());
    fake::call(|table| table.with_scratch(5000, replace)).unwrap();
    set_executor(&Backwards).unwrap();

    assert_eq!(run_tasks(100), (Ok(()), vec![4, 3, 2, 1]));
    assert_eq!(run_tasks(300), (Err(ErrorKind::OutOfMemory), vec![]));
    assert_eq!(STINGY.0.load(SeqCst), 0);
    assert_eq!(fake::call(|table| table.thread_count() as i32 - 77), Ok(()));

    let error = set_executor(&Backwards).unwrap_err();
    assert_eq!(error.to_string(), "the executor has been set already");
    assert!(set_allocator(&STINGY).is_err());
}
