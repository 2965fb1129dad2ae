//! Collectives among a rank's neighbours in a topology.

use std::rc::Rc;

use lockstep_collectives::exchange;
use lockstep_datatype::Memory;

use super::blocks::{Blocks, Describes, Mixed, Varied, single};
use super::{Algorithm, Collective, collective};
use crate::base::*;
use crate::comm::Comm;
use crate::topology::Neighbors;

type Transfers = Vec<(usize, Memory)>;

/// `outgoing` is given the number of destinations.
fn plan(
    outgoing: impl FnOnce(usize) -> Result<Blocks>,
    incoming: impl Describes,
    comm: &Comm,
) -> Result<(Transfers, Transfers)> {
    let Neighbors { sources, destinations } = Neighbors::of(comm)?;
    let (outgoing, incoming) = (outgoing(destinations.len())?, incoming.blocks(sources.len(), comm)?);
    let present = |neighbors: Vec<(usize, Option<usize>)>, blocks: Blocks| {
        neighbors.into_iter().filter_map(|(block, rank)| Some((rank?, blocks.get(block)))).collect()
    };
    Ok((present(destinations, outgoing), present(sources, incoming)))
}

fn run((sends, receives): (Transfers, Transfers), comm: Rc<Comm>) -> Result<Collective<impl Algorithm>> {
    collective(comm, async move |call| {
        exchange(&call.remote(), sends.iter().cloned(), receives.iter().cloned()).await
    })
}

fn gathering(own: LazyData, incoming: impl Describes, comm: &Comm) -> Result<(Transfers, Transfers)> {
    plan(|destinations| Ok(Blocks::Listed(vec![single(own, comm)?; destinations])), incoming, comm)
}

fn transposing<D: Describes>(outgoing: D, incoming: D, comm: &Comm) -> Result<(Transfers, Transfers)> {
    plan(|destinations| outgoing.blocks(destinations, comm), incoming, comm)
}

pub fn neighbor_allgather(
    own: LazyData,
    incoming: LazyData,
    comm: Rc<Comm>,
) -> Result<Collective<impl Algorithm>> {
    run(gathering(own, incoming, &comm)?, comm)
}

pub fn neighbor_allgatherv(
    own: LazyData,
    incoming: Varied,
    comm: Rc<Comm>,
) -> Result<Collective<impl Algorithm>> {
    run(gathering(own, incoming, &comm)?, comm)
}

pub fn neighbor_alltoall(
    outgoing: LazyData,
    incoming: LazyData,
    comm: Rc<Comm>,
) -> Result<Collective<impl Algorithm>> {
    run(transposing(outgoing, incoming, &comm)?, comm)
}

pub fn neighbor_alltoallv(
    outgoing: Varied,
    incoming: Varied,
    comm: Rc<Comm>,
) -> Result<Collective<impl Algorithm>> {
    run(transposing(outgoing, incoming, &comm)?, comm)
}

pub fn neighbor_alltoallw(
    outgoing: Mixed,
    incoming: Mixed,
    comm: Rc<Comm>,
) -> Result<Collective<impl Algorithm>> {
    run(transposing(outgoing, incoming, &comm)?, comm)
}
