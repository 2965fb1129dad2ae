//! The wait, test and get-status families: three modes of three questions.

use super::{Outcome, Request, State};
use crate::base::*;
use crate::error;
use crate::status::{Status, Statuses};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Activity {
    /// Null or inactive.
    None,
    Pending,
    Complete,
}

impl Handle<Request> {
    #[inline(always)]
    fn activity(self) -> Result<Activity> {
        if self == Self::NULL {
            return Ok(Activity::None);
        }
        let complete_if = |done: bool| if done { Activity::Complete } else { Activity::Pending };
        self.with(|request| match &request.state {
            State::Inactive => Activity::None,
            State::Complete(_) => Activity::Complete,
            State::Transfer(ticket) => complete_if(engine().peek(*ticket).is_some()),
            State::Task(task) => complete_if(task.is_ready.get()),
            State::Generalized(generalized) => complete_if(generalized.is_complete()),
        })
    }

    /// How a request that is not pending ended. With `consume`, it becomes null or inactive.
    #[inline(always)]
    fn outcome(&mut self, consume: bool) -> Result<Option<Outcome>> {
        if *self == Self::NULL {
            return Ok(None);
        }
        let (state, is_persistent) = self.with(|request| {
            let state = if consume {
                std::mem::replace(&mut request.state, State::Inactive)
            } else {
                request.state.clone()
            };
            (state, request.plan.is_some())
        })?;
        let mut outcome = match state {
            State::Inactive => return Ok(None),
            State::Complete(status) => Some(status.into()),
            State::Transfer(ticket) if consume => engine().collect(ticket).map(Outcome::from),
            State::Transfer(ticket) => engine().peek(ticket).map(Outcome::from),
            State::Task(task) => {
                task.outcome.take().inspect(|outcome| task.outcome.set(Some(outcome.clone())))
            }
            State::Generalized(generalized) => Some(generalized.outcome(consume)),
        }
        .expect("the request is complete");
        outcome.result = outcome.result.map_err(|error| self.blame(error));
        if consume && !is_persistent {
            self.remove();
        }
        Ok(Some(outcome))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Wait,
    Test,
    /// As `Test`, but requests stay as they are.
    Inspect,
}

impl Mode {
    /// `None` if `question` has no answer yet, and this mode does not wait.
    #[inline]
    fn ask<R>(self, mut question: impl FnMut() -> Result<Option<R>>) -> Result<Option<R>> {
        let mut question = || question().transpose();
        // Null requests may be given before MPI has started.
        match question() {
            None if self == Self::Wait => Some(process().wait_until(question)),
            None => process().attempt(question),
            answer => answer,
        }
        .transpose()
    }
}

/// Writes a status, which is empty for a request that was not active.
#[inline(always)]
fn report(outcome: Option<Outcome>, statuses: &Statuses, index: usize) -> Result<Result<()>> {
    match outcome {
        Some(Outcome { status, result }) => statuses.set(index, status).map(|()| result),
        None => statuses.set(index, Status::EMPTY).and(statuses.set_error(index, Code::SUCCESS)).map(Ok),
    }
}

fn one(mode: Mode, request: &mut Handle<Request>, status: &Statuses) -> Result<bool> {
    if mode.ask(|| Ok((request.activity()? != Activity::Pending).then_some(())))?.is_none() {
        return Ok(false);
    }
    report(request.outcome(mode != Mode::Inspect)?, status, 0)?.map(|()| true)
}

/// An array of requests, and what is to be done with them.
struct Several {
    mode: Mode,
    count: usize,
    handles: Input<Handle<Request>>,
    /// Absent for [`Mode::Inspect`].
    updates: Option<Output<Handle<Request>>>,
}

impl Several {
    #[inline]
    fn consumed(mode: Mode, count: usize, InOut(handles, updates): InOut<Handle<Request>>) -> Self {
        Self { mode, count, handles, updates: Some(updates) }
    }

    fn inspected(count: usize, handles: Input<Handle<Request>>) -> Self {
        Self { mode: Mode::Inspect, count, handles, updates: None }
    }

    #[inline(always)]
    fn activity(&self, index: usize) -> Result<Activity> {
        self.handles.get(index)?.activity()
    }

    #[inline(always)]
    fn outcome(&self, index: usize) -> Result<Option<Outcome>> {
        let mut handle = self.handles.get(index)?;
        let outcome = handle.outcome(self.updates.is_some())?;
        self.updates.iter().try_for_each(|updates| updates.set(index, handle))?;
        Ok(outcome)
    }

    /// Reports some requests, in the statuses from `first` on. Error fields are written only if one failed.
    #[inline]
    fn report_each(
        &self,
        first: usize,
        indexes: impl ExactSizeIterator<Item = usize>,
        statuses: &Statuses,
    ) -> Result<()> {
        let (count, mut failures) = (first + indexes.len(), Vec::new());
        for (place, index) in (first..).zip(indexes) {
            if let Err(error) = report(self.outcome(index)?, statuses, place)? {
                failures.push((place, index, error));
            }
        }
        let Some((_, index, first)) = failures.first() else { return Ok(()) };
        (0..count).try_for_each(|place| statuses.set_error(place, Code::SUCCESS))?;
        failures.iter().try_for_each(|(place, _, error)| statuses.set_error(*place, error.code()))?;
        Err(error!(InStatus, "request {index} failed: {}", first.0.message).owned_by(first.0.owner.clone()))
    }

    /// Those before `first` have been reported. Sets `flag` even where it fails.
    #[inline(never)]
    fn all_from(
        &self,
        first: usize,
        flag: impl FnOnce(bool) -> Result<()>,
        statuses: &Statuses,
    ) -> Result<()> {
        let mut settled = first;
        let answer = self.mode.ask(|| {
            while settled < self.count && self.activity(settled)? != Activity::Pending {
                settled += 1;
            }
            Ok((settled == self.count).then_some(()))
        })?;
        flag(answer.is_some())?;
        answer.map_or(Ok(()), |()| self.report_each(first, first..self.count, statuses))
    }

    /// Up to `most` complete requests, or `None` if none is active.
    fn complete(&self, most: usize) -> Result<Option<Vec<usize>>> {
        let answer = self.mode.ask(|| {
            let (mut complete, mut any_pending) = (Vec::new(), false);
            for index in 0..self.count {
                match self.activity(index)? {
                    Activity::Complete => complete.push(index),
                    activity => any_pending |= activity == Activity::Pending,
                }
                if complete.len() == most {
                    break;
                }
            }
            Ok(if complete.is_empty() { (!any_pending).then_some(None) } else { Some(Some(complete)) })
        })?;
        Ok(answer.unwrap_or(Some(Vec::new())))
    }

    fn any(
        &self,
        index: Output<Option<usize>>,
        flag: impl FnOnce(bool) -> Result<()>,
        status: &Statuses,
    ) -> Result<()> {
        let complete = self.complete(1)?;
        let first = complete.as_ref().and_then(|complete| complete.first().copied());
        index.set(0, first)?;
        flag(complete.is_none() || first.is_some())?;
        match first {
            Some(first) => report(self.outcome(first)?, status, 0)?,
            None if complete.is_none() => report(None, status, 0)?,
            None => Ok(()),
        }
    }

    fn some(&self, (outcount, indices, statuses): Completions) -> Result<()> {
        // Else a request that is complete already would hide those whose messages have come.
        if is_started() {
            process().progress();
        }
        let complete = self.complete(usize::MAX)?;
        outcount.set(0, complete.as_ref().map(Vec::len))?;
        let complete = complete.unwrap_or_default();
        indices.fill(complete.iter().copied())?;
        self.report_each(0, complete.into_iter(), &statuses)
    }
}

/// Where the calls that complete some requests put their count, indexes and statuses.
type Completions = (Output<Option<usize>>, Output<usize>, Statuses);
type Requests = InOut<Handle<Request>>;

#[inline(always)]
pub fn wait(request: &mut Handle<Request>, status: Statuses) -> Result<()> {
    let Some(plain) = request.wait_plainly() else { return one(Mode::Wait, request, &status).map(drop) };
    *request = Handle::NULL;
    status.set(0, plain)
}

fn one_flagged(
    mode: Mode,
    request: &mut Handle<Request>,
    flag: Output<bool>,
    status: &Statuses,
) -> Result<()> {
    flag.set(0, true)?;
    flag.set(0, one(mode, request, status)?)
}

pub fn test(request: &mut Handle<Request>, flag: Output<bool>, status: Statuses) -> Result<()> {
    one_flagged(Mode::Test, request, flag, &status)
}

pub fn request_get_status(mut request: Handle<Request>, flag: Output<bool>, status: Statuses) -> Result<()> {
    one_flagged(Mode::Inspect, &mut request, flag, &status)
}

#[inline(always)]
pub fn waitall(count: usize, requests: Requests, statuses: Statuses) -> Result<()> {
    for index in 0..count {
        let Some(plain) = requests.0.get(index)?.wait_plainly() else {
            return Several::consumed(Mode::Wait, count, requests).all_from(index, |_| Ok(()), &statuses);
        };
        requests.1.set(index, Handle::NULL)?;
        statuses.set(index, plain)?;
    }
    Ok(())
}

pub fn testall(count: usize, requests: Requests, flag: Output<bool>, statuses: Statuses) -> Result<()> {
    Several::consumed(Mode::Test, count, requests).all_from(0, |all| flag.set(0, all), &statuses)
}

pub fn request_get_status_all(
    count: usize,
    requests: Input<Handle<Request>>,
    flag: Output<bool>,
    statuses: Statuses,
) -> Result<()> {
    Several::inspected(count, requests).all_from(0, |all| flag.set(0, all), &statuses)
}

pub fn waitany(
    count: usize,
    requests: Requests,
    index: Output<Option<usize>>,
    status: Statuses,
) -> Result<()> {
    Several::consumed(Mode::Wait, count, requests).any(index, |_| Ok(()), &status)
}

pub fn testany(
    count: usize,
    requests: Requests,
    index: Output<Option<usize>>,
    flag: Output<bool>,
    status: Statuses,
) -> Result<()> {
    Several::consumed(Mode::Test, count, requests).any(index, |any| flag.set(0, any), &status)
}

pub fn request_get_status_any(
    count: usize,
    requests: Input<Handle<Request>>,
    index: Output<Option<usize>>,
    flag: Output<bool>,
    status: Statuses,
) -> Result<()> {
    Several::inspected(count, requests).any(index, |any| flag.set(0, any), &status)
}

pub fn waitsome(count: usize, requests: Requests, results: Completions) -> Result<()> {
    Several::consumed(Mode::Wait, count, requests).some(results)
}

pub fn testsome(count: usize, requests: Requests, results: Completions) -> Result<()> {
    Several::consumed(Mode::Test, count, requests).some(results)
}

pub fn request_get_status_some(
    count: usize,
    requests: Input<Handle<Request>>,
    results: Completions,
) -> Result<()> {
    Several::inspected(count, requests).some(results)
}
