//! Picks each peer's transport, and queues the packets that it has no room for.

use std::collections::VecDeque;

use lockstep_transport::shm::{Segment, SharedMemory};
use lockstep_transport::tcp::Tcp;
use lockstep_transport::{Lost, Outgoing, Sink, Transport};
use rustc_hash::FxHashMap;

use crate::Ticket;
use crate::packet::Body;

/// Each packet, with the transfer that ends when it has gone.
type Queue = VecDeque<(Outgoing<Body>, Option<Ticket>)>;

pub struct Links {
    transports: Transports,
    /// Only peers with something waiting have an entry.
    queues: FxHashMap<u32, Queue>,
    /// Polls in a row that left out the network.
    skipped: u32,
}

struct Transports {
    shm: SharedMemory,
    tcp: Option<Tcp>,
    lost: fn(Lost),
}

impl Transports {
    #[inline]
    fn send(&mut self, peer: u32, packet: &mut Outgoing<Body>) -> bool {
        let sent = match &mut self.tcp {
            Some(tcp) if !self.shm.reaches(peer) => tcp.send(peer, packet),
            _ => self.shm.send(peer, packet),
        };
        sent.map_err(self.lost).unwrap_or(true)
    }
}

impl Links {
    pub fn new(shm: SharedMemory, lost: fn(Lost)) -> Self {
        Self { transports: Transports { shm, tcp: None, lost }, queues: FxHashMap::default(), skipped: 0 }
    }

    pub fn segment(&self) -> &'static Segment {
        self.transports.shm.segment()
    }

    #[inline]
    pub fn is_drained(&self) -> bool {
        self.queues.is_empty()
    }

    /// Unless this returns true, the packet must be queued next.
    #[inline]
    pub fn try_send(&mut self, peer: u32, packet: &mut Outgoing<Body>) -> bool {
        (self.is_drained() || !self.queues.contains_key(&peer)) && self.transports.send(peer, packet)
    }

    /// Shared memory, for its short cuts, unless packets are queued that those would overtake or delay.
    #[inline(always)]
    pub fn unqueued(&mut self) -> Option<&mut SharedMemory> {
        self.queues.is_empty().then_some(&mut self.transports.shm)
    }

    pub fn tcp(&mut self) -> &mut Option<Tcp> {
        &mut self.transports.tcp
    }

    pub fn enqueue(&mut self, peer: u32, packet: Outgoing<Body>, ticket: Option<Ticket>) {
        self.queues.entry(peer).or_default().push_back((packet, ticket));
    }

    /// Returns whether any byte left.
    pub fn flush(&mut self, mut complete: impl FnMut(Ticket)) -> bool {
        let mut moved = false;
        self.queues.retain(|&peer, queue| {
            while let Some((packet, ticket)) = queue.front_mut() {
                let before = packet.remaining();
                if !self.transports.send(peer, packet) {
                    moved |= packet.remaining() < before;
                    return true;
                }
                ticket.map(&mut complete);
                queue.pop_front();
                moved = true;
            }
            false
        });
        moved
    }

    #[inline]
    pub fn poll(&mut self, sink: &mut impl Sink) -> bool {
        let Transports { shm, tcp, lost } = &mut self.transports;
        let near = shm.poll(sink).map_err(*lost).unwrap_or(true);
        let Some(tcp) = tcp else { return near };
        // A system call would delay what has just arrived, but a busy node must not starve the network.
        self.skipped = if near { (self.skipped + 1) % 16 } else { 0 };
        near | (self.skipped == 0 && tcp.poll(sink).map_err(*lost).unwrap_or(true))
    }

    #[inline]
    pub fn await_news(&self) {
        // Sockets and full queues give no sign that can be spun on, so they get a short turn.
        let spins = if self.transports.tcp.is_some() || !self.is_drained() { 2 } else { 32 };
        for _ in 0..spins {
            if self.transports.shm.has_news() {
                return;
            }
            std::hint::spin_loop();
        }
    }
}
