//! Tagged messages between numbered peers: matching, protocols and progress.
//!
//! The engine never blocks, takes no lock and calls no user code. It knows nothing of communicators
//! or handles: a peer is a number, and data is a [`Memory`].
//!
//! A short message is sent eagerly, and kept by the receiver if no receive waits for it. A long or
//! synchronous one is offered first, and moves once it has a receive. A receiver that holds too much
//! tells its senders to offer everything, which bounds its memory.

mod arena;
mod idle;
mod index;
mod landing;
mod links;
mod matching;
mod packet;
mod protocol;
#[cfg(test)]
mod tests;

pub use arena::Arena;
pub use idle::{Idle, Patience};
pub use landing::{Landing, Side};
use links::Links;
use lockstep_datatype::Memory;
pub use lockstep_transport::Lost;
use lockstep_transport::shm::{Segment, SharedMemory};
use lockstep_transport::tcp::Tcp;
pub use matching::{ANY, Envelope};
use packet::Packet;
use protocol::{Protocol, Stage};

/// Past this, a message that came too soon would cost more to copy again than an offer costs.
const EAGER_LIMIT: usize = 128 << 10;
/// A sender that never waits still listens, for a request to pause, after about this many bytes.
const UNHEARD_LIMIT: usize = 4 << 20;

/// A transfer that has begun. Valid until it is collected or abandoned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket(u32);

/// A message that was taken out of matching, and waits for [`Engine::receive_claimed`].
#[derive(Debug)]
pub struct Claim(u32);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Receipt {
    pub source: i32,
    pub tag: i32,
    /// Bytes that the sender sent.
    pub sent: usize,
    /// Bytes that fitted.
    pub kept: usize,
    pub cancelled: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completion {
    /// When the sender's memory is free again.
    Local,
    /// Not before a receive has matched.
    Synchronous,
}

pub struct Engine {
    links: Links,
    protocol: Protocol,
    unheard: usize,
}

impl Engine {
    /// `hold_limit` bounds the bytes kept for messages with no receive yet. `lost` ends the job, or
    /// returns if the peer no longer matters.
    pub fn new(shm: SharedMemory, hold_limit: usize, lost: fn(Lost)) -> Self {
        Self { protocol: Protocol::new(shm.own_peer(), hold_limit), links: Links::new(shm, lost), unheard: 0 }
    }

    /// For the peers that shared memory does not reach.
    pub fn add_network(&mut self, tcp: Tcp) {
        *self.links.tcp() = Some(tcp);
    }

    pub fn segment(&self) -> &'static Segment {
        self.links.segment()
    }

    /// Returns no ticket if the send is already complete, as a short one usually is.
    #[inline(always)]
    pub fn send(
        &mut self,
        peer: u32,
        envelope: Envelope,
        data: Memory,
        completion: Completion,
    ) -> Option<Ticket> {
        self.unheard += data.len() + protocol::MESSAGE_COST;
        let is_plain = completion == Completion::Local
            && self.unheard <= UNHEARD_LIMIT
            && !self.protocol.is_paused_by(peer);
        let header = Packet::Eager(envelope).header(data.len());
        if is_plain
            && self
                .links
                .unqueued()
                .is_some_and(|shm| shm.send_short(peer, header, |room| data.read(0, room)))
        {
            return None;
        }
        self.send_any(peer, envelope, data, completion)
    }

    #[inline(never)]
    fn send_any(
        &mut self,
        peer: u32,
        envelope: Envelope,
        data: Memory,
        completion: Completion,
    ) -> Option<Ticket> {
        if self.unheard > UNHEARD_LIMIT {
            self.progress();
        }
        if completion == Completion::Synchronous
            || data.len() > EAGER_LIMIT
            || self.protocol.is_paused_by(peer)
        {
            return Some(self.offer(peer, envelope, data));
        }
        let mut packet = Packet::Eager(envelope).with_data(data);
        if self.links.try_send(peer, &mut packet) {
            return None;
        }
        let ticket = self.protocol.begin_transfer(Stage::Moving, Landing::default());
        self.links.enqueue(peer, packet, Some(ticket));
        Some(ticket)
    }

    fn offer(&mut self, peer: u32, envelope: Envelope, data: Memory) -> Ticket {
        let len = data.len();
        let sender = self.protocol.begin_transfer(Stage::Offered { peer }, data.into());
        self.protocol.reply(peer, Packet::Offer { envelope, len, sender });
        self.flush();
        sender
    }

    /// `pattern` may have [`ANY`] for its source or tag.
    #[inline(always)]
    pub fn receive(&mut self, pattern: Envelope, landing: Landing) -> Ticket {
        let ticket = self.protocol.begin_transfer(Stage::Posted, landing);
        let [context, source_and_tag] = pattern.to_words();
        self.match_or_post(ticket, context, source_and_tag);
        ticket
    }

    /// The pattern comes as words, in registers.
    #[inline(never)]
    fn match_or_post(&mut self, ticket: Ticket, context: u64, source_and_tag: u64) {
        let pattern = Envelope::from_words([context, source_and_tag]);
        match self.protocol.claim(pattern) {
            Some((message, _)) => {
                self.protocol.accept(message, ticket);
                self.flush();
            }
            None => self.protocol.post(ticket, pattern),
        }
    }

    /// A short cut for a receive that its caller would wait for anyway: takes the peer's next message
    /// straight from shared memory, if it is the right one and comes within so many turns of a spin.
    #[inline(always)]
    pub fn receive_soon(
        &mut self,
        peer: u32,
        pattern: Envelope,
        landing: &mut Landing,
        turns: u32,
    ) -> Option<Receipt> {
        if self.protocol.find(pattern).is_some() {
            return None;
        }
        self.links.unqueued()?.receive_short(peer, turns, |header, data| {
            self.protocol.intercept(pattern, landing, header, data)
        })
    }

    /// Describes the message that a receive would match now.
    pub fn probe(&mut self, pattern: Envelope) -> Option<Receipt> {
        self.protocol.find(pattern).map(|(_, receipt)| receipt)
    }

    #[inline]
    pub fn claim(&mut self, pattern: Envelope) -> Option<(Claim, Receipt)> {
        self.protocol.claim(pattern).map(|(message, receipt)| (Claim(message), receipt))
    }

    pub fn receive_claimed(&mut self, claim: Claim, landing: Landing) -> Ticket {
        let ticket = self.protocol.begin_transfer(Stage::Moving, landing);
        self.protocol.accept(claim.0, ticket);
        self.flush();
        ticket
    }

    /// The receipt, if the transfer is complete.
    #[inline(always)]
    pub fn peek(&self, ticket: Ticket) -> Option<Receipt> {
        self.protocol.peek(ticket)
    }

    /// As [`Engine::peek`], and a complete transfer's ticket is used up.
    #[inline(always)]
    pub fn collect(&mut self, ticket: Ticket) -> Option<Receipt> {
        self.protocol.peek(ticket).inspect(|_| self.protocol.abandon(ticket))
    }

    /// Gives up the ticket. The transfer carries on.
    #[inline(always)]
    pub fn abandon(&mut self, ticket: Ticket) {
        self.protocol.abandon(ticket);
    }

    /// Withdraws a transfer, unless it has matched. Its receipt will say which.
    pub fn cancel(&mut self, ticket: Ticket) {
        self.protocol.cancel(ticket);
        // Programs expect a send to oneself to be settled at once: out, back, and in again.
        (0..3).for_each(|_| _ = self.progress());
    }

    /// Counts completions and arrivals. While it stands still, nothing that waits need look again.
    #[inline]
    pub fn events(&self) -> u64 {
        self.protocol.events()
    }

    /// Bytes kept for messages that have no receive yet.
    pub fn held(&self) -> usize {
        self.protocol.held()
    }

    /// From now on, a peer that goes away is not lost. Tells connected peers from `first` up the same of us.
    pub fn take_leave(&mut self, first: u32) {
        let Some(tcp) = self.links.tcp() else { return };
        tcp.expect_departures();
        for (peer, _) in tcp.deliveries().filter(|&(peer, _)| peer >= first) {
            self.protocol.reply(peer, Packet::Farewell);
        }
        self.flush();
    }

    /// Whether the peers from `first` up will get all that we sent, even if this process ends now.
    pub fn has_delivered(&mut self, first: u32) -> bool {
        self.is_drained()
            && self
                .links
                .tcp()
                .iter()
                .flat_map(Tcp::deliveries)
                .all(|(peer, is_delivered)| peer < first || is_delivered)
    }

    /// Whether nothing is left to send.
    pub fn is_drained(&self) -> bool {
        self.links.is_drained()
    }

    /// Moves what can move now, and returns whether anything did.
    #[inline]
    pub fn progress(&mut self) -> bool {
        self.unheard = 0;
        self.protocol.begin_round();
        self.links.poll(&mut self.protocol) | self.flush()
    }

    /// Spins until [`Engine::progress`] may have work, for about a microsecond at most.
    #[inline]
    pub fn await_news(&self) {
        self.links.await_news();
    }

    #[inline]
    fn flush(&mut self) -> bool {
        (self.protocol.has_replies() || !self.links.is_drained()) && self.flush_queues()
    }

    fn flush_queues(&mut self) -> bool {
        let mut moved = false;
        while let Some((peer, mut packet, ticket)) = self.protocol.take_reply() {
            if !self.links.try_send(peer, &mut packet) {
                self.links.enqueue(peer, packet, ticket);
            } else if let Some(ticket) = ticket {
                self.protocol.complete(ticket);
                moved = true;
            }
        }
        self.links.flush(|ticket| self.protocol.complete(ticket)) | moved
    }
}
