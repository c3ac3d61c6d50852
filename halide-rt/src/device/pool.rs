//! Device memory, which is kept for reuse because drivers are slow to give and take it.
//!
//! A block comes back as soon as its last kernel is queued. That is safe because a pool serves one
//! queue, on which the block's next user runs later.

use super::driver::{Driver, Handle};
use super::{Device, DeviceApi};
use crate::runtime::sync::{Mutex, lock};
use crate::{Error, ErrorKind};
use alloc::{format, sync::Arc, vec::Vec};

// What a pool keeps, at most. It also keeps no more than a quarter of the device's memory.
const MOST_IDLE_BLOCKS: usize = 256;
const MOST_IDLE_BYTES: u64 = 4 << 30;

pub(super) struct Pool {
    driver: Arc<dyn Driver>,
    most_bytes: u64,
    idle: Mutex<Idle>,
}

#[derive(Default)]
struct Idle {
    /// The oldest comes first.
    blocks: Vec<Block>,
    bytes: u64,
}

#[derive(Clone, Copy)]
pub(super) struct Block {
    pub handle: Handle,
    bytes: usize,
}

impl Device {
    pub(super) fn allocate(&self, bytes: usize) -> Result<Block, Error> {
        // An atomic update of a narrow value swaps the whole word around it, so sizes are rounded
        // up to 4 bytes. The simulator checks each access against the exact size.
        let slack = if self.info().api == DeviceApi::Sim {
            0
        } else {
            3
        };
        let bytes = bytes.max(1).saturating_add(slack) & !slack;
        if let Some(block) = self.0.pool.take(bytes) {
            return Ok(block);
        }
        match self.with_retry(|driver| driver.allocate(bytes)) {
            Ok(handle) => Ok(Block { handle, bytes }),
            Err(error) => Err(error.within(format!("no device memory for {bytes} bytes"))),
        }
    }

    /// # Safety
    /// It came from [`Self::allocate`], and only work that is already queued may use it.
    pub(super) unsafe fn release(&self, block: Block) {
        let pool = &self.0.pool;
        let mut idle = lock(&pool.idle);
        // One that cannot stay goes first, and so does not drive out the others.
        let is_too_big = block.bytes as u64 > pool.most_bytes;
        let place = if is_too_big { 0 } else { idle.blocks.len() };
        idle.blocks.insert(place, block);
        idle.bytes += block.bytes as u64;
        let mut surplus = Vec::new();
        while idle.bytes > pool.most_bytes || idle.blocks.len() > MOST_IDLE_BLOCKS {
            surplus.push(idle.remove(0));
        }
        drop(idle);
        pool.free(&surplus);
    }

    /// Calls the driver, and once more with the pools emptied if memory ran out. OpenCL may find
    /// that out only when a block is first used.
    pub(super) fn with_retry<T>(
        &self,
        call: impl Fn(&dyn Driver) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let result = call(&*self.0.driver).or_else(|error| {
            if error.kind() != ErrorKind::OutOfMemory {
                return Err(error);
            }
            self.0.pool.empty();
            release_pools();
            call(&*self.0.driver)
        });
        result.map_err(|error| self.blame(error))
    }
}

/// Gives every registered device's idle memory back to its driver.
pub(crate) fn release_pools() {
    for device in Device::all() {
        device.0.pool.empty();
    }
}

impl Pool {
    pub fn new(driver: Arc<dyn Driver>, device_bytes: u64) -> Pool {
        Pool {
            driver,
            most_bytes: MOST_IDLE_BYTES.min(device_bytes / 4),
            idle: Mutex::new(Idle::default()),
        }
    }

    /// The newest block that wastes at most a quarter, as it is the likeliest to be in a cache.
    fn take(&self, bytes: usize) -> Option<Block> {
        let mut idle = lock(&self.idle);
        let fits = |block: &Block| block.bytes >= bytes && block.bytes - bytes <= bytes / 4;
        let place = idle.blocks.iter().rposition(fits)?;
        Some(idle.remove(place))
    }

    pub fn empty(&self) {
        let idle = core::mem::take(&mut *lock(&self.idle));
        self.free(&idle.blocks);
    }

    fn free(&self, blocks: &[Block]) {
        for block in blocks {
            // SAFETY: It was released, and has left the pool.
            unsafe { self.driver.free(block.handle) }
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.empty();
    }
}

impl Idle {
    fn remove(&mut self, place: usize) -> Block {
        self.bytes -= self.blocks[place].bytes as u64;
        self.blocks.remove(place)
    }
}
