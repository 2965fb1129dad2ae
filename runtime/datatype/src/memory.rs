//! Packing to and from the application's memory.

use std::mem::MaybeUninit;
use std::ops::Range;

use crate::copy::copy;
use crate::place::{Form, Place};
use crate::{Layout, Runs};

/// Bytes that someone has lent us, which need not be contiguous. Positions count packed bytes.
#[derive(Clone, Debug, Default)]
pub struct Memory(Place);

impl Memory {
    /// Places a layout at an address.
    ///
    /// # Safety
    /// Its bytes must stay valid, and free of data races, until the last use of the result and its
    /// clones. They must be writable if it is written to.
    #[inline(always)]
    pub unsafe fn new(address: *const u8, layout: Layout) -> Self {
        Self(Place::new(layout.shifted(address.expose_provenance() as isize)))
    }

    /// Places `count` copies of a layout, `stride` apart.
    ///
    /// # Safety
    /// As for [`Memory::new`].
    #[inline(always)]
    pub unsafe fn repeated(address: *const u8, layout: &Layout, count: usize, stride: isize) -> Self {
        #[inline(never)]
        fn with_gaps(address: isize, layout: &Layout, count: usize, stride: isize) -> Place {
            Place::new(layout.repeat(count, stride).shifted(address))
        }
        let address = address.expose_provenance() as isize;
        Self(match layout.as_run().filter(|_| stride == layout.size() as isize) {
            Some(offset) => Place::run(pointer(address.wrapping_add(offset)), layout.size() * count),
            None => with_gaps(address, layout, count, stride),
        })
    }

    /// # Safety
    /// As for [`Memory::new`].
    #[inline]
    pub unsafe fn of(bytes: *const [u8]) -> Self {
        Self(Place::run(bytes as *mut u8, bytes.len()))
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The first byte's address, where the memory is one run.
    #[inline(always)]
    pub fn as_run(&self) -> Option<*mut u8> {
        if let Form::Run(start) = self.0.form() { Some(start) } else { None }
    }

    fn layout(&self) -> Layout {
        match self.0.form() {
            Form::Run(start) => Layout::run(start.expose_provenance() as isize, self.len()),
            Form::Spread(layout) => layout.clone(),
        }
    }

    #[inline]
    #[must_use]
    pub fn part(&self, bytes: Range<usize>) -> Self {
        assert!(bytes.start <= bytes.end && bytes.end <= self.len());
        Self(match self.0.form() {
            Form::Run(start) => Place::run(start.wrapping_add(bytes.start), bytes.len()),
            Form::Spread(layout) => Place::new(layout.part(bytes)),
        })
    }

    #[must_use]
    pub fn followed_by(self, next: Self) -> Self {
        Self(Place::new([self.layout(), next.layout()].into_iter().collect()))
    }

    /// Packs the bytes from `position` on into `into`.
    #[inline(always)]
    pub fn read(&self, position: usize, into: &mut [u8]) {
        self.transfer::<true>(position, into.as_mut_ptr(), into.len());
    }

    /// Unpacks `from` over the bytes from `position` on.
    #[inline(always)]
    pub fn write(&self, position: usize, from: &[u8]) {
        self.transfer::<false>(position, from.as_ptr().cast_mut(), from.len());
    }

    pub fn to_vec(&self) -> Vec<u8> {
        let mut packed = vec![0; self.len()];
        self.read(0, &mut packed);
        packed
    }

    /// Copies as many bytes as both sides have.
    #[inline]
    pub fn copy_from(&self, source: &Self) {
        let len = self.len().min(source.len());
        match (self.as_run(), source.as_run()) {
            (Some(into), _) => source.transfer::<true>(0, into, len),
            (_, Some(from)) => self.transfer::<false>(0, from, len),
            _ => self.copy_in_pieces(source, len),
        }
    }

    fn copy_in_pieces(&self, source: &Self, len: usize) {
        const PIECE: usize = 8192;
        let mut piece = MaybeUninit::<[u8; PIECE]>::uninit();
        for position in (0..len).step_by(PIECE) {
            let len = PIECE.min(len - position);
            source.transfer::<true>(position, piece.as_mut_ptr().cast(), len);
            self.transfer::<false>(position, piece.as_mut_ptr().cast(), len);
        }
    }

    /// `packed` points to `len` valid bytes.
    #[inline(always)]
    fn transfer<const PACK: bool>(&self, position: usize, packed: *mut u8, len: usize) {
        assert!(position + len <= self.len());
        let start = match self.0.form() {
            Form::Run(start) => start,
            Form::Spread(layout) => return Self::transfer_runs::<PACK>(layout, position, packed, len),
        };
        let (from, into) = direct::<PACK>(start.wrapping_add(position), packed);
        // SAFETY: both sides hold `len` bytes, by the assertion and by `new`'s contract.
        unsafe { copy(from, into, len) }
    }

    #[inline(never)]
    fn transfer_runs<const PACK: bool>(layout: &Layout, position: usize, mut packed: *mut u8, len: usize) {
        layout.walk(position..position + len, &mut |runs| {
            // SAFETY: the runs lie in this memory, and their lengths add up to `len`.
            unsafe {
                // With a constant length, each run is a register move instead of a call.
                match runs.len {
                    4 => copy_runs::<PACK>(Runs { len: 4, ..runs }, packed),
                    8 => copy_runs::<PACK>(Runs { len: 8, ..runs }, packed),
                    16 => copy_runs::<PACK>(Runs { len: 16, ..runs }, packed),
                    _ => copy_runs::<PACK>(runs, packed),
                }
            }
            packed = packed.wrapping_add(runs.len * runs.count);
        });
    }
}

#[inline]
fn pointer(address: isize) -> *mut u8 {
    std::ptr::with_exposed_provenance_mut(address as usize)
}

/// Source and destination, in that order.
#[inline(always)]
fn direct<const PACK: bool>(spread: *mut u8, packed: *mut u8) -> (*mut u8, *mut u8) {
    if PACK { (spread, packed) } else { (packed, spread) }
}

/// # Safety
/// The runs, and as many bytes at `packed`, must be valid.
#[inline(always)]
unsafe fn copy_runs<const PACK: bool>(runs: Runs, packed: *mut u8) {
    for (index, offset) in runs.offsets().enumerate() {
        let (from, into) = direct::<PACK>(pointer(offset), packed.wrapping_add(index * runs.len));
        // SAFETY: the caller's promise.
        unsafe { copy(from, into, runs.len) }
    }
}
