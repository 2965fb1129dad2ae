//! A queue with one producer and one consumer, in which a hand-over moves one cache line.
//!
//! Each slot carries its own sequence stamp, so neither side reads a shared cursor per item. The
//! producer looks at the consumer's count only when the ring seems full. All zeroes is an empty ring.

use super::prefetch;
use super::sync::{AtomicU32, Site, UnsafeCell, acquire, release};

/// The producer claims the line of the slot this far on, which the consumer is not yet watching. So
/// many slots take about as long to fill as a line takes to cross between cores.
const AHEAD: u32 = 8;

/// Two cache lines, which processors fetch as a pair, so that no slot disturbs its neighbour.
#[repr(C, align(128))]
#[derive(Default)]
pub struct Slot<T> {
    /// One more than the sequence number of the item in it.
    stamp: AtomicU32,
    item: UnsafeCell<T>,
}

#[repr(C, align(128))]
#[derive(Default)]
pub struct Consumed(AtomicU32);

/// The number of slots is a power of two.
pub struct Ring<'a, T> {
    pub slots: &'a [Slot<T>],
    pub consumed: &'a Consumed,
}

impl<T> Ring<'_, T> {
    #[inline(always)]
    fn slot(&self, sequence: u32) -> &Slot<T> {
        &self.slots[sequence as usize & (self.slots.len() - 1)]
    }
}

pub struct Producer<'a, T> {
    ring: Ring<'a, T>,
    next: u32,
    consumed: u32,
}

impl<'a, T> Producer<'a, T> {
    /// # Safety
    /// The ring must have no other producer, ever.
    pub unsafe fn new(ring: Ring<'a, T>) -> Self {
        Self { ring, next: 0, consumed: 0 }
    }

    /// The sequence number of the next item.
    #[inline]
    pub fn position(&self) -> u32 {
        self.next
    }

    /// Looks how far the consumer has come.
    pub fn refresh(&mut self) {
        self.consumed = self.ring.consumed.0.load(acquire(Site::Reclaim));
    }

    /// Whether, at the last look, the consumer had finished with an item.
    #[inline]
    pub fn is_consumed(&self, sequence: u32) -> bool {
        self.next.wrapping_sub(sequence) > self.next.wrapping_sub(self.consumed)
    }

    #[inline(always)]
    pub fn has_room(&mut self) -> bool {
        let room = |this: &Self| (this.next.wrapping_sub(this.consumed) as usize) < this.ring.slots.len();
        room(self) || {
            self.refresh();
            room(self)
        }
    }

    /// Fills the next slot in place, and returns whether there was room.
    #[inline(always)]
    pub fn push(&mut self, fill: impl FnOnce(&mut T)) -> bool {
        if !self.has_room() {
            return false;
        }
        let slot = self.ring.slot(self.next);
        // SAFETY: there is room, so the consumer has finished with this slot, and waits for its stamp.
        slot.item.with_mut(|item| fill(unsafe { &mut *item }));
        self.next = self.next.wrapping_add(1);
        slot.stamp.store(self.next, release(Site::Publish));
        prefetch::for_writing(self.ring.slot(self.next.wrapping_add(AHEAD)));
        true
    }
}

pub struct Consumer<'a, T> {
    ring: Ring<'a, T>,
    next: u32,
}

impl<'a, T> Consumer<'a, T> {
    /// # Safety
    /// The ring must have no other consumer, ever.
    pub unsafe fn new(ring: Ring<'a, T>) -> Self {
        Self { ring, next: 0 }
    }

    #[inline(always)]
    pub fn is_ready(&self) -> bool {
        let slot = self.ring.slot(self.next);
        // So that an item's second line comes with its first, and not after it.
        prefetch::for_reading(std::ptr::from_ref(slot).wrapping_byte_add(64));
        slot.stamp.load(acquire(Site::Observe)) == self.next.wrapping_add(1)
    }

    /// Starts to fetch the next items together, where several are likely to be waiting.
    #[inline(always)]
    pub fn expect_more(&self) {
        (1..=AHEAD)
            .for_each(|distance| prefetch::for_reading(self.ring.slot(self.next.wrapping_add(distance))));
    }

    /// Reads the next item in place, if there is one. It stays unless `read` returns something.
    #[inline(always)]
    pub fn pop<R>(&mut self, read: impl FnOnce(&T) -> Option<R>) -> Option<R> {
        if !self.is_ready() {
            return None;
        }
        // SAFETY: the stamp shows that the producer has finished, and it waits for our count.
        let result = self.ring.slot(self.next).item.with(|item| read(unsafe { &*item }))?;
        self.next = self.next.wrapping_add(1);
        self.ring.consumed.0.store(self.next, release(Site::Retire));
        Some(result)
    }
}

#[cfg(all(test, feature = "loom"))]
mod model {
    use super::super::sync::WEAKENED;
    use super::*;

    struct Shared([Slot<u32>; 2], Consumed);

    impl Shared {
        fn ring(&self) -> Ring<'_, u32> {
            Ring { slots: &self.0, consumed: &self.1 }
        }
    }

    /// Sends enough items to reuse a slot, in every interleaving that the memory model allows.
    fn explore(weakened: Option<Site>) {
        WEAKENED.set(weakened);
        loom::model(|| {
            let shared = std::rc::Rc::new(Shared(Default::default(), Consumed::default()));
            let theirs = shared.clone();
            loom::thread::spawn(move || {
                // SAFETY: the only producer.
                let mut producer = unsafe { Producer::new(theirs.ring()) };
                for item in 1..=3 {
                    while !producer.push(|slot| *slot = item) {
                        loom::thread::yield_now();
                    }
                }
            });
            // SAFETY: the only consumer.
            let mut consumer = unsafe { Consumer::new(shared.ring()) };
            for expected in 1..=3 {
                while consumer.pop(|&item| Some(item)).inspect(|&item| assert_eq!(item, expected)).is_none() {
                    loom::thread::yield_now();
                }
            }
        });
    }

    #[test]
    fn items_arrive_whole_and_in_order() {
        explore(None);
    }

    #[test]
    fn every_ordering_is_needed() {
        for site in [Site::Publish, Site::Observe, Site::Retire, Site::Reclaim] {
            assert!(std::panic::catch_unwind(|| explore(Some(site))).is_err(), "{site:?} can be relaxed");
        }
    }
}
