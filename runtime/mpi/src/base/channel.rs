//! Contexts, which keep unrelated messages apart, and the library's own messages within one.

use std::cell::Cell;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::pin::Pin;
use std::task::Poll;

use lockstep_collectives::Network;
use lockstep_datatype::{Kernel, Memory, Packed};
use lockstep_engine::{Completion, Envelope, Landing, Receipt, Side, Ticket};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{Global, Result, engine, process, until};
use crate::error;
use crate::group::Group;

/// Names one communicator throughout a job. Its low bits are free for a [`Lane`].
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, FromBytes, IntoBytes, Immutable,
)]
#[repr(transparent)]
pub(crate) struct Context(u64);

/// The kinds of traffic on a communicator.
#[derive(Clone, Copy)]
pub(crate) enum Lane {
    PointToPoint,
    Collective,
    /// Within one side of an intercommunicator.
    LocalCollective,
    Persistent,
    LocalPersistent,
    Partitioned,
    /// Between the leaders that make an intercommunicator.
    Leaders,
}

const LANE_BITS: u32 = 3;
const SERIAL_BITS: u32 = 36;

impl Context {
    pub const WORLD: Self = Self(0);
    pub const SELF: Self = Self(1 << LANE_BITS);

    /// A context that no rank has used or will propose, so that agreeing on one takes no search.
    pub fn propose() -> Self {
        static SERIAL: Global<Cell<u64>> = Global(Cell::new(1));
        SERIAL.set(SERIAL.get() + 1);
        assert!(SERIAL.get() < 1 << SERIAL_BITS, "this rank has made 2^{SERIAL_BITS} communicators");
        let (process, rank) = (process(), process().job.rank());
        if process.has_guests() {
            // Other jobs number their ranks as we do.
            return Self::described_by((process.name_of(rank), SERIAL.get()));
        }
        Self((u64::from(rank) << SERIAL_BITS | SERIAL.get()) << LANE_BITS)
    }

    /// A context for ranks that share only a description. The top bit keeps it apart from proposals.
    pub fn described_by(description: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        description.hash(&mut hasher);
        Self(1 << 63 | hasher.finish() << LANE_BITS)
    }

    #[inline]
    pub fn envelope(self, lane: Lane, source: i32, tag: i32) -> Envelope {
        Envelope { context: self.0 | lane as u64, source, tag }
    }
}

/// Waits, in a task, for a transfer. A send that is complete already has no ticket.
pub(crate) async fn completion(ticket: impl Into<Option<Ticket>>) -> Receipt {
    match ticket.into() {
        Some(ticket) => until(|| engine().collect(ticket)).await,
        None => Receipt::default(),
    }
}

/// Notes a message that did not fit, to be reported once the operation is over.
#[derive(Default)]
pub(crate) struct Overflow(Cell<Option<(usize, usize)>>);

impl Overflow {
    /// `least` is the shortest message that will do.
    #[inline]
    fn note(&self, receipt: &Receipt, least: usize) {
        if receipt.sent != receipt.kept.max(least) {
            self.0.set(self.0.get().or(Some((receipt.sent, receipt.kept.max(least)))));
        }
    }

    /// For the block that a rank gives itself.
    #[inline]
    pub fn note_copy(&self, (sent, room): (usize, usize)) {
        self.note(&Receipt { sent, kept: sent.min(room), ..Receipt::default() }, 0);
    }

    #[inline]
    pub fn check(&self) -> Result<()> {
        let Some((sent, expected)) = self.0.get() else { return Ok(()) };
        Err(error!(
            Truncate,
            "a rank sent {sent} bytes where this one expects {expected}; make the counts agree"
        ))
    }
}

/// Messages with one context and tag, to and from the members of a group.
#[derive(Clone, Copy)]
pub(crate) struct Channel<'a> {
    pub group: &'a Group,
    /// What our own messages carry.
    pub envelope: Envelope,
    pub overflow: &'a Overflow,
    /// For `Engine::receive_soon`; 0 where the caller must not wait.
    pub turns: u32,
    /// Whether a message that is too short is an error too. After an error, empty messages pass it on.
    pub is_exact: bool,
}

pub(crate) struct Transfer<'a> {
    ticket: Option<Ticket>,
    overflow: &'a Overflow,
    least: usize,
}

impl Future for Transfer<'_> {
    type Output = ();

    #[inline]
    fn poll(self: Pin<&mut Self>, _: &mut std::task::Context<'_>) -> Poll<()> {
        let Some(ticket) = self.ticket else { return Poll::Ready(()) };
        engine().collect(ticket).map_or(Poll::Pending, |receipt| {
            self.overflow.note(&receipt, self.least);
            Poll::Ready(())
        })
    }
}

impl<'a> Channel<'a> {
    #[inline]
    pub fn new(group: &'a Group, envelope: Envelope, overflow: &'a Overflow) -> Self {
        Self { group, envelope, overflow, turns: 0, is_exact: false }
    }

    #[inline(never)]
    fn land(&self, from: usize, mut landing: Landing) -> Transfer<'a> {
        let (mut engine, pattern) = (engine(), Envelope { source: from as i32, ..self.envelope });
        let least = if self.is_exact { landing.len() } else { 0 };
        let receipt = engine.receive_soon(self.group.peer(from), pattern, &mut landing, self.turns);
        receipt.inspect(|receipt| self.overflow.note(receipt, least));
        Transfer {
            ticket: receipt.is_none().then(|| engine.receive(pattern, landing)),
            overflow: self.overflow,
            least,
        }
    }
}

impl<'a> Network for Channel<'a> {
    type Transfer = Transfer<'a>;

    #[inline]
    fn rank(&self) -> usize {
        self.envelope.source as usize
    }

    #[inline]
    fn size(&self) -> usize {
        self.group.size()
    }

    #[inline]
    fn is_crowded(&self) -> bool {
        self.group.is_crowded()
    }

    #[inline(never)]
    fn send(&self, to: usize, data: Memory) -> Transfer<'a> {
        let data = if self.is_exact && self.overflow.0.get().is_some() { Memory::default() } else { data };
        let ticket = engine().send(self.group.peer(to), self.envelope, data, Completion::Local);
        Transfer { ticket, overflow: self.overflow, least: 0 }
    }

    #[inline]
    fn receive(&self, from: usize, into: Memory) -> Transfer<'a> {
        self.land(from, into.into())
    }

    #[inline(always)]
    fn has_ended(transfer: &Transfer<'a>) -> bool {
        transfer.ticket.is_none()
    }

    #[inline]
    fn receive_combining(
        &self,
        from: usize,
        out: Memory,
        own: &Memory,
        kernel: Kernel,
        own_is_left: bool,
    ) -> Option<Transfer<'a>> {
        let incoming = if own_is_left { Side::Right } else { Side::Left };
        Landing::combining(out, own, kernel, incoming).map(|landing| self.land(from, landing))
    }
}

/// Plain values that the library's own messages carry.
pub(crate) trait Plain: FromBytes + IntoBytes + Immutable + Copy {}
impl<T: FromBytes + IntoBytes + Immutable + Copy> Plain for T {}

pub(crate) fn pack<T: Plain>(values: &[T]) -> Packed {
    values.as_bytes().to_vec().into()
}

pub(crate) fn unpack<T: Plain>(packed: Packed) -> Vec<T> {
    packed.into_vec().chunks_exact(size_of::<T>()).flat_map(T::read_from_bytes).collect()
}

impl Channel<'_> {
    /// The root's values. Every rank gives as many.
    pub async fn broadcast<T: Plain>(&self, root: usize, values: &[T]) -> Vec<T> {
        let mut packed = pack(values);
        lockstep_collectives::broadcast(self, root, packed.memory()).await;
        unpack(packed)
    }

    /// The root's values, however many.
    pub async fn broadcast_list<T: Plain>(&self, root: usize, mut values: Vec<T>) -> Vec<T> {
        values.resize(self.broadcast(root, &[values.len()]).await[0], T::new_zeroed());
        self.broadcast(root, &values).await
    }

    /// Every rank's value.
    pub async fn allgather<T: Plain>(&self, own: T) -> Vec<T> {
        let (mut own, mut all) = (pack(&[own]), Packed::new(self.size() * size_of::<T>()));
        let (memory, len) = (all.memory(), size_of::<T>());
        lockstep_collectives::allgather(self, Some(own.memory()), |rank| {
            memory.part(rank * len..(rank + 1) * len)
        })
        .await;
        unpack(all)
    }

    /// Sends each rank its letter, of any length, and gives theirs.
    pub async fn transpose(&self, ours: Vec<Vec<u8>>) -> Vec<Vec<u8>> {
        let mut lens = pack(&Vec::from_iter(ours.iter().map(Vec::len)));
        let (memory, word) = (lens.memory(), size_of::<usize>());
        lockstep_collectives::alltoall_in_place(self, |rank| memory.part(rank * word..(rank + 1) * word))
            .await;
        let mut ours = Vec::from_iter(ours.into_iter().map(Packed::from));
        let mut theirs = Vec::from_iter(unpack(lens).into_iter().map(Packed::new));
        let [outgoing, incoming] =
            [&mut ours, &mut theirs].map(|all| Vec::from_iter(all.iter_mut().map(Packed::memory)));
        lockstep_collectives::alltoall(self, |rank| outgoing[rank].clone(), |rank| incoming[rank].clone())
            .await;
        theirs.into_iter().map(Packed::into_vec).collect()
    }

    /// Trades lists with one peer.
    pub async fn swap<T: Plain>(&self, peer: usize, ours: &[T]) -> Vec<T> {
        let mut ours = pack(ours);
        let sent = self.send(peer, ours.memory());
        let theirs = self.receive_list(peer).await;
        sent.await;
        theirs
    }

    /// One message, however long.
    pub async fn receive_list<T: Plain>(&self, from: usize) -> Vec<T> {
        let (claim, receipt) =
            until(|| engine().claim(Envelope { source: from as i32, ..self.envelope })).await;
        let mut packed = Packed::new(receipt.sent);
        let ticket = engine().receive_claimed(claim, packed.memory().into());
        completion(ticket).await;
        unpack(packed)
    }
}
