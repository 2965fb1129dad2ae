//! Attributes that applications cache on communicators, windows and datatypes.

use std::any::TypeId;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};

use crate::base::*;
use crate::window::{Flavor, Model};
use crate::{ensure, error};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    Made(i32),
    Invalid,
    TagUb,
    Io,
    Host,
    WtimeIsGlobal,
    Appnum,
    LastUsedCode,
    UniverseSize,
    WinBase,
    WinDispUnit,
    WinSize,
    WinCreateFlavor,
    WinModel,
}

/// Above every ABI's small predefined keys, and far below its large ones.
const FIRST_KEY: i32 = 1 << 12;

/// A predefined attribute's value, which the application gets a pointer to.
#[derive(Clone, Copy)]
pub enum Fact {
    Integer(isize),
    Rank(Rank),
    Code(Code),
    Flavor(Flavor),
    Model(Model),
}

/// What an application has stored. C gets a pointer to an integer that Fortran stored.
#[derive(Clone)]
pub enum Cached {
    Pointer(Opaque),
    Integer(Rc<Cell<isize>>),
}

impl Cached {
    pub fn pointer(&self) -> Opaque {
        match self {
            Self::Pointer(pointer) => *pointer,
            Self::Integer(word) => word.as_ptr().cast(),
        }
    }

    pub fn integer(&self) -> isize {
        match self {
            Self::Pointer(pointer) => pointer.expose_provenance() as isize,
            Self::Integer(word) => word.get(),
        }
    }
}

pub enum Value {
    Cached(Cached),
    /// The ABI spells the fact into the word, which outlives the call, and passes its address.
    Boxed(Fact, *mut isize),
}

/// Takes the index of a handle, the key, the key's state and the value.
type Callback<R> = Box<dyn Fn(u32, Key, Opaque, &Cached) -> R>;

/// May give a value for the copy.
pub struct CopyFunction(pub Callback<(Code, Option<Cached>)>);

pub struct DeleteFunction {
    pub kind: TypeId,
    pub call: Callback<Code>,
}

struct Keyval {
    number: i32,
    copy: CopyFunction,
    delete: DeleteFunction,
    state: Opaque,
    /// Keeps it alive until the application frees it. Attributes then keep it alive.
    held: Cell<Option<Rc<Keyval>>>,
}

static KEYS: Global<RefCell<BTreeMap<i32, Weak<Keyval>>>> = Global(RefCell::new(BTreeMap::new()));

impl Drop for Keyval {
    fn drop(&mut self) {
        KEYS.borrow_mut().remove(&self.number);
    }
}

/// In the order in which they were set.
#[derive(Default)]
pub(crate) struct Attributes(RefCell<Vec<(Rc<Keyval>, Cached)>>);

impl Attributes {
    fn get(&self, keyval: &Rc<Keyval>) -> Option<Cached> {
        self.0.borrow().iter().find(|(key, _)| Rc::ptr_eq(key, keyval)).map(|(_, value)| value.clone())
    }
}

/// A kind of object that has attributes.
pub trait Attributed: Profiled {
    /// A predefined attribute, or an error if the key is for another kind.
    fn predefined_attribute(&self, key: Key) -> Result<Option<Value>> {
        Err(wrong_kind(key))
    }
}

pub(crate) fn wrong_kind(key: Key) -> Error {
    match key {
        Key::Invalid => error!(Keyval, "the key is MPI_KEYVAL_INVALID"),
        _ => error!(Keyval, "the key is not one that the application made for this kind of object"),
    }
}

fn keyval<T: 'static>(key: Key) -> Result<Rc<Keyval>> {
    let made =
        if let Key::Made(number) = key { KEYS.borrow().get(&number).and_then(Weak::upgrade) } else { None };
    made.filter(|keyval| keyval.delete.kind == TypeId::of::<T>()).ok_or_else(|| wrong_kind(key))
}

pub fn create_keyval(copy: CopyFunction, delete: DeleteFunction, state: Opaque) -> Result<Key> {
    let number = KEYS.borrow().last_key_value().map_or(FIRST_KEY, |(number, _)| number + 1);
    ensure!(number < 1 << 28, NoMem, "too many attribute keys; free those no longer used");
    let keyval = Rc::new(Keyval { number, copy, delete, state, held: Cell::new(None) });
    KEYS.borrow_mut().insert(number, Rc::downgrade(&keyval));
    keyval.held.set(Some(Rc::clone(&keyval)));
    Ok(Key::Made(number))
}

pub fn free_keyval<T: Attributed>(key: &mut Key) -> Result<()> {
    keyval::<T>(*key)?.held.take();
    *key = Key::Invalid;
    Ok(())
}

pub fn set<T: Attributed>(object: Rc<T>, key: Key, value: Cached) -> Result<()> {
    let keyval = keyval::<T>(key)?;
    remove(&*object, &keyval)?;
    object.profile().attributes.0.borrow_mut().push((keyval, value));
    Ok(())
}

pub fn get<T: Attributed>(object: Rc<T>, key: Key) -> Result<(Maybe<Value>, bool)> {
    Ok(flagged(match key {
        Key::Made(_) => object.profile().attributes.get(&keyval::<T>(key)?).map(Value::Cached),
        _ => object.predefined_attribute(key)?,
    }))
}

pub fn delete<T: Attributed>(object: Rc<T>, key: Key) -> Result<()> {
    remove(&*object, &keyval::<T>(key)?)
}

fn remove(object: &impl Attributed, keyval: &Rc<Keyval>) -> Result<()> {
    let (attributes, index) = (&object.profile().attributes, object.handle_index());
    if let Some(value) = attributes.get(keyval) {
        outside(|| (keyval.delete.call)(index, Key::Made(keyval.number), keyval.state, &value))
            .as_result_of("delete")?;
        attributes.0.borrow_mut().retain(|(key, _)| !Rc::ptr_eq(key, keyval));
    }
    Ok(())
}

/// Newest first, as the standard asks for `MPI_COMM_SELF`.
pub(crate) fn delete_all<T: Attributed>(object: &Rc<T>) -> Result<()> {
    let newest = || object.profile().attributes.0.borrow().last().map(|(keyval, _)| Rc::clone(keyval));
    std::iter::from_fn(newest).try_for_each(|keyval| remove(&**object, &keyval))
}

pub(crate) fn copy_all<T: Attributed>(from: &T, to: &T) -> Result<()> {
    let (attributes, index) = (from.profile().attributes.0.borrow().clone(), from.handle_index());
    for (keyval, value) in attributes {
        let (code, copy) = outside(|| keyval.copy.0(index, Key::Made(keyval.number), keyval.state, &value));
        code.as_result_of("copy")?;
        to.profile().attributes.0.borrow_mut().extend(copy.map(|copy| (keyval, copy)));
    }
    Ok(())
}

/// The predefined copy function that keeps the value.
pub fn duplicate(value: Opaque) -> Result<(Opaque, bool)> {
    Ok((value, true))
}
