//! Collectives that only move data.

use std::rc::Rc;

use lockstep_collectives::{self as algorithms, Network, exchange, inter};
use lockstep_datatype::Memory;

use super::blocks::{Blocks, Describes, Mixed, Varied, single};
use super::{Algorithm, Collective, Role, collective};
use crate::base::*;
use crate::comm::{Call, Comm};
use crate::ensure;

#[inline]
pub(super) async fn meet(call: &Call<'_>) {
    if call.comm.is_inter() {
        Box::pin(inter::barrier(&call.local(), &call.remote())).await;
    } else if let Some(nodes) = call.comm.local.nodes() {
        Box::pin(nodes.barrier(&call.remote())).await;
    } else {
        algorithms::barrier(&call.remote()).await;
    }
}

#[inline]
pub fn barrier(comm: Rc<Comm>) -> Result<Collective<impl Algorithm>> {
    collective(comm, meet)
}

#[inline]
pub fn bcast(data: LazyData, root: Rank, comm: Rc<Comm>) -> Result<Collective<impl Algorithm>> {
    let role = Role::new(root, &comm)?;
    let data = if role == Role::Bystander { Memory::default() } else { single(data, &comm)? };
    collective(comm, async move |call| match role {
        Role::Root(root) | Role::Member(root) => match call.comm.local.nodes() {
            Some(nodes) => Box::pin(nodes.broadcast(&call.exact(), root, data.clone())).await,
            None => algorithms::broadcast(&call.exact(), root, data.clone()).await,
        },
        Role::LoneRoot => call.remote().send(0, data.clone()).await,
        Role::Across(root) => {
            Box::pin(inter::receive_broadcast(&call.local(), &call.remote(), root, data.clone())).await
        }
        Role::Bystander => {}
    })
}

/// Catches the common slip of passing one's own block, and not `MPI_IN_PLACE`.
#[inline]
fn ensure_distinct(own: &Option<Memory>, block: impl FnOnce() -> Memory) -> Result<()> {
    let is_same = own
        .as_ref()
        .is_some_and(|own| !own.is_empty() && own.as_run().is_some() && own.as_run() == block().as_run());
    ensure!(!is_same, Buffer, "the send and receive buffers are the same; use MPI_IN_PLACE");
    Ok(())
}

/// A gather, or with `outward` a scatter. `EVEN` says that all blocks have one length.
fn rooted<const EVEN: bool>(
    outward: bool,
    own: LazyData,
    all: impl Describes + 'static,
    root: Rank,
    comm: Rc<Comm>,
) -> Result<Collective<impl Algorithm>> {
    let role = Role::new(root, &comm)?;
    let own = role.has_own(own.0).then(|| single(own, &comm)).transpose()?;
    let blocks = if role.is_root() { all.blocks(comm.remote.size(), &comm)? } else { Blocks::NONE };
    if let Role::Root(root) = role {
        ensure_distinct(&own, || blocks.get(root))?;
    }
    collective(comm, async move |call| {
        let (network, own, block) = (&call.remote(), own.clone(), |rank: usize| blocks.get(rank));
        if let (Role::Root(root), Some(own)) = (role, &own) {
            let (own, block) = (own.len(), block(root).len());
            call.overflow.note_copy(if outward { (block, own) } else { (own, block) });
        }
        match (role, outward) {
            (Role::Root(root) | Role::Member(root), false) if EVEN => {
                algorithms::gather_evenly(network, root, own, block).await
            }
            (Role::Root(root) | Role::Member(root), true) if EVEN => {
                algorithms::scatter_evenly(network, root, block, own).await
            }
            (Role::Root(root) | Role::Member(root), false) => {
                algorithms::gather(network, root, own, block).await
            }
            (Role::Root(root) | Role::Member(root), true) => {
                algorithms::scatter(network, root, block, own).await
            }
            (Role::LoneRoot, false) => exchange(network, [], blocks.each(network.size())).await,
            (Role::LoneRoot, true) => exchange(network, blocks.each(network.size()), []).await,
            (Role::Across(root), false) => exchange(network, own.map(|own| (root, own)), []).await,
            (Role::Across(root), true) => exchange(network, [], own.map(|own| (root, own))).await,
            (Role::Bystander, _) => {}
        }
    })
}

pub fn gather(
    own: LazyData,
    all: LazyData,
    root: Rank,
    comm: Rc<Comm>,
) -> Result<Collective<impl Algorithm>> {
    rooted::<true>(false, own, all, root, comm)
}

pub fn gatherv(own: LazyData, all: Varied, root: Rank, comm: Rc<Comm>) -> Result<Collective<impl Algorithm>> {
    rooted::<false>(false, own, all, root, comm)
}

pub fn scatter(
    all: LazyData,
    own: LazyData,
    root: Rank,
    comm: Rc<Comm>,
) -> Result<Collective<impl Algorithm>> {
    rooted::<true>(true, own, all, root, comm)
}

pub fn scatterv(
    all: Varied,
    own: LazyData,
    root: Rank,
    comm: Rc<Comm>,
) -> Result<Collective<impl Algorithm>> {
    rooted::<false>(true, own, all, root, comm)
}

#[inline]
fn is_in_place(address: Address, comm: &Comm) -> bool {
    address == Address::InPlace && !comm.is_inter()
}

#[inline]
fn gather_everywhere(own: LazyData, blocks: Blocks, comm: Rc<Comm>) -> Result<Collective<impl Algorithm>> {
    let own = (!is_in_place(own.0, &comm)).then(|| single(own, &comm)).transpose()?;
    if !comm.is_inter() {
        ensure_distinct(&own, || blocks.get(comm.rank))?;
    }
    collective(comm, async move |call| {
        let network = &call.remote();
        if call.comm.is_inter() {
            let copies = (0..network.size()).zip(own.iter().cloned().cycle());
            Box::pin(exchange(network, copies, blocks.each(network.size()))).await;
        } else {
            own.iter().for_each(|own| call.overflow.note_copy((own.len(), blocks.get(network.rank()).len())));
            algorithms::allgather(network, own.clone(), |rank| blocks.get(rank)).await;
        }
    })
}

#[inline]
pub fn allgather(own: LazyData, all: LazyData, comm: Rc<Comm>) -> Result<Collective<impl Algorithm>> {
    gather_everywhere(own, all.blocks(comm.remote.size(), &comm)?, comm)
}

pub fn allgatherv(own: LazyData, all: Varied, comm: Rc<Comm>) -> Result<Collective<impl Algorithm>> {
    gather_everywhere(own, all.blocks(comm.remote.size(), &comm)?, comm)
}

#[inline(always)]
fn both_sides<D: Describes>(outgoing: D, incoming: D, comm: &Comm) -> Result<(Option<Blocks>, Blocks)> {
    let ranks = comm.remote.size();
    let outgoing =
        (!is_in_place(outgoing.address(), comm)).then(|| outgoing.blocks(ranks, comm)).transpose()?;
    let incoming = incoming.blocks(ranks, comm)?;
    ensure_distinct(&outgoing.as_ref().map(|outgoing| outgoing.get(0)), || incoming.get(0))?;
    Ok((outgoing, incoming))
}

#[inline]
fn transpose(
    (outgoing, incoming): (Option<Blocks>, Blocks),
    comm: Rc<Comm>,
) -> Result<Collective<impl Algorithm>> {
    collective(comm, async move |call| {
        let network = &call.remote();
        match &outgoing {
            None => Box::pin(algorithms::alltoall_in_place(network, |rank| incoming.get(rank))).await,
            Some(outgoing) if call.comm.is_inter() => {
                Box::pin(exchange(network, outgoing.each(network.size()), incoming.each(network.size())))
                    .await
            }
            Some(outgoing) => {
                algorithms::alltoall(network, |rank| outgoing.get(rank), |rank| incoming.get(rank)).await
            }
        }
    })
}

#[inline]
pub fn alltoall(
    outgoing: LazyData,
    incoming: LazyData,
    comm: Rc<Comm>,
) -> Result<Collective<impl Algorithm>> {
    transpose(both_sides(outgoing, incoming, &comm)?, comm)
}

pub fn alltoallv(outgoing: Varied, incoming: Varied, comm: Rc<Comm>) -> Result<Collective<impl Algorithm>> {
    transpose(both_sides(outgoing, incoming, &comm)?, comm)
}

pub fn alltoallw(outgoing: Mixed, incoming: Mixed, comm: Rc<Comm>) -> Result<Collective<impl Algorithm>> {
    transpose(both_sides(outgoing, incoming, &comm)?, comm)
}
