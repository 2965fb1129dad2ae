//! Windows that every rank maps.

use std::cell::RefCell;
use std::slice;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use lockstep_datatype::Memory;
use lockstep_transport::shm::{Mapping, Region, Stores};
use rustc_hash::FxHashMap;

use super::Extent;
use crate::base::*;
use crate::comm::Comm;
use crate::{ensure, error};

const EXCLUSIVE: u32 = u32::MAX;
/// From here on, a put is worth the choice of stores that a message gets.
pub(super) const LONG_PUT: usize = 16 << 10;

/// A count of readers, or [`EXCLUSIVE`].
pub(super) struct Lock(AtomicU32);

/// The start of the mapping has one for each rank.
#[repr(C, align(128))]
pub(super) struct Locks {
    /// `MPI_Win_lock`'s.
    pub epoch: Lock,
    /// Held for one accumulation.
    pub update: Lock,
}

impl Lock {
    /// Acquires what the last [`Lock::release`] released.
    #[inline]
    pub fn acquire(&self, exclusive: bool) {
        let next = |held: u32| if exclusive { (held == 0).then_some(EXCLUSIVE) } else { held.checked_add(1) };
        process().wait_until(|| self.0.fetch_update(Acquire, Relaxed, next).ok());
    }

    #[inline]
    pub fn release(&self, exclusive: bool) {
        if exclusive {
            self.0.store(0, Release);
        } else {
            self.0.fetch_sub(1, Release);
        }
    }
}

pub(super) struct Direct {
    mapping: Mapping,
    ranks: usize,
    /// At the rank that allocated it.
    owned: Option<Region>,
    stores: RefCell<FxHashMap<usize, Stores>>,
}

impl Direct {
    /// Collective. Sets the base of each extent.
    pub fn new(comm: &Comm, extents: &mut [Extent], alignment: usize) -> Result<Self> {
        let mut len = size_of::<Locks>() * extents.len();
        for extent in extents.iter_mut() {
            extent.base = len.next_multiple_of(alignment);
            len = extent
                .base
                .checked_add(extent.size)
                .filter(|&len| len < 1 << 62)
                .ok_or_else(|| error!(NoMem, "the window is too large"))?;
        }
        let segment = engine().segment();
        let owned = (comm.rank == 0).then(|| segment.allocate(len));
        let offset = owned.iter().flatten().map(|region| region.offset).next().unwrap_or(0);
        let offset = comm.announce(offset);
        let owned = owned
            .transpose()
            .map_err(|cause| error!(NoMem, "cannot reserve {len} bytes of shared memory: {cause}"))?;
        ensure!(offset != 0, NoMem, "rank 0 cannot reserve {len} bytes of shared memory");
        let direct = segment.map(Region { offset, len }).ok().map(|mapping| Self {
            mapping,
            ranks: extents.len(),
            owned,
            stores: RefCell::default(),
        });
        let all_mapped = comm.all_agree(direct.is_some());
        let Some(direct) = direct.filter(|_| all_mapped) else {
            owned.inspect(|&region| drop(segment.release(region)));
            return Err(error!(NoMem, "a rank cannot map {len} bytes of shared memory; see `ulimit -v`"));
        };
        for extent in extents {
            let is_nowhere = extent.size == 0 && alignment > 1;
            extent.base =
                if is_nowhere { 0 } else { extent.base + direct.mapping.start().expose_provenance() };
        }
        Ok(direct)
    }

    #[inline]
    pub fn locks(&self, rank: usize) -> &Locks {
        // SAFETY: the mapping starts with these, as zeroes, and they change only atomically.
        &(unsafe { slice::from_raw_parts(self.mapping.start().cast::<Locks>(), self.ranks) })[rank]
    }

    /// Copies to another rank's part, which is as long as the data.
    #[inline(never)]
    pub fn put_long(&self, rank: usize, target: &Memory, data: &Memory) {
        let (len, runs) = (data.len(), target.as_run().zip(data.as_run()));
        let Some((into, from)) = runs.filter(|(into, from)| into.addr().abs_diff(from.addr()) >= len) else {
            return target.copy_from(data);
        };
        // SAFETY: they are apart, and the standard forbids other use of either until the put is complete.
        let (into, bytes) =
            unsafe { (slice::from_raw_parts_mut(into, target.len()), slice::from_raw_parts(from, len)) };
        let ordinary = |room: &mut [u8], piece: &[u8]| data.read(piece.as_ptr().addr() - from.addr(), room);
        self.stores.borrow_mut().entry(rank).or_default().copy(into, bytes, ordinary);
    }

    /// Once no rank will touch the window again.
    pub fn close(&self) {
        // If this fails, the memory is still returned when the job ends.
        self.owned.inspect(|&region| drop(engine().segment().release(region)));
    }
}
