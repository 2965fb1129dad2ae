//! Handles: small integers that stand for objects.

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::rc::{Rc, Weak};

use super::{Global, Parameter, Result};

/// Something that has handles.
pub trait Kind: Sized + 'static {
    /// The constants for handles 0, 1 and so on. The first is the null handle.
    const PREDEFINED: &[&str];
}

pub struct Handle<T>(u32, PhantomData<fn() -> T>);

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<T> {}

impl<T> PartialEq for Handle<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T: Kind> Handle<T> {
    pub const NULL: Self = Self::at(0);
    /// Stands for a value that is no handle of this kind.
    pub const INVALID: Self = Self::at(u32::MAX);
    /// Handles stay below this, so that every ABI can spell them.
    pub const LIMIT: u32 = 1 << 26;

    #[inline]
    pub const fn at(index: u32) -> Self {
        Self(index, PhantomData)
    }

    #[inline]
    pub const fn index(self) -> u32 {
        self.0
    }

    /// Meant for constants, where an unknown name fails the build.
    pub const fn named(name: &str) -> Self {
        let mut index = 0;
        while !T::PREDEFINED[index].as_bytes().eq_ignore_ascii_case(name.as_bytes()) {
            index += 1;
        }
        Self::at(index as u32)
    }

    #[inline]
    pub fn is_predefined(self) -> bool {
        (self.0 as usize) < T::PREDEFINED.len()
    }

    #[cold]
    pub(crate) fn complaint(self, parameter: &Parameter) -> super::Error {
        match self.0 {
            0 => parameter.error(format_args!("is {}", T::PREDEFINED[0])),
            _ => parameter.error(format_args!(
                "is not a valid handle; it may have been freed, or come from another MPI's mpi.h"
            )),
        }
    }
}

/// A kind whose objects are shared, and live until nothing uses them.
pub trait Object: Kind {
    #[doc(hidden)]
    fn table() -> &'static Table<Self>;

    #[doc(hidden)]
    fn registration(&self) -> &Registration<Self>;

    /// Makes a predefined object, on first use.
    #[doc(hidden)]
    fn predefined(handle: Handle<Self>) -> Result<Self> {
        unreachable!("{} has no object", Self::PREDEFINED[handle.index() as usize])
    }
}

/// Gives a type its table. It needs a field `registration`.
macro_rules! registered {
    () => {
        #[inline]
        fn table() -> &'static $crate::base::Table<Self> {
            &TABLE
        }

        fn registration(&self) -> &$crate::base::Registration<Self> {
            &self.registration
        }
    };
}
pub(crate) use registered;

/// An object's own handle. It is kept for the object's life, even after the application frees it,
/// because callbacks may still be given it.
pub struct Registration<T: Object>(Cell<Handle<T>>);

impl<T: Object> Default for Registration<T> {
    fn default() -> Self {
        Self(Cell::new(Handle::NULL))
    }
}

impl<T: Object> Drop for Registration<T> {
    fn drop(&mut self) {
        if !self.0.get().is_predefined() {
            let mut slots = T::table().0.borrow_mut();
            slots.entries[self.0.get().0 as usize].object = Weak::new();
            slots.vacant.push(self.0.get().0);
        }
    }
}

pub struct Table<T>(Global<RefCell<Slots<T>>>);

struct Slots<T> {
    entries: Vec<Entry<T>>,
    vacant: Vec<u32>,
}

struct Entry<T> {
    object: Weak<T>,
    /// One for each time that the application was given the handle and has not freed it.
    held: Vec<Rc<T>>,
}

impl<T: Object> Table<T> {
    pub(crate) const fn new() -> Self {
        Self(Global(RefCell::new(Slots { entries: Vec::new(), vacant: Vec::new() })))
    }

    fn place(&self, object: &Rc<T>, wanted: Option<Handle<T>>) -> Result<Handle<T>> {
        let Slots { entries, vacant } = &mut *self.0.borrow_mut();
        let next = entries.len().max(T::PREDEFINED.len()) as u32;
        let handle = wanted.unwrap_or_else(|| Handle::at(vacant.pop().unwrap_or(next)));
        crate::ensure!(
            handle.0 < Handle::<T>::LIMIT,
            NoMem,
            "too many objects of one kind; free those no longer used"
        );
        let len = entries.len().max(handle.0 as usize + 1);
        entries.resize_with(len, || Entry { object: Weak::new(), held: Vec::new() });
        entries[handle.0 as usize].object = Rc::downgrade(object);
        object.registration().0.set(handle);
        Ok(handle)
    }
}

impl<T: Object> Handle<T> {
    /// The object's handle. It is null until the object has been published.
    pub fn of(object: &T) -> Self {
        object.registration().0.get()
    }

    /// Gives the object to the application, which must free it once for each time.
    pub fn publish(object: Rc<T>) -> Result<Self> {
        let mut handle = Self::of(&object);
        if handle == Self::NULL {
            handle = T::table().place(&object, None)?;
        }
        if !handle.is_predefined() {
            T::table().0.borrow_mut().entries[handle.0 as usize].held.push(object);
        }
        Ok(handle)
    }

    #[inline(always)]
    pub fn get(self, parameter: &Parameter) -> Result<Rc<T>> {
        match self.existing() {
            Some(object) => Ok(object),
            None if self == Self::NULL || !self.is_predefined() => Err(self.complaint(parameter)),
            None => self.create(),
        }
    }

    #[inline(always)]
    pub(crate) fn existing(self) -> Option<Rc<T>> {
        T::table().0.borrow().entries.get(self.0 as usize)?.object.upgrade()
    }

    /// The object behind a predefined handle.
    pub(crate) fn builtin(self) -> Result<Rc<T>> {
        self.existing().map_or_else(|| self.create(), Ok)
    }

    #[cold]
    fn create(self) -> Result<Rc<T>> {
        let object = Rc::new(T::predefined(self)?);
        T::table().place(&object, Some(self))?;
        T::table().0.borrow_mut().entries[self.0 as usize].held.push(Rc::clone(&object));
        Ok(object)
    }

    /// How many times the application has yet to free it.
    pub(crate) fn holds(self) -> usize {
        T::table().0.borrow().entries.get(self.0 as usize).map_or(0, |entry| entry.held.len())
    }

    /// Undoes one `publish`. Predefined objects stay.
    pub(crate) fn release(self) {
        if !self.is_predefined() {
            let held = T::table().0.borrow_mut().entries[self.0 as usize].held.pop();
            // Dropped after the borrow, as the object may hold others of its kind.
            drop(held);
        }
    }

    /// Makes a predefined handle invalid again.
    pub(crate) fn retire(self) {
        let vacant = Entry { object: Weak::new(), held: Vec::new() };
        let entry = T::table()
            .0
            .borrow_mut()
            .entries
            .get_mut(self.0 as usize)
            .map(|entry| std::mem::replace(entry, vacant));
        drop(entry);
    }
}

/// A handle that a call is to free. The caller's variable becomes null once it is taken.
pub struct Freeing<T>(pub Option<Rc<T>>);

impl<T: Object> Freeing<T> {
    pub fn new(handle: Handle<T>, parameter: &Parameter) -> Result<Self> {
        let object = handle.get(parameter)?;
        if handle.holds() == 0 {
            return Err(parameter.error(format_args!("has been freed already")));
        }
        Ok(Self(Some(object)))
    }

    /// Runs `cleanup`, and frees the handle if that succeeds.
    pub(crate) fn free(&mut self, cleanup: impl FnOnce(&Rc<T>) -> Result<()>) -> Result<()> {
        if let Some(object) = &self.0 {
            cleanup(object)?;
            Handle::of(&**object).release();
        }
        self.0 = None;
        Ok(())
    }
}

/// Frees a handle of a kind that needs no cleaning up.
pub fn free<T: Object>(handle: &mut Freeing<T>) -> Result<()> {
    handle.free(|_| Ok(()))
}
