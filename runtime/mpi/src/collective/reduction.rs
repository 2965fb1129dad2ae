//! Collectives that combine data.

use std::rc::Rc;

use lockstep_collectives::{self as algorithms, Network, inter};
use lockstep_datatype::TooLarge;

use super::{Algorithm, Collective, Role, collective, ensure_apart};
use crate::base::*;
use crate::comm::Comm;
use crate::datatype::Type;
use crate::op::{Combining, Op};

struct Operands {
    input: Operand,
    output: Operand,
    how: Combining,
}

impl Operands {
    /// The input has `total` elements. In place, it is in the output's buffer.
    #[inline]
    fn new(
        sendbuf: Address,
        total: usize,
        (recvbuf, count, datatype): Data,
        op: Rc<Op>,
        comm: &Comm,
    ) -> Result<Self> {
        let is_in_place = sendbuf == Address::InPlace && !comm.is_inter();
        let how = Combining::new(op, &datatype)?;
        let input =
            comm.operand((if is_in_place { recvbuf } else { sendbuf }, total, Rc::clone(&datatype)))?;
        let output = Operand::new((recvbuf, count, datatype))?;
        if !is_in_place {
            ensure_apart(&input, &output)?;
        }
        Ok(Self { input, output, how })
    }
}

#[inline]
pub fn allreduce(
    sendbuf: Address,
    result: Data,
    op: Rc<Op>,
    comm: Rc<Comm>,
) -> Result<Collective<impl Algorithm>> {
    let Operands { input, output, how } = Operands::new(sendbuf, result.1, result, op, &comm)?;
    collective(comm, async move |call| {
        let (input, output, how) = (input.buffer(), output.buffer(), how.reduction());
        if call.comm.is_inter() {
            Box::pin(inter::allreduce(&call.local(), &call.remote(), input, output, how)).await;
        } else if let Some(nodes) = call.comm.local.nodes().filter(|nodes| nodes.suits(input, how)) {
            Box::pin(nodes.allreduce(&call.exact(), input, output, how)).await;
        } else {
            algorithms::allreduce(&call.exact(), input, output, how).await;
        }
    })
}

pub fn reduce(
    sendbuf: Address,
    (recvbuf, count, datatype): LazyData,
    op: Result<Rc<Op>>,
    root: Rank,
    comm: Rc<Comm>,
) -> Result<Collective<impl Algorithm>> {
    let role = Role::new(root, &comm)?;
    let mut operands = None;
    if role != Role::Bystander {
        // A rank that lacks an input or an output gets an empty one.
        let (nothing, count) = (Address::At(std::ptr::null_mut()), count?);
        let (sendbuf, total) = if role == Role::LoneRoot { (nothing, 0) } else { (sendbuf, count) };
        let (recvbuf, count) = if role.is_root() { (recvbuf, count) } else { (sendbuf, 0) };
        operands = Some(Operands::new(sendbuf, total, (recvbuf, count, datatype?), op?, &comm)?);
    }
    collective(comm, async move |call| {
        let Some(Operands { input, output, how }) = &operands else { return };
        let (network, input, output, how) = (&call.exact(), input.buffer(), output.buffer(), how.reduction());
        match role {
            Role::Root(root) | Role::Member(root) => {
                algorithms::reduce(network, root, input, role.is_root().then_some(output), how).await
            }
            Role::Across(root) => {
                Box::pin(inter::send_reduction(&call.local(), network, root, input, how)).await
            }
            Role::LoneRoot | Role::Bystander => network.receive(0, output.memory()).await,
        }
    })
}

fn scatter_reduction(
    (sendbuf, recvbuf): (Address, Address),
    counts: Vec<usize>,
    datatype: Rc<Type>,
    op: Rc<Op>,
    comm: Rc<Comm>,
) -> Result<Collective<impl Algorithm>> {
    let mut starts = vec![0usize];
    for (rank, count) in counts.iter().enumerate() {
        starts.push(starts[rank].checked_add(*count).ok_or(TooLarge)?);
    }
    let Operands { input, output, how } =
        Operands::new(sendbuf, starts[counts.len()], (recvbuf, counts[comm.rank], datatype), op, &comm)?;
    collective(comm, async move |call| {
        let (network, input, output, how) = (&call.exact(), input.buffer(), output.buffer(), how.reduction());
        if call.comm.is_inter() {
            Box::pin(inter::reduce_scatter(
                &call.local(),
                network,
                input,
                (starts[call.comm.rank], output),
                how,
            ))
            .await;
        } else {
            algorithms::reduce_scatter(
                network,
                input,
                |rank| input.slice(starts[rank], counts[rank]),
                output,
                how,
            )
            .await;
        }
    })
}

pub fn reduce_scatter(
    buffers: (Address, Address),
    counts: Input<usize>,
    datatype: Rc<Type>,
    op: Rc<Op>,
    comm: Rc<Comm>,
) -> Result<Collective<impl Algorithm>> {
    scatter_reduction(buffers, counts.take(comm.local.size())?, datatype, op, comm)
}

pub fn reduce_scatter_block(
    buffers: (Address, Address),
    count: usize,
    datatype: Rc<Type>,
    op: Rc<Op>,
    comm: Rc<Comm>,
) -> Result<Collective<impl Algorithm>> {
    scatter_reduction(buffers, vec![count; comm.local.size()], datatype, op, comm)
}

pub fn scan(
    sendbuf: Address,
    result: Data,
    op: Rc<Op>,
    comm: Rc<Comm>,
) -> Result<Collective<impl Algorithm>> {
    comm.ensure_intra()?;
    let Operands { input, output, how } = Operands::new(sendbuf, result.1, result, op, &comm)?;
    collective(comm, async move |call| {
        algorithms::scan(&call.exact(), input.buffer(), output.buffer(), how.reduction()).await
    })
}

pub fn exscan(
    sendbuf: Address,
    (recvbuf, count, datatype): Data,
    op: Rc<Op>,
    comm: Rc<Comm>,
) -> Result<Collective<impl Algorithm>> {
    comm.ensure_intra()?;
    // Rank 0 has no result, but must not go on alone where the others refuse their buffers.
    let result = (recvbuf, if comm.rank == 0 && recvbuf != sendbuf { 0 } else { count }, datatype);
    let Operands { input, output, how } = Operands::new(sendbuf, count, result, op, &comm)?;
    collective(comm, async move |call| {
        algorithms::exclusive_scan(&call.exact(), input.buffer(), output.buffer(), how.reduction()).await
    })
}
