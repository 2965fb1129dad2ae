//! The origin's side of a window that is reached by messages.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use lockstep_datatype::{Memory, Packed};
use lockstep_engine::{Completion, Envelope, Ticket};
use rustc_hash::FxHashMap;
use zerocopy::IntoBytes;

use super::access::{Access, Update};
use super::target::{Command, Topic, Verb};
use crate::base::*;
use crate::comm::Comm;
use crate::datatype;

/// Transfers that may be under way to one rank before the origin waits for some.
const MOST_PENDING: usize = 4096;

/// What is under way with one target.
#[derive(Default)]
struct Traffic {
    /// Each transfer, and any bytes of ours that it reads.
    pending: VecDeque<(Ticket, Option<Packed>)>,
    retired: usize,
    /// Whether the target may not yet have done all that we asked.
    is_unconfirmed: bool,
}

impl Traffic {
    fn issued(&self) -> usize {
        self.retired + self.pending.len()
    }

    fn retire(&mut self) -> usize {
        while self.pending.pop_front_if(|(ticket, _)| engine().collect(*ticket).is_some()).is_some() {
            self.retired += 1;
        }
        self.retired
    }
}

pub(super) struct Origin {
    comm: Rc<Comm>,
    traffic: Rc<RefCell<FxHashMap<usize, Traffic>>>,
    /// Room for a command's message, unless the last is still being sent.
    spare: Cell<Option<Packed>>,
}

impl Origin {
    pub fn new(comm: Rc<Comm>) -> Self {
        Self { comm, traffic: Rc::default(), spare: Cell::new(None) }
    }

    fn with<R>(&self, rank: usize, work: impl FnOnce(&mut Traffic) -> R) -> R {
        work(self.traffic.borrow_mut().entry(rank).or_default())
    }

    /// `kept` holds the data. It comes back if the send is complete already.
    #[inline]
    fn send(&self, rank: usize, topic: Topic, data: Memory, kept: Option<Packed>) -> Option<Packed> {
        let ticket =
            engine().send(self.comm.local.peer(rank), topic.envelope(&self.comm), data, Completion::Local);
        let Some(ticket) = ticket else { return kept };
        self.with(rank, |traffic| traffic.pending.push_back((ticket, kept)));
        None
    }

    fn send_command(&self, rank: usize, command: &Command, data: &Memory) {
        let mut room = self.spare.take().unwrap_or_else(|| Packed::new(Command::MESSAGE));
        let (message, end) = (room.memory(), size_of::<Command>() + data.len());
        message.write(0, command.as_bytes());
        message.part(size_of::<Command>()..end).copy_from(data);
        self.spare.set(self.send(rank, Topic::Command, message.part(0..end), Some(room)));
    }

    fn expect(&self, rank: usize, topic: Topic, into: Memory) {
        let ticket =
            engine().receive(Envelope { source: rank as i32, ..topic.envelope(&self.comm) }, into.into());
        self.with(rank, |traffic| traffic.pending.push_back((ticket, None)));
    }

    pub fn issue(&self, Access { rank, target, update, is_atomic, data, result }: Access) {
        let runs = if target.as_run().is_some() { Vec::new() } else { target.runs(0..target.size()) };
        let mut command = Command::new(match update {
            Update::Nothing => Verb::Read,
            Update::Replace => Verb::Write,
            Update::Combine(..) => Verb::Combine,
            Update::Swap => Verb::Swap,
        });
        if let Update::Combine(_, op, element) = update {
            (command.op, command.datatype) =
                (op.index(), datatype::handle_of(element).map_or(0, Handle::index));
        }
        (command.address, command.len, command.runs) =
            (target.as_run().unwrap_or(0), target.size(), runs.len());
        (command.data_len, command.is_atomic, command.fetches) =
            (data.len(), is_atomic.into(), result.is_some().into());

        // A reply confirms everything before it.
        self.with(rank, |traffic| traffic.is_unconfirmed = result.is_none());
        result.into_iter().for_each(|result| self.expect(rank, Topic::Reply, result));
        let (short, long) = if command.has_data() { (data, None) } else { (Memory::default(), Some(data)) };
        self.send_command(rank, &command, &short);
        if !runs.is_empty() {
            let words: Vec<_> = runs
                .iter()
                .map(|runs| [runs.offset, runs.len as isize, runs.count as isize, runs.stride])
                .collect();
            let mut packed = pack(&words);
            self.send(rank, Topic::Data, packed.memory(), Some(packed));
        }
        if let Some(long) = long {
            self.send(rank, Topic::Data, long, None);
        }
        if self.with(rank, |traffic| traffic.issued() - traffic.retire()) > MOST_PENDING {
            process().block_on(self.local_completion(rank));
        }
    }

    /// Ends when the buffers of all accesses so far are free again.
    pub fn local_completion(&self, rank: usize) -> impl Future<Output = ()> + use<> {
        let (all, mark) = (Rc::clone(&self.traffic), self.with(rank, |traffic| traffic.issued()));
        until(move || (all.borrow_mut().entry(rank).or_default().retire() >= mark).then_some(()))
    }

    /// Completes accesses to one rank or to all: here, or with `remotely` at the targets too.
    pub fn flush(&self, only: Option<usize>, remotely: bool) {
        let all =
            if only.is_none() { Vec::from_iter(self.traffic.borrow().keys().copied()) } else { Vec::new() };
        let ranks = all.iter().copied().chain(only);
        for rank in ranks.clone() {
            if remotely && self.with(rank, |traffic| std::mem::take(&mut traffic.is_unconfirmed)) {
                self.ask(rank, Verb::Confirm, Topic::Reply);
            }
        }
        ranks.for_each(|rank| process().block_on(self.local_completion(rank)));
    }

    /// Sends a command that has an empty answer. A flush waits for the answer.
    fn ask(&self, rank: usize, verb: Verb, answer: Topic) {
        self.send_command(rank, &Command::new(verb), &Memory::default());
        self.expect(rank, answer, Memory::default());
    }

    pub fn lock(&self, rank: usize, exclusive: bool) {
        self.ask(rank, if exclusive { Verb::LockExclusive } else { Verb::LockShared }, Topic::Grant);
        self.flush(Some(rank), false);
    }

    /// Also confirms every access. A flush waits for that.
    pub fn begin_unlock(&self, rank: usize) {
        self.with(rank, |traffic| traffic.is_unconfirmed = false);
        self.ask(rank, Verb::Unlock, Topic::Reply);
    }

    pub fn stop_own_service(&self) {
        self.ask(self.comm.rank, Verb::Stop, Topic::Reply);
        self.flush(Some(self.comm.rank), false);
    }
}
