//! Hooks into a run of the interpreter, and the counters built on them.

use super::{Shape, Value};
use halide_ir::{Expr, Kernel, Loop, Scalar, Stmt, StoreMode};
use std::collections::BTreeMap;
use std::fmt;

/// Told of each event in order, on the caller's thread. `()` ignores them all.
///
/// Statements, iterations, stages and allocations are the host's. Of a kernel it hears block by block.
#[allow(unused_variables)]
pub trait Observer {
    /// A statement is about to run.
    fn statement(&mut self, stmt: &Stmt) {}
    /// An iteration begins. `is_task` says whether it may run beside the loop's others.
    fn iteration(&mut self, of: &Loop, index: i64, is_task: bool) {}
    /// The code that computes a stage begins.
    fn enter_stage(&mut self, name: &str) {}
    fn leave_stage(&mut self, name: &str) {}
    /// A buffer, or a component of a stage, gets memory for so many scalars.
    fn allocate(&mut self, name: &str, scalar: Scalar, elements: usize) {}
    fn release(&mut self, name: &str, scalar: Scalar, elements: usize) {}
    /// One lane touches memory.
    fn access(&mut self, access: &Access) {}
    fn prefetch(&mut self, name: &str, index: i64) {}
    /// The cache of `memoize` is consulted.
    fn recall(&mut self, hit: bool) {}
    fn launch(&mut self, launch: &Launched) {}
    fn begin_block(&mut self) {}
    /// A kernel's thread is about to compute these nodes.
    fn operations(&mut self, stage: Option<&str>, nodes: &mut dyn Iterator<Item = Expr>) {}
    /// A kernel's thread enters, or does not, the first block of the `If` or loop at a position.
    fn branch(&mut self, stage: Option<&str>, thread: usize, position: usize, enters: bool) {}
    /// The threads of a block pass a barrier.
    fn barrier(&mut self, stage: Option<&str>) {}
    fn exchange(&mut self, stage: Option<&str>) {}
    /// What is wrong with the last access, if anything. It becomes a report.
    fn objection(&mut self) -> Option<String> {
        None
    }
    /// False if it needs no accesses, operations or branches, which makes a run quicker.
    fn is_detailed(&self) -> bool {
        true
    }
}

impl Observer for () {
    fn is_detailed(&self) -> bool {
        false
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Launched<'a> {
    pub pipeline: &'a str,
    pub kernel: &'a Kernel,
    pub shape: Shape,
}

/// One thread of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct WorkItem {
    /// Its block's place in the grid.
    pub block: [i64; 3],
    /// Its place in its block.
    pub thread: [i64; 3],
    /// The extents of a block.
    pub block_extents: [i64; 3],
}

impl WorkItem {
    /// Its place among all the threads of the launch.
    pub fn global(&self) -> [i64; 3] {
        [0, 1, 2].map(|axis| self.block[axis] * self.block_extents[axis] + self.thread[axis])
    }

    /// Its number in its block, by which warps are cut.
    pub fn number(&self) -> usize {
        let ([x, y, z], [width, height, _]) = (self.thread, self.block_extents);
        (x + width * (y + height * z)) as usize
    }
}

impl fmt::Display for WorkItem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tuple = |[x, y, z]: [i64; 3]| format!("({x}, {y}, {z})");
        let [global, thread, block] = [self.global(), self.thread, self.block].map(tuple);
        write!(f, "work item {global}, thread {thread} of block {block}")
    }
}

/// An address space.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Space {
    /// Any memory, as the CPU uses it.
    Host,
    /// A device's memory, which all threads see.
    Global,
    /// A block's own.
    Shared,
    /// Tables in a kernel's code.
    Constant,
    /// A thread's own.
    Private,
}

impl fmt::Display for Space {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Access<'a> {
    pub kind: AccessKind,
    /// The buffer's name or, before flattening, the stage's.
    pub name: &'a str,
    /// The index in a buffer or, before flattening, the point of a stage.
    pub place: &'a [i64],
    pub scalar: Scalar,
    /// `None` where nothing defines it.
    pub value: Option<Value>,
    /// The innermost stage that is being computed.
    pub stage: Option<&'a str>,
    pub space: Space,
    /// In a kernel: the bytes from the start of shared memory, or else from the buffer's index 0.
    pub address: i64,
    pub item: Option<WorkItem>,
    /// The instruction, and the operation in it.
    pub site: (usize, usize),
    pub lane: usize,
}

/// What an access does to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AccessKind {
    /// It reads.
    Load,
    /// It writes.
    Store,
    /// An atomic load and store.
    Atomic,
}

impl AccessKind {
    pub(super) fn of(mode: StoreMode) -> AccessKind {
        match mode {
            StoreMode::Atomic(_) => AccessKind::Atomic,
            _ => AccessKind::Store,
        }
    }
}

impl fmt::Display for AccessKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            AccessKind::Load => "a read",
            AccessKind::Store => "a write",
            AccessKind::Atomic => "an atomic update",
        })
    }
}

/// How much work a run did. Accesses count scalars, so a pair stored at one point counts twice.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// Stores, by the innermost stage that was being computed.
    pub computed: BTreeMap<String, u64>,
    /// By buffer, or by stage before flattening, as are the next three.
    pub stores: BTreeMap<String, u64>,
    pub loads: BTreeMap<String, u64>,
    pub prefetches: BTreeMap<String, u64>,
    /// The number of scalars in each allocation, in order.
    pub allocations: BTreeMap<String, Vec<usize>>,
    /// The most scratch memory that was held at once, were there one thread.
    pub peak_bytes: usize,
    /// Iterations of parallel loops.
    pub tasks: u64,
    pub atomics: u64,
    pub cache_hits: u64,
    pub cache_misses: u64,
    /// The name and the shape of each launch, in order.
    pub launches: Vec<(String, Shape)>,
    /// How often a block passed a barrier.
    pub barriers: u64,
    /// How often a block's threads exchanged values.
    pub exchanges: u64,
    live_bytes: usize,
}

fn count(counts: &mut BTreeMap<String, u64>, name: &str) {
    match counts.get_mut(name) {
        Some(count) => *count += 1,
        None => drop(counts.insert(name.to_owned(), 1)),
    }
}

impl Observer for Counters {
    fn iteration(&mut self, _: &Loop, _: i64, is_task: bool) {
        self.tasks += u64::from(is_task);
    }

    fn launch(&mut self, launch: &Launched) {
        self.launches
            .push((launch.kernel.name.clone(), launch.shape));
    }

    fn barrier(&mut self, _: Option<&str>) {
        self.barriers += 1;
    }

    fn exchange(&mut self, _: Option<&str>) {
        self.exchanges += 1;
    }

    fn allocate(&mut self, name: &str, scalar: Scalar, elements: usize) {
        self.allocations
            .entry(name.to_owned())
            .or_default()
            .push(elements);
        self.live_bytes += elements * scalar.bytes() as usize;
        self.peak_bytes = self.peak_bytes.max(self.live_bytes);
    }

    fn release(&mut self, _: &str, scalar: Scalar, elements: usize) {
        self.live_bytes -= elements * scalar.bytes() as usize;
    }

    fn access(&mut self, access: &Access) {
        if access.kind == AccessKind::Load {
            return count(&mut self.loads, access.name);
        }
        self.atomics += u64::from(access.kind == AccessKind::Atomic);
        count(&mut self.stores, access.name);
        if let Some(stage) = access.stage {
            count(&mut self.computed, stage);
        }
    }

    fn prefetch(&mut self, name: &str, _: i64) {
        count(&mut self.prefetches, name);
    }

    fn recall(&mut self, hit: bool) {
        self.cache_hits += u64::from(hit);
        self.cache_misses += u64::from(!hit);
    }
}
