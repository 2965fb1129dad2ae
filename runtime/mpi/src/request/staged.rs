//! Requests whose buffer is a copy, which its maker fills at each start and empties at each completion.

use std::rc::Rc;

use super::{Outcome, Request, State, TaskOutcome};
use crate::base::*;

#[derive(Clone, Copy)]
pub enum Step {
    Begin,
    End,
    Release,
}

/// Takes its maker's state. It runs in the midst of progress, so it must make no MPI call.
pub struct StageFunction(pub Box<dyn Fn(Opaque, Step)>);

struct Stage(StageFunction, Opaque);

impl Stage {
    fn run(&self, step: Step) {
        self.0.0(self.1, step)
    }

    /// A state that is complete once `state` is, and the copy has been emptied.
    fn follow(self: Rc<Self>, state: State) -> State {
        let ours = Rc::new(TaskOutcome::default());
        let inner = match state {
            State::Transfer(ticket) => {
                ours.awaited.set(Some(ticket));
                None
            }
            State::Task(task) => Some(task),
            State::Complete(_) => {
                self.run(Step::End);
                return state;
            }
            State::Inactive | State::Generalized(_) => return state,
        };
        let shared = Rc::clone(&ours);
        process().tasks.spawn(async move {
            let outcome = until(|| match &inner {
                Some(task) => task.outcome.take(),
                None => engine().collect(shared.awaited.get()?).map(Outcome::from),
            });
            shared.outcome.set(Some(outcome.await));
            shared.awaited.set(None);
            self.run(Step::End);
            shared.is_ready.set(true);
        });
        State::Task(ours)
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        self.run(Step::Release);
    }
}

/// The request is new, and the copy has been filled for it if it is active.
pub fn stage(request: Handle<Request>, function: StageFunction, state: Opaque) -> Result<()> {
    let stage = Rc::new(Stage(function, state));
    let (begun, plan) = request.with(|request| (request.state.clone(), request.plan.take()))?;
    let begun = Rc::clone(&stage).follow(begun);
    request.with(|request| {
        request.state = begun;
        if let Some(plan) = plan {
            request.plan = Some(Rc::new(move || {
                stage.run(Step::Begin);
                Ok(Rc::clone(&stage).follow(Rc::clone(&plan).start()?))
            }));
        }
    })
}
