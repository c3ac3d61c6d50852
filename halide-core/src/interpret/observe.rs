//! Hooks into a run of the interpreter, and the counters built on them.

use super::Value;
use crate::ir::{Loop, Scalar, Stmt};
use std::collections::BTreeMap;

/// Told of each event before the run goes on. `()` ignores them all.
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
}

impl Observer for () {}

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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessKind {
    Load,
    Store,
    /// An atomic load and store.
    Atomic,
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
    live_bytes: usize,
    stages: Vec<String>,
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

    fn enter_stage(&mut self, name: &str) {
        self.stages.push(name.to_owned());
    }

    fn leave_stage(&mut self, _: &str) {
        self.stages.pop();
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
        if let Some(stage) = self.stages.last() {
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
