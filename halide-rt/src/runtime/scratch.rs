//! Memory for stages, kept between tasks and calls so that it is not faulted in again.
//!
//! Small blocks wait on a shelf of the thread that released them, where they need no lock and are
//! likely to be in its cache. The others wait on one shared shelf. A full shelf drops its oldest.

use super::{ALIGNMENT, sync::lock};
use std::alloc::{self, Layout};
use std::cell::RefCell;
use std::collections::VecDeque;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::Mutex;

const MIB: usize = 1 << 20;
const LARGEST_LOCAL_BLOCK: usize = 4 * MIB;
const LOCAL_BYTES: usize = 16 * MIB;
const SHARED_BYTES: usize = if usize::BITS > 32 { 1024 } else { 128 } * MIB;
const BLOCKS_PER_SHELF: usize = 128;

static SHARED: Mutex<Shelf> = Mutex::new(Shelf::new(SHARED_BYTES));

thread_local! {
    static LOCAL: RefCell<Shelf> = const { RefCell::new(Shelf::new(LOCAL_BYTES)) };
}

/// At least `bytes` of unwritten memory.
pub(super) fn allocate(bytes: usize) -> Option<NonNull<u8>> {
    let layout = size_class(bytes)?;
    let block = with_shelf(layout, |shelf| shelf.take(layout))
        .or_else(|| Block::new(layout))
        .or_else(|| {
            clear();
            Block::new(layout)
        })?;
    Some(ManuallyDrop::new(block).start)
}

/// # Safety
/// `start` came from [`allocate`] with this size, and is not used again.
pub(super) unsafe fn release(start: NonNull<u8>, bytes: usize) {
    if let Some(layout) = size_class(bytes) {
        with_shelf(layout, |shelf| shelf.put(Block { start, layout }));
    }
}

/// Keeps other threads from the shared shelf, for as long as the result lasts.
#[cfg(feature = "python")]
pub(super) fn hold() -> impl Sized {
    lock(&SHARED)
}

pub(crate) fn clear() {
    *lock(&SHARED) = Shelf::new(SHARED_BYTES);
    _ = LOCAL.try_with(|shelf| shelf.replace(Shelf::new(LOCAL_BYTES)));
}

/// Rounds a size up, so that nearly equal sizes share blocks. There are eight classes between one
/// power of two and the next, but none closer than [`ALIGNMENT`]: 5000 bytes become 5120.
fn size_class(bytes: usize) -> Option<Layout> {
    let step = ALIGNMENT.max((1 << bytes.max(1).ilog2()) / 8);
    Layout::from_size_align(bytes.max(1).checked_next_multiple_of(step)?, ALIGNMENT).ok()
}

fn with_shelf<R>(layout: Layout, mut action: impl FnMut(&mut Shelf) -> R) -> R {
    if layout.size() <= LARGEST_LOCAL_BLOCK
        && let Ok(result) = LOCAL.try_with(|shelf| action(&mut shelf.borrow_mut()))
    {
        return result;
    }
    action(&mut lock(&SHARED))
}

struct Shelf {
    /// The oldest comes first.
    blocks: VecDeque<Block>,
    bytes: usize,
    capacity: usize,
}

impl Shelf {
    const fn new(capacity: usize) -> Shelf {
        Shelf {
            blocks: VecDeque::new(),
            bytes: 0,
            capacity,
        }
    }

    fn take(&mut self, layout: Layout) -> Option<Block> {
        let newest = self.blocks.iter().rposition(|block| block.layout == layout);
        self.remove(newest?)
    }

    fn remove(&mut self, index: usize) -> Option<Block> {
        let block = self.blocks.remove(index)?;
        self.bytes -= block.layout.size();
        Some(block)
    }

    fn put(&mut self, block: Block) {
        if block.layout.size() > self.capacity || self.blocks.try_reserve(1).is_err() {
            return;
        }
        self.bytes += block.layout.size();
        self.blocks.push_back(block);
        while self.bytes > self.capacity || self.blocks.len() > BLOCKS_PER_SHELF {
            self.remove(0);
        }
    }
}

struct Block {
    start: NonNull<u8>,
    layout: Layout,
}

// SAFETY: A block is the only owner of plain bytes.
unsafe impl Send for Block {}

impl Block {
    fn new(layout: Layout) -> Option<Block> {
        // SAFETY: No size class is zero.
        let start = NonNull::new(unsafe { alloc::alloc(layout) })?;
        Some(Block { start, layout })
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: `Block::new` allocated it with this layout.
        unsafe { alloc::dealloc(self.start.as_ptr(), self.layout) }
    }
}
