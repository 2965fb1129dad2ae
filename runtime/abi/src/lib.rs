//! The C entry points of both ABIs. Knows how arguments are spelt, and nothing of what calls do.
//!
//! `../table` is the source; `../generated` is made from it. An entry point converts each argument
//! with [`convert::Decode`], to whatever type the `lockstep_mpi` function asks for, and converts the
//! results back with [`convert::Encode`]. Each ABI's shim then gives it its public names.

mod attribute;
mod callback;
mod constants;
mod convert;
mod entry;
mod fortran;
mod handle;
mod own;
mod status;

/// What tells one ABI from the other, beyond its [`constants`].
trait Abi: constants::Shared + Sized + 'static {
    /// Of the standard ABI, which only one of the two is.
    const VERSION: Option<(i32, i32)>;
}

struct Mpich;
struct Standard;

impl Abi for Mpich {
    const VERSION: Option<(i32, i32)> = None;
}

impl Abi for Standard {
    const VERSION: Option<(i32, i32)> = Some((1, 0));
}

mod mpich {
    use crate::fortran::*;

    type A = crate::Mpich;
    type Word = u32;
    type RawStatus = crate::status::RawStatus<5, 2, 0>;

    macro_rules! mpich_entry {
        ($($entry:tt)*) => { entry! { $($entry)* } };
    }
    crate::entry::entries!("lockstep_mpich_");
}

mod standard {
    type A = crate::Standard;
    type Word = usize;
    type RawStatus = crate::status::RawStatus<8, 0, 3>;

    macro_rules! mpich_entry {
        ($($entry:tt)*) => {};
    }
    crate::entry::entries!("lockstep_standard_");
}
