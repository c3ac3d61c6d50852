//! The pool whose threads help with the calling thread's parallel loops.
//!
//! That is the caller's rayon pool. A Python module has two exceptions: the child of a `fork`, in
//! which the threads of rayon's global pool are gone, and a thread that is told to work alone.

#[cfg(feature = "python")]
pub(crate) use exceptions::{alone, replace};

/// How many threads a loop may use.
pub(super) fn size() -> usize {
    #[cfg(feature = "python")]
    if let Some(pool) = exceptions::current() {
        return pool.map_or(1, rayon_core::ThreadPool::current_num_threads);
    }
    // rayon panics when the system refuses it threads.
    std::panic::catch_unwind(rayon_core::current_num_threads).unwrap_or(1)
}

pub(super) fn spawn(job: impl FnOnce() + Send + 'static) {
    #[cfg(feature = "python")]
    if let Some(Some(pool)) = exceptions::current() {
        return pool.spawn(job);
    }
    rayon_core::spawn(job);
}

#[cfg(feature = "python")]
mod exceptions {
    use rayon_core::{ThreadPool, ThreadPoolBuilder};
    use std::cell::Cell;
    use std::ptr;
    use std::sync::OnceLock;
    use std::sync::atomic::AtomicPtr;
    use std::sync::atomic::Ordering::{Acquire, Release};

    /// Null, or a leaked place for a pool that starts when it is first needed. That is `None` if the
    /// system refused it threads.
    static REPLACEMENT: AtomicPtr<OnceLock<Option<ThreadPool>>> = AtomicPtr::new(ptr::null_mut());

    thread_local! {
        static IS_ALONE: Cell<bool> = const { Cell::new(false) };
    }

    /// The pool to use in the place of the caller's, if there is an exception. `Some(None)` is no
    /// pool at all.
    pub fn current() -> Option<Option<&'static ThreadPool>> {
        if IS_ALONE.get() {
            return Some(None);
        }
        // SAFETY: The pointer is null, or `replace` leaked it.
        let place = unsafe { REPLACEMENT.load(Acquire).as_ref() }?;
        let pool = place.get_or_init(|| ThreadPoolBuilder::new().build().ok());
        Some(pool.as_ref())
    }

    /// Gives all later loops a new pool. The old one is leaked, as its locks may be held for good.
    pub fn replace() {
        REPLACEMENT.store(Box::into_raw(Box::default()), Release);
    }

    /// Runs the loops of `body`'s calls on this thread only.
    pub fn alone<R>(body: impl FnOnce() -> R) -> R {
        struct Restore(bool);
        impl Drop for Restore {
            fn drop(&mut self) {
                IS_ALONE.set(self.0);
            }
        }

        let _restore = Restore(IS_ALONE.replace(true));
        body()
    }
}
