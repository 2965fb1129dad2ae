//! Typed buffers, for code that splits data by element.

use std::mem::MaybeUninit;

use crate::layout::step;
use crate::{Datatype, Memory};

/// `count` copies of a datatype at an address.
#[derive(Clone, Copy, Debug)]
pub struct Buffer<'a> {
    address: *mut u8,
    count: usize,
    datatype: &'a Datatype,
}

impl<'a> Buffer<'a> {
    /// # Safety
    /// [`Memory::new`]'s contract must hold for every part of the buffer that is used, and its packed
    /// size must fit an `isize`.
    #[inline]
    pub unsafe fn new(address: *const u8, count: usize, datatype: &'a Datatype) -> Self {
        Self { address: address.cast_mut(), count, datatype }
    }

    #[inline]
    pub fn address(self) -> *mut u8 {
        self.address
    }

    #[inline]
    pub fn count(self) -> usize {
        self.count
    }

    #[inline]
    pub fn datatype(self) -> &'a Datatype {
        self.datatype
    }

    /// Bytes when packed.
    #[inline]
    pub fn size(self) -> usize {
        self.count * self.datatype.size()
    }

    #[inline]
    #[must_use]
    pub fn slice(self, start: usize, count: usize) -> Self {
        assert!(start + count <= self.count);
        Self { address: self.address.wrapping_offset(step(0, start, self.datatype.extent())), count, ..self }
    }

    #[inline(always)]
    pub fn memory(self) -> Memory {
        // SAFETY: `new`'s contract.
        unsafe { Memory::repeated(self.address, self.datatype.layout(), self.count, self.datatype.extent()) }
    }

    #[inline]
    pub fn is(self, other: Buffer<'_>) -> bool {
        self.address == other.address && std::ptr::eq(self.datatype, other.datatype)
    }

    /// Does nothing where both are the same buffer, so that in-place forms need no case of their own.
    #[inline]
    pub fn copy_from(self, source: Buffer<'_>) {
        if !self.is(source) {
            self.memory().copy_from(&source.memory());
        }
    }
}

/// A temporary buffer in a datatype's own layout, which is what a user's reduction expects.
pub struct Scratch<'a> {
    buffer: Buffer<'a>,
    _storage: Vec<MaybeUninit<u128>>,
}

impl<'a> Scratch<'a> {
    pub fn new(count: usize, datatype: &'a Datatype) -> Self {
        const UNIT: isize = size_of::<u128>() as isize;
        let last = step(0, count.saturating_sub(1), datatype.extent());
        let (first, end) = datatype.true_bounds();
        // A user's function may assign whole structs, padding included. Rounding keeps fields aligned.
        let end = if first == datatype.lower_bound() { end.max(first + datatype.extent()) } else { end };
        let (first, end) = ((first + last.min(0)).div_euclid(UNIT) * UNIT, end + last.max(0));
        let bytes = if count == 0 { 0 } else { end.abs_diff(first) };
        let mut storage: Vec<MaybeUninit<u128>> = Vec::with_capacity(bytes.div_ceil(UNIT as usize));
        let address = storage.as_mut_ptr().cast::<u8>().wrapping_offset(-first);
        Self { buffer: Buffer { address, count, datatype }, _storage: storage }
    }

    pub fn like(model: Buffer<'a>) -> Self {
        Self::new(model.count, model.datatype)
    }

    /// Transfers that use it must end before the scratch is dropped.
    #[inline]
    pub fn buffer(&self) -> Buffer<'_> {
        self.buffer
    }
}

/// A temporary buffer of packed bytes.
pub struct Packed(Vec<u8>);

impl Packed {
    pub fn new(len: usize) -> Self {
        Self(vec![0; len])
    }

    /// Transfers that use it must end before the buffer is dropped, or its bytes are read.
    pub fn memory(&mut self) -> Memory {
        // SAFETY: the vector never moves its bytes.
        unsafe { Memory::of(std::ptr::slice_from_raw_parts(self.0.as_mut_ptr(), self.0.len())) }
    }

    pub fn into_vec(self) -> Vec<u8> {
        self.0
    }
}

impl From<Vec<u8>> for Packed {
    fn from(bytes: Vec<u8>) -> Self {
        Self(bytes)
    }
}
