//! The sampler. Compiled code stores where it is in its thread's slot, and a thread reads the slots.
//!
//! A store costs far less than reading a clock, which matters for a stage in an inner loop.
//!
//! Each compiled function has a text with a line for itself and one for each stage: a name, a tab,
//! and the bytes that it has on the stack. A slot holds the address of one of those lines, or null.
//!
//! If a sample finds three threads in `blur_x` and one in `blur_y`, they get 3/4 and 1/4 of it. A
//! stage's time is the calls' measured time, multiplied by its share of the samples.

use super::{PipelineProfile, Profile, StageProfile};
use crate::runtime::Runtime;
use crate::runtime::abi::event::{ALLOCATE, BEGIN, END, RELEASE};
use crate::runtime::sync::{Mutex, lock};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};
use std::{ptr, slice, thread};

/// The time between samples.
const INTERVAL: Duration = Duration::from_micros(200);
/// The sampler ends after this many intervals with no call running.
const IDLE_INTERVALS: u32 = 500;

static RECORD: Mutex<Record> = Mutex::new(Record {
    functions: Vec::new(),
    places: BTreeMap::new(),
    slots: Vec::new(),
    running_calls: 0,
    has_sampler: false,
});

thread_local! {
    static SLOT: Arc<AtomicPtr<u8>> = {
        let slot = Arc::<AtomicPtr<u8>>::default();
        lock(&RECORD).slots.push(slot.clone());
        slot
    };
    static STARTS: RefCell<Vec<Instant>> = const { RefCell::new(Vec::new()) };
}

struct Record {
    functions: Vec<Function>,
    /// By the address of the line.
    places: BTreeMap<usize, Place>,
    slots: Vec<Arc<AtomicPtr<u8>>>,
    running_calls: usize,
    has_sampler: bool,
}

/// A line of a function's text, by their positions in the record.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    function: usize,
    line: usize,
}

#[derive(Default)]
struct Function {
    /// The first is for the function itself.
    lines: Vec<Line>,
    calls: u64,
    time: Duration,
    samples: u64,
    heap: Heap,
}

#[derive(Default)]
struct Line {
    name: String,
    stack_bytes: usize,
    /// Each sample is shared among the threads that were working.
    samples: f64,
    thread_samples: u64,
    heap: Heap,
}

#[derive(Default)]
struct Heap {
    live: usize,
    peak: usize,
}

impl Heap {
    fn change(&mut self, bytes: isize) {
        self.live = self.live.saturating_add_signed(bytes);
        self.peak = self.peak.max(self.live);
    }

    fn take_peak(&mut self) -> usize {
        std::mem::replace(&mut self.peak, self.live)
    }
}

/// The `profile` of the runtime's table.
///
/// # Safety
/// When a call begins, `place` points at `bytes` bytes.
pub(crate) unsafe extern "C" fn hook(
    _: *const Runtime,
    event: i32,
    place: *const u8,
    bytes: usize,
) -> *const AtomicPtr<u8> {
    static UNREAD: AtomicPtr<u8> = AtomicPtr::new(ptr::null_mut());
    // A thread that is ending has no slot any more, and is given one that is never sampled.
    let slot = SLOT.try_with(Arc::as_ptr).unwrap_or(&UNREAD);
    match event {
        BEGIN => {
            // SAFETY: For this event `place` points at the function's text, which is `bytes` long.
            lock(&RECORD).begin(unsafe { slice::from_raw_parts(place, bytes) });
            _ = STARTS.try_with(|starts| starts.borrow_mut().push(Instant::now()));
        }
        END => {
            let start = STARTS
                .try_with(|starts| starts.borrow_mut().pop())
                .ok()
                .flatten();
            let (time, mut record) = (start.map(|start| start.elapsed()), lock(&RECORD));
            record.running_calls -= 1;
            let function = record.places[&place.addr()].function;
            let function = &mut record.functions[function];
            function.calls += 1;
            function.time += time.unwrap_or_default();
        }
        ALLOCATE | RELEASE => {
            let change = bytes as isize * if event == RELEASE { -1 } else { 1 };
            let mut record = lock(&RECORD);
            let Place { function, line } = record.places[&place.addr()];
            let function = &mut record.functions[function];
            function.heap.change(change);
            function.lines[line].heap.change(change);
        }
        _ => {}
    }
    slot
}

impl Record {
    fn begin(&mut self, text: &[u8]) {
        if !self.places.contains_key(&text.as_ptr().addr()) {
            let mut function = Function::default();
            for line in text.split(|&byte| byte == b'\n') {
                self.places.insert(
                    line.as_ptr().addr(),
                    Place {
                        function: self.functions.len(),
                        line: function.lines.len(),
                    },
                );
                let line = String::from_utf8_lossy(line);
                let (name, stack) = line.split_once('\t').unwrap_or_default();
                function.lines.push(Line {
                    name: name.to_owned(),
                    stack_bytes: stack.parse().unwrap_or(0),
                    ..Line::default()
                });
            }
            self.functions.push(function);
            print_at_exit();
        }
        self.running_calls += 1;
        if !self.has_sampler {
            self.has_sampler = thread::Builder::new()
                .name("halide-profiler".into())
                .spawn(sample_until_idle)
                .is_ok();
        }
    }

    fn sample(&mut self) {
        // A slot that only the record holds was that of a thread that has ended.
        self.slots.retain(|slot| Arc::strong_count(slot) > 1);
        let places = self
            .slots
            .iter()
            .filter_map(|slot| self.places.get(&slot.load(Relaxed).addr()));
        let mut places = Vec::from_iter(places.copied());
        places.sort_unstable();
        for threads in places.chunk_by(|a, b| a.function == b.function) {
            let function = &mut self.functions[threads[0].function];
            function.samples += 1;
            for &Place { line, .. } in threads {
                function.lines[line].samples += 1.0 / threads.len() as f64;
                function.lines[line].thread_samples += 1;
            }
        }
    }
}

fn sample_until_idle() {
    let mut idle = 0;
    loop {
        thread::sleep(INTERVAL);
        let mut record = lock(&RECORD);
        record.sample();
        idle = if record.running_calls == 0 {
            idle + 1
        } else {
            0
        };
        if idle == IDLE_INTERVALS {
            record.has_sampler = false;
            return;
        }
    }
}

fn print_at_exit() {
    extern "C" fn print() {
        use std::io::Write;
        _ = write!(std::io::stderr(), "{}", Profile::take());
    }
    static REGISTERED: Once = Once::new();
    #[cfg(any(unix, windows))]
    REGISTERED.call_once(|| {
        // SAFETY: This is C's signature, and `atexit` only keeps the pointer to a function.
        unsafe extern "C" {
            safe fn atexit(function: extern "C" fn()) -> i32;
        }
        atexit(print);
    });
}

pub(super) fn take() -> Vec<PipelineProfile> {
    let mut record = lock(&RECORD);
    let called = record
        .functions
        .iter_mut()
        .filter(|function| function.calls > 0);
    called.map(Function::take).collect()
}

impl Function {
    fn take(&mut self) -> PipelineProfile {
        use std::mem::take;
        let time = take(&mut self.time);
        let samples = take(&mut self.samples);
        let name = self.lines[0].name.clone();
        let stages = self.lines.iter_mut().map(|line| {
            let (own, threads) = (take(&mut line.samples), take(&mut line.thread_samples));
            StageProfile {
                name: line.name.clone(),
                time: time.mul_f64(own / samples.max(1) as f64),
                threads: if own > 0.0 { threads as f64 / own } else { 0.0 },
                peak_heap_bytes: line.heap.take_peak(),
                stack_bytes: line.stack_bytes,
            }
        });
        let mut stages = Vec::from_iter(stages);
        stages[0].name = "(other)".to_owned();
        stages.rotate_left(1);
        PipelineProfile {
            name,
            calls: take(&mut self.calls),
            time,
            samples,
            peak_heap_bytes: self.heap.take_peak(),
            stages,
        }
    }
}
