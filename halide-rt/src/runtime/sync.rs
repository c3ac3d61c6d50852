//! A lock that sleeps where there is an operating system, and spins where there is none.

#[cfg(not(feature = "std"))]
pub(crate) use spin::mutex::SpinMutex as Mutex;
#[cfg(feature = "std")]
pub(crate) use std::sync::Mutex;

/// The data is whole even if a holder of the lock panicked.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> impl core::ops::DerefMut<Target = T> {
    let guard = mutex.lock();
    #[cfg(feature = "std")]
    let guard = guard.unwrap_or_else(std::sync::PoisonError::into_inner);
    guard
}
