//! The tool interface: our settings as control variables, and the engine's counters as performance
//! variables, all read-only and in one category. There are no enumerations, events or sources.

use std::cell::{Cell, RefCell};
use std::os::unix::ffi::OsStringExt;
use std::rc::Rc;

use lockstep_engine::Engine;
use lockstep_settings::{ALL as SETTINGS, Description};
use slab::Slab;

use crate::base::*;
use crate::datatype::Type;
use crate::environment::ThreadLevel;
use crate::{ensure, error};

macro_rules! enumerations {
    ($($name:ident: $($variant:ident)*;)*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name { $($variant,)* }
    )*};
}

enumerations! {
    Verbosity: UserBasic UserDetail UserAll TunerBasic TunerDetail TunerAll MpidevBasic MpidevDetail MpidevAll;
    Binding: NoObject MpiComm MpiDatatype MpiErrhandler MpiFile MpiGroup MpiOp MpiRequest MpiWin MpiMessage MpiInfo MpiSession;
    Scope: Constant Readonly Local Group GroupEq All AllEq;
    VariableClass: State Level Size Percentage Highwatermark Lowwatermark Counter Aggregate Timer Generic;
}

struct Counter {
    name: &'static str,
    help: &'static str,
    class: VariableClass,
    read: fn(&Engine) -> u64,
}

const COUNTERS: &[Counter] = &[
    Counter {
        name: "unexpected_bytes",
        help: "Bytes kept for messages that have no receive yet.",
        class: VariableClass::Level,
        read: |engine| engine.held() as u64,
    },
    Counter {
        name: "engine_events",
        help: "Transfers completed after their call, and messages kept.",
        class: VariableClass::Counter,
        read: Engine::events,
    },
];
const CATEGORY: &str = "lockstep";
/// Handles are table indexes plus this, which leaves 0 for null and 1 for `MPI_T_PVAR_ALL_HANDLES`.
const FIRST_HANDLE: usize = 2;
const ALL_HANDLES: usize = 1;

static USERS: Global<Cell<usize>> = Global(Cell::new(0));
static SESSIONS: Global<RefCell<Slab<()>>> = Global(RefCell::new(Slab::new()));

fn ensure_initialized() -> Result<()> {
    ensure!(USERS.get() > 0, ToolNotInitialized, "call MPI_T_init_thread first");
    Ok(())
}

fn item<T>(table: &'static [T], index: usize) -> Result<&'static T> {
    ensure_initialized()?;
    table.get(index).ok_or_else(|| error!(ToolInvalidIndex, "there is no item {index}"))
}

fn behind<T>(table: &'static [T], handle: usize) -> Result<&'static T> {
    ensure_initialized()?;
    table
        .get(handle.wrapping_sub(FIRST_HANDLE))
        .ok_or_else(|| error!(ToolInvalidHandle, "the handle is not valid"))
}

fn index_of(found: Option<usize>) -> Result<usize> {
    ensure_initialized()?;
    found.ok_or_else(|| error!(ToolInvalidName, "nothing has that name"))
}

/// Room for text, and its length, either of which may be absent.
type Text = (TextOut, InOut<usize>);

fn describe((text, InOut(room, len)): Text, content: &str) -> Result<()> {
    if len.is_null() {
        return Ok(());
    }
    let room = if text.is_null() { 0 } else { room.get(0)? };
    len.set(0, 1 + if room == 0 { content.len() } else { text.put(content, room)? })
}

pub fn init_thread(required: ThreadLevel) -> Result<ThreadLevel> {
    USERS.set(USERS.get() + 1);
    Ok(required)
}

pub fn finalize() -> Result<()> {
    ensure_initialized().map(|()| USERS.set(USERS.get() - 1))
}

/// How many there are of things that we have none of.
pub fn none() -> Result<usize> {
    ensure_initialized().map(|()| 0)
}

pub fn no_such_index() -> Result<()> {
    item::<()>(&[], 0).copied()
}

pub fn no_such_handle() -> Result<()> {
    behind::<()>(&[], 0).copied()
}

pub fn no_such_name() -> Result<()> {
    index_of(None).map(drop)
}

/// A variable's verbosity, datatype and enumeration.
type Typing = (Output<Verbosity>, Output<Rc<Type>>, Output<NoEnumeration>);
pub struct NoEnumeration;

fn describe_type((verbosity, datatype, enumeration): Typing, name: Handle<Type>) -> Result<()> {
    verbosity
        .offer(0, Verbosity::UserBasic)
        .and(datatype.offer(0, name.builtin()?))
        .and(enumeration.offer(0, NoEnumeration))
}

/// A handle, which is pointer-sized in every ABI.
pub struct Token(pub usize);

pub fn cvar_get_num() -> Result<usize> {
    ensure_initialized().map(|()| SETTINGS.len())
}

pub fn cvar_get_index(name: &[u8]) -> Result<usize> {
    index_of(SETTINGS.iter().position(|setting| setting.name.as_bytes() == name))
}

pub fn cvar_get_info(
    index: usize,
    name: Text,
    typing: Typing,
    desc: Text,
    bind: Output<Binding>,
    scope: Output<Scope>,
) -> Result<()> {
    let setting = item(SETTINGS, index)?;
    describe(name, setting.name)
        .and(describe(desc, setting.help))
        .and(describe_type(typing, const { Handle::named("MPI_CHAR") }))?;
    bind.offer(0, Binding::NoObject).and(scope.offer(0, Scope::Readonly))
}

fn value(setting: &Description) -> Vec<u8> {
    std::env::var_os(setting.name).map_or(setting.default.into(), OsStringExt::into_vec)
}

pub fn cvar_handle_alloc(index: usize) -> Result<(Token, usize)> {
    item(SETTINGS, index).map(|setting| (Token(index + FIRST_HANDLE), value(setting).len() + 1))
}

pub fn cvar_handle_free(handle: &mut Token) -> Result<()> {
    behind(SETTINGS, handle.0).map(|_| handle.0 = 0)
}

pub fn cvar_read(handle: Token, buf: TextOut) -> Result<()> {
    buf.put(value(behind(SETTINGS, handle.0)?), usize::MAX).map(drop)
}

pub fn cvar_write(handle: Token) -> Result<()> {
    behind(SETTINGS, handle.0).and(Err(error!(ToolCvarSetNever, "settings come from the environment")))
}

pub fn pvar_get_num() -> Result<usize> {
    ensure_initialized().map(|()| COUNTERS.len())
}

pub fn pvar_get_index(name: &[u8], class: VariableClass) -> Result<usize> {
    index_of(COUNTERS.iter().position(|counter| counter.name.as_bytes() == name && counter.class == class))
}

pub fn pvar_get_info(
    index: usize,
    name: Text,
    (verbosity, class, datatype, enumeration): (
        Output<Verbosity>,
        Output<VariableClass>,
        Output<Rc<Type>>,
        Output<NoEnumeration>,
    ),
    desc: Text,
    (bind, readonly, continuous, atomic): (Output<Binding>, Output<bool>, Output<bool>, Output<bool>),
) -> Result<()> {
    let counter = item(COUNTERS, index)?;
    describe_type((verbosity, datatype, enumeration), const { Handle::named("MPI_UNSIGNED_LONG_LONG") })?;
    describe(name, counter.name).and(describe(desc, counter.help)).and(class.offer(0, counter.class))?;
    bind.offer(0, Binding::NoObject)
        .and(readonly.offer(0, true))
        .and(continuous.offer(0, true))
        .and(atomic.offer(0, false))
}

fn ensure_session(session: &Token) -> Result<()> {
    ensure_initialized()?;
    ensure!(
        SESSIONS.borrow().contains(session.0.wrapping_sub(FIRST_HANDLE)),
        ToolInvalidSession,
        "the session is not valid"
    );
    Ok(())
}

pub fn pvar_session_create() -> Result<Token> {
    ensure_initialized().map(|()| Token(SESSIONS.borrow_mut().insert(()) + FIRST_HANDLE))
}

pub fn pvar_session_free(session: &mut Token) -> Result<()> {
    ensure_session(session)
        .map(|()| SESSIONS.borrow_mut().remove(std::mem::take(&mut session.0) - FIRST_HANDLE))
}

pub fn pvar_handle_alloc(session: Token, index: usize) -> Result<(Token, usize)> {
    ensure_session(&session).and(item(COUNTERS, index)).map(|_| (Token(index + FIRST_HANDLE), 1))
}

pub fn pvar_handle_free(session: Token, handle: &mut Token) -> Result<()> {
    ensure_session(&session).and(behind(COUNTERS, handle.0)).map(|_| handle.0 = 0)
}

pub fn pvar_read(session: Token, handle: Token, buf: Output<i64>) -> Result<()> {
    let counter = ensure_session(&session).and(behind(COUNTERS, handle.0))?;
    buf.set(0, if is_started() { (counter.read)(&engine()) as i64 } else { 0 })
}

/// A change to all handles passes over those that cannot be changed.
fn refuse(session: &Token, handle: &Token, class: Class) -> Result<()> {
    ensure_session(session)?;
    if handle.0 == ALL_HANDLES {
        return Ok(());
    }
    behind(COUNTERS, handle.0)
        .and(Err(Error::new(class, format_args!("the variable is read-only and always runs"))))
}

pub fn pvar_start(session: Token, handle: Token) -> Result<()> {
    refuse(&session, &handle, Class::ToolPvarNoStartstop)
}

pub fn pvar_write(session: Token, handle: Token) -> Result<()> {
    refuse(&session, &handle, Class::ToolPvarNoWrite)
}

pub fn category_get_num() -> Result<usize> {
    ensure_initialized().map(|()| 1)
}

pub fn category_get_index(name: &[u8]) -> Result<usize> {
    index_of((name == CATEGORY.as_bytes()).then_some(0))
}

pub fn category_get_info(
    index: usize,
    name: Text,
    desc: Text,
    counts: (Output<usize>, Output<usize>, Output<usize>),
) -> Result<()> {
    describe(name, item(&[CATEGORY], index)?).and(describe(desc, "All of Lockstep's variables."))?;
    counts.0.offer(0, SETTINGS.len()).and(counts.1.offer(0, COUNTERS.len())).and(counts.2.offer(0, 0))
}

pub fn category_get_cvars(index: usize, len: usize, indices: Output<usize>) -> Result<()> {
    item(&[CATEGORY], index).and_then(|_| indices.fill(0..len.min(SETTINGS.len())))
}

pub fn category_get_pvars(index: usize, len: usize, indices: Output<usize>) -> Result<()> {
    item(&[CATEGORY], index).and_then(|_| indices.fill(0..len.min(COUNTERS.len())))
}

pub fn category_get_num_events(index: usize) -> Result<usize> {
    item(&[CATEGORY], index).map(|_| 0)
}

/// Lists a category's events or subcategories.
pub fn category_get_none(index: usize) -> Result<()> {
    category_get_num_events(index).map(drop)
}
