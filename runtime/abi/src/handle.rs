//! How each ABI spells handles.

use std::marker::PhantomData;
use std::rc::Rc;

use lockstep_mpi::base::*;

use crate::convert::{decode, encode};

/// One kind's handles in one ABI.
pub trait Handles<A>: Kind {
    /// A handle that is not predefined is this plus its index.
    const BASE: usize;
    /// The predefined handles, by index.
    const WORDS: &[usize];

    /// A perfect hash: the index of each predefined handle, at its remainder by the length.
    const INDEXES: (usize, [u8; 1024]) = perfect_hash(Self::WORDS);
}

/// Finds the least modulus that tells all the words apart. A 0 past the first marks one that the ABI lacks.
const fn perfect_hash(words: &[usize]) -> (usize, [u8; 1024]) {
    let (mut modulus, mut indexes, mut index) = (words.len(), [u8::MAX; 1024], 0);
    while index < words.len() {
        let slot = &mut indexes[words[index] % modulus];
        if index > 0 && words[index] == 0 {
            index += 1;
        } else if *slot == u8::MAX {
            (*slot, index) = (index as u8, index + 1);
        } else {
            (modulus, indexes, index) = (modulus + 1, [u8::MAX; 1024], 0);
        }
    }
    (modulus, indexes)
}

/// An integer or a pointer, as wide as the ABI's handles.
pub trait Word: Copy + 'static {
    fn from_bits(bits: usize) -> Self;

    fn bits(self) -> usize;
}

macro_rules! words {
    ($($type:ty),*) => {$(
        impl Word for $type {
            #[inline]
            fn from_bits(bits: usize) -> Self {
                bits as Self
            }

            #[inline]
            fn bits(self) -> usize {
                // MPICH's handles use the sign bit, and must not grow when they become pointers.
                if size_of::<Self>() == 4 { self as u32 as usize } else { self as usize }
            }
        }
    )*};
}
words!(i32, u32, i64, usize);

/// A handle of kind `T`, as C has it.
#[repr(transparent)]
pub struct Raw<W, T>(W, PhantomData<fn() -> T>);

impl<W: Copy, T> Clone for Raw<W, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<W: Copy, T> Copy for Raw<W, T> {}

impl<W: Word, T: 'static> Word for Raw<W, T> {
    fn from_bits(bits: usize) -> Self {
        Self(W::from_bits(bits), PhantomData)
    }

    fn bits(self) -> usize {
        self.0.bits()
    }
}

impl<W: Word, T: Kind> Raw<W, T> {
    #[inline]
    pub fn new<A>(handle: Handle<T>) -> Self
    where
        T: Handles<A>,
    {
        let index = handle.index() as usize;
        Self::from_bits(T::WORDS.get(index).copied().unwrap_or(T::BASE + index))
    }

    #[inline]
    fn handle<A>(self) -> Handle<T>
    where
        T: Handles<A>,
    {
        let index = self.bits().wrapping_sub(T::BASE);
        if (T::WORDS.len()..Handle::<T>::LIMIT as usize).contains(&index) {
            return Handle::at(index as u32);
        }
        let (modulus, indexes) = &T::INDEXES;
        let index = indexes[self.bits() % modulus];
        if T::WORDS.get(usize::from(index)) == Some(&self.bits()) {
            Handle::at(index.into())
        } else {
            Handle::INVALID
        }
    }

    #[cold]
    #[inline(never)]
    pub fn owner<A>(self) -> Option<Rc<dyn Owner>>
    where
        T: Handles<A> + Owns,
    {
        self.handle().owner()
    }
}

decode! {
    [A, W: Word, T: Handles<A>] Raw<W, T> => Handle<T>, |raw, _| Ok(raw.handle());
    [A, W: Word, T: Handles<A> + Object] Raw<W, T> => Rc<T>, |raw, parameter| raw.handle().get(parameter);
    [A, W: Word, T: Handles<A> + Object] Raw<W, T> => Freeing<T>, |raw, parameter| Freeing::new(raw.handle(), parameter);
    [A, W: Word, T: Handles<A> + Object] Raw<W, T> => Option<Rc<T>>, |raw, parameter| {
        Some(raw.handle()).filter(|&handle| handle != Handle::NULL).map(|handle| handle.get(parameter)).transpose()
    };
}

encode! {
    [A, W: Word, T: Handles<A>] Handle<T> => Raw<W, T>, |handle, _| Raw::new(handle);
    [A, W: Word, T: Handles<A> + Object] Rc<T> => Raw<W, T>, |object, _| Raw::new(Handle::publish(object)?);
    [A, W: Word, T: Handles<A> + Object] Option<Rc<T>> => Raw<W, T>, |object, _| Raw::new(object.map_or(Ok(Handle::NULL), Handle::publish)?);
    [A, W: Word, T: Handles<A> + Object] Freeing<T> => Raw<W, T>, |Freeing(kept), _| Raw::new(kept.map_or(Handle::NULL, |it| Handle::of(&*it)));
}
