//! Collectives in two levels, so that one rank of each node uses the network, and the others share memory.

use std::collections::HashMap;
use std::hash::Hash;

use lockstep_datatype::{Buffer, Kernel, Memory};

use crate::{Network, Reduction, SHORT};

/// Which ranks share a node, as one of them sees it.
pub struct Nodes {
    /// Each rank's node. They are numbered in the order of their lowest ranks, who lead them.
    node_of: Vec<u32>,
    leaders: Vec<usize>,
    neighbours: Vec<usize>,
}

impl Nodes {
    /// From something that names each rank's node. `None` where there is only one level.
    pub fn new<K: Hash + Eq>(names: impl Iterator<Item = K>, own: usize) -> Option<Self> {
        let (mut numbers, mut leaders) = (HashMap::new(), Vec::new());
        let number = |(rank, name)| {
            *numbers.entry(name).or_insert_with(|| {
                leaders.push(rank);
                leaders.len() as u32 - 1
            })
        };
        let node_of = Vec::from_iter(names.enumerate().map(number));
        let neighbours = (0..node_of.len()).filter(|&rank| node_of[rank] == node_of[own]).collect();
        (2..node_of.len()).contains(&leaders.len()).then_some(Self { node_of, leaders, neighbours })
    }

    /// This rank's node, and the leaders if it is one. `chief` leads its node, in place of the lowest rank.
    fn levels<'a, N: Network>(&'a self, network: &'a N, chief: usize) -> (Part<'a, N>, Option<Part<'a, N>>) {
        let (rank, node) = (network.rank(), self.node_of[network.rank()] as usize);
        let place = self.neighbours.partition_point(|&neighbour| neighbour < rank);
        let leaders = Part {
            network,
            ranks: &self.leaders,
            own: node,
            stand_in: Some((self.node_of[chief] as usize, chief)),
        };
        let is_leader = leaders.whole(node) == rank;
        (Part { network, ranks: &self.neighbours, own: place, stand_in: None }, is_leader.then_some(leaders))
    }

    pub async fn barrier(&self, network: &impl Network) {
        let (node, leaders) = self.levels(network, 0);
        crate::barrier(&node).await;
        if let Some(leaders) = leaders {
            crate::barrier(&leaders).await;
        }
        crate::broadcast(&node, 0, Memory::default()).await;
    }

    pub async fn broadcast(&self, network: &impl Network, root: usize, data: Memory) {
        let (node, leaders) = self.levels(network, root);
        if let Some(leaders) = leaders {
            crate::broadcast(&leaders, self.node_of[root] as usize, data.clone()).await;
        }
        crate::broadcast(&node, self.neighbours.binary_search(&root).unwrap_or(0), data).await;
    }

    /// Long data does better round one ring, in which every rank has a share of the work.
    pub fn suits(&self, data: Buffer<'_>, how: Reduction<'_>) -> bool {
        how.commutes() && data.size() < 8 * SHORT * self.node_of.len()
    }

    /// Only for what [`Nodes::suits`].
    pub async fn allreduce(
        &self,
        network: &impl Network,
        input: Buffer<'_>,
        output: Buffer<'_>,
        how: Reduction<'_>,
    ) {
        let (node, leaders) = self.levels(network, 0);
        crate::reduce(&node, 0, input, leaders.is_some().then_some(output), how).await;
        if let Some(leaders) = leaders {
            crate::allreduce(&leaders, output, output, how).await;
        }
        crate::broadcast(&node, 0, output.memory()).await;
    }
}

/// Some ranks of a network, numbered from 0.
struct Part<'a, N> {
    network: &'a N,
    ranks: &'a [usize],
    own: usize,
    /// A place in `ranks`, and the rank that takes it.
    stand_in: Option<(usize, usize)>,
}

impl<N> Part<'_, N> {
    fn whole(&self, place: usize) -> usize {
        self.stand_in.filter(|&(taken, _)| taken == place).map_or(self.ranks[place], |(_, rank)| rank)
    }
}

impl<N: Network> Network for Part<'_, N> {
    type Transfer = N::Transfer;

    fn rank(&self) -> usize {
        self.own
    }

    fn size(&self) -> usize {
        self.ranks.len()
    }

    fn send(&self, to: usize, data: Memory) -> N::Transfer {
        self.network.send(self.whole(to), data)
    }

    fn receive(&self, from: usize, into: Memory) -> N::Transfer {
        self.network.receive(self.whole(from), into)
    }

    fn receive_combining(
        &self,
        from: usize,
        out: Memory,
        own: &Memory,
        kernel: Kernel,
        own_is_left: bool,
    ) -> Option<N::Transfer> {
        self.network.receive_combining(self.whole(from), out, own, kernel, own_is_left)
    }
}
