//! Collectives that move data among all ranks alike.

use lockstep_datatype::{Memory, Packed};
use smallvec::SmallVec;

use crate::{Network, SHORT, after, before, powers_below, send_and_receive, star};

/// Peers that one rank deals with at a time, which bounds the messages that arrive too soon.
pub(crate) const WINDOW: usize = 32;

/// Dissemination: after round k, a rank has heard from the 2^k ranks before it.
#[inline]
pub async fn barrier(network: &impl Network) {
    if star::suits(network) {
        return Box::pin(star::barrier(network)).await;
    }
    let (rank, size) = (network.rank(), network.size());
    for distance in powers_below(size) {
        let (to, from) = (after(rank, distance, size), before(rank, distance, size));
        send_and_receive(network, (to, Memory::default()), (from, Memory::default())).await;
    }
}

/// Runs all these transfers at once. Empty ones are left out, on both sides.
pub async fn exchange<N: Network>(
    network: &N,
    sends: impl IntoIterator<Item = (usize, Memory)>,
    receives: impl IntoIterator<Item = (usize, Memory)>,
) {
    let mut transfers = Transfers::default();
    sends.into_iter().for_each(|(to, data)| transfers.send(network, to, data));
    receives.into_iter().for_each(|(from, into)| transfers.receive(network, from, into));
    transfers.finish().await;
}

/// Transfers that are under way together. Empty ones are left out, and those that end at once are not kept.
struct Transfers<N: Network>(SmallVec<[N::Transfer; 8]>);

impl<N: Network> Default for Transfers<N> {
    #[inline(always)]
    fn default() -> Self {
        Self(SmallVec::new())
    }
}

impl<N: Network> Transfers<N> {
    #[inline(always)]
    fn send(&mut self, network: &N, to: usize, data: Memory) {
        if !data.is_empty() {
            self.keep(network.send(to, data));
        }
    }

    #[inline(always)]
    fn receive(&mut self, network: &N, from: usize, into: Memory) {
        if !into.is_empty() {
            self.keep(network.receive(from, into));
        }
    }

    #[inline(always)]
    fn keep(&mut self, transfer: N::Transfer) {
        if !N::has_ended(&transfer) {
            self.0.push(transfer);
        }
    }

    #[inline(always)]
    async fn finish(&mut self) {
        while let Some(transfer) = self.0.pop() {
            transfer.await;
        }
    }
}

/// Fills every rank's `block`. `own` is this rank's data, unless that is in its block already.
pub async fn allgather(network: &impl Network, own: Option<Memory>, block: impl Fn(usize) -> Memory) {
    let size = network.size();
    let total = || (0..size).map(|rank| block(rank).len()).sum::<usize>();
    if star::suits(network) && total() < 2 * SHORT {
        Box::pin(star::allgather(network, own, block)).await;
    } else if size > 3 && total() < SHORT * size {
        allgather_by_doubling(network, own, block).await;
    } else {
        allgather_round_ring(network, own, block).await;
    }
}

/// Each block crosses each link once, straight between the application's buffers.
pub(crate) async fn allgather_round_ring(
    network: &impl Network,
    mut own: Option<Memory>,
    block: impl Fn(usize) -> Memory,
) {
    let (rank, size) = (network.rank(), network.size());
    for step in 0..size - 1 {
        let own = own.take();
        let sent = network
            .send(after(rank, 1, size), own.clone().unwrap_or_else(|| block(before(rank, step, size))));
        // The local copy hides behind the first transfer.
        own.inspect(|own| block(rank).copy_from(own));
        network.receive(before(rank, 1, size), block(before(rank, step + 1, size))).await;
        sent.await;
    }
    own.inspect(|own| block(rank).copy_from(own));
}

/// Bruck's algorithm: a rank holds the blocks from its own onwards, and doubles them each round.
async fn allgather_by_doubling(network: &impl Network, own: Option<Memory>, block: impl Fn(usize) -> Memory) {
    let (rank, size) = (network.rank(), network.size());
    let block = |distance: usize| block(after(rank, distance, size));
    let mut starts = vec![0; size + 1];
    for distance in 0..size {
        starts[distance + 1] = starts[distance] + block(distance).len();
    }
    let mut packed = Packed::new(starts[size]);
    let all = packed.memory();
    let held = |first: usize, count: usize| all.part(starts[first]..starts[first + count]);
    held(0, 1).copy_from(own.as_ref().unwrap_or(&block(0)));
    for distance in powers_below(size) {
        let count = distance.min(size - distance);
        let (to, from) = (before(rank, distance, size), after(rank, distance, size));
        send_and_receive(network, (to, held(0, count)), (from, held(distance, count))).await;
    }
    for distance in 0..size {
        block(distance).copy_from(&held(distance, 1));
    }
}

/// Each rank starts with its successor, so that no rank is everyone's first.
#[inline]
pub async fn alltoall(
    network: &impl Network,
    outgoing: impl Fn(usize) -> Memory,
    incoming: impl Fn(usize) -> Memory,
) {
    let (rank, size) = (network.rank(), network.size());
    let mut transfers = Transfers::default();
    for first in (0..size).step_by(WINDOW) {
        let distances = first.max(1)..size.min(first + WINDOW);
        for to in distances.clone().map(|distance| after(rank, distance, size)) {
            transfers.send(network, to, outgoing(to));
        }
        if first == 0 {
            // The local copy hides behind the first transfers.
            incoming(rank).copy_from(&outgoing(rank));
        }
        for from in distances.map(|distance| before(rank, distance, size)) {
            transfers.receive(network, from, incoming(from));
        }
        transfers.finish().await;
    }
}

/// Pairs swap blocks, so that only one block is ever held twice.
pub async fn alltoall_in_place(network: &impl Network, block: impl Fn(usize) -> Memory) {
    let (rank, size) = (network.rank(), network.size());
    for peer in (0..size).map(|round| before(round, rank, size)).filter(|&peer| peer != rank) {
        let mut copy = Packed::from(block(peer).to_vec());
        exchange(network, [(peer, copy.memory())], [(peer, block(peer))]).await;
    }
}
