//! The forms in which arguments cross from an ABI.

use super::{Class, Error, Result};

/// `MPI_UNDEFINED`, which is the same in every ABI.
pub const UNDEFINED: i32 = -32766;

/// A parameter of a function, for error messages.
pub struct Parameter {
    pub name: &'static str,
    /// The class of a bad value.
    pub class: Class,
}

impl Parameter {
    #[cold]
    pub fn error(&self, problem: std::fmt::Arguments<'_>) -> Error {
        Error::new(self.class, format_args!("{} {problem}", self.name))
    }

    #[cold]
    pub fn null(&self) -> Error {
        crate::error!(Arg, "{} is a null pointer", self.name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rank {
    At(i32),
    Any,
    Null,
    Root,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tag {
    Is(i32),
    Any,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Address {
    At(*mut u8),
    InPlace,
    Automatic,
}

/// A pointer that is only kept and handed back.
pub type Opaque = *mut std::ffi::c_void;

/// An output that is left untouched when it is `None`.
pub struct Maybe<T>(pub Option<T>);

/// A flag, and an output that is set only if the flag is.
pub(crate) fn flagged<T>(value: Option<T>) -> (Maybe<T>, bool) {
    let flag = value.is_some();
    (Maybe(value), flag)
}

/// An integer exactly as the caller wrote it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Number {
    Int(i32),
    Address(isize),
    Large(i64),
}

/// An argument together with its spelling, which `MPI_Type_get_contents` must give back.
#[derive(Clone, Copy)]
pub struct Given<T>(pub T, pub Number);

/// The caller's array. C does not say how long it is: the standard does, for each parameter.
pub struct Input<T> {
    start: *const u8,
    parameter: &'static Parameter,
    load: unsafe fn(*const u8, usize, &'static Parameter) -> Result<T>,
}

impl<T> Input<T> {
    /// # Safety
    /// Unless `start` is null, `load` must be sound for each index that the standard lets the call read.
    #[inline]
    pub unsafe fn new(
        start: *const u8,
        parameter: &'static Parameter,
        load: unsafe fn(*const u8, usize, &'static Parameter) -> Result<T>,
    ) -> Self {
        Self { start, parameter, load }
    }

    #[inline(always)]
    pub(crate) fn get(&self, index: usize) -> Result<T> {
        if self.start.is_null() {
            return Err(self.parameter.null());
        }
        // SAFETY: `new`'s contract.
        unsafe { (self.load)(self.start, index, self.parameter) }
    }

    pub(crate) fn take(&self, count: usize) -> Result<Vec<T>> {
        (0..count).map(|index| self.get(index)).collect()
    }
}

/// The caller's room for one value or several.
pub struct Output<T> {
    start: *mut u8,
    parameter: &'static Parameter,
    store: unsafe fn(*mut u8, usize, T, &'static Parameter) -> Result<()>,
}

impl<T> Output<T> {
    /// # Safety
    /// Unless `start` is null, `store` must be sound for each index that the standard lets the call write.
    #[inline]
    pub unsafe fn new(
        start: *mut u8,
        parameter: &'static Parameter,
        store: unsafe fn(*mut u8, usize, T, &'static Parameter) -> Result<()>,
    ) -> Self {
        Self { start, parameter, store }
    }

    #[inline]
    pub(crate) fn is_null(&self) -> bool {
        self.start.is_null()
    }

    #[inline(always)]
    pub(crate) fn set(&self, index: usize, value: T) -> Result<()> {
        if self.is_null() {
            return Err(self.parameter.null());
        }
        // SAFETY: `new`'s contract.
        unsafe { (self.store)(self.start, index, value, self.parameter) }
    }

    /// For outputs that the caller may decline.
    #[inline(always)]
    pub(crate) fn offer(&self, index: usize, value: T) -> Result<()> {
        if self.is_null() { Ok(()) } else { self.set(index, value) }
    }

    pub(crate) fn fill(&self, values: impl IntoIterator<Item = T>) -> Result<()> {
        values.into_iter().enumerate().try_for_each(|(index, value)| self.set(index, value))
    }
}

/// An array that a call both reads and writes.
pub struct InOut<T>(pub Input<T>, pub Output<T>);

/// Room for a C string.
pub type TextOut = Output<u8>;

impl TextOut {
    /// Writes as much as fits in `room` bytes with its terminator, and returns that length.
    pub(crate) fn put(&self, text: impl AsRef<[u8]>, room: usize) -> Result<usize> {
        let Some(most) = room.checked_sub(1) else { return Ok(0) };
        let text = &text.as_ref()[..text.as_ref().len().min(most)];
        self.fill(text.iter().copied().chain([0])).map(|()| text.len())
    }
}
