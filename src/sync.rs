//! Sharing between tasks and threads.

use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::runtime::{Handle, RuntimeFlavor};

/// Locks `mutex` even after a panic elsewhere, because one job's crash must not stop the others.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs slow git or disk work, after moving this thread's other tasks to another thread.
/// It can be called from any thread, and calls can be nested.
pub fn blocking<T>(work: impl FnOnce() -> T) -> T {
    // `block_in_place` panics in a single-threaded runtime, such as that of `#[tokio::test]`.
    let is_single_threaded =
        Handle::try_current().is_ok_and(|runtime| runtime.runtime_flavor() == RuntimeFlavor::CurrentThread);
    if is_single_threaded { work() } else { tokio::task::block_in_place(work) }
}
