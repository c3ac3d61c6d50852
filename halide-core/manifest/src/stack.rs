//! A thread with room for the compiler's recursion.

/// The stack that the compiler's recursion needs for programs within the stated limits.
pub const STACK_BYTES: usize = 512 << 20;

/// Runs `work` on a thread whose stack has [`STACK_BYTES`], and passes on its panic.
pub fn with_large_stack<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| {
        std::thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, work)
            .expect("the compiler's thread starts")
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
