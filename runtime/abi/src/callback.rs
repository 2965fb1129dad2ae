//! The application's C functions, as closures that the core can call.
//!
//! Each is sound to call because the standard has the application pass a function of that type.

use std::any::TypeId;
use std::ffi::c_int;
use std::marker::PhantomData;
use std::ptr::null_mut;

use lockstep_mpi::attribute::{Cached, CopyFunction, DeleteFunction, Key};
use lockstep_mpi::base::*;
use lockstep_mpi::datatype::Type;
use lockstep_mpi::errhandler::HandlerFunction;
use lockstep_mpi::op::UserFunction;
use lockstep_mpi::request::generalized::{CancelFunction, FreeFunction, QueryFunction};
use lockstep_mpi::status::Status;

use crate::convert::{Decode, Encode, Number, decode};
use crate::handle::{Handles, Raw, Word};

/// The datatype's handle is passed by address, so the widest kind of word serves both ABIs.
pub type Reducer<N> = Option<unsafe extern "C" fn(*mut u8, *mut u8, *mut N, *mut Raw<usize, Type>)>;
pub type Handler<H> = Option<unsafe extern "C" fn(*mut H, *mut c_int, ...)>;
pub type Deleter<H> = Option<unsafe extern "C" fn(H, c_int, Opaque, Opaque) -> c_int>;
pub type Query<S> = Option<unsafe extern "C" fn(Opaque, *mut S) -> c_int>;
pub type Free = Option<unsafe extern "C" fn(Opaque) -> c_int>;
pub type Cancel = Option<unsafe extern "C" fn(Opaque, c_int) -> c_int>;

/// A function, or 0 to copy nothing, or 1 to copy the value.
#[repr(transparent)]
pub struct Copier<H>(Opaque, PhantomData<H>);
type CopierFunction<H> = unsafe extern "C" fn(H, c_int, Opaque, Opaque, *mut Opaque, *mut c_int) -> c_int;

pub fn code<A>(number: c_int) -> Code
where
    Code: Number<A>,
{
    Code::from_number(number).unwrap_or(Code::Foreign(number))
}

pub fn given<F>(function: Option<F>, parameter: &Parameter) -> Result<F> {
    function.ok_or_else(|| parameter.null())
}

/// `call` gets the status as the ABI lays it out.
pub fn query<A, S: Default>(
    parameter: &'static Parameter,
    call: impl Fn(Opaque, *mut S) -> c_int + 'static,
) -> QueryFunction
where
    Code: Number<A>,
    Status: Encode<A, S> + Decode<A, S>,
{
    QueryFunction(Box::new(move |state, status| {
        let mut raw = S::default();
        // SAFETY: `raw` is a whole status.
        unsafe {
            let number = status.store(&mut raw, parameter).map_or(0, |()| call(state, &mut raw));
            (code(number), Status::decode(raw, parameter).unwrap_or(status))
        }
    }))
}

decode! {
    [A, N: Word] Reducer<N> => UserFunction where [Type: Handles<A>], |function, parameter| {
        let function = given(function, parameter)?;
        Ok(Box::new(move |input, inout, count, datatype| {
            // SAFETY: see the module's note.
            unsafe { function(input, inout, &mut N::from_bits(count), &mut Raw::new(datatype)) }
        }))
    };

    [A, W: Word, T: Handles<A>] Handler<Raw<W, T>> => HandlerFunction where [Code: Number<A>], |function, parameter| {
        let function = given(function, parameter)?;
        let call = move |index: u32, given: Code| {
            let mut number = given.to_number();
            // SAFETY: see the module's note.
            unsafe { function(&mut Raw::new(Handle::at(index)), &mut number) };
            code(number)
        };
        Ok(HandlerFunction { kind: TypeId::of::<T>(), call: Box::new(call) })
    };

    [A, W: Word, T: Handles<A>] Copier<Raw<W, T>> => CopyFunction where [Code: Number<A>, Key: Number<A>], |Copier(pointer, _), _| {
        Ok(CopyFunction(Box::new(move |index, key, state, value| match pointer.addr() {
            0 => (Code::SUCCESS, None),
            1 => (Code::SUCCESS, Some(value.clone())),
            _ => {
                let (mut copy, mut flag) = (null_mut(), 0);
                // SAFETY: see the module's note.
                let number = unsafe {
                    let function = std::mem::transmute::<Opaque, CopierFunction<Raw<W, T>>>(pointer);
                    function(Raw::new(Handle::at(index)), key.to_number(), state, value.pointer(), &mut copy, &mut flag)
                };
                // A pointer to Fortran's integer must not outlive that.
                let copy = if copy == value.pointer() { value.clone() } else { Cached::Pointer(copy) };
                (code(number), (flag != 0).then_some(copy))
            }
        })))
    };

    [A, W: Word, T: Handles<A>] Deleter<Raw<W, T>> => DeleteFunction where [Code: Number<A>, Key: Number<A>], |function, _| {
        let call = move |index: u32, key: Key, state: Opaque, value: &Cached| {
            // SAFETY: see the module's note.
            code(function.map_or(0, |function| unsafe { function(Raw::new(Handle::at(index)), key.to_number(), value.pointer(), state) }))
        };
        Ok(DeleteFunction { kind: TypeId::of::<T>(), call: Box::new(call) })
    };

    [A, S: Default + 'static] Query<S> => QueryFunction where [Code: Number<A>, Status: Encode<A, S> + Decode<A, S>], |function, parameter| {
        // SAFETY: see the module's note.
        Ok(query(parameter, move |state, status| function.map_or(0, |function| unsafe { function(state, status) })))
    };

    [A] Free => FreeFunction where [Code: Number<A>], |function, _| {
        // SAFETY: see the module's note.
        Ok(FreeFunction(Box::new(move |state| code(function.map_or(0, |function| unsafe { function(state) })))))
    };

    [A] Cancel => CancelFunction where [Code: Number<A>], |function, _| {
        // SAFETY: see the module's note.
        Ok(CancelFunction(Box::new(move |state, complete| code(function.map_or(0, |function| unsafe { function(state, complete.into()) })))))
    };
}
