//! A layout at an address, in two words.
//!
//! Two words travel in registers. Three would be copied through the stack at each call, and the
//! processor would wait for that longer than it takes to send a short message.

use std::rc::Rc;

use crate::Layout;

/// No size has this bit, as each fits an `isize`.
const HAS_GAPS: usize = 1 << (usize::BITS - 1);

#[derive(Debug)]
pub struct Place {
    /// The first byte or, with [`HAS_GAPS`], what `Rc::<Layout>::into_raw` gave.
    pointer: *mut u8,
    len: usize,
}

pub enum Form<'a> {
    Run(*mut u8),
    /// With addresses as its offsets.
    Spread(&'a Layout),
}

impl Place {
    #[inline(always)]
    pub fn run(start: *mut u8, len: usize) -> Self {
        Self { pointer: start, len: len & !HAS_GAPS }
    }

    /// The layout's offsets are addresses.
    #[inline(always)]
    pub fn new(layout: Layout) -> Self {
        match layout.as_run() {
            Some(start) => Self::run(std::ptr::with_exposed_provenance_mut(start as usize), layout.size()),
            None => Self { len: layout.size() | HAS_GAPS, pointer: Rc::into_raw(Rc::new(layout)) as *mut u8 },
        }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len & !HAS_GAPS
    }

    #[inline(always)]
    fn shared(&self) -> Option<*const Layout> {
        (self.len & HAS_GAPS != 0).then_some(self.pointer.cast())
    }

    #[inline(always)]
    pub fn form(&self) -> Form<'_> {
        // SAFETY: we hold one of its counts.
        self.shared().map_or(Form::Run(self.pointer), |layout| Form::Spread(unsafe { &*layout }))
    }
}

impl Default for Place {
    #[inline(always)]
    fn default() -> Self {
        Self::run(std::ptr::null_mut(), 0)
    }
}

impl Clone for Place {
    #[inline(always)]
    fn clone(&self) -> Self {
        // SAFETY: we hold one of its counts, and the clone gets the new one.
        self.shared().inspect(|&layout| unsafe { Rc::increment_strong_count(layout) });
        Self { ..*self }
    }
}

impl Drop for Place {
    #[inline(always)]
    fn drop(&mut self) {
        #[inline(never)]
        unsafe fn release(layout: *const Layout) {
            // SAFETY: the caller gives up a count.
            unsafe { Rc::decrement_strong_count(layout) }
        }
        // SAFETY: we hold one of its counts.
        self.shared().inspect(|&layout| unsafe { release(layout) });
    }
}
