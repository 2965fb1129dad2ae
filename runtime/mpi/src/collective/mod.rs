//! Collective operations.
//!
//! Each function here checks its arguments and returns a [`Collective`], which [`blocking`],
//! [`nonblocking`] and [`persistent`] then run. The algorithms are in `lockstep_collectives`.

mod blocks;
mod movement;
mod neighbor;
mod reduction;

use std::rc::Rc;

pub use movement::*;
pub use neighbor::*;
pub use reduction::*;

use crate::base::*;
use crate::comm::{Call, Comm, Slot};
use crate::request::{self, Request};
use crate::{ensure, error};

/// A checked collective call, which can be run any number of times.
pub struct Collective<F> {
    comm: Rc<Comm>,
    run: F,
}

/// What a [`Collective`] runs.
pub trait Algorithm: AsyncFn(&Call<'_>) + 'static {}
impl<F: AsyncFn(&Call<'_>) + 'static> Algorithm for F {}

#[inline]
fn collective<F: AsyncFn(&Call<'_>)>(comm: Rc<Comm>, run: F) -> Result<Collective<F>> {
    Ok(Collective { comm, run })
}

impl<F: Algorithm> Collective<F> {
    #[inline]
    async fn run(&self, slot: Slot) -> Result<()> {
        let call = Call::new(&self.comm, slot);
        (self.run)(&call).await;
        call.overflow.check()
    }
}

#[inline]
pub fn blocking(collective: Collective<impl Algorithm>) -> Result<()> {
    let call = Call::blocking(&collective.comm);
    process().block_on((collective.run)(&call));
    call.overflow.check()
}

pub fn nonblocking(collective: Collective<impl Algorithm>) -> Result<Handle<Request>> {
    let (slot, owner) = (collective.comm.next_slot(false), Rc::clone(&collective.comm));
    Request::begun(request::spawn(async move { collective.run(slot).await }), owner)
}

pub fn persistent(collective: Collective<impl Algorithm>) -> Result<Handle<Request>> {
    let (slot, owner) = (collective.comm.next_slot(true), Rc::clone(&collective.comm));
    let collective = Rc::new(collective);
    let start = move || {
        let collective = Rc::clone(&collective);
        Ok(request::spawn(async move { collective.run(slot).await }))
    };
    Request::persistent(start, owner)
}

/// A rank's part in a collective that has a root.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// Of an intracommunicator.
    Root(usize),
    Member(usize),
    /// Of an intercommunicator: the root, the rest of its group, and the other group.
    LoneRoot,
    Bystander,
    Across(usize),
}

impl Role {
    #[inline]
    fn new(root: Rank, comm: &Comm) -> Result<Self> {
        let member = || comm.remote.member(root, "root").map_err(|error| error!(Root, "{}", error.0.message));
        Ok(match (comm.is_inter(), root) {
            (true, Rank::Root) => Self::LoneRoot,
            (true, Rank::Null) => Self::Bystander,
            (true, _) => Self::Across(member()?),
            (false, _) => {
                member().map(|root| if root == comm.rank { Self::Root(root) } else { Self::Member(root) })?
            }
        })
    }

    fn is_root(self) -> bool {
        matches!(self, Self::Root(_) | Self::LoneRoot)
    }

    /// Whether the rank has a contribution or a share, given the address for it.
    fn has_own(self, address: Address) -> bool {
        match self {
            Self::Root(_) => address != Address::InPlace,
            Self::Member(_) | Self::Across(_) => true,
            Self::LoneRoot | Self::Bystander => false,
        }
    }
}

#[inline]
pub(crate) fn ensure_apart(input: &Operand, output: &Operand) -> Result<()> {
    let (input, output) = (input.buffer(), output.buffer());
    let is_same = input.is(output) && input.size() > 0 && output.size() > 0;
    ensure!(!is_same, Buffer, "the send and receive buffers are the same; use MPI_IN_PLACE");
    Ok(())
}

/// A barrier of the library's own.
pub(crate) fn synchronize(comm: &Comm) {
    comm.collectively(movement::meet);
}
