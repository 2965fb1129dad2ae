//! The ring's atomics, which the model checks replace with loom's.

use std::sync::atomic::Ordering;

#[cfg(all(test, feature = "loom"))]
pub use loom::{cell::UnsafeCell, sync::atomic::AtomicU32};
#[cfg(not(all(test, feature = "loom")))]
pub use real::{AtomicU32, UnsafeCell};

/// Each place where ordering matters. `Observe` acquires `Publish`; `Reclaim` acquires `Retire`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Site {
    Publish,
    Observe,
    Retire,
    Reclaim,
}

#[cfg(test)]
thread_local! {
    /// A site that a model check relaxes, to show that it would notice.
    pub static WEAKENED: std::cell::Cell<Option<Site>> = const { std::cell::Cell::new(None) };
}

#[inline(always)]
fn at(_site: Site, ordering: Ordering) -> Ordering {
    #[cfg(test)]
    if WEAKENED.get() == Some(_site) {
        return Ordering::Relaxed;
    }
    ordering
}

#[inline(always)]
pub fn acquire(site: Site) -> Ordering {
    at(site, Ordering::Acquire)
}

#[inline(always)]
pub fn release(site: Site) -> Ordering {
    at(site, Ordering::Release)
}

#[cfg(not(all(test, feature = "loom")))]
mod real {
    pub use std::sync::atomic::AtomicU32;

    /// `std`'s cell, with loom's interface.
    #[derive(Default)]
    #[repr(transparent)]
    pub struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

    impl<T> UnsafeCell<T> {
        #[inline(always)]
        pub fn with<R>(&self, read: impl FnOnce(*const T) -> R) -> R {
            read(self.0.get())
        }

        #[inline(always)]
        pub fn with_mut<R>(&self, write: impl FnOnce(*mut T) -> R) -> R {
            write(self.0.get())
        }
    }
}
