//! The memory that a node's ranks share, and where things lie in it.
//!
//! ```text
//! node header | doorbell per rank | rank 0's area | rank 1's area | ... | regions for windows
//! area:         cells | a ring to each rank
//! ```
//!
//! A rank reserves each part of its area before first using it, so that the pages are near its
//! processor and an idle rank costs next to nothing. All zeroes is a valid start, so no rank waits.

use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use rustix::fs::{FallocateFlags, MemfdFlags, fallocate, memfd_create};
use rustix::thread::{CpuSet, sched_getaffinity};

use super::Frame;
use super::mapping::{Mapping, reserve};
use super::pool::POOL_BYTES;
use super::ring::{Consumed, Ring, Slot};

/// The largest page of any supported kernel.
const PAGE: usize = 64 << 10;
const LINE: usize = 128;
/// Slots that one rank has for all its rings together, unless that leaves a ring too few.
const SLOTS_PER_RANK: usize = 2048;

#[repr(C, align(128))]
struct NodeHeader {
    /// Every processor that some rank may run on.
    processors: [AtomicU64; CpuSet::MAX_CPU / 64],
    arrived: AtomicU32,
    /// Bytes handed out as regions. Offsets are never reused; the memory behind them is.
    region_bytes: AtomicU64,
}

/// Part of the node's file, which any rank on the node can map.
#[derive(Clone, Copy, Debug)]
pub struct Region {
    pub offset: u64,
    pub len: usize,
}

pub struct Segment {
    file: OwnedFd,
    mapping: Mapping,
    plan: Plan,
}

#[derive(Clone, Copy)]
struct Plan {
    ranks: usize,
    slots: usize,
    doorbell_bytes: usize,
    header_bytes: usize,
    ring_bytes: usize,
    area_bytes: usize,
}

impl Plan {
    fn new(ranks: usize) -> Self {
        let slots = (SLOTS_PER_RANK / ranks.next_power_of_two()).clamp(16, 256);
        let doorbell_bytes = ranks.div_ceil(8).next_multiple_of(LINE);
        let ring_bytes = size_of::<Consumed>() + slots * size_of::<Slot<Frame>>();
        Self {
            ranks,
            slots,
            doorbell_bytes,
            header_bytes: size_of::<NodeHeader>() + ranks * doorbell_bytes,
            ring_bytes,
            area_bytes: (POOL_BYTES + ranks * ring_bytes).next_multiple_of(PAGE),
        }
    }

    /// The area of the rank past the last is where regions begin.
    #[inline]
    fn area(self, rank: usize) -> usize {
        self.header_bytes.next_multiple_of(PAGE) + rank * self.area_bytes
    }

    fn ring(self, from: usize, to: usize) -> usize {
        self.area(from) + POOL_BYTES + to * self.ring_bytes
    }
}

impl Segment {
    /// Makes the file for a node of so many ranks. It has no name, so nothing can collide or leak.
    pub fn create(ranks: usize) -> io::Result<OwnedFd> {
        let file = memfd_create("lockstep", MemfdFlags::CLOEXEC)?;
        let plan = Plan::new(ranks);
        reserve(file.as_fd(), 0, plan.header_bytes)?;
        // Its last byte too, which gives the file the size that is mapped.
        reserve(file.as_fd(), plan.area(ranks) as u64 - 1, 1)?;
        Ok(file)
    }

    pub(super) fn open(file: OwnedFd, ranks: usize) -> io::Result<Self> {
        let plan = Plan::new(ranks);

        let segment = Self { mapping: Mapping::new(file.as_fd(), 0, plan.area(ranks))?, file, plan };
        // Only a machine with more processors than a `CpuSet` holds can refuse.
        let allowed = sched_getaffinity(None).ok();
        for (index, word) in segment.header().processors.iter().enumerate() {
            let has = |bit: &usize| allowed.is_none_or(|allowed| allowed.is_set(index * 64 + bit));
            word.fetch_or((0..64).filter(has).map(|bit| 1 << bit).sum(), Relaxed);
        }
        // Acquired in `processors`, which then sees these bits.
        segment.header().arrived.fetch_add(1, Release);
        Ok(segment)
    }

    /// # Safety
    /// `count` values of `T` must lie at `offset`, by the plan.
    #[inline]
    unsafe fn at<T>(&self, offset: usize, count: usize) -> &[T] {
        // SAFETY: the caller's promise. Each `T` used is valid as zeroes and changes only through cells.
        unsafe { std::slice::from_raw_parts(self.mapping.start().add(offset).cast(), count) }
    }

    fn header(&self) -> &NodeHeader {
        // SAFETY: the header comes first.
        unsafe { &self.at(0, 1)[0] }
    }

    /// A bit for each rank that has ever sent to `rank`, so that idle rings are never polled.
    #[inline]
    pub(super) fn doorbell(&self, rank: usize) -> &[AtomicU64] {
        assert!(rank < self.plan.ranks);
        // SAFETY: a doorbell for each rank follows the header.
        unsafe {
            self.at(size_of::<NodeHeader>() + rank * self.plan.doorbell_bytes, self.plan.ranks.div_ceil(64))
        }
    }

    pub(super) fn reserve_ring(&self, from: usize, to: usize) -> io::Result<()> {
        reserve(self.file.as_fd(), self.plan.ring(from, to) as u64, self.plan.ring_bytes)
    }

    pub(super) fn reserve_cells(&self, rank: usize, offsets: Range<usize>) -> io::Result<()> {
        reserve(self.file.as_fd(), (self.plan.area(rank) + offsets.start) as u64, offsets.len())
    }

    /// Usable once it has been reserved.
    pub(super) fn ring(&self, from: usize, to: usize) -> Ring<'_, Frame> {
        assert!(from.max(to) < self.plan.ranks);
        let start = self.plan.ring(from, to);
        // SAFETY: a ring is its count, then its slots.
        unsafe {
            Ring {
                consumed: &self.at(start, 1)[0],
                slots: self.at(start + size_of::<Consumed>(), self.plan.slots),
            }
        }
    }

    pub(super) fn pool(&self, rank: usize) -> *mut u8 {
        self.mapping.start().wrapping_add(self.plan.area(rank))
    }

    pub fn ranks(&self) -> usize {
        self.plan.ranks
    }

    /// How many processors the node's ranks have between them, once all have started.
    pub fn processors(&self) -> Option<usize> {
        let header = self.header();
        (header.arrived.load(Acquire) as usize == self.plan.ranks)
            .then(|| header.processors.iter().map(|word| word.load(Relaxed).count_ones() as usize).sum())
    }

    /// Reserves zeroed memory. `len` must not be zero.
    pub fn allocate(&self, len: usize) -> io::Result<Region> {
        // The kernel would reserve more than it has by killing some process, not by refusing.
        let system = rustix::system::sysinfo();
        if len as u64 > (system.totalram + system.totalswap) * u64::from(system.mem_unit) {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        let whole_pages = len.next_multiple_of(PAGE);
        let start = self.header().region_bytes.fetch_add(whole_pages as u64, Relaxed);
        let region = Region { offset: self.plan.area(self.plan.ranks) as u64 + start, len };
        reserve(self.file.as_fd(), region.offset, whole_pages).map(|()| region)
    }

    pub fn map(&self, region: Region) -> io::Result<Mapping> {
        Mapping::new(self.file.as_fd(), region.offset, region.len)
    }

    /// Gives a region's memory back to the system.
    pub fn release(&self, region: Region) -> io::Result<()> {
        let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        Ok(fallocate(&self.file, flags, region.offset, region.len.next_multiple_of(PAGE) as u64)?)
    }
}
