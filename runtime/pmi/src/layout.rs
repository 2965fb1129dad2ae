//! Which node each rank is on, in a form whose size does not grow with a regular job.

use std::fmt;

use crate::MAX_RANKS;

/// Blocks that repeat until every rank is placed, like those of `PMI_process_mapping`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    size: u32,
    blocks: Vec<Block>,
    /// How many ranks one round of the blocks places.
    period: u32,
    node_count: u32,
}

/// `each` consecutive ranks on each of `nodes` consecutive nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Block {
    first_rank: u32,
    first_node: u32,
    nodes: u32,
    each: u32,
}

impl Layout {
    /// From the node of each rank. There is at least one rank, and the nodes are numbered from 0 with no gap.
    pub fn new(nodes: &[u32]) -> Layout {
        let mut blocks: Vec<[u32; 3]> = Vec::new();
        for run in nodes[..period(nodes)].chunk_by(|a, b| a == b) {
            match blocks.last_mut() {
                Some([first, count, each]) if *first + *count == run[0] && *each == run.len() as u32 => {
                    *count += 1
                }
                _ => blocks.push([run[0], 1, run.len() as u32]),
            }
        }
        Layout::from_blocks(nodes.len() as u32, blocks).expect("a job has from 1 to MAX_RANKS ranks")
    }

    /// Reads what `Display` writes.
    pub fn parse(text: &str) -> Option<Layout> {
        let (size, blocks) = text.split_once('/')?;
        let block = |text: &str| {
            text.split(':').map(|number| number.parse().ok()).collect::<Option<Vec<u32>>>()?.try_into().ok()
        };
        Layout::from_blocks(size.parse().ok()?, blocks.split(',').map(block).collect::<Option<_>>()?)
    }

    fn from_blocks(size: u32, blocks: Vec<[u32; 3]>) -> Option<Layout> {
        let mut layout = Layout { size, blocks: Vec::new(), period: 0, node_count: 0 };
        for [first_node, nodes, each] in blocks {
            layout.blocks.push(Block { first_rank: layout.period, first_node, nodes, each });
            layout.period = layout.period.checked_add(nodes.checked_mul(each).filter(|&ranks| ranks > 0)?)?;
            layout.node_count = layout.node_count.max(first_node.checked_add(nodes)?);
        }
        ((1..=size).contains(&layout.period) && layout.node_count <= size && size <= MAX_RANKS)
            .then_some(layout)
    }

    pub fn size(&self) -> u32 {
        self.size
    }

    pub fn node_count(&self) -> u32 {
        self.node_count
    }

    pub fn node_of(&self, rank: u32) -> u32 {
        let rank = rank % self.period;
        let block = self.blocks[self.blocks.partition_point(|block| block.first_rank <= rank) - 1];
        block.first_node + (rank - block.first_rank) / block.each
    }

    /// In ascending order.
    pub fn ranks_on(&self, node: u32) -> Vec<u32> {
        let blocks = self.blocks.iter().filter(|block| node.wrapping_sub(block.first_node) < block.nodes);
        let first_round: Vec<u32> = blocks
            .flat_map(|block| {
                (block.first_rank + (node - block.first_node) * block.each..).take(block.each as usize)
            })
            .collect();
        let rounds = (0..self.size).step_by(self.period as usize);
        let ranks = rounds.flat_map(|start| first_round.iter().map(move |rank| start + rank));
        ranks.take_while(|&rank| rank < self.size).collect()
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.size)?;
        for (index, Block { first_node, nodes, each, .. }) in self.blocks.iter().enumerate() {
            write!(f, "{}{first_node}:{nodes}:{each}", if index == 0 { '/' } else { ',' })?;
        }
        Ok(())
    }
}

/// The length of the shortest prefix that gives `items` when repeated (Knuth, Morris and Pratt's table).
fn period(items: &[u32]) -> usize {
    let mut border = vec![0; items.len() + 1];
    for (index, item) in items.iter().enumerate().skip(1) {
        let mut length = border[index];
        while length > 0 && items[length] != *item {
            length = border[length];
        }
        border[index + 1] = length + usize::from(items[length] == *item);
    }
    items.len() - border[items.len()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_placement_reads_back() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..5000 {
            let mut count = 0;
            let mut next = || {
                let node = random.u32(..=count.min(3));
                count = count.max(node + 1);
                node
            };
            let nodes: Vec<u32> = (0..12).map(|_| next()).collect();
            let nodes = &nodes[..random.usize(1..=12)];
            let layout = Layout::parse(&Layout::new(nodes).to_string()).unwrap();
            assert_eq!((0..layout.size()).map(|rank| layout.node_of(rank)).collect::<Vec<_>>(), nodes);
            assert_eq!(layout.node_count(), nodes.iter().max().unwrap() + 1);
            for node in 0..layout.node_count() {
                let expected: Vec<_> =
                    (0..layout.size()).filter(|&rank| nodes[rank as usize] == node).collect();
                assert_eq!(layout.ranks_on(node), expected);
            }
        }
    }

    #[test]
    fn regular_jobs_take_one_block() {
        let layout = |node_of: fn(u32) -> u32| Layout::new(&(0..64_000).map(node_of).collect::<Vec<_>>());
        assert_eq!(layout(|rank| rank / 64).to_string(), "64000/0:1000:64");
        assert_eq!(layout(|rank| rank % 1000).to_string(), "64000/0:1000:1");
    }
}
