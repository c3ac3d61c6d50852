//! What the thread that forks does, so that calls work in the child.
//!
//! The child has a copy of all memory, but only that one thread. A lock that another thread held
//! would stay locked, so the forking thread takes each lock first. And the pool's threads are gone,
//! so the child gets a new pool.

use super::{memoize, parallel, pool, scratch};
use std::any::Any;
use std::cell::Cell;

thread_local! {
    static HELD: Cell<Option<Box<dyn Any>>> = const { Cell::new(None) };
}

pub fn before() {
    HELD.set(Some(Box::new((memoize::hold(), scratch::hold()))));
}

pub fn after_in_parent() {
    HELD.take();
}

pub fn after_in_child() {
    HELD.take();
    parallel::forget_crews();
    pool::replace();
}
