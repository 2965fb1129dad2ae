//! Error handlers, codes and strings.

use std::any::TypeId;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use crate::base::*;
use crate::{comm, ensure, error};

const MAX_ERROR_STRING: usize = 512;

pub struct Errhandler {
    registration: Registration<Self>,
    action: Action,
}

enum Action {
    Abort,
    Return,
    Call(HandlerFunction),
}

/// A user's handler for one kind of object. It is given the index of the object's handle, and may change the code.
pub struct HandlerFunction {
    pub kind: TypeId,
    pub call: Box<dyn Fn(u32, Code) -> Code>,
}

static TABLE: Table<Errhandler> = Table::new();
pub(crate) const FATAL: Handle<Errhandler> = Handle::named("MPI_ERRORS_ARE_FATAL");
pub(crate) const RETURN: Handle<Errhandler> = Handle::named("MPI_ERRORS_RETURN");

impl Kind for Errhandler {
    const PREDEFINED: &[&str] =
        &["MPI_ERRHANDLER_NULL", "MPI_ERRORS_ARE_FATAL", "MPI_ERRORS_ABORT", "MPI_ERRORS_RETURN"];
}

impl Object for Errhandler {
    registered!();

    fn predefined(handle: Handle<Self>) -> Result<Self> {
        Ok(Self {
            registration: Registration::default(),
            action: if handle == RETURN { Action::Return } else { Action::Abort },
        })
    }
}

impl Errhandler {
    pub(crate) fn ensure_suits<T: 'static>(&self) -> Result<()> {
        let suits = !matches!(&self.action, Action::Call(function) if function.kind != TypeId::of::<T>());
        ensure!(suits, Errhandler, "errhandler was made for another kind of object");
        Ok(())
    }
}

/// Takes the errors of a call that is given a handler for an object that it is to make.
struct Unborn(RefCell<Option<Rc<Errhandler>>>);

impl Owner for Unborn {
    fn errhandler_slot(&self) -> &RefCell<Option<Rc<Errhandler>>> {
        &self.0
    }

    fn handle_index(&self) -> u32 {
        0
    }
}

impl Owns for Errhandler {
    fn owner(handle: Handle<Self>) -> Option<Rc<dyn Owner>> {
        let handler = handle.get(&Parameter { name: "errhandler", class: Class::Errhandler }).ok()?;
        Some(Rc::new(Unborn(RefCell::new(Some(handler)))))
    }
}

#[derive(Default)]
struct Added {
    class: Option<Code>,
    text: Option<Vec<u8>>,
}

static ADDED: Global<RefCell<BTreeMap<u32, Added>>> = Global(RefCell::new(BTreeMap::new()));
/// The codes that calls return are plain classes, so the details wait here for `MPI_Error_string`.
static LATEST: Global<RefCell<BTreeMap<Code, String>>> = Global(RefCell::new(BTreeMap::new()));

/// Hands a failed call's error to the right handler, and returns the code if that returns.
#[cold]
pub fn raise(call: &str, error: Error, owner: Option<Rc<dyn Owner>>) -> Code {
    let Details { code, message, owner: named } = *error.0;
    // The standard falls back on MPI_COMM_SELF. Programs older than MPI 4 set only MPI_COMM_WORLD's.
    let own = comm::SELF.owner().filter(|own| own.errhandler().is_some());
    let owner = named.or(owner).or(own).or_else(|| comm::WORLD.owner());
    let rank = if is_started() { format!(" on rank {}", process().job.rank()) } else { String::new() };
    LATEST.borrow_mut().insert(code, format!("{call}{rank}: {message}"));
    invoke(owner.as_deref(), code, &format!("{call}: {message}"))
}

fn invoke(owner: Option<&dyn Owner>, code: Code, message: &str) -> Code {
    let handler = owner.and_then(|owner| Some((owner.errhandler()?, owner.handle_index())));
    match handler.as_ref().map(|(handler, index)| (&handler.action, *index)) {
        Some((Action::Return, _)) => code,
        Some((Action::Call(function), index)) => outside(|| (function.call)(index, code)),
        Some((Action::Abort, _)) | None => {
            abort(1, &format!("{message} ({})", String::from_utf8_lossy(&meaning(code))))
        }
    }
}

pub fn create(function: HandlerFunction) -> Result<Rc<Errhandler>> {
    Ok(Rc::new(Errhandler { registration: Registration::default(), action: Action::Call(function) }))
}

fn or_stand_in<T: Profiled>(object: Result<Rc<T>>) -> Result<Rc<dyn Owner>> {
    object.map(|object| object as _).or_else(|error| T::stand_in().ok_or(error))
}

pub fn set<T: Profiled>(object: Result<Rc<T>>, errhandler: Rc<Errhandler>) -> Result<()> {
    errhandler.ensure_suits::<T>()?;
    or_stand_in(object)?.errhandler_slot().replace(Some(errhandler));
    Ok(())
}

pub fn get<T: Profiled>(object: Result<Rc<T>>) -> Result<Rc<Errhandler>> {
    or_stand_in(object)?.errhandler().map_or_else(|| FATAL.builtin(), Ok)
}

pub fn call<T: Profiled>(object: Result<Rc<T>>, errorcode: Code) -> Result<()> {
    invoke(Some(&*or_stand_in(object)?), errorcode, "the application raised an error");
    Ok(())
}

fn meaning(code: Code) -> Vec<u8> {
    match code {
        Code::Class(class) => class.meaning().into(),
        Code::Added(index) => {
            ADDED.borrow().get(&index).and_then(|added| added.text.clone()).unwrap_or_default()
        }
        Code::Foreign(number) => format!("unknown error code {number}").into(),
    }
}

pub fn error_string(errorcode: Code, string: TextOut) -> Result<usize> {
    let mut text = meaning(errorcode);
    if let (Code::Class(_), Some(latest)) = (errorcode, LATEST.borrow().get(&errorcode)) {
        text.extend(format!(", most recently in {latest}").bytes());
    }
    string.put(text, MAX_ERROR_STRING)
}

pub fn error_class(errorcode: Code) -> Result<Code> {
    match errorcode {
        Code::Class(_) | Code::Added(0) => Ok(errorcode),
        _ => with_added(errorcode, |added| Ok(added.class.unwrap_or(errorcode))),
    }
}

pub(crate) fn last_used_code() -> Code {
    Code::Added(
        ADDED.borrow().iter().rfind(|(_, added)| added.class.is_none()).map_or(0, |(&index, _)| index),
    )
}

fn with_added<R>(code: Code, work: impl FnOnce(&mut Added) -> Result<R>) -> Result<R> {
    let mut all = ADDED.borrow_mut();
    let added = if let Code::Added(index) = code { all.get_mut(&index) } else { None };
    work(added.ok_or_else(|| {
        error!(Arg, "the error code was not made by MPI_Add_error_class or MPI_Add_error_code")
    })?)
}

fn add(class: Option<Code>) -> Code {
    let mut all = ADDED.borrow_mut();
    let index = all.last_key_value().map_or(1, |(index, _)| index + 1);
    all.insert(index, Added { class, text: None });
    Code::Added(index)
}

fn remove(code: Code, is_class: bool) -> Result<()> {
    with_added(code, |added| {
        ensure!(
            added.class.is_none() == is_class,
            Arg,
            "an error class and an error code are removed by different calls"
        );
        ensure!(added.text.is_none(), Arg, "the error code still has a string; remove that first");
        Ok(())
    })?;
    let mut all = ADDED.borrow_mut();
    ensure!(
        all.values().all(|added| added.class != Some(code)),
        Arg,
        "errorclass still has codes; remove them first"
    );
    all.retain(|&index, _| Code::Added(index) != code);
    Ok(())
}

pub fn add_error_class() -> Result<Code> {
    Ok(add(None))
}

pub fn add_error_code(errorclass: Code) -> Result<Code> {
    ensure!(error_class(errorclass)? == errorclass, Arg, "errorclass is an error code, not a class");
    Ok(add(Some(errorclass)))
}

pub fn add_error_string(errorcode: Code, string: &[u8]) -> Result<()> {
    ensure!(string.len() < MAX_ERROR_STRING, Arg, "string is longer than MPI_MAX_ERROR_STRING");
    with_added(errorcode, |added| Ok(added.text.replace(string.into()))).map(drop)
}

pub fn remove_error_class(errorclass: Code) -> Result<()> {
    remove(errorclass, true)
}

pub fn remove_error_code(errorcode: Code) -> Result<()> {
    remove(errorcode, false)
}

pub fn remove_error_string(errorcode: Code) -> Result<()> {
    with_added(errorcode, |added| {
        added.text.take().map(drop).ok_or_else(|| error!(Arg, "errorcode has no string"))
    })
}
