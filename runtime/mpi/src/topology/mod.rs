//! Virtual topologies. Ranks are never reordered.

pub mod cartesian;
pub mod graph;

use std::rc::Rc;

use cartesian::Grid;
use graph::{Adjacency, Graph};

use crate::base::*;
use crate::comm::Comm;
use crate::{ensure, error};

pub(crate) enum Topology {
    Cartesian(Grid),
    Graph(Graph),
    Distributed(Adjacency),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TopologyKind {
    Undefined,
    Cartesian,
    Graph,
    Distributed,
}

impl Comm {
    fn topology(&self) -> Option<&Topology> {
        self.topology.get().map(|topology| &**topology)
    }

    /// This rank's place among the first `size`, which a topology of that size would take.
    fn place_among(&self, size: usize) -> Result<Option<usize>> {
        self.ensure_intra()?;
        ensure!(
            size <= self.local.size(),
            Arg,
            "the topology needs {size} ranks, but the communicator has {}",
            self.local.size()
        );
        Ok((self.rank < size).then_some(self.rank))
    }

    fn split_into(&self, color: Option<usize>, topology: Topology) -> Result<Option<Rc<Self>>> {
        Ok(self
            .split(color.map(|color| color as u64), 0)?
            .inspect(|comm| drop(comm.topology.set(Rc::new(topology)))))
    }
}

/// For each neighbour, in the order of its transfer: its block's index, and its rank if it exists.
pub(crate) struct Neighbors {
    pub sources: Vec<(usize, Option<usize>)>,
    pub destinations: Vec<(usize, Option<usize>)>,
}

impl Neighbors {
    pub fn of(comm: &Comm) -> Result<Self> {
        let listed = |ranks: &mut dyn Iterator<Item = usize>| ranks.map(Some).enumerate().collect();
        Ok(match comm.topology().ok_or_else(|| error!(Topology, "the communicator has no topology"))? {
            Topology::Cartesian(grid) => {
                let destinations: Vec<_> = grid.neighbors(comm.rank).enumerate().collect();
                // What is sent down comes from above. That decides the match where both are one rank.
                Self {
                    sources: (0..destinations.len()).map(|block| destinations[block ^ 1]).collect(),
                    destinations,
                }
            }
            Topology::Graph(graph) => {
                let [sources, destinations] =
                    [(); 2].map(|()| listed(&mut graph.edges_of(comm.rank).iter().copied()));
                Self { sources, destinations }
            }
            Topology::Distributed(Adjacency { sources, destinations, .. }) => {
                let [sources, destinations] =
                    [sources, destinations].map(|edges| listed(&mut edges.iter().map(|edge| edge.0)));
                Self { sources, destinations }
            }
        })
    }
}

pub fn topo_test(comm: Rc<Comm>) -> Result<TopologyKind> {
    Ok(match comm.topology() {
        None => TopologyKind::Undefined,
        Some(Topology::Cartesian(_)) => TopologyKind::Cartesian,
        Some(Topology::Graph(_)) => TopologyKind::Graph,
        Some(Topology::Distributed(_)) => TopologyKind::Distributed,
    })
}
