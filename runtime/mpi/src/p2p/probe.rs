//! Looking at messages before receiving them.

use std::cell::Cell;
use std::rc::Rc;

use lockstep_engine::{Claim, Envelope, Ticket};

use super::{Party, finish, pattern, receive_state};
use crate::base::*;
use crate::comm::Comm;
use crate::request::Request;
use crate::status::{Status, Statuses};

/// A matched message. `MPI_MESSAGE_NO_PROC` has no content.
#[derive(Default)]
pub struct Message {
    registration: Registration<Self>,
    content: Cell<Option<(Claim, Rc<Comm>)>>,
}

static TABLE: Table<Message> = Table::new();
const NO_PROC: Handle<Message> = Handle::named("MPI_MESSAGE_NO_PROC");

impl Kind for Message {
    const PREDEFINED: &[&str] = &["MPI_MESSAGE_NULL", "MPI_MESSAGE_NO_PROC"];
}

impl Object for Message {
    registered!();

    fn predefined(_: Handle<Self>) -> Result<Self> {
        Ok(Self::default())
    }
}

fn look(pattern: Option<Envelope>) -> Option<Status> {
    pattern.map_or(Some(Status::FROM_NOBODY), |pattern| engine().probe(pattern).map(Status::from))
}

pub fn probe(from: Party, comm: Rc<Comm>, status: Statuses) -> Result<()> {
    let pattern = pattern(from, &comm)?;
    status.set(0, process().wait_until(|| look(pattern)))
}

pub fn iprobe(from: Party, comm: Rc<Comm>, status: Statuses) -> Result<bool> {
    let pattern = pattern(from, &comm)?;
    process().attempt(|| look(pattern)).map_or(Ok(false), |found| status.set(0, found).map(|()| true))
}

fn claim(pattern: Option<Envelope>, comm: &Rc<Comm>, status: &Statuses) -> Option<Result<Rc<Message>>> {
    let Some(pattern) = pattern else {
        return Some(status.set(0, Status::FROM_NOBODY).and(NO_PROC.builtin()));
    };
    let (claim, receipt) = engine().claim(pattern)?;
    let message =
        Message { registration: Registration::default(), content: Cell::new(Some((claim, Rc::clone(comm)))) };
    Some(status.set(0, receipt.into()).map(|()| Rc::new(message)))
}

pub fn mprobe(from: Party, comm: Rc<Comm>, status: Statuses) -> Result<Rc<Message>> {
    let pattern = pattern(from, &comm)?;
    process().wait_until(|| claim(pattern, &comm, &status))
}

pub fn improbe(from: Party, comm: Rc<Comm>, status: Statuses) -> Result<(bool, Maybe<Rc<Message>>)> {
    let pattern = pattern(from, &comm)?;
    let message = process().attempt(|| claim(pattern, &comm, &status)).transpose()?;
    Ok((message.is_some(), Maybe(message)))
}

fn begin(data: Data, message: &mut Freeing<Message>) -> Result<(Option<Ticket>, Option<Rc<Comm>>)> {
    let memory = Operand::new(data)?.memory();
    let content = message.0.as_ref().and_then(|message| message.content.take());
    free(message)?;
    Ok(content.map(|(claim, comm)| (engine().receive_claimed(claim, memory.into()), comm)).unzip())
}

pub fn mrecv(data: Data, message: &mut Freeing<Message>, status: Statuses) -> Result<()> {
    let (ticket, owner) = begin(data, message)?;
    finish(ticket).report(&status).map_err(|error| error.owned_by(owner.map(|comm| comm as _)))
}

pub fn imrecv(data: Data, message: &mut Freeing<Message>) -> Result<Handle<Request>> {
    let (ticket, owner) = begin(data, message)?;
    Request::unowned(receive_state(ticket), owner.map(|comm| comm as _))
}
