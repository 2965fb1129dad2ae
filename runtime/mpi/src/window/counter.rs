//! A number that the ranks of a communicator share.

use std::rc::Rc;

use super::epoch::{self, Assertions};
use super::{Flavor, Win, access};
use crate::base::*;
use crate::comm::Comm;
use crate::datatype::Type;
use crate::op::{self, Op};

/// A window of one word, at rank 0.
pub(crate) struct Counter(Rc<Win>);

impl Counter {
    /// Collective. It starts at 0.
    pub fn new(comm: &Comm) -> Result<Self> {
        let size = if comm.rank == 0 { size_of::<usize>() } else { 0 };
        let counter = Self(Win::new(Flavor::Allocate, None, (size, 1), None, comm)?);
        epoch::lock_all(Assertions::NOCHECK, Rc::clone(&counter.0))?;
        if comm.rank == 0 {
            counter.set(0)?;
        }
        crate::collective::synchronize(comm);
        Ok(counter)
    }

    fn update(&self, mut value: usize, op: Handle<Op>) -> Result<usize> {
        let mut old = 0;
        let words = [&raw mut value, &raw mut old].map(|word| Address::At(word.cast()));
        let datatype = const { Handle::<Type>::named("MPI_UINT64_T") }.builtin()?;
        access::fetch_and_op(words.into(), datatype, (Rank::At(0), 0), op.builtin()?, Rc::clone(&self.0))?;
        self.0.flush(Some(0));
        Ok(old)
    }

    /// Returns the value before.
    pub fn add(&self, amount: usize) -> Result<usize> {
        self.update(amount, const { Handle::named("MPI_SUM") })
    }

    pub fn set(&self, value: usize) -> Result<()> {
        self.update(value, op::REPLACE).map(drop)
    }

    /// Collective.
    pub fn close(&self) {
        self.0.close();
    }
}
