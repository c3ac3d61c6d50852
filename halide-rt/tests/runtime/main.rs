//! Buffers, and the runtime as compiled code sees it.

mod abi;
mod buffers;
mod calls;
mod environment;
mod fake;
mod memory;
mod threads;
