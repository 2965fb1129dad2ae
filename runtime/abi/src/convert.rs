//! Conversions between an ABI's spellings and the core's types: numbers, pointers, arrays and text.

use std::ffi::{CStr, c_int};

use lockstep_mpi::base::{self, *};
use lockstep_mpi::file::view::Displacement;
use lockstep_mpi::tool::{NoEnumeration, Token};
use lockstep_mpi::topology::graph::Weights;

use crate::Abi;

pub trait Decode<A, R>: Sized {
    /// # Safety
    /// A pointer in `raw` must be null, one of the ABI's sentinels, or valid as the standard requires.
    unsafe fn decode(raw: R, parameter: &'static Parameter) -> Result<Self>;
}

pub trait Encode<A, R> {
    /// # Safety
    /// `place` must be valid for writing.
    unsafe fn store(self, place: *mut R, parameter: &'static Parameter) -> Result<()>;
}

/// Implements [`Decode`] for a conversion that follows no pointer.
macro_rules! decode {
    ($([$($generics:tt)*] $raw:ty => $type:ty $(where [$($bounds:tt)*])?, |$value:pat_param, $parameter:pat_param| $body:expr;)*) => {$(
        impl<$($generics)*> $crate::convert::Decode<A, $raw> for $type $(where $($bounds)*)? {
            #[inline]
            unsafe fn decode($value: $raw, $parameter: &'static Parameter) -> Result<Self> {
                $body
            }
        }
    )*};
}

/// Implements [`Encode`] for a conversion that writes one whole value.
macro_rules! encode {
    ($([$($generics:tt)*] $type:ty => $raw:ty $(where [$($bounds:tt)*])?, |$value:pat_param, $parameter:pat_param| $body:expr;)*) => {$(
        impl<$($generics)*> $crate::convert::Encode<A, $raw> for $type $(where $($bounds)*)? {
            #[inline]
            unsafe fn store(self, place: *mut $raw, $parameter: &'static Parameter) -> Result<()> {
                let $value = self;
                let raw = $body;
                // SAFETY: the caller's promise. Fortran's arguments need not be aligned as C's.
                unsafe { place.write_unaligned(raw) };
                Ok(())
            }
        }
    )*};
}
pub(crate) use {decode, encode};

/// Sentinels such as `MPI_STATUS_IGNORE` are small numbers, which no real object's address is.
#[inline]
pub fn is_absent<R>(pointer: *const R) -> bool {
    pointer.addr() < 4096
}

#[inline]
pub fn need<R>(pointer: *const R, parameter: &Parameter) -> Result<()> {
    if is_absent(pointer) { Err(parameter.null()) } else { Ok(()) }
}

/// # Safety
/// As for [`Decode::decode`], of the pointer and of what it points to.
#[inline]
pub unsafe fn load<A, R, T: Decode<A, R>>(pointer: *const R, parameter: &'static Parameter) -> Result<T> {
    // SAFETY: the caller's promise.
    need(pointer, parameter).and_then(|()| unsafe { T::decode(pointer.read_unaligned(), parameter) })
}

/// One of C's signed integer types.
pub trait Integer: Copy + TryFrom<i64> + 'static {
    fn widen(self) -> i64;

    fn truncate(value: isize) -> Self;

    fn spelt(self) -> base::Number;
}

macro_rules! integers {
    ($($type:ident $variant:ident),*) => {$(
        impl Integer for $type {
            #[inline]
            fn widen(self) -> i64 {
                self as i64
            }

            fn truncate(value: isize) -> Self {
                value as Self
            }

            fn spelt(self) -> base::Number {
                base::Number::$variant(self)
            }
        }
    )*};
}
integers!(i32 Int, isize Address, i64 Large);

#[inline]
fn narrow<R: Integer>(value: i64, parameter: &Parameter) -> Result<R> {
    R::try_from(value).map_err(|_| {
        lockstep_mpi::error!(
            ValueTooLarge,
            "{} would be {value}, which does not fit; use the _c form of this call",
            parameter.name
        )
    })
}

#[cold]
#[inline(never)]
fn negative(value: i64, parameter: &Parameter) -> Error {
    parameter.error(format_args!("is {value}, but must not be negative"))
}

/// A type whose values each ABI spells as different `int`s.
pub trait Number<A>: Sized {
    fn from_number(number: c_int) -> Option<Self>;

    fn to_number(self) -> c_int;
}

/// Implements [`Decode`] and [`Encode`] for a [`Number`].
macro_rules! numbered {
    ($($type:ty),*) => {$(
        decode! {
            [A] c_int => $type where [$type: Number<A>], |raw, parameter| {
                Number::from_number(raw).ok_or_else(|| parameter.error(format_args!("is {raw}, which is not one of its constants")))
            };
        }
        encode! { [A] $type => c_int where [$type: Number<A>], |value, _| value.to_number(); }
    )*};
}
pub(crate) use numbered;

impl<A: Abi> Number<A> for Code
where
    Class: Number<A>,
{
    fn from_number(number: c_int) -> Option<Self> {
        let added = || {
            u32::try_from(number as isize - A::MPI_ERR_LASTCODE).map_or(Self::Foreign(number), Self::Added)
        };
        Some(Class::from_number(number).map_or_else(added, Self::Class))
    }

    fn to_number(self) -> c_int {
        match self {
            Self::Class(class) => class.to_number(),
            Self::Added(index) => (A::MPI_ERR_LASTCODE + index as isize) as c_int,
            Self::Foreign(number) => number,
        }
    }
}

decode! {
    [A] c_int => i32, |raw, _| Ok(raw);
    [A] u8 => u8, |raw, _| Ok(raw);
    [A] c_int => bool, |raw, _| Ok(raw != 0);
    [A] [c_int; 3] => [i32; 3], |raw, _| Ok(raw);
    [A, R: Integer] R => i64, |raw, _| Ok(raw.widen());
    [A, R: Integer] R => isize, |raw, _| Ok(raw.widen() as isize);
    [A, R: Integer] R => usize, |raw, parameter| usize::try_from(raw.widen()).map_err(|_| negative(raw.widen(), parameter));
    [A] Opaque => Opaque, |raw, _| Ok(raw);
    [A] usize => Token, |raw, _| Ok(Token(raw));
    [A: Abi] Opaque => Address, |raw, _| Ok(match raw.addr() as isize {
        sentinel if sentinel == A::MPI_IN_PLACE => Address::InPlace,
        sentinel if sentinel == A::MPI_BUFFER_AUTOMATIC => Address::Automatic,
        _ => Address::At(raw.cast()),
    });
    [A: Abi] i64 => Displacement, |raw, _| {
        Ok(if raw as isize == A::MPI_DISPLACEMENT_CURRENT { Displacement::Current } else { Displacement::At(raw) })
    };
}

encode! {
    [A] i32 => c_int, |value, _| value;
    [A] u8 => u8, |value, _| value;
    [A] bool => c_int, |value, _| value.into();
    [A, R: Integer] i64 => R, |value, parameter| narrow(value, parameter)?;
    [A, R: Integer] isize => R, |value, parameter| narrow(value as i64, parameter)?;
    [A, R: Integer] usize => R, |value, parameter| narrow(value as i64, parameter)?;
    // `MPI_UNDEFINED` also stands for a count that does not fit.
    [A, R: Integer] Option<usize> => R, |value, parameter| {
        value.and_then(|value| R::try_from(value as i64).ok()).map_or_else(|| narrow(UNDEFINED.into(), parameter), Ok)?
    };
    [A] Opaque => Opaque, |value, _| value;
    [A] Token => usize, |Token(value), _| value;
    [A] NoEnumeration => usize, |_, _| 0;
    [A: Abi] Address => Opaque, |value, _| match value {
        Address::At(pointer) => pointer.cast(),
        Address::InPlace => A::MPI_IN_PLACE as Opaque,
        Address::Automatic => A::MPI_BUFFER_AUTOMATIC as Opaque,
    };
}

impl<A, R, T: Encode<A, R>> Encode<A, R> for Maybe<T> {
    #[inline]
    unsafe fn store(self, place: *mut R, parameter: &'static Parameter) -> Result<()> {
        // SAFETY: the caller's promise.
        self.0.map_or(Ok(()), |value| unsafe { value.store(place, parameter) })
    }
}

/// Implements [`Decode`] for a conversion that hands its caller's promise on.
macro_rules! decode_through {
    ($([$($generics:tt)*] $raw:ty => $type:ty, |$value:pat_param, $parameter:pat_param| $body:expr;)*) => {
        // SAFETY: the promise made to `decode`, which covers each element that the standard lets the call use.
        $(decode! { [$($generics)*] $raw => $type, |$value, $parameter| unsafe { $body }; })*
    };
}

decode_through! {
    [A, R, T: Decode<A, R>] R => Result<T>, |raw, parameter| Ok(T::decode(raw, parameter));
    [A, R: Integer, T: Decode<A, R>] R => Given<T>, |raw, parameter| Ok(Given(T::decode(raw, parameter)?, raw.spelt()));
    [A] *const u8 => &[u8], |raw, parameter| {
        if raw.is_null() { Err(parameter.error(format_args!("is a null pointer"))) } else { Ok(CStr::from_ptr(raw.cast()).to_bytes()) }
    };
    [A] *const u8 => Option<&[u8]>, |raw, parameter| Ok(<&[u8] as Decode<A, _>>::decode(raw, parameter).ok());
    [A, R, T: Decode<A, R>] *const R => Input<T>, |raw, parameter| {
        let start = if is_absent(raw) { std::ptr::null() } else { raw.cast() };
        Ok(Input::new(start, parameter, |start, index, parameter| T::decode(start.cast::<R>().add(index).read_unaligned(), parameter)))
    };
    [A, R, T: Decode<A, R>] *mut R => Input<T>, |raw, parameter| Decode::<A, _>::decode(raw.cast_const(), parameter);
    [A, R, T: Encode<A, R>] *mut R => Output<T>, |raw, parameter| {
        let start = if is_absent(raw) { std::ptr::null_mut() } else { raw.cast() };
        Ok(Output::new(start, parameter, |start, index, value: T, parameter| value.store(start.cast::<R>().add(index), parameter)))
    };
    [A, R, T: Decode<A, R> + Encode<A, R>] *mut R => InOut<T>, |raw, parameter| {
        Ok(InOut(Decode::<A, _>::decode(raw, parameter)?, Decode::<A, _>::decode(raw, parameter)?))
    };
    [A: Abi] *const c_int => Weights<Input<usize>>, |raw, parameter| {
        Ok(Weights(Some(Decode::<A, _>::decode(raw, parameter)?).filter(|_| raw.addr() as isize != A::MPI_UNWEIGHTED)))
    };
    [A: Abi] *mut c_int => Weights<Output<usize>>, |raw, parameter| {
        Ok(Weights(Some(Decode::<A, _>::decode(raw, parameter)?).filter(|_| raw.addr() as isize != A::MPI_UNWEIGHTED)))
    };
}
