//! A rank's cells: buffers for pieces too long for a slot, lent to whichever peer needs them.

use std::collections::VecDeque;

const SMALL: usize = 2 << 10;
const SMALL_CELLS: usize = 64;
/// Small enough that a receiver copies one piece out while the sender copies the next in, and that
/// both stay in a first-level cache.
const LARGE: usize = 16 << 10;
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
pub struct Pool([VecDeque<Cell>; 2]);

impl Pool {
    pub fn new() -> Self {
        let cell = |offset: usize| Cell((offset / SMALL) as u16);
        Self([
            (0..LARGE_START).step_by(SMALL).map(cell).collect(),
            (LARGE_START..POOL_BYTES).step_by(LARGE).map(cell).collect(),
        ])
    }

    /// A cell of the size that suits `len` bytes.
    #[inline]
    pub fn take(&mut self, len: usize) -> Option<Cell> {
        self.0[usize::from(len > SMALL)].pop_front()
    }

    pub fn take_any(&mut self) -> Option<Cell> {
        self.0.iter_mut().find_map(VecDeque::pop_front)
    }

    pub fn give_back(&mut self, cell: Cell) {
        self.0[usize::from(cell.capacity() > SMALL)].push_back(cell);
    }
}
