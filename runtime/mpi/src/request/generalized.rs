//! Requests that the application completes itself.

use std::cell::Cell;
use std::rc::Rc;

use super::{Outcome, Request, State};
use crate::base::*;
use crate::error;
use crate::status::Status;

/// Each takes the application's state.
pub struct QueryFunction(pub Box<dyn Fn(Opaque, Status) -> (Code, Status)>);
pub struct FreeFunction(pub Box<dyn Fn(Opaque) -> Code>);
pub struct CancelFunction(pub Box<dyn Fn(Opaque, bool) -> Code>);

pub(crate) struct Generalized {
    query: QueryFunction,
    free: FreeFunction,
    cancel: CancelFunction,
    state: Opaque,
    is_complete: Cell<bool>,
    /// The application freed it first, and may still complete it through a copy of the handle.
    is_freed: Cell<bool>,
}

impl Generalized {
    pub fn is_complete(&self) -> bool {
        self.is_complete.get()
    }

    pub fn outcome(&self, consume: bool) -> Outcome {
        let (code, status) = outside(|| self.query.0(self.state, Status::EMPTY));
        let freed = if consume { self.free() } else { Ok(()) };
        Outcome { status, result: code.as_result_of("query").and(freed) }
    }

    /// Notes `MPI_Request_free`, and returns whether the request can go now.
    pub fn release(&self) -> bool {
        self.is_freed.set(true);
        self.is_complete()
    }

    pub fn free(&self) -> Result<()> {
        outside(|| self.free.0(self.state)).as_result_of("free")
    }

    pub fn cancel(&self) -> Result<()> {
        let is_complete = self.is_complete();
        outside(|| self.cancel.0(self.state, is_complete)).as_result_of("cancel")
    }
}

pub fn start(
    query: QueryFunction,
    free: FreeFunction,
    cancel: CancelFunction,
    state: Opaque,
) -> Result<Handle<Request>> {
    let generalized =
        Generalized { query, free, cancel, state, is_complete: Cell::new(false), is_freed: Cell::new(false) };
    Request::unowned(State::Generalized(Rc::new(generalized)), None)
}

pub fn complete(mut request: Handle<Request>) -> Result<()> {
    let State::Generalized(generalized) = request.with(|request| request.state.clone())? else {
        return Err(error!(Request, "the request did not come from MPI_Grequest_start"));
    };
    generalized.is_complete.set(true);
    if generalized.is_freed.get() { super::request_free(&mut request) } else { Ok(()) }
}
