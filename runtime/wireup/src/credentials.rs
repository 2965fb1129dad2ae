//! Who a rank is, whom it will talk to, and the secret that it shares with each.

use std::collections::HashMap;

use lockstep_identity::{Hello, Identity};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::addresses::Card;

pub type Secret = [u8; 32];

/// Names a process among all jobs.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, FromBytes, IntoBytes, Immutable,
)]
#[repr(C)]
pub struct Name {
    pub job: [u8; 16],
    pub rank: u32,
}

/// What lets a process of another job connect to this one, and be connected to. It is a secret.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Introduction {
    pub name: Name,
    /// The build fingerprint, which tells the architectures of one release apart.
    pub build: [u8; 32],
    /// Half of the secret of any pair that this process is in.
    pub(crate) key: Secret,
    /// Padded with spaces.
    card: [u8; 300],
}

impl Introduction {
    pub(crate) fn new(name: Name, key: Secret, card: &Card) -> Introduction {
        let mut introduction = Introduction { name, build: Identity::own().build.0, key, card: [b' '; _] };
        let text = card.encode_within(introduction.card.len());
        introduction.card[..text.len()].copy_from_slice(text.as_bytes());
        introduction
    }

    pub(crate) fn card(&self) -> Option<Card> {
        Card::decode(self.card.trim_ascii_end())
    }
}

/// Peers are numbers: a rank of this job is its own, and the caller numbers the guests from other jobs.
pub struct Credentials {
    pub name: Name,
    pub hello: Hello,
    pub encoded_hello: Vec<u8>,
    size: u32,
    secret: Secret,
    guests: HashMap<u32, (Name, Secret)>,
    numbers: HashMap<Name, u32>,
}

impl Credentials {
    pub fn new(name: Name, size: u32, secret: Secret, hello: Hello) -> Credentials {
        let (guests, numbers) = Default::default();
        Credentials { name, encoded_hello: hello.encode(), hello, size, secret, guests, numbers }
    }

    pub fn admit(&mut self, peer: u32, name: Name, secret: Secret) {
        self.guests.insert(peer, (name, secret));
        self.numbers.insert(name, peer);
    }

    pub fn name_of(&self, peer: u32) -> Name {
        self.guests.get(&peer).map_or(Name { rank: peer, ..self.name }, |(name, _)| *name)
    }

    pub fn peer_named(&self, name: Name) -> Option<u32> {
        let is_of_the_job = name.job == self.name.job && name.rank < self.size && name != self.name;
        if is_of_the_job { Some(name.rank) } else { self.numbers.get(&name).copied() }
    }

    pub fn secret_with(&self, peer: u32) -> &Secret {
        self.guests.get(&peer).map_or(&self.secret, |(_, secret)| secret)
    }

    /// Whether this end of a pair chooses its connection.
    pub fn decides_for(&self, peer: u32) -> bool {
        self.name < self.name_of(peer)
    }

    pub fn describe(&self, peer: u32) -> String {
        let whose = if self.guests.contains_key(&peer) { " of another job" } else { "" };
        format!("rank {}{whose}", self.name_of(peer).rank)
    }
}
