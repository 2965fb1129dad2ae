//! Communicators.

mod create;
pub mod inter;

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

pub use create::*;
use lockstep_engine::Envelope;

use crate::attribute::{self, Attributed, Fact, Key, Value};
use crate::base::*;
use crate::datatype::Type;
use crate::group::{Comparison, Group};
use crate::info::Hinted;
use crate::p2p::buffered::SendBuffer;
use crate::topology::Topology;
use crate::{ensure, environment, errhandler, error};

pub struct Comm {
    registration: Registration<Self>,
    profile: Profile,
    /// Set late by `MPI_Comm_idup`.
    pub(crate) context: Cell<Context>,
    pub(crate) rank: usize,
    pub(crate) local: Rc<Group>,
    /// The ranks that can be named: `local` again, unless this is an intercommunicator.
    pub(crate) remote: Rc<Group>,
    /// Numbers the collective calls that do not block, which all ranks make in the same order.
    collectives: Cell<i32>,
    pub(crate) topology: OnceCell<Rc<Topology>>,
    pub(crate) send_buffer: Rc<SendBuffer>,
    one_architecture: OnceCell<bool>,
}

static TABLE: Table<Comm> = Table::new();
pub(crate) const WORLD: Handle<Comm> = Handle::named("MPI_COMM_WORLD");
pub(crate) const SELF: Handle<Comm> = Handle::named("MPI_COMM_SELF");

impl Kind for Comm {
    const PREDEFINED: &[&str] = &["MPI_COMM_NULL", "MPI_COMM_WORLD", "MPI_COMM_SELF"];
}

impl Object for Comm {
    registered!();

    fn predefined(handle: Handle<Self>) -> Result<Self> {
        environment::ensure_running()?;
        let comm = if handle == WORLD { Self::everyone() } else { Self::alone() };
        Ok(Self { profile: Profile::named(Self::PREDEFINED[handle.index() as usize]), ..comm })
    }
}

impl Profiled for Comm {
    fn profile(&self) -> &Profile {
        &self.profile
    }
}

impl Hinted for Comm {
    const HINTS: &[(&str, &str)] = &[
        ("mpi_assert_no_any_tag", "false"),
        ("mpi_assert_no_any_source", "false"),
        ("mpi_assert_exact_length", "false"),
        ("mpi_assert_allow_overtaking", "false"),
        ("mpi_assert_strict_persistent_collective_ordering", "false"),
        ("mpi_assert_memory_alloc_kinds", ""),
    ];
}

impl Attributed for Comm {
    fn predefined_attribute(&self, key: Key) -> Result<Option<Value>> {
        static WORDS: Global<[Cell<isize>; 7]> = Global([const { Cell::new(0) }; 7]);
        let job = process().job;
        let (word, fact) = match key {
            Key::TagUb => (0, Fact::Integer(i32::MAX as isize)),
            Key::Io => (1, Fact::Rank(Rank::Any)),
            Key::Host => (2, Fact::Rank(Rank::Null)),
            Key::WtimeIsGlobal => (3, Fact::Integer((job.node_count() == 1).into())),
            Key::Appnum => (4, Fact::Integer(job.app_number() as isize)),
            Key::LastUsedCode => (5, Fact::Code(errhandler::last_used_code())),
            Key::UniverseSize => match lockstep_settings::UNIVERSE_SIZE.get() {
                Ok(Some(size)) => (6, Fact::Integer(size.get() as isize)),
                unset => return unset.map(|_| None).map_err(|cause| error!(Other, "{cause}")),
            },
            _ => return Err(attribute::wrong_kind(key)),
        };
        Ok(Some(Value::Boxed(fact, WORDS[word].as_ptr())))
    }
}

/// One collective call on a communicator.
pub struct Call<'a> {
    pub(crate) comm: &'a Comm,
    slot: Slot,
    turns: u32,
    pub(crate) overflow: Overflow,
}

/// What keeps one collective call's messages apart from those of all others in flight.
#[derive(Clone, Copy)]
pub(crate) struct Slot {
    tag: i32,
    is_persistent: bool,
}

impl Slot {
    /// Blocking calls follow each other, and so do their messages.
    const BLOCKING: Self = Self { tag: 0, is_persistent: false };
}

impl<'a> Call<'a> {
    #[inline]
    pub(crate) fn new(comm: &'a Comm, slot: Slot) -> Self {
        Self { comm, slot, turns: 0, overflow: Overflow::default() }
    }

    #[inline]
    pub(crate) fn blocking(comm: &'a Comm) -> Self {
        Self { turns: process().turns(), ..Self::new(comm, Slot::BLOCKING) }
    }

    #[inline]
    fn channel(&'a self, group: &'a Group, usual: Lane, persistent: Lane) -> Channel<'a> {
        let lane = if self.slot.is_persistent { persistent } else { usual };
        Channel {
            turns: self.turns,
            ..Channel::new(group, self.comm.envelope(lane, self.slot.tag), &self.overflow)
        }
    }

    /// To the ranks that the communicator names.
    #[inline]
    pub(crate) fn remote(&'a self) -> Channel<'a> {
        self.channel(&self.comm.remote, Lane::Collective, Lane::Persistent)
    }

    /// As [`Call::remote`], for algorithms in which a short message would give a wrong result.
    #[inline]
    pub(crate) fn exact(&'a self) -> Channel<'a> {
        Channel { is_exact: true, ..self.remote() }
    }

    /// To this rank's own group.
    pub(crate) fn local(&'a self) -> Channel<'a> {
        self.channel(&self.comm.local, Lane::LocalCollective, Lane::LocalPersistent)
    }
}

impl Comm {
    /// This process must be in `local`.
    pub(crate) fn new(context: Context, local: Rc<Group>, remote: Option<Rc<Group>>) -> Self {
        remote.iter().chain([&local]).for_each(|group| process().depend_on(group));
        Self {
            registration: Registration::default(),
            profile: Profile::default(),
            context: Cell::new(context),
            rank: local.own_rank().expect("a communicator has its own process"),
            remote: remote.unwrap_or_else(|| Rc::clone(&local)),
            local,
            collectives: Cell::new(0),
            topology: OnceCell::new(),
            send_buffer: Rc::default(),
            one_architecture: OnceCell::new(),
        }
    }

    pub(crate) fn everyone() -> Self {
        Self::new(Context::WORLD, Rc::new(Group::consecutive(0, process().job.size() as usize)), None)
    }

    pub(crate) fn alone() -> Self {
        Self::new(Context::SELF, Rc::new(Group::consecutive(process().job.rank(), 1)), None)
    }

    /// A new communicator that inherits this one's error handler.
    pub(crate) fn child(&self, context: Context, local: Rc<Group>, remote: Option<Rc<Group>>) -> Rc<Self> {
        Rc::new(Self { profile: Profile::handled_by(self.errhandler()), ..Self::new(context, local, remote) })
    }

    #[inline]
    pub(crate) fn is_inter(&self) -> bool {
        !Rc::ptr_eq(&self.local, &self.remote)
    }

    pub(crate) fn ensure_intra(&self) -> Result<()> {
        ensure!(
            !self.is_inter(),
            Comm,
            "the communicator is an intercommunicator, which this call does not take"
        );
        Ok(())
    }

    pub(crate) fn ensure_inter(&self) -> Result<()> {
        ensure!(self.is_inter(), Comm, "the communicator is not an intercommunicator");
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn envelope(&self, lane: Lane, tag: i32) -> Envelope {
        self.context.get().envelope(lane, self.rank as i32, tag)
    }

    #[inline]
    pub(crate) fn next_slot(&self, is_persistent: bool) -> Slot {
        self.collectives.set(self.collectives.get() % i32::MAX + 1);
        Slot { tag: self.collectives.get(), is_persistent }
    }

    /// Runs the library's own messages as one blocking collective call.
    #[inline]
    pub(crate) fn collectively<R>(&self, work: impl AsyncFnOnce(&Call<'_>) -> R) -> R {
        process().block_on(work(&Call::blocking(self)))
    }

    /// Collective: every rank's value.
    pub(crate) fn share<T: Plain>(&self, own: T) -> Vec<T> {
        self.collectively(async |call| call.local().allgather(own).await)
    }

    /// Collective: rank 0's value.
    pub(crate) fn announce<T: Plain>(&self, own: T) -> T {
        self.collectively(async |call| call.local().broadcast(0, &[own]).await[0])
    }

    pub(crate) fn all_agree(&self, vote: bool) -> bool {
        !self.share(u8::from(vote)).contains(&0)
    }

    /// Checks a buffer that is to cross this communicator.
    #[inline(always)]
    pub(crate) fn operand(&self, data: Data) -> Result<Operand> {
        self.ensure_portable(&data.2)?;
        Operand::new(data)
    }

    #[inline(always)]
    pub(crate) fn ensure_portable(&self, datatype: &Type) -> Result<()> {
        if datatype.map.has_long_double() { self.ensure_one_architecture() } else { Ok(()) }
    }

    #[cold]
    fn ensure_one_architecture(&self) -> Result<()> {
        let is_ours = |peer: u32| process().has_own_architecture(peer);
        if *self.one_architecture.get_or_init(|| self.local.peers().chain(self.remote.peers()).all(is_ours)) {
            return Ok(());
        }
        Err(error!(
            Type,
            "the datatype holds long double, which differs between this communicator's x86_64 and aarch64 ranks; use double, or MPI_Pack_external"
        ))
    }
}

#[inline]
pub fn rank(comm: Rc<Comm>) -> Result<usize> {
    Ok(comm.rank)
}

#[inline]
pub fn size(comm: Rc<Comm>) -> Result<usize> {
    Ok(comm.local.size())
}

pub fn group(comm: Rc<Comm>) -> Result<Rc<Group>> {
    Ok(Rc::clone(&comm.local))
}

pub fn test_inter(comm: Rc<Comm>) -> Result<bool> {
    Ok(comm.is_inter())
}

pub fn remote_size(comm: Rc<Comm>) -> Result<usize> {
    remote_group(comm).map(|group| group.size())
}

pub fn remote_group(comm: Rc<Comm>) -> Result<Rc<Group>> {
    comm.ensure_inter().map(|()| Rc::clone(&comm.remote))
}

pub fn compare(first: Rc<Comm>, second: Rc<Comm>) -> Result<Comparison> {
    Ok(match (first.local.compare(&second.local), first.remote.compare(&second.remote)) {
        _ if Rc::ptr_eq(&first, &second) => Comparison::Identical,
        (Comparison::Identical, Comparison::Identical) => Comparison::Congruent,
        (Comparison::Unequal, _) | (_, Comparison::Unequal) => Comparison::Unequal,
        _ => Comparison::Similar,
    })
}

fn prepare_to_free(comm: &Rc<Comm>) -> Result<()> {
    ensure!(!Handle::of(&**comm).is_predefined(), Comm, "comm is predefined, and cannot be freed");
    attribute::delete_all(comm)?;
    comm.send_buffer.flush();
    Ok(())
}

pub fn free(comm: &mut Freeing<Comm>) -> Result<()> {
    comm.free(prepare_to_free)
}

pub fn disconnect(comm: &mut Freeing<Comm>) -> Result<()> {
    comm.free(|comm| prepare_to_free(comm).map(|()| crate::collective::synchronize(comm)))
}
