//! Graphs that every rank knows whole, and graphs of which each knows its own edges.

use std::rc::Rc;

use lockstep_collectives::{Network, alltoall};
use lockstep_datatype::Packed;

use super::Topology;
use crate::base::*;
use crate::comm::Comm;
use crate::{ensure, error};

pub(crate) struct Graph {
    /// Where each node's edges end.
    index: Vec<usize>,
    edges: Vec<usize>,
}

impl Graph {
    fn new(nnodes: usize, index: &Input<usize>, edges: &Input<usize>) -> Result<Self> {
        let index = index.take(nnodes)?;
        ensure!(index.is_sorted(), Arg, "index must not decrease");
        let edges = edges.take(index.last().copied().unwrap_or(0))?;
        ensure!(
            edges.iter().all(|&node| node < nnodes),
            Arg,
            "an entry of edges is not one of the {nnodes} nodes"
        );
        Ok(Self { index, edges })
    }

    fn of(comm: &Comm) -> Result<&Self> {
        match comm.topology() {
            Some(Topology::Graph(graph)) => Ok(graph),
            _ => Err(error!(Topology, "the communicator has no graph topology")),
        }
    }

    pub(super) fn edges_of(&self, rank: usize) -> &[usize] {
        &self.edges[rank.checked_sub(1).map_or(0, |previous| self.index[previous])..self.index[rank]]
    }
}

pub fn create(
    comm: Rc<Comm>,
    nnodes: usize,
    index: Input<usize>,
    edges: Input<usize>,
) -> Result<Option<Rc<Comm>>> {
    comm.split_into(
        comm.place_among(nnodes)?.map(|_| 0),
        Topology::Graph(Graph::new(nnodes, &index, &edges)?),
    )
}

pub fn map(comm: Rc<Comm>, nnodes: usize) -> Result<Option<usize>> {
    comm.place_among(nnodes)
}

pub fn graphdims_get(comm: Rc<Comm>) -> Result<(usize, usize)> {
    Graph::of(&comm).map(|graph| (graph.index.len(), graph.edges.len()))
}

pub fn get(
    comm: Rc<Comm>,
    maxindex: usize,
    maxedges: usize,
    index: Output<usize>,
    edges: Output<usize>,
) -> Result<()> {
    let graph = Graph::of(&comm)?;
    index
        .fill(graph.index.iter().copied().take(maxindex))
        .and(edges.fill(graph.edges.iter().copied().take(maxedges)))
}

pub fn neighbors_count(comm: Rc<Comm>, rank: Rank) -> Result<usize> {
    Ok(Graph::of(&comm)?.edges_of(comm.local.member(rank, "rank")?).len())
}

pub fn neighbors(comm: Rc<Comm>, rank: Rank, maxneighbors: usize, neighbors: Output<usize>) -> Result<()> {
    neighbors
        .fill(Graph::of(&comm)?.edges_of(comm.local.member(rank, "rank")?).iter().copied().take(maxneighbors))
}

/// An array of weights, or `None` for `MPI_UNWEIGHTED`.
pub struct Weights<A>(pub Option<A>);

/// The rank at the other end, and the weight.
type Edge = (usize, usize);
/// How many edges, their other ends, and their weights.
type Edges = (usize, Input<Rank>, Weights<Input<usize>>);

pub(crate) struct Adjacency {
    pub(super) sources: Vec<Edge>,
    pub(super) destinations: Vec<Edge>,
    is_weighted: bool,
}

impl Adjacency {
    fn of(comm: &Comm) -> Result<&Self> {
        match comm.topology() {
            Some(Topology::Distributed(adjacency)) => Ok(adjacency),
            _ => Err(error!(Topology, "the communicator has no distributed graph topology")),
        }
    }

    fn attach(self, comm: &Comm) -> Rc<Comm> {
        let copy = comm.private_copy();
        copy.topology.get_or_init(|| Rc::new(Topology::Distributed(self)));
        copy
    }
}

fn read_edges((count, ranks, weights): &Edges, comm: &Comm) -> Result<Vec<Edge>> {
    comm.ensure_intra()?;
    let weight = |index: usize| weights.0.as_ref().map_or(Ok(1), |weights| weights.get(index));
    (0..*count)
        .map(|index| Ok((comm.local.member(ranks.get(index)?, "a neighbour")?, weight(index)?)))
        .collect()
}

pub fn dist_graph_create_adjacent(comm: Rc<Comm>, sources: Edges, destinations: Edges) -> Result<Rc<Comm>> {
    let is_weighted = sources.2.0.is_some();
    Ok(Adjacency {
        sources: read_edges(&sources, &comm)?,
        destinations: read_edges(&destinations, &comm)?,
        is_weighted,
    }
    .attach(&comm))
}

pub fn dist_graph_create(
    comm: Rc<Comm>,
    (n, sources, degrees): (usize, Input<Rank>, Input<usize>),
    (destinations, weights): (Input<Rank>, Weights<Input<usize>>),
) -> Result<Rc<Comm>> {
    let (degrees, is_weighted, size) = (degrees.take(n)?, weights.0.is_some(), comm.local.size());
    let mut edges = read_edges(&(degrees.iter().sum(), destinations, weights), &comm)?.into_iter();
    // Each edge goes to both its ends, as its direction there, the other end, and its weight.
    let mut news: Vec<Vec<[usize; 3]>> = vec![Vec::new(); size];
    for (index, degree) in degrees.into_iter().enumerate() {
        let source = comm.local.member(sources.get(index)?, "a source")?;
        for (destination, weight) in edges.by_ref().take(degree) {
            news[destination].push([0, source, weight]);
            news[source].push([1, destination, weight]);
        }
    }
    let heard = comm.collectively(async |call| deliver(&call.remote(), news).await);
    let [sources, destinations] = [0, 1]
        .map(|side| heard.iter().filter(|edge| edge[0] == side).map(|edge| (edge[1], edge[2])).collect());
    Ok(Adjacency { sources, destinations, is_weighted }.attach(&comm))
}

/// Sends each rank its list, and returns all that came, in rank order.
async fn deliver<T: Plain>(channel: &Channel<'_>, lists: Vec<Vec<T>>) -> Vec<T> {
    async fn transpose<U: Plain>(channel: &Channel<'_>, lists: &[Vec<U>], expected: &[usize]) -> Vec<U> {
        let mut outgoing: Vec<Packed> = lists.iter().map(|list| pack(list)).collect();
        let mut incoming: Vec<Packed> =
            expected.iter().map(|count| Packed::new(count * size_of::<U>())).collect();
        let [ours, theirs] =
            [&mut outgoing, &mut incoming].map(|all| all.iter_mut().map(Packed::memory).collect::<Vec<_>>());
        alltoall(channel, |rank| ours[rank].clone(), |rank| theirs[rank].clone()).await;
        incoming.into_iter().flat_map(unpack).collect()
    }
    let lengths: Vec<Vec<usize>> = lists.iter().map(|list| vec![list.len()]).collect();
    transpose(channel, &lists, &transpose(channel, &lengths, &vec![1; channel.size()]).await).await
}

pub fn dist_graph_neighbors_count(comm: Rc<Comm>) -> Result<(usize, usize, bool)> {
    Adjacency::of(&comm)
        .map(|adjacency| (adjacency.sources.len(), adjacency.destinations.len(), adjacency.is_weighted))
}

type EdgesOut = (usize, Output<usize>, Weights<Output<usize>>);

pub fn dist_graph_neighbors(comm: Rc<Comm>, sources: EdgesOut, destinations: EdgesOut) -> Result<()> {
    let adjacency = Adjacency::of(&comm)?;
    for (edges, (most, ranks, weights)) in
        [(&adjacency.sources, sources), (&adjacency.destinations, destinations)]
    {
        ranks.fill(edges.iter().take(most).map(|edge| edge.0))?;
        if let Some(weights) = weights.0.filter(|_| adjacency.is_weighted) {
            weights.fill(edges.iter().take(most).map(|edge| edge.1))?;
        }
    }
    Ok(())
}
