//! Processes of other jobs. Their peer numbers follow those of this job's ranks, and mean nothing elsewhere.

use std::rc::{Rc, Weak};

use lockstep_wireup::{Introduction, Name};
use rustc_hash::FxHashMap;

use super::{Process, abort};
use crate::group::Group;

#[derive(Default)]
pub(super) struct Guests {
    /// Each one's name, and whether it has our architecture.
    known: Vec<(Name, bool)>,
    peers: FxHashMap<Name, u32>,
    /// The groups of communicators that may hold guests.
    groups: Vec<Weak<Group>>,
}

impl Process {
    pub fn has_guests(&self) -> bool {
        !self.guests.borrow().known.is_empty()
    }

    pub fn is_guest(&self, peer: u32) -> bool {
        peer >= self.job.size()
    }

    /// A guest's name, and whether it has our architecture.
    pub(super) fn guest(&self, peer: u32) -> Option<(Name, bool)> {
        Some(self.guests.borrow().known[peer.checked_sub(self.job.size())? as usize])
    }

    /// The same for every process that knows the peer.
    pub fn name_of(&self, peer: u32) -> Name {
        self.guest(peer).map_or(Name { job: self.job.id(), rank: peer }, |(name, _)| name)
    }

    pub fn introduction(&self) -> Introduction {
        self.network().unwrap_or_else(|error| abort(1, &error.to_string())).introduction()
    }

    /// The peer number of a process of any job.
    pub fn admit(&self, other: Introduction) -> u32 {
        if other.name.job == self.job.id() {
            return other.name.rank;
        }
        let is_alike = other.build == self.introduction().build;
        let Guests { known, peers, .. } = &mut *self.guests.borrow_mut();
        *peers.entry(other.name).or_insert_with(|| {
            let peer = self.job.size() + known.len() as u32;
            known.push((other.name, is_alike));
            self.network().iter().for_each(|network| network.admit(peer, other));
            peer
        })
    }

    /// While the group lives, the death of a member ends this job.
    pub fn depend_on(&self, group: &Rc<Group>) {
        if self.has_guests() {
            let groups = &mut self.guests.borrow_mut().groups;
            if groups.len() == groups.capacity() {
                groups.retain(|group| group.strong_count() > 0);
                groups.reserve(groups.len());
            }
            groups.push(Rc::downgrade(group));
        }
    }

    pub(super) fn depends_on(&self, peer: u32) -> bool {
        !self.is_guest(peer)
            || self.guests.borrow().groups.iter().filter_map(Weak::upgrade).any(|group| group.has(peer))
    }
}
