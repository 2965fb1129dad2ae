//! Point-to-point messages, in every mode and form.

pub mod buffered;
pub mod partitioned;
pub mod probe;

use std::rc::Rc;

use lockstep_datatype::{Memory, Packed};
use lockstep_engine::{ANY, Completion, Envelope, Ticket};

use crate::base::*;
use crate::comm::Comm;
use crate::datatype::Type;
use crate::request::{self, Outcome, Request, State};
use crate::status::{Status, Statuses};
use crate::{ensure, error};

/// [`Data`], whose datatype may be null if there is nothing to send, as MPICH allows.
pub type Contents = (Address, usize, Result<Rc<Type>>);

#[inline(always)]
fn memory((address, count, datatype): Contents, comm: &Comm) -> Result<Memory> {
    match datatype {
        Ok(datatype) => Ok(comm.operand((address, count, datatype))?.memory()),
        Err(_) if count == 0 => Ok(Memory::default()),
        Err(error) => Err(error),
    }
}

/// A rank and a tag.
pub type Party = (Rank, Tag);

#[inline(always)]
pub(crate) fn definite(tag: Tag) -> Result<i32> {
    match tag {
        Tag::Is(tag @ 0..) => Ok(tag),
        Tag::Is(tag) => Err(error!(Tag, "the tag is {tag}, but must not be negative")),
        Tag::Any => Err(error!(Tag, "the tag is MPI_ANY_TAG, which only a receive may use")),
    }
}

/// A ready send is a standard one: it is allowed to be, and would be no faster.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Standard,
    Synchronous,
    Buffered,
}

/// A checked send.
#[derive(Clone)]
struct Sending {
    /// `None` for `MPI_PROC_NULL`.
    peer: Option<u32>,
    envelope: Envelope,
    data: Memory,
}

impl Sending {
    #[inline(always)]
    fn new(data: Contents, (dest, tag): Party, comm: &Comm) -> Result<Self> {
        let (data, envelope) = (memory(data, comm)?, comm.envelope(Lane::PointToPoint, definite(tag)?));
        let peer =
            if dest == Rank::Null { None } else { Some(comm.remote.peer(comm.remote.member(dest, "dest")?)) };
        Ok(Self { peer, envelope, data })
    }

    #[inline(always)]
    fn post(self, completion: Completion) -> Option<Ticket> {
        engine().send(self.peer?, self.envelope, self.data, completion)
    }

    #[inline(always)]
    fn begin(self, mode: Mode, comm: &Comm) -> Result<Option<Ticket>> {
        match mode {
            Mode::Standard => Ok(self.post(Completion::Local)),
            Mode::Synchronous => Ok(self.post(Completion::Synchronous)),
            Mode::Buffered => buffered::send(self, comm).map(|()| None),
        }
    }

    /// Frees the application's buffer at once. The copy must be kept until the send is complete.
    fn detach(&mut self) -> Packed {
        let mut copy = Packed::from(self.data.to_vec());
        self.data = copy.memory();
        copy
    }
}

/// What a receive or a probe looks for. `None` for `MPI_PROC_NULL`.
#[inline(always)]
fn pattern((source, tag): Party, comm: &Comm) -> Result<Option<Envelope>> {
    let tag = if tag == Tag::Any { ANY } else { definite(tag)? };
    let source = match source {
        Rank::Null => return Ok(None),
        Rank::Any => ANY,
        _ => comm.remote.member(source, "source")? as i32,
    };
    Ok(Some(comm.context.get().envelope(Lane::PointToPoint, source, tag)))
}

/// A checked receive.
#[derive(Clone)]
struct Receiving(Option<Envelope>, Memory);

impl Receiving {
    #[inline(always)]
    fn new(data: Contents, from: Party, comm: &Comm) -> Result<Self> {
        Ok(Self(pattern(from, comm)?, memory(data, comm)?))
    }

    #[inline(always)]
    fn post(self) -> Option<Ticket> {
        let pattern = self.0?;
        Some(engine().receive(pattern, self.1.into()))
    }

    /// Posts it and waits for it.
    #[inline(always)]
    fn complete(self, comm: &Comm) -> Outcome {
        let (Some(pattern), mut landing) = (self.0, self.1.into()) else { return Status::FROM_NOBODY.into() };
        if pattern.source != ANY
            && let Some(receipt) = engine().receive_soon(
                comm.remote.peer(pattern.source as usize),
                pattern,
                &mut landing,
                process().turns(),
            )
        {
            return receipt.into();
        }
        let ticket = engine().receive(pattern, landing);
        wait_for(ticket)
    }
}

#[inline]
fn receive_state(ticket: Option<Ticket>) -> State {
    ticket.map_or(State::Complete(Status::FROM_NOBODY), State::Transfer)
}

/// Waits for a transfer, if there is one.
#[inline(always)]
fn finish(ticket: Option<Ticket>) -> Outcome {
    match ticket {
        Some(ticket) => wait_for(ticket),
        None => Status::FROM_NOBODY.into(),
    }
}

#[inline(never)]
fn wait_for(ticket: Ticket) -> Outcome {
    process().wait_until(|| engine().collect(ticket)).into()
}

/// The three forms of one send mode.
macro_rules! sends {
    ($($mode:ident: $blocking:ident $nonblocking:ident $persistent:ident;)*) => {$(
        #[inline]
        pub fn $blocking(data: Contents, to: Party, comm: Rc<Comm>) -> Result<()> {
            finish(Sending::new(data, to, &comm)?.begin(Mode::$mode, &comm)?).result
        }

        #[inline(always)]
        pub fn $nonblocking(data: Contents, to: Party, comm: Rc<Comm>) -> Result<Handle<Request>> {
            Request::of_transfer(Sending::new(data, to, &comm)?.begin(Mode::$mode, &comm)?, comm)
        }

        pub fn $persistent(data: Contents, to: Party, comm: Rc<Comm>) -> Result<Handle<Request>> {
            let (sending, owner) = (Sending::new(data, to, &comm)?, Rc::clone(&comm));
            Request::persistent(move || sending.clone().begin(Mode::$mode, &comm).map(State::from), owner)
        }
    )*};
}

sends! {
    Standard: send isend send_init;
    Synchronous: ssend issend ssend_init;
    Buffered: bsend ibsend bsend_init;
}

#[inline]
pub fn recv(data: Contents, from: Party, comm: Rc<Comm>, status: Statuses) -> Result<()> {
    let spread = data.2.as_ref().ok().filter(|it| it.map.layout().as_run().is_none()).cloned();
    let outcome = Receiving::new(data, from, &comm)?.complete(&comm);
    let bytes = outcome.status.bytes;
    outcome.report(&status)?;
    ensure!(
        spread.is_none_or(|datatype| datatype.map.elements_in(bytes).is_some()),
        Type,
        "the message's {bytes} bytes end inside an element of datatype; make the datatypes agree"
    );
    Ok(())
}

#[inline(always)]
pub fn irecv(data: Contents, from: Party, comm: Rc<Comm>) -> Result<Handle<Request>> {
    match Receiving::new(data, from, &comm)?.post() {
        None => Request::begun(receive_state(None), comm),
        ticket => Request::of_transfer(ticket, comm),
    }
}

pub fn recv_init(data: Contents, from: Party, comm: Rc<Comm>) -> Result<Handle<Request>> {
    let receiving = Receiving::new(data, from, &comm)?;
    Request::persistent(move || Ok(receive_state(receiving.clone().post())), comm)
}

/// A send and a receive, and the copy that is sent if they share a buffer.
struct Exchange(Sending, Receiving, Option<Packed>);

impl Exchange {
    #[inline(always)]
    fn new(ours: Contents, to: Party, theirs: Contents, from: Party, comm: &Comm) -> Result<Self> {
        Ok(Self(Sending::new(ours, to, comm)?, Receiving::new(theirs, from, comm)?, None))
    }

    fn replacing(data: Contents, to: Party, from: Party, comm: &Comm) -> Result<Self> {
        let mut exchange = Self::new(data.clone(), to, data, from, comm)?;
        exchange.2 = Some(exchange.0.detach());
        Ok(exchange)
    }

    #[inline(always)]
    fn complete(self, comm: &Comm) -> Outcome {
        let sent = self.0.post(Completion::Local);
        let outcome = self.1.complete(comm);
        finish(sent);
        outcome
    }

    fn begin(self, comm: Rc<Comm>) -> Result<Handle<Request>> {
        let (sent, received, copy) = (self.0.post(Completion::Local), self.1.post(), self.2);
        let state = request::spawn(async move {
            completion(sent).await;
            drop(copy);
            if received.is_some() {
                Outcome::from(completion(received).await)
            } else {
                Status::FROM_NOBODY.into()
            }
        });
        Request::begun(state, comm)
    }
}

#[inline]
pub fn sendrecv(
    ours: Contents,
    to: Party,
    theirs: Contents,
    from: Party,
    comm: Rc<Comm>,
    status: Statuses,
) -> Result<()> {
    Exchange::new(ours, to, theirs, from, &comm)?.complete(&comm).report(&status)
}

pub fn isendrecv(
    ours: Contents,
    to: Party,
    theirs: Contents,
    from: Party,
    comm: Rc<Comm>,
) -> Result<Handle<Request>> {
    Exchange::new(ours, to, theirs, from, &comm)?.begin(comm)
}

pub fn sendrecv_replace(
    data: Contents,
    to: Party,
    from: Party,
    comm: Rc<Comm>,
    status: Statuses,
) -> Result<()> {
    Exchange::replacing(data, to, from, &comm)?.complete(&comm).report(&status)
}

pub fn isendrecv_replace(data: Contents, to: Party, from: Party, comm: Rc<Comm>) -> Result<Handle<Request>> {
    Exchange::replacing(data, to, from, &comm)?.begin(comm)
}
