//! The library's one lock, which is taken only while several threads may call.
//!
//! It is released whenever a call waits or runs user code, so it is never re-entered. No `RefCell`
//! borrow may be held at those points. All state is therefore plain `Rc`, `Cell` and `RefCell`.

use std::ops::Deref;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

/// On until `MPI_Init_thread` learns that it need not be.
static THREADED: AtomicBool = AtomicBool::new(true);
static LOCKED: AtomicBool = AtomicBool::new(false);

/// State that belongs to whichever thread is inside [`enter`].
pub(crate) struct Global<T>(pub T);

// SAFETY: only code inside `enter` touches it, and the lock or the application's promised thread
// level admits one thread at a time.
unsafe impl<T> Sync for Global<T> {}

impl<T> Deref for Global<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}

#[inline]
pub(super) fn is_threaded() -> bool {
    THREADED.load(Relaxed)
}

#[inline(never)]
fn acquire() {
    for attempt in 0u32.. {
        if !LOCKED.load(Relaxed) && !LOCKED.swap(true, Acquire) {
            return;
        }
        match attempt {
            ..64 => std::hint::spin_loop(),
            64..4096 => std::thread::yield_now(),
            _ => std::thread::sleep(Duration::from_micros(50)),
        }
    }
}

#[inline]
fn lock() {
    if is_threaded() {
        acquire();
    }
}

#[inline]
fn unlock() {
    if is_threaded() {
        LOCKED.store(false, Release);
    }
}

/// Runs one MPI call.
#[inline(always)]
pub fn enter<R>(call: impl FnOnce() -> R) -> R {
    lock();
    let result = call();
    unlock();
    result
}

/// Lets other threads in while `work` runs.
#[inline]
pub(crate) fn outside<R>(work: impl FnOnce() -> R) -> R {
    unlock();
    let result = work();
    lock();
    result
}

/// Turns locking on or off, from inside a call that no other thread overlaps.
pub(crate) fn set_threaded(threaded: bool) {
    if threaded != is_threaded() {
        unlock();
        THREADED.store(threaded, Relaxed);
        lock();
    }
}
