//! Collective algorithms, each written once as an `async fn` over a [`Network`].
//!
//! Polling one to its end is the blocking form, and keeping it as a task is the nonblocking form.
//! There is no async runtime, and no waker is used. A future must not be dropped half-way, since
//! transfers point into its scratch buffers; that is why no algorithm can fail.
//!
//! Every algorithm finishes even if each send waits for its receive. The choice between algorithms
//! depends only on facts that all ranks agree on, and operands are always combined in the same order,
//! so a job gives the same floating-point result on every run and every rank.

mod all;
pub mod inter;
mod nodes;
mod reduction;
mod rooted;
#[cfg(test)]
mod simulation;
mod star;

pub use all::{allgather, alltoall, alltoall_in_place, barrier, exchange};
use lockstep_datatype::{Buffer, Kernel, Memory, Scratch};
pub use nodes::Nodes;
pub use reduction::{allreduce, exclusive_scan, reduce, reduce_scatter, scan};
pub use rooted::{broadcast, gather, gather_evenly, scatter, scatter_evenly};

/// Below this many bytes, a message costs about the same whatever its length.
const SHORT: usize = 2 << 10;

/// One rank's view of one collective call. Transfers begin when they are made, and match in order.
pub trait Network {
    type Transfer: Future<Output = ()>;

    fn rank(&self) -> usize;

    /// How many ranks can be named.
    fn size(&self) -> usize;

    /// Whether the ranks take turns on too few processors. All must say the same.
    fn is_crowded(&self) -> bool {
        false
    }

    fn send(&self, to: usize, data: Memory) -> Self::Transfer;

    fn receive(&self, from: usize, into: Memory) -> Self::Transfer;

    /// Whether it needs no waiting for. It is always right to say no.
    fn has_ended(_: &Self::Transfer) -> bool {
        false
    }

    /// Sets `out` to `own` combined with a message as it arrives, if the network can.
    fn receive_combining(
        &self,
        from: usize,
        out: Memory,
        own: &Memory,
        kernel: Kernel,
        own_is_left: bool,
    ) -> Option<Self::Transfer>;
}

/// How to combine two buffers.
#[derive(Clone, Copy)]
pub enum Reduction<'a> {
    Kernel(Kernel),
    /// A function that sets its second argument to the first combined with the second.
    User {
        function: &'a dyn Fn(Buffer<'_>, Buffer<'_>),
        commutes: bool,
    },
}

impl Reduction<'_> {
    fn commutes(self) -> bool {
        !matches!(self, Self::User { commutes: false, .. })
    }

    /// `out` may be either operand.
    pub fn combine(self, out: Buffer<'_>, left: Buffer<'_>, right: Buffer<'_>) {
        match self {
            _ if out.count() == 0 => {}
            Self::Kernel(kernel) => kernel.apply(&out.memory(), &left.memory(), &right.memory()),
            Self::User { .. } if out.is(left) => {
                let result = Scratch::like(out);
                self.combine(result.buffer(), left, right);
                out.copy_from(result.buffer());
            }
            Self::User { function, .. } => {
                out.copy_from(right);
                function(left, out);
            }
        }
    }
}

#[inline]
async fn send_and_receive(
    network: &impl Network,
    (to, data): (usize, Memory),
    (from, into): (usize, Memory),
) {
    let sent = network.send(to, data);
    network.receive(from, into).await;
    sent.await;
}

/// The rank `distance` places on, round the ring. `distance` is at most the size.
#[inline]
fn after(rank: usize, distance: usize, size: usize) -> usize {
    if rank + distance >= size { rank + distance - size } else { rank + distance }
}

#[inline]
fn before(rank: usize, distance: usize, size: usize) -> usize {
    after(rank, size - distance, size)
}

/// 1, 2, 4 and so on, below `limit`.
#[inline]
fn powers_below(limit: usize) -> impl DoubleEndedIterator<Item = usize> {
    (0..limit.next_power_of_two().trailing_zeros()).map(|exponent| 1 << exponent)
}

/// The `index`th of `parts` nearly equal shares of `total`.
fn share(total: usize, parts: usize, index: usize) -> std::ops::Range<usize> {
    let start = |index: usize| total / parts * index + index.min(total % parts);
    start(index)..start(index + 1)
}
