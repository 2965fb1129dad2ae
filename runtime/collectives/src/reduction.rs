//! Collectives that combine data. In each, the input may be the output buffer itself.

use lockstep_datatype::{Buffer, Scratch};

use crate::all::allgather_round_ring;
use crate::rooted::{Tree, gather};
use crate::{Network, Reduction, SHORT, after, before, powers_below, send_and_receive, share, star};

/// Sets `out` to `own` combined with a peer's data. The lower rank's operand goes on the left.
#[inline]
pub(crate) async fn absorb(
    network: &impl Network,
    from: usize,
    out: Buffer<'_>,
    own: Buffer<'_>,
    own_is_left: bool,
    how: Reduction<'_>,
) {
    if let Reduction::Kernel(kernel) = how
        && let Some(transfer) =
            network.receive_combining(from, out.memory(), &own.memory(), kernel, own_is_left)
    {
        return transfer.await;
    }
    let scratch = Scratch::like(out);
    let theirs = scratch.buffer();
    network.receive(from, theirs.memory()).await;
    let (left, right) = if own_is_left { (own, theirs) } else { (theirs, own) };
    how.combine(out, left, right);
}

/// Whether to divide the work among the ranks, for more messages but fewer bytes each.
#[inline]
fn is_worth_dividing(data: Buffer<'_>, size: usize, how: Reduction<'_>) -> bool {
    // Two ranks move as many bytes either way, and save only arithmetic.
    let least_share = if size == 2 { 32 * SHORT } else { SHORT };
    size > 1 && data.size() >= least_share * size && data.count() >= size && how.commutes()
}

fn share_of(data: Buffer<'_>, size: usize, rank: usize) -> Buffer<'_> {
    let elements = share(data.count(), size, rank);
    data.slice(elements.start, elements.len())
}

/// Each block goes once round the ring, taking in every rank's part, and ends at its own rank.
/// `partial` gives the place for a block in a step, which must last through the next step.
async fn reduce_round_ring<'a, 'b: 'a>(
    network: &impl Network,
    input: impl Fn(usize) -> Buffer<'b>,
    partial: impl Fn(usize, usize) -> Buffer<'a>,
    how: Reduction<'_>,
) -> Buffer<'a> {
    let (rank, size) = (network.rank(), network.size());
    let mut latest: Buffer<'a> = input(before(rank, 1, size));
    for step in 0..size - 1 {
        let sent = network.send(after(rank, 1, size), latest.memory());
        let block = before(rank, step + 2, size);
        latest = partial(step, block);
        absorb(network, before(rank, 1, size), latest, input(block), false, how).await;
        sent.await;
    }
    latest
}

#[inline]
pub async fn allreduce(network: &impl Network, input: Buffer<'_>, output: Buffer<'_>, how: Reduction<'_>) {
    let size = network.size();
    if star::suits(network) && input.size() < 2 * SHORT {
        Box::pin(star::allreduce(network, input, output, how)).await;
    } else if is_worth_dividing(input, size, how) {
        reduce_round_ring(
            network,
            |block| share_of(input, size, block),
            |_, block| share_of(output, size, block),
            how,
        )
        .await;
        allgather_round_ring(network, None, |block| share_of(output, size, block).memory()).await;
    } else {
        allreduce_by_doubling(network, input, output, how).await;
    }
}

/// Recursive doubling among a power of two of the ranks. Each of the others pairs up with its successor.
#[inline]
async fn allreduce_by_doubling(
    network: &impl Network,
    input: Buffer<'_>,
    output: Buffer<'_>,
    how: Reduction<'_>,
) {
    let (rank, size) = (network.rank(), network.size());
    let members = 1 << size.ilog2();
    let paired = 2 * (size - members);
    if rank < paired && rank.is_multiple_of(2) {
        network.send(rank + 1, input.memory()).await;
        return network.receive(rank + 1, output.memory()).await;
    }
    // A round cannot write over what it is sending, so results alternate between two buffers.
    let is_direct = size <= 2 && !input.is(output);
    let scratch = Scratch::new(if is_direct { 0 } else { output.count() }, output.datatype());
    let other_than = |buffer: Buffer<'_>| if buffer.is(output) { scratch.buffer() } else { output };
    let mut latest = input;
    if rank < paired {
        absorb(network, rank - 1, output, input, false, how).await;
        latest = output;
    }
    let member = if rank < paired { rank / 2 } else { rank - paired / 2 };
    for partner in powers_below(members).map(|bit| member ^ bit) {
        let peer = if partner < paired / 2 { 2 * partner + 1 } else { partner + paired / 2 };
        let (sent, next) = (network.send(peer, latest.memory()), other_than(latest));
        absorb(network, peer, next, latest, rank < peer, how).await;
        sent.await;
        latest = next;
    }
    output.copy_from(latest);
    if rank < paired {
        network.send(rank - 1, output.memory()).await;
    }
}

/// Only the root has an `output`.
pub async fn reduce(
    network: &impl Network,
    root: usize,
    input: Buffer<'_>,
    output: Option<Buffer<'_>>,
    how: Reduction<'_>,
) {
    let (rank, size) = (network.rank(), network.size());
    if size > 2 && is_worth_dividing(input, size, how) {
        let own = Scratch::like(share_of(input, size, rank));
        reduce_scatter(network, input, |block| share_of(input, size, block), own.buffer(), how).await;
        let block =
            |block: usize| output.map(|output| share_of(output, size, block).memory()).unwrap_or_default();
        return gather(network, root, Some(own.buffer().memory()), block).await;
    }
    // Only a tree from rank 0 keeps the ranks in order.
    let top = if how.commutes() { root } else { 0 };
    let tree = Tree::new(network, top);
    let needs_room = output.is_none() && tree.children().next().is_some();
    let scratch = Scratch::new(if needs_room { input.count() } else { 0 }, input.datatype());
    let mut latest = input;
    for (child, _) in tree.children() {
        let next = output.unwrap_or(scratch.buffer());
        absorb(network, child, next, latest, true, how).await;
        latest = next;
    }
    if let Some(next) = tree.parent().or((rank != root).then_some(root)) {
        network.send(next, latest.memory()).await;
    }
    match output {
        Some(output) if top == root => output.copy_from(latest),
        Some(output) => network.receive(top, output.memory()).await,
        None => {}
    }
}

/// Each rank gets the reduction of its `block`, which is a slice of `input`.
pub async fn reduce_scatter<'a>(
    network: &impl Network,
    input: Buffer<'a>,
    block: impl Fn(usize) -> Buffer<'a>,
    output: Buffer<'_>,
    how: Reduction<'_>,
) {
    let (rank, size) = (network.rank(), network.size());
    if how.commutes() && (size <= 2 || input.size() >= SHORT * size) {
        let most = (0..size).map(|rank| block(rank).count()).max().unwrap_or(0);
        let scratch = [(); 2].map(|()| Scratch::new(most, input.datatype()));
        let partial = |step: usize, rank: usize| scratch[step % 2].buffer().slice(0, block(rank).count());
        return output.copy_from(reduce_round_ring(network, &block, partial, how).await);
    }
    let all = Scratch::like(input);
    allreduce_by_doubling(network, input, all.buffer(), how).await;
    output.copy_from(all.buffer().slice((0..rank).map(|rank| block(rank).count()).sum(), output.count()));
}

/// After round k, a rank holds the reduction of the 2^k ranks up to itself.
pub async fn scan(network: &impl Network, input: Buffer<'_>, output: Buffer<'_>, how: Reduction<'_>) {
    let (rank, size) = (network.rank(), network.size());
    let scratch = Scratch::like(output);
    let mut latest = input;
    for distance in powers_below(size) {
        let sent = (rank + distance < size).then(|| network.send(rank + distance, latest.memory()));
        if let Some(from) = rank.checked_sub(distance) {
            let next = if latest.is(output) { scratch.buffer() } else { output };
            absorb(network, from, next, latest, false, how).await;
            latest = next;
        }
        if let Some(sent) = sent {
            sent.await;
        }
    }
    output.copy_from(latest);
}

/// Rank 0's output is left alone.
pub async fn exclusive_scan(
    network: &impl Network,
    input: Buffer<'_>,
    output: Buffer<'_>,
    how: Reduction<'_>,
) {
    let (rank, last) = (network.rank(), network.size() - 1);
    let inclusive = Scratch::like(input);
    scan(network, input, inclusive.buffer(), how).await;
    let (own, theirs) = (inclusive.buffer().memory(), output.memory());
    match (rank > 0, rank < last) {
        (true, true) => send_and_receive(network, (rank + 1, own), (rank - 1, theirs)).await,
        (true, false) => network.receive(rank - 1, theirs).await,
        (false, true) => network.send(rank + 1, own).await,
        (false, false) => {}
    }
}
