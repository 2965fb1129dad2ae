//! The application's Fortran procedures, and `libmpifort`'s own, as closures that the core can call.
//!
//! Each is sound to call because the standard has the application pass a procedure of that type. Fortran
//! takes every argument by address, and returns its error in the last.

use std::any::TypeId;
use std::ffi::c_int;

use lockstep_mpi::attribute::{Cached, CopyFunction, DeleteFunction, Key};
use lockstep_mpi::base::*;
use lockstep_mpi::request::generalized::{CancelFunction, FreeFunction, QueryFunction};
use lockstep_mpi::request::staged::StageFunction;
use lockstep_mpi::status::Status;

use crate::attribute::cached;
use crate::callback::{code, given, query};
use crate::convert::{Decode, Encode, Integer, Number, decode};
use crate::handle::{Handles, Raw, Word};

type Int = *mut c_int;

/// `V` is the type of the values, and of the key's state.
pub type FortranCopier<H, V> = Option<unsafe extern "C" fn(*mut H, Int, *mut V, *mut V, *mut V, Int, Int)>;
pub type FortranDeleter<H, V> = Option<unsafe extern "C" fn(*mut H, Int, *mut V, *mut V, Int)>;
/// The state of a request is the address of the application's variable.
pub type FortranQuery<S> = Option<unsafe extern "C" fn(Opaque, *mut S, Int)>;
pub type FortranFree = Option<unsafe extern "C" fn(Opaque, Int)>;
pub type FortranCancel = Option<unsafe extern "C" fn(Opaque, Int, Int)>;
pub type Stager = Option<unsafe extern "C" fn(Opaque, c_int)>;

fn ierror(call: impl FnOnce(Int)) -> c_int {
    let mut number = 0;
    call(&mut number);
    number
}

decode! {
    [A, W: Word, T: Handles<A>, V: Integer] FortranCopier<Raw<W, T>, V> => CopyFunction where [Code: Number<A>, Key: Number<A>], |function, parameter| {
        let function = given(function, parameter)?;
        Ok(CopyFunction(Box::new(move |index, key, state, value| {
            let (mut object, mut flag) = (Raw::new(Handle::at(index)), 0);
            let [mut state, mut value, mut copy] = [state as isize, value.integer(), 0].map(V::truncate);
            // SAFETY: see the module's note.
            let number = ierror(|error| unsafe { function(&mut object, &mut key.to_number(), &mut state, &mut value, &mut copy, &mut flag, error) });
            (code(number), (flag != 0).then(|| cached(copy)))
        })))
    };

    [A, W: Word, T: Handles<A>, V: Integer] FortranDeleter<Raw<W, T>, V> => DeleteFunction where [Code: Number<A>, Key: Number<A>], |function, parameter| {
        let function = given(function, parameter)?;
        let call = move |index: u32, key: Key, state: Opaque, value: &Cached| {
            let [mut state, mut value] = [state as isize, value.integer()].map(V::truncate);
            // SAFETY: see the module's note.
            code(ierror(|error| unsafe { function(&mut Raw::new(Handle::at(index)), &mut key.to_number(), &mut value, &mut state, error) }))
        };
        Ok(DeleteFunction { kind: TypeId::of::<T>(), call: Box::new(call) })
    };

    [A, S: Default + 'static] FortranQuery<S> => QueryFunction where [Code: Number<A>, Status: Encode<A, S> + Decode<A, S>], |function, parameter| {
        let function = given(function, parameter)?;
        // SAFETY: see the module's note.
        Ok(query(parameter, move |state, status| ierror(|error| unsafe { function(state, status, error) })))
    };

    [A] FortranFree => FreeFunction where [Code: Number<A>], |function, parameter| {
        let function = given(function, parameter)?;
        // SAFETY: see the module's note.
        Ok(FreeFunction(Box::new(move |state| code(ierror(|error| unsafe { function(state, error) })))))
    };

    [A] FortranCancel => CancelFunction where [Code: Number<A>], |function, parameter| {
        let function = given(function, parameter)?;
        // SAFETY: see the module's note.
        Ok(CancelFunction(Box::new(move |state, complete| code(ierror(|error| unsafe { function(state, &mut complete.into(), error) })))))
    };

    [A] Stager => StageFunction, |function, parameter| {
        let function = given(function, parameter)?;
        // SAFETY: see the module's note.
        Ok(StageFunction(Box::new(move |state, step| unsafe { function(state, step as c_int) })))
    };
}
