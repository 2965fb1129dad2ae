//! Floating-point formats that Rust has no type for, computed in software.

use std::cmp::Ordering;
use std::marker::PhantomData;
use std::ops::{Add, Mul, Sub};

use rustc_apfloat::{Float, FloatConvert, ieee};

/// A number of format `F`, stored in `N` bytes.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Soft<F, const N: usize>([u8; N], PhantomData<F>);

pub(crate) type Half = Soft<ieee::Half, 2>;
pub(crate) type Quad = Soft<ieee::Quad, 16>;
#[cfg(target_arch = "x86_64")]
pub(crate) type LongDouble = Soft<ieee::X87DoubleExtended, 16>;
#[cfg(not(target_arch = "x86_64"))]
pub(crate) type LongDouble = Quad;

impl<F: Float, const N: usize> Soft<F, N> {
    pub(crate) fn from_bytes(bytes: [u8; N]) -> Self {
        Self(bytes, PhantomData)
    }

    pub(crate) fn to_bytes(self) -> [u8; N] {
        self.0
    }

    pub(crate) fn convert<G: Float, const M: usize>(self) -> Soft<G, M>
    where
        F: FloatConvert<G>,
    {
        Soft::store(self.load().convert(&mut false).value)
    }

    #[inline(never)]
    fn load(self) -> F {
        // Bytes past the format's own are padding, and may hold anything.
        let mut bits = [0; 16];
        bits[..F::BITS / 8].copy_from_slice(&self.0[..F::BITS / 8]);
        F::from_bits(u128::from_le_bytes(bits))
    }

    #[inline(never)]
    fn store(value: F) -> Self {
        let bits = value.to_bits().to_le_bytes();
        Self::from_bytes(std::array::from_fn(|index| bits[index]))
    }
}

macro_rules! arithmetic {
    ($($name:ident $method:ident),*) => {$(
        impl<F: Float, const N: usize> $name for Soft<F, N> {
            type Output = Self;

            #[inline(never)]
            fn $method(self, other: Self) -> Self {
                Self::store(self.load().$method(other.load()).value)
            }
        }
    )*};
}
arithmetic!(Add add, Sub sub, Mul mul);

impl<F: Float, const N: usize> PartialEq for Soft<F, N> {
    fn eq(&self, other: &Self) -> bool {
        self.partial_cmp(other) == Some(Ordering::Equal)
    }
}

impl<F: Float, const N: usize> PartialOrd for Soft<F, N> {
    #[inline(never)]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.load().partial_cmp(&other.load())
    }
}
