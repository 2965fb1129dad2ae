//! Groups: ordered sets of processes.

use std::cell::OnceCell;
use std::rc::Rc;

use lockstep_collectives::Nodes;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::base::*;
use crate::p2p::buffered::SendBuffer;
use crate::{ensure, error};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Identical,
    Congruent,
    Similar,
    Unequal,
}

pub struct Group {
    registration: Registration<Self>,
    members: Members,
    nodes: OnceCell<Option<Box<Nodes>>>,
    is_crowded: OnceCell<bool>,
    /// Of the session that it comes from, if any.
    pub(crate) session_buffer: OnceCell<Rc<SendBuffer>>,
}

enum Members {
    /// Takes no room however large the job is.
    Consecutive { first: u32, size: usize },
    /// With the reverse map, made on first use.
    Listed(Box<[u32]>, OnceCell<FxHashMap<u32, usize>>),
}

static TABLE: Table<Group> = Table::new();
const EMPTY: Handle<Group> = Handle::named("MPI_GROUP_EMPTY");

impl Kind for Group {
    const PREDEFINED: &[&str] = &["MPI_GROUP_NULL", "MPI_GROUP_EMPTY"];
}

impl Object for Group {
    registered!();

    fn predefined(_: Handle<Self>) -> Result<Self> {
        Ok(Self::consecutive(0, 0))
    }
}

impl Group {
    pub(crate) fn consecutive(first: u32, size: usize) -> Self {
        Self::new(Members::Consecutive { first, size })
    }

    fn new(members: Members) -> Self {
        Self {
            registration: Registration::default(),
            members,
            nodes: OnceCell::new(),
            is_crowded: OnceCell::new(),
            session_buffer: OnceCell::new(),
        }
    }

    /// Another group of the same session.
    pub(crate) fn derive(&self, peers: impl IntoIterator<Item = u32>) -> Result<Rc<Self>> {
        let peers: Box<[u32]> = peers.into_iter().collect();
        let group = match peers.first() {
            None => return EMPTY.builtin(),
            Some(&first) if peers.iter().copied().eq((first..).take(peers.len())) => {
                Self::consecutive(first, peers.len())
            }
            Some(_) => Self::new(Members::Listed(peers, OnceCell::new())),
        };
        Ok(Rc::new(Self { session_buffer: self.session_buffer.clone(), ..group }))
    }

    #[inline(always)]
    pub(crate) fn size(&self) -> usize {
        match &self.members {
            Members::Consecutive { size, .. } => *size,
            Members::Listed(peers, _) => peers.len(),
        }
    }

    /// The engine's number for a rank.
    #[inline(always)]
    pub(crate) fn peer(&self, rank: usize) -> u32 {
        match &self.members {
            Members::Consecutive { first, .. } => first + rank as u32,
            Members::Listed(peers, _) => peers[rank],
        }
    }

    pub(crate) fn peers(&self) -> impl Iterator<Item = u32> {
        (0..self.size()).map(|rank| self.peer(rank))
    }

    pub(crate) fn rank_of(&self, peer: u32) -> Option<usize> {
        match &self.members {
            Members::Consecutive { first, size } => {
                Some(peer.wrapping_sub(*first) as usize).filter(|rank| rank < size)
            }
            Members::Listed(peers, ranks) => {
                ranks.get_or_init(|| peers.iter().copied().zip(0..).collect()).get(&peer).copied()
            }
        }
    }

    pub(crate) fn has(&self, peer: u32) -> bool {
        self.rank_of(peer).is_some()
    }

    /// For a group that has this process: its nodes, if it has several and some are shared.
    #[inline]
    pub(crate) fn nodes(&self) -> Option<&Nodes> {
        self.nodes.get_or_init(|| self.find_nodes()).as_deref()
    }

    /// For a group that has this process: whether it lies on one node, whose ranks outnumber their processors.
    #[inline]
    pub(crate) fn is_crowded(&self) -> bool {
        *self
            .is_crowded
            .get_or_init(|| self.peers().all(|peer| process().is_neighbour(peer)) && process().is_crowded())
    }

    #[cold]
    fn find_nodes(&self) -> Option<Box<Nodes>> {
        let process = process();
        // Every member must see the same, and none knows the nodes of another job.
        if process.job.node_count() == 1 || self.peers().any(|peer| process.is_guest(peer)) {
            return None;
        }
        Nodes::new(self.peers().map(|peer| process.job.node_of(peer)), self.own_rank()?).map(Box::new)
    }

    pub(crate) fn own_rank(&self) -> Option<usize> {
        if self.size() == 0 { None } else { self.rank_of(process().job.rank()) }
    }

    /// Checks an argument that must name a member.
    #[inline(always)]
    pub(crate) fn member(&self, rank: Rank, name: &str) -> Result<usize> {
        match rank {
            Rank::At(rank) if (rank as usize) < self.size() => Ok(rank as usize),
            _ => Err(self.no_member(rank, name)),
        }
    }

    #[cold]
    fn no_member(&self, rank: Rank, name: &str) -> Error {
        let rank = match rank {
            Rank::At(rank) => &rank.to_string(),
            Rank::Any => "MPI_ANY_SOURCE",
            Rank::Null => "MPI_PROC_NULL",
            Rank::Root => "MPI_ROOT",
        };
        error!(Rank, "{name} is {rank}, but must be a rank from 0 to {}", self.size() as isize - 1)
    }

    pub(crate) fn compare(&self, other: &Self) -> Comparison {
        if self.peers().eq(other.peers()) {
            Comparison::Identical
        } else if self.size() == other.size() && self.peers().all(|peer| other.has(peer)) {
            Comparison::Similar
        } else {
            Comparison::Unequal
        }
    }

    /// Checks a list of distinct members.
    fn chosen(&self, ranks: impl IntoIterator<Item = Rank>) -> Result<Vec<u32>> {
        let mut seen = FxHashSet::default();
        let check = |rank: Rank| -> Result<u32> {
            let rank = self.member(rank, "an entry of the list")?;
            ensure!(seen.insert(rank), Rank, "the list has rank {rank} twice");
            Ok(self.peer(rank))
        };
        ranks.into_iter().map(check).collect()
    }

    fn in_ranges(&self, ranges: Vec<[i32; 3]>) -> Result<Vec<u32>> {
        for &[first, last, stride] in &ranges {
            let leads_on = stride != 0 && (first == last || (last > first) == (stride > 0));
            ensure!(leads_on, Arg, "a stride of {stride} does not lead from {first} to {last}");
        }
        self.chosen(ranges.into_iter().flat_map(|range| {
            let [first, last, stride] = range.map(i64::from);
            (0..=(last - first) / stride).map(move |step| Rank::At((first + step * stride) as i32))
        }))
    }

    fn without(&self, unwanted: Vec<u32>) -> Result<Rc<Self>> {
        let unwanted = FxHashSet::from_iter(unwanted);
        self.derive(self.peers().filter(|peer| !unwanted.contains(peer)))
    }
}

pub fn size(group: Rc<Group>) -> Result<usize> {
    Ok(group.size())
}

pub fn rank(group: Rc<Group>) -> Result<Option<usize>> {
    Ok(group.own_rank())
}

pub fn compare(first: Rc<Group>, second: Rc<Group>) -> Result<Comparison> {
    Ok(first.compare(&second))
}

pub fn translate_ranks(
    from: Rc<Group>,
    n: usize,
    ranks: Input<Rank>,
    to: Rc<Group>,
    translated: Output<Rank>,
) -> Result<()> {
    let translate = |rank: Rank| match rank {
        Rank::Null => Result::Ok(Rank::Null),
        _ => Ok(Rank::At(
            to.rank_of(from.peer(from.member(rank, "an entry of ranks1")?))
                .map_or(UNDEFINED, |rank| rank as i32),
        )),
    };
    (0..n).try_for_each(|index| translated.set(index, translate(ranks.get(index)?)?))
}

pub fn union(first: Rc<Group>, second: Rc<Group>) -> Result<Rc<Group>> {
    first.derive(first.peers().chain(second.peers().filter(|&peer| !first.has(peer))))
}

pub fn intersection(first: Rc<Group>, second: Rc<Group>) -> Result<Rc<Group>> {
    first.derive(first.peers().filter(|&peer| second.has(peer)))
}

pub fn difference(first: Rc<Group>, second: Rc<Group>) -> Result<Rc<Group>> {
    first.derive(first.peers().filter(|&peer| !second.has(peer)))
}

pub fn incl(group: Rc<Group>, n: usize, ranks: Input<Rank>) -> Result<Rc<Group>> {
    group.derive(group.chosen(ranks.take(n)?)?)
}

pub fn excl(group: Rc<Group>, n: usize, ranks: Input<Rank>) -> Result<Rc<Group>> {
    group.without(group.chosen(ranks.take(n)?)?)
}

pub fn range_incl(group: Rc<Group>, n: usize, ranges: Input<[i32; 3]>) -> Result<Rc<Group>> {
    group.derive(group.in_ranges(ranges.take(n)?)?)
}

pub fn range_excl(group: Rc<Group>, n: usize, ranges: Input<[i32; 3]>) -> Result<Rc<Group>> {
    group.without(group.in_ranges(ranges.take(n)?)?)
}
