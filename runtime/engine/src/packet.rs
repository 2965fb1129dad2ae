//! What engines say to each other.

use lockstep_datatype::Memory;
use lockstep_transport::{Header, Outgoing, Payload, WHOLE};
use zerocopy::{FromBytes, IntoBytes};

use crate::{Envelope, Ticket};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packet {
    /// A whole message; its data is the payload.
    Eager(Envelope),
    /// A message whose data will follow an `Accept`.
    Offer {
        envelope: Envelope,
        len: usize,
        sender: Ticket,
    },
    Accept {
        sender: Ticket,
        receiver: Ticket,
    },
    /// An accepted message's data is the payload.
    Data {
        receiver: Ticket,
    },
    /// Asks to take back an offer. The answer is `Withdrawn`, unless an `Accept` is on its way.
    Withdraw {
        sender: Ticket,
    },
    Withdrawn {
        sender: Ticket,
    },
    /// Offer every message, until `Resume`.
    Pause,
    Resume,
    /// The sender is about to close the connection, and is not lost.
    Farewell,
}

const EAGER: u8 = 0;

pub enum Body {
    Data(Memory),
    Words([u64; 2]),
}

const _: () = assert!(size_of::<[u64; 2]>() <= WHOLE);

impl Packet {
    #[inline(always)]
    pub fn header(self, payload_len: usize) -> Header {
        let tickets = |a: Ticket, b: Ticket| [a.0.into(), b.0.into()];
        let (kind, words) = match self {
            Self::Eager(envelope) => (EAGER, envelope.to_words()),
            Self::Offer { envelope, .. } => (1, envelope.to_words()),
            Self::Accept { sender, receiver } => (2, tickets(sender, receiver)),
            Self::Data { receiver } => (3, tickets(receiver, receiver)),
            Self::Withdraw { sender } => (4, tickets(sender, sender)),
            Self::Withdrawn { sender } => (5, tickets(sender, sender)),
            Self::Pause => (6, [0; 2]),
            Self::Resume => (7, [0; 2]),
            Self::Farewell => (8, [0; 2]),
        };
        Header::new(kind, words, payload_len)
    }

    /// The envelope, if this is a whole message.
    #[inline(always)]
    pub fn eager(header: Header) -> Option<Envelope> {
        (header.kind() == EAGER).then_some(Envelope::from_words(header.words))
    }

    #[inline]
    pub fn decode(header: Header, piece: &[u8]) -> Self {
        let [sender, receiver] = header.words.map(|word| Ticket(word as u32));
        let envelope = Envelope::from_words(header.words);
        match header.kind() {
            EAGER => Self::Eager(envelope),
            1 => {
                let [len, sender] = <[u64; 2]>::read_from_bytes(piece).expect("an offer arrives whole");
                Self::Offer { envelope, len: len as usize, sender: Ticket(sender as u32) }
            }
            2 => Self::Accept { sender, receiver },
            3 => Self::Data { receiver },
            4 => Self::Withdraw { sender },
            5 => Self::Withdrawn { sender },
            6 => Self::Pause,
            7 => Self::Resume,
            8 => Self::Farewell,
            kind => panic!("a peer sent a packet of unknown kind {kind}"),
        }
    }

    #[inline]
    pub fn with_data(self, data: Memory) -> Outgoing<Body> {
        Outgoing::new(self.header(data.len()), Body::Data(data))
    }

    pub fn alone(self) -> Outgoing<Body> {
        match self {
            Self::Offer { len, sender, .. } => {
                let words = [len as u64, sender.0.into()];
                Outgoing::new(self.header(size_of_val(&words)), Body::Words(words))
            }
            _ => self.with_data(Memory::default()),
        }
    }
}

impl Payload for Body {
    #[inline]
    fn read(&self, position: usize, into: &mut [u8]) {
        match self {
            Self::Data(data) => data.read(position, into),
            Self::Words(words) => into.copy_from_slice(&words.as_bytes()[position..][..into.len()]),
        }
    }

    fn as_bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Data(data) if data.is_empty() => Some(&[]),
            Self::Data(data) => {
                // SAFETY: the memory is one valid run, and nothing writes to it while it is being sent.
                data.as_run().map(|start| unsafe { std::slice::from_raw_parts(start, data.len()) })
            }
            Self::Words(words) => Some(words.as_bytes()),
        }
    }
}
