//! Point-to-point messages, in every mode and form.

pub mod buffered;
pub mod partitioned;
pub mod probe;

use std::rc::Rc;

use lockstep_datatype::{Memory, Packed};
use lockstep_engine::{ANY, Completion, Envelope, Ticket};

use crate::base::*;
use crate::comm::Comm;
use crate::error;
use crate::request::{self, Outcome, Request, State};
use crate::status::{Status, Statuses};

/// A rank and a tag.
pub type Party = (Rank, Tag);

#[inline]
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
    fn new(data: Data, (dest, tag): Party, comm: &Comm) -> Result<Self> {
        let (data, envelope) =
            (comm.operand(data)?.memory(), comm.envelope(Lane::PointToPoint, definite(tag)?));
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
    fn new(data: Data, from: Party, comm: &Comm) -> Result<Self> {
        Ok(Self(pattern(from, comm)?, comm.operand(data)?.memory()))
    }

    #[inline(always)]
    fn post(self) -> Option<Ticket> {
        self.0.map(|pattern| engine().receive(pattern, self.1.into()))
    }
}

#[inline]
fn receive_state(ticket: Option<Ticket>) -> State {
    ticket.map_or(State::Complete(Status::FROM_NOBODY), State::Transfer)
}

/// Waits for a transfer, if there is one.
#[inline(always)]
fn finish(ticket: Option<Ticket>) -> Outcome {
    ticket
        .map_or(Status::FROM_NOBODY.into(), |ticket| process().wait_until(|| engine().collect(ticket)).into())
}

/// The three forms of one send mode.
macro_rules! sends {
    ($($mode:ident: $blocking:ident $nonblocking:ident $persistent:ident;)*) => {$(
        #[inline]
        pub fn $blocking(data: Data, to: Party, comm: Rc<Comm>) -> Result<()> {
            finish(Sending::new(data, to, &comm)?.begin(Mode::$mode, &comm)?).result
        }

        #[inline]
        pub fn $nonblocking(data: Data, to: Party, comm: Rc<Comm>) -> Result<Handle<Request>> {
            Request::begun(Sending::new(data, to, &comm)?.begin(Mode::$mode, &comm)?.into(), comm)
        }

        pub fn $persistent(data: Data, to: Party, comm: Rc<Comm>) -> Result<Handle<Request>> {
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
pub fn recv(data: Data, from: Party, comm: Rc<Comm>, status: Statuses) -> Result<()> {
    finish(Receiving::new(data, from, &comm)?.post()).report(&status)
}

#[inline]
pub fn irecv(data: Data, from: Party, comm: Rc<Comm>) -> Result<Handle<Request>> {
    Request::begun(receive_state(Receiving::new(data, from, &comm)?.post()), comm)
}

pub fn recv_init(data: Data, from: Party, comm: Rc<Comm>) -> Result<Handle<Request>> {
    let receiving = Receiving::new(data, from, &comm)?;
    Request::persistent(move || Ok(receive_state(receiving.clone().post())), comm)
}

/// Begins both halves now. `kept` is dropped when they are complete.
#[inline]
fn exchange<K>(sending: Sending, receiving: Receiving, kept: K) -> impl Future<Output = Outcome> {
    let (received, sent) = (receiving.post(), sending.post(Completion::Local));
    async move {
        let outcome =
            if received.is_some() { completion(received).await.into() } else { Status::FROM_NOBODY.into() };
        completion(sent).await;
        drop(kept);
        outcome
    }
}

#[inline]
fn begin_sendrecv(
    ours: Data,
    to: Party,
    theirs: Data,
    from: Party,
    comm: &Comm,
) -> Result<impl Future<Output = Outcome> + use<>> {
    Ok(exchange(Sending::new(ours, to, comm)?, Receiving::new(theirs, from, comm)?, ()))
}

fn begin_replace(
    data: Data,
    to: Party,
    from: Party,
    comm: &Comm,
) -> Result<impl Future<Output = Outcome> + use<>> {
    let (mut sending, receiving) = (Sending::new(data.clone(), to, comm)?, Receiving::new(data, from, comm)?);
    let copy = sending.detach();
    Ok(exchange(sending, receiving, copy))
}

#[inline]
pub fn sendrecv(
    ours: Data,
    to: Party,
    theirs: Data,
    from: Party,
    comm: Rc<Comm>,
    status: Statuses,
) -> Result<()> {
    begin_sendrecv(ours, to, theirs, from, &comm).and_then(|both| process().block_on(both).report(&status))
}

pub fn isendrecv(
    ours: Data,
    to: Party,
    theirs: Data,
    from: Party,
    comm: Rc<Comm>,
) -> Result<Handle<Request>> {
    Request::begun(request::spawn(begin_sendrecv(ours, to, theirs, from, &comm)?), comm)
}

pub fn sendrecv_replace(data: Data, to: Party, from: Party, comm: Rc<Comm>, status: Statuses) -> Result<()> {
    begin_replace(data, to, from, &comm).and_then(|both| process().block_on(both).report(&status))
}

pub fn isendrecv_replace(data: Data, to: Party, from: Party, comm: Rc<Comm>) -> Result<Handle<Request>> {
    Request::begun(request::spawn(begin_replace(data, to, from, &comm)?), comm)
}
