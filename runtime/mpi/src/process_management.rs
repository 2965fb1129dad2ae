//! Spawning processes and connecting jobs, which Lockstep does not support.
//!
//! The calls exist, and say so, because programs such as mpi4py import every symbol as they load.

use std::rc::Rc;

use crate::base::Result;
use crate::comm::Comm;
use crate::error;

pub fn unsupported() -> Result<()> {
    Err(error!(
        UnsupportedOperation,
        "Lockstep cannot spawn processes or connect jobs; start all ranks with one mpiexec, as in `mpiexec -n 1 a : -n 4 b`"
    ))
}

/// No process has one.
pub fn comm_get_parent() -> Result<Option<Rc<Comm>>> {
    Ok(None)
}
