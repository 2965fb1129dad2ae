//! Short collectives for ranks that take turns on their processors. There a round of messages costs a
//! turn of every rank, so two rounds through rank 0 beat any tree.

use lockstep_datatype::{Buffer, Memory, Packed};

use crate::reduction::absorb;
use crate::{Network, Reduction};

#[inline(always)]
pub(crate) fn suits(network: &impl Network) -> bool {
    network.size() > 4 && network.is_crowded()
}

async fn fan_in(network: &impl Network, block: impl Fn(usize) -> Memory) {
    if network.rank() > 0 {
        return network.send(0, block(network.rank())).await;
    }
    for from in 1..network.size() {
        network.receive(from, block(from)).await;
    }
}

async fn fan_out(network: &impl Network, data: Memory) {
    if network.rank() > 0 {
        return network.receive(0, data).await;
    }
    for to in 1..network.size() {
        network.send(to, data.clone()).await;
    }
}

pub(crate) async fn barrier(network: &impl Network) {
    fan_in(network, |_| Memory::default()).await;
    fan_out(network, Memory::default()).await;
}

pub(crate) async fn allreduce(
    network: &impl Network,
    input: Buffer<'_>,
    output: Buffer<'_>,
    how: Reduction<'_>,
) {
    if network.rank() > 0 {
        network.send(0, input.memory()).await;
    } else {
        for from in 1..network.size() {
            absorb(network, from, output, if from == 1 { input } else { output }, true, how).await;
        }
    }
    fan_out(network, output.memory()).await;
}

pub(crate) async fn allgather(network: &impl Network, own: Option<Memory>, block: impl Fn(usize) -> Memory) {
    let (rank, mut starts) = (network.rank(), vec![0]);
    (0..network.size()).for_each(|rank| starts.push(starts[rank] + block(rank).len()));
    let mut packed = Packed::new(starts[network.size()]);
    let all = packed.memory();
    let held = |rank: usize| all.part(starts[rank]..starts[rank + 1]);
    held(rank).copy_from(&own.unwrap_or_else(|| block(rank)));
    fan_in(network, held).await;
    fan_out(network, all.clone()).await;
    (0..network.size()).for_each(|rank| block(rank).copy_from(&held(rank)));
}
