//! Shared memory between the ranks of a node.
//!
//! Each ordered pair has a [`ring`] of slots. A slot holds a header and a short payload, or points to
//! a cell of the sender's [`pool`]. A long payload is a pipeline of cells, copied in by one processor
//! while another copies them out.
//!
//! Budget for a payload of up to 32 bytes: one cache line; no allocation, lock, atomic
//! read-modify-write or system call.

mod mapping;
mod pool;
mod prefetch;
mod ring;
mod segment;
mod stores;
mod sync;

use std::collections::VecDeque;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::{Acquire, Release};

pub use mapping::Mapping;
use pool::{Cell, Pool};
use ring::{Consumer, Producer};
pub use segment::{Region, Segment};
pub use stores::Stores;

use crate::{Header, Lost, Outgoing, Payload, Sink, Transport};

const INLINE: usize = 96;
/// Slots taken from one peer before the next gets its turn.
const TURN: usize = 32;

/// One piece of a packet. Packed, so that the header starts right after the slot's stamp and these.
#[repr(C, packed(4))]
struct Frame {
    len: u16,
    /// Holds the piece if it is longer than `INLINE`.
    cell: Cell,
    /// Read only from a packet's first frame.
    header: Header,
    inline: [u8; INLINE],
}

#[cfg(not(all(test, feature = "loom")))]
const _: () = assert!(size_of::<ring::Slot<Frame>>() == 128 && crate::WHOLE <= INLINE);

struct Outbound {
    ring: Producer<'static, Frame>,
    /// Cells that the peer may still be reading, each with the sequence number of its frame.
    loans: VecDeque<(u32, Cell)>,
    stores: Stores,
}

struct Inbound {
    peer: u32,
    ring: Consumer<'static, Frame>,
    pool: *const u8,
    /// Bytes of the current packet that are still to come.
    remaining: usize,
}

pub struct SharedMemory {
    segment: &'static Segment,
    own: usize,
    /// The caller's numbers for the node's ranks, ascending.
    peers: Box<[u32]>,
    pool: Pool,
    outbound: Box<[Option<Outbound>]>,
    /// Indexes of the peers that hold cells.
    borrowers: Vec<usize>,
    inbound: Vec<Inbound>,
    /// Where each peer is in `inbound`, once it has sent anything.
    places: Box<[usize]>,
    /// The doorbell bits that `inbound` covers.
    answered: Box<[u64]>,
    /// The entry of `inbound` that is polled first. It rotates, so that no peer starves another.
    first: usize,
}

impl SharedMemory {
    /// Joins the segment that [`Segment::create`] made. It stays mapped until the process ends.
    ///
    /// # Safety
    /// Every user of the file must give the same `peers`, and a different `own`, which is one of them.
    pub unsafe fn open(file: OwnedFd, peers: &[u32], own: u32) -> io::Result<Self> {
        let own = peers.partition_point(|&peer| peer < own);
        Ok(Self {
            segment: Box::leak(Box::new(Segment::open(file, peers.len())?)),
            own,
            peers: peers.into(),
            pool: Pool::default(),
            outbound: peers.iter().map(|_| None).collect(),
            borrowers: Vec::new(),
            inbound: Vec::new(),
            places: vec![usize::MAX; peers.len()].into(),
            answered: vec![0; peers.len().div_ceil(64)].into(),
            first: 0,
        })
    }

    pub fn own_peer(&self) -> u32 {
        self.peers[self.own]
    }

    pub fn segment(&self) -> &'static Segment {
        self.segment
    }

    #[inline(always)]
    fn index_of(&self, peer: u32) -> Option<usize> {
        // A node's ranks are nearly always consecutive.
        let guess = peer.wrapping_sub(self.peers[0]) as usize;
        if self.peers.get(guess) == Some(&peer) { Some(guess) } else { self.peers.binary_search(&peer).ok() }
    }

    #[inline]
    pub fn reaches(&self, peer: u32) -> bool {
        self.index_of(peer).is_some()
    }

    #[cold]
    fn open_ring(&mut self, index: usize) -> Result<(), Lost> {
        let (segment, own) = (self.segment, self.own);
        let refused = |cause| Lost {
            peer: None,
            cause: io::Error::other(format!("cannot reserve shared memory: {cause}")),
        };
        segment.reserve_ring(own, index).map_err(refused)?;
        // Acquired in `poll`, which then knows that the ring exists.
        segment.doorbell(index)[own / 64].fetch_or(1 << (own % 64), Release);
        // SAFETY: only we produce on our rings, and each is opened once.
        let ring = unsafe { Producer::new(segment.ring(own, index)) };
        self.outbound[index] = Some(Outbound { ring, loans: VecDeque::new(), stores: Stores::default() });
        Ok(())
    }

    #[inline]
    fn outbound(&mut self, index: usize) -> &mut Outbound {
        self.outbound[index].as_mut().expect("the ring is open")
    }

    /// Takes back the cells that peers have finished with.
    fn reclaim(&mut self) {
        self.borrowers.retain(|&index| {
            let Some(Outbound { ring, loans, .. }) = &mut self.outbound[index] else { return false };
            ring.refresh();
            while let Some((_, cell)) = loans.pop_front_if(|(sequence, _)| ring.is_consumed(*sequence)) {
                self.pool.give_back(cell);
            }
            !loans.is_empty()
        });
    }

    /// Copies the next piece into a cell, and returns the cell and the piece's length.
    fn fill_cell(&mut self, index: usize, packet: &Outgoing<impl Payload>) -> Option<(Cell, usize)> {
        let cell = self.pool.take(packet.remaining()).or_else(|| {
            self.pool
                .stock(packet.remaining(), |offsets| self.segment.reserve_cells(self.own, offsets).is_ok());
            self.reclaim();
            let starved = self.outbound(index).loans.is_empty();
            self.pool.take(packet.remaining()).or_else(|| if starved { self.pool.take_any() } else { None })
        })?;
        let len = packet.remaining().min(cell.capacity());
        // SAFETY: the cell lies in our pool, and is ours until its frame is pushed.
        let room =
            unsafe { std::slice::from_raw_parts_mut(self.segment.pool(self.own).add(cell.offset()), len) };
        let Outbound { ring, loans, stores } = self.outbound(index);
        let bytes = packet.payload.as_bytes().map(|bytes| &bytes[packet.sent..]);
        stores.fill(room, bytes, |room| packet.payload.read(packet.sent, room));
        loans.push_back((ring.position(), cell));
        if loans.len() == 1 {
            self.borrowers.push(index);
        }
        Some((cell, len))
    }

    #[cold]
    fn answer_doorbell(&mut self, word: usize, rung: u64) {
        let new = rung & !std::mem::replace(&mut self.answered[word], rung);
        for from in (0..64).filter(|bit| new & 1 << bit != 0).map(|bit| word * 64 + bit) {
            // SAFETY: only we consume from rings to us, and each bit is answered once.
            let ring = unsafe { Consumer::new(self.segment.ring(from, self.own)) };
            self.places[from] = self.inbound.len();
            self.inbound.push(Inbound {
                peer: self.peers[from],
                ring,
                pool: self.segment.pool(from),
                remaining: 0,
            });
        }
    }

    /// Sends a packet that fits a slot, if its ring is open and has room. `fill` writes the payload.
    #[inline(always)]
    pub fn send_short(&mut self, peer: u32, header: Header, fill: impl FnOnce(&mut [u8])) -> bool {
        let len = header.payload_len();
        let outbound = self.index_of(peer).and_then(|index| self.outbound.get_mut(index)?.as_mut());
        outbound.filter(|_| len <= INLINE).is_some_and(|outbound| {
            outbound.ring.push(
                #[inline(always)]
                |frame| {
                    fill(&mut frame.inline[..len]);
                    (frame.len, frame.header) = (len as u16, header);
                },
            )
        })
    }

    /// Watches one peer for so many turns of a tight loop. If its next packet comes in one piece,
    /// offers it to `take`, which may leave it for `poll` by returning `None`.
    #[inline(always)]
    pub fn receive_short<R>(
        &mut self,
        peer: u32,
        mut turns: u32,
        take: impl FnOnce(Header, &[u8]) -> Option<R>,
    ) -> Option<R> {
        let place = *self.places.get(self.index_of(peer)?)?;
        let Inbound { ring, pool, .. } =
            self.inbound.get_mut(place).filter(|inbound| inbound.remaining == 0)?;
        while !ring.is_ready() {
            turns = turns.checked_sub(1)?;
        }
        ring.pop(
            #[inline(always)]
            |frame| {
                let (header, piece) = (frame.header, frame.piece(*pool));
                if piece.len() == header.payload_len() { take(header, piece) } else { None }
            },
        )
    }

    /// Whether `poll` would find anything. Cheap enough to spin on.
    #[inline]
    pub fn has_news(&self) -> bool {
        self.inbound.iter().any(|inbound| inbound.ring.is_ready())
            || self
                .segment
                .doorbell(self.own)
                .iter()
                .zip(&self.answered)
                .any(|(bell, seen)| bell.load(Acquire) != *seen)
    }
}

impl Frame {
    /// `pool` is the sender's.
    #[inline(always)]
    fn piece(&self, pool: *const u8) -> &[u8] {
        let len = usize::from(self.len);
        // SAFETY: the sender leaves the cell alone until this frame is popped.
        self.inline
            .get(..len)
            .unwrap_or_else(|| unsafe { std::slice::from_raw_parts(pool.add(self.cell.offset()), len) })
    }
}

impl Inbound {
    #[inline]
    fn deliver_one(&mut self, sink: &mut impl Sink) -> bool {
        let popped = self.ring.pop(|frame| {
            let piece = frame.piece(self.pool);
            if self.remaining == 0 {
                self.remaining = frame.header.payload_len();
                sink.begin(self.peer, frame.header, piece);
            } else {
                sink.resume(self.peer, piece);
            }
            self.remaining -= piece.len();
            Some(())
        });
        popped.is_some()
    }
}

impl Transport for SharedMemory {
    #[inline]
    fn send(&mut self, peer: u32, packet: &mut Outgoing<impl Payload>) -> Result<bool, Lost> {
        let index = self.index_of(peer).expect("the peer is on this node");
        if self.outbound[index].is_none() {
            self.open_ring(index)?;
        }
        while self.outbound(index).ring.has_room() {
            let filled = if packet.remaining() > INLINE { self.fill_cell(index, packet) } else { None };
            let outbound = self.outbound(index);
            // With no cell, wait for this peer to return one. If other peers hold them all, go on in
            // short pieces: those peers may be busy for hours.
            if filled.is_none() && packet.remaining() > INLINE && !outbound.loans.is_empty() {
                break;
            }
            let (cell, len) = filled.unwrap_or((Cell::default(), packet.remaining().min(INLINE)));
            outbound.ring.push(|frame| {
                if filled.is_none() {
                    packet.payload.read(packet.sent, &mut frame.inline[..len]);
                }
                (frame.len, frame.cell, frame.header) = (len as u16, cell, packet.header);
            });
            packet.sent += len;
            if packet.remaining() == 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }

    #[inline]
    fn poll(&mut self, sink: &mut impl Sink) -> Result<bool, Lost> {
        for (word, bell) in self.segment.doorbell(self.own).iter().enumerate() {
            let rung = bell.load(Acquire);
            if rung != self.answered[word] {
                self.answer_doorbell(word, rung);
            }
        }
        let mut any = false;
        for _ in 0..self.inbound.len() {
            self.first = if self.first + 1 < self.inbound.len() { self.first + 1 } else { 0 };
            let inbound = &mut self.inbound[self.first];
            for taken in 0..TURN {
                if taken % 4 == 2 && inbound.remaining == 0 {
                    inbound.ring.expect_more();
                }
                if !inbound.deliver_one(sink) {
                    break;
                }
                if sink.is_satisfied() {
                    return Ok(true);
                }
                any = true;
            }
        }
        Ok(any)
    }
}
