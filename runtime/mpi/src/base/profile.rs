//! What communicators, windows, files, sessions and datatypes have in common.

use std::cell::RefCell;
use std::rc::Rc;

use super::{Handle, Object, Result, TextOut};
use crate::attribute::Attributes;
use crate::errhandler::Errhandler;
use crate::info::Hints;

const MAX_OBJECT_NAME: usize = 128;

#[derive(Default)]
pub struct Profile {
    pub(crate) name: RefCell<Vec<u8>>,
    pub(crate) attributes: Attributes,
    /// `None` until one is set or inherited.
    pub(crate) errhandler: RefCell<Option<Rc<Errhandler>>>,
    pub(crate) hints: RefCell<Hints>,
}

impl Profile {
    pub(crate) fn named(name: &str) -> Self {
        Self { name: RefCell::new(name.into()), ..Self::default() }
    }

    pub(crate) fn handled_by(errhandler: Option<Rc<Errhandler>>) -> Self {
        Self { errhandler: RefCell::new(errhandler), ..Self::default() }
    }
}

pub trait Profiled: Object {
    fn profile(&self) -> &Profile;

    /// What takes the errors of a call that was given no valid object of this kind.
    fn stand_in() -> Option<Rc<dyn Owner>> {
        None
    }
}

/// An object whose error handler can be called.
pub trait Owner {
    fn errhandler_slot(&self) -> &RefCell<Option<Rc<Errhandler>>>;

    fn handle_index(&self) -> u32;

    fn errhandler(&self) -> Option<Rc<Errhandler>> {
        self.errhandler_slot().borrow().clone()
    }
}

impl<T: Profiled> Owner for T {
    fn errhandler_slot(&self) -> &RefCell<Option<Rc<Errhandler>>> {
        &self.profile().errhandler
    }

    fn handle_index(&self) -> u32 {
        Handle::of(self).index()
    }
}

/// A kind whose handles say who takes a call's errors.
pub trait Owns: Sized {
    fn owner(handle: Handle<Self>) -> Option<Rc<dyn Owner>>;
}

impl<T: Profiled> Owns for T {
    fn owner(handle: Handle<T>) -> Option<Rc<dyn Owner>> {
        handle.existing().map(|object| object as _).or_else(T::stand_in)
    }
}

impl<T: Owns> Handle<T> {
    pub fn owner(self) -> Option<Rc<dyn Owner>> {
        T::owner(self)
    }
}

pub fn set_name<T: Profiled>(object: Rc<T>, name: &[u8]) -> Result<()> {
    object.profile().name.replace(name[..name.len().min(MAX_OBJECT_NAME - 1)].trim_ascii_end().into());
    Ok(())
}

/// A null handle has its constant for a name.
pub fn get_name<T: Profiled>(object: Option<Rc<T>>, name: TextOut) -> Result<usize> {
    match object {
        Some(object) => name.put(&*object.profile().name.borrow(), MAX_OBJECT_NAME),
        None => name.put(T::PREDEFINED[0], MAX_OBJECT_NAME),
    }
}
