//! The results of memoised stages. Keys are compared in full, so a hit is never stale.

use super::abi::{Bytes, slice_or_empty};
use super::sync::{Mutex, lock};
use alloc::collections::VecDeque;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::mem::MaybeUninit;
use core::ptr;

const MOST_BYTES: usize = if cfg!(feature = "std") { 256 } else { 1 } << 20;
const MOST_ENTRIES: usize = 1024;

/// The least recently used comes first.
static CACHE: Mutex<VecDeque<Arc<Entry>>> = Mutex::new(VecDeque::new());

struct Entry {
    /// The address of the compiled function.
    owner: usize,
    keys: Vec<Vec<u8>>,
    /// A stage's storage may have padding that nothing wrote.
    results: Vec<Vec<MaybeUninit<u8>>>,
    bytes: usize,
}

/// Fills the results, if they are known for these keys.
///
/// # Safety
/// The keys can be read, and the results written.
pub(super) unsafe fn recall(owner: usize, keys: &[Bytes], results: &[Bytes]) -> bool {
    // SAFETY: The keys can be read, by this function's contract.
    let Some(entry) = (unsafe { touch(&mut lock(&CACHE), owner, keys, results) }) else {
        return false;
    };
    for (kept, result) in entry.results.iter().zip(results) {
        // SAFETY: The result can be written, and `touch` found it to be as long as what is kept.
        unsafe { ptr::copy_nonoverlapping(kept.as_ptr(), result.start.cast(), result.length) };
    }
    true
}

/// Keeps the results for these keys, unless they are too large or memory is short.
///
/// # Safety
/// The keys and the results can be read.
pub(super) unsafe fn remember(owner: usize, keys: &[Bytes], results: &[Bytes]) {
    let bytes = keys.iter().chain(results).map(|block| block.length).sum();
    if bytes > MOST_BYTES {
        return;
    }
    // SAFETY: Both can be read, and the results are copied as bytes that may be uninitialised.
    let Some((kept_keys, kept_results)) = (unsafe { copies(keys).zip(copies(results)) }) else {
        return;
    };
    // Another thread may have computed the same results meanwhile.
    let mut cache = lock(&CACHE);
    // SAFETY: The keys can be read, by this function's contract.
    if unsafe { touch(&mut cache, owner, keys, results) }.is_some() {
        return;
    }
    cache.push_back(Arc::new(Entry {
        owner,
        keys: kept_keys,
        results: kept_results,
        bytes,
    }));
    let mut total: usize = cache.iter().map(|entry| entry.bytes).sum();
    while total > MOST_BYTES || cache.len() > MOST_ENTRIES {
        total -= cache.pop_front().map_or(0, |entry| entry.bytes);
    }
}

pub(super) fn clear() {
    *lock(&CACHE) = VecDeque::new();
}

/// Finds an entry and makes it the most recently used.
///
/// # Safety
/// The keys can be read.
unsafe fn touch(
    cache: &mut VecDeque<Arc<Entry>>,
    owner: usize,
    keys: &[Bytes],
    results: &[Bytes],
) -> Option<Arc<Entry>> {
    // SAFETY: The keys can be read, by this function's contract.
    let keys = keys.iter().map(|key| unsafe { contents::<u8>(key) });
    let lengths = results.iter().map(|result| result.length);
    let index = cache.iter().rposition(|entry| {
        entry.owner == owner
            && entry.results.iter().map(Vec::len).eq(lengths.clone())
            && entry.keys.iter().eq(keys.clone())
    })?;
    let entry = cache.remove(index)?;
    cache.push_back(entry.clone());
    Some(entry)
}

/// # Safety
/// Each block can be read as `Byte`s.
unsafe fn copies<Byte: Copy>(blocks: &[Bytes]) -> Option<Vec<Vec<Byte>>> {
    let copy = |block: &Bytes| {
        let mut copy = Vec::new();
        copy.try_reserve_exact(block.length).ok()?;
        // SAFETY: The block can be read as `Byte`s, by this function's contract.
        copy.extend_from_slice(unsafe { contents(block) });
        Some(copy)
    };
    blocks.iter().map(copy).collect()
}

/// # Safety
/// The block can be read as `Byte`s.
unsafe fn contents<Byte>(block: &Bytes) -> &[Byte] {
    const { assert!(size_of::<Byte>() == 1) };
    // SAFETY: The block can be read, and its length counts `Byte`s because each is one byte.
    unsafe { slice_or_empty(block.start.cast(), block.length) }
}

/// Keeps other threads from the cache, for as long as the result lasts.
#[cfg(feature = "python")]
pub(super) fn hold() -> impl Sized {
    lock(&CACHE)
}
