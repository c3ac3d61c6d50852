//! The limits of GPUs, and the shape of a typical one. A driver reports its own device's limits at
//! run time, and a launch is checked against those too.

/// The most threads in a block, on any device.
pub const MAX_BLOCK_THREADS: i64 = 1024;
/// CUDA's limit on the third extent of a block.
pub const MAX_BLOCK_DEPTH: i64 = 64;
/// The most shared memory that a block has, on any device.
pub const MAX_SHARED_BYTES: i64 = 227 << 10;
/// The shared memory that every device gives a block.
pub const ASSURED_SHARED_BYTES: i64 = 32 << 10;
/// The most lanes that exchange values.
pub const WARP_LANES: i64 = 32;
/// What index 0 of a kernel's buffers, shared ones included, is aligned to, in bytes.
pub const DEVICE_ALIGNMENT: i64 = 16;

/// The parts of a GPU that decide how quick a kernel is, and never whether it runs.
#[derive(Clone, Copy, Debug)]
pub struct GpuShape {
    pub multiprocessors: u32,
    /// The shared memory of one multiprocessor, which its resident blocks divide between them.
    pub shared_bytes: u32,
    pub most_resident_blocks: u32,
    /// The registers of one multiprocessor, which its resident threads divide between them.
    pub registers: u32,
    /// The threads on one multiprocessor that hide the latency of memory.
    pub busy_threads: u32,
    /// A request to global memory moves a whole number of sectors.
    pub sector_bytes: u32,
    /// Shared memory serves one word from each of its banks at a time.
    pub banks: u32,
    pub bank_bytes: u32,
}

/// What automatic schedules are priced for, and the simulator's profile counts by.
pub const TYPICAL_GPU: GpuShape = GpuShape {
    multiprocessors: 128,
    shared_bytes: 160 << 10,
    most_resident_blocks: 16,
    registers: 1 << 16,
    busy_threads: 768,
    sector_bytes: 32,
    banks: 32,
    bank_bytes: 4,
};
