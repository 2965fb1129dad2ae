//! Transports: each carries an ordered stream of packets to each peer, and never blocks.
//!
//! A packet is a [`Header`] and a payload of any length, which travels in pieces. Transports know
//! nothing of matching, protocols or datatypes.

#[cfg(all(test, not(feature = "loom")))]
mod conformance;
pub mod shm;
pub mod tcp;

use std::io;

use zerocopy::{FromBytes, Immutable, IntoBytes};

/// A payload of at most this many bytes arrives in one piece.
pub const WHOLE: usize = 16;

/// Both architectures are little-endian, so this is also the form on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Header {
    /// For the layer above.
    pub words: [u64; 2],
    len_and_kind: u64,
}

impl Header {
    #[inline]
    pub fn new(kind: u8, words: [u64; 2], payload_len: usize) -> Self {
        Self { words, len_and_kind: (payload_len as u64) << 8 | u64::from(kind) }
    }

    #[inline]
    pub fn kind(self) -> u8 {
        self.len_and_kind as u8
    }

    #[inline]
    pub fn payload_len(self) -> usize {
        (self.len_and_kind >> 8) as usize
    }
}

/// Bytes to send. A transport has them packed straight into its own buffers.
pub trait Payload {
    fn read(&self, position: usize, into: &mut [u8]);

    /// All the bytes, if they are contiguous.
    fn as_bytes(&self) -> Option<&[u8]>;
}

/// A packet, and how much of it a transport has taken.
#[derive(Debug)]
pub struct Outgoing<P> {
    header: Header,
    payload: P,
    sent: usize,
}

impl<P> Outgoing<P> {
    #[inline]
    pub fn new(header: Header, payload: P) -> Self {
        Self { header, payload, sent: 0 }
    }

    #[inline]
    pub fn remaining(&self) -> usize {
        self.header.payload_len() - self.sent
    }
}

/// Where a transport delivers. Pieces of one peer's packets never interleave.
pub trait Sink {
    /// A packet has begun, with the first piece of its payload.
    fn begin(&mut self, peer: u32, header: Header, piece: &[u8]);

    /// The next piece of the peer's current packet.
    fn resume(&mut self, peer: u32, piece: &[u8]);

    /// Lets `fill` put the next piece in its final place, and return its length. `None`, with no
    /// call, if that place is not contiguous.
    fn resume_in_place(
        &mut self,
        peer: u32,
        fill: impl FnOnce(&mut [u8]) -> io::Result<usize>,
    ) -> Option<io::Result<usize>>;

    /// Nothing more will pass to or from the peer. Returns whether it had said that it would go.
    fn part_with(&mut self, peer: u32) -> bool;

    /// Whether to stop delivering for now. A packet left where it is may yet find its receive.
    fn is_satisfied(&self) -> bool;
}

/// A peer can no longer be reached.
#[derive(Debug)]
pub struct Lost {
    /// `None` where the cause names the peer itself.
    pub peer: Option<u32>,
    pub cause: io::Error,
}

pub trait Transport {
    /// Takes as much of the packet as there is room for. Returns whether all of it will now arrive
    /// with no further call. Until then, no other packet may be sent to that peer.
    fn send(&mut self, peer: u32, packet: &mut Outgoing<impl Payload>) -> Result<bool, Lost>;

    /// Delivers some of what has arrived, and returns whether there was any.
    fn poll(&mut self, sink: &mut impl Sink) -> Result<bool, Lost>;
}
