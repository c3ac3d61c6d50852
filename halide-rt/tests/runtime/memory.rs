use crate::fake::call;
use halide_rt::ErrorKind;
use halide_rt::runtime::Probe;
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::slice;

thread_local! {
    /// This thread's allocations, and the bytes that it has allocated less those it has freed.
    static HEAP: Cell<(usize, isize)> = const { Cell::new((0, 0)) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn count(allocations: usize, bytes: isize) {
    HEAP.set((HEAP.get().0 + allocations, HEAP.get().1.wrapping_add(bytes)));
}

// SAFETY: The system's allocator does all the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(1, layout.size() as isize);
        // SAFETY: The caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(1, layout.size() as isize);
        // SAFETY: The caller's promise.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        count(0, -(layout.size() as isize));
        // SAFETY: The caller's promise.
        unsafe { System.dealloc(memory, layout) }
    }
}

/// The allocations that `body` makes, and the bytes that it keeps.
fn heap_use(body: impl FnOnce()) -> (usize, isize) {
    let before = HEAP.get();
    body();
    (HEAP.get().0 - before.0, HEAP.get().1.wrapping_sub(before.1))
}

fn use_scratch(bytes: usize) {
    let is_misaligned = |block: *mut u8| i32::from(!block.addr().is_multiple_of(64));
    call(|table| table.with_scratch(bytes, is_misaligned)).unwrap();
}

#[test]
fn a_repeated_serial_call_allocates_nothing() {
    let calls = || [1, 64, 65, 5000, 3 << 20].into_iter().for_each(use_scratch);
    assert_ne!(heap_use(calls).0, 0);
    assert_eq!(heap_use(calls), (0, 0));
}

#[test]
fn an_impossible_size_is_an_error() {
    for bytes in [usize::MAX, usize::MAX - 63, isize::MAX as usize] {
        let error = call(|table| table.with_scratch(bytes, |_| 0)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::OutOfMemory);
        let expected = format!("fake: there is no memory for {bytes} bytes");
        assert_eq!(error.to_string(), expected);
    }
}

#[test]
fn a_probe_poisons_weighs_and_sees_overruns() {
    let probe = Probe {
        poison: Some(0xab),
        fail_at: None,
    };
    for (offset, overruns) in [(0, 0), (99, 0), (100, 1), (-1, 1)] {
        // SAFETY: The block is poisoned, and a probe gives it margins.
        let write = |block: *mut u8| unsafe {
            let is_poisoned = slice::from_raw_parts(block, 100) == [0xab; 100];
            block.offset(offset).write(0);
            i32::from(!is_poisoned)
        };
        let nested = || call(|table| table.with_scratch(30, |_| table.with_scratch(100, write)));
        let (result, usage) = probe.run(|| nested().and(nested()));
        assert_eq!(result, Ok(()));
        assert_eq!((usage.peak_bytes, usage.overruns), (130, 2 * overruns));
    }
}

/// The shared caches belong to the process, so one test takes their cases in turn.
#[test]
fn the_shared_caches() {
    scratch_is_reused_within_a_bound();
    memoize_compares_whole_keys();
    memoize_drops_the_least_recently_used();
}

fn scratch_is_reused_within_a_bound() {
    use_scratch(50 << 20);
    assert_eq!(heap_use(|| use_scratch((50 << 20) - 1000)), (0, 0));
    let many_sizes = || (1..900).for_each(|n| [n << 12, n << 20].into_iter().for_each(use_scratch));
    let (_, kept) = heap_use(many_sizes);
    assert!(kept <= (1024 + 16) << 20, "{kept}");
    assert!(heap_use(halide_rt::clear_caches).1 <= -kept);
}

/// Whether a result of this length had to be computed. It depends on all of the keys.
fn is_computed(keys: &[&[u8]], length: usize) -> bool {
    let answer = format!("{keys:?}").into_bytes().into_iter().cycle();
    let answer: Vec<_> = answer.take(length).collect();
    let (result, usage) = Probe::default().run(|| {
        call(|table| {
            let mut result = vec![0; length];
            table.memoized(keys, &mut result, |it| it.copy_from_slice(&answer));
            i32::from(result != answer)
        })
    });
    assert_eq!(result, Ok(()));
    usage.memoize_hits == 0
}

fn memoize_compares_whole_keys() {
    let cases: [(&[&[u8]], usize); _] = [
        (&[b"ab", b"c"], 40),
        (&[b"a", b"bc"], 40),
        (&[b"ab", b"d"], 40),
        (&[b"ab", b"c", b""], 40),
        (&[b"ab", b"c"], 41),
        (&[], 0),
    ];
    assert!(
        cases
            .iter()
            .all(|(keys, length)| is_computed(keys, *length))
    );
    assert!(
        !cases
            .iter()
            .any(|(keys, length)| is_computed(keys, *length))
    );
    halide_rt::clear_caches();
    assert!(is_computed(&[], 0));
}

fn memoize_drops_the_least_recently_used() {
    assert!(is_computed(&[b"rare"], 9) && is_computed(&[b"common"], 9));
    for key in 0..1500u32 {
        assert!(is_computed(&[&key.to_le_bytes()], 9));
        assert!(!is_computed(&[b"common"], 9));
    }
    assert!(is_computed(&[b"rare"], 9));

    let (_, kept) = heap_use(|| {
        for key in 0..5 {
            let large = |table: crate::fake::Table| {
                table.memoized(&[&[key]], &mut vec![0; 100 << 20], |_| ());
                0
            };
            call(large).unwrap();
        }
    });
    assert!((100 << 20..=256 << 20).contains(&kept), "{kept}");
}
