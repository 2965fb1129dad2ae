//! How each ABI lays out a status.

use std::ffi::c_int;

use lockstep_mpi::base::*;
use lockstep_mpi::status::{Status, StatusError, Statuses};

use crate::convert::{Decode, Encode, Number, decode, encode};

/// `N` integers. The source, tag and error start at `PUBLIC`; the length and the cancelled flag at `HIDDEN`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct RawStatus<const N: usize, const PUBLIC: usize, const HIDDEN: usize>([c_int; N]);

impl<const N: usize, const P: usize, const H: usize> Default for RawStatus<N, P, H> {
    fn default() -> Self {
        Self([0; N])
    }
}

decode! {
    [A, const N: usize, const P: usize, const H: usize] RawStatus<N, P, H> => RawStatus<N, P, H>, |raw, _| Ok(raw);
    [A, const N: usize, const P: usize, const H: usize] RawStatus<N, P, H> => StatusError where [Code: Number<A>], |RawStatus(fields), _| {
        Ok(StatusError(Code::from_number(fields[P + 2]).unwrap_or(Code::SUCCESS)))
    };
    [A, const N: usize, const P: usize, const H: usize] RawStatus<N, P, H> => Status where [Rank: Number<A>, Tag: Number<A>], |RawStatus(fields), _| {
        let [low, high] = [fields[H], fields[H + 1]].map(|half| half as u32 as usize);
        Ok(Status {
            source: Rank::from_number(fields[P]).unwrap_or(Rank::Any),
            tag: Tag::from_number(fields[P + 1]).unwrap_or(Tag::Any),
            bytes: high >> 1 << 32 | low,
            cancelled: high & 1 == 1,
        })
    };
}

encode! {
    [A, const N: usize, const P: usize, const H: usize] RawStatus<N, P, H> => RawStatus<N, P, H>, |raw, _| raw;
}

impl<A, const N: usize, const P: usize, const H: usize> Encode<A, RawStatus<N, P, H>> for Status
where
    Rank: Number<A>,
    Tag: Number<A>,
{
    #[inline]
    unsafe fn store(self, place: *mut RawStatus<N, P, H>, _: &'static Parameter) -> Result<()> {
        // SAFETY: the caller's promise.
        let fields = unsafe { &mut (*place).0 };
        (fields[P], fields[P + 1]) = (self.source.to_number(), self.tag.to_number());
        (fields[H], fields[H + 1]) =
            (self.bytes as c_int, (self.bytes >> 32 << 1 | usize::from(self.cancelled)) as c_int);
        Ok(())
    }
}

impl<A, const N: usize, const P: usize, const H: usize> Encode<A, RawStatus<N, P, H>> for StatusError
where
    Code: Number<A>,
{
    unsafe fn store(self, place: *mut RawStatus<N, P, H>, _: &'static Parameter) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { (*place).0[P + 2] = self.0.to_number() };
        Ok(())
    }
}

impl<A, R> Decode<A, *mut R> for Statuses
where
    Status: Encode<A, R>,
    StatusError: Encode<A, R>,
{
    #[inline]
    unsafe fn decode(raw: *mut R, parameter: &'static Parameter) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe {
            Ok(Self {
                fields: Decode::<A, _>::decode(raw, parameter)?,
                errors: Decode::<A, _>::decode(raw, parameter)?,
            })
        }
    }
}
