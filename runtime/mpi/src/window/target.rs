//! The target's side of a window that is reached by messages.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use lockstep_collectives::Network;
use lockstep_datatype::{Layout, Memory, Packed, Runs};
use lockstep_engine::{ANY, Envelope, Receipt};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, TryFromBytes};

use super::access::Update;
use super::watch::Watch;
use crate::base::*;
use crate::comm::Comm;
use crate::{ensure, error};

/// The kinds of message on a window's communicator.
#[derive(Clone, Copy)]
pub(super) enum Topic {
    Command,
    /// What follows a command: the target's layout if it has gaps, then any long data.
    Data,
    /// Answers, in the order of their commands.
    Reply,
    Grant,
    Posted,
    Completed,
}

impl Topic {
    pub fn envelope(self, comm: &Comm) -> Envelope {
        comm.envelope(Lane::PointToPoint, self as i32)
    }

    pub fn channel<'a>(self, comm: &'a Comm, overflow: &'a Overflow) -> Channel<'a> {
        Channel::new(&comm.local, self.envelope(comm), overflow)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, TryFromBytes)]
#[repr(u32)]
pub(super) enum Verb {
    Read,
    Write,
    Combine,
    Swap,
    Confirm,
    LockShared,
    LockExclusive,
    Unlock,
    Stop,
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Command {
    verb: u32,
    pub is_atomic: u16,
    pub fetches: u16,
    /// Indexes of predefined handles.
    pub op: u32,
    pub datatype: u32,
    /// The target, if `runs` is 0.
    pub address: isize,
    pub len: usize,
    pub runs: usize,
    pub data_len: usize,
}

impl Command {
    /// The most bytes in a command's message. Up to here, copying data again costs less than a second message.
    pub const MESSAGE: usize = 2 << 10;

    /// Whether its data follows it in the same message.
    pub fn has_data(&self) -> bool {
        size_of::<Self>() + self.data_len <= Self::MESSAGE
    }

    pub fn new(verb: Verb) -> Self {
        Self { verb: verb as u32, ..Self::new_zeroed() }
    }
}

/// Grants locks in the order in which they were asked for.
#[derive(Default)]
struct LockQueue {
    holders: usize,
    is_exclusive: bool,
    waiting: VecDeque<(usize, bool)>,
}

impl LockQueue {
    fn grant_next(&mut self) -> Option<usize> {
        let (rank, exclusive) = self
            .waiting
            .pop_front_if(|(_, exclusive)| self.holders == 0 || !(*exclusive || self.is_exclusive))?;
        (self.holders, self.is_exclusive) = (self.holders + 1, exclusive);
        Some(rank)
    }
}

pub(super) struct Exposed {
    comm: Rc<Comm>,
    /// For a dynamic window, the size of the memory attached at each address.
    attached: Option<RefCell<BTreeMap<usize, usize>>>,
}

impl Exposed {
    pub fn serve(comm: Rc<Comm>, is_dynamic: bool) -> Rc<Self> {
        let exposed = Rc::new(Self { comm, attached: is_dynamic.then(RefCell::default) });
        let service = Rc::clone(&exposed);
        process().services.spawn(async move {
            let _watch = Watch::begin();
            if let Err(error) = service.run().await {
                abort(1, &error.0.message);
            }
        });
        exposed
    }

    pub fn attach(&self, base: usize, size: usize) -> Result<()> {
        let Some(mut attached) = self.attached.as_ref().map(RefCell::borrow_mut) else { return Ok(()) };
        let overlaps = attached
            .range(..base.saturating_add(size))
            .next_back()
            .is_some_and(|(start, len)| start + len > base);
        ensure!(size == 0 || !overlaps, RmaAttach, "the memory overlaps some that is attached already");
        attached.entry(base).and_modify(|len| *len = size.max(*len)).or_insert(size);
        Ok(())
    }

    pub fn detach(&self, base: usize) -> Result<()> {
        let removed = self.attached.as_ref().and_then(|attached| attached.borrow_mut().remove(&base));
        removed.map(drop).ok_or_else(|| error!(Arg, "base is not the start of attached memory"))
    }

    /// Only the target knows what is attached to a dynamic window. Other windows are checked by the origin.
    fn ensure_attached(&self, target: &Layout, origin: usize) -> Result<()> {
        let Some(attached) = self.attached.as_ref().map(RefCell::borrow) else { return Ok(()) };
        for (offset, len) in target
            .runs(0..target.size())
            .into_iter()
            .flat_map(|runs| runs.offsets().map(move |offset| (offset as usize, runs.len)))
        {
            let mut covered = offset;
            while covered < offset + len {
                let end = attached.range(..=covered).next_back().map_or(0, |(start, len)| start + len);
                ensure!(
                    end > covered,
                    RmaRange,
                    "rank {origin} of a dynamic window accessed address {covered:#x}, which is not attached"
                );
                covered = end;
            }
        }
        Ok(())
    }

    /// One command at a time, which orders accumulations and makes them atomic.
    async fn run(&self) -> Result<()> {
        let (mut locks, overflow) = (LockQueue::default(), Overflow::default());
        let [data, replies, grants] =
            [Topic::Data, Topic::Reply, Topic::Grant].map(|topic| topic.channel(&self.comm, &overflow));
        let (mut room, mut command) = (Packed::new(Command::MESSAGE), Command::new_zeroed());
        let (message, pattern) =
            (room.memory(), Envelope { source: ANY, ..Topic::Command.envelope(&self.comm) });
        loop {
            let ticket = engine().receive(pattern, message.clone().into());
            let Receipt { source, kept, .. } = completion(ticket).await;
            let (origin, attached) = (source as usize, message.part(size_of::<Command>()..kept));
            message.read(0, command.as_mut_bytes());
            let verb = Verb::try_read_from_bytes(command.verb.as_bytes())
                .map_err(|_| error!(Intern, "rank {origin} sent an unknown command"))?;
            match verb {
                Verb::Read | Verb::Write | Verb::Combine | Verb::Swap => {
                    self.access(verb, (&command, attached), origin, &data, &replies).await?
                }
                Verb::LockShared | Verb::LockExclusive => {
                    locks.waiting.push_back((origin, verb == Verb::LockExclusive))
                }
                Verb::Confirm | Verb::Unlock | Verb::Stop => replies.send(origin, Memory::default()).await,
            }
            locks.holders -= usize::from(verb == Verb::Unlock);
            while let Some(rank) = locks.grant_next() {
                grants.send(rank, Memory::default()).await;
            }
            if verb == Verb::Stop {
                return Ok(());
            }
        }
    }

    async fn access(
        &self,
        verb: Verb,
        (command, mut incoming): (&Command, Memory),
        origin: usize,
        data: &Channel<'_>,
        replies: &Channel<'_>,
    ) -> Result<()> {
        let mut layout = Layout::run(command.address, command.len);
        if command.runs > 0 {
            let runs = |[offset, len, count, stride]: [isize; 4]| Runs {
                offset,
                len: len as usize,
                count: count as usize,
                stride,
            };
            layout = data.receive_list(origin).await.into_iter().map(runs).map(Layout::from).collect();
        }
        self.ensure_attached(&layout, origin)?;
        // SAFETY: the layout has been checked against the window, which the application lends us.
        let target = unsafe { Memory::new(std::ptr::null(), layout) };
        let update = match verb {
            Verb::Read => {
                replies.send(origin, target).await;
                return Ok(());
            }
            Verb::Write if command.fetches == 0 && command.is_atomic == 0 && !command.has_data() => {
                data.receive(origin, target).await;
                return Ok(());
            }
            Verb::Write => Update::Replace,
            Verb::Swap => Update::Swap,
            _ => Update::new(&*Handle::at(command.op).builtin()?, &*Handle::at(command.datatype).builtin()?)?,
        };
        let mut long = (!command.has_data()).then(|| Packed::new(command.data_len));
        if let Some(long) = &mut long {
            incoming = long.memory();
            data.receive(origin, incoming.clone()).await;
        }
        let mut old = (command.fetches != 0).then(|| Packed::new(target.len()));
        let result = old.as_mut().map(Packed::memory);
        update.apply(&target, &incoming, result.as_ref());
        if let Some(result) = result {
            replies.send(origin, result).await;
        }
        Ok(())
    }
}
