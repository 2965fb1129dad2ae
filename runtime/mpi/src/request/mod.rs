//! Requests: operations that have begun, or that can be begun again and again.

mod completion;
pub mod generalized;
pub mod staged;

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::rc::Rc;

pub use completion::*;
use generalized::Generalized;
use lockstep_engine::{Receipt, Ticket};
use slab::Slab;

use crate::base::*;
use crate::status::Status;
use crate::{ensure, error};

pub struct Request {
    state: State,
    plan: Option<Rc<dyn Plan>>,
    owner: Option<Rc<dyn Owner>>,
}

#[derive(Clone)]
pub(crate) enum State {
    /// A persistent request between uses.
    Inactive,
    Complete(Status),
    Transfer(Ticket),
    Task(Rc<TaskOutcome>),
    Generalized(Rc<Generalized>),
}

#[derive(Default)]
pub(crate) struct TaskOutcome {
    is_ready: Cell<bool>,
    outcome: Cell<Option<Outcome>>,
    /// A transfer that the task only waits for, which may still be cancelled.
    awaited: Cell<Option<Ticket>>,
}

/// How to begin a persistent request.
pub(crate) trait Plan: Any {
    fn start(self: Rc<Self>) -> Result<State>;
}

impl<F: Fn() -> Result<State> + 'static> Plan for F {
    fn start(self: Rc<Self>) -> Result<State> {
        self()
    }
}

/// How an operation ended. One that fails still has a status.
#[derive(Clone)]
pub(crate) struct Outcome {
    pub status: Status,
    pub result: Result<()>,
}

impl From<Status> for Outcome {
    #[inline]
    fn from(status: Status) -> Self {
        Self { status, result: Ok(()) }
    }
}

impl From<Result<()>> for Outcome {
    fn from(result: Result<()>) -> Self {
        Self { status: Status::EMPTY, result }
    }
}

impl From<Receipt> for Outcome {
    #[inline]
    fn from(receipt: Receipt) -> Self {
        #[cold]
        fn truncated(Receipt { source, tag, sent, kept, .. }: Receipt) -> Result<()> {
            Err(error!(
                Truncate,
                "the message from rank {source} with tag {tag} has {sent} bytes, but the buffer holds {kept}; raise the count"
            ))
        }
        Self {
            status: receipt.into(),
            result: if receipt.sent == receipt.kept { Ok(()) } else { truncated(receipt) },
        }
    }
}

impl Outcome {
    #[inline(always)]
    pub fn report(self, status: &crate::status::Statuses) -> Result<()> {
        status.set(0, self.status).and(self.result)
    }
}

impl From<Option<Ticket>> for State {
    #[inline]
    fn from(ticket: Option<Ticket>) -> Self {
        ticket.map_or(Self::Complete(Status::EMPTY), Self::Transfer)
    }
}

/// Runs an operation as a task.
pub(crate) fn spawn<R: Into<Outcome>>(operation: impl Future<Output = R> + 'static) -> State {
    let shared = Rc::new(TaskOutcome::default());
    let theirs = Rc::clone(&shared);
    process().tasks.spawn(async move {
        theirs.outcome.set(Some(operation.await.into()));
        theirs.is_ready.set(true);
    });
    State::Task(shared)
}

/// Requests are not shared objects, so they need no allocation of their own.
static REQUESTS: Global<RefCell<Slab<Request>>> = Global(RefCell::new(Slab::new()));
const FIRST: u32 = Request::PREDEFINED.len() as u32;
const PARAMETER: Parameter = Parameter { name: "the request", class: Class::Request };

impl Kind for Request {
    const PREDEFINED: &[&str] = &["MPI_REQUEST_NULL"];
}

/// Stands for every operation that was complete at once, with an empty status. It takes no slot.
const FINISHED: Handle<Request> = Handle::at(FIRST);

impl Request {
    #[inline(always)]
    fn register(self) -> Result<Handle<Self>> {
        let mut requests = REQUESTS.borrow_mut();
        let index = requests.vacant_key() as u32 + FIRST + 1;
        ensure!(
            index < Handle::<Self>::LIMIT,
            NoMem,
            "too many requests; complete or free those no longer used"
        );
        requests.insert(self);
        Ok(Handle::at(index))
    }

    #[inline(always)]
    pub(crate) fn begun(state: State, owner: Rc<dyn Owner>) -> Result<Handle<Self>> {
        Self::unowned(state, Some(owner))
    }

    #[inline(always)]
    pub(crate) fn unowned(state: State, owner: Option<Rc<dyn Owner>>) -> Result<Handle<Self>> {
        match state {
            State::Complete(Status::EMPTY) => Ok(FINISHED),
            _ => Self { state, plan: None, owner }.register(),
        }
    }

    pub(crate) fn persistent(plan: impl Plan, owner: Rc<dyn Owner>) -> Result<Handle<Self>> {
        Self { state: State::Inactive, plan: Some(Rc::new(plan)), owner: Some(owner) }.register()
    }
}

impl Handle<Request> {
    #[inline]
    fn key(self) -> usize {
        self.index().wrapping_sub(FIRST + 1) as usize
    }

    /// `work` must not wait, or run user code.
    #[inline(always)]
    fn with<R>(self, work: impl FnOnce(&mut Request) -> R) -> Result<R> {
        match REQUESTS.borrow_mut().get_mut(self.key()) {
            Some(request) => Ok(work(request)),
            None if self == FINISHED => {
                Ok(work(&mut Request { state: State::Complete(Status::EMPTY), plan: None, owner: None }))
            }
            None => Err(self.complaint(&PARAMETER)),
        }
    }

    #[inline(always)]
    fn remove(&mut self) -> Option<Request> {
        REQUESTS.borrow_mut().try_remove(std::mem::replace(self, Self::NULL).key())
    }

    fn blame(self, error: Error) -> Error {
        error.owned_by(self.with(|request| request.owner.clone()).ok().flatten())
    }

    /// The plan of a persistent request, if it is a `P`, and whether the request is active.
    pub(crate) fn plan<P: Plan>(self) -> Result<Option<(Rc<P>, bool)>> {
        self.with(|request| {
            let plan: Rc<dyn Any> = request.plan.clone()?;
            Some((plan.downcast().ok()?, !matches!(request.state, State::Inactive)))
        })
    }
}

pub fn start(request: &mut Handle<Request>) -> Result<()> {
    let (plan, is_inactive) =
        request.with(|request| (request.plan.clone(), matches!(request.state, State::Inactive)))?;
    let started = match plan {
        Some(plan) if is_inactive => plan.start(),
        Some(_) => Err(error!(Request, "the request is active already; complete it first")),
        None => Err(error!(Request, "the request is not persistent")),
    };
    let state = started.map_err(|error| request.blame(error))?;
    request.with(|request| request.state = state)
}

pub fn startall(count: usize, requests: InOut<Handle<Request>>) -> Result<()> {
    (0..count).try_for_each(|index| start(&mut requests.0.get(index)?))
}

pub fn request_free(request: &mut Handle<Request>) -> Result<()> {
    let state = request.with(|request| request.state.clone())?;
    if matches!(&state, State::Generalized(generalized) if !generalized.release()) {
        *request = Handle::NULL;
        return Ok(());
    }
    request.remove();
    match state {
        State::Transfer(ticket) => engine().abandon(ticket),
        State::Generalized(generalized) => generalized.free()?,
        State::Inactive | State::Complete(_) | State::Task(_) => {}
    }
    Ok(())
}

pub fn cancel(request: &mut Handle<Request>) -> Result<()> {
    match request.with(|request| request.state.clone())? {
        State::Transfer(ticket) => engine().cancel(ticket),
        State::Generalized(generalized) => generalized.cancel()?,
        State::Inactive => return Err(request.blame(error!(Request, "the request is not active"))),
        State::Task(task) => task.awaited.get().into_iter().for_each(|ticket| engine().cancel(ticket)),
        State::Complete(_) => {}
    }
    Ok(())
}
