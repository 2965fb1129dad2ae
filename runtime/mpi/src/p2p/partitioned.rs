//! Partitioned messages. One travels whole, when its last partition is ready.
//!
//! Requests pair up in the order in which they were made: the sender names a fresh context at once,
//! and all its data then goes there.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use lockstep_collectives::Network;
use lockstep_datatype::Memory;
use lockstep_engine::Completion;

use super::{Party, definite};
use crate::base::*;
use crate::comm::Comm;
use crate::datatype::Type;
use crate::request::{self, Outcome, Plan, Request, State};
use crate::status::Status;
use crate::{ensure, error};

/// A buffer, its partitions, the elements in each, and their datatype.
type Partitions = (Address, usize, usize, Rc<Type>);

fn check(
    (address, partitions, count, datatype): Partitions,
    (rank, tag): Party,
    comm: &Comm,
) -> Result<(Memory, Option<usize>, i32)> {
    let total =
        partitions.checked_mul(count).ok_or_else(|| error!(Count, "partitions times count is too large"))?;
    let rank = if rank == Rank::Null { None } else { Some(comm.remote.member(rank, "the other rank")?) };
    Ok((comm.operand((address, total, datatype))?.memory(), rank, definite(tag)?))
}

/// Runs `work` as a task, on the channel where requests with this tag pair up.
fn introduce(comm: Rc<Comm>, tag: i32, work: impl AsyncFnOnce(Channel<'_>) + 'static) {
    process().tasks.spawn(async move {
        work(Channel::new(&comm.remote, comm.envelope(Lane::Partitioned, tag), &Overflow::default())).await;
    });
}

struct Sender {
    data: Memory,
    peer: Option<u32>,
    context: Context,
    ready: RefCell<Vec<bool>>,
    missing: Cell<usize>,
}

impl Plan for Sender {
    fn start(self: Rc<Self>) -> Result<State> {
        self.ready.borrow_mut().fill(false);
        self.missing.set(self.ready.borrow().len());
        Ok(request::spawn(async move {
            until(|| (self.missing.get() == 0).then_some(())).await;
            let envelope = self.context.envelope(Lane::Partitioned, 0, 0);
            completion(
                self.peer
                    .and_then(|peer| engine().send(peer, envelope, self.data.clone(), Completion::Local)),
            )
            .await;
            Status::EMPTY
        }))
    }
}

struct Receiver {
    data: Memory,
    source: Option<usize>,
    tag: i32,
    partitions: usize,
    context: Rc<Cell<Option<Context>>>,
    arrived: Cell<bool>,
}

impl Plan for Receiver {
    fn start(self: Rc<Self>) -> Result<State> {
        let Some(source) = self.source else { return Ok(State::Complete(Status::FROM_NOBODY)) };
        self.arrived.set(false);
        Ok(request::spawn(async move {
            let context = until(|| self.context.get()).await;
            let ticket =
                engine().receive(context.envelope(Lane::Partitioned, 0, 0), self.data.clone().into());
            let receipt = completion(ticket).await;
            self.arrived.set(true);
            Outcome::from(lockstep_engine::Receipt { source: source as i32, tag: self.tag, ..receipt })
        }))
    }
}

pub fn psend_init(partitions: Partitions, to: Party, comm: Rc<Comm>) -> Result<Handle<Request>> {
    let (ready, context) = (RefCell::new(vec![false; partitions.1]), Context::propose());
    let (data, dest, tag) = check(partitions, to, &comm)?;
    if let Some(dest) = dest {
        introduce(Rc::clone(&comm), tag, async move |channel| {
            let mut name = pack(&[context]);
            channel.send(dest, name.memory()).await;
        });
    }
    Request::persistent(
        Sender { data, peer: dest.map(|dest| comm.remote.peer(dest)), context, ready, missing: Cell::new(0) },
        comm,
    )
}

pub fn precv_init(buffer: Partitions, from: Party, comm: Rc<Comm>) -> Result<Handle<Request>> {
    let (partitions, context) = (buffer.1, Rc::new(Cell::new(None)));
    let (data, source, tag) = check(buffer, from, &comm)?;
    if let Some(source) = source {
        let learnt = Rc::clone(&context);
        introduce(Rc::clone(&comm), tag, async move |channel| {
            let mut name = pack(&[Context::default()]);
            channel.receive(source, name.memory()).await;
            learnt.set(unpack(name).pop());
        });
    }
    Request::persistent(Receiver { data, source, tag, partitions, context, arrived: Cell::new(true) }, comm)
}

fn mark(partitions: impl IntoIterator<Item = usize>, request: Handle<Request>) -> Result<()> {
    let Some((sender, true)) = request.plan::<Sender>()? else {
        return Err(error!(Request, "the request is not an active partitioned send"));
    };
    for partition in partitions {
        let mut ready = sender.ready.borrow_mut();
        ensure!(
            partition < ready.len(),
            Arg,
            "there is no partition {partition}: the request has {}",
            ready.len()
        );
        ensure!(
            !std::mem::replace(&mut ready[partition], true),
            Arg,
            "partition {partition} was ready already"
        );
        sender.missing.set(sender.missing.get() - 1);
    }
    if sender.missing.get() == 0 {
        process().signal();
        process().progress();
    }
    Ok(())
}

pub fn pready(partition: usize, request: Handle<Request>) -> Result<()> {
    mark([partition], request)
}

pub fn pready_range(low: usize, high: usize, request: Handle<Request>) -> Result<()> {
    mark(low..=high, request)
}

pub fn pready_list(length: usize, partitions: Input<usize>, request: Handle<Request>) -> Result<()> {
    mark(partitions.take(length)?, request)
}

pub fn parrived(request: Handle<Request>, partition: usize) -> Result<bool> {
    if request == Handle::NULL {
        return Ok(true);
    }
    let (receiver, _) = request
        .plan::<Receiver>()?
        .ok_or_else(|| error!(Request, "the request is not a partitioned receive"))?;
    ensure!(
        partition < receiver.partitions,
        Arg,
        "there is no partition {partition}: the request has {}",
        receiver.partitions
    );
    Ok(process().attempt(|| receiver.arrived.get().then_some(())).is_some())
}
