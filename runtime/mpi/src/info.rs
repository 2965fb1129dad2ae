//! Info objects, and the hints that other objects take from them.

use std::cell::RefCell;
use std::os::unix::ffi::OsStringExt;
use std::rc::Rc;

use crate::base::*;
use crate::{ensure, error};

const MAX_KEY: usize = 255;
const MAX_VALUE: usize = 1024;

/// Keys and values, in the order in which they were first set.
#[derive(Clone, Default)]
pub(crate) struct Hints(Vec<(Vec<u8>, Vec<u8>)>);

impl Hints {
    pub fn get(&self, key: impl AsRef<[u8]>) -> Option<&[u8]> {
        self.0.iter().find(|(name, _)| name == key.as_ref()).map(|(_, value)| value.as_slice())
    }

    pub fn set(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
        match self.0.iter_mut().find(|(name, _)| name == key.as_ref()) {
            Some((_, old)) => *old = value.as_ref().into(),
            None => self.0.push((key.as_ref().into(), value.as_ref().into())),
        }
    }
}

impl<K: AsRef<[u8]>, V: AsRef<[u8]>> FromIterator<(K, V)> for Hints {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let mut hints = Self::default();
        pairs.into_iter().for_each(|(key, value)| hints.set(key, value));
        hints
    }
}

#[derive(Default)]
pub struct Info {
    registration: Registration<Self>,
    pub(crate) hints: RefCell<Hints>,
}

static TABLE: Table<Info> = Table::new();

impl Kind for Info {
    const PREDEFINED: &[&str] = &["MPI_INFO_NULL", "MPI_INFO_ENV"];
}

impl Object for Info {
    registered!();

    fn predefined(_: Handle<Self>) -> Result<Self> {
        Ok(Self { registration: Registration::default(), hints: RefCell::new(environment()) })
    }
}

impl Info {
    pub(crate) fn of(hints: Hints) -> Rc<Self> {
        Rc::new(Self { registration: Registration::default(), hints: RefCell::new(hints) })
    }

    pub(crate) fn text(&self, key: &str) -> Option<String> {
        self.hints.borrow().get(key).map(|value| String::from_utf8_lossy(value).trim().into())
    }

    fn value(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        ensure!(
            (1..=MAX_KEY).contains(&key.len()),
            InfoKey,
            "key must have 1 to {MAX_KEY} characters, not {}",
            key.len()
        );
        Ok(self.hints.borrow().get(key).map(Vec::from))
    }
}

fn environment() -> Hints {
    let mut arguments = std::env::args_os().map(OsStringExt::into_vec);
    let mut hints = Hints::from_iter(arguments.next().map(|command| ("command", command)));
    let mut rest = arguments.collect::<Vec<_>>().join(&b' ');
    rest.truncate(MAX_VALUE - 1);
    if !rest.is_empty() {
        hints.set("argv", rest);
    }

    hints.set("arch", std::env::consts::ARCH);
    hints.set(MEMORY_KINDS.0, MEMORY_KINDS.1);
    hints
}

/// Every object reports this hint.
pub(crate) const MEMORY_KINDS: (&str, &str) = ("mpi_memory_alloc_kinds", "mpi,system");

/// A kind of object that takes hints.
pub trait Hinted: Profiled {
    /// The hints that it keeps, each with its default. Any other is ignored.
    const HINTS: &[(&str, &str)];
}

pub fn set_hints<T: Hinted>(object: Rc<T>, info: Option<Rc<Info>>) -> Result<()> {
    for (key, _) in T::HINTS {
        if let Some(value) = info.as_ref().and_then(|info| info.text(key)) {
            object.profile().hints.borrow_mut().set(key, value);
        }
    }
    Ok(())
}

pub fn get_hints<T: Hinted>(object: Rc<T>) -> Result<Rc<Info>> {
    let defaults = T::HINTS.iter().chain([&MEMORY_KINDS]).filter(|(_, value)| !value.is_empty());
    let mut hints: Hints = defaults.copied().collect();
    object.profile().hints.borrow().0.iter().for_each(|(key, value)| hints.set(key, value));
    Ok(Info::of(hints))
}

pub fn create() -> Result<Rc<Info>> {
    Ok(Rc::default())
}

pub fn create_env() -> Result<Rc<Info>> {
    Ok(Info::of(environment()))
}

pub fn dup(info: Rc<Info>) -> Result<Rc<Info>> {
    Ok(Info::of(info.hints.borrow().clone()))
}

pub fn free(info: &mut Freeing<Info>) -> Result<()> {
    info.free(|info| {
        ensure!(!Handle::of(&**info).is_predefined(), Info, "info is MPI_INFO_ENV, which cannot be freed");
        Ok(())
    })
}

pub fn set(info: Rc<Info>, key: &[u8], value: &[u8]) -> Result<()> {
    info.value(key)?;
    ensure!(
        value.len() <= MAX_VALUE,
        InfoValue,
        "value has {} characters; the most is {MAX_VALUE}",
        value.len()
    );
    info.hints.borrow_mut().set(key, value);
    Ok(())
}

pub fn delete(info: Rc<Info>, key: &[u8]) -> Result<()> {
    ensure!(info.value(key)?.is_some(), InfoNokey, "key `{}` is not set", key.escape_ascii());
    info.hints.borrow_mut().0.retain(|(name, _)| name != key);
    Ok(())
}

pub fn get(info: Rc<Info>, key: &[u8], valuelen: usize, value: TextOut) -> Result<bool> {
    get_string(info, key, &mut (valuelen + 1), value)
}

pub fn get_string(info: Rc<Info>, key: &[u8], buflen: &mut usize, value: TextOut) -> Result<bool> {
    let Some(text) = info.value(key)? else { return Ok(false) };
    value.put(&text, std::mem::replace(buflen, text.len() + 1)).map(|_| true)
}

pub fn get_valuelen(info: Rc<Info>, key: &[u8]) -> Result<(Maybe<usize>, bool)> {
    Ok(flagged(info.value(key)?.map(|text| text.len())))
}

pub fn get_nkeys(info: Rc<Info>) -> Result<usize> {
    Ok(info.hints.borrow().0.len())
}

pub fn get_nthkey(info: Rc<Info>, n: usize, key: TextOut) -> Result<()> {
    let hints = info.hints.borrow();
    let (name, _) =
        hints.0.get(n).ok_or_else(|| error!(Arg, "n is {n}, but info has {} keys", hints.0.len()))?;
    key.put(name, MAX_KEY + 1).map(drop)
}
