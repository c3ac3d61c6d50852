//! Watching and upsetting the scratch memory of calls, for tests and benchmarks.

use super::{ALIGNMENT, scratch};
use std::cell::RefCell;
use std::ptr::NonNull;
use std::slice;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Fills the margins on both sides of each block.
const CANARY: u8 = 0xc5;
const MARGIN: usize = 4 * ALIGNMENT;

/// What to do to the calls that one thread makes, their parallel tasks included.
#[derive(Clone, Copy, Debug, Default)]
pub struct Probe {
    /// Fills each new block of scratch memory with this byte.
    pub poison: Option<u8>,
    /// Fails the allocation with this number, counting from 0.
    pub fail_at: Option<usize>,
}

/// What the calls under a [`Probe`] did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Requests for scratch memory, a failed one included.
    pub allocations: usize,
    /// The most bytes that were in use at once.
    pub peak_bytes: usize,
    /// Blocks that were never released.
    pub live_blocks: usize,
    /// Blocks whose neighbouring bytes were written.
    pub overruns: usize,
    pub memoize_hits: usize,
}

impl Probe {
    /// Applies to every call that `body` makes on this thread.
    pub fn run<R>(self, body: impl FnOnce() -> R) -> (R, Usage) {
        struct Restore(Option<Arc<Recorder>>);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0.take());
                ACTIVE_PROBES.fetch_sub(1, Relaxed);
            }
        }

        let recorder = Arc::new(Recorder {
            probe: self,
            ..Recorder::default()
        });
        ACTIVE_PROBES.fetch_add(1, Relaxed);
        let _restore = Restore(CURRENT.replace(Some(recorder.clone())));
        (body(), recorder.usage())
    }
}

/// Spares ordinary calls a look at the thread's storage.
static ACTIVE_PROBES: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static CURRENT: RefCell<Option<Arc<Recorder>>> = const { RefCell::new(None) };
}

#[inline]
pub(super) fn current() -> Option<Arc<Recorder>> {
    if ACTIVE_PROBES.load(Relaxed) == 0 {
        return None;
    }
    CURRENT.try_with(|current| current.borrow().clone()).ok()?
}

#[derive(Default)]
pub(super) struct Recorder {
    probe: Probe,
    allocations: AtomicUsize,
    live_bytes: AtomicUsize,
    peak_bytes: AtomicUsize,
    live_blocks: AtomicUsize,
    overruns: AtomicUsize,
    memoize_hits: AtomicUsize,
}

impl Recorder {
    pub fn allocate(&self, bytes: usize) -> Option<NonNull<u8>> {
        if self.probe.fail_at == Some(self.allocations.fetch_add(1, Relaxed)) {
            return None;
        }
        let whole = scratch::allocate(bytes.checked_add(2 * MARGIN)?)?;
        let live_bytes = self.live_bytes.fetch_add(bytes, Relaxed) + bytes;
        self.peak_bytes.fetch_max(live_bytes, Relaxed);
        self.live_blocks.fetch_add(1, Relaxed);
        // SAFETY: The block has room for both margins and the bytes between them.
        unsafe {
            let start = whole.add(MARGIN);
            whole.write_bytes(CANARY, MARGIN);
            start.add(bytes).write_bytes(CANARY, MARGIN);
            if let Some(poison) = self.probe.poison {
                start.write_bytes(poison, bytes);
            }
            Some(start)
        }
    }

    /// # Safety
    /// `start` came from [`Self::allocate`] with this size, and is not used again.
    pub unsafe fn release(&self, start: NonNull<u8>, bytes: usize) {
        self.live_bytes.fetch_sub(bytes, Relaxed);
        self.live_blocks.fetch_sub(1, Relaxed);
        // SAFETY: The caller's promise, and `allocate` wrote both margins.
        unsafe {
            let whole = start.sub(MARGIN);
            let is_intact = [whole, start.add(bytes)]
                .iter()
                .all(|margin| slice::from_raw_parts(margin.as_ptr(), MARGIN) == [CANARY; MARGIN]);
            self.overruns.fetch_add(usize::from(!is_intact), Relaxed);
            scratch::release(whole, bytes + 2 * MARGIN);
        }
    }

    pub fn count_memoize_hit(&self) {
        self.memoize_hits.fetch_add(1, Relaxed);
    }

    fn usage(&self) -> Usage {
        Usage {
            allocations: self.allocations.load(Relaxed),
            peak_bytes: self.peak_bytes.load(Relaxed),
            live_blocks: self.live_blocks.load(Relaxed),
            overruns: self.overruns.load(Relaxed),
            memoize_hits: self.memoize_hits.load(Relaxed),
        }
    }
}
