//! Requests: operations that have begun, or that can be begun again and again.

mod completion;
pub mod generalized;
pub mod staged;

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::rc::Rc;

pub use completion::*;
use generalized::Generalized;
use lockstep_engine::{Arena, Receipt, Ticket};

use crate::base::*;
use crate::status::Status;
use crate::{ensure, error};

#[derive(Default)]
pub struct Request {
    state: State,
    plan: Option<Rc<dyn Plan>>,
    owner: Option<Rc<dyn Owner>>,
}

#[derive(Clone, Default)]
pub(crate) enum State {
    /// A persistent request between uses.
    #[default]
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
static REQUESTS: Global<RefCell<Arena<Request>>> = Global(RefCell::new(Arena::new()));
const FIRST: u32 = Request::PREDEFINED.len() as u32;
const PARAMETER: Parameter = Parameter { name: "the request", class: Class::Request };

impl Kind for Request {
    const PREDEFINED: &[&str] = &["MPI_REQUEST_NULL"];
}

/// Stands for every operation that was complete at once, with an empty status. It takes no slot.
const FINISHED: Handle<Request> = Handle::at(FIRST);

impl Request {
    /// `fill` is given a request that is inactive and owns nothing.
    #[inline(always)]
    fn register(fill: impl FnOnce(&mut Self)) -> Result<Handle<Self>> {
        let mut requests = REQUESTS.borrow_mut();
        let index = requests.next_id() + FIRST + 1;
        ensure!(
            index < Handle::<Self>::LIMIT,
            NoMem,
            "too many requests; complete or free those no longer used"
        );
        fill(requests.occupy().1);
        Ok(Handle::at(index))
    }

    /// [`Request::begun`], for a message. A send that is complete already has no ticket.
    #[inline(always)]
    pub(crate) fn of_transfer(ticket: Option<Ticket>, owner: Rc<dyn Owner>) -> Result<Handle<Self>> {
        let Some(ticket) = ticket else { return Ok(FINISHED) };
        Self::register(
            #[inline(always)]
            |request| {
                std::mem::forget(std::mem::replace(&mut request.state, State::Transfer(ticket)));
                std::mem::forget(request.owner.replace(owner));
            },
        )
    }

    #[inline(always)]
    pub(crate) fn begun(state: State, owner: Rc<dyn Owner>) -> Result<Handle<Self>> {
        Self::unowned(state, Some(owner))
    }

    #[inline(always)]
    pub(crate) fn unowned(state: State, owner: Option<Rc<dyn Owner>>) -> Result<Handle<Self>> {
        match state {
            State::Complete(Status::EMPTY) => Ok(FINISHED),
            _ => Self::register(|request| (request.state, request.owner) = (state, owner)),
        }
    }

    pub(crate) fn persistent(plan: impl Plan, owner: Rc<dyn Owner>) -> Result<Handle<Self>> {
        Self::register(|request| (request.plan, request.owner) = (Some(Rc::new(plan) as _), Some(owner)))
    }
}

impl Handle<Request> {
    #[inline]
    fn key(self) -> u32 {
        self.index().wrapping_sub(FIRST + 1)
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

    fn remove(&mut self) -> Option<Request> {
        let (mut requests, key) = (REQUESTS.borrow_mut(), std::mem::replace(self, Self::NULL).key());
        requests.get_mut(key).map(std::mem::take).inspect(|_| requests.vacate(key))
    }

    /// The short way through a wait, for a message that is not persistent and does not fail. The
    /// handle is then no longer valid.
    #[inline(always)]
    fn wait_plainly(self) -> Option<Status> {
        if self == FINISHED {
            return Some(Status::EMPTY);
        }
        let ticket = match REQUESTS.borrow_mut().get_mut(self.key())? {
            Request { state: State::Transfer(ticket), plan: None, .. } => *ticket,
            _ => return None,
        };
        let receipt = process().wait_until(
            #[inline(always)]
            || engine().peek(ticket),
        );
        if receipt.sent != receipt.kept {
            return None;
        }
        engine().abandon(ticket);
        let mut requests = REQUESTS.borrow_mut();
        let request = &mut requests[self.key()];
        std::mem::forget(std::mem::take(&mut request.state));
        let owner = request.owner.take();
        requests.vacate(self.key());
        drop((requests, owner));
        Some(receipt.into())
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
