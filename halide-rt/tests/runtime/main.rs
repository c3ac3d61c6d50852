//! Buffers, and the runtime as compiled code sees it.

mod buffers;
mod calls;
mod environment;
mod fake;
mod memory;
mod threads;
