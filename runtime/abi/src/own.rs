//! The few calls that are about an ABI itself.

use std::rc::Rc;

use lockstep_mpi::base::Result;
use lockstep_mpi::info::{self, Info};

use crate::Abi;
use crate::handle::Word;

pub fn get_version<A: Abi>() -> Result<(i32, i32)> {
    Ok(A::VERSION.unwrap_or((-1, -1)))
}

pub fn get_info() -> Result<Rc<Info>> {
    let sizes = info::create()?;
    for key in ["mpi_aint_size", "mpi_count_size", "mpi_offset_size"] {
        info::set(Rc::clone(&sizes), key.as_bytes(), size_of::<i64>().to_string().as_bytes())?;
    }
    Ok(sizes)
}

/// Every handle fits an `int`, so converting one changes only its type.
pub fn recast<From: Word, To: Word>(handle: From) -> To {
    To::from_bits(handle.bits())
}

/// C's and Fortran's statuses have one layout.
pub fn copy<const N: usize, const P: usize, const H: usize>(
    status: crate::status::RawStatus<N, P, H>,
) -> Result<crate::status::RawStatus<N, P, H>> {
    Ok(status)
}
