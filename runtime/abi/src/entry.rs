//! What the generated entry points are made of.

use std::ffi::c_int;
use std::rc::Rc;

use lockstep_mpi::base::{Code, Error, Owner, Result};

use crate::Abi;
use crate::convert::Number;

/// Defines all the entry points, for the ABI that the calling module calls `A`.
macro_rules! entries {
    ($prefix:literal) => {
        use std::ffi::c_int;

        use lockstep_mpi::base::{Class, Opaque, Parameter, enter};
        use lockstep_mpi::*;

        use $crate::callback::*;
        use $crate::constants::objects::*;
        use $crate::convert::{Decode, Encode, load, need};
        use $crate::entry::{call, get, load, need, nullify, put, unlocked};
        use $crate::handle::Raw;
        use $crate::own;

        macro_rules! entry {
                                            ($name:ident $parameters:tt -> $returns:ty $body:block) => {
                                                #[unsafe(export_name = concat!($prefix, stringify!($name)))]
                                                #[allow(non_snake_case, clippy::let_unit_value)]
                                                unsafe extern "C" fn $name $parameters -> $returns $body
                                            };
                                        }
        include!("../generated/entries.rs");
    };
}

/// Runs a call's steps, and turns an error into a code by way of the right handler.
macro_rules! call {
    ($name:ident, $enter:ident, $errors:tt, { $($steps:tt)* }) => {
        $enter(
            #[inline(always)]
            || {
                #[allow(unused_unsafe)]
                let steps = || {
                    // SAFETY: the standard obliges the caller to pass valid pointers and callbacks.
                    unsafe { $($steps)* }
                    Ok(())
                };
                $crate::entry::run(steps, |error| call!(@ $name, error, $errors))
            },
        )
    };
    (@ $name:ident, $error:ident, quiet) => { $crate::entry::quiet::<A>($error) };
    (@ $name:ident, $error:ident, default) => { $crate::entry::raise::<A>(stringify!($name), $error, None) };
    (@ $name:ident, $error:ident, (of $handle:ident)) => {
        $crate::entry::raise::<A>(stringify!($name), $error, $handle.owner::<A>())
    };
    (@ $name:ident, $error:ident, (behind $pointer:ident)) => {
        // SAFETY: the caller's pointer is null or valid.
        $crate::entry::raise::<A>(stringify!($name), $error, unsafe { $pointer.as_ref() }.and_then(|it| it.owner::<A>()))
    };
}

macro_rules! parameter {
    ($name:ident, $class:ident) => {
        &Parameter { name: stringify!($name), class: Class::$class }
    };
}

macro_rules! get {
    ($name:ident, $class:ident) => {
        Decode::<A, _>::decode($name, $crate::entry::parameter!($name, $class))?
    };
}

macro_rules! load {
    ($name:ident, $class:ident) => {
        load::<A, _, _>($name, $crate::entry::parameter!($name, $class))?
    };
}

macro_rules! need {
    ($name:ident, $class:ident) => {
        need($name, $crate::entry::parameter!($name, $class))?
    };
}

macro_rules! put {
    ($name:ident, $class:ident, $value:ident) => {
        Encode::<A, _>::store($value, $name, $crate::entry::parameter!($name, $class))?
    };
}

macro_rules! nullify {
    ($name:ident) => {
        $name.write_unaligned(Raw::new::<A>(base::Handle::NULL))
    };
}

pub(crate) use {call, entries, get, load, need, nullify, parameter, put};

#[inline(always)]
pub fn unlocked(call: impl FnOnce() -> c_int) -> c_int {
    call()
}

#[inline(always)]
pub fn run(steps: impl FnOnce() -> Result<()>, fail: impl FnOnce(Error) -> c_int) -> c_int {
    steps().map_or_else(fail, |()| 0)
}

#[cold]
#[inline(never)]
pub fn raise<A: Abi>(call: &str, error: Error, owner: Option<Rc<dyn Owner>>) -> c_int
where
    Code: Number<A>,
{
    lockstep_mpi::errhandler::raise(call, error, owner).to_number()
}

#[cold]
#[inline(never)]
pub fn quiet<A: Abi>(error: Error) -> c_int
where
    Code: Number<A>,
{
    error.code().to_number()
}
