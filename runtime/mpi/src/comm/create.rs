//! Making communicators from others. Each way takes one exchange.

use std::rc::Rc;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{Call, Comm};
use crate::base::*;
use crate::errhandler::Errhandler;
use crate::group::Group;
use crate::info::{self, Info};
use crate::request::{self, Request};
use crate::{attribute, ensure, p2p};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SplitType {
    Undefined,
    Shared,
    HwGuided,
    HwUnguided,
    ResourceGuided,
}

impl Call<'_> {
    /// What the other group's rank 0 has, in exchange for what ours has.
    pub(super) async fn trade<T: Plain>(&self, ours: &[T]) -> Vec<T> {
        let theirs = if self.comm.rank == 0 { self.remote().swap(0, ours).await } else { Vec::new() };
        self.local().broadcast_list(0, theirs).await
    }

    /// A fresh context that all ranks, in both groups, agree on.
    pub(crate) async fn agree(&self) -> Context {
        let ours = self.local().broadcast(0, &[Context::propose()]).await[0];
        if self.comm.is_inter() { ours.min(self.trade(&[ours]).await[0]) } else { ours }
    }
}

impl Comm {
    fn twin(&self, context: Context) -> Rc<Self> {
        self.child(context, Rc::clone(&self.local), self.is_inter().then(|| Rc::clone(&self.remote)))
    }

    /// The same ranks with a new context, and nothing else.
    pub(crate) fn private_copy(&self) -> Rc<Self> {
        self.twin(self.collectively(async |call| call.agree().await))
    }

    fn bequeath(&self, copy: &Rc<Self>, info: Option<Rc<Info>>) -> Result<()> {
        if let Some(topology) = self.topology.get() {
            copy.topology.get_or_init(|| Rc::clone(topology));
        }
        info::set_hints(Rc::clone(copy), info)?;
        attribute::copy_all(self, &**copy)
    }

    pub(crate) fn split(&self, color: Option<u64>, key: i32) -> Result<Option<Rc<Self>>> {
        #[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
        #[repr(C)]
        struct Wish {
            color: u64,
            key: i64,
            context: Context,
        }

        let own = Wish { color: color.unwrap_or(u64::MAX), key: key.into(), context: Context::propose() };
        let (ours, theirs) = self.collectively(async |call| {
            let ours = call.local().allgather(own).await;
            let theirs = if self.is_inter() { Some(call.trade(&ours).await) } else { None };
            (ours, theirs)
        });
        let Some(color) = color else { return Ok(None) };
        let select = |wishes: &[Wish], group: &Group| {
            let mut ranks: Vec<usize> =
                (0..wishes.len()).filter(|&rank| wishes[rank].color == color).collect();
            ranks.sort_by_key(|&rank| wishes[rank].key);
            group.derive(ranks.into_iter().map(|rank| group.peer(rank)))
        };
        let remote = theirs.as_ref().map(|theirs| select(theirs, &self.remote)).transpose()?;
        if remote.as_ref().is_some_and(|remote| remote.size() == 0) {
            return Ok(None);
        }
        let members = ours.iter().chain(theirs.iter().flatten()).filter(|wish| wish.color == color);
        let context = members.map(|wish| wish.context).fold(own.context, Context::min);
        Ok(Some(self.child(context, select(&ours, &self.local)?, remote)))
    }

    /// A communicator that the members of `group` can use with no exchange, for as long as it takes
    /// to agree on a proper one.
    pub(super) fn provisional(group: &Rc<Group>, purpose: impl std::hash::Hash) -> Self {
        let names = Vec::from_iter(group.peers().map(|peer| process().name_of(peer)));
        Self::new(Context::described_by((purpose, names)), Rc::clone(group), None)
    }

    fn ensure_includes(&self, group: &Group) -> Result<()> {
        ensure!(
            group.peers().all(|peer| self.local.has(peer)),
            Group,
            "group has a process that the communicator lacks"
        );
        Ok(())
    }
}

pub fn dup(comm: Rc<Comm>) -> Result<Rc<Comm>> {
    dup_with_info(comm, None)
}

pub fn dup_with_info(comm: Rc<Comm>, info: Option<Rc<Info>>) -> Result<Rc<Comm>> {
    let copy = comm.private_copy();
    comm.bequeath(&copy, info).map(|()| copy)
}

pub fn idup(comm: Rc<Comm>) -> Result<(Rc<Comm>, Handle<Request>)> {
    idup_with_info(comm, None)
}

pub fn idup_with_info(comm: Rc<Comm>, info: Option<Rc<Info>>) -> Result<(Rc<Comm>, Handle<Request>)> {
    let (copy, slot) = (comm.twin(Context::default()), comm.next_slot(false));
    comm.bequeath(&copy, info)?;
    let (parent, child) = (Rc::clone(&comm), Rc::clone(&copy));
    let state = request::spawn(async move {
        child.context.set(Call::new(&parent, slot).agree().await);
        Ok(())
    });
    Ok((copy, Request::begun(state, comm)?))
}

pub fn split(comm: Rc<Comm>, color: i32, key: i32) -> Result<Option<Rc<Comm>>> {
    ensure!(
        color >= 0 || color == UNDEFINED,
        Arg,
        "color is {color}, but must be MPI_UNDEFINED or not negative"
    );
    comm.split(color.try_into().ok(), key)
}

pub fn split_type(
    comm: Rc<Comm>,
    split_type: SplitType,
    key: i32,
    info: Option<Rc<Info>>,
) -> Result<Option<Rc<Comm>>> {
    let job = process().job;
    // Ranks that share something name the lowest such rank, in a way that tells jobs apart.
    let with = |rank: u32| {
        Some(job.id().first_chunk().map_or(0, |id| u64::from_le_bytes(*id) >> 1) ^ u64::from(rank))
    };
    let node = with(job.neighbours()[0]);
    let hint = |key: &str| info.as_ref().and_then(|info| info.text(key));
    let color = match (split_type, hint("mpi_hw_resource_type").as_deref(), hint("mpi_pset_name").as_deref())
    {
        (SplitType::Shared, ..)
        | (SplitType::HwGuided | SplitType::ResourceGuided, Some("mpi_shared_memory"), _) => node,
        (SplitType::HwUnguided, ..) => {
            node.filter(|_| !comm.local.peers().all(|peer| process().is_neighbour(peer)))
        }
        (SplitType::ResourceGuided, None, Some("mpi://WORLD")) => with(0),
        (SplitType::ResourceGuided, None, Some("mpi://SELF")) => with(job.rank()),
        _ => None,
    };
    if let Some(info) = info.filter(|_| split_type == SplitType::HwUnguided && color.is_some()) {
        info.hints.borrow_mut().set("mpi_hw_resource_type", "mpi_shared_memory");
    }
    comm.split(color, key)
}

pub fn create(comm: Rc<Comm>, group: Rc<Group>) -> Result<Option<Rc<Comm>>> {
    comm.ensure_includes(&group)?;
    let rank = group.own_rank();
    // Ranks of an intracommunicator may give different groups, which share no member.
    let color =
        rank.map(|_| comm.local.rank_of(group.peer(0)).filter(|_| !comm.is_inter()).unwrap_or(0) as u64);
    comm.split(color, rank.unwrap_or(0) as i32)
}

fn of_group(
    group: Rc<Group>,
    purpose: impl std::hash::Hash,
    errhandler: Option<Rc<Errhandler>>,
) -> Option<Rc<Comm>> {
    group.own_rank()?;
    let comm = Comm::provisional(&group, purpose).private_copy();
    comm.profile.errhandler.replace(errhandler);
    Some(comm)
}

pub fn create_group(comm: Rc<Comm>, group: Rc<Group>, tag: Tag) -> Result<Option<Rc<Comm>>> {
    comm.ensure_intra()?;
    comm.ensure_includes(&group)?;
    Ok(of_group(group, (comm.context.get(), p2p::definite(tag)?), comm.errhandler()))
}

pub fn create_from_group(
    group: Rc<Group>,
    stringtag: &[u8],
    info: Option<Rc<Info>>,
    errhandler: Option<Rc<Errhandler>>,
) -> Result<Option<Rc<Comm>>> {
    errhandler.iter().try_for_each(|handler| handler.ensure_suits::<Comm>())?;
    of_group(group, stringtag, errhandler)
        .map(|comm| info::set_hints(Rc::clone(&comm), info).map(|()| comm))
        .transpose()
}
