//! Numbered entries that are filled where they lie.
//!
//! A slab takes each value by a move, and a wide load of fields that were just stored stalls the
//! processor for longer than the rest of a receive takes.

use std::ops::{Index, IndexMut};

const OCCUPIED: u32 = u32::MAX;

#[derive(Default)]
pub struct Arena<T> {
    /// Each value, after [`OCCUPIED`] or the next vacant entry's id.
    entries: Vec<(u32, T)>,
    vacant: u32,
}

impl<T: Default> Arena<T> {
    pub const fn new() -> Self {
        Self { entries: Vec::new(), vacant: 0 }
    }

    #[inline(always)]
    pub fn next_id(&self) -> u32 {
        self.vacant
    }

    /// The value is as its last user left it.
    #[inline(always)]
    pub fn occupy(&mut self) -> (u32, &mut T) {
        let id = self.vacant;
        if id as usize == self.entries.len() {
            self.grow();
        }
        let (next, value) = &mut self.entries[id as usize];
        self.vacant = std::mem::replace(next, OCCUPIED);
        (id, value)
    }

    #[cold]
    fn grow(&mut self) {
        self.entries.push((self.vacant + 1, T::default()));
    }

    /// The value stays, so the caller first takes out whatever it owns.
    #[inline(always)]
    pub fn vacate(&mut self, id: u32) {
        let was = std::mem::replace(&mut self.entries[id as usize].0, self.vacant);
        assert!(was == OCCUPIED);
        self.vacant = id;
    }

    #[inline(always)]
    pub fn get_mut(&mut self, id: u32) -> Option<&mut T> {
        self.entries.get_mut(id as usize).filter(|(next, _)| *next == OCCUPIED).map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        (0..)
            .zip(&self.entries)
            .filter(|(_, (next, _))| *next == OCCUPIED)
            .map(|(id, (_, value))| (id, value))
    }
}

impl<T> Index<u32> for Arena<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, id: u32) -> &T {
        &self.entries[id as usize].1
    }
}

impl<T> IndexMut<u32> for Arena<T> {
    #[inline(always)]
    fn index_mut(&mut self, id: u32) -> &mut T {
        &mut self.entries[id as usize].1
    }
}

#[test]
fn vacant_entries_are_reused_and_cannot_be_found() {
    let mut arena = Arena::<char>::new();
    "abc".chars().for_each(|letter| *arena.occupy().1 = letter);
    [0, 1].into_iter().for_each(|id| arena.vacate(id));
    assert_eq!((arena.get_mut(1).copied(), Vec::from_iter(arena.iter())), (None, vec![(2, &'c')]));
    assert_eq!([(); 3].map(|()| arena.occupy().0), [1, 0, 3]);
}
