//! A rank's cells: buffers for pieces too long for a slot, lent to whichever peer needs them.

use std::collections::VecDeque;
use std::ops::Range;

const SMALL: usize = 2 << 10;
const SMALL_CELLS: usize = 64;
/// Small enough that a receiver copies one piece out while the sender copies the next in, and that
/// both stay in a first-level cache.
pub const LARGE: usize = 16 << 10;
const LARGE_CELLS: usize = 32;

const LARGE_START: usize = SMALL * SMALL_CELLS;
pub const POOL_BYTES: usize = LARGE_START + LARGE * LARGE_CELLS;

/// A cell, by its offset in units of the smallest.
#[derive(Clone, Copy, Debug, Default)]
#[repr(transparent)]
pub struct Cell(u16);

impl Cell {
    #[inline]
    pub fn offset(self) -> usize {
        usize::from(self.0) * SMALL
    }

    #[inline]
    pub fn capacity(self) -> usize {
        if self.offset() < LARGE_START { SMALL } else { LARGE }
    }
}

/// The free cells, small and large.
#[derive(Default)]
pub struct Pool {
    free: [VecDeque<Cell>; 2],
    is_stocked: [bool; 2],
}

impl Pool {
    /// Adds the cells that suit `len` bytes, the first time that any is wanted. `reserve` says whether
    /// it has memory for those offsets; without it, pieces go in slots.
    pub fn stock(&mut self, len: usize, reserve: impl FnOnce(Range<usize>) -> bool) {
        let class = usize::from(len > SMALL);
        let (offsets, size) =
            if len > SMALL { (LARGE_START..POOL_BYTES, LARGE) } else { (0..LARGE_START, SMALL) };
        if !std::mem::replace(&mut self.is_stocked[class], true) && reserve(offsets.clone()) {
            self.free[class].extend(offsets.step_by(size).map(|offset| Cell((offset / SMALL) as u16)));
        }
    }

    /// A cell of the size that suits `len` bytes.
    #[inline]
    pub fn take(&mut self, len: usize) -> Option<Cell> {
        self.free[usize::from(len > SMALL)].pop_front()
    }

    pub fn take_any(&mut self) -> Option<Cell> {
        self.free.iter_mut().find_map(VecDeque::pop_front)
    }

    pub fn give_back(&mut self, cell: Cell) {
        self.free[usize::from(cell.capacity() > SMALL)].push_back(cell);
    }
}
