//! The state of every transfer, and what each arriving packet does to it. Touches no transport.

use std::collections::VecDeque;
use std::io;

use lockstep_transport::{Header, Outgoing, Sink};
use rustc_hash::{FxHashMap, FxHashSet};
use slab::Slab;
use smallvec::SmallVec;

use crate::matching::{Posted, Unexpected};
use crate::packet::{Body, Packet};
use crate::{Arena, Envelope, Landing, Receipt, Ticket};

/// What keeping a message costs, beyond its data.
pub const MESSAGE_COST: usize = 256;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Stage {
    /// A receive with no message yet.
    #[default]
    Posted,
    /// A send with no receive yet.
    Offered {
        peer: u32,
    },
    Moving,
    Complete,
}

#[derive(Default)]
struct Transfer {
    stage: Stage,
    abandoned: bool,
    receipt: Receipt,
    /// A receive's destination, or an offered send's data.
    landing: Landing,
}

/// A message that came before its receive.
struct Message {
    peer: u32,
    envelope: Envelope,
    len: usize,
    claimed: bool,
    content: Content,
}

enum Content {
    /// As much of the data as has come.
    Eager(SmallVec<[u8; 32]>),
    Offer(Ticket),
}

/// Where the rest of a peer's current packet goes.
#[derive(Clone, Copy)]
enum Stream {
    Transfer { ticket: Ticket, position: usize },
    Message(u32),
}

#[derive(Default)]
pub struct Protocol {
    own: u32,
    transfers: Arena<Transfer>,
    messages: Slab<Message>,
    posted: Posted,
    unexpected: Unexpected,
    streams: FxHashMap<u32, Stream>,
    replies: VecDeque<(u32, Outgoing<Body>, Option<Ticket>)>,
    /// Bytes kept for eager messages.
    held: usize,
    hold_limit: usize,
    pausing: FxHashSet<u32>,
    paused_by: FxHashSet<u32>,
    leaving: FxHashSet<u32>,
    events: u64,
    satisfied: bool,
}

impl Protocol {
    pub fn new(own: u32, hold_limit: usize) -> Self {
        Self { own, hold_limit, ..Self::default() }
    }

    #[inline]
    pub fn events(&self) -> u64 {
        self.events
    }

    pub fn held(&self) -> usize {
        self.held
    }

    #[inline]
    pub fn begin_round(&mut self) {
        self.satisfied = false;
    }

    #[inline(always)]
    pub fn is_paused_by(&self, peer: u32) -> bool {
        !self.paused_by.is_empty() && self.paused_by.contains(&peer)
    }

    pub fn reply(&mut self, peer: u32, packet: Packet) {
        self.replies.push_back((peer, packet.alone(), None));
    }

    #[inline]
    pub fn has_replies(&self) -> bool {
        !self.replies.is_empty()
    }

    pub fn take_reply(&mut self) -> Option<(u32, Outgoing<Body>, Option<Ticket>)> {
        self.replies.pop_front()
    }

    #[inline]
    fn transfer(&mut self, ticket: Ticket) -> &mut Transfer {
        &mut self.transfers[ticket.0]
    }

    #[inline(always)]
    pub fn begin_transfer(&mut self, stage: Stage, landing: Landing) -> Ticket {
        let (id, transfer) = self.transfers.occupy();
        (transfer.stage, transfer.abandoned, transfer.receipt) = (stage, false, Receipt::default());
        transfer.landing.reuse_for(landing);
        Ticket(id)
    }

    #[inline(always)]
    pub fn post(&mut self, ticket: Ticket, pattern: Envelope) {
        self.posted.push(ticket.0, pattern);
    }

    #[inline]
    pub fn complete(&mut self, ticket: Ticket) {
        (self.events, self.satisfied) = (self.events + 1, self.posted.is_empty());
        let transfer = self.transfer(ticket);
        transfer.stage = Stage::Complete;
        transfer.landing.release();
        if transfer.abandoned {
            self.transfers.vacate(ticket.0);
        }
    }

    #[inline(always)]
    pub fn peek(&self, ticket: Ticket) -> Option<Receipt> {
        let transfer = &self.transfers[ticket.0];
        (transfer.stage == Stage::Complete).then_some(transfer.receipt)
    }

    #[inline(always)]
    pub fn abandon(&mut self, ticket: Ticket) {
        let transfer = self.transfer(ticket);
        transfer.abandoned = true;
        if transfer.stage == Stage::Complete {
            self.transfers.vacate(ticket.0);
        }
    }

    pub fn cancel(&mut self, ticket: Ticket) {
        match self.transfer(ticket).stage {
            Stage::Posted => {
                self.posted.remove(ticket.0);
                self.complete_cancelled(ticket);
            }
            Stage::Offered { peer } => self.reply(peer, Packet::Withdraw { sender: ticket }),
            Stage::Moving | Stage::Complete => {}
        }
    }

    fn complete_cancelled(&mut self, ticket: Ticket) {
        self.transfer(ticket).receipt.cancelled = true;
        self.complete(ticket);
    }

    #[inline(always)]
    pub fn find(&mut self, pattern: Envelope) -> Option<(u32, Receipt)> {
        let id = self.unexpected.find(pattern)?;
        let Message { envelope, len, .. } = self.messages[id as usize];
        Some((id, receipt(envelope, len, len)))
    }

    #[inline(always)]
    pub fn claim(&mut self, pattern: Envelope) -> Option<(u32, Receipt)> {
        self.find(pattern).inspect(|&(id, _)| {
            self.unexpected.remove(id);
            self.messages[id as usize].claimed = true;
        })
    }

    /// Receives a packet that was never queued, if it is the message that a new receive would get.
    #[inline(always)]
    pub fn intercept(
        &self,
        pattern: Envelope,
        landing: &mut Landing,
        header: Header,
        data: &[u8],
    ) -> Option<Receipt> {
        let envelope = Packet::eager(header)
            .filter(|&envelope| envelope.matches(pattern) && !self.posted.wants(envelope))?;
        landing.write(0, data);
        Some(receipt(envelope, data.len(), landing.len()))
    }

    /// Starts to receive a claimed message.
    pub fn accept(&mut self, id: u32, receiver: Ticket) {
        let Message { peer, envelope, len, content, .. } = self.messages.remove(id as usize);
        self.join(receiver, envelope, len);
        match content {
            Content::Offer(sender) => self.take_up(peer, sender, receiver),
            Content::Eager(so_far) => {
                self.land_first(peer, receiver, &so_far);
                self.held -= len + MESSAGE_COST;
                if !self.pausing.is_empty() && self.held <= self.hold_limit / 2 {
                    std::mem::take(&mut self.pausing)
                        .into_iter()
                        .for_each(|peer| self.reply(peer, Packet::Resume));
                }
            }
        }
    }

    /// Has an offered message come. One of our own is copied at once, which programs count on.
    fn take_up(&mut self, peer: u32, sender: Ticket, receiver: Ticket) {
        if peer != self.own {
            return self.reply(peer, Packet::Accept { sender, receiver });
        }
        let data = std::mem::take(&mut self.transfer(sender).landing).into_memory();
        self.transfer(receiver).landing.copy_from(&data);
        self.complete(sender);
        self.complete(receiver);
    }

    /// Gives a receive its message.
    #[inline]
    fn join(&mut self, ticket: Ticket, envelope: Envelope, len: usize) {
        let transfer = self.transfer(ticket);
        (transfer.stage, transfer.receipt) = (Stage::Moving, receipt(envelope, len, transfer.landing.len()));
    }

    #[inline]
    fn land_first(&mut self, peer: u32, ticket: Ticket, piece: &[u8]) {
        let transfer = self.transfer(ticket);
        transfer.landing.write(0, piece);
        if piece.len() == transfer.receipt.sent {
            self.complete(ticket);
        } else {
            self.streams.insert(peer, Stream::Transfer { ticket, position: piece.len() });
        }
    }

    /// Notes that a peer's current packet has reached `position`.
    fn advance(&mut self, peer: u32, ticket: Ticket, position: usize) {
        if position == self.transfer(ticket).receipt.sent {
            self.complete(ticket);
        } else {
            self.streams.insert(peer, Stream::Transfer { ticket, position });
        }
    }

    fn keep(&mut self, peer: u32, envelope: Envelope, len: usize, content: Content) -> u32 {
        let id = self.messages.insert(Message { peer, envelope, len, claimed: false, content }) as u32;
        self.unexpected.push(id, envelope);
        self.events += 1;
        id
    }

    fn keep_eager(&mut self, peer: u32, envelope: Envelope, len: usize, piece: &[u8]) {
        let mut data = SmallVec::with_capacity(len);
        data.extend_from_slice(piece);
        let id = self.keep(peer, envelope, len, Content::Eager(data));
        if piece.len() < len {
            self.streams.insert(peer, Stream::Message(id));
        }
        self.held += len + MESSAGE_COST;
        if self.held > self.hold_limit && self.pausing.insert(peer) {
            self.reply(peer, Packet::Pause);
        }
    }

    #[inline(never)]
    fn handle(&mut self, peer: u32, packet: Packet, payload_len: usize, piece: &[u8]) {
        match packet {
            Packet::Eager(envelope) => self.keep_eager(peer, envelope, payload_len, piece),
            Packet::Offer { envelope, len, sender } => match self.posted.take(envelope).map(Ticket) {
                Some(receiver) => {
                    self.join(receiver, envelope, len);
                    self.take_up(peer, sender, receiver);
                }
                None => drop(self.keep(peer, envelope, len, Content::Offer(sender))),
            },
            Packet::Accept { sender, receiver } => {
                let transfer = self.transfer(sender);
                transfer.stage = Stage::Moving;
                let data = std::mem::take(&mut transfer.landing).into_memory();
                self.replies.push_back((peer, Packet::Data { receiver }.with_data(data), Some(sender)));
            }
            Packet::Data { receiver } => self.land_first(peer, receiver, piece),
            Packet::Withdraw { sender } => {
                let is_it =
                    |message: &Message| matches!(message.content, Content::Offer(offer) if offer == sender);
                let found = self.messages.iter().find(|(_, it)| it.peer == peer && !it.claimed && is_it(it));
                if let Some((id, _)) = found {
                    self.messages.remove(id);
                    self.unexpected.remove(id as u32);
                    self.reply(peer, Packet::Withdrawn { sender });
                }
            }
            Packet::Withdrawn { sender } => self.complete_cancelled(sender),
            Packet::Pause => drop(self.paused_by.insert(peer)),
            Packet::Resume => drop(self.paused_by.remove(&peer)),
            Packet::Farewell => drop(self.leaving.insert(peer)),
        }
    }
}

#[inline]
fn receipt(envelope: Envelope, sent: usize, room: usize) -> Receipt {
    Receipt { source: envelope.source, tag: envelope.tag, sent, kept: sent.min(room), cancelled: false }
}

impl Sink for Protocol {
    #[inline]
    fn begin(&mut self, peer: u32, header: Header, piece: &[u8]) {
        if let Some(envelope) = Packet::eager(header)
            && let Some(ticket) = self.posted.take(envelope).map(Ticket)
        {
            self.join(ticket, envelope, header.payload_len());
            self.land_first(peer, ticket, piece);
        } else {
            self.handle(peer, Packet::decode(header, piece), header.payload_len(), piece);
        }
    }

    fn resume(&mut self, peer: u32, piece: &[u8]) {
        match self.streams[&peer] {
            Stream::Transfer { ticket, position } => {
                self.transfer(ticket).landing.write(position, piece);
                self.advance(peer, ticket, position + piece.len());
            }
            Stream::Message(id) => match &mut self.messages[id as usize].content {
                Content::Eager(data) => data.extend_from_slice(piece),
                Content::Offer(_) => unreachable!("an offer arrives whole"),
            },
        }
    }

    fn resume_in_place(
        &mut self,
        peer: u32,
        fill: impl FnOnce(&mut [u8]) -> io::Result<usize>,
    ) -> Option<io::Result<usize>> {
        let Stream::Transfer { ticket, position } = self.streams[&peer] else { return None };
        let transfer = self.transfer(ticket);
        let filled = fill(transfer.landing.place(position, transfer.receipt.sent)?);
        Some(filled.inspect(|len| self.advance(peer, ticket, position + len)))
    }

    fn part_with(&mut self, peer: u32) -> bool {
        let unanswered = self.transfers.iter().filter(|(_, it)| it.stage == Stage::Offered { peer });
        for ticket in Vec::from_iter(unanswered.map(|(index, _)| Ticket(index))) {
            self.complete_cancelled(ticket);
        }
        self.leaving.remove(&peer)
    }

    #[inline]
    fn is_satisfied(&self) -> bool {
        self.satisfied
    }
}
