//! Collectives between two groups, which pass through each group's rank 0.
//!
//! `local` names this group's ranks and `remote` the other's. The rest are plain [`exchange`]s.
//!
//! [`exchange`]: crate::exchange

use lockstep_datatype::{Buffer, Memory, Scratch};

use crate::{Network, Reduction, send_and_receive};

pub async fn barrier(local: &impl Network, remote: &impl Network) {
    crate::barrier(local).await;
    swap_and_spread(local, remote, Memory::default(), Memory::default()).await;
}

/// Every rank gets, in `theirs`, what the other group's rank 0 has in `ours`.
pub async fn swap_and_spread(local: &impl Network, remote: &impl Network, ours: Memory, theirs: Memory) {
    if local.rank() == 0 {
        send_and_receive(remote, (0, ours), (0, theirs.clone())).await;
    }
    crate::broadcast(local, 0, theirs).await;
}

/// The receiving group's part of a broadcast. The root sends to its rank 0.
pub async fn receive_broadcast(local: &impl Network, remote: &impl Network, root: usize, data: Memory) {
    if local.rank() == 0 {
        remote.receive(root, data.clone()).await;
    }
    crate::broadcast(local, 0, data).await;
}

/// The group's reduction, which is empty except at rank 0.
async fn reduce_locally<'a>(local: &impl Network, input: Buffer<'a>, how: Reduction<'_>) -> Scratch<'a> {
    let leads = local.rank() == 0;
    let result = Scratch::new(if leads { input.count() } else { 0 }, input.datatype());
    crate::reduce(local, 0, input, leads.then_some(result.buffer()), how).await;
    result
}

/// The sending group's part of a reduction. The root receives from its rank 0.
pub async fn send_reduction(
    local: &impl Network,
    remote: &impl Network,
    root: usize,
    input: Buffer<'_>,
    how: Reduction<'_>,
) {
    let result = reduce_locally(local, input, how).await;
    if local.rank() == 0 {
        remote.send(root, result.buffer().memory()).await;
    }
}

pub async fn allreduce(
    local: &impl Network,
    remote: &impl Network,
    input: Buffer<'_>,
    output: Buffer<'_>,
    how: Reduction<'_>,
) {
    let ours = reduce_locally(local, input, how).await;
    swap_and_spread(local, remote, ours.buffer().memory(), output.memory()).await;
}

/// `output` gets the other group's reduction from element `start` on.
pub async fn reduce_scatter(
    local: &impl Network,
    remote: &impl Network,
    input: Buffer<'_>,
    (start, output): (usize, Buffer<'_>),
    how: Reduction<'_>,
) {
    let all = Scratch::like(input);
    allreduce(local, remote, input, all.buffer(), how).await;
    output.copy_from(all.buffer().slice(start, output.count()));
}
